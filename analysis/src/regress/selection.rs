//! What to monitor: the functions that the source diff changes, with their callers and callees.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_replayer::recording::SourceText;
use ttd_symbols::{FileIndex, LineRow};

use super::usage::Instance;
use super::{BASE, Monitoring, NEW, UsedRun, suite};
use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::program::OwnBinary;
use crate::code::source_line::without_literals;
use crate::code::statement::Statement;
use crate::runs::side::Side;

/// A statement is taken to go on for at most so many lines that have no code of their own.
const LONGEST_CONTINUATION: u32 = 8;

/// Functions go by the names that they have in the new version.
pub struct Selection {
    pub changed: BTreeSet<String>,
    /// Only those that ran.
    pub monitored: BTreeSet<String>,
}

pub fn name_of(pairing: &Pairing, side: Side, instance: Instance) -> &str {
    let own = pairing.program(side).find(instance.binary);
    newest_name(pairing, side, own.and_then(|it| it.function_name(instance.entry)).unwrap_or("?"))
}

fn newest_name<'a>(pairing: &'a Pairing, side: Side, name: &'a str) -> &'a str {
    if side == BASE { pairing.alias(side, name) } else { name }
}

impl Selection {
    pub(super) fn new(
        pairing: &Pairing,
        trials: &[UsedRun],
        monitoring: &Monitoring,
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let (mut changed, mut hosts) = (BTreeSet::new(), BTreeSet::new());
        for side in [NEW, BASE] {
            let binaries = pairing.program(side).binaries.iter();
            for own in binaries.filter(|own| !pairing.is_shared(own.binary.hash())) {
                Edits { pairing, side, own, texts: FxHashMap::default() }
                    .find(&mut changed, &mut hosts);
            }
        }
        if changed.is_empty() && monitoring.add.is_empty() && suite::have_same_sources(pairing) {
            return Err(Error::Incomparable(
                "the two versions are identical in their sources; if they differ in how they were \
                 built, choose the functions to monitor, as in `--add .`"
                    .into(),
            ));
        }
        let (mut ran, mut monitored) = (BTreeSet::new(), BTreeSet::new());
        for UsedRun { side, usage, .. } in trials {
            let name = |instance: &Instance| name_of(pairing, *side, *instance);
            ran.extend(usage.functions.keys().map(name));
            for (caller, callee) in &usage.calls {
                let pair = [name(caller), name(callee)];
                if pair.iter().any(|it| hosts.contains(*it)) {
                    monitored.extend(pair);
                }
            }
        }
        monitored.extend(ran.iter().filter(|it| hosts.contains(**it)));
        if monitored.is_empty() && monitoring.add.is_empty() {
            notes.push(
                "no function that ran has a changed line, so all are monitored; the change may be in \
                 a macro, a type or the value of a global"
                    .into(),
            );
            monitored = ran.clone();
        }
        for pattern in monitoring.add.iter().chain(&monitoring.remove) {
            if !ran.iter().any(|name| pattern.is_match(name)) {
                notes.push(format!("`{pattern}` matches no function that ran"));
            }
        }
        monitored
            .extend(ran.iter().filter(|name| monitoring.add.iter().any(|it| it.is_match(name))));
        monitored.retain(|name| !monitoring.remove.iter().any(|it| it.is_match(name)));
        if monitored.is_empty() {
            return Err(Error::Incomparable(
                "no function is left to monitor; see --add and --remove".into(),
            ));
        }
        Ok(Self { changed, monitored: monitored.into_iter().map(str::to_owned).collect() })
    }
}

/// Looks through one binary for lines that the other version lacks.
struct Edits<'a> {
    pairing: &'a Pairing,
    side: Side,
    own: &'a OwnBinary,
    texts: FxHashMap<FileIndex, Option<SourceText>>,
}

impl Edits<'_> {
    /// `hosts` are the compiled functions. They differ from the `changed` where those are inlined.
    fn find(mut self, changed: &mut BTreeSet<String>, hosts: &mut BTreeSet<String>) {
        let Some((table, module)) = self.own.lines().zip(self.own.binary.portable_module()) else {
            return;
        };
        let mut known = FxHashMap::default();
        for row in table.rows().iter().filter(|row| self.own.owns_row(row)) {
            let is_edited = *known
                .entry((row.file, row.line))
                .or_insert_with(|| self.is_edited(table.path(row.file), row));
            let Some(symbol) = module.symbol_at(row.start).filter(|_| is_edited) else { continue };
            let host = newest_name(self.pairing, self.side, symbol.name());
            let inlined = module.frames_at(row.start).into_iter().next().filter(|it| it.inlined);
            changed.insert(inlined.and_then(|it| it.function).unwrap_or_else(|| host.to_owned()));
            hosts.insert(host.to_owned());
        }
    }

    fn is_edited(&mut self, file: &Arc<str>, row: &LineRow) -> bool {
        let (pairing, side, binary) = (self.pairing, self.side, self.own.binary.hash());
        let is_changed = |line| {
            pairing
                .counterpart(side, binary, &Statement::Line { file: file.clone(), line })
                .is_none()
        };
        let read = || pairing.program(side).recording.source(binary, file).ok().flatten();
        let text = self.texts.entry(row.file).or_insert_with(read).as_ref();
        let goes_on = |line: &u32| {
            let code = text.and_then(|it| it.line(line - 1)).map(without_literals);
            code.is_some_and(|it| {
                !it.trim_end_matches([' ', '\t', '0']).ends_with([';', '{', '}', ':'])
            })
        };
        let rest = (1..=LONGEST_CONTINUATION).map(|step| row.line.saturating_add(step));
        is_changed(row.line) || rest.take_while(goes_on).any(is_changed)
    }
}
