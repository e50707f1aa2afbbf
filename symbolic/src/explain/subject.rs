//! A run whose decisions are to be changed: the order to try them in, and where each one is.

use rustc_hash::FxHashMap;

use super::{Branch, Method};
use crate::context::DecisionContext;
use crate::path::{DecisionKind, FollowRequest, Path};
use crate::trial_pool::TrialWorker;
use crate::{Error, SearchJob, SearchSettings, Trial, VariedInput};

/// The decisions that one instruction makes after these wait until all others have been tried.
const EARLY_TURNS: usize = 4;

pub struct FollowedRun<'a> {
    trial: &'a Trial,
    pub input: &'a VariedInput,
    pub request: FollowRequest,
    pub path: Path,
    contexts: Vec<DecisionContext>,
}

impl<'a> FollowedRun<'a> {
    pub fn of(
        worker: &mut TrialWorker<'_>,
        job: &SearchJob,
        trial: &'a Trial,
        input: &'a VariedInput,
        settings: &SearchSettings,
    ) -> Result<Self, Error> {
        let request = FollowRequest {
            routines: trial.routines()?,
            time: settings.time / 4,
            ..FollowRequest::default()
        };
        let path = worker.follow(trial, job, input, &request)?;
        Ok(Self {
            contexts: worker.locator.contexts(trial, &path.decisions)?,
            trial,
            input,
            request,
            path,
        })
    }

    /// The program's own branches come first. Between versions the earliest leads, since whatever comes
    /// after the fault is only its effect. Otherwise the latest does, which changes the run least.
    pub fn order(&self, method: Method) -> Vec<usize> {
        let decisions = &self.path.decisions;
        let mut order = Vec::from_iter(
            (0..decisions.len()).filter(|&it| decisions[it].kind != DecisionKind::Assumption),
        );
        if method == Method::Nearest {
            order.reverse();
        }
        let mut turns: FxHashMap<_, usize> = FxHashMap::default();
        let rank = |index: usize| {
            let (decision, context) = (&decisions[index], &self.contexts[index]);
            let turn = turns
                .entry((decision.position.pc, context.calls.first(), self.path.value_of(decision)))
                .or_default();
            *turn += 1;
            (
                (*turn / EARLY_TURNS + 1).ilog2(),
                !matches!(decision.kind, DecisionKind::Branch(_) | DecisionKind::Jump),
                !context.is_own,
            )
        };
        let mut ranked = Vec::from_iter(order.iter().copied().map(rank).zip(&order));
        ranked.sort_by_key(|it| it.0);
        ranked.into_iter().map(|it| *it.1).collect()
    }

    pub fn describe(&self, index: usize) -> Branch {
        let site = self.contexts.get(index).and_then(|it| it.site.as_ref());
        let text = site.and_then(|site| {
            let at = site.frame.location.as_ref()?;
            Some(
                self.trial
                    .recording
                    .source(site.binary, &at.file)
                    .ok()??
                    .line(at.line)?
                    .trim()
                    .to_owned(),
            )
        });
        let position = self.path.decisions.get(index).map(|it| it.position).unwrap_or_default();
        Branch { frame: site.map(|it| it.frame.clone()).unwrap_or_default(), text, position }
    }
}
