//! Makes the plan: first for the credentials, none of which may be needed, and then for the rest.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ttd_replayer::recording::Recording;

use super::Options;
use super::amend::Amendments;
use super::credentials::{Credentials, holds_private_key};
use super::inputs::{Inputs, Source};
use super::plan::Plan;
use super::proof::{self, Change, Prover};
use super::refusal::refusal;
use super::search::{Needed, Search};
use super::selection::Selected;
use super::{made_keys, programs, session_keys};

/// By default the search for what is needed takes so long, or as long as so many replays.
const SEARCH_TIME: Duration = Duration::from_secs(10);
const SEARCH_REPLAYS: u32 = 10;
/// A credential is followed through so many processes that each make something else of it.
const MOST_DERIVATIONS: usize = 16;
/// What `--keep` calls the private keys that the runs make.
pub const MADE_KEYS: &str = "generated-keys";
/// And the keys of their connections, and the ids of the sessions that they start.
pub const SESSION_KEYS: &str = "session-keys";
const NOT_WRITTEN: &str = "nothing was written";

pub struct Decision<'a> {
    pub plan: Plan<'a>,
    /// For each run.
    pub amendments: Vec<Amendments>,
    /// Overwriting the credentials changed the output or a file.
    pub changes_what_is_written: bool,
}

/// Fails if the runs need a credential that is not to be kept.
pub fn decide<'a>(
    runs: &'a [Selected],
    inputs: &'a mut Inputs,
    options: &Options,
) -> Result<Decision<'a>> {
    let started = Instant::now();
    let (mut prover, output) = Prover::new(runs, inputs).context(NOT_WRITTEN)?;
    let time = options.time.unwrap_or(SEARCH_TIME.max(started.elapsed() * SEARCH_REPLAYS));
    inputs.add(Source::Output, output, false);

    let inputs = &*inputs;
    if !options.keep.iter().any(|word| word == SESSION_KEYS)
        && let Some((run, protocol)) =
            session_keys::handshake(inputs, &mut prover).context(NOT_WRITTEN)?
    {
        bail!(
            "{} makes {protocol} connection, and anyone who replays it can work out its keys and read \
             all that it carried. Nothing was written. Leave that process out with --process, or, if \
             the connection guards nothing, give --keep {SESSION_KEYS} to leave it in the trace",
            runs[run].recording.name()
        );
    }
    let find = |derived: &_| Credentials::find(runs, inputs, &options.redact, derived);
    let mut derived = BTreeSet::new();
    let mut plan = Plan::new(runs, inputs, find(&derived)?, &options.keep)?;
    for round in 1.. {
        let mut search = Search::new(&mut plan, &mut prover, time);
        let needed = search.credentials(options.allow_changed_output).context(NOT_WRITTEN)?;
        refuse_if_any(&plan, &mut prover, needed)?;
        let known = derived.len();
        prover.add_derived(&plan, &mut derived).context(NOT_WRITTEN)?;
        let more = (derived.len() > known && round < MOST_DERIVATIONS).then(|| find(&derived));
        match more.transpose()?.filter(|more| more.all.len() > plan.credentials.all.len()) {
            Some(more) => plan = Plan::new(runs, inputs, more, &options.keep)?,
            None => break,
        }
    }
    programs::refuse_if_compressed(&plan)?;
    let changes_what_is_written = prover.accept_changes();
    Search::new(&mut plan, &mut prover, time).words().context(NOT_WRITTEN)?;
    refuse_if_keys_are_made(&plan, &mut prover, &options.keep)?;
    Ok(Decision { plan, amendments: prover.into_amendments(), changes_what_is_written })
}

