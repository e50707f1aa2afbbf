//! Looks at the process to say what one step of a chain did.
//!
//! A register or a stack slot has no type, so a value is shown only as a variable's or as a
//! function's result. An object is shown as it is once its line has run, since in the middle of
//! the line it may be half made.

use ttd_replayer::session::{
    self, Direction, Session, SessionError, StopReason, Stops, ThreadView,
};
use ttd_symbols::{Format, Frame, Value};
use ttd_trace_format::{Address, Position, Span};

use super::code::OwnLine;
use super::graph::{LastAction, ROOT, SliceNode};
use super::naming::{DescribedValue, Named, ThreadAfterLine, begins_alike};
use super::question::{AskedValue, span_of};
use super::walk::BackwardWalk;
use super::{ChainStep, Dependence, StepEffect, ValuePath};
use crate::code::source_line::is_punctuation;
use crate::dataflow::instructions::RegisterSlot;

const MOST_FRAMES: usize = 12;
/// Those that hold a function's result.
const RESULTS: [RegisterSlot; 5] =
    [RegisterSlot::RAX, RegisterSlot::RDX, RegisterSlot(16), RegisterSlot(17), RegisterSlot::X87];

pub struct Describer<'a> {
    pub walk: &'a BackwardWalk,
    pub subject: &'a AskedValue,
    pub node: &'a SliceNode,
    /// An earlier step made a value that this one used.
    pub has_sources: bool,
    /// What it made reached the question unchanged.
    pub is_leading: bool,
}

/// What can be told just after the instruction.
enum Sight {
    /// A spill, or an argument that is stored on entry.
    NoStep,
    Clear(StepEffect),
    /// It wrote these bytes, to no variable or to a part of an object.
    Unclear(Vec<u8>),
}

