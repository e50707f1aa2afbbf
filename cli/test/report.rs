//! The text that `ttd test` prints after the suite's own. If every test passed, there is none.

use std::fmt::{self, Display, Formatter};

use ttd_debugger::documents::Location;
use ttd_debugger::documents::diff::Confidence;
use ttd_debugger::documents::test::{Cause, Change, FailedTest, StuckThread, TestReport, Verdict};
use ttd_text::{Untrusted, counted};

use crate::terminal::{FAILING, FAINT, HEADING, PASSING, next_command, paint};

pub const MESSAGE_LINES: usize = 12;
pub const HUNK_LINES: usize = 24;
const MOST_NAMED: usize = 8;
const LONGEST_LINE: usize = 160;

pub struct Report<'a>(pub &'a TestReport);

/// Each diagnosed test with those that have its cause, and each other test that has something to say.
/// Then the tests that were only listed.
pub fn groups(report: &TestReport) -> (Vec<&[FailedTest]>, Vec<&FailedTest>) {
    let groups = report.failures.chunk_by(|_, next| next.same_cause_as.is_some());
    let (told, listed): (Vec<_>, Vec<_>) =
        groups.partition(|group| group[0].trace.is_some() || !group[0].notes.is_empty());
    (told, listed.into_iter().flatten().collect())
}

/// `2 of 40 tests failed, and 1 is flaky`.
pub fn summary(report: &TestReport) -> String {
    let tests = report.tests.iter().filter(|test| !test.has_parts);
    let count = |verdict| tests.clone().filter(|test| test.verdict == verdict).count();
    let all = counted(tests.clone().count() - count(Verdict::Skipped), "test");
    let flaky = |count| format!("{} flaky", if count == 1 { "is" } else { "are" });
    match (count(Verdict::Fail), count(Verdict::Flaky)) {
        (0, 0) => format!("{all} passed"),
        (0, unsteady) => format!("{unsteady} of {all} {}", flaky(unsteady)),
        (failed, 0) => format!("{failed} of {all} failed"),
        (failed, unsteady) => {
            format!("{failed} of {all} failed, and {unsteady} {}", flaky(unsteady))
        }
    }
}

