//! Writes a system call or a signal as strace would.

use std::collections::BTreeMap;

use nix::errno::Errno;
use ttd_replayer::recording::signal_name;
use ttd_syscalls::{Argument, Signature, Size, Sysno};
use ttd_trace_format::{Effect, Event, EventKind, SignalCause, ThreadId};

/// How much of a buffer is shown.
const PREVIEW: usize = 32;

pub struct EventDescription {
    pub sequence: u64,
    /// `syscall` or `signal`.
    pub kind: &'static str,
    pub name: String,
    pub arguments: Vec<String>,
    /// `None` for a signal, and for a call that did not return.
    pub result: Option<i64>,
    pub error: Option<String>,
    pub text: String,
}

pub fn describe(event: &Event, effects: &[Effect<'_>]) -> Option<EventDescription> {
    match event.kind {
        EventKind::Syscall { sequence, number, arguments, result } => {
            let ends = matches!(Sysno::new(number as usize), Some(Sysno::exit | Sysno::exit_group));
            Some(call(sequence, number, arguments, (!ends).then_some(result), effects))
        }
        EventKind::Exec { sequence, number, arguments, .. } => {
            Some(call(sequence, number, arguments, None, effects))
        }
        EventKind::Signal { sequence, number, code, address, cause } => {
            let name = signal_name(number);
            let detail = if cause == SignalCause::Fault {
                format!(", si_addr={address}")
            } else {
                String::new()
            };
            let handled = effects.iter().any(|effect| matches!(effect, Effect::EnterHandler(_)));
            let text = format!(
                "--- {name} {{si_code={code}{detail}}} {} ---",
                if handled { "handled" } else { "fatal" }
            );
            Some(EventDescription {
                sequence,
                kind: "signal",
                name,
                arguments: Vec::new(),
                result: None,
                error: None,
                text,
            })
        }
        _ => None,
    }
}

/// The threads that are inside a call. A call's event comes only when it returns.
#[derive(Default)]
pub struct ThreadsInCalls(BTreeMap<ThreadId, Event>);

impl ThreadsInCalls {
    pub fn follow(&mut self, event: &Event) {
        match event.kind {
            EventKind::Switch { to, waiting_in } => {
                let executes =
                    |number| [libc::SYS_execve, libc::SYS_execveat].contains(&i64::from(number));
                self.0.extend(
                    waiting_in.filter(|number| !executes(*number)).map(|_| (event.thread, *event)),
                );
                self.0.remove(&to);
            }
            _ => _ = self.0.remove(&event.thread),
        }
    }

    pub fn unfinished(self) -> Vec<Event> {
        self.0.into_values().collect()
    }
}

pub fn describe_unfinished(event: &Event) -> EventDescription {
    let name = match event.kind {
        EventKind::Switch { waiting_in: Some(number), .. } => ttd_syscalls::name(number),
        _ => String::new(),
    };
    let text = format!("{name}(...) <unfinished>");
    EventDescription {
        sequence: u64::MAX,
        kind: "syscall",
        name,
        arguments: Vec::new(),
        result: None,
        error: None,
        text,
    }
}

fn call(
    sequence: u64,
    number: u32,
    values: [u64; 6],
    result: Option<i64>,
    effects: &[Effect<'_>],
) -> EventDescription {
    let known = Sysno::new(number as usize);
    let signature = known.and_then(|call| Signature::of(call, &values));
    let kinds = signature.as_ref().map_or(&[Argument::Hex; 6][..], Signature::arguments);
    let arguments: Vec<_> = (0..)
        .zip(kinds)
        .map(|(index, kind)| argument(index, *kind, values[usize::from(index)], known, effects))
        .collect();
    let errno = result
        .filter(|result| (-4095..0).contains(result))
        .map(|result| Errno::from_raw(-result as i32));
    let returns_address =
        matches!(known, Some(Sysno::mmap | Sysno::mremap | Sysno::brk | Sysno::shmat));
    let outcome = match (result, errno) {
        (None, _) => "?".into(),
        (_, Some(errno)) => format!("-1 {errno:?} ({})", errno.desc()),
        (Some(address), None) if returns_address => format!("{address:#x}"),
        (Some(value), None) => value.to_string(),
    };
    let name = ttd_syscalls::name(number);
    let text = format!("{name}({}) = {outcome}", arguments.join(", "));
    let (result, error) =
        (if errno.is_some() { Some(-1) } else { result }, errno.map(|errno| format!("{errno:?}")));
    EventDescription { sequence, kind: "syscall", name, arguments, result, error, text }
}

fn argument(
    index: u8,
    kind: Argument,
    value: u64,
    call: Option<Sysno>,
    effects: &[Effect<'_>],
) -> String {
    let text = effects.iter().find_map(|effect| match *effect {
        Effect::Argument { index: of, text } if of == index => Some(text),
        Effect::Write { address, bytes }
            if address.0 == value && matches!(kind, Argument::Out(Size::Returned(_, 1))) =>
        {
            Some(bytes)
        }
        _ => None,
    });
    match (kind, text) {
        (Argument::Path | Argument::Text, Some(text)) => quoted(text),
        (_, Some(bytes)) => {
            quoted(&bytes[..bytes.len().min(PREVIEW)])
                + if bytes.len() >= PREVIEW { "..." } else { "" }
        }
        (Argument::Descriptor, _) if value as i32 == libc::AT_FDCWD => "AT_FDCWD".into(),
        (Argument::Int | Argument::Descriptor, _) => (value as i32).to_string(),
        (Argument::Long, _) => (value as i64).to_string(),
        (Argument::Mode, _) => format!("0{:o}", value as u32),
        (Argument::Signal, _) if (1..=64).contains(&value) => signal_name(value as u8),
        (Argument::Hex, _) => named_flags(call, index, value)
            .unwrap_or_else(|| if value < 10 { value.to_string() } else { format!("{value:#x}") }),
        (Argument::Signal, _) => value.to_string(),
        (_, _) if value == 0 => "NULL".into(),
        (_, _) => format!("{value:#x}"),
    }
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii()).replace("\\'", "'")
}

/// The flags that people look for most.
fn named_flags(call: Option<Sysno>, index: u8, value: u64) -> Option<String> {
    macro_rules! names {
        ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
    }
    let value = value as i32;
    let (first, bits, mut rest): (Option<&str>, &[(i32, &str)], i32) = match (call?, index) {
        (Sysno::open, 1) | (Sysno::openat, 2) => (
            Some(["O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"][value as usize & 3]),
            names!(O_CREAT O_EXCL O_NOCTTY O_TRUNC O_APPEND O_NONBLOCK O_TMPFILE O_DIRECTORY O_NOFOLLOW O_CLOEXEC O_PATH),
            value & !3,
        ),
        (Sysno::mmap | Sysno::mprotect, 2) => {
            ((value == 0).then_some("PROT_NONE"), names!(PROT_READ PROT_WRITE PROT_EXEC), value)
        }
        (Sysno::mmap, 3) => (
            None,
            names!(MAP_SHARED MAP_PRIVATE MAP_FIXED MAP_ANONYMOUS MAP_DENYWRITE MAP_NORESERVE MAP_STACK),
            value,
        ),
        _ => return None,
    };
    let mut words: Vec<String> = first.map(Into::into).into_iter().collect();
    for &(mask, name) in bits {
        if rest & mask == mask {
            words.push(name.into());
            rest &= !mask;
        }
    }
    words.extend((rest != 0 || words.is_empty()).then(|| format!("{rest:#x}")));
    Some(words.join("|"))
}
