//! Turns a question into the first things that a walk wants.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic};
use ttd_replayer::session::{Failure, Session, SessionError};
use ttd_replayer::transcript::{Flow, Noted, flow_of};
use ttd_symbols::{Format, Frame, Read, Register, Value};
use ttd_trace_format::{Address, EventKind, SignalCause, Span, Stream, Verdict};

use super::demand::Demand;
use super::naming::raw_text;
use super::walk::Walk;
use super::{Budget, Link, output};
use crate::dataflow::{DataFlow, Holder, Part, Slot};

/// The most bytes of one value, or of a run's output, that are asked about.
const LONGEST_SUBJECT: u64 = 1 << 20;

/// It is asked at a session's cursor, in the selected thread and frame.
#[derive(Clone, Debug)]
pub enum Question {
    Expression(String),
    Memory(Span),
    Register(Register),
    /// What led here. With the failure that [`Session::visit`] found, also the value that is to
    /// blame for it: a divisor, an address or an exit status.
    Arrival(Option<Failure>),
}

/// What is asked about, in words.
#[derive(Default)]
pub struct Subject {
    pub name: String,
    pub text: Option<String>,
    /// For an expression.
    pub value: Option<Value>,
}

fn subject(name: impl Into<String>, text: impl Into<String>) -> Subject {
    Subject { name: name.into(), text: Some(text.into()), value: None }
}

/// A walk that wants what a question asks. It may move the cursor, to where the walk begins.
pub fn begin(
    session: &mut Session,
    question: &Question,
    budget: Budget,
) -> Result<(Walk, Subject), SessionError> {
    let (thread, frame) = (session.view()?.state.id, session.frame()?);
    let (asked_at, pc) = (session.position(), session.view()?.registers().pc);
    let mut walk = Walk::new(session, budget);
    walk.switch_to(thread);
    let line = walk.line_at(pc, session.snapshot());
    let subject = match question {
        Question::Expression(text) => walk.want_expression(session, &frame, text)?,
        Question::Memory(span) => {
            let span = Span::new(span.start, span.length.min(LONGEST_SUBJECT));
            let bytes = session.snapshot().read(span)?;
            walk.memory.add(span, Demand::default());
            subject(
                format!("the memory at {}", span.start),
                raw_text(&bytes, false, session.snapshot()),
            )
        }
        Question::Register(register) => {
            walk.want_read(&Read::Register(*register), &frame, None, Link::Value);
            let bits = session.view()?.registers().get(*register);
            subject("the register", format!("{:#x}", bits.unwrap_or(0)))
        }
        Question::Arrival(failure) => {
            if matches!(
                failure,
                Some(Failure::Exit(_) | Failure::ReturnFromMain(_) | Failure::Signal { .. })
            ) {
                session.seek(session.end())?;
                walk.begin_again(session.snapshot());
            }
            line.into_iter()
                .for_each(|line| _ = walk.graph.reach(line, Demand::default(), asked_at));
            walk.want_arrival(session, Demand { line, ..Demand::default() })?
        }
    };
    walk.switch_to(session.snapshot().running());
    Ok((walk, subject))
}

impl Walk {
    fn want_expression(
        &mut self,
        session: &Session,
        frame: &Frame,
        text: &str,
    ) -> Result<Subject, SessionError> {
        let view = session.view()?;
        let program = view.program();
        let mut reads = program.evaluate_with_reads(&view, frame, text);
        let reads = reads.as_mut().map_err(|error| SessionError::Expression {
            text: text.into(),
            error: error.clone(),
        })?;
        if let Some(fault) = reads.value.fault().or(reads.value.bits(&view).and_then(Result::err)) {
            return Err(SessionError::NotFound(format!(
                "`{text}` has no value at {} ({fault}); ask at another moment, or about what it is made from",
                session.position()
            )));
        }
        let shown = reads.value.text(program, &view, &Format::brief());
        // Text in an array ends at its first zero, and what lies beyond is left over from before.
        if let Some(array) = reads
            .value
            .memory()
            .filter(|_| reads.value.type_name().ends_with(']') && shown.starts_with('"'))
        {
            let bytes = session.snapshot().read(span_of(&array))?;
            if let Some(length) = bytes.iter().position(|&byte| byte == 0) {
                reads.contents = vec![Read::Memory(
                    array.start..ttd_symbols::RuntimeAddress(array.start.0 + length.max(1) as u64),
                )];
            }
        }
        let size = reads.size.filter(|_| reads.contents.len() == 1);
        reads.contents.iter().for_each(|read| self.want_read(read, frame, size, Link::Value));
        reads.address.iter().for_each(|read| self.want_read(read, frame, None, Link::Index));
        Ok(Subject { value: Some(reads.value.clone()), ..subject(text, shown) })
    }

    fn want_read(&mut self, read: &Read, frame: &Frame, size: Option<u64>, link: Link) {
        let demand = Demand::default().through(link);
        let register = match read {
            Read::Memory(range) => return self.memory.add(span_of(range), demand),
            Read::Register(register) | Read::OnEntry(register) => *register,
        };
        let (slot, offset, length) = match register {
            Register::General(number) if Slot(number) != Slot::RSP => {
                (Slot(number % 16), 0, size.unwrap_or(8).min(8))
            }
            Register::Xmm(number) => (Slot::vector(number), 0, size.unwrap_or(16).min(16)),
            Register::St(number) => (Slot::X87, u32::from(number % 8), 1),
            Register::Flags => (Slot::FLAGS, 0, 6),
            _ => return,
        };
        // A frame that is in a call has its registers as they were when it made that.
        let depth = frame.cfa.and_then(|cfa| self.thread.depth_of(Address(cfa.0) - 8));
        let depth =
            depth.map(|depth| depth.saturating_sub(matches!(read, Read::OnEntry(_)).into()));
        match depth.and_then(|depth| self.thread.callers.get_mut(depth)) {
            Some(caller) => caller
                .held
                .extend((offset..offset + length as u32).map(|byte| (slot, byte, demand))),
            None => self.thread.registers.add(slot, offset, length as u32, demand),
        }
    }

