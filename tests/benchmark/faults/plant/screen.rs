//! Builds many faults into one C file, each behind a switch that is set at run time.

use std::ops::{Range, RangeInclusive};

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::build::Build;
use super::candidates::Candidate;
use super::pool::Pool;
use crate::mutation::{Kind, Source};

/// It includes no header, since the file may have to define macros before the first.
const PRELUDE: &str = "char *getenv(const char *);\nint atoi(const char *);\n\
    static int planted_fault;\n\
    __attribute__((constructor)) static void choose_fault(void) {\n\
    planted_fault = atoi(getenv(\"PLANTED_FAULT\")); }\n";

/// Code that does what `bytes` of the source did, or what the fault makes of them.
struct Switch {
    candidate: usize,
    bytes: Range<usize>,
    code: String,
}

/// The candidates that seem to make a case. Each must still be built alone.
pub fn promising<'a>(
    candidates: Vec<Candidate<'a>>,
    build: &Build,
    pool: &Pool,
) -> Result<Vec<Candidate<'a>>> {
    let mut is_promising = vec![false; candidates.len()];
    for (file, source) in build.files.iter().enumerate() {
        let mut switches = Vec::<Switch>::new();
        for (index, candidate) in candidates.iter().enumerate().filter(|(_, it)| it.file == file) {
            let overlaps =
                |a: &Switch, b: &Switch| a.bytes.start < b.bytes.end && b.bytes.start < a.bytes.end;
            let new = switch(source, candidate, index);
            switches.extend(new.filter(|new| !switches.iter().any(|old| overlaps(old, new))));
        }
        switches.sort_by_key(|switch| switch.bytes.start);
        for Switch { candidate: index, .. } in build_those_that_compile(build, file, switches)? {
            let (Candidate { reaching, seed, .. }, number) =
                (&candidates[index], index.to_string());
            let variables = [("PLANTED_FAULT", number.as_ref())];
            is_promising[index] = pool.draw(reaching, &variables, Rng::with_seed(*seed))?.is_some();
        }
    }
    Ok(candidates
        .into_iter()
        .zip(is_promising)
        .filter_map(|(it, keep)| keep.then_some(it))
        .collect())
}

fn build_those_that_compile(
    build: &Build,
    file: usize,
    mut switches: Vec<Switch>,
) -> Result<Vec<Switch>> {
    let source = &build.files[file];
    loop {
        let (text, lines) = insert(source, &switches);
        let flags = ["-g0", "-ftrack-macro-expansion=0"];
        let Err(messages) = build.with_changed(file, &text, &flags)? else { return Ok(switches) };
        let errors = messages.lines().filter(|message| message.contains(": error: "));
        let errors = Vec::from_iter(errors.filter_map(|it| it.split(':').nth(1)?.parse().ok()));
        let (count, mut lines) = (switches.len(), lines.iter());
        switches.retain(|_| {
            lines.next().is_some_and(|it| !errors.iter().any(|line| it.contains(line)))
        });
        ensure!(switches.len() < count, "cannot build the screen:\n{messages}");
    }
}

/// The source with the switches, and the lines that each has there.
fn insert(source: &Source, switches: &[Switch]) -> (String, Vec<RangeInclusive<usize>>) {
    let (mut text, mut line) = (String::new(), 1);
    let mut append = |piece: &str| {
        text += piece;
        line += piece.matches('\n').count();
        line
    };
    let (mut lines, mut copied) = (Vec::new(), 0);
    append(PRELUDE);
    for Switch { bytes, code, .. } in switches {
        lines.push(append(&source.text[copied..bytes.start])..=append(code));
        copied = bytes.end;
    }
    append(&source.text[copied..]);
    (text, lines)
}

fn switch(
    source: &Source,
    Candidate { kind, edit, .. }: &Candidate,
    index: usize,
) -> Option<Switch> {
    let is_on = format!("planted_fault == {index}");
    if *kind == Kind::RemovedCase {
        let opener = edit.head? + 1;
        let colon = source.siblings_from(edit.first).find(|&it| source.at(it) == ":")?;
        let bytes = source.bytes(opener + 1, source.tokens[opener].partner - 1);
        let (value, label) = (&source.text[bytes.clone()], source.span(edit.first + 1, colon - 1));
        let code =
            format!("({{ long v_ = ({value}); {is_on} && v_ == ({label}) ? -12345 : v_; }})");
        return Some(Switch { candidate: index, bytes, code });
    }
    let (first, last, is_statement) = match kind {
        Kind::RemovedStatement | Kind::RemovedEarlyExit => (edit.first, edit.last, true),
        _ => enclosing_code(source, edit.first)?,
    };
    if first > edit.first || last < edit.last || source.has_directive(first, last) {
        return None;
    }
    let bytes = source.bytes(first, last);
    let (right, wrong) = (source.span(first, last), edit.apply(source, bytes.clone()));
    let code = match is_statement {
        true => format!("{{ if ({is_on}) {{ {wrong} }} else {{ {right} }} }}"),
        false => format!("({is_on} ? ({wrong}) : ({right}))"),
    };
    Some(Switch { candidate: index, bytes, code })
}

/// The first and last token of the condition, initialiser or statement around a token, and
/// whether it is a statement.
fn enclosing_code(source: &Source, at: usize) -> Option<(usize, usize, bool)> {
    let brackets = Vec::from_iter(source.parents(at).take_while(|&it| source.at(it) != "{"));
    let mut outwards = brackets.iter().rev().copied().chain([at]);
    let outermost = outwards.next()?;
    if matches!(source.before(outermost), "if" | "while" | "switch" | "for") {
        let (inner, in_clause) = (outwards.next()?, |it: &usize| source.at(*it) != ";");
        let first = source.siblings_before(inner).take_while(in_clause).last().unwrap_or(inner);
        let last = source.siblings_from(inner).take_while(in_clause).last()?;
        return Some((first, source.tokens[last].partner, false));
    }
    let mut backwards = [outermost].into_iter().chain(source.siblings_before(outermost));
    let start = backwards.find(|&it| source.starts_statement(it))?;
    let end = source.statement_end(start)?;
    if !source.is_declaration(start) {
        return Some((start, end, true));
    }
    Some((source.siblings_before(outermost).find(|&it| source.at(it) == "=")? + 1, end - 1, false))
}
