//! The text of `ttd diff`. Unless everything is asked for, it fits one screen.

use std::fmt::{self, Display, Formatter};

use anstyle::Style;
use ttd_analysis::{
    ComparedRun, Comparison, Confidence, Diagnosis, Divergence, Error, Holder, Noise, Place,
    Ranking, Reason, Region, Side, ValueDivergence,
};
use ttd_debugger::diagnosis::CheckedDiagnosis;
use ttd_debugger::documents::failure_findings::FailureFinding;
use ttd_text::{Untrusted, clipped};
use ttd_text::{counted, shell_words};
use ttd_trace_format::{Ending, Position, Verdict};

use super::regions;
use crate::terminal::{FAILING, FAINT, HEADING, PASSING, next_command, paint};

/// How many lines of reasons fit for each of the first suspects.
const REASON_LINES: [usize; 2] = [2, 1];
const REASON_INDENT: usize = 8;
/// For when standard output is not a terminal.
const PIPE_WIDTH: usize = 160;
pub const CHAIN_TITLE: &str = "From the first suspect to the failure, beside the mended run";
pub const OUTPUT_TITLE: &str = "First differing byte written";

pub struct DiffReport<'a> {
    comparison: &'a Diagnosis,
    findings: &'a [FailureFinding],
    /// The first region, and the last before the failure if that is another.
    first: Option<Region>,
    last: Option<(&'a Region, Divergence)>,
    is_full: bool,
    width: usize,
}

fn style_of(side: Side) -> Style {
    [FAILING, PASSING][side]
}

fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    texts.into_iter().map(|text| text.as_ref().chars().count()).max().unwrap_or(0)
}

impl<'a> DiffReport<'a> {
    pub fn new(checked: &'a CheckedDiagnosis, is_full: bool) -> Result<Self, Error> {
        let CheckedDiagnosis { diagnosis: comparison, findings } = checked;
        let terminal = terminal_size::terminal_size_of(std::io::stdout());
        let width = terminal.map_or(PIPE_WIDTH, |(width, _)| usize::from(width.0).max(60));
        let last = comparison.observations().last.as_ref().filter(|last| last.index > 0);
        let last =
            last.map(|region| comparison.explain(region).map(|it| (region, it))).transpose()?;
        let (first, width) =
            (comparison.alignment.region(0)?, if is_full { usize::MAX } else { width });
        Ok(Self { comparison, findings, first, last, is_full, width })
    }

    fn note(&self, f: &mut Formatter<'_>, text: impl Display) -> fmt::Result {
        writeln!(f, "{}", paint(FAINT, clipped(&text.to_string(), self.width)))
    }

    /// Source text, safe to print and cut to fit after `used` columns.
    fn code(&self, text: &str, used: usize) -> String {
        Untrusted::from(text).clipped(self.width.saturating_sub(used).max(20))
    }

