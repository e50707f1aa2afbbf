//! The calls of the program's own functions under one call, with their arguments and results.
//!
//! The cursor goes from each beginning or end of a call to the next. All the polls of a Rust future
//! are one call, which takes the place of the one that made the future.

use rustc_hash::FxHashMap;
use ttd_symbols::{Format, Frame, FutureState, Printed, SourceLocation, Value};
use ttd_trace_format::{Address, Position};

use super::error::{Missing, Result};
use super::futures::{future_probe, start_of_body};
use super::returns::ends_of_call;
use super::{Direction, Session, Step, Stops};
use crate::worker::search::{CallTest, Probe, SearchTarget};

/// A function that runs on another's behalf, such as a comparison under `sort`, is looked for this far out.
const MOST_FRAMES: usize = 256;

pub struct TreeCall {
    pub function: Option<String>,
    pub location: Option<SourceLocation>,
    /// Of its first statement.
    pub position: Position,
    pub arguments: Vec<(String, Printed)>,
    pub has_returned: bool,
    /// Where it returned, or was seen to have been left.
    pub end: Option<Position>,
    /// `None` if it returns nothing.
    pub result: Option<Printed>,
    /// Indexes into [`CallTree::calls`], each above this call's own.
    pub calls: Vec<usize>,
}

#[derive(Default)]
pub struct CallTree {
    /// The root first, and the rest in the order in which they began.
    pub calls: Vec<TreeCall>,
    /// There were more.
    pub is_cut_short: bool,
}

/// A call whose frame is on the stack.
struct OpenCall {
    index: usize,
    frame: Frame,
    /// The stack pointer at its first instruction, and at its `ret`.
    top: u64,
    returns: Vec<Address>,
    future: Option<Address>,
    /// Its first instruction, if a loop begins there.
    loop_start: Option<Address>,
}

fn probe_at_depth(address: Address, within: std::ops::RangeInclusive<u64>) -> Probe {
    Probe {
        call: Some(CallTest { frame_address: None, within, except: Vec::new() }),
        ..Probe::at(address)
    }
}

impl OpenCall {
    fn ends(&self) -> impl Iterator<Item = Probe> {
        let (top, cfa) = (self.top, self.top.wrapping_add(8));
        let inside = self.returns.iter().map(move |&it| probe_at_depth(it, top..=top));
        let outside = self.frame.return_address.into_iter().flat_map(ends_of_call);
        inside.chain(outside.map(move |it| probe_at_depth(it, cfa..=cfa)))
    }
}

struct TreeWalk<'a> {
    session: &'a mut Session,
    format: &'a Format,
    tree: CallTree,
    open: Vec<OpenCall>,
    /// The calls that wait at an `await`, by their futures.
    suspended: FxHashMap<Address, usize>,
}

impl Session {
    /// For the real call that the selected frame is in, down to `depth` levels below it. It has at most
    /// `most` calls. The cursor is left anywhere.
    pub fn call_tree(&mut self, depth: usize, most: usize, format: &Format) -> Result<CallTree> {
        if self.cursor.program().go_module().is_some() {
            return Err(Missing::CallsInGo.into());
        }
        self.attempt(|session| {
            session.go_to_start_of_call()?;
            let entries = session.own_entries();
            let (tree, open, suspended) = Default::default();
            let mut walk = TreeWalk { session, format, tree, open, suspended };
            walk.begin()?;
            while walk.go_on(&entries, depth, most)? {}
            Ok(walk.tree)
        })
    }

    fn real_frame(&self, from: usize) -> Result<Frame> {
        let real = self.view()?.frames().skip(from).find(|frame| !frame.inlined);
        real.map_or_else(|| self.frame(), Ok)
    }

    fn go_to_start_of_call(&mut self) -> Result<()> {
        let (frame, program) = (self.real_frame(self.frame)?, self.cursor.program());
        let inside = frame.point.address;
        let entry = program.frame_code_at(inside).pop().and_then(|code| Some(code.first()?.start));
        let missing = || Missing::CallStart {
            function: frame.function.clone().unwrap_or("the function".into()),
        };
        let (entry, cfa) = entry.zip(frame.cfa).ok_or_else(missing)?;
        let top = cfa.0.wrapping_sub(8);
        let future =
            program.polled_future(&self.view()?, &frame).zip(start_of_body(program, inside));
        let first_poll = future.and_then(|(it, start)| {
            future_probe(program, start, it.address, FutureState::Unstarted)
        });
        let thread = first_poll.is_none().then_some(self.thread);
        let probes = vec![first_poll.unwrap_or_else(|| probe_at_depth(entry, top..=top))];
        let within = self.start()..super::replay::timeline::just_after(self.position());
        let hit = self.last(&SearchTarget { probes, thread, ..SearchTarget::default() }, within)?;
        self.go_to(hit.ok_or_else(missing)?.position, None)?;
        if self.position().pc == entry && self.has_jumped_to_entry()? {
            self.select_real_frame()?;
            self.step(Step::Out, Direction::Backward, &Stops::default())?;
            let probes = vec![probe_at_depth(entry, top..=top)];
            self.run_to(&SearchTarget { probes, thread, ..SearchTarget::default() })?;
        }
        Ok(())
    }

