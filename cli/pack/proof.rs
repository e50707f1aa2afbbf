//! Proves by replay that the runs do not depend on the secrets, or finds those that they do.
//!
//! A run is unchanged if every branch goes the same way, every system call gets the same arguments,
//! and it writes the same output.

use anyhow::{Context, Result, bail, ensure};
use ttd_replayer::ReplayError;
use ttd_replayer::machine::Amendment;
use ttd_replayer::recording::Recording;
use ttd_trace_format::{Effect, OutputBytes};

use super::amend::{self, Amendments};
use super::assemble::Recipe;
use super::draft::Destination;
use super::secrets::{self, Secret};
use super::selection::Selected;

enum Change {
    /// With the place, if it is known.
    Path(String),
    Call(String),
    Output,
}

pub struct Prover<'a> {
    pub destination: &'a Destination,
    pub output_may_change: bool,
}

/// Replays a run, and discards what it writes.
pub fn replay(recording: &Recording) -> Result<(), ReplayError> {
    ttd_replayer::replay(recording, None, &mut |_, _| Ok(()))
}

impl Prover<'_> {
    /// What must change in each run's record. Fails with the names of any secrets that matter.
    pub fn prove(&self, runs: &[Selected], secrets: &[Secret]) -> Result<Vec<Amendments>> {
        let (mut remaining, mut needed, mut first_change) = (secrets.to_vec(), Vec::new(), None);
        let amendments = loop {
            let (index, change) = match self.try_without(runs, &remaining)? {
                Ok(amendments) => break amendments,
                Err(changed) => changed,
            };
            let run = &runs[index..=index];
            replay(&run[0].recording).context("nothing was written")?;
            let (mut harmless, known) = (Vec::new(), needed.len());
            for secret in std::mem::take(&mut remaining) {
                harmless.push(secret);
                if self.try_without(run, &harmless)?.is_err() {
                    needed.extend(harmless.pop());
                }
            }
            first_change.get_or_insert((run[0].recording.name(), change));
            ensure!(needed.len() > known, "two replays differed, which is a bug in ttd");
            remaining = harmless;
        };
        match first_change {
            None => Ok(amendments),
            Some((name, change)) => bail!(refusal(&name, &change, &secrets::names(&needed))),
        }
    }

    /// The amendments of every run, or else the first run that changes.
    fn try_without(
        &self,
        runs: &[Selected],
        secrets: &[Secret],
    ) -> Result<Result<Vec<Amendments>, (usize, Change)>> {
        if secrets.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let draft = self.destination.draft(Recipe { runs, secrets, ..Recipe::default() })?;
        let mut all = Vec::new();
        for (index, (original, redacted)) in runs.iter().zip(&draft.runs).enumerate() {
            let amendments = match ttd_replayer::amendments(redacted) {
                Ok(amendments) => amendments,
                Err(ReplayError::Diverged { place, .. }) => {
                    return Ok(Err((index, Change::Path(place))));
                }
                Err(error) => return Err(error).context("nothing was written"),
            };
            match self.judge(original, &amendments, secrets)? {
                Some(change) => return Ok(Err((index, change))),
                None => all.push(amendments),
            }
        }
        Ok(Ok(all))
    }

    fn judge(
        &self,
        run: &Selected,
        amendments: &Amendments,
        secrets: &[Secret],
    ) -> Result<Option<Change>> {
        let holds_secret = |effect: &Effect<'_>| match effect {
            Effect::Output { bytes: OutputBytes::Stored(bytes), .. } => {
                secrets.iter().any(|secret| secret.places(bytes).next().is_some())
            }
            _ => false,
        };
        let (mut call, mut output_changes) = (None, false);
        for (image, chunks) in run.images() {
            let amendments = amendments.get(&image.id()).map_or(&[][..], Vec::as_slice);
            let end = chunks.last().map_or(image.first_tick(), |chunk| chunk.summary.end_tick);
            output_changes |= amendments.iter().any(|one| matches!(one, Amendment::Output { .. }));
            run.recording.scan_events(image, |event, effects| {
                let mut here = amend::at(amendments, event.tick).iter();
                call =
                    call.take().or_else(|| here.find_map(|one| amend::changed_call(event, *one)));
                output_changes |= event.tick < end && effects.iter().any(holds_secret);
                event.tick < end
            })?;
        }
        let output = (output_changes && !self.output_may_change).then_some(Change::Output);
        Ok(call.map(Change::Call).or(output))
    }
}

fn refusal(run: &str, change: &Change, names: &[String]) -> String {
    let (how, other_way) = match change {
        Change::Path(place) => (format!("takes another path{place}"), ""),
        Change::Call(name) => (format!("calls {name} differently"), ""),
        Change::Output => (
            "writes other output".into(),
            "give --allow-changed-output to overwrite it there too, or ",
        ),
    };
    let keep: Vec<_> = names.iter().map(|name| format!("--keep {name}")).collect();
    format!(
        "{run} depends on {}: with that overwritten it {how}. Nothing was written. Record it again \
         with a value that you can share, or {other_way}give {} to leave it in the trace",
        names.join(" and "),
        keep.join(" ")
    )
}
