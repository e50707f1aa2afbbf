//! Names for the engine's own addresses, so that a listing does not depend on where they are.

use std::collections::BTreeSet;

use iced_x86::{Code, Instruction, OpKind};

use super::PLACEMENT;
use crate::layout::{EXACT_FILTER, FILTER, PADS, WRITTEN, slot};
use crate::translate::{LEAVE, MISS, SpilledRegisters, Translation};

/// One access marks at most this many bytes of [`WRITTEN`].
const MOST_GRANULES: u32 = 64;

pub struct Names<'a> {
    translation: &'a Translation,
    /// The addresses within the translation to which it refers.
    labels: BTreeSet<u32>,
}

impl<'a> Names<'a> {
    pub fn new<'b>(
        translation: &'a Translation,
        emitted: impl Iterator<Item = &'b Instruction>,
    ) -> Self {
        let is_own = |address: &u32| {
            let parts = [&translation.code, &translation.stubs];
            parts.iter().any(|part| (part.origin..part.here()).contains(address))
        };
        Self { translation, labels: emitted.filter_map(code_address).filter(is_own).collect() }
    }

    pub fn label(&self, host: u32) -> Option<String> {
        self.labels.iter().position(|&label| label == host).map(|index| format!("L{}", index + 1))
    }

    /// The `text` of an emitted instruction, with names in place of numbers.
    pub fn substitute(&self, instruction: &Instruction, mut text: String) -> String {
        let code =
            code_address(instruction).and_then(|at| Some((at, self.code_name(instruction, at)?)));
        let data = u32::try_from(instruction.memory_displacement64()).ok();
        let data = data.filter(|_| has_memory_operand(instruction));
        for (address, name) in
            code.into_iter().chain(data.and_then(|at| Some((at, self.data_name(at)?))))
        {
            text = text.replacen(&format!("{address:#x}"), &name, 1);
        }
        with_rip_target(instruction, text)
    }

    /// The site that begins at an instruction, and the exit that it selects.
    pub fn remarks(&self, instruction: &Instruction) -> String {
        let mut sites = self.translation.sites.iter();
        let site = sites.rfind(|site| u64::from(site.host) == instruction.ip()).map(|site| {
            let spilled = match site.spilled {
                SpilledRegisters::Nothing => "",
                SpilledRegisters::RaxAndRcx => ", rax and rcx spilled",
                SpilledRegisters::Scratch(_) => ", scratch spilled",
                SpilledRegisters::SharedAccess(_) => ", rax, rcx and scratch spilled",
            };
            let r11 = if site.r11_is_guest { ", guest r11" } else { "" };
            format!("; site {:#x}{spilled}{r11}", site.pc.0)
        });
        let exit = stored_in(instruction, slot::EXIT)
            .and_then(|number| self.translation.exits.get(number as usize))
            .map(|exit| format!("; exit {:?} at {:#x}", exit.reason, exit.pc.0));
        Vec::from_iter(site.into_iter().chain(exit)).join(" ")
    }

    fn code_name(&self, instruction: &Instruction, address: u32) -> Option<String> {
        let mut links = self.translation.links.iter();
        match links.find(|&&(site, _)| u64::from(site) + 4 == instruction.next_ip()) {
            Some((_, target)) => Some(format!("block({:#x})", target.0)),
            None if address == LEAVE => Some("LEAVE".into()),
            None if address == MISS => Some("MISS".into()),
            None => self.label(address),
        }
    }

    fn data_name(&self, address: u32) -> Option<String> {
        if let Some((_, name)) = slot::NAMES.iter().find(|(slot, _)| *slot == address) {
            return Some(format!("slot.{name}"));
        }
        let offset = |start: u32| address.wrapping_sub(start) as usize;
        let literals = self.translation.literals.get(offset(PLACEMENT.literals)..);
        if let Some(literal) = literals.and_then(<[u8]>::first_chunk) {
            return Some(format!("literal({:#x})", u64::from_le_bytes(*literal)));
        }
        if let Some(stretch) = self.translation.stretches.get(offset(PLACEMENT.marks)) {
            return Some(format!("mark({:#x})", stretch.start.0));
        }
        Some(match address {
            PADS => "PADS".into(),
            FILTER => "FILTER".into(),
            EXACT_FILTER => "EXACT_FILTER".into(),
            WRITTEN => "WRITTEN".into(),
            _ if (WRITTEN..WRITTEN + MOST_GRANULES).contains(&address) => {
                format!("WRITTEN + {}", offset(WRITTEN))
            }
            _ => return None,
        })
    }
}

/// Shows a RIP-relative operand as `[rip -> TARGET]`, which does not depend on where the code is.
pub fn with_rip_target(instruction: &Instruction, text: String) -> String {
    let parts =
        text.split_once("[rip").and_then(|(before, rest)| Some((before, rest.split_once(']')?.1)));
    match parts {
        Some((before, after)) => {
            format!("{before}[rip -> {:#x}]{after}", instruction.ip_rel_memory_address())
        }
        None => text,
    }
}

/// The address in the cache that an instruction jumps to, or notes as that of an indirect branch.
fn code_address(instruction: &Instruction) -> Option<u32> {
    match instruction.op0_kind() {
        OpKind::NearBranch64 => Some(instruction.near_branch_target() as u32),
        _ => stored_in(instruction, slot::SOURCE),
    }
}

fn stored_in(instruction: &Instruction, slot: u32) -> Option<u32> {
    let is_store = instruction.code() == Code::Mov_rm32_imm32
        && has_memory_operand(instruction)
        && instruction.memory_displacement64() == u64::from(slot);
    is_store.then(|| instruction.immediate32())
}

fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}
