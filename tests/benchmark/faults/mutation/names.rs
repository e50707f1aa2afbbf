//! Faults that use the wrong name: of a variable, a field, an argument or a function.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::Edit;
use super::tokens::Source;

/// How far a variable may be from the one that it is mistaken for, in lines.
const NEARBY: u32 = 12;

/// The types that each name is declared with anywhere in a library.
pub struct Declarations(BTreeMap<String, BTreeSet<String>>);

impl Declarations {
    pub fn new<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Self {
        let mut types = BTreeMap::<_, BTreeSet<_>>::new();
        for source in sources {
            for at in 0..source.tokens.len() {
                if let Some(declared) = declared_type(source, at) {
                    types.entry(source.at(at).to_owned()).or_default().insert(declared);
                }
            }
        }
        Self(types)
    }

    fn share_a_type(&self, a: &str, b: &str) -> bool {
        self.0.get(a).zip(self.0.get(b)).is_some_and(|(a, b)| !a.is_disjoint(b))
    }
}

/// The type that this token is declared with. It is empty where Rust infers it.
fn declared_type(source: &Source, at: usize) -> Option<String> {
    if !source.is_name(at) {
        return None;
    }
    if source.is_rust() {
        if source.at(at + 1) != ":" {
            return matches!(source.before(at), "let" | "mut" | "for").then(String::new);
        }
        let in_type = |it: &usize| !matches!(source.at(*it), "," | "=" | ";");
        return Some(
            source.siblings_from(at + 2).take_while(in_type).map(|it| source.at(it)).collect(),
        );
    }
    if !matches!(source.at(at + 1), "=" | ";" | "," | ")") {
        return None;
    }
    let before = (0..at).rfind(|&it| source.at(it) != "*")?;
    let base = if source.at(before) == "," {
        let start =
            source.siblings_before(at).take_while(|&it| !matches!(source.at(it), ";" | "{"));
        start.last().filter(|&it| source.starts_statement(it) && source.is_declaration(it))?
    } else {
        before
    };
    let starts_type = matches!(
        source.before(base),
        "{" | "}" | ";" | "(" | "," | "const" | "struct" | "unsigned"
    );
    (source.is_name(base) && starts_type)
        .then(|| format!("{}{}", source.at(base), "*".repeat(at - before - 1)))
}

/// Another variable of the same type that is used nearby, or another such field of the same object.
pub fn wrong_variable(
    source: &Source,
    at: usize,
    declarations: &Declarations,
    rng: &mut Rng,
) -> Option<Edit> {
    let is_value = |it| source.is_name(it) && !matches!(source.at(it + 1), "(" | "::" | "!");
    let is_field = |it| matches!(source.before(it), "." | "->");
    let function = source.function_of(at)?;
    if !is_value(at) || declared_type(source, at).is_some() {
        return None;
    }
    let others: BTreeSet<&str> = if is_field(at) {
        let fields = (2..source.tokens.len()).filter(|&it| source.at(it - 2) == source.at(at - 2));
        let fields = fields.filter(|&it| is_field(it) && is_value(it)).map(|it| source.at(it));
        fields.filter(|field| declarations.share_a_type(field, source.at(at))).collect()
    } else {
        let locals =
            (function.name..at).filter_map(|it| Some((source.at(it), declared_type(source, it)?)));
        let locals = BTreeMap::from_iter(locals);
        let (own_type, line) = (locals.get(source.at(at))?, source.tokens[at].line);
        (function.name..function.end)
            .filter(|&it| source.tokens[it].line.abs_diff(line) <= NEARBY && !is_field(it))
            .map(|it| source.at(it))
            .filter(|name| locals.get(name) == Some(own_type))
            .collect()
    };
    let others = Vec::from_iter(others.into_iter().filter(|name| *name != source.at(at)));
    Some(Edit::replace(at, rng.choice(others)?))
}

/// Two neighbouring arguments of a call.
pub fn swapped_arguments(source: &Source, at: usize, rng: &mut Rng) -> Option<Edit> {
    let arguments = source.arguments(at)?;
    let &[(first, left_end), (right_start, last)] = rng.choice(arguments.windows(2))? else {
        return None;
    };
    let (left, right) = (source.span(first, left_end), source.span(right_start, last));
    let replacement = format!(
        "{right}{}{left}",
        &source.text[source.tokens[left_end].bytes.end..source.tokens[right_start].bytes.start]
    );
    (left != right && !replacement.contains('\n')).then_some(Edit {
        first,
        last,
        replacement,
        head: None,
    })
}

/// A function with a similar name that the same file calls with as many arguments.
pub fn wrong_callee(source: &Source, at: usize, rng: &mut Rng) -> Option<Edit> {
    let (name, count) = (source.at(at), source.arguments(at)?.len());
    let is_method = |it| matches!(source.before(it), "." | "->");
    let likeness = |other: &str| {
        let prefix = name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b);
        let suffix = name.bytes().rev().zip(other.bytes().rev()).take_while(|(a, b)| a == b);
        prefix.count() + suffix.count()
    };
    let calls = (0..source.tokens.len()).filter(|&it| {
        source.at(it + 1) == "("
            && source.at(it) != name
            && 3 * likeness(source.at(it)) >= name.len()
            && is_method(it) == is_method(at)
            && source.arguments(it).is_some_and(|arguments| arguments.len() == count)
    });
    let mut others = Vec::from_iter(BTreeSet::from_iter(calls.map(|it| source.at(it))));
    others.sort_by_key(|other| std::cmp::Reverse(likeness(other)));
    others.truncate(3);
    Some(Edit::replace(at, rng.choice(others)?))
}
