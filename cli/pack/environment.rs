//! The environment that each program of a run began with, read from its initial stack.

use std::collections::BTreeSet;

use ttd_replayer::recording::{Error, Recording};
use ttd_trace_format::{Address, Effect, EventKind, Origin, Register};

const STACK_POINTER: Register = Register(4);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable {
    pub name: String,
    pub value: Vec<u8>,
}

/// Each different variable of each image, once.
pub fn variables(recording: &Recording) -> Result<BTreeSet<Variable>, Error> {
    let mut all = BTreeSet::new();
    let images = recording.run().images.values();
    for image in images.filter(|image| !matches!(image.start.origin, Origin::Fork(_))) {
        let mut found = Some(Vec::new());
        recording.scan_events(image, |event, effects| {
            found = of_start(effects).filter(|_| event.kind == EventKind::Start);
            false
        })?;
        // To go on would be to leave its secrets in.
        let what = || format!("the environment of image {} cannot be read", image.id());
        all.extend(found.ok_or_else(|| recording.error(ttd_trace_format::Error::Damaged(what())))?);
    }
    Ok(all)
}

fn of_start(effects: &[Effect<'_>]) -> Option<Vec<Variable>> {
    let pointer = effects.iter().rev().find_map(|effect| match *effect {
        Effect::SetRegister { register: STACK_POINTER, value } => Some(Address(value)),
        _ => None,
    })?;
    let stack = effects.iter().find_map(|effect| match *effect {
        Effect::Write { address, bytes } if address == pointer => Some(bytes),
        _ => None,
    })?;
    // The count of arguments, their addresses and a zero; then the variables' addresses, rising.
    let words = stack.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let addresses = words.skip(1).skip_while(|&word| word != 0).skip(1);
    let (mut found, mut end) = (Vec::new(), 0);
    for address in addresses.take_while(|&word| word != 0) {
        let start = Some((Address(address) - pointer) as usize).filter(|&start| start >= end)?;
        let entry = stack.get(start..)?.split(|&byte| byte == 0).next()?;
        end = start + entry.len();
        if let Some(equals) = memchr::memchr(b'=', entry) {
            let name = String::from_utf8_lossy(&entry[..equals]).into_owned();
            found.push(Variable { name, value: entry[equals + 1..].to_vec() });
        }
    }
    Some(found)
}
