//! Which polls of a Rust `async fn` belong to which of its calls.

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use super::ImageReplay;
use super::timeline::just_after;
use crate::session::error::Result;
use crate::worker::search::{HitCause, Probe, SearchTarget};

#[derive(Debug, Default)]
pub struct Polls {
    /// What the function that is polled is called.
    pub body: String,
    /// For each poll in order of time, the index of its call. `None` if that cannot be told.
    pub calls: Option<Vec<usize>>,
    /// For each call, in the order of their first polls: its last poll left it waiting.
    pub is_pending: Vec<bool>,
}

impl ImageReplay {
    /// `None` unless `name` is an `async fn`, or the body of one or of an `async` block.
    pub fn polls(&mut self, name: &str) -> Result<Option<Polls>> {
        let image_index = self.image_index.clone();
        let sites = image_index.sites(|program| Ok(program.find_async_bodies(name)))?;
        let Some(body) = sites.first().and_then(|site| site.source().function) else {
            return Ok(None);
        };
        let (mut target, mut is_start) = (SearchTarget::default(), Vec::new());
        for start in &sites {
            let exits = start.program.exits(start.point.address).into_iter().map(|exit| exit.point);
            for point in [start.point].into_iter().chain(exits) {
                let values =
                    Vec::from_iter(start.program.compile_future(point).into_iter().flatten());
                let probes = start.moved_to(point).probes(None)?.into_iter();
                target.probes.extend(probes.map(|probe| Probe { values: values.clone(), ..probe }));
                is_start.resize(target.probes.len(), point == start.point);
            }
        }
        self.attempt(|replay| {
            let mut polls =
                Polls { body: body.clone(), calls: Some(Vec::new()), is_pending: Vec::new() };
            // A future stays where it is from its first poll on.
            let mut by_address = FxHashMap::default();
            replay.each(&target, replay.start()..just_after(replay.end()), None, |hit| {
                let begins =
                    matches!(hit.cause, HitCause::Probe(it) if is_start.get(it) == Some(&true));
                let [Ok(address), Ok(is_suspended)] = hit.values[..] else {
                    polls.calls.take_if(|_| begins);
                    return ControlFlow::Continue(());
                };
                if begins && (is_suspended == 0 || !by_address.contains_key(&address)) {
                    by_address.insert(address, polls.is_pending.len());
                    polls.is_pending.push(false);
                }
                if let Some(&call) = by_address.get(&address) {
                    polls.is_pending[call] = !begins && is_suspended != 0;
                    polls.calls.iter_mut().filter(|_| begins).for_each(|calls| calls.push(call));
                }
                ControlFlow::Continue(())
            })?;
            Ok(Some(polls))
        })
    }
}
