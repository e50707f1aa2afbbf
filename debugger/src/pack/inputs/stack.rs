//! The arguments and the environment that a program began with, read from its initial stack.

use ttd_trace_format::{Address, Effect, Register};

const STACK_POINTER: Register = Register(4);

/// The strings are parts of the event's own bytes.
pub struct InitialStack<'a> {
    pub arguments: Vec<&'a [u8]>,
    /// Each name and its value.
    pub variables: Vec<(String, &'a [u8])>,
}

impl<'a> InitialStack<'a> {
    /// From the effects of an image's first event. `None` if they hold no such stack.
    pub fn of(effects: &[Effect<'a>]) -> Option<Self> {
        let pointer = effects.iter().rev().find_map(|effect| match *effect {
            Effect::SetRegister { register: STACK_POINTER, value } => Some(Address(value)),
            _ => None,
        })?;
        let stack = effects.iter().find_map(|effect| match *effect {
            Effect::Write { address, bytes } if address == pointer => Some(bytes),
            _ => None,
        })?;
        // The count of arguments, and then two lists of rising addresses that each end in a zero.
        let mut words = stack.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).skip(1);
        let mut end = 0;
        let mut list = || {
            let string = |address| {
                let start = (Address(address) - pointer) as usize;
                let text = stack.get(start..).filter(|_| start >= end)?;
                let text = &text[..memchr::memchr(0, text)?];
                end = start + text.len();
                Some(text)
            };
            words.by_ref().take_while(|&word| word != 0).map(string).collect::<Option<Vec<_>>>()
        };
        let (arguments, entries) = (list()?, list()?);
        let variable = |entry: &'a [u8]| match memchr::memchr(b'=', entry) {
            Some(at) => (String::from_utf8_lossy(&entry[..at]).into_owned(), &entry[at + 1..]),
            None => ("(no name)".into(), entry),
        };
        Some(Self { arguments, variables: entries.into_iter().map(variable).collect() })
    }
}
