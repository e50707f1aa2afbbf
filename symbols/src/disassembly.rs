//! Machine code as text for people. Nothing that runs or analyses code depends on it.

use capstone::Capstone;
use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};

use crate::Address;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AssemblySyntax {
    #[default]
    Att,
    Intel,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction {
    pub address: Address,
    pub bytes: Vec<u8>,
    /// Mnemonic and operands, or `(bad)` for one byte that starts no instruction.
    pub text: String,
    /// Where a direct jump or call goes, or what a RIP-relative operand names.
    pub reference: Option<Address>,
}

#[derive(Debug, thiserror::Error)]
#[error("the disassembler did not start: {0}")]
pub struct DisassemblyError(String);

/// Capstone's handle belongs to one thread. It is cheap to make another.
pub struct Disassembler(Capstone);

impl Disassembler {
    pub fn new(syntax: AssemblySyntax) -> Result<Disassembler, DisassemblyError> {
        let syntax = match syntax {
            AssemblySyntax::Att => ArchSyntax::Att,
            AssemblySyntax::Intel => ArchSyntax::Intel,
        };
        let built = Capstone::new().x86().mode(ArchMode::Mode64).syntax(syntax).build();
        built.map(Disassembler).map_err(|error| DisassemblyError(error.to_string()))
    }

    /// The instructions in `code`, which lies at `address`. They cover every byte.
    pub fn instructions<'a>(
        &'a self,
        mut code: &'a [u8],
        mut address: Address,
    ) -> impl Iterator<Item = Instruction> + 'a {
        std::iter::from_fn(move || {
            let bytes = vec![*code.first()?];
            let bad = || Instruction { address, bytes, text: "(bad)".into(), reference: None };
            let instruction = self.decode(code, address).unwrap_or_else(bad);
            code = &code[instruction.bytes.len()..];
            address.0 = address.0.wrapping_add(instruction.bytes.len() as u64);
            Some(instruction)
        })
    }

    fn decode(&self, code: &[u8], address: Address) -> Option<Instruction> {
        let decoded = self.0.disasm_count(code, address.0, 1).ok()?;
        let instruction = decoded.first()?;
        let (mnemonic, operands) = (instruction.mnemonic()?, instruction.op_str()?);
        let next = address.0.wrapping_add(instruction.len() as u64);
        Some(Instruction {
            address,
            bytes: instruction.bytes().to_vec(),
            text: format!("{mnemonic} {operands}").trim_end().to_owned(),
            reference: reference(mnemonic, operands, next).map(Address),
        })
    }
}

fn reference(mnemonic: &str, operands: &str, next: u64) -> Option<u64> {
    let number = |text: &str| {
        let text = text.replace(' ', "");
        let digits = text.trim_start_matches(['+', '-']);
        let magnitude = match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok()?,
            None if digits.is_empty() => 0,
            None => digits.parse().ok()?,
        };
        Some(if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
    };
    let displacement = match (operands.split_once("(%rip)"), operands.split_once("[rip")) {
        (Some((before, _)), _) => before.rsplit([' ', '*', ':']).next(),
        (_, Some((_, after))) => after.split(']').next(),
        _ => None,
    };
    if let Some(displacement) = displacement {
        return Some(next.wrapping_add(number(displacement)?));
    }
    let verb = mnemonic.rsplit(' ').next()?;
    let branches = ["j", "call", "loop"].iter().any(|start| verb.starts_with(start));
    branches.then(|| number(operands)).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_cover_every_byte() {
        let code = [0x48, 0x8d, 0x05, 0xf0, 0xff, 0xff, 0xff, 0x06, 0xe8, 3, 0, 0, 0];
        for (syntax, expected) in [
            (AssemblySyntax::Att, ["leaq -0x10(%rip), %rax", "(bad)", "callq 0x1010"]),
            (AssemblySyntax::Intel, ["lea rax, [rip - 0x10]", "(bad)", "call 0x1010"]),
        ] {
            let disassembler = Disassembler::new(syntax).unwrap();
            let listing: Vec<_> = disassembler.instructions(&code, Address(0x1000)).collect();
            assert_eq!(listing.iter().map(|line| &line.text).collect::<Vec<_>>(), expected);
            let references: Vec<_> = listing.iter().map(|line| Some(line.reference?.0)).collect();
            assert_eq!(references, [Some(0xff7), None, Some(0x1010)]);
        }
    }
}