    /// At a function's first instruction: whether it was reached by a jump from within that function.
    fn has_jumped_to_entry(&mut self) -> Result<bool> {
        let (here, top) = (self.position(), self.view()?.registers().general[4]);
        self.step(Step::Instruction, Direction::Backward, &Stops::default())?;
        let (before, program) = (self.view()?.registers(), self.cursor.program());
        let function = |pc| program.frames_at(pc).pop().and_then(|frame| frame.function);
        let has_jumped = before.general[4] == top && function(before.pc) == function(here.pc);
        self.go_to(here, None).map(|()| has_jumped)
    }

    /// The first instruction of each function of the program's own code, in the binaries that it ever loads.
    fn own_entries(&self) -> Vec<Address> {
        let own_code = &self.recording().options().own_code;
        let mut entries = Vec::new();
        for loaded in self.replay.binaries_ever_loaded().filter(|it| !it.binary.is_systems()) {
            let Some(module) = loaded.binary.portable_module() else { continue };
            // A cold part is jumped to from within its function.
            let symbols =
                module.function_symbols().iter().filter(|it| !it.linkage_name().contains(".cold"));
            let own = symbols.filter(|it| {
                module.location_at(it.address).is_some_and(|at| own_code.contains(&at.file))
            });
            entries.extend(own.map(|symbol| loaded.to_runtime(symbol.address)));
        }
        entries.dedup();
        entries
    }

    fn run_to(&mut self, target: &SearchTarget) -> Result<bool> {
        let found = self.nearest(target, self.position(), Direction::Forward)?;
        found.map_or(Ok(false), |(hit, replica)| self.go_to(hit.position, replica).map(|()| true))
    }
}

