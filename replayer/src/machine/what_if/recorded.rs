//! Serves a what-if run from the record. A call gets the answer of the first unused one that asked
//! the same, with its results moved to wherever the buffers now are.

use std::rc::Rc;

use syscalls::Sysno;
use ttd_syscalls::{Argument, Signature};
use ttd_trace_format::{
    Address, Archived, Effect, Event, EventKind, EventReader, Events, InputKind, PAGE_SIZE, Span,
};

use super::{Failure, Next, WhatIf, WhatIfEnding};
use crate::machine::Machine;

/// How far ahead of the flip the record is read, in chunks.
const MOST_CHUNKS: usize = 64;
/// How many unused answers one call looks through.
const MOST_CONSIDERED: usize = 4096;

struct Answer {
    event: Event,
    chunk: Rc<Archived<Events>>,
    /// Where its items begin.
    offset: usize,
}

/// Those not used yet, the latest first.
pub struct Answers(Vec<Answer>);

impl Answer {
    fn effects(&self) -> Result<Vec<Effect<'_>>, Failure> {
        let mut reader = EventReader::new(&self.chunk.items[self.offset..]);
        reader.next_event()?;
        Ok(reader.effects().to_vec())
    }
}

impl Answers {
    /// The script is still where the flip was.
    fn read(machine: &Machine) -> Result<Self, Failure> {
        let (flip, mut answers) = (machine.script.next_stop().0.tick, Vec::new());
        let later = machine.script.image.chunks.iter().filter(|it| it.summary.end_tick > flip);
        for chunk in later.filter(|chunk| chunk.summary.events > 0).take(MOST_CHUNKS) {
            let chunk = Rc::new(machine.trace.events(chunk)?);
            let mut offset = 0;
            while let (Some(event), _, rest) = EventReader::skim(&chunk.items[offset..])? {
                if event.tick >= flip {
                    answers.push(Answer { event, chunk: chunk.clone(), offset });
                }
                offset = chunk.items.len() - rest.len();
            }
        }
        answers.reverse();
        Ok(Self(answers))
    }
}

/// The answer to one of these can be given again, once the others have run out.
fn is_repeatable(call: Sysno) -> bool {
    use Sysno::*;
    matches!(call, clock_gettime | gettimeofday | time | getuid | geteuid | getgid | getegid)
}

