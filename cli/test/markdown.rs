//! The report of `ttd test --markdown`, for the summary of a CI job.

use std::fmt::{self, Display, Formatter};

use ttd_debugger::documents::test::{FailedTest, TestReport};
use ttd_text::{Untrusted, clipped, shell_words};

use super::report::{
    activity, change_title, groups, hunk_lines, message_lines, names, place, summary,
    suspects_title,
};
use crate::markdown::{LONGEST_LINE, block, span};

pub struct Markdown<'a> {
    pub report: &'a TestReport,
    /// The file name of the pack, which a reader will have in place of the trace.
    pub pack: Option<&'a str>,
}

fn code(text: Option<&Untrusted>) -> String {
    text.filter(|text| !text.is_empty()).map(|text| format!(": {}", span(text))).unwrap_or_default()
}

fn short_block(f: &mut Formatter<'_>, lines: Vec<String>) -> fmt::Result {
    block(f, lines.iter().map(|line| clipped(line, LONGEST_LINE)))
}

fn write_group(
    f: &mut Formatter<'_>,
    group: &[FailedTest],
    rename: &dyn Fn(&str) -> String,
) -> fmt::Result {
    let (test, others) = (&group[0], &group[1..]);
    let (failure, cause) = (&test.failure, &test.cause);
    writeln!(f, "\n### {}", span(&test.name))?;
    if let Some(place) = place(&failure.location) {
        writeln!(f, "\nIt failed at {}{}", span(place), code(failure.text.as_ref()))?;
    }
    let threads = failure
        .threads
        .iter()
        .map(|it| format!("{} at {}", activity(it), place(&it.location).unwrap_or_default()));
    let message = message_lines(test).into_iter().filter(|_| failure.kind.is_some());
    short_block(f, message.chain(threads).collect())?;
    block(f, test.notes.iter().map(ToString::to_string))?;
    if !others.is_empty() {
        writeln!(f, "\nFor the same cause: {}", names(others.iter(), span))?;
    }
    if let Some(change) = &test.change {
        writeln!(f, "\nIt passes on {}, and {}:", span(&change.revision), change_title(change))?;
        short_block(f, hunk_lines(change))?;
    }
    crate::check::write_leading_in_markdown(f, &cause.findings)?;
    if cause.main_suspects > 0 {
        writeln!(f, "\n**{}**\n", suspects_title(cause))?;
    }
    for (rank, suspect) in (1..).zip(&cause.suspects[..cause.main_suspects]) {
        let place = span(place(&suspect.statement.location).unwrap_or_default());
        writeln!(
            f,
            "{rank}. {place} ({:.2}){}",
            suspect.score,
            code(suspect.statement.text.as_ref())
        )?;
        suspect.fix.iter().try_for_each(|fix| writeln!(f, "   - {}", span(fix)))?;
    }
    let words = Vec::from_iter(cause.command.iter().map(|word| rename(word.raw())));
    block(f, Some(shell_words(&words)).filter(|it| !it.is_empty()))
}

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n## ttd: {}", summary(self.report))?;
        let (told, listed) = groups(self.report);
        let rename = |word: &str| match self.report.trace.as_ref().zip(self.pack) {
            Some((trace, pack)) if let Some(run) = word.strip_prefix(trace.raw()) => {
                [pack, run].concat()
            }
            _ => word.into(),
        };
        told.into_iter().try_for_each(|group| write_group(f, group, &rename))?;
        if !listed.is_empty() {
            writeln!(
                f,
                "\nThese failed too, and were not recorded: {}",
                names(listed.into_iter(), span)
            )?;
        }
        block(f, self.report.notes.iter().map(ToString::to_string))
    }
}
