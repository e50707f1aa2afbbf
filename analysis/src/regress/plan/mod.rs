//! What to read where. Points, terms and pairs are numbered once for both versions.

mod planner;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_replayer::session::ValueProbe;
use ttd_symbols::{LoadedModule, Program, Quantity, QuantityKind};

use self::planner::{PartialPlan, Planner, Texts};
use super::selection::{Selection, name_of};
use super::usage::Instance;
use super::{BASE, NEW, UsedRun};
use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::source_line::Globals;
use crate::code::statement::{Place, Statement};
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// Only so many of a point's variables are related to each other.
const MOST_RELATED: usize = 6;
const PART_SHOWN: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PointRole {
    Entry,
    /// As the new version numbers it. A line that branches has further parts, each by its column less
    /// the indentation.
    Line(Statement, Option<usize>),
    Exit,
}

pub struct MonitoredFunction {
    pub name: String,
    /// Its entry, its lines in order, its exit.
    pub points: Vec<usize>,
    pub has_new_code: bool,
}

pub struct ProgramPoint {
    pub function: usize,
    pub role: PointRole,
    /// In the new version, if that ran it.
    pub place: Place,
    pub text: Option<String>,
    /// The base has no such statement.
    pub is_new: bool,
    pub terms: Vec<usize>,
    pub pairs: Vec<usize>,
}

impl ProgramPoint {
    pub fn title(&self) -> String {
        match self.role {
            PointRole::Entry => "the entry".into(),
            PointRole::Line(_, part) => {
                let rest = part.and_then(|it| self.text.as_ref()?.get(it.checked_sub(1)?..));
                let rest = rest.map(|it| {
                    format!(" from `{}`", String::from_iter(it.chars().take(PART_SHOWN)).trim_end())
                });
                format!("line {}{}", self.place.line().unwrap_or(0), rest.unwrap_or_default())
            }
            PointRole::Exit => "the return".into(),
        }
    }
}

/// One number at one point.
pub struct MeasuredTerm {
    pub name: String,
    /// As [`Quantity::field`].
    pub field: Option<String>,
    pub kind: QuantityKind,
    /// The variable that it is a part of, as the source names it.
    pub subject: Arc<str>,
    /// It is a value from the entry, which only serves for comparing.
    pub is_original: bool,
}

pub enum ColumnOrigin {
    /// An index into the value probe's values.
    Read(usize),
    /// A column of the entry.
    Entry(usize),
}

pub struct TermColumn {
    pub term: usize,
    pub origin: ColumnOrigin,
    /// The bit of a local that must have been named.
    pub needs: u128,
}

/// What one instruction tells about one point.
pub struct PointReading {
    pub point: usize,
    pub columns: Vec<TermColumn>,
    /// A pair, and its two columns.
    pub pairs: Vec<(usize, [usize; 2])>,
}

/// The meaning of a [`ValueProbe`], whose first value is the address of the frame.
#[derive(Default)]
pub struct ProbeMeaning {
    pub function: usize,
    pub begins_call: bool,
    pub visits: Vec<PointReading>,
    /// The bits of the locals that its statement names.
    pub names: u128,
}

#[derive(Default)]
pub struct MonitoringPlan {
    pub functions: Vec<MonitoredFunction>,
    pub points: Vec<ProgramPoint>,
    pub terms: Vec<MeasuredTerm>,
    pub pairs: Vec<[usize; 2]>,
    pub probe_meanings: FxHashMap<(Side, Instance), Vec<(ValueProbe, ProbeMeaning)>>,
    point_indexes: FxHashMap<(usize, PointRole), usize>,
    term_indexes: FxHashMap<(usize, String, std::mem::Discriminant<QuantityKind>), usize>,
    pair_indexes: FxHashMap<[usize; 2], usize>,
}

impl MonitoringPlan {
    pub(super) fn new(
        pairing: &Pairing,
        trials: &[UsedRun],
        selection: &Selection,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let function = |name: &String| MonitoredFunction {
            name: name.clone(),
            points: Vec::new(),
            has_new_code: false,
        };
        let mut plan = Self {
            functions: selection.monitored.iter().map(function).collect(),
            ..Self::default()
        };
        // The new version goes first, so that its places stand for the points.
        for side in [NEW, BASE] {
            let mut blocks: BTreeMap<Instance, BTreeSet<_>> = BTreeMap::new();
            for (instance, ran) in
                trials.iter().filter(|it| it.side == side).flat_map(|it| &it.usage.functions)
            {
                blocks.entry(*instance).or_default().extend(ran);
            }
            let (globals, mut texts) = (Globals::of(pairing.program(side)), Texts::default());
            for (instance, blocks) in blocks {
                progress.advance(0)?;
                let name = name_of(pairing, side, instance);
                let Ok(function) = plan.functions.binary_search_by(|it| it.name.as_str().cmp(name))
                else {
                    continue;
                };
                let Some(own) = pairing.program(side).find(instance.binary) else { continue };
                let Some(module) = own.binary.shared_module().cloned() else { continue };
                let loaded = LoadedModule {
                    name: own.binary.name().into(),
                    module,
                    bias: instance.load_bias(),
                };
                let planner = Planner {
                    plan: &mut plan,
                    pairing,
                    side,
                    own,
                    instance,
                    function,
                    program: &Program::new(vec![loaded]),
                    globals: &globals,
                    texts: &mut texts,
                    draft: PartialPlan::default(),
                };
                planner.execution_counts(&blocks);
            }
        }
        for function in &mut plan.functions {
            function.points.sort_by_key(|&point| &plan.points[point].role);
        }
        Ok(plan)
    }

    fn term(
        &mut self,
        point: usize,
        quantity: &Quantity,
        subject: &Arc<str>,
        is_original: bool,
    ) -> usize {
        let name =
            if is_original { format!("orig({})", quantity.name) } else { quantity.name.clone() };
        let key = (point, name.clone(), std::mem::discriminant(&quantity.kind));
        *self.term_indexes.entry(key).or_insert_with(|| {
            self.points[point].terms.push(self.terms.len());
            self.terms.push(MeasuredTerm {
                name,
                field: quantity.field.clone(),
                kind: quantity.kind.clone(),
                subject: subject.clone(),
                is_original,
            });
            self.terms.len() - 1
        })
    }

    fn relate(&mut self, visit: &mut PointReading, mut columns: [usize; 2]) {
        columns.sort_by_key(|&column| visit.columns[column].term);
        let terms = columns.map(|column| visit.columns[column].term);
        let [first, second] = terms.map(|term| &self.terms[term]);
        if terms[0] != terms[1] && first.kind == second.kind {
            let pair = *self.pair_indexes.entry(terms).or_insert_with(|| {
                self.points[visit.point].pairs.push(self.pairs.len());
                self.pairs.push(terms);
                self.pairs.len() - 1
            });
            visit.pairs.push((pair, columns));
        }
    }

    fn relate_all(&mut self, visit: &mut PointReading, columns: &[usize]) {
        for (index, &second) in columns.iter().enumerate().take(MOST_RELATED) {
            columns[..index].iter().for_each(|&first| self.relate(visit, [first, second]));
        }
    }
}