impl TreeWalk<'_> {
    fn in_this_thread(&self, probes: Vec<Probe>) -> SearchTarget {
        SearchTarget { probes, thread: Some(self.session.thread), ..SearchTarget::default() }
    }

    /// Goes to the next beginning or end of a call, and notes it. False when the tree is whole.
    fn go_on(&mut self, entries: &[Address], depth: usize, most: usize) -> Result<bool> {
        let Some(innermost) = self.open.last() else { return self.resume_root() };
        let is_deepest = self.open.len() > depth;
        // Those above the innermost show that it was left by an exception or a jump.
        let least = if is_deepest { innermost.top.saturating_add(1) } else { 0 };
        let ends = self.open.iter().flat_map(OpenCall::ends);
        let entry_probe =
            |&entry: &Address| match self.open.iter().rfind(|it| it.loop_start == Some(entry)) {
                Some(call) => probe_at_depth(entry, least..=call.top.wrapping_sub(1)),
                None => probe_at_depth(entry, least..=u64::MAX),
            };
        let probes = ends.chain(entries.iter().map(entry_probe)).collect();
        if !self.session.run_to(&self.in_this_thread(probes))? {
            return Ok(false);
        }
        let (pc, top) = (self.session.position().pc, self.session.view()?.registers().general[4]);
        let is_entry = entries.contains(&pc);
        let at_this_depth = self.open.last_mut().filter(|call| is_entry && call.top == top);
        if let Some(call) = at_this_depth
            && self.session.has_jumped_to_entry()?
        {
            call.loop_start = Some(pc);
            return Ok(true);
        }
        self.end_calls(is_entry)?;
        if is_entry && (1..=depth).contains(&self.open.len()) {
            self.tree.is_cut_short = self.tree.calls.len() >= most;
            if self.tree.is_cut_short {
                return Ok(false);
            }
            self.begin()?;
        }
        Ok(true)
    }

    /// Goes to the next poll, if the root is a future that waits.
    fn resume_root(&mut self) -> Result<bool> {
        let Some((&future, _)) = self.suspended.iter().find(|(_, index)| **index == 0) else {
            return Ok(false);
        };
        let program = self.session.cursor.program();
        let start = start_of_body(program, self.tree.calls[0].position.pc);
        let probes = Vec::from_iter(
            start.and_then(|start| future_probe(program, start, future, FutureState::Any)),
        );
        if !self.session.run_to(&SearchTarget { probes, ..SearchTarget::default() })? {
            return Ok(false);
        }
        // It may have been dropped, and another made in its place.
        let polled = self
            .session
            .cursor
            .program()
            .polled_future(&self.session.view()?, &self.session.real_frame(0)?);
        if polled.is_some_and(|it| it.is_suspended) {
            self.begin().map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// From the first instruction of a function, or from its first statement.
    fn begin(&mut self) -> Result<()> {
        let here = self.session.position().pc;
        let start =
            start_of_body(self.session.cursor.program(), here).map_or(here, |it| it.address);
        if start != here {
            self.session.run_to(&self.in_this_thread(vec![Probe::at(start)]))?;
        }
        let (frame, view) = (self.session.real_frame(0)?, self.session.view()?);
        let program = view.program();
        let future = program.polled_future(&view, &frame);
        let resumed = future
            .as_ref()
            .and_then(|it| self.suspended.remove(&it.address).filter(|_| it.is_suspended));
        let index = resumed.unwrap_or(self.tree.calls.len());
        if resumed.is_none() {
            let arguments: Vec<(String, Value)> =
                match future.as_ref().and_then(|it| it.arguments.as_ref()) {
                    Some(made_with) => made_with
                        .children(program, &view, 0..u64::MAX)
                        .into_iter()
                        .map(|it| (it.label, it.value))
                        .collect(),
                    None => program
                        .locals(&view, &frame)
                        .into_iter()
                        .filter(|it| it.is_parameter && future.is_none())
                        .map(|it| (it.name, it.value))
                        .collect(),
                };
            let arguments = arguments
                .into_iter()
                .map(|(name, value)| Ok((name, view.print(&value, self.format)?)));
            let call = TreeCall {
                function: frame.function.clone(),
                location: frame.location.clone(),
                position: self.session.position(),
                arguments: arguments.collect::<Result<_>>()?,
                has_returned: false,
                end: None,
                result: None,
                calls: Vec::new(),
            };
            self.tree.calls.push(call);
            self.open
                .last()
                .into_iter()
                .for_each(|parent| self.tree.calls[parent.index].calls.push(index));
        }
        let returns = program.return_instructions(frame.point.address);
        let top = frame.cfa.map_or(0, |cfa| cfa.0.wrapping_sub(8));
        let is_over = returns.contains(&frame.pc);
        self.open.push(OpenCall {
            index,
            frame,
            top,
            returns,
            future: future.map(|it| it.address),
            loop_start: None,
        });
        if is_over { self.end_calls(false) } else { Ok(()) }
    }

    /// Closes the calls that return here, and those that are no longer on the stack.
    fn end_calls(&mut self, is_entry: bool) -> Result<()> {
        let view = self.session.view()?;
        let (pc, top) = (view.registers().pc, view.registers().general[4]);
        let program = view.program();
        let callers =
            Vec::from_iter(program.calls(&view).take(if is_entry { MOST_FRAMES } else { 0 }));
        while let Some(call) = self.open.last() {
            let is_at_return = top == call.top && call.returns.contains(&pc);
            let is_back = top == call.top.wrapping_add(8) && call.frame.return_address == Some(pc);
            let is_live = match callers.len() {
                1..MOST_FRAMES => callers.iter().any(|it| {
                    (it.cfa, it.return_address) == (call.frame.cfa, call.frame.return_address)
                }),
                _ => top <= call.top,
            };
            if is_live && !is_at_return {
                break;
            }
            let mut frame = self.session.real_frame(0)?;
            let waits = is_at_return
                && program.polled_future(&view, &frame).is_some_and(|it| it.is_suspended);
            frame.point.returned_from = is_back.then_some(call.frame.point.address);
            let result =
                (is_at_return || is_back).then(|| view.evaluate(&frame, "$return").ok()).flatten();
            let index = call.index;
            match (call.future, result) {
                (Some(future), _) if waits => _ = self.suspended.insert(future, index),
                (None, Some(made))
                    if made.type_name().contains("{async_fn_env#")
                        && index > 0
                        && index + 1 == self.tree.calls.len() =>
                {
                    self.tree.calls.pop();
                    self.tree
                        .calls
                        .iter_mut()
                        .for_each(|it| _ = it.calls.pop_if(|it| *it == index));
                }
                (future, result) => {
                    let inside_ready =
                        |poll: Value| Some(poll.children(program, &view, 0..1).pop()?.value);
                    let result =
                        if future.is_some() { result.and_then(inside_ready) } else { result };
                    self.tree.calls[index].has_returned = is_at_return || is_back;
                    self.tree.calls[index].end = Some(self.session.position());
                    self.tree.calls[index].result =
                        result.map(|it| view.print(&it, self.format)).transpose()?;
                }
            }
            self.open.pop();
            // A caller that made a tail call is over only once it is back in its own caller.
            if is_at_return {
                break;
            }
        }
        Ok(())
    }
}
