//! Tells gdb what is loaded where.
//!
//! The list comes from the mappings and not from the loader's own, so it is right at any moment.
//! gdb wants each library's `link_map` only as a name for it, so another address in it serves.

use ttd_replayer::recording::{Error, Recording};
use ttd_trace_format::{Address, Effect, ImageId, Register};

use super::Server;

const WORD: usize = 8;
const STACK_POINTER: Register = Register(ttd_engine::reg::RSP as u8);

/// What the program was started with, found on the first stack of the image's lineage.
pub fn auxiliary_vector(recording: &Recording, image: ImageId) -> Result<Vec<u8>, Error> {
    let mut vector = None;
    if let Some(first) = recording.run().lineage(image).first() {
        recording.scan_events(first, |_, effects| {
            vector = first_stack(effects).map(after_the_environment);
            false
        })?;
    }
    vector.ok_or_else(|| recording.damaged("it does not say how the program was started"))
}

fn first_stack<'a>(effects: &[Effect<'a>]) -> Option<&'a [u8]> {
    let top = effects.iter().find_map(|effect| match *effect {
        Effect::SetRegister { register: STACK_POINTER, value } => Some(Address(value)),
        _ => None,
    })?;
    effects.iter().find_map(|effect| match *effect {
        Effect::Write { address, bytes } => {
            bytes.get((top - address) as usize..).filter(|rest| !rest.is_empty())
        }
        _ => None,
    })
}

/// A stack starts with a count, and two lists of pointers that each end in 0.
fn after_the_environment(stack: &[u8]) -> Vec<u8> {
    let words: Vec<u64> =
        stack.as_chunks::<WORD>().0.iter().skip(1).copied().map(u64::from_le_bytes).collect();
    let pairs = words.splitn(3, |&word| word == 0).nth(2).unwrap_or_default().as_chunks::<2>().0;
    let entries = pairs.iter().take_while(|[kind, _]| *kind != libc::AT_NULL);
    // The recorder's vDSO has no sections, and gdb would complain of that.
    let entries =
        entries.filter(|[kind, _]| *kind != libc::AT_SYSINFO_EHDR).chain([&[libc::AT_NULL, 0]]);
    entries.flatten().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn loader_address(auxiliary_vector: &[u8]) -> Option<Address> {
    let entries = auxiliary_vector.as_chunks::<WORD>().0.as_chunks::<2>().0;
    let [_, base] = entries.iter().find(|[kind, _]| u64::from_le_bytes(*kind) == libc::AT_BASE)?;
    Some(Address(u64::from_le_bytes(*base))).filter(|base| base.0 != 0)
}

impl Server {
    pub(super) fn library_list(&mut self) -> String {
        let mut binaries = Vec::new();
        for loaded in self.session.snapshot().binaries() {
            let hash = loaded.binary.hash();
            if !self.files.libraries.get(&hash).is_some_and(|it| it.must_stay_listed) {
                binaries.push(loaded);
            } else if self.retained.iter().all(|it| it.binary.hash() != hash) {
                self.retained.push(loaded.clone());
            }
        }
        binaries.extend(&self.retained);
        // gdb looks a name up in this order, which should be the loader's.
        binaries.sort_by_key(|loaded| loaded.file);
        let entries = binaries.into_iter().filter_map(|loaded| {
            let library = self.files.libraries.get(&loaded.binary.hash())?;
            let name = library.name.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
            let (bias, dynamic) = (loaded.bias.0, loaded.to_runtime(library.dynamic_section));
            Some(format!(r#"<library name="{name}" lm="{dynamic}" l_addr="{bias:#x}" l_ld="{dynamic}" lmid="0x0"/>"#))
        });
        format!(
            r#"<library-list-svr4 version="1.0" main-lm="0x1">{}</library-list-svr4>"#,
            entries.collect::<String>()
        )
    }
}
