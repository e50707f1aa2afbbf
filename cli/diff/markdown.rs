//! The report of `ttd diff --markdown`, to paste in an issue.

use std::fmt::{self, Display, Formatter};

use ttd_analysis::{
    ComparedRun, Diagnosis, Divergence, Error, Place, Region, Side, ValueDivergence,
};
use ttd_debugger::diagnosis::CheckedDiagnosis;
use ttd_debugger::documents::failure_findings::FailureFinding;
use ttd_text::{clipped, counted, shell_words};

use super::regions;
use super::report::{CHAIN_TITLE, OUTPUT_TITLE, last_title, marked, suspects_title};
use crate::markdown::{LONGEST_LINE, block, span};

const CONTEXT_LINES: u32 = 2;

pub struct Markdown<'a> {
    comparison: &'a Diagnosis,
    findings: &'a [FailureFinding],
    first: Option<Region>,
    /// The last region before the failure, if that is another.
    last: Option<(&'a Region, Divergence)>,
    is_full: bool,
}

impl<'a> Markdown<'a> {
    pub fn new(checked: &'a CheckedDiagnosis, is_full: bool) -> Result<Self, Error> {
        let CheckedDiagnosis { diagnosis: comparison, findings } = checked;
        let last = comparison.observations().last.as_ref().filter(|last| last.index > 0);
        let last =
            last.map(|region| comparison.explain(region).map(|it| (region, it))).transpose()?;
        Ok(Self { comparison, findings, first: comparison.alignment.region(0)?, last, is_full })
    }

    pub fn without_credentials(&self) -> anyhow::Result<String> {
        let runs = Side::BOTH.map(|side| &self.comparison.subject(side).recording);
        Ok(ttd_debugger::pack::credential_hider(&runs)?(&self.to_string()))
    }

