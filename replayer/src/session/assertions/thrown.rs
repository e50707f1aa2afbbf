//! Finds the `throw` of an exception that a C++ framework caught and reported as a failure.

use ttd_engine::reg;

use crate::session::error::Result;
use crate::session::{Arrival, Failure, Session};
use crate::worker::search::SearchTarget;

const THROW: &str = "__cxa_throw";
const FREE: &str = "__cxa_free_exception";

impl Session {
    /// From the report. `None`, with the cursor where it was, if the `throw` cannot be found.
    pub(super) fn go_back_to_reported_throw(
        &mut self,
        message: Option<&str>,
    ) -> Result<Option<Arrival>> {
        let (report, thread) = (self.position(), Some(self.thread));
        let calls = SearchTarget { thread, ..self.calls_of(&[THROW, FREE], None)? };
        // A destructor may have thrown and caught others on the way, and those are gone by the catch.
        let mut freed = Vec::new();
        let is_caught = self.go_back_to_call(&["__cxa_begin_catch"], thread)?;
        while is_caught && self.go_back_to(&calls)? {
            let exception = self.register(reg::RDI)?;
            let symbol = self.cursor.program().symbol_at(self.position().pc);
            if symbol.is_some_and(|(symbol, _)| symbol.name() == FREE) {
                freed.push(exception);
            } else if let Some(index) = freed.iter().position(|&it| it == exception) {
                freed.swap_remove(index);
            } else {
                self.select_own_frame()?;
                return Ok(Some(Failure::ExceptionInTest(message.map(Into::into)).into()));
            }
        }
        self.go_to(report, None).map(|()| None)
    }
}
