//! Cuts two calls of one function out of a run, for `diff --call`: the one that failed, and the
//! nearest that returned. A service's good and bad requests share a run, and differ like this.

mod futures;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use ttd_symbols::name_matches;
use ttd_trace_format::{Position, Tick};

use crate::Error;
use crate::paths::coverage::ExecutionCounts;
use crate::paths::marks::{Mark, MarkKind};
use crate::paths::own_path::{
    OUTERMOST, OwnPath, PageStore, PathMatching, PathReader, TokenIndex, TokenStreamWriter,
    TokenUsage,
};
use crate::paths::walk::{Strand, StrandName};
use crate::runs::progress::{Progress, Stage};
use crate::runs::scope::RunScope;

const LAST: u64 = u64::MAX;

#[derive(Clone, Debug)]
pub struct ComparedCall {
    pub function: String,
    /// From 1, in the order in which the calls began, whatever their threads.
    pub number: u64,
    pub count: u64,
    pub start: Position,
    pub ending: CallEnding,
}

/// The later, the likelier that a call is the one that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallEnding {
    Returned,
    /// Its thread or its process ended first.
    Unfinished,
    /// By an exception, a panic or `longjmp`.
    Unwound,
    Crashed,
}

impl ComparedCall {
    pub fn has_returned(&self) -> bool {
        self.ending == CallEnding::Returned
    }
}

pub struct Cutting {
    pub call: ComparedCall,
    pub own_path: OwnPath,
    pub execution_counts: ExecutionCounts,
}

#[derive(Clone, Copy)]
struct CallExtent {
    strand: StrandName,
    /// The token that holds its entry, and the first token after it.
    start: TokenIndex,
    end: TokenIndex,
    ending: CallEnding,
    /// How many different statements it ran, and how many of those are marked.
    statements: usize,
    marked: usize,
}

struct CallFinder<'a> {
    own_path: &'a OwnPath,
    progress: &'a Progress,
    /// By token: how many of its atoms come before the function's entry, if it holds that.
    entries: Vec<Option<u32>>,
}

/// The failing call and then the passing one.
pub fn choose(
    own_path: &OwnPath,
    wanted: &str,
    scope: &RunScope,
    progress: &Progress,
) -> Result<[Cutting; 2], Error> {
    let (function, number) = parse(wanted).map_err(Error::Incomparable)?;
    let run = &scope.recording.name();
    progress.begin(Stage::Aligning, 0);
    if let Some(polls) = futures::polls_of(own_path, scope, function, progress)? {
        return futures::choose(own_path, &polls, (function, number), run, progress);
    }
    let finder = CallFinder::new(own_path, function, progress);
    let (mut count, mut numbered) = (0, None);
    finder.each_start(|start| {
        count += 1;
        numbered =
            if Some(count) == number || number == Some(LAST) { Some(start) } else { numbered };
    })?;
    let mut failing: Option<CallExtent> = None;
    finder.each_call(&[], |span| {
        let badness = |span: &CallExtent| (span.ending, span.start.tick);
        let is_better = match number {
            Some(_) => Some(span.start) == numbered,
            None => failing.is_none_or(|best| badness(&span) > badness(&best)),
        };
        failing = if is_better { Some(span) } else { failing };
    })?;
    let failing = failing.ok_or_else(|| too_few_calls(run, function, count))?;
    let cut = |span: CallExtent| {
        let mut number = 0;
        finder.each_start(|start| number += u64::from(start.tick <= span.start.tick))?;
        finder.cut(&[span], failing.strand, function, number, count)
    };
    let (cutting, marked) = cut(failing)?;
    let mut nearest: Option<(_, CallExtent)> = None;
    finder.each_call(&marked, |span| {
        let holds_failing = span.strand == failing.strand
            && span.start.order() <= failing.start.order()
            && failing.end.order() <= span.end.order();
        let apart = span.start.tick.0.abs_diff(failing.start.tick.0);
        let distance = (Reverse(span.marked), span.statements, apart);
        if span.ending == CallEnding::Returned
            && !holds_failing
            && nearest.is_none_or(|it| distance < it.0)
        {
            nearest = Some((distance, span));
        }
    })?;
    let (_, passing) = nearest.ok_or_else(|| no_other_call(run, function))?;
    Ok([cutting, cut(passing)?.0])
}

