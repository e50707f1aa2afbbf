//! The text of `ttd diff`. Unless everything is asked for, it fits one screen.

use std::fmt::{self, Display, Formatter};

use anstyle::Style;
use ttd_analysis::{Comparison, Divergence, Place, Side, Subject, counted};
use ttd_replayer::{printable, shell_words};

use crate::terminal::{FAILING, FAINT, HEADING, PASSING, paint};

/// How many entries of each list fit.
const LISTED: usize = 4;
const CALLERS: usize = 3;
/// For when standard output is not a terminal.
const PIPE_WIDTH: usize = 160;

pub struct Report<'a> {
    comparison: &'a Comparison,
    is_full: bool,
    width: usize,
}

fn style_of(side: Side) -> Style {
    [FAILING, PASSING][side as usize]
}

/// `text`, with an ellipsis in place of what is past `room` characters.
fn clipped(text: &str, room: usize) -> String {
    if text.chars().count() <= room {
        return text.to_owned();
    }
    text.chars().take(room.saturating_sub(1)).chain(['…']).collect()
}

fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    texts.into_iter().map(|text| text.as_ref().chars().count()).max().unwrap_or(0)
}

impl<'a> Report<'a> {
    pub fn new(comparison: &'a Comparison, is_full: bool) -> Self {
        let terminal = terminal_size::terminal_size_of(std::io::stdout());
        let width = terminal.map_or(PIPE_WIDTH, |(width, _)| usize::from(width.0).max(60));
        Self { comparison, is_full, width: if is_full { usize::MAX } else { width } }
    }

    fn limit(&self, entries: usize) -> usize {
        if self.is_full { usize::MAX } else { entries }
    }

    /// Source text, safe to print and cut to fit after `used` columns.
    fn code(&self, text: &str, used: usize) -> String {
        clipped(&printable(&text.replace('\t', "    ")), self.width.saturating_sub(used).max(20))
    }