impl Describer<'_> {
    /// `None` for a step that tells nothing.
    pub fn describe(&self, session: &mut Session) -> Result<Option<ChainStep>, SessionError> {
        let SliceNode { act, link, route, .. } = *self.node;
        let Some(line) = self.line_of(self.node) else { return Ok(None) };
        let after = match act.action {
            LastAction::Branch { .. } | LastAction::Call => act.position,
            LastAction::Store { .. } | LastAction::Set(_) => {
                Position { pc: act.position.pc + 1, ..act.position }
            }
        };
        session.seek_near(after)?;
        let text = self.text_of(session, line)?;
        let is_brace = text.as_deref().is_some_and(is_punctuation);
        let outcome = match self.look(&self.scene(session, text.as_deref())?)? {
            Sight::NoStep => return Ok(None),
            Sight::Clear(outcome) => outcome,
            // A function's last brace hands on what a `return` or a last expression made.
            Sight::Unclear(_) if is_brace && self.has_sources => return Ok(None),
            Sight::Unclear(bytes) => {
                let is_pointer = is_pointer(session, &bytes);
                let mut outcome = self.returned(session, after, &bytes)?;
                if outcome.is_none() {
                    outcome = self.named_at_end_of_line(session, after, text.as_deref(), &bytes)?;
                }
                session.seek_near(after)?;
                match outcome.or_else(|| self.made_subject(&bytes)) {
                    Some(outcome) => outcome,
                    // The base of an array, or some other pointer on the way.
                    None if is_brace || is_pointer && route != Dependence::Value => {
                        return Ok(None);
                    }
                    None => StepEffect::Temporary,
                }
            }
        };
        Ok(Some(ChainStep {
            position: act.position,
            thread: act.thread,
            function: line.function.clone(),
            location: line.location.clone(),
            operands: self.scene(session, text.as_deref())?.mentioned(outcome.path()),
            text,
            outcome,
            link,
            route,
        }))
    }

    fn line_of(&self, node: &SliceNode) -> Option<&OwnLine> {
        Some(&self.walk.code.lines[node.line?.index()])
    }

    fn own_frames(&self, session: &Session) -> Result<Vec<Frame>, SessionError> {
        let view = session.snapshot().thread(self.node.act.thread)?;
        let own = view.frames().take(8 * MOST_FRAMES).filter(|frame| session.is_own(frame));
        Ok(own.take(MOST_FRAMES).collect())
    }

    fn text_of(&self, session: &Session, line: &OwnLine) -> Result<Option<String>, SessionError> {
        let Some(at) = &line.location else { return Ok(None) };
        let callers = self.own_frames(session)?.into_iter().map(|frame| frame.point.address);
        let mut addresses = [self.node.act.position.pc].into_iter().chain(callers);
        let source = addresses.find_map(|it| session.source_at(it, &at.file));
        Ok(source.and_then(|source| Some(source.line(at.line)?.trim().to_owned())))
    }

    fn scene<'s>(
        &self,
        session: &'s Session,
        text: Option<&'s str>,
    ) -> Result<ThreadAfterLine<'s>, SessionError> {
        let (process, frames) = (session.snapshot(), self.own_frames(session)?);
        let view = process.thread(self.node.act.thread)?;
        let frames = frames.into_iter().map(|frame| (view.program().locals(&view, &frame), frame));
        let frames = frames.map(|(locals, frame)| (frame, locals)).collect();
        let line = self.line_of(self.node).and_then(|line| Some(line.location.as_ref()?.line));
        Ok(ThreadAfterLine { process, view, frames, text: text.unwrap_or_default(), line })
    }

    fn look(&self, scene: &ThreadAfterLine<'_>) -> Result<Sight, SessionError> {
        let act = self.node.act;
        let (span, is_on_stack) = match act.action {
            LastAction::Branch { is_taken } => {
                return Ok(Sight::Clear(StepEffect::Branch { is_taken }));
            }
            LastAction::Call => return Ok(Sight::NoStep),
            LastAction::Store { span, is_on_stack } => (span, is_on_stack),
            LastAction::Set(part) => {
                if let Some(named) = part.slot().and_then(|it| scene.name_register(it)) {
                    return Ok(Sight::Clear(set(scene.describe_whole(named))));
                }
                let bits =
                    part.slot().and_then(|slot| scene.view.registers().get(slot.register()?));
                let bytes = bits.into_iter().flat_map(u128::to_le_bytes).skip(part.offset as usize);
                return Ok(Sight::Unclear(bytes.take(part.length as usize).collect()));
            }
        };
        let named = scene.name_memory(span);
        let is_kept =
            named.as_ref().is_some_and(|it| !it.is_parameter || !is_opening(scene, act.position));
        let is_temporary =
            is_on_stack && !act.loads || is_near_stack(span, &scene.view) && self.has_sources;
        Ok(match named.or_else(|| self.subject_at(span)) {
            _ if is_temporary && !act.computes && !is_kept => Sight::NoStep,
            Some(named) if named.value.bits(&scene.view).is_some() => {
                Sight::Clear(set(scene.describe(named, span)))
            }
            _ => Sight::Unclear(scene.process.read(span)?),
        })
    }

    fn subject_at(&self, span: Span) -> Option<Named> {
        let is_there = |value: &Value| value.memory().is_some_and(|it| span_of(&it) == span);
        let value = self.subject.value.clone().filter(is_there)?;
        Some(Named { name: ValuePath::written(&self.subject.name), value, is_parameter: false })
    }

    /// The number that was asked about, if that is what the step made.
    fn made_subject(&self, bytes: &[u8]) -> Option<StepEffect> {
        let number = self.subject.number.as_ref().filter(|_| self.is_leading)?;
        Some(StepEffect::Gave {
            value: self.subject.text.clone().filter(|_| bytes.starts_with(number))?,
        })
    }

    /// Selects the frame of the step's line, just after the step.
    fn select_frame(&self, session: &mut Session, after: Position) -> Result<bool, SessionError> {
        session.seek_near(after)?;
        session.select_thread(self.node.act.thread)?;
        session.select_own_frame()
    }

    fn named_at_end_of_line(
        &self,
        session: &mut Session,
        after: Position,
        text: Option<&str>,
        bytes: &[u8],
    ) -> Result<Option<StepEffect>, SessionError> {
        if !self.select_frame(session, after)? {
            return Ok(None);
        }
        let call = session.frame()?.cfa;
        let has_run =
            session.step(session::Step::Over, Direction::Forward, &Stops::default())?.reason
                == StopReason::Stepped;
        // A line that ends the process has made all that it will.
        if !has_run && session.snapshot().thread(self.node.act.thread).is_err() {
            return Ok(None);
        }
        let scene = self.scene(session, text)?;
        let named = match self.node.act.action {
            LastAction::Store { span, .. } if scene.process.read(span)? == bytes => scene
                .name_memory(span)
                .or_else(|| self.subject_at(span))
                .map(|it| scene.describe(it, span)),
            _ => None,
        };
        let is_in_call = scene.frames.first().is_some_and(|(frame, _)| frame.cfa == call);
        let declared = || {
            let named = scene.name_declared(bytes).filter(|_| has_run && is_in_call)?;
            Some(scene.describe_whole(named))
        };
        Ok(named.or_else(declared).filter(|it| !it.has_unreadable_part).map(set))
    }

    /// The function's result, if what the step made was next used once the function had returned.
    fn returned(
        &self,
        session: &mut Session,
        after: Position,
        bytes: &[u8],
    ) -> Result<Option<StepEffect>, SessionError> {
        let (nodes, mut last) = (&self.walk.graph.nodes, self.node);
        let function = |node| self.line_of(node).map(|line| &line.function);
        while last.parent != ROOT && last.link == Dependence::Value {
            let user = &nodes[last.parent as usize];
            let text = self.line_of(user).map(|line| self.text_of(session, line)).transpose()?;
            match function(user) == function(last)
                && text.flatten().is_some_and(|it| is_punctuation(&it))
            {
                true => last = user,
                false => break,
            }
        }
        let is_in_result = matches!(last.act.action, LastAction::Set(part) if part.slot().is_some_and(|it| RESULTS.contains(&it)));
        let is_stored = matches!(last.act.action, LastAction::Store { .. });
        if !is_in_result && !is_stored || !self.select_frame(session, after)? {
            return Ok(None);
        }
        let frame = session.frame()?;
        let used = nodes[last.parent as usize].act.position;
        let marks = Vec::from_iter(
            (used.image == after.image && used > session.position()).then_some(used),
        );
        if frame.inlined {
            return Ok(None);
        }
        let reason = session
            .step(session::Step::Out, Direction::Forward, &Stops { marks, ..Stops::default() })?
            .reason;
        let (view, mut now) = (session.view()?, session.frame()?);
        // It may have been used by the very instruction after the call, or asked about at the `ret`.
        if reason != StopReason::Stepped
            && frame.return_address == Some(now.pc)
            && now.cfa > frame.cfa
        {
            now.point.returned_from = Some(frame.point.address);
        } else if reason != StopReason::Stepped && now.cfa != frame.cfa {
            return Ok(None);
        }
        let Ok(value) = view.evaluate(&now, "$return") else { return Ok(None) };
        let is_result = match last.act.action {
            LastAction::Store { span, .. } => {
                value.memory().is_some_and(|it| span_of(&it).overlaps(span))
            }
            _ => begins_alike(&value, &view, bytes).unwrap_or(true),
        };
        Ok((is_result && value.fault().is_none()).then(|| StepEffect::Returned {
            value: value.text(view.program(), &view, &Format::brief()),
            type_name: value.type_name().to_owned(),
        }))
    }
}

fn set(DescribedValue { name, path, value, .. }: DescribedValue) -> StepEffect {
    StepEffect::Set { name, path, value }
}

fn is_pointer(session: &Session, bytes: &[u8]) -> bool {
    let address = bytes.try_into().map(|bytes| Address(u64::from_le_bytes(bytes)));
    address.is_ok_and(|it| session.snapshot().read(Span::new(it, 1)).is_ok_and(|it| !it.is_empty()))
}

fn is_near_stack(span: Span, view: &ThreadView<'_>) -> bool {
    const RED_ZONE: u64 = 128;
    const FEW_FRAMES: u64 = 64 << 10;
    let top = Address(view.registers().general[usize::from(RegisterSlot::RSP.0)]);
    Span::new(top - RED_ZONE, FEW_FRAMES).contains(span.start)
}

/// Whether a position is in its function's prologue.
fn is_opening(scene: &ThreadAfterLine<'_>, position: Position) -> bool {
    let (program, address) = (scene.view.program(), position.pc);
    let code = program.frame_code_at(address);
    let entry = code.last().and_then(|ranges| ranges.first()).map(|range| range.start);
    entry.is_some_and(|entry| address < program.after_prologue(entry))
}