fn too_few_calls(run: &str, function: &str, count: u64) -> Error {
    Error::Incomparable(match count {
        0 => format!(
            "{run} never called {function}; it must be one of the program's own functions, and \
             not inlined"
        ),
        _ => format!("{run} made only {} of {function}", ttd_text::counted(count as usize, "call")),
    })
}

fn no_other_call(run: &str, function: &str) -> Error {
    Error::Incomparable(format!(
        "no other call of {function} returned in {run}; record a run that also makes one that works"
    ))
}

fn parse(wanted: &str) -> Result<(&str, Option<u64>), String> {
    let bad =
        || format!("`{wanted}` is not a call; one looks like handle, handle#3 or handle#last");
    match wanted.trim().rsplit_once('#').filter(|(_, number)| !number.ends_with('}')) {
        None => Ok((wanted.trim(), None)),
        Some((function, "last")) => Ok((function, Some(LAST))),
        Some((function, number)) => match number.parse() {
            Ok(number @ 1..) if !function.is_empty() => Ok((function, Some(number))),
            _ => Err(bad()),
        },
    }
}

impl<'a> CallFinder<'a> {
    fn new(own_path: &'a OwnPath, function: &str, progress: &'a Progress) -> Self {
        let (token_table, sites) =
            (&own_path.token_meanings.token_table, &own_path.token_meanings.sites);
        let mut verdicts = FxHashMap::default();
        let entries = token_table.tokens.iter().map(|token| {
            let atoms = &token_table.atoms[token.first as usize..token.end as usize];
            let entry = atoms.iter().position(|atom| atom.mark.kind == MarkKind::Entry)?;
            // Several functions may begin on one line, as an `async fn` and its body do.
            let Mark { site, pc, .. } = atoms[entry].mark;
            let site = &sites[site.0 as usize];
            let address = site.bias.to_file(pc);
            let name = || site.binary.module()?.frames_at(address).pop()?.function;
            let is_it = verdicts
                .entry(pc)
                .or_insert_with(|| name().is_some_and(|it| name_matches(&it, function)));
            is_it.then_some(entry as u32)
        });
        Self { own_path, progress, entries: entries.collect() }
    }

    /// In order of time.
    fn each_start(&self, mut visit: impl FnMut(TokenIndex)) -> Result<(), Error> {
        let readers = self.own_path.strands.keys().map(|name| self.own_path.reader(name));
        let mut readers: Vec<PathReader<'_>> = readers.collect::<Result<_, _>>()?;
        let mut queue: BinaryHeap<_> = (0..readers.len()).map(|it| Reverse((None, it))).collect();
        while let Some(Reverse((start, index))) = queue.pop() {
            let reader = &mut readers[index];
            if start.is_some() {
                visit(reader.spot);
                reader.next_token()?;
            }
            while !reader.spot.is_end() && self.entries[reader.spot.token.0 as usize].is_none() {
                reader.next_token()?;
            }
            queue.extend(
                (!reader.spot.is_end()).then_some(Reverse((Some(reader.spot.tick), index))),
            );
            self.progress.advance(0)?;
        }
        Ok(())
    }