    fn runs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let subjects = Side::BOTH.map(|side| self.comparison.subject(side));
        let names = subjects.map(|subject| printable(&subject.recording.name()).into_owned());
        let endings = subjects.map(Subject::describe_ending);
        let name_width = widest(&names);
        let room = self.width.saturating_sub(13 + name_width + widest(&endings)).max(20);
        let commands = subjects.map(|subject| clipped(&subject.command_within(room), room));
        let command_width = widest(&commands);
        for (index, side) in Side::BOTH.into_iter().enumerate() {
            let label = paint(style_of(side).bold(), side.name());
            let (name, command, ending) = (&names[index], &commands[index], &endings[index]);
            writeln!(
                f,
                "{label}  {name:name_width$}  {command:command_width$}  {}",
                paint(FAINT, ending)
            )?;
        }
        if self.comparison.passing_runs > 1 {
            let runs = counted(self.comparison.passing_runs, "passing run");
            writeln!(f, "{:9}{}", "", paint(FAINT, format_args!("the nearest of {runs}")))?;
        }
        if self.comparison.builds_differ() {
            let note = "the builds differ; * marks code that only one of them has";
            writeln!(f, "{:9}{}", "", paint(FAINT, note))?;
        }
        Ok(())
    }

    fn divergence(&self, f: &mut Formatter<'_>, divergence: &Divergence) -> fmt::Result {
        let (subject, place) = (self.comparison.subject(divergence.side), &divergence.place);
        let departure = divergence.departure(divergence.side);
        let thread = departure.thread.map(|id| format!(", in thread {id}")).unwrap_or_default();
        let title = format!("First divergence at {}{thread}", subject.full_name(place));
        writeln!(f, "\n{}", paint(HEADING, title))?;
        self.excerpt(f, subject, place)?;
        let ways = Side::BOTH.map(|side| divergence.describe_way(side));
        let way_width = widest(&ways);
        for (side, way) in Side::BOTH.into_iter().zip(&ways) {
            let next = divergence.departure(side).way.place();
            let text = next.and_then(|next| self.comparison.subject(side).text(next));
            let code =
                self.code(&text.filter(|text| text != "{").unwrap_or_default(), 13 + way_width);
            let line =
                format!("  {}  {way:way_width$}  {code}", paint(style_of(side), side.name()));
            writeln!(f, "{}", line.trim_end())?;
        }
        let frames = departure.stack.iter().skip_while(|frame| !frame.is_own).skip(1);
        let callers: Vec<_> = frames.filter(|frame| frame.is_own || self.is_full).collect();
        let shown = callers.len().min(self.limit(CALLERS));
        for (index, frame) in callers[..shown].iter().enumerate() {
            let lead = if index == 0 { "called from" } else { "       from" };
            let more = match callers.len() - shown {
                _ if index + 1 < shown => String::new(),
                _ if departure.is_stack_cut => ", and many more".into(),
                0 => String::new(),
                hidden => format!(", and {hidden} more"),
            };
            let line = format!("  {lead} {}{more}", frame.place.with_function());
            writeln!(f, "{}", paint(FAINT, clipped(&line, self.width)))?;
        }
        if let (Some(failing), Some(passing)) =
            (divergence.failing.position, divergence.passing.position)
        {
            let line = format!("  at {failing} in the failing run, {passing} in the passing run");
            writeln!(f, "{}", paint(FAINT, line))?;
        }
        if self.comparison.differs_only_in_order {
            writeln!(
                f,
                "\nOnly the order differs: each branch went each way equally often in both runs."
            )?;
            writeln!(f, "Iterating over a randomly seeded hash table is one cause of that.")?;
        }
        Ok(())
    }

    /// A line with its neighbours.
    fn excerpt(&self, f: &mut Formatter<'_>, subject: &Subject, place: &Place) -> fmt::Result {
        let Some(line) = place.line() else { return Ok(()) };
        let Some(source) = subject.source(place) else {
            return writeln!(f, "  (the trace lacks this source; give --sources OLD=NEW)");
        };
        let numbers = line.saturating_sub(1)..=line.saturating_add(1);
        let lines =
            numbers.filter_map(|number| Some((number, source.line(number)?.replace('\t', "    "))));
        let lines: Vec<_> = lines.filter(|(_, text)| !text.trim().is_empty()).collect();
        let indents = lines.iter().map(|(_, text)| text.len() - text.trim_start_matches(' ').len());
        let indent = indents.min().unwrap_or(0);
        let digits = line.saturating_add(1).to_string().len();
        for (number, text) in &lines {
            let (pointer, style) = if *number == line { ('>', HEADING) } else { (' ', FAINT) };
            let code = self.code(&text[indent..], digits + 7);
            writeln!(f, "{}", paint(style, format_args!("  {pointer} {number:digits$} | {code}")))?;
        }
        if source.newer_than_binary {
            writeln!(
                f,
                "  (this file was saved after the program was built, so it may not match)"
            )?;
        }
        Ok(())
    }

    /// Places with their text, each after its prefix. Returns how many did not fit.
    fn list(
        &self,
        f: &mut Formatter<'_>,
        side: Side,
        entries: &[(String, &Place)],
    ) -> Result<usize, fmt::Error> {
        let shown = &entries[..entries.len().min(self.limit(LISTED))];
        let name = |place: &Place| format!("{place}{}", if place.is_changed { "*" } else { "" });
        let width = widest(shown.iter().map(|(_, place)| name(place)));
        for (prefix, place) in shown {
            let text = self.comparison.subject(side).text(place).unwrap_or_default();
            let code = self.code(&text, prefix.len() + width + 4);
            let (name, gap) = (name(place), if code.is_empty() { "" } else { "  " });
            let width = if code.is_empty() { 0 } else { width };
            writeln!(f, "  {prefix}{:width$}{gap}{code}", paint(style_of(side), name))?;
        }
        Ok(entries.len() - shown.len())
    }

    /// Returns whether any were left out.
    fn statements(&self, f: &mut Formatter<'_>, side: Side) -> Result<bool, fmt::Error> {
        let subject = self.comparison.subject(side);
        let (count, name) = (subject.exclusive.len(), side.name());
        if count == 0 {
            writeln!(f, "\nThe {name} run executed no statement that the other did not.")?;
            return Ok(false);
        }
        let title = format!("Only the {name} run executed {}", counted(count, "statement"));
        let order = if count > self.limit(LISTED) { ", beginning with" } else { "" };
        writeln!(f, "\n{}{order}", paint(HEADING, title))?;
        let entries: Vec<_> =
            subject.exclusive.iter().map(|place| (String::new(), place)).collect();
        Ok(self.list(f, side, &entries)? > 0)
    }

    /// With only two runs, the suspects are just the statements of the failing run alone.
    fn suspects(&self, f: &mut Formatter<'_>) -> Result<bool, fmt::Error> {
        let Comparison { suspects, failing_runs, passing_runs, .. } = self.comparison;
        if suspects.is_empty() || failing_runs + passing_runs == 2 {
            return Ok(false);
        }
        let runs = counted(failing_runs + passing_runs, "run");
        writeln!(f, "\n{}, by Ochiai score over {runs}", paint(HEADING, "Suspects"))?;
        let entries = suspects.iter().map(|it| (format!("{:.2}  ", it.score), &it.place));
        Ok(self.list(f, Side::Failing, &Vec::from_iter(entries))? > 0)
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comparison = self.comparison;
        self.runs(f)?;
        match &comparison.divergence {
            Some(divergence) => self.divergence(f, divergence)?,
            None => writeln!(f, "\n{}", paint(HEADING, comparison.summary()))?,
        }
        let subjects = [&comparison.failing, &comparison.passing];
        if subjects.iter().all(|subject| subject.exclusive.is_empty()) {
            let statements = counted(comparison.failing.statement_count(), "statement");
            let gap = if comparison.divergence.is_some() { "\n" } else { "" };
            return writeln!(f, "{gap}Both executed the same {statements}.");
        }
        let is_abridged = self.statements(f, Side::Failing)?
            | self.statements(f, Side::Passing)?
            | self.suspects(f)?;
        if is_abridged {
            let names = shell_words(&subjects.map(|subject| subject.recording.name()));
            let hint = format!("Add --all for the rest, or see both runs with `ttd gui {names}`.");
            writeln!(f, "\n{}", paint(FAINT, hint))?;
        }
        Ok(())
    }
}
