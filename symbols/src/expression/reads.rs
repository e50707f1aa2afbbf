//! Which registers and memory an expression's value is made from, found by watching it be read.

use std::cell::RefCell;
use std::ops::Range;

use super::ExpressionError;
use crate::{Address, Format, Frame, Program, Target, TargetRegister, Value};

/// Of a container or a text.
const MOST_ELEMENTS: usize = 1 << 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Read {
    Memory(Range<Address>),
    /// As the frame has it.
    Register(TargetRegister),
    /// As it was when the frame's function was entered.
    OnEntry(TargetRegister),
}

#[derive(Debug, Clone)]
pub struct Reads {
    pub value: Value,
    /// In bytes, if its type says.
    pub size: Option<u64>,
    /// Where the value is, or what it is computed from. A container's elements count.
    pub contents: Vec<Read>,
    /// What was needed only to find it, such as the `p` and `i` of `p[i]`.
    pub address: Vec<Read>,
}

struct Watcher<'a> {
    target: &'a dyn Target,
    reads: RefCell<Vec<Read>>,
}

impl Target for Watcher<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        let is_readable = self.target.read(address, buffer);
        if is_readable {
            let end = Address(address.0.saturating_add(buffer.len() as u64));
            self.reads.borrow_mut().push(Read::Memory(address..end));
        }
        is_readable
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        self.reads.borrow_mut().push(Read::Register(register));
        self.target.register(register)
    }

    fn register_on_entry(&self, register: TargetRegister) -> Option<u128> {
        self.reads.borrow_mut().push(Read::OnEntry(register));
        self.target.register_on_entry(register)
    }
}

impl Program {
    /// As [`Program::evaluate`], with what the value is made from.
    pub fn evaluate_with_reads(
        &self,
        thread: &dyn Target,
        frame: &Frame,
        text: &str,
    ) -> Result<Reads, ExpressionError> {
        let view = self.view(thread, frame);
        let watcher = Watcher { target: &view, reads: RefCell::default() };
        let value = self.compile(frame.point, text, Some(&view), |_, operand, _| {
            Ok(Value(operand.freeze(&watcher)))
        })?;
        let (mut contents, mut address) = (watcher.reads.take(), Vec::new());
        if value.memory().is_some() {
            std::mem::swap(&mut contents, &mut address);
        }
        // What is printed of an object leaves out its padding. A Rust reference prints its target.
        if value.bits(&watcher).is_none() || value.type_name().starts_with('&') {
            let (elements, length) = (MOST_ELEMENTS, 16 * MOST_ELEMENTS);
            value.text(
                self,
                &watcher,
                &Format { elements, text: elements, length, ..Format::default() },
            );
        }
        contents.extend(watcher.reads.take());
        contents.dedup();
        Ok(Reads { size: value.0.ty.size(), value, contents, address })
    }
}
