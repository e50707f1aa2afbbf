//! The code that writes a [`crate::transcript`]. A passage claims its whole entry as it begins, so
//! the transcript can be read wherever the guest stops.

use iced_x86::{ConditionCode, Instruction};
use ttd_trace_format::Address;

use super::Translator;
use crate::assembler::{Assembler, MemoryOperand};
use crate::classify::InstructionFlow;
use crate::cpu::reg::{R11, RAX, RCX};
use crate::layout::slot;
use crate::transcript::{NoteLayout, Passage, ReadingOrder, TranscriptNote};

pub(super) struct OpenPassage {
    plan: NoteLayout,
    /// Where in the code the size of its entry is.
    size_at: usize,
}

impl Translator<'_> {
    /// Emits what comes before an instruction, and returns the notes to write after it.
    pub(super) fn transcribe(
        &mut self,
        instruction: &Instruction,
        bytes: &[u8],
        flow: InstructionFlow,
    ) -> Vec<(u16, TranscriptNote)> {
        let start = Address(instruction.ip());
        let mut open = self.passage.take().unwrap_or_else(|| self.begin_passage(start));
        if let Some(passage) = self.out.passages.last_mut() {
            passage.code.extend_from_slice(bytes);
        }
        let noted = open.plan.add(self.factory, instruction);
        let size = 8 * (1 + i32::from(open.plan.length()));
        self.out.code.bytes[open.size_at..][..4].copy_from_slice(&(-size).to_le_bytes());
        self.write_notes(&noted.new_before);
        self.passage = (flow == InstructionFlow::Straight).then_some(open);
        noted.new_after
    }

    fn begin_passage(&mut self, start: Address) -> OpenPassage {
        let earlier = self.instrumentation.passages.as_ref().map_or(0, Vec::len);
        let number = (earlier + self.out.passages.len()) as u32;
        self.out.passages.push(Passage { start, code: Vec::new() });
        let (code, order) = (&mut self.out.code, self.instrumentation.reading_order);
        code.spill(slot::SCRATCH, RCX);
        code.reload(RCX, slot::TRANSCRIPT_CURSOR);
        let write_number = |code: &mut Assembler, at| {
            code.store_dword(MemoryOperand::at(RCX, at), number);
            code.store_dword(MemoryOperand::at(RCX, at + 4), 0);
        };
        if order == ReadingOrder::Forward {
            write_number(code, -8);
        }
        code.load_address(RCX, MemoryOperand::at(RCX, i32::MIN));
        let size_at = code.bytes.len() - 4;
        code.spill(slot::TRANSCRIPT_CURSOR, RCX);
        if order == ReadingOrder::Backward {
            write_number(code, 0);
        }
        code.reload(RCX, slot::SCRATCH);
        OpenPassage { plan: NoteLayout::new(order), size_at }
    }

    pub(super) fn write_notes(&mut self, notes: &[(u16, TranscriptNote)]) {
        for &(index, note) in notes {
            if note == TranscriptNote::Register(R11) {
                self.swap_in_guest_r11();
            }
            let cursor = if note == TranscriptNote::Register(RCX) { RAX } else { RCX };
            let first = i32::from(self.instrumentation.reading_order == ReadingOrder::Backward);
            let word = MemoryOperand::at(cursor, 8 * (first + i32::from(index)));
            let code = &mut self.out.code;
            code.spill(slot::SCRATCH, cursor);
            code.reload(cursor, slot::TRANSCRIPT_CURSOR);
            match note {
                TranscriptNote::Register(register) => code.store(word, register),
                TranscriptNote::Condition(condition) => {
                    code.store_condition(word, condition as u8 - ConditionCode::o as u8);
                }
            }
            code.reload(cursor, slot::SCRATCH);
        }
    }
}
