//! Turns a question into the first things that a walk wants.

use ttd_replayer::session::{Failure, Missing, Session, SessionError};
use ttd_symbols::{Format, Frame, Read, TargetRegister, Value};
use ttd_trace_format::{EventKind, SignalCause, Span, Stream, Verdict};

use super::demand::Demand;
use super::naming::quoted;
use super::walk::BackwardWalk;
use super::{Budget, Dependence, OutputOfRun, comparison, output};
use crate::dataflow::instructions::RegisterSlot;

/// The most bytes of one value, or of a run's output, that are asked about.
const LONGEST_SUBJECT: u64 = 1 << 20;

/// It is asked at a session's cursor, in the selected thread and frame.
#[derive(Clone, Debug)]
pub enum SliceQuestion {
    Expression(String),
    Memory(Span),
    Register(TargetRegister),
    /// What led here. With the failure that [`Session::visit`] found, also the value that is to
    /// blame for it: a divisor, an address, an exit status or the actual value of an assertion.
    Arrival(Option<Failure>),
}

/// What is asked about, in words.
#[derive(Default)]
pub struct AskedValue {
    pub name: String,
    pub text: Option<String>,
    /// Its bytes, if it is a number.
    pub number: Option<Vec<u8>>,
    /// For an expression.
    pub value: Option<Value>,
    pub function: Option<String>,
}

pub fn subject(name: impl Into<String>, text: impl Into<String>) -> AskedValue {
    AskedValue { name: name.into(), text: Some(text.into()), ..AskedValue::default() }
}

/// A walk that wants what a question asks. It may move the cursor, to where the walk begins.
pub fn begin(
    session: &mut Session,
    question: &SliceQuestion,
    budget: Budget,
) -> Result<(BackwardWalk, AskedValue), SessionError> {
    if let SliceQuestion::Arrival(Some(failure)) = question
        && let Some(begun) = comparison::begin(session, failure, budget)?
    {
        return Ok(begun);
    }
    let (walk, mut subjects) = begin_with(session, std::slice::from_ref(question), budget)?;
    Ok((walk, subjects.pop().unwrap_or_default()))
}

/// One walk for several questions at the same moment.
pub fn begin_with(
    session: &mut Session,
    questions: &[SliceQuestion],
    budget: Budget,
) -> Result<(BackwardWalk, Vec<AskedValue>), SessionError> {
    let (thread, frame) = (session.view()?.state.id, session.frame()?);
    let (asked_at, pc) = (session.position(), session.view()?.registers().pc);
    let mut walk = BackwardWalk::new(session, budget);
    walk.switch_to(thread);
    let line = walk.line_at(pc, session.snapshot());
    let mut subjects = Vec::new();
    for question in questions {
        subjects.push(match question {
            SliceQuestion::Expression(text) => walk.want_expression(session, &frame, text)?,
            SliceQuestion::Memory(span) => {
                let span = Span::new(span.start, span.length.min(LONGEST_SUBJECT));
                let bytes = session.snapshot().read(span)?;
                walk.memory.add(span, Demand::default());
                subject(format!("the memory at {}", span.start), quoted(&bytes))
            }
            SliceQuestion::Register(register) => {
                walk.want_read(&Read::Register(*register), &frame, None, Dependence::Value);
                let bits = session.view()?.registers().get(*register);
                subject("the register", format!("{:#x}", bits.unwrap_or(0)))
            }
            SliceQuestion::Arrival(failure) => {
                let decided_at = match failure {
                    Some(Failure::Signal { position, .. }) => Some(*position),
                    Some(Failure::Test(assertion)) => Some(assertion.reported_at),
                    Some(Failure::Exit(_) | Failure::ReturnFromMain(_)) => Some(session.end()),
                    _ => None,
                };
                if let Some(position) = decided_at {
                    session.seek(position)?;
                    walk.begin_again(session.snapshot());
                }
                line.into_iter()
                    .for_each(|line| _ = walk.graph.reach(line, Demand::default(), asked_at));
                let demand = Demand { line, ..Demand::default() };
                match failure {
                    Some(Failure::Test(assertion)) if let Some(flag) = assertion.outcome => {
                        walk.memory.add(flag, demand.through(Dependence::Control));
                        AskedValue::default()
                    }
                    _ => walk.want_arrival(session, demand)?,
                }
            }
        });
    }
    walk.switch_to(session.snapshot().running());
    Ok((walk, subjects))
}

