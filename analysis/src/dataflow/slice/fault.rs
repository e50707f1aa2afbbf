//! The operand that is to blame for a crash: a divisor, an address, or the target of a jump.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic};
use ttd_replayer::session::{Session, SessionError};
use ttd_replayer::transcript::{InstructionFlow, Noted, flow_of};
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use super::Dependence;
use super::demand::Demand;
use super::question::{AskedValue, subject};
use super::walk::BackwardWalk;
use crate::dataflow::instructions::{DataFlow, DataHolder, DataPart, RegisterSlot};

impl BackwardWalk {
    /// Wants the operand that made the instruction at the cursor fault.
    pub(super) fn want_fault(
        &mut self,
        session: &Session,
        signal: i32,
        address: Address,
        demand: Demand,
    ) -> Result<Option<AskedValue>, SessionError> {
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
        let contents = |part: DataPart| match part.holder {
            DataHolder::Memory(access) => {
                process.read(spans[usize::from(access)]).unwrap_or_default()
            }
            DataHolder::Register(slot) => {
                (registers.general[usize::from(slot.0 % 16)].to_le_bytes().into_iter())
                    .skip(part.offset as usize)
                    .take(part.length as usize)
                    .collect()
            }
        };
        let stack_pointer = registers.general[usize::from(RegisterSlot::RSP.0)];
        let addressing = |index: usize| data.accesses[index].registers.iter().copied();
        let all_addressing = || (0..spans.len()).flat_map(addressing);
        let is_branch = matches!(
            flow_of(&instruction),
            InstructionFlow::Return | InstructionFlow::IndirectCall | InstructionFlow::IndirectJump
        );
        let target = data
            .deciders
            .first()
            .filter(|&&part| is_branch && address == Address(0) && contents(part).len() == 8);
        let (subject, values, indexes): (_, Vec<DataPart>, Vec<DataPart>) =
            match (signal, instruction.mnemonic(), target) {
                (libc::SIGFPE, Mnemonic::Div | Mnemonic::Idiv, _) => {
                    let in_memory =
                        DataPart { holder: DataHolder::Memory(0), offset: 0, length: 8 };
                    let divisor = DataPart::of(instruction.op0_register()).unwrap_or(in_memory);
                    let bytes = contents(divisor);
                    let overflows = bytes.iter().any(|&byte| byte != 0);
                    let dividend = overflows.then(|| RegisterSlot::RAX.part(0, bytes.len() as u32));
                    let number = bytes.iter().rev().fold(0, |all, &it| all << 8 | u64::from(it));
                    let spare = 64 - 8 * bytes.len().clamp(1, 8);
                    let number = match instruction.mnemonic() {
                        Mnemonic::Idiv => ((number << spare) as i64 >> spare).to_string(),
                        _ => number.to_string(),
                    };
                    let subject =
                        AskedValue { number: Some(bytes), ..subject("the divisor", number) };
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
                // The stack has overflowed, and no value is to blame.
                (libc::SIGSEGV, ..) if address.0.abs_diff(stack_pointer) < PAGE_SIZE => {
                    return Ok(None);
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
            .map(linked(Dependence::Value))
            .chain(indexes.into_iter().map(linked(Dependence::Index)))
        {
            match part.holder {
                DataHolder::Memory(access) => self.memory.add(spans[usize::from(access)], demand),
                DataHolder::Register(slot) => {
                    self.thread.registers.add(slot, part.offset, part.length, demand)
                }
            }
        }
        Ok(Some(subject))
    }
}
