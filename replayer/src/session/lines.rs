//! Steps by line and out of frames.
//!
//! Such a step is a search like any other: its probes are the statements at which it may end, each
//! for the calls in which it counts. A call is known by its frame address. So nothing has to follow
//! the path in between, and recursion, tail calls, signals, `longjmp` and exceptions need no cases
//! of their own.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_symbols::{Bytecode, Frame, Program, SourceLocation};
use ttd_trace_format::{Address, BlobHash};

use super::error::Result;
use super::replay::timeline::just_after;
use super::{Direction, Session};
use crate::recording::LoadedBinary;
use crate::worker::search::{CallTest, Probe, SearchTarget};

/// A jump out of more frames than this is not followed.
const MOST_FRAMES: usize = 4096;
pub(super) const CALL_LENGTHS: RangeInclusive<u64> = 2..=8;

struct CurrentStatement {
    address: Address,
    frame_address: Option<Bytecode>,
    /// Its line in the real function, and then in each call inlined there.
    lines: Vec<Option<SourceLocation>>,
}

/// What has been learnt of the code, by its binary and its address when loaded.
#[derive(Default)]
pub(super) struct Statements {
    of_functions: FxHashMap<(BlobHash, Address), Arc<[CurrentStatement]>>,
    own: FxHashMap<(BlobHash, Address), Arc<[Address]>>,
}

/// A real call on the stack.
struct RealCall {
    cfa: u64,
    /// The real function's frame, and then those inlined in it.
    frames: Vec<Frame>,
    /// The code of each.
    code: Vec<Vec<Range<Address>>>,
}

impl RealCall {
    /// The innermost of its frames whose code holds an address.
    fn level_of(&self, address: Address) -> Option<usize> {
        let holds = |ranges: &Vec<Range<_>>| ranges.iter().any(|range| range.contains(&address));
        self.code.iter().rposition(holds)
    }

    /// Whether a statement belongs to a line that this call is in the middle of. With `into`, what
    /// is inlined in that line does not.
    fn is_on(&self, statement: &CurrentStatement, into: bool) -> bool {
        self.level_of(statement.address).is_some_and(|level| {
            let line = |location: &Option<SourceLocation>| {
                location.as_ref().map(|at| (at.file.clone(), at.line))
            };
            (!into || statement.lines.len() == level + 1)
                && statement.lines.get(level).map(line)
                    == self.frames.get(level).map(|frame| line(&frame.location))
        })
    }
}

fn read_statements(program: &Program, entry: Address) -> Arc<[CurrentStatement]> {
    let prologue = entry..program.after_prologue(entry);
    let statements = program.statements_of_function(entry).into_iter();
    let read =
        statements.filter(|statement| !prologue.contains(&statement.address)).map(|statement| {
            let lines = match statement.inlined_calls {
                0 => vec![Some(statement.location)],
                _ => program
                    .frames_at(statement.address)
                    .into_iter()
                    .rev()
                    .map(|frame| frame.location)
                    .collect(),
            };
            let frame_address = program.compile_frame_address(statement.address);
            CurrentStatement { address: statement.address, frame_address, lines }
        });
    read.collect()
}

fn probe(statement: &CurrentStatement, within: RangeInclusive<u64>, except: Vec<u64>) -> Probe {
    let frame_address = statement.frame_address.clone();
    // Without call frame information, one call cannot be told from another.
    let call = match frame_address {
        Some(_) => CallTest { frame_address, within, except },
        None if except.is_empty() => return Probe::at(statement.address),
        None => CallTest { frame_address, within: 0..=0, except },
    };
    Probe { call: Some(call), ..Probe::at(statement.address) }
}

impl Session {
    pub(super) fn step_line(&mut self, into: bool, direction: Direction) -> Result<bool> {
        let calls = self.calls()?;
        let is_forward = direction == Direction::Forward;
        let target = self.statements_around(&calls, into, is_forward);
        let Some((hit, replica)) = self.nearest(&target, self.position(), direction)? else {
            return Ok(false);
        };
        self.go_to(hit.position, replica)?;
        if into {
            self.leave_prologue(direction)?;
            self.frame = self
                .view()?
                .frames()
                .take_while(|frame| frame.inlined && !self.is_own(frame))
                .count();
        } else {
            self.select_level_of(&calls)?;
        }
        if !is_forward {
            self.go_to_start_of_line(into)?;
        }
        Ok(true)
    }

