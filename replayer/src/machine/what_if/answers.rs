//! Serves a what-if run from the record. A call gets the answer of the first unused one that asked
//! the same, with its results moved to wherever the buffers now are.

use rustc_hash::{FxHashMap, FxHashSet};
use syscalls::Sysno;
use ttd_engine::Stop;
use ttd_syscalls::{Argument, Signature};
use ttd_trace_format::{Address, Effect, EventKind, InputKind, PAGE_SIZE, Register, Role, Span};

use super::record::{Answer, Topic};
use super::{Next, WhatIf, inconclusive};
use crate::machine::Machine;

/// How many answers one question looks through.
const MOST_CONSIDERED: usize = 4096;

/// For each topic, the first answer that is not used, and the used ones after that.
#[derive(Default)]
pub(super) struct UsedAnswers(FxHashMap<Topic, (usize, FxHashSet<usize>)>);

/// These only ask, so an answer that was given before or has been used is still good.
#[rustfmt::skip]
fn is_repeatable(call: Sysno) -> bool {
    use Sysno::*;
    matches!(
        call,
        getuid | geteuid | getgid | getegid | getppid | getpgrp | getgroups | uname | sysinfo
            | getcwd | prlimit64 | getrlimit | getrusage | times | sched_getaffinity | getcpu
            | clock_getres | stat | lstat | newfstatat | statx | statfs | access | faccessat
            | faccessat2 | readlink | readlinkat | rseq | prctl | membarrier
    )
}

impl<'a> WhatIf<'a> {
    /// The first from after the intervention that fits and has not been taken.
    pub(super) fn take_answer(
        &mut self,
        topic: Topic,
        fits: impl Fn(&Machine, &Answer) -> bool,
    ) -> Option<&'a Answer> {
        let (answers, began) = (self.record.answers(topic), self.state.began);
        let start = || (answers.partition_point(|it| it.event.tick < began), FxHashSet::default());
        let (first, used) = self.state.used_answers.0.entry(topic).or_insert_with(start);
        let mut unused =
            (*first..answers.len()).take(MOST_CONSIDERED).filter(|it| !used.contains(it));
        let index = unused.find(|&index| fits(self.machine, &answers[index]))?;
        used.insert(index);
        while used.remove(first) {
            *first += 1;
        }
        answers.get(index)
    }

    /// The latest that fits, of those from before the intervention and those that have been taken.
    pub(super) fn repeat_answer(
        &self,
        topic: Topic,
        fits: impl Fn(&Machine, &Answer) -> bool,
    ) -> Option<&'a Answer> {
        let answers = self.record.answers(topic);
        let end = match self.state.used_answers.0.get(&topic) {
            Some((first, used)) => used.iter().map(|index| index + 1).fold(*first, usize::max),
            None => answers.partition_point(|it| it.event.tick < self.state.began),
        };
        answers[..end].iter().rev().take(MOST_CONSIDERED).find(|it| fits(self.machine, it))
    }

    /// Gives a page of a large file what the recorded run found when it touched it. False if the
    /// address is not in such a page.
    pub(super) fn open_recorded_page(&mut self, address: Address) -> Next<bool> {
        let found = self.machine.engine.space.mappings.at(address);
        if found.is_none_or(|(_, mapping)| mapping.protection.readable()) {
            return Ok(false);
        }
        let page = Span::new(address.page_start(), PAGE_SIZE);
        let opened = |effect: &Effect<'_>| match *effect {
            Effect::Protect { span, protection }
                if span.overlaps(page) && protection.readable() =>
            {
                Some(Effect::Protect { span: page, protection })
            }
            _ => None,
        };
        let answers = self.record.answers(Topic::Memory);
        let later = &answers[answers.partition_point(|it| it.event.tick < self.state.began)..];
        let mut all_effects = later.iter().map(Answer::effects);
        let Some(effects) =
            all_effects.find(|effects| effects.iter().any(|it| opened(it).is_some()))
        else {
            // Just below the stack pointer, it is the guard of a stack that has overflowed.
            let is_stack_guard =
                self.machine.cpu.stack_pointer().0.abs_diff(address.0) < 16 * PAGE_SIZE;
            return match is_stack_guard || found.is_some_and(|it| it.1.role == Role::Stack) {
                true => Ok(false),
                false => Err(inconclusive("a page that the recorded run did not touch")),
            };
        };
        let effects = effects.iter().filter_map(|effect| match *effect {
            Effect::Write { address, bytes } => {
                let part = Span::new(address, bytes.len() as u64).intersection(page);
                let bytes = bytes.get(part.start.0.checked_sub(address.0)? as usize..)?;
                let bytes = &bytes[..part.length as usize];
                (!bytes.is_empty()).then_some(Effect::Write { address: part.start, bytes })
            }
            _ => opened(effect),
        });
        self.happen(EventKind::MemoryChanged, &Vec::from_iter(effects)).map(|()| true)
    }

    pub(super) fn read_input(&mut self, kind: InputKind) -> Next {
        use InputKind::*;
        let (pc, registers) = (self.machine.cpu.pc, self.machine.cpu.digest());
        let topic = Topic::of_input(kind);
        let is_here = |_: &Machine, answer: &Answer| answer.event.pc == pc;
        let asks_the_same =
            |_: &Machine, it: &Answer| (it.event.pc, it.event.registers) == (pc, registers);
        let answer = match kind {
            Iret | Transcendental => None,
            Descriptor => self.take_answer(topic, asks_the_same),
            _ => {
                self.take_answer(topic, asks_the_same).or_else(|| self.take_answer(topic, is_here))
            }
        };
        if let Some(answer) = answer {
            return self.happen_and_resume(
                answer.event.kind,
                &answer.effects(),
                answer.event.resume,
            );
        }
        // This processor's own answer is as good as the recorded one's would have been.
        let (before, mut after) = (&self.machine.cpu, self.machine.cpu.clone());
        if matches!(kind, Iret | Descriptor)
            || self.machine.engine.sample(&mut after) != Stop::Stepped
        {
            return Err(inconclusive("the result of a special instruction"));
        }
        let changed =
            (0..).zip(after.general).filter(|&(n, value)| before.general[usize::from(n)] != value);
        let values =
            changed.map(|(n, value)| (Register(n), value)).chain([(Register::FLAGS, after.flags)]);
        let mut effects =
            Vec::from_iter(values.map(|(register, value)| Effect::SetRegister { register, value }));
        effects.extend((kind == Transcendental).then(|| after.legacy.x87_effect()));
        self.happen_and_resume(EventKind::Input(kind), &effects, after.pc)
    }

    /// Returns the answer that it gave.
    pub(super) fn answer_as_recorded(&mut self, call: Sysno) -> Next<Option<&'a Answer>> {
        let now = self.machine.cpu.syscall_arguments();
        let Some(signature) = Signature::of(call, &now) else { return Ok(None) };
        let fits = |machine: &Machine, answer: &Answer| {
            answer.call().is_some_and(|(then, _)| {
                asks_the_same(machine, signature.arguments(), now, then, answer)
            })
        };
        let topic = Topic::Call(call.id() as u32);
        let answer = self.take_answer(topic, fits);
        let repeated = || self.repeat_answer(topic, fits).filter(|_| is_repeatable(call));
        let Some((answer, (then, result))) =
            answer.or_else(repeated).and_then(|it| Some((it, it.call()?)))
        else {
            return Ok(None);
        };
        let moved = |address: Address| {
            let buffers = then.into_iter().zip(now).filter(|it| it.0 <= address.0);
            let (old, new) = buffers.max().unwrap_or_default();
            Address(new) + (address - Address(old))
        };
        let effects = answer.effects().into_iter().map(|effect| match effect {
            Effect::Write { address, bytes } => Effect::Write { address: moved(address), bytes },
            Effect::Random { span } => {
                Effect::Random { span: Span::new(moved(span.start), span.length) }
            }
            other => other,
        });
        self.finish_call(result, &Vec::from_iter(effects)).map(|()| Some(answer))
    }
}

