//! The points around one execution of a statement, at which its effect can be seen in both runs.

use std::sync::Arc;

use ttd_trace_format::Position;

use super::sampling::SampledRow;
use crate::Error;
use crate::code::source_line::{Mention, mentions};
use crate::compare::comparison::Comparison;
use crate::paths::marks::{Key, Mark, MarkKind, StatementSite};
use crate::paths::own_path::PathReader;
use crate::runs::side::Side;

/// More changed statements in a row than this are not looked across.
const LONGEST_EDIT: usize = 64;

pub struct StatementProbe {
    pub sample: SampledRow,
    pub before: [Position; 2],
    /// At the next statement of the same call that both runs have, or else at its return.
    pub after: [Position; 2],
    /// The return, if nothing but a closing brace comes first.
    pub result: Option<[Position; 2]>,
    pub begins_call: bool,
    pub function: Option<String>,
    /// What it covers in the failing run: one statement, or several changed ones.
    pub statements: Vec<(StatementSite, Vec<Mention>)>,
    /// With those of the passing run's statements.
    pub mentions: Vec<Mention>,
    pub is_rust: bool,
    /// What comes next is a closing brace, at which variables may be dropped already.
    pub ends_block: bool,
}

/// One run's way from a sample to the next statement.
struct StatementRun {
    rows: Vec<Mark>,
    keys: Vec<Key>,
    end: Mark,
    positions: [Position; 2],
    result: Option<Position>,
}

/// Keeps a reader for each run, since one sample is usually on the page of the last.
pub struct Prober<'a> {
    comparison: &'a Comparison,
    readers: Option<(usize, [PathReader<'a>; 2])>,
}

impl<'a> Prober<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        Self { comparison, readers: None }
    }

    /// `None` if the runs part within the statement, or it never finishes.
    pub fn probe(&mut self, sample: SampledRow) -> Result<Option<StatementProbe>, Error> {
        let alignment = &self.comparison.alignment;
        let mut readers = match self.readers.take().filter(|(pair, _)| *pair == sample.pair) {
            Some((_, readers)) => readers,
            None => alignment.start_of(sample.pair)?.readers,
        };
        readers.iter_mut().zip(sample.spots).try_for_each(|(reader, spot)| reader.seek(spot))?;
        let stretches = Side::BOTH.map(|side| self.stretch(side, &sample, readers[side].clone()));
        self.readers = Some((sample.pair, readers));
        let [ours, theirs] = stretches;
        let (Some(ours), Some(theirs)) = (ours?, theirs?) else { return Ok(None) };
        let ends = [ours.end, theirs.end];
        let end_alike = ends[0].key.zip(ends[1].key).is_none_or(|(ours, theirs)| ours == theirs);
        let returns = ends.map(|end| end.kind == MarkKind::Return);
        if ours.keys != theirs.keys || !end_alike || returns[0] != returns[1] {
            return Ok(None);
        }
        let described = |side: Side, mark: &Mark| {
            let text = self.text(side, mark).unwrap_or_default();
            (self.site(side, mark).clone(), mentions(&text))
        };
        // Where a statement was removed, the one after it stands in.
        let covered = if ours.rows.is_empty() { &ends[..1] } else { &ours.rows };
        let statements: Vec<_> = covered.iter().map(|it| described(Side::Failing, it)).collect();
        let changed = theirs.rows.iter().filter(|mark| mark.key.is_none());
        let mut all: Vec<Mention> = Vec::new();
        let others = changed.flat_map(|mark| described(Side::Passing, mark).1);
        for mention in statements.iter().flat_map(|(_, it)| it.clone()).chain(others) {
            all.extend((!all.contains(&mention)).then_some(mention));
        }
        let file = statements[0].0.statement.line().map(|(file, _)| Arc::clone(file));
        Ok(Some(StatementProbe {
            sample,
            before: [ours.positions[0], theirs.positions[0]],
            after: [ours.positions[1], theirs.positions[1]],
            result: ours.result.zip(theirs.result).map(Into::into),
            begins_call: ours.rows.first().is_some_and(|mark| mark.kind == MarkKind::Entry),
            function: statements[0].0.place().function,
            is_rust: file.is_some_and(|file| file.ends_with(".rs")),
            ends_block: self.text(Side::Failing, &ours.end).is_some_and(|it| it.starts_with('}')),
            statements,
            mentions: all,
        }))
    }

    fn site(&self, side: Side, mark: &Mark) -> &'a StatementSite {
        &self.comparison.alignment.own_paths[side].token_meanings.sites[mark.site.0 as usize]
    }

    fn text(&self, side: Side, mark: &Mark) -> Option<String> {
        self.comparison.subject(side).text_of(self.site(side, mark))
    }

    fn stretch(
        &self,
        side: Side,
        sample: &SampledRow,
        mut reader: PathReader<'_>,
    ) -> Result<Option<StatementRun>, Error> {
        let (owner, atom) = sample.statement();
        let depth = sample.spots[owner].depth;
        let token_meanings = &self.comparison.alignment.own_paths[owner].token_meanings;
        let is_edit = token_meanings.token_table.atoms[atom as usize].mark.key.is_none();
        let position = |reader: &PathReader<'_>| {
            let position =
                self.comparison.alignment.position(sample.pair, side as usize, reader.spot);
            position.filter(|_| reader.spot.depth == depth)
        };
        let Some(start) = position(&reader) else { return Ok(None) };
        let (mut rows, mut keys) = (Vec::new(), Vec::new());
        let mut is_first = sample.has_cell[side];
        let (end, after) = loop {
            let (atom, Some(at)) = (reader.atom(), position(&reader)) else { return Ok(None) };
            let is_again = rows.first().is_some_and(|first: &Mark| first.pc == atom.mark.pc);
            let is_next = atom.is_row && (atom.mark.key.is_some() || !is_edit || is_again);
            if !is_first && (is_next || atom.mark.kind == MarkKind::Return) {
                break (atom.mark, at);
            }
            rows.extend(atom.is_row.then_some(atom.mark));
            keys.extend(atom.mark.key.filter(|_| !is_first));
            if rows.len() + keys.len() > LONGEST_EDIT {
                return Ok(None);
            }
            is_first = false;
            reader.next_atom()?;
            reader.rise_to(depth)?;
        };
        if end.kind != MarkKind::Return && self.text(side, &end).as_deref() == Some("}") {
            reader.next_atom()?;
            reader.rise_to(depth)?;
        }
        let result = position(&reader).filter(|_| reader.atom().mark.kind == MarkKind::Return);
        Ok(Some(StatementRun { rows, keys, end, positions: [start, after], result }))
    }
}
