//! A block's translation as text: each guest instruction beside the code that is emitted for it.
//!
//! The real translator makes the code, but nothing is installed or run, so no [`crate::Engine`] is
//! needed. The caller supplies the disassembler, which keeps one out of this crate.

mod mode;
mod names;

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory};
use ttd_trace_format::Address;

pub use self::mode::TranslationMode;
use self::names::Names;
use crate::assembler::Assembler;
use crate::layout::{CODE, LITERALS, MARKS, STUBS};
use crate::space::Fetched;
use crate::translate::{self, Ordinary, Translation, TranslationPlacement, Translator};

/// The most guest code that one block covers.
pub const BLOCK_BYTES: usize = translate::BLOCK_BYTES;

/// The first stubs are those that all translations share.
const PLACEMENT: TranslationPlacement = TranslationPlacement {
    code: CODE,
    stubs: STUBS + 4096,
    first_exit: 0,
    literals: LITERALS,
    marks: MARKS,
};

pub struct GuestCode<'a> {
    pub address: Address,
    pub bytes: &'a [u8],
    /// Such code is compared with its source before it runs.
    pub is_writable: bool,
}

/// Gives the Intel syntax of one instruction at an address, with numbers above 9 as in `0x1f`.
pub type Disassemble<'a> = &'a dyn Fn(&[u8], Address) -> String;

/// Whether translations have extra instructions here, because the processor is QEMU's emulation.
pub fn has_qemu_workaround() -> bool {
    *translate::IS_EMULATED
}

/// The block at the start of `code`, in three columns: guest code, emitted code and remarks.
pub fn listing(code: GuestCode<'_>, mode: TranslationMode, disassemble: Disassemble<'_>) -> String {
    let translation = translate(&code, mode);
    let guest = decode(&code.bytes[..translation.length], code.address);
    let (main, stubs) = (decode_emitted(&translation.code), decode_emitted(&translation.stubs));
    let names = Names::new(&translation, main.iter().chain(&stubs).map(|(it, _)| it));

    let emitted_row = |(instruction, bytes): &(Instruction, &[u8])| {
        let host = instruction.ip() as u32;
        let text = disassemble(bytes, Address(instruction.ip()));
        let label = names.label(host).map(|label| label + ":").unwrap_or_default();
        [format!("{label:4} {}", names.substitute(instruction, text)), names.remarks(instruction)]
    };
    let starts = translation.starts.iter().flatten().map(|&(host, pc)| (u64::from(host), pc.0));
    let end = (u64::from(translation.code.here()), u64::MAX);
    let mut rows = Vec::new();
    let (mut guest, mut main) = (guest.iter().peekable(), main.iter().peekable());
    // Each start ends the group of rows before it. The first group has no guest instruction.
    for (index, (host, pc)) in starts.chain([end]).enumerate() {
        loop {
            let left = guest.next_if(|(it, _)| index > 0 && it.ip() < pc).map(|(it, bytes)| {
                let text = disassemble(bytes, Address(it.ip()));
                format!("{:#x}  {}", it.ip(), names::with_rip_target(it, text))
            });
            let right = main.next_if(|(it, _)| it.ip() < host).map(emitted_row);
            if left.is_none() && right.is_none() {
                break;
            }
            let [emitted, remarks] = right.unwrap_or_default();
            rows.push([left.unwrap_or_default(), emitted, remarks]);
        }
    }
    for (index, [emitted, remarks]) in stubs.iter().map(emitted_row).enumerate() {
        rows.push([if index == 0 { "(out of line)" } else { "" }.into(), emitted, remarks]);
    }
    in_columns(&rows)
}

fn translate(code: &GuestCode<'_>, mode: TranslationMode) -> Translation {
    let source = &code.bytes[..code.bytes.len().min(BLOCK_BYTES)];
    let volatile = code.is_writable.then_some(0);
    let fetched = Fetched { length: source.len(), beyond: None, volatile };
    let mut translation = Translation { starts: Some(Vec::new()), ..Translation::default() };
    let (mut factory, instrumentation) = (InstructionInfoFactory::new(), mode.instrumentation());
    Translator::new(&mut translation, &mut factory, &instrumentation, PLACEMENT, mode.variant())
        .block(&mut Ordinary::default(), code.address, source, fetched);
    translation
}

fn decode(bytes: &[u8], address: Address) -> Vec<(Instruction, &[u8])> {
    let with_bytes = |instruction: Instruction| {
        let offset = instruction.ip().wrapping_sub(address.0) as usize;
        (instruction, &bytes[offset..][..instruction.len()])
    };
    Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE)
        .into_iter()
        .map(with_bytes)
        .collect()
}

fn decode_emitted(code: &Assembler) -> Vec<(Instruction, &[u8])> {
    decode(&code.bytes, Address(code.origin.into()))
}

fn in_columns(rows: &[[String; 3]]) -> String {
    let [left, middle] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let mut text = String::new();
    for [guest, emitted, remarks] in rows {
        let _ = writeln!(
            text,
            "{}",
            format!("{guest:left$} | {emitted:middle$}  {remarks}").trim_end()
        );
    }
    text
}
