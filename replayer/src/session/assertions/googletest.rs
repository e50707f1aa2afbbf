//! googletest and googlemock.

use ttd_engine::reg;

use super::operands::{Comparator, ComparedPart};
use super::{FailedAssertion, Framework, Report};
use crate::session::error::Result;
use crate::session::{Arrival, Direction, Session};

/// Each takes a `TestPartResult`, and any one of them may have been inlined. None hears of a failure
/// that `EXPECT_NONFATAL_FAILURE` and the like expect.
const REPORTERS: &[&str] = &[
    "testing::internal::DefaultGlobalTestPartResultReporter::ReportTestPartResult",
    "testing::TestResult::AddTestPartResult",
    "testing::internal::TestEventRepeater::OnTestPartResult",
];
/// The result's type is `kNonFatalFailure` or `kFatalFailure`.
const HAS_FAILED: &str = "*(int*)$rsi == 1 || *(int*)$rsi == 2";
const COMPARATORS: &[Comparator] = &[
    Comparator { function: "CmpHelperEQFailure", operands: &["lhs", "rhs"] },
    Comparator { function: "CmpHelperEQ", operands: &["lhs", "rhs"] },
    Comparator { function: "CmpHelperOpFailure", operands: &["val1", "val2"] },
    Comparator { function: "CmpHelperFloatingPointEQ", operands: &["lhs_value", "rhs_value"] },
    Comparator { function: "PredicateFormatterFromMatcher::operator()", operands: &["x"] },
];

impl Session {
    pub(super) fn go_to_googletest_failure(&mut self) -> Result<Option<Arrival>> {
        if !self.go_to_first(&self.calls_of(REPORTERS, Some(HAS_FAILED))?)? {
            return Ok(None);
        }
        // A result holds its type, its file, its line, and its message without and with a stack trace.
        let (library, file) = (self.cpp_library(), self.register(reg::RSI)?.wrapping_add(8));
        let line = file.wrapping_add(library.string_size());
        let message = self.cursor.std_string_at(line.wrapping_add(8), library)?;
        let file = self.cursor.std_string_at(file, library)?.filter(|file| !file.is_empty());
        let place = file.zip(self.cursor.number_at(line, 4)?.map(|line| line as u32));
        let tells_of_exception = |text: &String| {
            text.starts_with("C++ exception with") || text.starts_with("Unknown C++ exception")
        };
        if place.is_none()
            && message.as_ref().is_some_and(tells_of_exception)
            && let Some(arrival) = self.go_back_to_reported_throw(message.as_deref())?
        {
            return Ok(Some(arrival));
        }
        let report = Report { message, place, outcome: None };
        self.arrive_at_assertion(Framework::Googletest, report).map(Some)
    }

    pub(super) fn googletest_operands(
        &mut self,
        assertion: &FailedAssertion,
    ) -> Result<Vec<ComparedPart>> {
        let parts = self.go_to_comparator(assertion, COMPARATORS, Direction::Backward)?;
        if !parts.is_empty() {
            return Ok(parts);
        }
        // This one is no template, so it may have no debug info.
        self.go_to(assertion.reported_at, None)?;
        if !self.go_back_to(&self.calls_of(&["testing::internal::CmpHelperSTREQ"], None)?)?
            || !self.is_on_line_of(assertion)?
        {
            return Ok(Vec::new());
        }
        let with_zero = |register| -> Result<_> {
            let start = self.register(register)?;
            Ok(self.cursor.c_string_length(start)?.map(|length| [start, length + 1]))
        };
        match with_zero(reg::RCX)?.zip(with_zero(reg::R8)?) {
            Some((left, right)) => self.first_differing_bytes([left, right]),
            None => Ok(Vec::new()),
        }
    }
}
