//! Decides where to probe one compiled function, and what each probe reads.
//!
//! A statement's terms are what its line reads, and what the lines just before it name, which shows
//! their results. A local counts only after some statement of the call has named it, since before
//! that it may hold junk.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions};
use rustc_hash::FxHashMap;
use ttd_replayer::recording::SourceText;
use ttd_replayer::session::ValueProbe;
use ttd_symbols::{CodePoint, FileAddress, LineRow, Module, Program, Quantities, Quantity};
use ttd_trace_format::BlobHash;

use super::{
    ColumnOrigin, MOST_RELATED, MonitoringPlan, PointReading, PointRole, ProbeMeaning,
    ProgramPoint, TermColumn,
};
use crate::code::pairing::Pairing;
use crate::code::program::OwnBinary;
use crate::code::source_line::{Globals, mentions, values_read};
use crate::code::statement::{Place, Statement};
use crate::regress::NEW;
use crate::regress::usage::{BlockRange, Instance};
use crate::runs::side::Side;

/// How many lines before a statement lend it their variables.
const LINES_BACK: usize = 2;
/// Levels of fields for a parameter or a result, and for what a line names.
const SIGNATURE_DEPTH: usize = 2;
const STATEMENT_DEPTH: usize = 1;

/// The instructions that a conditional branch leads to.
fn joints(module: &Module, ranges: &[Range<FileAddress>]) -> BTreeSet<FileAddress> {
    let mut joints = BTreeSet::new();
    for range in ranges {
        let code = module.bytes_at(range.start).unwrap_or_default();
        let code = &code[..code.len().min((range.end.0 - range.start.0) as usize)];
        let instructions =
            Decoder::with_ip(64, code, range.start.0, DecoderOptions::NONE).into_iter();
        for branch in instructions.filter(|it| it.is_jcc_short_or_near()) {
            joints.extend([branch.next_ip(), branch.near_branch_target()].map(FileAddress));
        }
    }
    joints
}

pub type Texts = FxHashMap<(BlobHash, Arc<str>), Option<SourceText>>;

pub struct Planner<'a> {
    pub plan: &'a mut MonitoringPlan,
    pub pairing: &'a Pairing,
    pub side: Side,
    pub own: &'a OwnBinary,
    pub instance: Instance,
    pub function: usize,
    pub program: &'a Program,
    pub globals: &'a Globals,
    pub texts: &'a mut Texts,
    pub draft: PartialPlan,
}

/// What has been laid out so far.
#[derive(Default)]
pub struct PartialPlan {
    /// By their bits.
    locals: Vec<String>,
    probe_meanings: BTreeMap<FileAddress, (ValueProbe, ProbeMeaning)>,
}

/// A parameter's part, as the entry has it.
struct Original {
    quantity: Quantity,
    subject: Arc<str>,
    /// It is all that there is to the parameter.
    is_whole: bool,
}

impl<'a> Planner<'a> {
    pub fn execution_counts(mut self, blocks: &BTreeSet<BlockRange>) {
        let (entry, bias) = (self.instance.entry, self.instance.load_bias());
        let Some((table, module)) = self.own.lines().zip(self.own.binary.module()) else { return };
        let has_run = |address: FileAddress| {
            let begun = blocks.range(..=BlockRange { first: address, last: FileAddress(u64::MAX) });
            begun.rev().any(|it| address <= it.last)
        };
        let ranges = module.function_at(entry).map(|it| it.ranges).unwrap_or_default();
        let rows = ranges.iter().flat_map(|range| table.rows_in(range.clone()));
        let mut rows = Vec::from_iter(rows.filter(|row| row.is_stmt && self.own.owns_row(row)));
        let joints = joints(module, &ranges);
        let mut parts = BTreeSet::new();
        rows.dedup_by(|row, before| {
            let goes_on = (row.file, row.line) == (before.file, before.line);
            goes_on && !(joints.contains(&row.start) && parts.insert(row.start))
        });
        let lines = BTreeSet::from_iter(rows.iter().map(|row| (row.file, row.line)));
        let has_frame = self.program.compile_frame_address(bias.to_runtime(entry)).is_some();
        let Some(&heading) = rows.first().filter(|_| has_frame) else { return };
        let body = module.after_prologue(entry);
        self.probe_meaning(entry).1.begins_call = true;
        let originals = self.entry(body, table.path(heading.file), heading.line);
        for row in
            rows.iter().filter(|row| !(entry..body).contains(&row.start) && has_run(row.start))
        {
            let earlier = lines.range((row.file, heading.line.min(row.line))..(row.file, row.line));
            let earlier = Vec::from_iter(earlier.rev().take(LINES_BACK).map(|it| it.1));
            self.statement(row, table.path(row.file), parts.contains(&row.start), &earlier);
        }
        let returns = self.program.return_instructions(bias.to_runtime(entry));
        for address in returns.into_iter().map(|it| bias.to_file(it)).filter(|it| has_run(*it)) {
            let row = table.row_at(address).filter(|row| self.own.owns_row(row)).unwrap_or(heading);
            self.exit(address, table.path(row.file), row.line, &originals);
        }
        self.plan
            .probe_meanings
            .insert((self.side, self.instance), self.draft.probe_meanings.into_values().collect());
    }

