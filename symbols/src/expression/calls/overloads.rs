//! Chooses the function that fits a call's arguments best, as C++ would.

use super::super::compiler::Compiler;
use super::conversion::{ArgumentFit, PassedValue};
use crate::operand::Operand;
use crate::types::Type;
use crate::variables::Callable;

const MOST_SHOWN: usize = 4;

/// A function that the call could mean.
pub struct Overload {
    pub callable: Callable,
    /// For a method: how its object fits, and is passed.
    pub object: Option<(ArgumentFit, PassedValue)>,
}

/// An overload that can take the arguments.
pub struct BoundCall {
    pub callable: Callable,
    /// With the object, if it takes one.
    pub arguments: Vec<(Type, PassedValue)>,
    object_fit: ArgumentFit,
    fits: Vec<ArgumentFit>,
}

impl BoundCall {
    fn is_as_good_as(&self, other: &BoundCall) -> bool {
        self.object_fit <= other.object_fit
            && self.fits.iter().zip(&other.fits).all(|(a, b)| a <= b)
    }
}

fn listed(signatures: impl Iterator<Item = String>) -> String {
    let distinct = std::collections::BTreeSet::from_iter(signatures);
    Vec::from_iter(distinct.into_iter().take(MOST_SHOWN)).join(" or ")
}

impl Compiler<'_> {
    fn bind(&self, overload: &Overload, given: &[Operand]) -> Option<BoundCall> {
        let Overload { callable, object } = overload;
        let mut parameters = callable.parameters.iter().cloned();
        let (mut arguments, mut fits) = (Vec::new(), Vec::new());
        if let Some((_, passed)) = object {
            arguments.push((parameters.next()?, passed.clone()));
        }
        for argument in given {
            let (fit, passed) = match parameters.next() {
                Some(ty) => self.convert(argument, &ty).map(|(fit, passed)| (fit, (ty, passed)))?,
                None if callable.is_variadic => (ArgumentFit::Variadic, self.promote(argument)?),
                None => return None,
            };
            fits.push(fit);
            arguments.push(passed);
        }
        let object_fit = object.as_ref().map_or(ArgumentFit::Exact, |(fit, _)| *fit);
        let bound = BoundCall { callable: callable.clone(), arguments, object_fit, fits };
        parameters.next().is_none().then_some(bound)
    }

    pub(super) fn choose(
        &self,
        overloads: &[Overload],
        given: &[Operand],
    ) -> Result<BoundCall, String> {
        let mut viable = Vec::from_iter(overloads.iter().filter_map(|it| self.bind(it, given)));
        if viable.is_empty() {
            return Err(format!(
                "the arguments ({}) do not fit {}",
                Vec::from_iter(given.iter().map(|it| it.ty.name())).join(", "),
                listed(overloads.iter().map(|it| it.callable.signature()))
            ));
        }
        // A file's own static function hides those of other files.
        let near = Vec::from_iter(
            viable.iter().filter(|it| it.callable.is_near).map(|it| it.callable.signature()),
        );
        viable.retain(|it| it.callable.is_near || !near.contains(&it.callable.signature()));
        // One that has no code gives way only to a copy of itself, or to its `const` twin.
        let runnable = viable.iter().filter(|it| it.callable.has_code());
        let runnable = Vec::from_iter(runnable.map(|it| it.callable.signature()));
        viable.retain(|it| it.callable.has_code() || !runnable.contains(&it.callable.signature()));
        let is_best = Vec::from_iter(
            viable.iter().map(|it| viable.iter().all(|other| it.is_as_good_as(other))),
        );
        if is_best.contains(&true) {
            let mut is_best = is_best.into_iter();
            viable.retain(|_| is_best.next() == Some(true));
        }
        viable.dedup_by(|a, b| {
            a.callable.code == b.callable.code && a.callable.signature() == b.callable.signature()
        });
        match <[BoundCall; 1]>::try_from(viable) {
            Ok([only]) => Ok(only),
            Err(several) => Err(format!(
                "the call could mean {} functions: {}; cast the arguments, or give more of the name",
                several.len(),
                listed(several.iter().map(|it| it.callable.signature()))
            )),
        }
    }
}
