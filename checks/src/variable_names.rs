//! Names the variables and the locks that a finding is about.

use ttd_analysis::dataflow::slice::variable_at;
use ttd_replayer::session::{Session, SessionError};
use ttd_trace_format::{Address, Span};

use crate::Moment;

/// The fields inside a library's types, which mean nothing to the program's author.
const LIBRARY_FIELDS: [&str; 8] = [
    ".__",
    "->__",
    "._M_",
    "->_M_",
    ".inner.futex",
    "->inner.futex",
    ".data.value",
    "->data.value",
];

/// The name of what holds a span, in backticks, as the first of these moments that knows it has it.
pub fn name_of(
    session: &mut Session,
    moments: &[Moment],
    span: Span,
) -> Result<Option<String>, SessionError> {
    for moment in moments {
        session.seek(moment.position)?;
        if let Some((name, _)) = variable_at(session, moment.thread, span) {
            let end = LIBRARY_FIELDS.iter().filter_map(|field| name.find(field)).min();
            return Ok(Some(format!("`{}`", &name[..end.unwrap_or(name.len())])));
        }
    }
    let symbol = session.snapshot().program().symbol_at(span.start);
    Ok(symbol.map(|(symbol, _)| format!("`{}`", symbol.name())))
}

/// `what` is a noun for an object that has no name, such as `lock`.
pub fn name_of_object(
    session: &mut Session,
    moment: Moment,
    address: u64,
    what: &str,
) -> Result<String, SessionError> {
    let name = name_of(session, &[moment], Span::new(Address(address), 4))?;
    Ok(name.unwrap_or(format!("the {what} at {address:#x}")))
}
