//! The formats that have been registered with the kernel through `binfmt_misc`. It tries them
//! before its own, so one can claim even a script or an ELF file.

use std::fs;
use std::path::Path;

const REGISTRY: &str = "/proc/sys/fs/binfmt_misc";

#[derive(Debug, PartialEq)]
pub struct Handler {
    pub interpreter: Vec<u8>,
    /// The interpreter is started as that of a script is, with nothing special.
    pub is_plain: bool,
}

/// The handler for the file called `name`, whose first bytes are `start`. A container seldom has
/// the registry mounted, so the kernel may have one even if this finds none.
pub fn handler_for(name: &[u8], start: &[u8]) -> Option<Handler> {
    fs::read(Path::new(REGISTRY).join("status")).ok().filter(|it| it.starts_with(b"enabled"))?;
    // They are listed as they are tried, the newest first.
    let mut entries = fs::read_dir(REGISTRY).ok()?.flatten();
    entries.find_map(|entry| claim(&fs::read(entry.path()).ok()?, name, start))
}

fn claim(entry: &[u8], name: &[u8], start: &[u8]) -> Option<Handler> {
    let entry = entry.strip_prefix(b"enabled\n")?;
    let field = |label: &str| {
        entry.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(label.as_bytes()))
    };
    let number = |digits, radix| usize::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    let bytes = |label| field(label)?.chunks(2).map(|pair| number(pair, 16)).collect();
    let matches = match field("extension ") {
        Some(extension) => name.ends_with(extension),
        None => {
            let (magic, mask): (Vec<_>, Option<Vec<_>>) = (bytes("magic ")?, bytes("mask "));
            let found = start.get(number(field("offset ")?, 10)?..)?.get(..magic.len())?;
            let masks = mask.into_iter().flatten().chain(std::iter::repeat(0xff));
            let mut compared = found.iter().zip(magic).zip(masks);
            compared.all(|((found, magic), mask)| (usize::from(*found) ^ magic) & mask == 0)
        }
    };
    let (interpreter, is_plain) = (field("interpreter ")?.to_vec(), field("flags: ")?.is_empty());
    matches.then_some(Handler { interpreter, is_plain })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_claims_by_masked_bytes_or_by_extension() {
        let handler = |is_plain| Some(Handler { interpreter: b"/bin/run".into(), is_plain });
        let magic = b"enabled\ninterpreter /bin/run\nflags: POF\noffset 2\nmagic 4140\nmask fff0\n";
        assert_eq!(claim(magic, b"x", b"..AI.."), handler(false));
        assert_eq!(claim(magic, b"x", b"..AP.."), None);
        let extension = b"enabled\ninterpreter /bin/run\nflags: \nextension .jar\n";
        assert_eq!(claim(extension, b"./a.jar", b""), handler(true));
        assert_eq!(claim(extension, b"./ajar", b""), None);
        assert_eq!(claim(&[b"dis", &extension[2..]].concat(), b"./a.jar", b""), None);
    }
}