    fn runs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for side in Side::BOTH {
            let subject = self.comparison.subject(side);
            let (command, ending) =
                (subject.command_within(LONGEST_LINE), subject.describe_ending());
            let noun = self.comparison.noun();
            writeln!(f, "- The **{}** {noun}: {}, {}", side.name(), span(command), span(ending))?;
        }
        if let Some(fault) = &self.comparison.observations().first_fault {
            writeln!(f, "- {}", span(fault.describe()))?;
        }
        self.comparison.failing.recording.notes().try_for_each(|note| block(f, note.lines()))
    }

    /// A heading, and the line under it with its neighbours.
    fn place(
        f: &mut Formatter<'_>,
        title: &str,
        subject: &ComparedRun,
        place: &Place,
    ) -> fmt::Result {
        writeln!(f, "\n### {title}\n\nAt {}:", span(subject.full_name(place)))?;
        let Some((line, source)) = place.line().zip(subject.source(place)) else { return Ok(()) };
        let numbers = line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES);
        let digits = numbers.end().to_string().len();
        let shown = numbers.filter_map(|number| {
            let (pointer, text) = (if number == line { '>' } else { ' ' }, source.line(number)?);
            Some(format!("{pointer} {number:digits$} | {}", clipped(text, LONGEST_LINE)))
        });
        block(f, shown)
    }

    fn divergence(
        &self,
        f: &mut Formatter<'_>,
        title: &str,
        region: &Region,
        divergence: &Divergence,
    ) -> fmt::Result {
        Self::place(f, title, self.comparison.subject(divergence.side), &divergence.place)?;
        writeln!(f)?;
        for (side, operands) in
            Side::BOTH.into_iter().zip(regions::operands(self.comparison, region))
        {
            let given =
                if operands.is_empty() { operands } else { format!(", with {}", span(operands)) };
            writeln!(f, "- **{}**{given}: {}", side.name(), span(divergence.describe_way(side)))?;
        }
        writeln!(f, "- Then {}", span(regions::extent(self.comparison, region)))?;
        let frames =
            divergence.departure(divergence.side).stack.iter().filter(|frame| frame.is_own);
        let most = if self.is_full { usize::MAX } else { 8 };
        let callers =
            Vec::from_iter(frames.skip(1).take(most).map(|it| span(it.place.with_function())));
        if callers.is_empty() {
            Ok(())
        } else {
            writeln!(f, "- Called from {}", callers.join(", from "))
        }
    }

    fn value(&self, f: &mut Formatter<'_>, title: &str, value: &ValueDivergence) -> fmt::Result {
        Self::place(f, title, &self.comparison.failing, &value.place)?;
        writeln!(f)?;
        let holder = span(value.describe_holder());
        let mut sides = Side::BOTH.into_iter().zip(value.printable_values());
        sides.try_for_each(|(side, value)| {
            writeln!(f, "- **{}**: {holder} is {}", side.name(), span(value))
        })?;
        let mut stored_by = value.stored_by.iter().map(|place| span(place.with_function()));
        stored_by.try_for_each(|place| writeln!(f, "- The byte was stored by {place}"))
    }

    fn suspects(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let ranking = self.comparison.ranking();
        if !ranking.suspects.is_empty() {
            writeln!(f, "\n### {}\n", suspects_title(ranking))?;
        }
        let shown = if self.is_full { &ranking.suspects } else { ranking.main_suspects() };
        for (rank, suspect) in (1..).zip(shown) {
            let text = self.comparison.failing.text(&suspect.place).filter(|text| !text.is_empty());
            let code = text.map(|text| format!(": {}", span(text))).unwrap_or_default();
            writeln!(f, "{rank}. {} ({:.2}){code}", span(marked(&suspect.place)), suspect.score)?;
            let indent = rank.to_string().len() + 2;
            let mut reasons = suspect.reasons.iter().filter(|_| self.is_full || rank <= 2);
            reasons.try_for_each(|reason| writeln!(f, "{:indent$}- {}", "", span(reason)))?;
        }
        if !ranking.chain.is_empty() {
            writeln!(f, "\n### {CHAIN_TITLE}\n")?;
        }
        let mut steps = (1..).zip(&ranking.chain);
        steps.try_for_each(|(number, step)| {
            writeln!(f, "{number}. {}: {}", span(&step.place), span(step))
        })
    }

    fn footer(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comparison = self.comparison;
        if comparison.builds_differ() {
            writeln!(f, "\nThe two builds differ, and a star marks changed code.")?;
        }
        if let Some(noise) = comparison.observations().parting_noise {
            writeln!(f, "\nThe first divergence may be noise, from {noise}.")?;
        }
        let name = |side| comparison.subject(side).recording.path().file_name().unwrap_or_default();
        let mut words =
            vec!["ttd".as_ref(), "gui".as_ref(), name(Side::Failing), name(Side::Passing)];
        words.dedup();
        let command =
            shell_words(&Vec::from_iter(words.iter().map(|word| word.as_encoded_bytes())));
        let count = counted(comparison.alignment.region_count() as usize, "divergence");
        let version = env!("CARGO_PKG_VERSION");
        writeln!(f, "\n{count} in all, found by ttd {version}. To see more: {}", span(command))
    }
}

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comparison = self.comparison;
        self.runs(f)?;
        crate::check::write_leading_in_markdown(f, self.findings)?;
        if let Some(tests) = comparison.two_tests.as_ref().filter(|it| it.matched_calls > 0) {
            block(f, [tests.describe()])?;
        }
        match self.first.as_ref().zip(comparison.divergence.as_ref()) {
            Some((region, first)) => self.divergence(f, "First divergence", region, first)?,
            None if comparison.observations().value.is_some() => {
                writeln!(f, "\nThey take the same path.")?
            }
            None => block(f, [comparison.summary()])?,
        }
        if let Some((region, last)) = &self.last {
            self.divergence(f, last_title(comparison), region, last)?;
        }
        let mut first = comparison.observations().value.iter();
        first.try_for_each(|value| self.value(f, "First differing value", value))?;
        comparison.later_output().iter().try_for_each(|it| self.value(f, OUTPUT_TITLE, it))?;
        self.suspects(f)?;
        self.footer(f)
    }
}
