//! Catch2, versions 2 and 3.

use ttd_engine::reg;
use ttd_symbols::{FunctionCall, TargetRegister};
use ttd_trace_format::{Address, Span};

use super::calls::entries;
use super::operands::{Comparator, ComparedPart};
use super::texts::CppLibrary;
use super::{FailedAssertion, Framework, Report};
use crate::session::error::Result;
use crate::session::{Arrival, CallFailure, Direction, Session};

/// It takes an `AssertionResult`, the messages, and `Totals` that already count this result.
const REPORTER: &str = "Catch::AssertionStats::AssertionStats";
const ONLY_IN_VERSION_2: &str = "Catch::ConsoleReporter::testGroupEnded";
const EXPANDER: &str = "Catch::AssertionResult::getExpandedExpression";
/// The fields of an `AssertionResult`. Two strings begin at `MESSAGE`, and the others follow them.
const MACRO: u64 = 0;
const FILE: u64 = 16;
const LINE: u64 = 24;
const EXPRESSION: u64 = 32;
const DISPOSITION: u64 = 48;
const MESSAGE: u64 = 56;
/// Values of `ResultWas`, a bit that all failures have, and the disposition of `CHECK_NOFAIL`.
const THREW: u64 = 0x111;
const DID_NOT_THROW: u64 = 0x112;
const CRASHED: u64 = 0x210;
const FAILURE_BIT: u64 = 0x10;
const SUPPRESSED: u64 = 8;
/// Where an `ITransientExpression` has its result.
const EXPRESSION_RESULT: u64 = 9;
const COMPARATORS: &[Comparator] = &[
    Comparator {
        function: "BinaryExpr::streamReconstructedExpression",
        operands: &["this->m_lhs", "this->m_rhs"],
    },
    Comparator { function: "MatchExpr::streamReconstructedExpression", operands: &["this->m_arg"] },
];

impl Session {
    pub(super) fn go_to_catch2_failure(&mut self) -> Result<Option<Arrival>> {
        if !self.has_function(&[REPORTER])? {
            return Ok(None);
        }
        let library = self.cpp_library();
        let transient = MESSAGE + 2 * library.string_size();
        let kind = transient + 16;
        // The failures of a test that may fail are counted apart.
        let failures = if self.has_function(&[ONLY_IN_VERSION_2])? { 16 } else { 8 };
        let has_failed = format!(
            "*(long*)($rcx + {failures}) != 0 && (*(int*)($rsi + {kind}) & {FAILURE_BIT}) != 0 \
             && (*(int*)($rsi + {DISPOSITION}) & {SUPPRESSED}) == 0"
        );
        if !self.go_to_first(&self.calls_of(&[REPORTER], Some(&has_failed))?)? {
            return Ok(None);
        }
        let (process, result) = (&self.cursor, self.register(reg::RSI)?);
        let field = |offset: u64| result.wrapping_add(offset);
        let line = process.number_at(field(LINE), 4)?.map(|line| line as u32);
        let place = process.c_string_behind(field(FILE))?.zip(line);
        let name = process.text_behind(field(MACRO))?.unwrap_or_default();
        let expression = process.text_behind(field(EXPRESSION))?.unwrap_or_default();
        let said = process.std_string_at(field(MESSAGE), library)?;
        let transient = process.number_at(field(transient), 8)?.filter(|&pointer| pointer != 0);
        let mut lines = vec![format!("{name}( {expression} )")];
        match process.number_at(field(kind), 4)? {
            Some(CRASHED) => return Ok(None),
            Some(THREW) => {
                if let Some(arrival) = self.go_back_to_reported_throw(said.as_deref())? {
                    return Ok(Some(arrival));
                }
                lines.push("an exception was thrown:".into());
            }
            Some(DID_NOT_THROW) => lines.push("no exception was thrown".into()),
            _ if expression.is_empty() => lines = vec![format!("{name}:")],
            _ => lines.extend(
                self.catch2_expansion(result, library)?.map(|it| format!("with expansion: {it}")),
            ),
        }
        lines.extend(said.filter(|text| !text.is_empty()));
        let outcome = transient.map(|start| Span::new(Address(start) + EXPRESSION_RESULT, 1));
        let report = Report { message: Some(lines.join("\n")), place, outcome };
        self.arrive_at_assertion(Framework::Catch2, report).map(Some)
    }

    /// The values are put into words only if a reporter asks, so a copy of the process is asked.
    fn catch2_expansion(&self, result: u64, library: CppLibrary) -> Result<Option<String>> {
        let Some(entry) = entries(self.cursor.program(), &[EXPANDER]).first().map(|it| it.address)
        else {
            return Ok(None);
        };
        let view = self.view()?;
        let expand = || {
            let mut copy = view.divert()?;
            let text = copy.store(&vec![0; library.string_size() as usize])?;
            let registers = vec![
                (TargetRegister::RDI, text.0.into()),
                (TargetRegister::General(reg::RSI as u8), result.into()),
            ];
            copy.call(&FunctionCall { entry, registers, stack: Vec::new() })?;
            Ok(copy.snapshot.std_string_at(text.0, library)?)
        };
        match expand() {
            Err(CallFailure::Session(error)) => Err(error),
            text => Ok(text.ok().flatten()),
        }
    }

    pub(super) fn catch2_operands(
        &mut self,
        assertion: &FailedAssertion,
    ) -> Result<Vec<ComparedPart>> {
        match assertion.outcome {
            Some(_) => self.go_to_comparator(assertion, COMPARATORS, Direction::Forward),
            None => Ok(Vec::new()),
        }
    }
}
