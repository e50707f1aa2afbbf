//! What the instruction before a conditional branch compared. This shows the result of a call or a
//! macro, which no variable holds, and needs no debug info.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind,
};
use ttd_replayer::session::{Session, ThreadView};
use ttd_symbols::{Target, TargetRegister};
use ttd_trace_format::{Address, Position};

use super::reading::ADDRESSES;
use super::replays::try_seek;
use crate::Error;

/// `3 with 5`. `None` if no plain comparison comes before the position.
pub fn before(session: &mut Session, branch: Position) -> Result<Option<String>, Error> {
    session.seek_near(Position { pc: Address(0), ..branch })?;
    let Some((test, jump)) = instructions(session, branch.pc) else { return Ok(None) };
    if !try_seek(session, Position { pc: Address(test.ip()), ..branch })? {
        return Ok(None);
    }
    let view = session.view()?;
    let (Some((left, bytes)), Some((right, _))) =
        (operand(&view, &test, 0), operand(&view, &test, 1))
    else {
        return Ok(None);
    };
    use ConditionCode::{a, ae, b, be};
    let (spare, is_unsigned) =
        (64 - 8 * bytes.min(8), matches!(jump.condition_code(), a | ae | b | be));
    let integer = |bits: u64| match is_unsigned || bytes == 1 {
        _ if bytes == 8 && ADDRESSES.contains(&bits) => format!("{bits:#x}"),
        true => (bits << spare >> spare).to_string(),
        false => ((bits << spare) as i64 >> spare).to_string(),
    };
    let [left, right] = match test.mnemonic() {
        Mnemonic::Cmp | Mnemonic::Sub => [left, right].map(integer),
        Mnemonic::Test | Mnemonic::And => [left & right, 0].map(integer),
        Mnemonic::Comisd | Mnemonic::Ucomisd => {
            [left, right].map(|it| f64::from_bits(it).to_string())
        }
        Mnemonic::Comiss | Mnemonic::Ucomiss => {
            [left, right].map(|it| f32::from_bits(it as u32).to_string())
        }
        _ => return Ok(None),
    };
    Ok(Some(format!("{left} with {right}")))
}

/// The last instruction to set the flags before a branch, and the branch.
fn instructions(session: &Session, branch: Address) -> Option<(Instruction, Instruction)> {
    let loaded = session.snapshot().binary_at(branch)?;
    let start = loaded.binary.function_around(loaded.to_file(branch))?.start;
    let bytes = loaded.binary.portable_module()?.bytes_at(start)?;
    let mut test = None;
    for instruction in Decoder::with_ip(64, bytes, loaded.to_runtime(start).0, DecoderOptions::NONE)
    {
        let flow = instruction.flow_control();
        if instruction.ip() >= branch.0 {
            let is_branch = instruction.ip() == branch.0 && flow == FlowControl::ConditionalBranch;
            return test.zip(is_branch.then_some(instruction));
        } else if flow != FlowControl::Next {
            test = None;
        } else if instruction.rflags_modified() != 0 {
            test = Some(instruction);
        }
    }
    None
}

/// Its low 64 bits, and its size in bytes.
fn operand(view: &ThreadView<'_>, instruction: &Instruction, index: u32) -> Option<(u64, usize)> {
    let register = |register: iced_x86::Register| {
        use iced_x86::Register::{AH, BH, FS, GS};
        let known = match register {
            FS => TargetRegister::FsBase,
            GS => TargetRegister::GsBase,
            _ if register.is_segment_register() => return Some(0),
            _ if register.is_xmm() => TargetRegister::Xmm(register.number() as u8),
            _ if register.is_gpr() => {
                TargetRegister::General(register.full_register().number() as u8)
            }
            _ => return None,
        };
        Some((view.register(known)? >> if (AH..=BH).contains(&register) { 8 } else { 0 }) as u64)
    };
    match instruction.op_kind(index) {
        OpKind::Register => {
            let name = instruction.op_register(index);
            Some((register(name)?, name.size()))
        }
        OpKind::Memory => {
            let address = instruction.virtual_address(index, 0, |name, _, _| register(name))?;
            let (mut bytes, size) = ([0; 8], instruction.memory_size().size().clamp(1, 8));
            view.read(Address(address), &mut bytes[..size])
                .then(|| (u64::from_le_bytes(bytes), size))
        }
        _ => Some((instruction.try_immediate(index).ok()?, 8)),
    }
}
