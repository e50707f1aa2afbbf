//! An expression that may call the program's functions. Its first call makes a [`Diversion`], from
//! which all memory is then read.

use std::cell::RefCell;
use std::sync::Arc;

use ttd_symbols::{
    CallTarget, Frame, FunctionCall, LoggedCalls, ResultRegisters, Target, TargetRegister, Value,
};
use ttd_trace_format::Address;

use super::ThreadView;
use super::diversion::{CallFailure, Diversion};
use super::error::{Result, SessionError};

/// How much of what a failed call printed goes into the error.
const LONGEST_LAST_LINE: usize = 200;

pub struct Evaluation<'a> {
    /// Read it through [`Self::view`].
    pub value: Value,
    /// What its calls printed.
    pub output: Vec<u8>,
    original: ThreadView<'a>,
    copy: Option<Diversion>,
}

impl Evaluation<'_> {
    /// The thread, with its memory as the calls have left it.
    pub fn view(&self) -> ThreadView<'_> {
        in_copy(self.original, self.copy.as_ref())
    }

    pub fn has_called(&self) -> bool {
        self.copy.is_some()
    }
}

fn in_copy<'a>(original: ThreadView<'a>, copy: Option<&'a Diversion>) -> ThreadView<'a> {
    copy.map_or(original, |copy| ThreadView { snapshot: &copy.snapshot, state: original.state })
}

struct CallingThread<'a> {
    original: ThreadView<'a>,
    copy: RefCell<Option<Diversion>>,
}

impl CallingThread<'_> {
    fn in_diversion<T>(
        &self,
        work: impl FnOnce(&mut Diversion) -> std::result::Result<T, CallFailure>,
    ) -> std::result::Result<T, String> {
        let mut copy = self.copy.borrow_mut();
        let copy = match &mut *copy {
            Some(copy) => copy,
            none => none.insert(self.original.divert().map_err(|failure| failure.to_string())?),
        };
        work(copy).map_err(|failure| {
            match String::from_utf8_lossy(&copy.take_output()).lines().last() {
                Some(line) => {
                    format!(
                        "{failure}, after it printed: {}",
                        &line[..line.floor_char_boundary(LONGEST_LAST_LINE)]
                    )
                }
                None => failure.to_string(),
            }
        })
    }
}

impl Target for CallingThread<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        in_copy(self.original, self.copy.borrow().as_ref()).read(address, buffer)
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        self.original.register(register)
    }

    fn logged_calls(&self) -> Option<Arc<LoggedCalls>> {
        self.original.logged_calls()
    }
}

impl CallTarget for CallingThread<'_> {
    fn store(&self, bytes: &[u8]) -> std::result::Result<Address, String> {
        self.in_diversion(|copy| copy.store(bytes))
    }

    fn call(&self, call: &FunctionCall) -> std::result::Result<ResultRegisters, String> {
        let after = self.in_diversion(|copy| copy.call(call))?;
        let values = ResultRegisters::ALL.into_iter().filter_map(|it| Some((it, after.get(it)?)));
        Ok(ResultRegisters(values.collect()))
    }
}

impl<'a> ThreadView<'a> {
    /// As [`Self::evaluate`], but the expression may call functions.
    pub fn evaluate_with_calls(&self, frame: &Frame, expression: &str) -> Result<Evaluation<'a>> {
        let thread = CallingThread { original: *self, copy: RefCell::default() };
        let value = self.program().evaluate_with_calls(&thread, frame, expression);
        let mut copy = thread.copy.into_inner();
        self.snapshot.check()?;
        copy.iter().try_for_each(|copy| copy.snapshot.check())?;
        let value = value.map_err(SessionError::in_expression(expression))?;
        let output = copy.as_mut().map(Diversion::take_output).unwrap_or_default();
        Ok(Evaluation { value, output, original: *self, copy })
    }
}