/// Numbers and names must be equal. A pointer may differ, if all that the call wrote starts at one
/// of its pointers, and so can be moved.
fn asks_the_same(
    machine: &Machine,
    kinds: &[Argument],
    now: [u64; 6],
    then: [u64; 6],
    answer: &Answer,
) -> bool {
    use Argument::*;
    let (mappings, taken) = (&machine.engine.space.mappings, kinds.len());
    let is_alike = |(kind, (now, then)): (&Argument, (u64, u64))| match kind {
        Int | Mode | Signal | Descriptor => now as u32 == then as u32,
        Long | Hex => now == then,
        _ => (now == 0) == (then == 0),
    };
    if !kinds.iter().zip(now.into_iter().zip(then)).all(is_alike) {
        return false;
    }
    let effects = answer.effects();
    let is_mapped_here = |span: Span| {
        effects.iter().any(|it| matches!(it, Effect::Map { span: mapped, .. } if mapped.intersection(span) == span))
    };
    effects.iter().all(|effect| match *effect {
        Effect::Argument { index, text } => now.get(usize::from(index)).is_some_and(|at| {
            let given = machine.read(Span::new(Address(*at), text.len() as u64 + 1));
            given.strip_suffix(&[0]) == Some(text)
        }),
        Effect::Write { address, .. } => then.contains(&address.0) || now[..taken] == then[..taken],
        Effect::Map { span, .. } => span.start.0 == now[0] || mappings.gaps(span) == [span],
        // A large file is mapped, and then closed until it is touched.
        Effect::Protect { span, .. } => is_mapped_here(span),
        Effect::Reads { .. } | Effect::Random { .. } => true,
        _ => false,
    })
}
