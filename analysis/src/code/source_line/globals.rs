//! Evaluates what a line of source mentions.
//!
//! Most of its words are no variables, and to learn that from the evaluator means reading the debug
//! info of every library. So only paths made of locals and the program's own globals are tried.

use rustc_hash::FxHashSet;
use ttd_replayer::session::ThreadView;
use ttd_symbols::{Frame, Value, Variable};

use super::mentions::{Mention, mentions};
use crate::code::program::RunProgram;

pub struct Globals(FxHashSet<String>);

impl Globals {
    pub fn of(program: &RunProgram) -> Self {
        let modules = program.binaries.iter().filter_map(|own| own.binary.portable_module());
        let symbols = modules.flat_map(|module| module.data_symbols());
        Self(symbols.filter_map(|it| it.name().rsplit("::").next()).map(str::to_owned).collect())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// The longest of a mention's paths that has a value in a frame with these locals.
    pub fn evaluate<'a>(
        &self,
        view: &ThreadView<'_>,
        frame: &Frame,
        locals: &[Variable],
        mention: &'a Mention,
    ) -> Option<(&'a String, Value)> {
        let local = |name: &str| locals.iter().find(|local| local.name == name);
        let is_member = |name: &str| {
            local("this").is_some() && view.evaluate(frame, &format!("this->{name}")).is_ok()
        };
        let is_known = |it: &Mention| {
            let name = it.name();
            !it.is_called && (local(name).is_some() || self.0.contains(name) || is_member(name))
        };
        mention.variables().iter().find_map(|path| match local(path) {
            Some(local) => Some((path, local.value.clone())),
            None => {
                let words = mentions(path);
                let is_plain =
                    !words.is_empty() && !path.contains('(') && words.iter().all(is_known);
                Some((path, is_plain.then(|| view.evaluate(frame, path).ok())??))
            }
        })
    }
}