    fn want_arrival(&mut self, session: &Session, demand: Demand) -> Result<Subject, SessionError> {
        let process = session.snapshot();
        let is_at_end = session.position() == session.end() && self.running == process.running();
        let last = session.last_event().map(|event| event.kind).filter(|_| is_at_end);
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
    fn want_exit(&mut self, session: &Session, status: u8) -> Result<Subject, SessionError> {
        let recording = session.recording();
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
                return Ok(Subject { name: "the output".into(), ..Subject::default() });
            }
        }
        self.thread.registers.add(Slot::RDI, 0, 1, Demand::default());
        Ok(subject("the exit status", status.to_string()))
    }

    /// Wants the operand that made the instruction at the end fault.
    fn want_fault(
        &mut self,
        session: &Session,
        signal: i32,
        address: Address,
        demand: Demand,
    ) -> Result<Option<Subject>, SessionError> {
        let (process, registers) = (session.snapshot(), session.view()?.registers().clone());
        let bytes = process.read(Span::new(registers.pc, 15))?;
        let instruction =
            Decoder::with_ip(64, &bytes, registers.pc.0, DecoderOptions::NONE).decode();
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        let data = DataFlow::of(&instruction, info, &Noted::default());
        let value_of = |register: iced_x86::Register, _, _| match register {
            iced_x86::Register::FS => Some(registers.fs_base.0),
            _ if register.is_gpr() => Some(registers.general[register.full_register().number()]),
            _ => Some(0),
        };
        let spans: Vec<Span> = (info.used_memory().iter())
            .map(|used| {
                Span::new(
                    Address(used.virtual_address(0, value_of).unwrap_or(0)),
                    used.memory_size().size() as u64,
                )
            })
            .collect();
        let contents = |part: Part| match part.holder {
            Holder::Memory(access) => process.read(spans[usize::from(access)]).unwrap_or_default(),
            Holder::Register(slot) => {
                (registers.general[usize::from(slot.0 % 16)].to_le_bytes().into_iter())
                    .skip(part.offset as usize)
                    .take(part.length as usize)
                    .collect()
            }
        };
        let addressing = |index: usize| data.accesses[index].registers.iter().copied();
        let all_addressing = || (0..spans.len()).flat_map(addressing);
        let is_branch =
            matches!(flow_of(&instruction), Flow::Return | Flow::IndirectCall | Flow::IndirectJump);
        let target = data
            .deciders
            .first()
            .filter(|&&part| is_branch && address == Address(0) && contents(part).len() == 8);
        let (subject, values, indexes): (_, Vec<Part>, Vec<Part>) =
            match (signal, instruction.mnemonic(), target) {
                (libc::SIGFPE, Mnemonic::Div | Mnemonic::Idiv, _) => {
                    let in_memory = Part { holder: Holder::Memory(0), offset: 0, length: 8 };
                    let divisor = Part::of(instruction.op0_register()).unwrap_or(in_memory);
                    let bytes = contents(divisor);
                    let overflows = bytes.iter().any(|&byte| byte != 0);
                    let dividend = overflows.then(|| Slot::RAX.part(0, bytes.len() as u32));
                    let subject = subject("the divisor", raw_text(&bytes, false, process));
                    (
                        subject,
                        [divisor].into_iter().chain(dividend).collect(),
                        all_addressing().collect(),
                    )
                }
                (libc::SIGSEGV, _, Some(&target)) => {
                    let bits = contents(target).try_into().map_or(0, u64::from_le_bytes);
                    (
                        subject("the address jumped to", format!("{bits:#x}")),
                        vec![target],
                        all_addressing().collect(),
                    )
                }
                (libc::SIGSEGV | libc::SIGBUS, ..) if !spans.is_empty() => {
                    let is_unreadable = |span: &Span| {
                        process.read(Span::new(span.start, 1)).is_ok_and(|bytes| bytes.is_empty())
                    };
                    let faulted = spans.iter().position(|span| span.contains(address));
                    let faulted = faulted.or(spans.iter().position(is_unreadable)).unwrap_or(0);
                    (
                        subject("the address", spans[faulted].start.to_string()),
                        addressing(faulted).collect(),
                        Vec::new(),
                    )
                }
                _ => return Ok(None),
            };
        let linked = |link| move |part| (part, demand.through(link));
        for (part, demand) in values
            .into_iter()
            .map(linked(Link::Value))
            .chain(indexes.into_iter().map(linked(Link::Index)))
        {
            match part.holder {
                Holder::Memory(access) => self.memory.add(spans[usize::from(access)], demand),
                Holder::Register(slot) => {
                    self.thread.registers.add(slot, part.offset, part.length, demand)
                }
            }
        }
        Ok(Some(subject))
    }
}

pub fn span_of(range: &std::ops::Range<ttd_symbols::RuntimeAddress>) -> Span {
    Span::new(
        Address(range.start.0),
        range.end.0.saturating_sub(range.start.0).min(LONGEST_SUBJECT),
    )
}