/// The first few, and how many more there are.
pub fn names<'a, T: Display>(
    tests: impl ExactSizeIterator<Item = &'a FailedTest>,
    show: impl Fn(&'a Untrusted) -> T,
) -> String {
    let more = tests.len().saturating_sub(MOST_NAMED);
    let named =
        Vec::from_iter(tests.take(MOST_NAMED).map(|test| show(&test.name).to_string())).join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

pub fn place(location: &Location) -> Option<String> {
    location.short().or(location.function.as_ref().map(ToString::to_string))
}

pub fn suspects_title(cause: &Cause) -> String {
    let compared = match cause.passing_runs {
        0 => "with no passing test to compare with".into(),
        count => format!("from {}", counted(count, "passing run")),
    };
    match cause.confidence {
        Confidence::High => format!("Suspects (confidence: high, {compared})"),
        Confidence::Medium => format!("Suspects (confidence: medium, {compared})"),
        Confidence::Low => {
            format!("Suspects (confidence: low, {compared}). These are only guesses")
        }
    }
}

pub fn change_title(change: &Change) -> String {
    let all = counted(change.all_hunks, "hunk");
    match change.hunks.len() {
        _ if change.all_hunks == 1 => "the only hunk since breaks it".into(),
        1 => format!("of the {all} since, this one breaks it"),
        some if change.minimal => format!("of the {all} since, it takes these {some} to break it"),
        some => format!("of the {all} since, these {some} are enough to break it"),
    }
}

/// As a diff has them, with each hunk under its place. They are not yet safe to print.
pub fn hunk_lines(change: &Change) -> Vec<String> {
    let lines = change.hunks.iter().flat_map(|hunk| {
        let signed = |sign, lines: &[Untrusted]| {
            Vec::from_iter(
                lines.iter().map(|it| format!("{sign} {}", it.raw().replace('\t', "    "))),
            )
        };
        [
            vec![format!("{}:{}", hunk.file.raw(), hunk.line)],
            signed('-', &hunk.removed),
            signed('+', &hunk.added),
        ]
        .concat()
    });
    first_lines(lines, HUNK_LINES)
}

/// The lines of a failure's message. They are not yet safe to print.
pub fn message_lines(test: &FailedTest) -> Vec<String> {
    let lines = test.failure.message.raw().lines().filter(|line| !line.trim().is_empty());
    first_lines(lines.map(|line| line.replace('\t', "    ")), MESSAGE_LINES)
}

fn first_lines(mut lines: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut first = Vec::from_iter(lines.by_ref().take(most));
    let more = lines.count();
    first.extend((more > 0).then(|| format!("({} more)", counted(more, "line"))));
    first
}

/// `thread 2 waits in futex`.
pub fn activity(thread: &StuckThread) -> String {
    match &thread.waiting_in {
        Some(call) => format!("thread {} waits in {call}", thread.number),
        None => format!("thread {} is running", thread.number),
    }
}

fn code(text: Option<&Untrusted>) -> String {
    text.map(|text| format!("  {}", text.clipped(LONGEST_LINE))).unwrap_or_default()
}

fn write_failure(f: &mut Formatter<'_>, test: &FailedTest) -> fmt::Result {
    let failure = &test.failure;
    if let Some(place) = place(&failure.location).filter(|_| failure.threads.is_empty()) {
        writeln!(f, "  {}{}", paint(FAILING, place), code(failure.text.as_ref()))?;
        let callers = Vec::from_iter(failure.called_from.iter().filter_map(Location::short));
        if !callers.is_empty() {
            writeln!(f, "    {}", paint(FAINT, format_args!("called from {}", callers.join(", from "))))?;
        }
    }
    for line in message_lines(test).into_iter().filter(|_| failure.kind.is_some()) {
        writeln!(f, "    {}", Untrusted::from(line).clipped(LONGEST_LINE))?;
    }
    for thread in failure.threads.iter().take(MOST_NAMED) {
        let place = paint(FAILING, place(&thread.location).unwrap_or_default());
        writeln!(f, "    {} at {place}{}", activity(thread), code(thread.text.as_ref()))?;
    }
    Ok(())
}

fn write_cause(f: &mut Formatter<'_>, cause: &Cause) -> fmt::Result {
    let shown = &cause.suspects[..cause.main_suspects];
    if !shown.is_empty() {
        writeln!(f, "\n  {}", paint(HEADING, suspects_title(cause)))?;
    }
    let places =
        Vec::from_iter(shown.iter().map(|it| place(&it.statement.location).unwrap_or_default()));
    let width = places.iter().map(|place| place.chars().count()).max().unwrap_or(0);
    for (index, (suspect, place)) in shown.iter().zip(places).enumerate() {
        writeln!(
            f,
            "    {:.2}  {:width$}{}",
            suspect.score,
            paint(FAILING, place),
            code(suspect.statement.text.as_ref())
        )?;
        match (&suspect.fix, suspect.reasons.first()) {
            (Some(fix), _) => writeln!(f, "          {fix}")?,
            (None, Some(reason)) if index == 0 => {
                writeln!(f, "          {}", paint(FAINT, reason))?
            }
            _ => {}
        }
    }
    cause
        .limits
        .iter()
        .try_for_each(|limit| writeln!(f, "    {}", paint(FAINT, format_args!("Note: {limit}."))))
}

fn write_group(f: &mut Formatter<'_>, group: &[FailedTest]) -> fmt::Result {
    let (test, others) = (&group[0], &group[1..]);
    writeln!(f, "\n{}", paint(FAILING.bold(), &test.name))?;
    write_failure(f, test)?;
    test.notes.iter().try_for_each(|note| writeln!(f, "  {note}"))?;
    if !others.is_empty() {
        writeln!(f, "  For the same cause: {}", names(others.iter(), |name| name))?;
    }
    if let Some(change) = &test.change {
        let title = format!("It passes on {}, and {}", change.revision, change_title(change));
        writeln!(f, "\n  {}", paint(HEADING, title))?;
        for line in hunk_lines(change) {
            let style = match line.split_at_checked(2).map(|it| it.0) {
                Some("- ") => PASSING,
                Some("+ ") => FAILING,
                _ => FAINT,
            };
            writeln!(f, "    {}", paint(style, Untrusted::from(line).clipped(LONGEST_LINE)))?;
        }
    }
    crate::check::write_leading(f, &test.cause.findings)?;
    write_cause(f, &test.cause)?;
    match (&test.cause.command[..], &test.trace) {
        ([], None) => Ok(()),
        ([], Some(trace)) => {
            write!(f, "\n  {}", next_command(&["ttd", "show", trace.raw(), "failure"]))
        }
        (words, _) => {
            write!(f, "\n  {}", next_command(&Vec::from_iter(words.iter().map(Untrusted::raw))))
        }
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        if !report.failures.is_empty() {
            writeln!(f, "\n{}", paint(HEADING, format_args!("ttd: {}", summary(report))))?;
        }
        let (told, listed) = groups(report);
        told.into_iter().try_for_each(|group| write_group(f, group))?;
        if !listed.is_empty() {
            writeln!(
                f,
                "\nThese failed too, and were not recorded: {}",
                names(listed.into_iter(), |name| name)
            )?;
        }
        report.notes.iter().try_for_each(|note| writeln!(f, "\n{note}"))
    }
}
