//! Begins the slice of a failed assertion at the actual value, where it first differs from the
//! expected one.
//!
//! Few frameworks say which operand is which. The actual one is the one that the code under test made.

use ttd_replayer::session::{ComparedPart, Failure, Session, SessionError};

use super::question::{AskedValue, begin_with, subject};
use super::walk::BackwardWalk;
use super::{Budget, Dependence, SliceQuestion, SlicedLine};
use crate::code::source_line;

/// Enough to get from an operand out of the framework and the test.
const TO_CODE_UNDER_TEST: Budget = Budget { instructions: 20_000, branches: 20_000_000 };
const LONGEST_STACK: usize = 256;

fn question_about(part: &ComparedPart) -> SliceQuestion {
    match part {
        ComparedPart::Expression(text) => SliceQuestion::Expression(text.clone()),
        ComparedPart::Memory { span, .. } => SliceQuestion::Memory(*span),
    }
}

/// `None`, with the cursor where it was, if the operands cannot be had.
pub fn begin(
    session: &mut Session,
    failure: &Failure,
    budget: Budget,
) -> Result<Option<(BackwardWalk, AskedValue)>, SessionError> {
    let mut parts = session.go_to_comparison(failure)?;
    if let Some(actual) = actual_among(session, &parts)? {
        parts = vec![parts.swap_remove(actual)];
    }
    if parts.is_empty() {
        return Ok(None);
    }
    let (walk, mut asked) =
        begin_with(session, &Vec::from_iter(parts.iter().map(question_about)), budget)?;
    let mut way = "";
    for (part, asked) in parts.iter().zip(&mut asked) {
        if let ComparedPart::Memory { path, text, .. } = part {
            (way, asked.text) = (path, Some(text.clone()));
        }
    }
    let asked = match <[AskedValue; 1]>::try_from(asked) {
        Ok([only]) if way.is_empty() => AskedValue { name: "the actual value".into(), ..only },
        Ok([only]) => AskedValue { name: format!("actual{way}"), ..only },
        Err(both) => {
            let texts = Vec::from_iter(both.into_iter().filter_map(|asked| asked.text));
            let at = if way.is_empty() { "" } else { " at " };
            subject(format!("the comparison{at}{way}"), texts.join(" against "))
        }
    };
    Ok(Some((walk, asked)))
}

/// `None` if the code under test made both operands, or neither.
fn actual_among(
    session: &mut Session,
    parts: &[ComparedPart],
) -> Result<Option<usize>, SessionError> {
    let [left, right] = parts else { return Ok(None) };
    let callers =
        Vec::from_iter(session.view()?.frames().take(LONGEST_STACK).filter_map(|it| it.function));
    let is_of_test = |line: &SlicedLine| {
        let is_test =
            |name: &String| callers.contains(name) || source_line::speaks_of_expecting(name);
        line.function.as_ref().is_some_and(is_test)
            || line.location.as_ref().is_some_and(|at| source_line::is_test_file(&at.file))
    };
    let mut routes = [None; 2];
    for (route, part) in routes.iter_mut().zip([left, right]) {
        let slice = super::of(session, &question_about(part), TO_CODE_UNDER_TEST)?;
        *route = slice.lines.iter().filter(|line| !is_of_test(line)).map(|line| line.route).min();
    }
    Ok(match routes {
        [left, right] if left == right => None,
        [Some(Dependence::Value), _] | [_, None] => Some(0),
        [_, Some(Dependence::Value)] | [None, _] => Some(1),
        _ => None,
    })
}