    fn probe_meaning(&mut self, address: FileAddress) -> &mut (ValueProbe, ProbeMeaning) {
        let (binary, bias) = (self.instance.binary, self.instance.load_bias());
        self.draft.probe_meanings.entry(address).or_insert_with(|| {
            let at = bias.to_runtime(address);
            let values = Vec::from_iter(self.program.compile_frame_address(at));
            (
                ValueProbe { binary, bias, address: at, values },
                ProbeMeaning { function: self.function, ..ProbeMeaning::default() },
            )
        })
    }

    fn text(&mut self, file: &Arc<str>, line: u32) -> Option<String> {
        Some(self.raw_text(file, line)?.trim().to_owned())
    }

    fn raw_text(&mut self, file: &Arc<str>, line: u32) -> Option<&str> {
        let binary = self.instance.binary;
        let read = || self.pairing.program(self.side).recording.source(binary, file).ok().flatten();
        let source = self.texts.entry((binary, file.clone())).or_insert_with(read);
        source.as_ref()?.line(line)
    }

    /// In the innermost function whose code at that address is in `file`, or else the outermost.
    fn quantities(&self, address: FileAddress, file: Option<&Arc<str>>) -> Quantities<'a> {
        let address = self.instance.load_bias().to_runtime(address);
        let frames = self.program.frames_at(address);
        let inner = frames
            .iter()
            .position(|it| file.is_some() && it.location.as_ref().map(|at| &at.file) == file);
        self.program.quantities(CodePoint {
            inline_depth: inner.unwrap_or(frames.len() - 1),
            ..address.into()
        })
    }

    fn visit(
        &mut self,
        role: PointRole,
        address: FileAddress,
        (file, line): (&Arc<str>, u32),
        is_new: bool,
    ) -> PointReading {
        let key = (self.function, role.clone());
        let point = self.plan.point_indexes.get(&key).copied().unwrap_or_else(|| {
            let place =
                Place::of(&Statement::Line { file: file.clone(), line }, &self.own.binary, address);
            let place = match &role {
                PointRole::Line(Statement::Line { file, line }, _) => {
                    Place { source: Some((file.clone(), *line)), is_changed: is_new, ..place }
                }
                _ => place,
            };
            let (text, index, function) =
                (self.text(file, line), self.plan.points.len(), self.function);
            self.plan.points.push(ProgramPoint {
                function,
                role,
                place,
                text,
                is_new,
                terms: Vec::new(),
                pairs: Vec::new(),
            });
            self.plan.functions[function].points.push(index);
            self.plan.functions[function].has_new_code |= is_new;
            self.plan.point_indexes.insert(key, index);
            index
        });
        PointReading { point, columns: Vec::new(), pairs: Vec::new() }
    }

    /// Returns its column.
    fn read(
        &mut self,
        address: FileAddress,
        visit: &mut PointReading,
        quantity: &Quantity,
        subject: &Arc<str>,
        needs: u128,
    ) -> usize {
        let term = self.plan.term(visit.point, quantity, subject, false);
        visit.columns.iter().position(|it| it.term == term).unwrap_or_else(|| {
            let values = &mut self.probe_meaning(address).0.values;
            visit.columns.push(TermColumn {
                term,
                origin: ColumnOrigin::Read(values.len()),
                needs,
            });
            values.push(quantity.bytecode.clone());
            visit.columns.len() - 1
        })
    }

    fn entry(&mut self, address: FileAddress, file: &Arc<str>, line: u32) -> Vec<Original> {
        let (quantities, mut originals) = (self.quantities(address, None), Vec::new());
        let mut visit = self.visit(PointRole::Entry, address, (file, line), false);
        for subject in quantities.parameters().into_iter().map(Arc::<str>::from) {
            let parts = quantities.of(&subject, SIGNATURE_DEPTH);
            let is_alone = parts.len() == 1;
            for quantity in parts {
                if self.read(address, &mut visit, &quantity, &subject, 0) == originals.len() {
                    let is_whole = is_alone || *quantity.name == *subject;
                    originals.push(Original { quantity, subject: subject.clone(), is_whole });
                }
            }
        }
        let whole = Vec::from_iter((0..originals.len()).filter(|&it| originals[it].is_whole));
        self.plan.relate_all(&mut visit, &whole);
        self.probe_meaning(address).1.visits.push(visit);
        originals
    }

    fn exit(&mut self, address: FileAddress, file: &Arc<str>, line: u32, originals: &[Original]) {
        let quantities = self.quantities(address, None);
        let mut visit = self.visit(PointRole::Exit, address, (file, line), false);
        let (subject, results) = (Arc::from("$return"), quantities.of("$return", SIGNATURE_DEPTH));
        let results = Vec::from_iter(
            results.iter().map(|it| self.read(address, &mut visit, it, &subject, 0)),
        );
        let parameters = quantities.parameters().into_iter();
        let now = Vec::from_iter(parameters.flat_map(|name| quantities.of(&name, SIGNATURE_DEPTH)));
        for (index, Original { quantity, subject, is_whole }) in originals.iter().enumerate() {
            let later = now.iter().find(|it| it.name == quantity.name && !is_whole);
            let later = later.map(|it| self.read(address, &mut visit, it, subject, 0));
            let result = results.first().copied().filter(|_| *is_whole || index < MOST_RELATED);
            let term = self.plan.term(visit.point, quantity, subject, true);
            visit.columns.push(TermColumn { term, origin: ColumnOrigin::Entry(index), needs: 0 });
            let original = visit.columns.len() - 1;
            later
                .into_iter()
                .chain(result)
                .for_each(|other| self.plan.relate(&mut visit, [other, original]));
        }
        self.probe_meaning(address).1.visits.push(visit);
    }

    fn bit(&mut self, local: &str) -> Option<u128> {
        let index = self.draft.locals.iter().position(|it| it == local).unwrap_or_else(|| {
            self.draft.locals.push(local.to_owned());
            self.draft.locals.len() - 1
        });
        1u128.checked_shl(index as u32)
    }

    fn statement(&mut self, row: &LineRow, file: &Arc<str>, is_part: bool, earlier: &[u32]) {
        let (address, quantities) = (row.start, self.quantities(row.start, Some(file)));
        let text = self.text(file, row.line).unwrap_or_default();
        let names = mentions(&text).into_iter().filter_map(|it| self.bit(it.name()));
        let names = names.fold(0, |all, bit| all | bit);
        self.probe_meaning(address).1.names |= names;
        let statement = Statement::Line { file: file.clone(), line: row.line };
        let counterpart = self.pairing.counterpart(self.side, self.instance.binary, &statement);
        let (is_new, name) =
            (counterpart.is_none(), if self.side == NEW { Some(statement) } else { counterpart });
        let Some(name) = name else { return };
        let indentation =
            self.raw_text(file, row.line).map_or(0, |it| it.len() - it.trim_start().len());
        let part = is_part.then(|| usize::from(row.column).saturating_sub(indentation));
        let mut visit = self.visit(PointRole::Line(name, part), address, (file, row.line), is_new);
        let globals = self.globals;
        let exists = |name: &str| match quantities.declaration(name) {
            Some(declared) => declared != row.line,
            None => quantities.is_local(name) || globals.contains(name),
        };
        let mut related = Vec::new();
        for path in values_read(&text, exists).into_iter().map(Arc::<str>::from) {
            let parts = quantities.of(&path, STATEMENT_DEPTH);
            let columns =
                Vec::from_iter(parts.iter().map(|it| self.read(address, &mut visit, it, &path, 0)));
            related.extend(columns.first());
        }
        self.plan.relate_all(&mut visit, &related);
        let texts = Vec::from_iter(earlier.iter().filter_map(|&line| self.text(file, line)));
        for mention in texts.iter().flat_map(|it| mentions(it)).filter(|it| exists(it.name())) {
            let Some(path) = mention.variables().iter().find(|it| !it.contains(['[', '(', '*']))
            else {
                continue;
            };
            let Some(needs) = self.bit(mention.name()) else { continue };
            for quantity in quantities.of(path, STATEMENT_DEPTH) {
                self.read(address, &mut visit, &quantity, &path.as_str().into(), needs);
            }
        }
        self.probe_meaning(address).1.visits.push(visit);
    }
}