impl WhatIf<'_> {
    fn take_answer(
        &mut self,
        mut fits: impl FnMut(&Machine, &Answer) -> Result<bool, Failure>,
    ) -> Result<Option<Answer>, Failure> {
        let answers = match &mut self.answers {
            Some(answers) => answers,
            unread => unread.insert(Answers::read(self.machine)?),
        };
        for index in (0..answers.0.len()).rev().take(MOST_CONSIDERED) {
            if fits(self.machine, &answers.0[index])? {
                return Ok(Some(answers.0.remove(index)));
            }
        }
        Ok(None)
    }

    /// Whether an address may be in a page of a large file that the run has not touched so far.
    pub(super) fn is_closed(&self, address: Address) -> bool {
        let found = self.machine.engine.space.mappings.at(address);
        found.is_some_and(|(_, mapping)| !mapping.protection.readable())
    }

    /// Gives a [closed](Self::is_closed) page what the recorded run found when it touched it.
    pub(super) fn open_page(&mut self, address: Address) -> Next {
        let page = Span::new(address.page_start(), PAGE_SIZE);
        let opens = |effect: &Effect<'_>| matches!(*effect, Effect::Protect { span, protection } if span.overlaps(page) && protection.readable());
        let answer = self.take_answer(|_, answer| {
            Ok(answer.event.kind == EventKind::MemoryChanged && answer.effects()?.iter().any(opens))
        })?;
        let answer = answer.ok_or_else(|| {
            WhatIfEnding::Inconclusive("a page that the recorded run did not touch".into())
        })?;
        for effect in answer.effects()? {
            match effect {
                Effect::Protect { protection, .. } if opens(&effect) => {
                    let effect = Effect::Protect { span: page, protection };
                    self.machine.change_layout(&effect, self.outside)?;
                }
                Effect::Write { address, bytes } if address.page_start() == page.start => {
                    self.machine.write(address, bytes)?;
                }
                _ => {}
            }
        }
        // It may hold other pages too.
        if let Some(Answers(answers)) = &mut self.answers {
            let place = answers.partition_point(|later| later.event.tick > answer.event.tick);
            answers.insert(place, answer);
        }
        Ok(())
    }

    pub(super) fn read_input(&mut self, kind: InputKind) -> Next {
        if kind == InputKind::Transcendental {
            // Its operand may not be the recorded one, and this processor's answer is near enough.
            let stop = self.machine.engine.sample(&mut self.machine.cpu);
            let faulted = || WhatIfEnding::Inconclusive("an x87 exception".into());
            return (stop == ttd_engine::Stop::Stepped).then_some(()).ok_or_else(faulted);
        }
        let (pc, registers) = (self.machine.cpu.pc, self.machine.cpu.digest());
        let takes_operands = matches!(kind, InputKind::Cpuid | InputKind::Descriptor);
        let answer = self.take_answer(|_, Answer { event, .. }| {
            let is_same = (event.kind, event.pc) == (EventKind::Input(kind), pc);
            Ok(is_same && (!takes_operands || event.registers == registers))
        })?;
        let answer = answer
            .filter(|_| kind != InputKind::Iret)
            .ok_or_else(|| WhatIfEnding::Inconclusive(format!("{kind:?}").to_lowercase()))?;
        for effect in answer.effects()? {
            match effect {
                Effect::SetRegister { register, value } => self.machine.cpu.set(register, value),
                Effect::Write { address, bytes } => self.machine.write(address, bytes)?,
                _ => {}
            }
        }
        self.machine.cpu.pc = answer.event.resume;
        Ok(())
    }

    pub(super) fn answer_as_recorded(
        &mut self,
        call: Sysno,
        arguments: [u64; 6],
    ) -> Result<Option<i64>, WhatIfEnding> {
        let Some(signature) = Signature::of(call, &arguments) else { return Ok(None) };
        let kinds = signature.arguments();
        let answer = self.take_answer(|machine, answer| match answer.event.kind {
            EventKind::Syscall { number, arguments: then, .. } if number == call.id() as u32 => {
                Ok(asks_the_same(machine, kinds, arguments, then, &answer.effects()?))
            }
            _ => Ok(false),
        })?;
        let Some(answer) = answer else { return Ok(None) };
        let EventKind::Syscall { arguments: then, result, .. } = answer.event.kind else {
            return Ok(None);
        };
        for effect in answer.effects()? {
            match effect {
                Effect::Write { address, bytes } => {
                    let buffers = then.into_iter().zip(arguments).filter(|it| it.0 <= address.0);
                    let (old, new) = buffers.max().unwrap_or_default();
                    self.machine.write(Address(new) + (address - Address(old)), bytes)?;
                }
                Effect::Map { .. } | Effect::Protect { .. } => {
                    self.machine.change_layout(&effect, self.outside)?
                }
                _ => {}
            }
        }
        if let Some(answers) = self.answers.as_mut().filter(|_| is_repeatable(call)) {
            answers.0.insert(0, answer);
        }
        Ok(Some(result))
    }
}

/// Numbers and names must be equal. A pointer may differ, if all that the call wrote starts at one
/// of its pointers, and so can be moved.
fn asks_the_same(
    machine: &Machine,
    kinds: &[Argument],
    now: [u64; 6],
    then: [u64; 6],
    effects: &[Effect<'_>],
) -> bool {
    use Argument::*;
    let (mappings, taken) = (&machine.engine.space.mappings, kinds.len());
    let is_alike = |(kind, (now, then)): (&Argument, (u64, u64))| match kind {
        Int | Mode | Signal | Descriptor => now as u32 == then as u32,
        Long | Hex => now == then,
        _ => (now == 0) == (then == 0),
    };
    kinds.iter().zip(now.into_iter().zip(then)).all(is_alike)
        && effects.iter().all(|effect| match *effect {
            Effect::Argument { index, text } => now.get(usize::from(index)).is_some_and(|at| {
                let given = machine.read(Span::new(Address(*at), text.len() as u64 + 1));
                given.strip_suffix(&[0]) == Some(text)
            }),
            Effect::Write { address, .. } => {
                then.contains(&address.0) || now[..taken] == then[..taken]
            }
            Effect::Map { span, .. } => span.start.0 == now[0] || mappings.gaps(span) == [span],
            // A large file is mapped, and then closed until it is touched.
            Effect::Protect { span, .. } => effects
                .iter()
                .any(|it| matches!(it, Effect::Map { span: mapped, .. } if *mapped == span)),
            Effect::Reads { .. } | Effect::Random { .. } => true,
            _ => false,
        })
}