impl BackwardWalk {
    fn want_expression(
        &mut self,
        session: &Session,
        frame: &Frame,
        text: &str,
    ) -> Result<AskedValue, SessionError> {
        let view = session.view()?;
        let program = view.program();
        let mut reads = program.evaluate_with_reads(&view, frame, text);
        let reads = reads.as_mut().map_err(|error| SessionError::Expression {
            text: text.into(),
            error: error.clone(),
        })?;
        if let Some(fault) = reads.value.fault().or(reads.value.bits(&view).and_then(Result::err)) {
            let (expression, position) = (text.into(), session.position());
            return Err(Missing::Value { expression, position, fault }.into());
        }
        let shown = reads.value.text(program, &view, &Format::brief());
        // An array of characters prints only up to its first zero. If it is text, what lies beyond
        // is left over from before.
        if let Some((mut array, is_text)) =
            reads.value.memory().zip(reads.value.characters_are_text())
        {
            let bytes = session.snapshot().read(span_of(&array))?;
            let length = bytes.iter().position(|&byte| byte == 0).filter(|_| is_text);
            array.end.0 = length.map_or(array.end.0, |length| array.start.0 + length.max(1) as u64);
            reads.contents = vec![Read::Memory(array)];
        }
        let size = reads.size.filter(|_| reads.contents.len() == 1);
        reads.contents.iter().for_each(|read| self.want_read(read, frame, size, Dependence::Value));
        reads.address.iter().for_each(|read| self.want_read(read, frame, None, Dependence::Index));
        let bits = reads.value.bits(&view).and_then(Result::ok).zip(reads.size);
        Ok(AskedValue {
            number: bits
                .map(|(bits, size)| bits.to_le_bytes().into_iter().take(size as usize).collect()),
            value: Some(reads.value.clone()),
            function: frame.function.clone(),
            ..subject(text, shown)
        })
    }

    fn want_read(&mut self, read: &Read, frame: &Frame, size: Option<u64>, link: Dependence) {
        let demand = Demand::default().through(link);
        let register = match read {
            Read::Memory(range) => return self.memory.add(span_of(range), demand),
            Read::Register(register) | Read::OnEntry(register) => *register,
        };
        let (slot, offset, length) = match register {
            TargetRegister::General(number) if RegisterSlot(number) != RegisterSlot::RSP => {
                (RegisterSlot(number % 16), 0, size.unwrap_or(8).min(8))
            }
            TargetRegister::Xmm(number) => {
                (RegisterSlot::vector(number), 0, size.unwrap_or(16).min(16))
            }
            TargetRegister::St(number) => (RegisterSlot::X87, u32::from(number % 8), 1),
            TargetRegister::Flags => (RegisterSlot::FLAGS, 0, 6),
            _ => return,
        };
        // A frame that is in a call has its registers as they were when it made that.
        let depth = frame.cfa.and_then(|cfa| self.thread.depth_of(cfa - 8));
        let depth =
            depth.map(|depth| depth.saturating_sub(matches!(read, Read::OnEntry(_)).into()));
        match depth.and_then(|depth| self.thread.callers.get_mut(depth)) {
            Some(caller) => caller
                .held
                .extend((offset..offset + length as u32).map(|byte| (slot, byte, demand))),
            None => self.thread.registers.add(slot, offset, length as u32, demand),
        }
    }

    fn want_arrival(
        &mut self,
        session: &Session,
        demand: Demand,
    ) -> Result<AskedValue, SessionError> {
        let process = session.snapshot();
        let is_running = self.running == process.running();
        let last = session.decisive_event()?.map(|event| event.kind).filter(|_| is_running);
        let pc = self.thread.next_pc;
        let blamed = match last {
            Some(EventKind::Syscall { number, arguments, .. })
                if [libc::SYS_exit, libc::SYS_exit_group].contains(&number.into()) =>
            {
                return self.want_exit(session, arguments[0] as u8);
            }
            Some(EventKind::Signal { cause: SignalCause::Fault, number, address, .. }) => {
                if i32::from(number) == libc::SIGSEGV && address == pc {
                    self.last_branch = Some(Demand::default());
                    return Ok(subject("the address jumped to", pc.to_string()));
                }
                self.want_fault(session, number.into(), address, demand)?
            }
            _ => None,
        };
        self.want_governor_at(pc, demand, process);
        Ok(blamed.unwrap_or_default())
    }

    /// A run that exits with 0 and yet failed was judged by its output.
    fn want_exit(&mut self, session: &Session, status: u8) -> Result<AskedValue, SessionError> {
        let recording = session.recording();
        if let Some(expected) = recording.expected_output()?
            && let Some(had) =
                OutputOfRun::read(recording, expected.len() as u64 + 64 * LONGEST_SUBJECT)?
            && let Some(offset) = had.first_wrong_offset(&expected)
            && let Some(write) =
                had.write_near(offset).filter(|it| it.0.image == session.start().image)
        {
            self.outputs.push(write);
            let name = format!("the first wrong byte of the output, at offset {offset}");
            return Ok(AskedValue { name, ..AskedValue::default() });
        }
        if status == 0 && recording.run().verdict() == Verdict::Fail {
            let pieces = output::pieces(recording, Stream::Output)?.into_iter().rev();
            let own = pieces.filter(|piece| piece.position.image == session.start().image);
            let mut left = LONGEST_SUBJECT;
            for (position, span) in own.filter_map(|piece| Some((piece.position, piece.span?))) {
                let length = span.length.min(left);
                self.outputs.extend(
                    (length > 0).then(|| (position, Span::new(span.end() - length, length))),
                );
                left -= length;
            }
            self.outputs.reverse();
            if !self.outputs.is_empty() {
                return Ok(AskedValue { name: "the output".into(), ..AskedValue::default() });
            }
        }
        self.thread.registers.add(RegisterSlot::RDI, 0, 1, Demand::default());
        Ok(AskedValue {
            number: Some(vec![status]),
            ..subject("the exit status", status.to_string())
        })
    }
}

pub fn span_of(range: &std::ops::Range<ttd_trace_format::Address>) -> Span {
    Span::new(range.start, range.end.0.saturating_sub(range.start.0).min(LONGEST_SUBJECT))
}