    /// A line may have several statements. Goes back to the first of those that ran in a row.
    fn go_to_start_of_line(&mut self, into: bool) -> Result<()> {
        let (calls, here) = (self.calls()?, self.position());
        let Some(call) = calls.first() else { return Ok(()) };
        let statements = self.statements_of(call);
        let same_line = statements.iter().filter(|statement| {
            call.is_on(statement, into)
                && call.level_of(statement.address) == call.code.len().checked_sub(1)
        });
        let probes: Vec<_> =
            same_line.map(|statement| probe(statement, call.cfa..=call.cfa, Vec::new())).collect();
        if probes.len() < 2 {
            return Ok(());
        }
        let mut others = self.statements_around(&calls, into, false);
        let on_the_line: FxHashSet<Address> = probes.iter().map(|probe| probe.address).collect();
        for other in others.probes.iter_mut().filter(|other| on_the_line.contains(&other.address)) {
            other.call.iter_mut().for_each(|test| test.except.push(call.cfa));
        }
        let from = self.last(&others, self.start()..here)?.map_or(self.start(), |hit| hit.position);
        let target = SearchTarget { probes, thread: Some(self.thread), ..SearchTarget::default() };
        if let Some((hit, replica)) = self.first(&target, from..just_after(here), None)? {
            self.go_to(hit.position, replica)?;
            self.select_level_of(&calls)?;
        }
        Ok(())
    }

    /// In a prologue the arguments are not yet where the debug info says.
    fn leave_prologue(&mut self, direction: Direction) -> Result<()> {
        let (program, pc) = (self.cursor.program(), self.position().pc);
        let entry = program.frame_code_at(pc).pop().and_then(|code| Some(code.first()?.start));
        let Some(prologue) = entry.map(|entry| entry..program.after_prologue(entry)) else {
            return Ok(());
        };
        if !prologue.contains(&pc) {
            return Ok(());
        }
        let target = match direction {
            Direction::Forward => SearchTarget {
                addresses: vec![prologue.end],
                thread: Some(self.thread),
                ..SearchTarget::default()
            },
            Direction::Backward => self.statements_around(&self.calls()?, true, false),
        };
        match self.nearest(&target, self.position(), direction)? {
            Some((hit, replica)) => self.go_to(hit.position, replica),
            None => Ok(()),
        }
    }

    pub(super) fn step_out(&mut self, direction: Direction) -> Result<bool> {
        let mut calls = self.calls()?;
        let Some(call) = calls.first_mut() else { return Ok(false) };
        let left = call.frames.pop().zip(call.code.pop());
        let (cfa, is_inlined) = (call.cfa, !call.frames.is_empty());
        let mut target = SearchTarget { thread: Some(self.thread), ..SearchTarget::default() };
        if let Some((frame, code)) = &left {
            let is_inside = |address: Address| code.iter().any(|range| range.contains(&address));
            for statement in self
                .statements_of_callers(&calls, frame.point.address)
                .iter()
                .flat_map(|list| &**list)
            {
                let least =
                    cfa.saturating_add(u64::from(!is_inlined || is_inside(statement.address)));
                target.probes.push(probe(statement, least..=u64::MAX, Vec::new()));
            }
            // At a call and after its return, the stack pointer is the callee's frame address.
            let returns_to = frame.return_address;
            let addresses: Vec<Address> = match direction {
                Direction::Forward => returns_to.into_iter().collect(),
                Direction::Backward => returns_to
                    .into_iter()
                    .flat_map(|to| CALL_LENGTHS.map(move |length| to - length))
                    .collect(),
            };
            let call =
                Some(CallTest { frame_address: None, within: cfa..=cfa, except: Vec::new() });
            target.probes.extend(
                addresses
                    .into_iter()
                    .map(|address| Probe { call: call.clone(), ..Probe::at(address) }),
            );
        }
        let Some((hit, replica)) = self.nearest(&target, self.position(), direction)? else {
            return Ok(false);
        };
        self.go_to(hit.position, replica)?;
        self.select_level_of(&calls)?;
        let returned = left
            .map(|(frame, _)| frame)
            .filter(|frame| !is_inlined && frame.return_address == Some(hit.position.pc));
        self.returned_from = returned.map(|frame| frame.point.address);
        Ok(true)
    }

    /// The selected frame and its callers.
    fn calls(&self) -> Result<Vec<RealCall>> {
        let view = self.view()?;
        let (mut calls, mut frames) = (Vec::new(), Vec::new());
        for frame in view.frames().skip(self.frame).take(MOST_FRAMES) {
            let (is_real, cfa, address) = (!frame.inlined, frame.cfa, frame.point.address);
            frames.insert(0, frame);
            if is_real {
                let code = view
                    .program()
                    .frame_code_at(address)
                    .into_iter()
                    .rev()
                    .take(frames.len())
                    .collect();
                calls.push(RealCall {
                    cfa: cfa.map_or(0, |cfa| cfa.0),
                    frames: std::mem::take(&mut frames),
                    code,
                });
            }
        }
        Ok(calls)
    }