    fn runs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let subjects = Side::BOTH.map(|side| self.comparison.subject(side));
        let names = subjects.map(|subject| Untrusted::from(&subject.recording.name()).to_string());
        let endings = subjects.map(ComparedRun::describe_ending);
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
        let runs = self.comparison.passing_runs;
        let is_twin = self.comparison.neighbours.first().is_some_and(|it| it.is_twin);
        let choice = match is_twin {
            true => "the other build's run of this input".into(),
            false => format!("the nearest of {}", counted(runs, "passing run")),
        };
        let builds = self.comparison.builds_differ().then(|| "* marks changed code".to_owned());
        let verdicts = subjects.map(|subject| subject.recording.run().verdict());
        let swapped = (verdicts == [Verdict::Pass, Verdict::Fail])
            .then(|| "these may be swapped: name the failing run first".to_owned());
        let notes =
            Vec::from_iter([swapped, (runs > 1).then_some(choice), builds].into_iter().flatten());
        if notes.is_empty() {
            Ok(())
        } else {
            self.note(f, format_args!("{:9}{}", "", notes.join("; ")))
        }
    }

    fn heading(
        &self,
        f: &mut Formatter<'_>,
        lead: &str,
        side: Side,
        place: &Place,
        rest: &str,
    ) -> fmt::Result {
        let title = |name: String| format!("{lead} at {name}{rest}");
        let full = title(self.comparison.subject(side).full_name(place));
        let title = if widest([&full]) <= self.width { full } else { title(place.with_function()) };
        writeln!(f, "\n{}", paint(HEADING, clipped(&title, self.width)))
    }

    fn divergence(
        &self,
        f: &mut Formatter<'_>,
        lead: &str,
        region: &Region,
        divergence: &Divergence,
    ) -> fmt::Result {
        let departure = divergence.departure(divergence.side);
        let thread = departure.thread.map(|id| format!(", in thread {id}")).unwrap_or_default();
        self.heading(f, lead, divergence.side, &divergence.place, &thread)?;
        let neighbours = u32::from(self.is_full || self.last.is_none());
        self.excerpt(f, self.comparison.subject(divergence.side), &divergence.place, neighbours)?;
        let operands =
            regions::operands(self.comparison, region).map(|it| clipped(&it, self.width / 5 * 2));
        let ways = Side::BOTH.map(|side| divergence.describe_way(side));
        let (operand_width, way_width) = (widest(&operands), widest(&ways));
        for (index, side) in Side::BOTH.into_iter().enumerate() {
            let next = divergence.departure(side).way.place();
            let text = next.and_then(|next| self.comparison.subject(side).text(next));
            let code = text.filter(|text| text != "{").unwrap_or_default();
            let (operands, way) = (&operands[index], &ways[index]);
            let gap = if operand_width > 0 { "  " } else { "" };
            self.side_line(
                f,
                side,
                &format!("{operands:operand_width$}{gap}{way:way_width$}  {code}"),
            )?;
        }
        self.note(f, format_args!("  {}", regions::extent(self.comparison, region)))?;
        let frames = departure.stack.iter().skip_while(|frame| !frame.is_own).skip(1);
        let callers = frames.filter(|frame| frame.is_own || self.is_full);
        let mut callers = Vec::from_iter(callers.map(|frame| frame.place.with_function()));
        callers.extend(departure.is_stack_cut.then(|| "many more".into()));
        if !callers.is_empty() {
            let between = if self.is_full { "\n         from " } else { ", from " };
            self.note(f, format_args!("  called from {}", callers.join(between)))?;
        }
        match (divergence.failing.position, divergence.passing.position) {
            (Some(failing), Some(passing)) if self.is_full => self.positions(f, [failing, passing]),
            _ => Ok(()),
        }
    }

    fn side_line(&self, f: &mut Formatter<'_>, side: Side, text: &str) -> fmt::Result {
        writeln!(f, "  {}  {}", paint(style_of(side), side.name()), self.code(text.trim_end(), 11))
    }

    fn positions(&self, f: &mut Formatter<'_>, [failing, passing]: [Position; 2]) -> fmt::Result {
        let noun = self.comparison.noun();
        self.note(
            f,
            format_args!("  at {failing} in the failing {noun}, {passing} in the passing {noun}"),
        )
    }

    fn paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comparison = self.comparison;
        if let Some(tests) = comparison.two_tests.as_ref().filter(|it| it.matched_calls > 0) {
            writeln!(f, "\n{}", tests.describe())?;
        }
        let Some((region, divergence)) = self.first.as_ref().zip(comparison.divergence.as_ref())
        else {
            return match &comparison.observations().value {
                Some(_) => writeln!(
                    f,
                    "\nThe {}s take the same path, but differ in a value.",
                    if comparison.two_tests.is_some() { "call" } else { comparison.noun() }
                ),
                None => writeln!(f, "\n{}", paint(HEADING, comparison.summary())),
            };
        };
        self.divergence(f, "First divergence", region, divergence)?;
        if comparison.differs_only_in_order {
            self.note(
                f,
                "  Only the order differs: each branch went each way equally often in both.",
            )?;
        }
        let Some((region, divergence)) = &self.last else { return Ok(()) };
        self.divergence(f, last_title(comparison), region, divergence)
    }

    fn value(&self, f: &mut Formatter<'_>, value: &ValueDivergence) -> fmt::Result {
        if self.first.is_some() && !self.is_full {
            let holder = value.describe_holder();
            let [failing, passing] =
                value.printable_values().map(|value| clipped(&value, self.width / 5));
            let line = format!("at {}, {holder} is {failing}, not {passing}", marked(&value.place));
            return writeln!(
                f,
                "\n{} {}",
                paint(HEADING, "First differing value"),
                self.code(&line, 22)
            );
        }
        let lead = if self.first.is_some() { "First differing value" } else { "First divergence" };
        self.value_in_full(f, lead, value, 1)
    }

    fn value_in_full(
        &self,
        f: &mut Formatter<'_>,
        lead: &str,
        value: &ValueDivergence,
        neighbours: u32,
    ) -> fmt::Result {
        self.heading(f, lead, Side::Failing, &value.place, "")?;
        self.excerpt(f, &self.comparison.failing, &value.place, neighbours)?;
        let holder = value.describe_holder();
        for (side, value) in Side::BOTH.into_iter().zip(value.printable_values()) {
            self.side_line(f, side, &format!("{holder} is {value}"))?;
        }
        if let Some(place) = &value.stored_by {
            let code = self.comparison.failing.text(place).unwrap_or_default();
            self.note(f, format_args!("  stored by {}  {}", marked(place), self.code(&code, 0)))?;
        }
        self.positions(f, value.positions)
    }

    /// What was passed over as noise, and what was not looked at.
    fn caveats(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let observations = self.comparison.observations();
        let like = format!(
            "`ttd record --like {}`",
            shell_words(&[self.comparison.failing.recording.name()])
        );
        let remedy = |noise| match noise {
            Noise::Schedule => String::new(),
            _ => format!("; see {like}"),
        };
        if let Some(noise) = observations.parting_noise {
            writeln!(f, "The first divergence may be noise, from {noise}{}.", remedy(noise))?;
        }
        let shown =
            if self.is_full { usize::MAX } else { usize::from(observations.parting_noise.is_none()) };
        for value in observations.noise.iter().take(shown) {
            let (holder, noise) =
                (clipped(&value.describe_holder(), 50), value.noise.unwrap_or(Noise::Random));
            let more = if observations.noise.len() > shown { " and more" } else { "" };
            writeln!(
                f,
                "Ignored as noise from {noise}: {holder} at {}{more}{}.",
                value.place,
                remedy(noise)
            )?;
        }
        if observations.ran_out {
            let budget = counted(observations.budget as usize, "statement");
            self.note(
                f,
                format_args!("The budget for values, {budget}, ran out; --value-budget raises it."),
            )?;
        }
        Ok(())
    }

    /// A line with its neighbours.
    fn excerpt(
        &self,
        f: &mut Formatter<'_>,
        subject: &ComparedRun,
        place: &Place,
        neighbours: u32,
    ) -> fmt::Result {
        let Some(line) = place.line() else { return Ok(()) };
        let Some(source) = subject.source(place) else {
            return writeln!(f, "  (the trace lacks this source; give --sources OLD=NEW)");
        };
        let numbers = line.saturating_sub(neighbours)..=line.saturating_add(neighbours);
        let lines =
            numbers.filter_map(|number| Some((number, source.line(number)?.replace('\t', "    "))));
        let lines: Vec<_> = lines.filter(|(_, text)| !text.trim().is_empty()).collect();
        let indents = lines.iter().map(|(_, text)| text.len() - text.trim_start_matches(' ').len());
        let indent = indents.min().unwrap_or(0);
        let digits = line.saturating_add(1).to_string().len();
        for (number, text) in &lines {
            let (pointer, style) = if *number == line { ('>', HEADING) } else { (' ', FAINT) };
            let bar = if *number == line && place.is_changed { '*' } else { '|' };
            let code = self.code(&text[indent..], digits + 7);
            writeln!(
                f,
                "{}",
                paint(style, format_args!("  {pointer} {number:digits$} {bar} {code}"))
            )?;
        }
        if source.newer_than_binary {
            writeln!(
                f,
                "  (this file was saved after the program was built, so it may not match)"
            )?;
        }
        Ok(())
    }

    /// Places with their text, each after its prefix.
    fn list(&self, side: Side, entries: &[(String, &Place)]) -> Vec<String> {
        let width = widest(entries.iter().map(|(_, place)| marked(place)));
        let line = |(prefix, place): &(String, &Place)| {
            let text = self.comparison.subject(side).text(place).unwrap_or_default();
            let code = self.code(&text, prefix.len() + width + 4);
            let (name, gap) = (marked(place), if code.is_empty() { "" } else { "  " });
            let width = if code.is_empty() { 0 } else { width };
            format!("  {prefix}{:width$}{gap}{code}", paint(style_of(side), name))
        };
        entries.iter().map(line).collect()
    }

    fn statements(&self, f: &mut Formatter<'_>, side: Side) -> fmt::Result {
        let exclusive = &self.comparison.subject(side).exclusive;
        let (noun, count) = (self.comparison.noun(), counted(exclusive.len(), "statement"));
        if !exclusive.is_empty() {
            let title = format!("Only the {} {noun} executed {count}", side.name());
            writeln!(f, "\n{}", paint(HEADING, title))?;
        }
        let entries = Vec::from_iter(exclusive.iter().map(|place| (String::new(), place)));
        self.list(side, &entries).iter().try_for_each(|line| writeln!(f, "{line}"))
    }

    fn suspects(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let ranking = self.comparison.ranking();
        if ranking.suspects.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}", paint(HEADING, suspects_title(ranking)))?;
        let shown = if self.is_full { &ranking.suspects } else { ranking.main_suspects() }.iter();
        let entries =
            Vec::from_iter(shown.clone().map(|it| (format!("{:.2}  ", it.score), &it.place)));
        let lines = self.list(Side::Failing, &entries);
        for (index, (suspect, line)) in shown.zip(lines).enumerate() {
            writeln!(f, "{line}")?;
            let (room, most) = match self.is_full {
                true => (0, usize::MAX),
                false => {
                    (self.width - REASON_INDENT, REASON_LINES.get(index).copied().unwrap_or(0))
                }
            };
            // A cure is shown whole, whatever the width.
            let cures =
                suspect.reasons.iter().take_while(|it| matches!(it, Reason::Cure { .. })).count();
            let (cures, others) = suspect.reasons.split_at(cures);
            let cures = &cures[..cures.len().min(if self.is_full {
                usize::MAX
            } else {
                usize::from(most > 0 || suspect.fix.is_some())
            })];
            for cure in cures {
                writeln!(f, "{:REASON_INDENT$}{}", "", Untrusted::of(cure))?;
            }
            for reasons in packed(others, room, most.saturating_sub(cures.len())) {
                self.note(f, format_args!("{:REASON_INDENT$}{reasons}", ""))?;
            }
        }
        let most = if self.is_full { usize::MAX } else { 2 };
        ranking
            .advice
            .iter()
            .take(most)
            .try_for_each(|advice| writeln!(f, "  {}", Untrusted::of(advice)))
    }

    fn chain(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let chain = &self.comparison.ranking().chain;
        if chain.len() > usize::from(!self.is_full) {
            writeln!(f, "\n{}", paint(HEADING, CHAIN_TITLE))?;
            let width = widest(chain.iter().map(|step| step.place.to_string()));
            for step in chain {
                writeln!(
                    f,
                    "  {:width$}  {}",
                    step.place,
                    self.code(&step.to_string(), width + 4)
                )?;
            }
        }
        Ok(())
    }

    fn sizes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Comparison { failing, passing, alignment, .. } = &**self.comparison;
        let regions = match alignment.region_count() {
            0 => String::new(),
            count @ 2.. if !self.is_full => {
                format!("{} (see --all). ", counted(count as usize, "divergence"))
            }
            count => format!("{}. ", counted(count as usize, "divergence")),
        };
        let shared = counted(failing.statement_count() - failing.exclusive.len(), "statement");
        match [failing, passing].map(|subject| subject.exclusive.len()) {
            [0, 0] => writeln!(f, "\n{regions}Both executed the same {shared}."),
            [ours, theirs] => writeln!(
                f,
                "\n{regions}{shared} ran in both, {ours} only in the failing {}, {theirs} only in the passing.",
                self.comparison.noun()
            ),
        }
    }

    /// The words of the command that goes deeper: to a crash, or else to the first
    /// suspect if a change to it mends the run, or else to the last difference.
    fn next_step(&self) -> Option<Vec<String>> {
        let (observations, failing) = (self.comparison.observations(), &self.comparison.failing);
        let command = |name: &str, when: String, expression: Option<String>| {
            let words = ["ttd".into(), name.into(), failing.recording.name(), when];
            Vec::from_iter(words.into_iter().chain(expression))
        };
        let region = observations.last.as_ref().or(self.first.as_ref());
        let at_branch = region.and_then(|region| {
            let mut operands = observations.operands.get(&region.index).into_iter().flatten();
            Some((
                region.starts[Side::Failing]?,
                operands.find(|it| it.differs).and_then(|it| it.name.clone()),
            ))
        });
        let at_value = observations.value.as_ref().map(|value| match &value.holder {
            Holder::Argument(name) | Holder::Variable(name) => {
                (value.positions[Side::Failing], Some(name.clone()))
            }
            Holder::Result => (value.positions[Side::Failing], Some("$return".into())),
            Holder::Output { .. } => (value.positions[Side::Failing], None),
        });
        let (position, name) = at_branch.or(at_value)?;
        let has_crashed = matches!(failing.ending, Ending::Signalled(_)) && failing.call.is_none();
        let first = self.comparison.ranking().suspects.first();
        let cure = first.and_then(|it| it.flips.first().or(it.fix.as_ref().map(|_| &it.last)));
        Some(match cure {
            _ if has_crashed => command("why", "failure".into(), None),
            Some(cure) => command("show", cure.to_string(), None),
            None => command("why", position.to_string(), name.map(|it| it.raw().into())),
        })
    }
}

