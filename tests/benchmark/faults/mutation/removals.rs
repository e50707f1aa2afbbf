//! Faults that take code away.

use fastrand::Rng;

use super::Edit;
use super::tokens::Source;

const MOST_LINES_OF_STATEMENT: u32 = 6;
const MOST_LINES_OF_CASE: u32 = 25;

fn within(source: &Source, lines: u32, edit: Edit) -> Option<Edit> {
    (edit.lines(source).count() <= lines as usize).then_some(edit)
}

fn remove_statement(source: &Source, first: usize, last: usize) -> Option<Edit> {
    let replacement = if source.is_bare_body(first) { ";" } else { "" }.into();
    within(source, MOST_LINES_OF_STATEMENT, Edit { replacement, ..Edit::remove(first, last) })
}

/// The last token of an `if` statement without an `else`, and whether its body jumps away.
fn lone_if(source: &Source, at: usize) -> Option<(usize, bool)> {
    if source.at(at) != "if" || !source.starts_statement(at) || source.before(at) == "else" {
        return None;
    }
    let body = match source.is_rust() {
        true => source.siblings_from(at).find(|&it| source.at(it) == "{")?,
        false => source.siblings_from(at).nth(2)?,
    };
    let last = match source.at(body) {
        "{" => source.tokens[body].partner,
        _ => source.statement_end(body)?,
    };
    let jumps = |it| matches!(source.at(it), "return" | "break" | "continue" | "goto");
    (source.at(last + 1) != "else").then(|| (last, (body..last).any(jumps)))
}

/// An assignment, a call, a `break`, or an `if` around a few of them.
pub fn statement(source: &Source, at: usize) -> Option<Edit> {
    if let Some((last, false)) = lone_if(source, at) {
        return remove_statement(source, at, last);
    }
    let is_simple = source.is_name(at) && source.at(at + 1) != ":"
        || matches!(source.at(at), "*" | "(" | "++" | "--" | "break" | "continue");
    if !is_simple || !source.starts_statement(at) || source.is_declaration(at) {
        return None;
    }
    remove_statement(source, at, source.statement_end(at)?)
}

/// An `if` that returns, or otherwise jumps away.
pub fn early_exit(source: &Source, at: usize) -> Option<Edit> {
    let (last, _) = lone_if(source, at).filter(|(_, jumps)| *jumps)?;
    remove_statement(source, at, last)
}

/// An `&&` or `||`, with one of its operands.
pub fn term(source: &Source, at: usize, rng: &mut Rng) -> Option<Edit> {
    if !matches!(source.at(at), "&&" | "||") || !source.ends_operand(at - 1) {
        return None;
    }
    let ends_condition = |it: usize| match source.at(it) {
        "," | ";" | ":" | "{" | "=>" | "return" | "if" | "while" | "else" => true,
        "?" => !source.is_rust(),
        "==" | "!=" | "<=" | ">=" => false,
        other => other.ends_with('='),
    };
    let ends_term = |it| ends_condition(it) || ["||", source.at(at)].contains(&source.at(it));
    let edit = if rng.bool() {
        Edit::remove(source.siblings_before(at).take_while(|&it| !ends_term(it)).last()?, at)
    } else {
        let last = source.siblings_from(at + 1).take_while(|&it| !ends_term(it)).last()?;
        Edit::remove(at, source.tokens[last].partner)
    };
    let head = source.siblings_before(at).take_while(|&it| !ends_condition(it)).last();
    within(source, MOST_LINES_OF_STATEMENT, Edit { head, ..edit })
}

/// A case of a `switch` or an arm of a `match`, or one of the labels or patterns that share it.
pub fn case(source: &Source, at: usize) -> Option<Edit> {
    let block = source.tokens[at].parent.filter(|&it| source.at(it) == "{")?;
    let (head, edit) = match source.at(at) {
        "case" => (source.in_header(block, "switch")?, switch_case(source, at)?),
        "=>" => (source.in_header(block, "match")?, match_arm(source, at)?),
        _ => return None,
    };
    within(source, MOST_LINES_OF_CASE, Edit { head: Some(head), ..edit })
}

fn switch_case(source: &Source, at: usize) -> Option<Edit> {
    let next_label = |it: &usize| !matches!(source.at(*it), "case" | "default");
    let colon = source.siblings_from(at).find(|&it| source.at(it) == ":")?;
    let last = match source.siblings_from(colon + 1).take_while(next_label).last() {
        Some(last) if source.before(at) != ":" => source.tokens[last].partner,
        _ => colon,
    };
    Some(Edit::remove(at, last))
}

fn match_arm(source: &Source, arrow: usize) -> Option<Edit> {
    let in_pattern = |it: &usize| !matches!(source.at(*it), "," | "{");
    let pattern = Vec::from_iter(source.siblings_before(arrow).take_while(in_pattern));
    let first = *pattern.last()?;
    // Without a guard here or a wildcard further on, the `match` would not compile.
    let is_wildcard = |it: usize| source.at(it).starts_with(|c: char| c == '_' || c.is_lowercase());
    let has_wildcard = source.siblings_from(arrow + 1).any(|it| {
        source.at(it) == "=>" && is_wildcard(if source.before(it) == ")" { it - 2 } else { it - 1 })
    });
    if !has_wildcard && !pattern.iter().any(|&it| source.at(it) == "if") {
        return None;
    }
    if let Some(&bar) = pattern.iter().rfind(|&&it| source.at(it) == "|") {
        return Some(Edit::remove(first, bar));
    }
    let last = match source.at(arrow + 1) {
        "{" => source.tokens[arrow + 1].partner,
        _ => source.siblings_from(arrow).find(|&it| source.at(it) == ",")? - 1,
    };
    Some(Edit::remove(first, last + usize::from(source.at(last + 1) == ",")))
}
