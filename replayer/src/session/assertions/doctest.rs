//! doctest. Whichever reporter is chosen, it hears of each event through a virtual function.

use ttd_engine::reg;
use ttd_trace_format::{Address, Span};

use super::operands::{Comparator, ComparedPart};
use super::{FailedAssertion, Framework, Report};
use crate::session::error::Result;
use crate::session::{Arrival, Direction, Session, Snapshot};

const RUNNER: &[&str] = &["doctest::Context::run", "doctest::Context::Context"];
/// Each reporter's function, with a test of its argument for whether that is a failure. The lowest
/// bit of an assertion's type marks a mere warning.
const ASSERTION: (&str, &str) =
    ("log_assert", "*(char*)($rsi + 40) != 0 && (*(int*)($rsi + 8) & 1) == 0");
const MESSAGE: (&str, &str) = ("log_message", "(*(int*)($rsi + 36) & 1) == 0");
const EXCEPTION: (&str, &str) = ("test_case_exception", "1");
const END_OF_TEST: &str = "test_case_end";
/// Where its argument has `testCaseSuccess`, which allows for `may_fail` and `should_fail`.
const HAS_PASSED: u64 = 20;
/// Bits of an assertion's type, and what each adds to the name of its macro.
const REQUIRED: u64 = 1 << 2;
const ABOUT_EXCEPTIONS: u64 = 0xf0;
const SUFFIXES: [(u64, &str); 12] = [
    (1 << 4, "_THROWS"),
    (1 << 6, "_THROWS_WITH"),
    (1 << 5, "_THROWS_AS"),
    (1 << 7, "_NOTHROW"),
    (1 << 9, "_UNARY"),
    (1 << 8, "_FALSE"),
    (1 << 10, "_EQ"),
    (1 << 11, "_NE"),
    (1 << 12, "_LT"),
    (1 << 13, "_GT"),
    (1 << 14, "_GE"),
    (1 << 15, "_LE"),
];
const COMPARATORS: &[Comparator] = &[
    Comparator { function: "stringifyBinaryExpr", operands: &["lhs", "rhs"] },
    Comparator { function: "Expression_lhs::operator==", operands: &["this->lhs", "rhs"] },
    Comparator { function: "binary_assert", operands: &["lhs", "rhs"] },
];

impl Session {
    pub(super) fn go_to_doctest_failure(&mut self) -> Result<Option<Arrival>> {
        if !self.has_function(RUNNER)? {
            return Ok(None);
        }
        let mut failures = self.calls_of(&[], None)?;
        for (function, has_failed) in [ASSERTION, MESSAGE, EXCEPTION] {
            failures.probes.extend(self.calls_of(&[function], Some(has_failed))?.probes);
        }
        let ends = self.calls_of(&[END_OF_TEST], None)?;
        let mut is_found = self.go_to_first(&failures)?;
        while is_found {
            let report = self.position();
            let has_passed = self.go_on_to(&ends)? && {
                let flag = self.register(reg::RSI)?.wrapping_add(HAS_PASSED);
                self.cursor.number_at(flag, 1)? == Some(1)
            };
            if !has_passed {
                self.go_to(report, None)?;
                return self.arrive_at_doctest_report();
            }
            is_found = self.go_on_to(&failures)?;
        }
        Ok(None)
    }

    fn arrive_at_doctest_report(&mut self) -> Result<Option<Arrival>> {
        let (process, argument) = (&self.cursor, self.register(reg::RSI)?);
        let field = |offset: u64| argument.wrapping_add(offset);
        let place = |file: u64| -> Result<_> {
            let line = process.number_at(field(file + 8), 4)?.map(|line| line as u32);
            Ok(process.c_string_behind(field(file))?.zip(line))
        };
        let symbol = process.program().symbol_at(self.position().pc);
        let is_in = |(name, _): (&str, &str)| symbol.is_some_and(|it| it.0.name().ends_with(name));
        let (report, thrown) = if is_in(MESSAGE) {
            let message = process.doctest_string_at(field(0))?.map(|it| format!("FAIL: {it}"));
            (Report { message, place: place(24)?, outcome: None }, None)
        } else if is_in(EXCEPTION) {
            let (message, is_crash) =
                (process.doctest_string_at(field(0))?, process.number_at(field(24), 1)?);
            if is_crash == Some(1) {
                return Ok(None);
            }
            (Report { message: message.clone(), ..Report::default() }, message)
        } else {
            let kind = process.number_at(field(8), 4)?.unwrap_or_default();
            let expression = process.c_string_behind(field(32))?.unwrap_or_default();
            let has_thrown = process.number_at(field(41), 1)? == Some(1);
            let exception = process.doctest_string_at(field(48))?.filter(|_| has_thrown);
            let values = process.doctest_string_at(field(72))?.filter(|it| !it.is_empty());
            let detail = match (&exception, values) {
                (Some(exception), _) => format!("it threw {exception}"),
                (None, Some(values)) => format!("with values: {values}"),
                (None, None) if kind & ABOUT_EXCEPTIONS != 0 => "no exception was thrown".into(),
                (None, None) => String::new(),
            };
            let message = Some(format!("{}( {expression} )\n{detail}", macro_name(kind)));
            let report = Report {
                message,
                place: place(16)?,
                outcome: Some(Span::new(Address(field(40)), 1)),
            };
            (report, exception.filter(|_| kind & ABOUT_EXCEPTIONS == 0))
        };
        if let Some(text) = thrown
            && let Some(arrival) = self.go_back_to_reported_throw(Some(text.trim_matches('"')))?
        {
            return Ok(Some(arrival));
        }
        self.arrive_at_assertion(Framework::Doctest, report).map(Some)
    }

    pub(super) fn doctest_operands(
        &mut self,
        assertion: &FailedAssertion,
    ) -> Result<Vec<ComparedPart>> {
        self.go_to_comparator(assertion, COMPARATORS, Direction::Backward)
    }
}

fn macro_name(kind: u64) -> String {
    let severity = if kind & REQUIRED != 0 { "REQUIRE" } else { "CHECK" };
    let suffixes = SUFFIXES.iter().filter(|(bit, _)| kind & bit != 0).map(|(_, suffix)| *suffix);
    String::from_iter([severity].into_iter().chain(suffixes)).replace("WITH_THROWS", "WITH")
}

impl Snapshot {
    /// A short one is in its own 24 bytes. The highest bit of those says if it is on the heap.
    fn doctest_string_at(&self, address: u64) -> Result<Option<String>> {
        match self.words(address)? {
            Some([start, sizes, last]) if last >> 63 == 1 => {
                self.text_at(start, u64::from(sizes as u32))
            }
            Some([.., last]) => self.text_at(address, 23u64.saturating_sub(last >> 56)),
            None => Ok(None),
        }
    }
}