/// As many whole reasons as fit in `most` lines, the weightiest first.
fn packed(reasons: &[Reason], room: usize, most: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for reason in reasons.iter().map(|it| Untrusted::of(it).to_string()) {
        let is_full = lines.len() == most;
        match lines.last_mut() {
            Some(line) if widest([&*line]) + 2 + widest([&reason]) <= room => {
                *line += "; ";
                *line += &reason;
            }
            _ if is_full => break,
            _ => lines.push(reason),
        }
    }
    lines
}

pub fn suspects_title(ranking: &Ranking) -> String {
    match ranking.confidence {
        Confidence::Low => {
            "Suspects (confidence: low). None is a good one, so these are only guesses".into()
        }
        confidence => format!("Suspects (confidence: {})", confidence.name()),
    }
}

/// What the last divergence is called.
pub fn last_title(comparison: &Comparison) -> &'static str {
    let has_failed = comparison.failing.ending != Ending::Exited(0);
    if has_failed { "Last before the failure" } else { "Last divergence" }
}

/// With a star if it is changed.
pub fn marked(place: &Place) -> String {
    format!("{place}{}", if place.is_changed { "*" } else { "" })
}

impl Display for DiffReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.runs(f)?;
        if let Some(fault) = &self.comparison.observations().first_fault {
            writeln!(f, "\n{}", paint(FAILING, fault.describe()))?;
        }
        crate::check::write_leading(f, self.findings)?;
        self.paths(f)?;
        self.comparison.observations().value.iter().try_for_each(|value| self.value(f, value))?;
        if let Some(output) =
            self.comparison.later_output().filter(|_| self.first.is_none() || self.is_full)
        {
            self.value_in_full(f, OUTPUT_TITLE, output, 0)?;
        }
        self.suspects(f)?;
        self.chain(f)?;
        if self.is_full {
            Side::BOTH.into_iter().try_for_each(|side| self.statements(f, side))?;
        }
        self.sizes(f)?;
        self.caveats(f)?;
        self.next_step().iter().try_for_each(|words| f.write_str(&next_command(words)))
    }
}
