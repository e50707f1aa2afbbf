//! The initial stack: arguments, environment and auxiliary vector.

use ttd_engine::host::Errno;
use ttd_engine::reg;
use ttd_trace_format::{Address, Effect, PAGE_SIZE, Protection, Register, Role, Span};

use crate::link::Source;
use crate::runtime::Task;
use crate::runtime::memory::{LARGEST_STACK, PROGRAM_BASE, Request, STACK_TOP};
use crate::runtime::raw::process::{self, real_limit};

/// Enough for the largest frame that the runtime builds, whatever this processor's would take.
const SIGNAL_STACK_MINIMUM: u64 = 3632;

/// The stack starts a multiple of this below its top. So other arguments or another environment
/// seldom move a variable, nor change a hash that is seeded with its address, as Lua's are.
const HEADROOM: u64 = 16 << 10;

impl Task {
    pub(super) fn build_stack(
        &mut self,
        executable: bool,
        name: &[u8],
        arguments: &[Vec<u8>],
        environment: &[Vec<u8>],
        facts: &[(u64, u64)],
    ) -> Result<(), Errno> {
        // From low to high: random bytes, platform, arguments, environment, name, a zero word.
        let mut strings = self.rt.random_and_clock.random_bytes::<16>(Source::Random(16)).to_vec();
        let mut add = |text: &[u8]| {
            let offset = strings.len() as u64;
            strings.extend(text.iter().chain(&[0]));
            offset
        };
        let platform = add(b"x86_64");
        let argument_offsets: Vec<_> = arguments.iter().map(|text| add(text)).collect();
        let environment_offsets: Vec<_> = environment.iter().map(|text| add(text)).collect();
        let name_offset = add(name);
        strings.extend([0; 8]);
        let base = STACK_TOP - strings.len() as u64;

        let mut vector = facts.to_vec();
        let inherited = [
            libc::AT_CLKTCK,
            libc::AT_UID,
            libc::AT_EUID,
            libc::AT_GID,
            libc::AT_EGID,
            libc::AT_SECURE,
            libc::AT_HWCAP2,
        ];
        vector.extend(inherited.map(|key| (key, process::auxiliary_value(key))));
        vector.extend([
            (libc::AT_HWCAP, self.rt.cpuid.answer(1, 0)[3].into()),
            (libc::AT_MINSIGSTKSZ, SIGNAL_STACK_MINIMUM),
            (libc::AT_PAGESZ, PAGE_SIZE),
            (libc::AT_FLAGS, 0),
            (libc::AT_RANDOM, base.0),
            (libc::AT_EXECFN, (base + name_offset).0),
            (libc::AT_PLATFORM, (base + platform).0),
            (libc::AT_NULL, 0),
        ]);
        let vector: Vec<u8> = vector
            .into_iter()
            .flat_map(|(key, value)| [key, value])
            .flat_map(u64::to_le_bytes)
            .collect();

        let pointers =
            |offsets: &[u64]| offsets.iter().map(|offset| (base + *offset).0).chain([0]).collect();
        let words = [
            vec![arguments.len() as u64],
            pointers(&argument_offsets),
            pointers(&environment_offsets),
        ];
        let mut bytes: Vec<u8> = words.into_iter().flatten().flat_map(u64::to_le_bytes).collect();
        bytes.extend(&vector);
        let pointer = STACK_TOP - ((bytes.len() + strings.len()) as u64).next_multiple_of(HEADROOM);
        bytes.resize((base - pointer) as usize, 0);
        bytes.extend(strings);

        let needed = Span::between(pointer, STACK_TOP).pages().length + 4 * PAGE_SIZE;
        let length = stack_length(real_limit(libc::RLIMIT_STACK, None)?.soft).max(needed);
        let protection = Protection(if executable { 7 } else { 3 });
        self.map(Request::zeros(length, protection, Role::Stack), Some(STACK_TOP - length))?;
        self.write_guest(pointer, &bytes)?;
        self.set_register(Register(reg::RSP as u8), pointer.0);
        self.effect(Effect::Random { span: Span::new(base, 16) });

        let environment_at = base + environment_offsets.first().copied().unwrap_or(name_offset);
        let environment = Span::between(environment_at, base + name_offset);
        let arguments_at = argument_offsets.first().map_or(environment_at, |offset| base + *offset);
        introduce(name, pointer, Span::between(arguments_at, environment_at), environment);
        self.rt.identity.environment = Some(environment);
        self.rt.identity.auxiliary_vector = vector;
        Ok(())
    }

    /// The whole stack is mapped from the start, so a higher limit must map more.
    pub(in crate::runtime) fn grow_stack(&mut self, limit: u64) {
        let wanted = Span::between(STACK_TOP - stack_length(limit), STACK_TOP);
        let mappings = &self.rt.engine.space.mappings;
        let Some(gap) = mappings.gaps(wanted).pop() else { return };
        if let Some((_, above)) =
            mappings.at(gap.end()).filter(|(_, above)| above.role == Role::Stack)
        {
            let _ = self
                .map(Request::zeros(gap.length, above.protection, Role::Stack), Some(gap.start));
        }
    }
}

fn stack_length(limit: u64) -> u64 {
    limit.min(LARGEST_STACK) & !(PAGE_SIZE - 1)
}

/// Tells the kernel what `ps` and `/proc` are to say of this process. Kernels built without
/// checkpointing refuse the second part; the arguments are right even then.
fn introduce(name: &[u8], stack: Address, arguments: Span, environment: Span) {
    process::set_name(name.rsplit(|&byte| byte == b'/').next().unwrap_or(name));
    process::show_layout(PROGRAM_BASE, stack, arguments, environment, own_heap_start);
}

/// The `start_brk` field of `/proc/self/stat`.
fn own_heap_start() -> Option<u64> {
    const FIELDS_AFTER_NAME: usize = 47 - 3;
    let status = crate::runtime::limits::with_room(|| std::fs::read("/proc/self/stat")).ok()?;
    let fields = status.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(fields).ok()?.split_whitespace().nth(FIELDS_AFTER_NAME)?.parse().ok()
}