    /// Each call as it ends. `marked` is by site, and statements are counted only if it is given.
    fn each_call(&self, marked: &[bool], mut visit: impl FnMut(CallExtent)) -> Result<(), Error> {
        let token_table = &self.own_path.token_meanings.token_table;
        // Tokens are numbered as they are read. A statement is new to the calls begun since it ran.
        let (mut now, mut last_runs) = (0u64, vec![0; marked.len()]);
        for &strand in self.own_path.strands.keys() {
            let mut reader = self.own_path.reader(&strand)?;
            let (mut open, mut latest) = (Vec::<(u32, u64, CallExtent)>::new(), reader.spot);
            loop {
                let (spot, token) = (reader.spot, reader.token());
                while let Some((depth, _, span)) = open.pop_if(|(depth, ..)| *depth > spot.depth) {
                    let ending = match token_table.atoms[latest.atom as usize].mark.kind {
                        MarkKind::Crash => CallEnding::Crashed,
                        MarkKind::Unwind => CallEnding::Unwound,
                        MarkKind::Return if latest.depth == depth => CallEnding::Returned,
                        _ if spot.is_end() => CallEnding::Unfinished,
                        _ => CallEnding::Returned,
                    };
                    visit(CallExtent { end: spot, ending, ..span });
                    self.progress.advance(0)?;
                }
                if spot.is_end() {
                    break;
                }
                now += 1;
                if self.entries[spot.token.0 as usize].is_some() {
                    let (ending, statements, marked) = (CallEnding::Returned, 0, 0);
                    let span =
                        CallExtent { strand, start: spot, end: spot, ending, statements, marked };
                    open.push((spot.depth + token.calls, now, span));
                }
                let atoms = &token_table.atoms[token.first as usize..token.end as usize];
                for atom in atoms.iter().filter(|atom| atom.is_row && !marked.is_empty()) {
                    let site = atom.mark.site.0 as usize;
                    let last_run = std::mem::replace(&mut last_runs[site], now);
                    for (.., span) in open.iter_mut().rev().take_while(|it| it.1 > last_run) {
                        span.statements += 1;
                        span.marked += usize::from(marked[site]);
                    }
                }
                latest = spot.last_of(token);
                reader.next_token()?;
            }
        }
        Ok(())
    }

    /// The path of just one call, as the strand `name`, and for each site whether the call ran it.
    /// The call has one span, or one for each poll.
    fn cut(
        &self,
        spans: &[CallExtent],
        name: StrandName,
        function: &str,
        number: u64,
        count: u64,
    ) -> Result<(Cutting, Vec<bool>), Error> {
        let (span, ending) = (spans[0], spans[spans.len() - 1].ending);
        let (token_meanings, strand) =
            (&self.own_path.token_meanings, self.own_path.strands[&span.strand].0);
        let outside = |span: &CallExtent| {
            OUTERMOST - token_meanings.token_table.tokens[span.start.token.0 as usize].calls
        };
        let skipped = self.entries[span.start.token.0 as usize].unwrap_or(0);
        let mut writer = TokenStreamWriter::new(outside(&span), skipped);
        let (mut page_store, mut usage, mut depth) =
            (PageStore::default(), TokenUsage::default(), outside(&span));
        let pc = token_meanings.token_table.atoms[(span.start.atom + skipped) as usize].mark.pc;
        for span in spans {
            let mut reader = self.own_path.reader_at(&span.strand, span.start)?;
            while reader.spot != span.end && !reader.spot.is_end() {
                let (TokenIndex { token, tick, .. }, calls) = (reader.spot, reader.token().calls);
                let own_depth = reader.spot.depth + outside(span) - span.start.depth;
                writer.push(&mut page_store, token, depth - own_depth, calls, tick)?;
                usage.add(token, strand.image, tick);
                depth = own_depth + calls;
                reader.next_token()?;
            }
        }
        let mut has_run = vec![false; token_meanings.sites.len()];
        for token in
            usage.debuts.iter().map(|(id, ..)| token_meanings.token_table.tokens[id.0 as usize])
        {
            let atoms = &token_meanings.token_table.atoms[token.first as usize..token.end as usize];
            atoms.iter().for_each(|atom| has_run[atom.mark.site.0 as usize] |= atom.is_row);
        }
        let start = Position { image: strand.image, tick: span.start.tick, pc };
        let strand = Strand { name, is_finished: true, ..strand };
        let own_path = OwnPath {
            token_meanings: token_meanings.clone(),
            strands: BTreeMap::from([(name, (strand, writer.finish(&mut page_store)?))]),
            turns: FxHashMap::from_iter([(strand.image, vec![(Tick(0), 0)])]),
            names: vec![Some(name)],
            page_store,
            flow_copies: self.own_path.flow_copies.clone(),
            matching: PathMatching::ByControlFlow,
        };
        let call = ComparedCall { function: function.to_owned(), number, count, start, ending };
        Ok((
            Cutting {
                call,
                own_path,
                execution_counts: ExecutionCounts::from_usage(token_meanings, &usage),
            },
            has_run,
        ))
    }
}