    /// Selects the innermost frame that was on the stack before a step, where the step has ended
    /// in code that is inlined into it.
    fn select_level_of(&mut self, before: &[RealCall]) -> Result<()> {
        let (view, pc) = (self.view()?, self.position().pc);
        let Some((depth, real)) = view.frames().enumerate().find(|(_, frame)| !frame.inlined)
        else {
            return Ok(());
        };
        let same = before.iter().find(|call| Some(call.cfa) == real.cfa.map(|cfa| cfa.0));
        self.frame =
            same.and_then(|call| call.level_of(pc)).map_or(0, |level| depth.saturating_sub(level));
        Ok(())
    }

    /// The statements that a step may end on. `leaving` leaves out the lines that are under way.
    fn statements_around(&mut self, calls: &[RealCall], into: bool, leaving: bool) -> SearchTarget {
        let mut target = SearchTarget { thread: Some(self.thread), ..SearchTarget::default() };
        let Some(selected) = calls.first().and_then(|call| call.frames.last()) else {
            return target;
        };
        let least = if into { 0 } else { calls[0].cfa };
        let is_in_own_code = self.is_own(selected);
        for statement in self
            .statements_of_callers(calls, selected.point.address)
            .iter()
            .flat_map(|list| &**list)
        {
            let mut lines = statement.lines.iter().flatten();
            if is_in_own_code
                && !lines.any(|line| self.replay.recording.options().own_code.contains(&line.file))
            {
                continue;
            }
            let under_way = calls
                .iter()
                .take(if leaving { 2 } else { 0 })
                .filter(|call| call.is_on(statement, into));
            let mut except: Vec<u64> = under_way.map(|call| call.cfa).collect();
            // Library code that is inlined in the user's is no place to step into.
            let innermost = statement.lines.last().and_then(Option::as_ref);
            let is_foreign = is_in_own_code
                && !innermost.is_some_and(|line| {
                    self.replay.recording.options().own_code.contains(&line.file)
                });
            if into && is_foreign {
                except.extend(
                    calls
                        .iter()
                        .take(2)
                        .filter(|call| call.is_on(statement, false))
                        .map(|call| call.cfa),
                );
            }
            target.probes.push(probe(statement, least..=u64::MAX, except));
        }
        if into {
            target.addresses = self.own_code().addresses;
        }
        target
    }

    /// Every statement of the program's own code that is loaded.
    pub(super) fn own_code(&mut self) -> SearchTarget {
        let binaries: Vec<LoadedBinary> = self.cursor.binaries().cloned().collect();
        let lists: Vec<_> = binaries.iter().map(|loaded| self.own_statements(loaded)).collect();
        SearchTarget { addresses: lists.concat(), ..SearchTarget::default() }
    }

    /// Those of each function on the stack, once. The system's are left out, but for the one at
    /// `selected`.
    fn statements_of_callers(
        &mut self,
        calls: &[RealCall],
        selected: Address,
    ) -> Vec<Arc<[CurrentStatement]>> {
        let is_systems = |session: &Self, address: Address| {
            session.cursor.binary_at(address).is_none_or(|loaded| loaded.binary.is_systems())
        };
        let mut seen = FxHashSet::default();
        let mut lists = Vec::new();
        for call in calls {
            let Some(entry) = call.code.first().and_then(|code| Some(code.first()?.start)) else {
                continue;
            };
            if seen.insert(entry) && (!is_systems(self, entry) || is_systems(self, selected)) {
                lists.push(self.statements_of(call));
            }
        }
        lists
    }

    fn statements_of(&mut self, call: &RealCall) -> Arc<[CurrentStatement]> {
        let entry = call.code.first().and_then(|code| Some(code.first()?.start));
        let Some((entry, loaded)) =
            entry.and_then(|entry| Some((entry, self.cursor.binary_at(entry)?)))
        else {
            return Arc::default();
        };
        let known = self.statements.of_functions.entry((loaded.binary.hash(), entry));
        known.or_insert_with(|| read_statements(self.cursor.program(), entry)).clone()
    }

    fn own_statements(&mut self, loaded: &LoadedBinary) -> Arc<[Address]> {
        let Some(module) = loaded.binary.portable_module().filter(|_| !loaded.binary.is_systems())
        else {
            return Arc::default();
        };
        let read = || {
            let (table, own_code) =
                (module.line_table(), &self.replay.recording.options().own_code);
            let is_own: Vec<bool> =
                table.files().iter().map(|path| own_code.contains(path)).collect();
            let rows = table.rows().iter().filter(|row| row.is_stmt && is_own[row.file.0 as usize]);
            rows.map(|row| loaded.to_runtime(row.start)).collect()
        };
        let key = (loaded.binary.hash(), loaded.to_runtime(module.extent().start));
        self.statements.own.entry(key).or_insert_with(read).clone()
    }
}