fn refuse_if_any(plan: &Plan<'_>, prover: &mut Prover<'_>, needed: Vec<Needed>) -> Result<()> {
    let units = needed.iter().map(|needed| needed.unit).collect();
    let is_only_printed = needed.iter().all(|needed| matches!(needed.change, Change::Output));
    let Some(first) = needed.into_iter().min_by_key(|needed| needed.unit) else { return Ok(()) };
    let (run, how) = (&plan.runs[first.run].recording, prover.describe(first.run, first.change));
    Err(refusal(&plan.credentials, &units, &run.name(), &how, is_only_printed))
}

/// A replay makes a key again from the recorded random bytes, however its copies are overwritten.
fn refuse_if_keys_are_made(
    plan: &Plan<'_>,
    prover: &mut Prover<'_>,
    keep: &[String],
) -> Result<()> {
    let are_kept = keep.iter().any(|word| word == MADE_KEYS);
    let refuse = |run: usize, place: &str| {
        bail!(
            "{} makes a private key{place}, and anyone who replays it can make the same one. Nothing \
             was written. If that key guards nothing, give --keep {MADE_KEYS} to leave it in the trace",
            plan.runs[run].recording.name()
        )
    };
    for tree in 0..prover.trees.len() {
        let written = prover.written_by(plan, tree).context(NOT_WRITTEN)?;
        let (run, images) = (&prover.trees[tree].run, prover.trees[tree].images());
        refuse_if_left_in(plan, &written, &plan.runs[*run].recording.name(), "still writes it")?;
        let is_known = |line: &[u8]| !plan.credentials.copies(line).is_empty();
        if !are_kept
            && (holds_private_key(&written, is_known)
                || made_keys::holds_named_key(plan, *run, &images, &written))
        {
            return refuse(*run, "");
        }
        refuse_if_id_is_made(plan, *run, &written, keep)?;
    }
    // The output of all the runs is one input.
    let drawing = plan.inputs.random.iter().position(|random| !random.bytes.is_empty());
    let output = plan.inputs.all.iter().rfind(|input| input.source == Source::Output);
    if let Some((run, output)) = drawing.zip(output) {
        refuse_if_id_is_made(plan, run, &output.bytes, keep)?;
    }
    for run in (0..plan.runs.len()).filter(|_| !are_kept) {
        if let Some(place) = made_keys::bare_key(plan, prover, run).context(NOT_WRITTEN)? {
            return refuse(run, &format!(" and writes it to {place}"));
        }
    }
    Ok(())
}

fn refuse_if_id_is_made(
    plan: &Plan<'_>,
    run: usize,
    written: &[u8],
    keep: &[String],
) -> Result<()> {
    ensure!(
        keep.iter().any(|word| word == SESSION_KEYS)
            || !session_keys::holds_made_id(plan, run, written)?,
        "{} makes the id of a session, and anyone who replays it can make the same one. Nothing was \
         written. If that session guards nothing, give --keep {SESSION_KEYS} to leave it in the trace",
        plan.runs[run].recording.name()
    );
    Ok(())
}

/// Replays a packed run. It may still print a credential, if it puts that together from input that
/// does not look like one.
pub fn check(plan: &Plan<'_>, original: &Recording, packed: &Recording) -> Result<()> {
    let mut output = Vec::new();
    let mut write = |_, bytes: &[u8]| {
        proof::append(&mut output, bytes);
        Ok(())
    };
    ttd_replayer::replay(packed, None, &mut write).context(NOT_WRITTEN)?;
    refuse_if_left_in(plan, &output, &original.name(), "still prints it")
}

fn refuse_if_left_in(plan: &Plan<'_>, text: &[u8], run: &str, how: &str) -> Result<()> {
    let is_overwritten = |unit: &usize| {
        let value = &plan.credentials.all[*unit].value;
        plan.filler(*unit).is_some_and(|filler| filler.applied_to(value) != *value)
    };
    let left = plan.credentials.copies(text).into_iter().map(|(_, unit)| unit);
    let left = BTreeSet::from_iter(left.filter(is_overwritten));
    if left.is_empty() {
        return Ok(());
    }
    Err(refusal(&plan.credentials, &left, run, how, false))
}
