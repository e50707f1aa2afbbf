//! Assumptions about the bytes of the input, such as `stdin[0] == 'a'` or `arg1[i] != '-'`.
//!
//! They are ordinary expressions. Each source's name is replaced by a pointer to a place where no
//! memory can be, and loads from there give the variables of the input.

use ttd_symbols::{Program, TargetRegister};
use ttd_trace_format::Address;

use crate::condition::{self, ConditionInputs};
use crate::path::{Decision, DecisionKind, Path};
use crate::term::{InputVariable, Term, TermOperator, Terms};
use crate::{Error, SearchJob, VariedSource, refuse};

const BYTES: u64 = 0xf000 << 48;
const LENGTHS: u64 = 0xf100 << 48;

/// `stdin`, `arg2`, or `file1` for the first file.
fn name_of(job: &SearchJob, index: usize) -> String {
    match job.sources[index] {
        VariedSource::StandardInput => "stdin".into(),
        VariedSource::Argument(number) => format!("arg{number}"),
        VariedSource::File(_) => format!(
            "file{}",
            job.sources[..=index].iter().filter(|it| matches!(it, VariedSource::File(_))).count()
        ),
    }
}

/// The pieces of a text, which are identifiers, character literals and all else.
pub fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = match first {
            '\'' => text
                .char_indices()
                .skip(if text[1..].starts_with('\\') { 3 } else { 2 })
                .find(|it| it.1 == '\'')
                .map(|it| it.0 + 1),
            _ => text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_'),
        };
        let (piece, rest) = text.split_at(length.unwrap_or(text.len()).max(first.len_utf8()));
        pieces.push(piece);
        text = rest;
    }
    pieces
}

/// Otherwise it is about the program's variables.
pub fn is_about_bytes(job: &SearchJob, text: &str) -> bool {
    (0..job.sources.len()).any(|source| pieces(text).contains(&&*name_of(job, source)))
}

struct Bytes<'a> {
    job: &'a SearchJob,
    terms: Terms,
    /// That the bytes which were loaded are there.
    presence: Vec<Term>,
    is_unsupported: bool,
}

impl Bytes<'_> {
    fn length(&mut self, source: usize) -> Term {
        self.terms.variable(InputVariable::Length { source: source as u8 }, 0, [0, u32::MAX.into()])
    }
}

impl ConditionInputs for Bytes<'_> {
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    fn register(&mut self, _: TargetRegister) -> Option<Term> {
        None
    }

    fn load(&mut self, address: Term, size: usize) -> Option<Term> {
        let address = self.terms.fixed(address).unwrap_or(0) as u64;
        let (source, index) = (usize::from((address >> 32) as u8), address as u32);
        match (address >> 48 << 48, size) {
            (LENGTHS, 8) if source < self.job.sources.len() => Some(self.length(source)),
            (BYTES, 1) if source < self.job.sources.len() => {
                let (length, place) = (self.length(source), self.terms.constant(index.into(), 64));
                self.presence.push(self.terms.binary(TermOperator::Less, place, length));
                Some(self.terms.variable(
                    InputVariable::Byte { source: source as u8, index },
                    0,
                    [0, 255],
                ))
            }
            _ => {
                self.is_unsupported = true;
                None
            }
        }
    }
}

fn spelt_out(job: &SearchJob, text: &str, index: usize) -> String {
    let (pieces, mut spelt) = (pieces(text), String::new());
    let mut rest = &pieces[..];
    while let [first, after @ ..] = rest {
        let source = (0..job.sources.len())
            .find(|&it| name_of(job, it) == *first)
            .map(|it| (it as u64) << 32);
        let (piece, after) = match (source, after) {
            (Some(source), [".", "len" | "size", "(", ")", after @ ..]) => {
                (format!("(*(unsigned long *){:#x})", LENGTHS + source), after)
            }
            (Some(source), _) => (format!("((unsigned char *){:#x})", BYTES + source), after),
            (None, _) if *first == "i" => (index.to_string(), after),
            (None, _) => (first.to_string(), after),
        };
        (spelt, rest) = (spelt + &piece, after);
    }
    spelt
}

/// A decision for each, and for one that has `i` in it, for each index. None binds a byte that is past
/// the end.
pub fn rules(job: &SearchJob, texts: &[&String]) -> Result<Path, Error> {
    let mut bytes =
        Bytes { job, terms: Terms::default(), presence: Vec::new(), is_unsupported: false };
    let mut decisions = Vec::new();
    for text in texts {
        let count = if pieces(text).contains(&"i") {
            job.longest.iter().copied().max().unwrap_or(0)
        } else {
            1
        };
        for index in 0..count {
            let spelt = spelt_out(job, text, index);
            let code = Program::default().compile_condition(Address(0).into(), &spelt);
            let code =
                code.map_err(|error| Error::Refused(format!("in --assume `{text}`: {error}")))?;
            let Some(holds) = condition::truth(&code, &mut bytes).filter(|_| !bytes.is_unsupported)
            else {
                return refuse(format!(
                    "--assume `{text}` can only use integers, and bytes at indexes that are constants or `i`"
                ));
            };
            let term =
                std::mem::take(&mut bytes.presence).into_iter().fold(holds, |holds, is_there| {
                    let is_absent = bytes.terms.not(is_there);
                    bytes.terms.binary(TermOperator::Or, holds, is_absent)
                });
            if bytes.terms.fixed(term) != Some(1) {
                decisions.push(Decision {
                    term,
                    kind: DecisionKind::Assumption,
                    position: Default::default(),
                });
            }
        }
    }
    let nodes = bytes.terms.export(decisions.iter_mut().map(|it| &mut it.term));
    Ok(Path { nodes, decisions, ..Path::default() })
}
