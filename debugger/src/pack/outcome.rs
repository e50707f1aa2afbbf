//! What became of each input and each credential, for the report.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;
use ttd_trace_format::Tick;

use super::inputs::{InputId, Source};
use super::plan::{Plan, Stretch, Treatment};

/// Of all the inputs that have one name. The figures are bytes, without the separators.
#[derive(Default, Serialize, JsonSchema)]
pub struct InputOutcome {
    pub name: String,
    pub is_variable: bool,
    pub overwritten: usize,
    pub needed: usize,
    pub unexamined: usize,
    pub kept: usize,
}

impl InputOutcome {
    pub fn bytes(&self) -> usize {
        self.overwritten + self.needed + self.unexamined + self.kept
    }
}

pub struct Outcome {
    pub inputs: Vec<InputOutcome>,
    /// The credentials, by their labels.
    pub overwritten: Vec<String>,
    /// Those of `overwritten` whose copies could not be looked for.
    pub too_short: Vec<String>,
    pub kept: Vec<String>,
}

/// Those that the pack holds of one run.
fn inputs_of_run(plan: &Plan<'_>, run: usize) -> BTreeSet<InputId> {
    let images = plan.runs[run].images();
    images.flat_map(|(image, _)| plan.inputs_of((run, image.id()), Tick(u64::MAX))).collect()
}

pub fn overwritten_variables(plan: &Plan<'_>, run: usize) -> Vec<String> {
    let name = |input: InputId| match &plan.inputs.all[input].source {
        Source::Variable(name) => {
            let mut stretches = plan.stretches[input].iter();
            stretches
                .any(|it| plan.filler(it.unit).is_some())
                .then(|| plan.credentials.overwritten_in(name))
        }
        _ => None,
    };
    inputs_of_run(plan, run).into_iter().filter_map(name).collect()
}

impl Outcome {
    pub fn of(plan: &Plan<'_>) -> Self {
        let all = (0..plan.runs.len()).flat_map(|run| inputs_of_run(plan, run));
        let mut all = Vec::from_iter(BTreeSet::from_iter(all));
        all.retain(|&id| plan.inputs.all[id].is_private);
        all.sort_by_key(|&id| &plan.inputs.all[id].source);
        let (mut inputs, mut indexes) = (Vec::new(), BTreeMap::new());
        for id in all {
            let source = &plan.inputs.all[id].source;
            let is_variable = matches!(source, Source::Variable(_));
            let name = match source {
                Source::Argument { program: Some(name), .. } => format!("arguments of {name}"),
                _ => source.name(),
            };
            let index = *indexes.entry((name.clone(), is_variable)).or_insert_with(|| {
                let name = plan.credentials.overwritten_in(&name);
                inputs.push(InputOutcome { name, is_variable, ..InputOutcome::default() });
                inputs.len() - 1
            });
            let input = &mut inputs[index];
            for Stretch { range, unit, .. } in &plan.stretches[id] {
                match plan.units[*unit].treatment {
                    Treatment::Overwritten(filler) => {
                        input.overwritten += range.len() - filler.bytes_left();
                        input.needed += filler.bytes_left();
                    }
                    Treatment::Needed => input.needed += range.len(),
                    Treatment::Unexamined => input.unexamined += range.len(),
                    Treatment::Kept => input.kept += range.len(),
                }
            }
        }
        let labels = |is_wanted: &dyn Fn(usize) -> bool| {
            let units = plan.credential_units().filter(|&unit| is_wanted(unit));
            let labels = units.flat_map(|unit| &plan.credentials.all[unit].labels);
            let labels = labels.map(|label| plan.credentials.overwritten_in(label));
            Vec::from_iter(BTreeSet::from_iter(labels))
        };
        let is_overwritten = |unit| plan.filler(unit).is_some();
        Self {
            inputs,
            overwritten: labels(&is_overwritten),
            too_short: labels(&|unit| {
                is_overwritten(unit) && plan.credentials.all[unit].is_short()
            }),
            kept: labels(&|unit| !is_overwritten(unit)),
        }
    }

    pub fn variables(&self) -> BTreeSet<String> {
        let variables = self.inputs.iter().filter(|input| input.is_variable);
        variables.map(|input| input.name.clone()).collect()
    }
}
