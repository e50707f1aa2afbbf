//! Vector instructions, lane by lane. Libraries copy and compare text with them, and optimised code
//! keeps unrelated values side by side in one register.
//!
//! An instruction is known by its name without the `v` of AVX, which has a separate destination.

use iced_x86::{EncodingKind, Register};

use super::{Builder, Part, Rule};

const MOVES: &[&str] = &["movdq", "movap", "movup", "movnt", "lddqu", "kmov"];
const BITWISE: &[&str] = &["pand", "por", "pxor", "andp", "andnp", "orp", "xorp"];
/// Of a register with itself, these give a constant.
const CANCELLING: &[&str] = &["pxor", "xorp", "psub", "pcmpeq", "pcmpgt", "pandn", "andnp"];
const BY_ELEMENT: &[&str] = &[
    "padd", "psub", "pmull", "pcmpeq", "pcmpgt", "pmin", "pmax", "pabs", "pavg", "addp", "subp",
    "mulp", "divp", "minp", "maxp", "sqrtp", "cmpp", "fmadd", "fmsub", "fnmadd", "fnmsub",
];
const BIT_SHIFTS: &[&str] = &["psll", "psrl", "psra"];
/// Scalar instructions whose first source only fills the rest of the register.
const UNARY: &[&str] = &["cvt", "sqrt", "round", "rcp", "rsqrt"];
const INSERTS: &[&str] = &["pinsr", "inserti", "insertf"];
const EXTRACTS: &[&str] = &["pextr", "extract"];

fn is_among(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The size that the letter at the end of a name stands for.
fn size_of_letter(letter: Option<char>) -> Option<u32> {
    Some(match letter? {
        'b' => 1,
        'w' => 2,
        'd' => 4,
        'q' => 8,
        _ => return None,
    })
}

impl Builder<'_> {
    pub(super) fn vector(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let operands = 0..instruction.op_count();
        let is_vector = |register: Register| register.is_vector_register() || register.is_k();
        operands.map(|operand| instruction.op_register(operand)).find(|&one| is_vector(one))?;
        let name = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
        let name = name.trim_start_matches('v');
        let to = self.operand(0)?;
        let has_own_destination =
            instruction.encoding() != EncodingKind::Legacy && self.operand(2).is_some();
        let first = self.operand(has_own_destination.into())?;
        let last = self.operand(if has_own_destination { 2 } else { 1 }).unwrap_or(first);
        let memory_size = instruction.memory_size();

        if instruction.op_mask() != Register::None {
            is_among(name, MOVES).then_some(())?;
            self.add(to, Rule::Copy, [last]);
            if instruction.merging_masking() {
                self.add(to, Rule::Upkeep, [to]);
            }
        } else if is_among(name, CANCELLING) && first == last {
            self.add(to, Rule::Mix, []);
        } else if is_among(name, MOVES) || matches!(name, "movd" | "movq") {
            let length = (memory_size.size() as u32).clamp(1, to.length.min(last.length));
            let length = if is_among(name, MOVES) { to.length.min(last.length) } else { length };
            self.add(to.within(0, length), Rule::Copy, [last.within(0, length)]);
            self.clear_from(length);
            return Some(());
        } else if name == "pmovmskb" {
            self.add(to.within(0, last.length / 8), Rule::Signs, [last]);
            self.clear_from(last.length / 8);
            return Some(());
        } else if let Some(origins) = self.origins(name, to, first, last) {
            self.rearrange(to, &origins);
        } else if !memory_size.is_packed() && (name.ends_with("ss") || name.ends_with("sd"))
            || name.ends_with("2si")
        {
            self.scalar(name, to, is_among(name, UNARY).then_some(last));
            return Some(());
        } else {
            let by_constant = is_among(name, BIT_SHIFTS) && self.immediate().is_some();
            let lane = match memory_size.element_size() as u32 {
                _ if is_among(name, BITWISE) => 1,
                _ if by_constant => size_of_letter(name.chars().last())?,
                size if is_among(name, BY_ELEMENT) => size.max(1),
                _ => return None,
            };
            let sources = self.sources();
            sources.iter().all(|source| source.length == to.length).then_some(())?;
            self.add(to, Rule::Lanes(lane as u8), sources);
        }
        self.clear_from(to.length);
        Some(())
    }

    fn scalar(&mut self, name: &str, to: Part, only_source: Option<Part>) {
        let read = self.instruction.memory_size().size() as u32;
        let narrowed = |part: Part, length| match part.slot() {
            Some(slot) if !slot.is_general() => part.within(0, length),
            _ => part,
        };
        let sources = only_source.map_or_else(|| self.sources(), |source| vec![source]);
        let sources: Vec<Part> = sources.into_iter().map(|part| narrowed(part, read)).collect();
        if !name.contains("comi") {
            let written = narrowed(to, if name.ends_with("ss") { 4 } else { 8 });
            self.add(written, Rule::Mix, sources.iter().copied());
            self.clear_from(to.length);
        }
        self.set_flags(&sources);
    }

    /// For one that only moves bytes about: where each byte of the result is from. `None` is zero.
    fn origins(&self, name: &str, to: Part, a: Part, b: Part) -> Option<Vec<Option<Part>>> {
        let choice = self.immediate().unwrap_or(0) as u32;
        let letter = |prefix: &str| size_of_letter(name.strip_prefix(prefix)?.chars().next());
        let element = match name {
            "movss" => 4,
            "movsd" => 8,
            _ => (letter("pextr").or(letter("pinsr")).or(letter("pbroadcast")))
                .unwrap_or(self.instruction.memory_size().size().max(1) as u32),
        };
        let is_load = b.slot().is_none();
        let is_store = to.slot().is_none();
        let interleaved = letter("punpckl").or(letter("punpckh")).or(match name {
            "unpcklps" | "unpckhps" => Some(4),
            "unpcklpd" | "unpckhpd" => Some(8),
            _ => None,
        });
        let origin = |byte: u32| -> Option<(Part, u32)> {
            const ZERO: u32 = u32::MAX / 2;
            let (lane, at) = (byte & !15, byte % 16);
            let picked = |width: u32, bits: u32| {
                let field = choice >> (bits * (if bits == 1 { byte } else { at } / width % 4));
                lane + (field & ((1 << bits) - 1)) * width + at % width
            };
            Some(match name {
                "movss" | "movsd" if byte < element => (b, byte),
                "movss" | "movsd" => (a, if is_load { ZERO } else { byte }),
                "movlps" | "movlpd" => (if byte < 8 { b } else { a }, byte),
                "movhps" | "movhpd" if is_store => (b, byte + 8),
                "movhps" | "movhpd" | "movlhps" => (if byte < 8 { a } else { b }, byte % 8),
                "movhlps" => (if byte < 8 { b } else { a }, byte | 8),
                "movddup" => (b, lane + at % 8),
                "pshufd" => (b, picked(4, 2)),
                "pshuflw" => (b, if at < 8 { picked(2, 2) } else { byte }),
                "shufps" => (if at < 8 { a } else { b }, picked(4, 2)),
                "shufpd" => (if at < 8 { a } else { b }, picked(8, 1)),
                "permq" | "permpd" if self.immediate().is_some() => {
                    (b, (byte & !31) + (choice >> (byte / 8 % 4 * 2) & 3) * 8 + byte % 8)
                }
                "psrldq" => (b, if at + choice < 16 { byte + choice } else { ZERO }),
                "pslldq" => (b, if at >= choice { byte - choice } else { ZERO }),
                "palignr" => match at + choice {
                    at @ ..16 => (b, lane + at),
                    at @ ..32 => (a, lane + at - 16),
                    _ => (a, ZERO),
                },
                _ if name.contains("broadcast") => (b, byte % element),
                _ if is_among(name, INSERTS) => {
                    let place = choice % (to.length / element).max(1);
                    if byte / element == place { (b, byte % element) } else { (a, byte) }
                }
                _ if is_among(name, EXTRACTS) => {
                    let place = choice % (b.length / element).max(1);
                    (b, if byte < element { place * element + byte } else { ZERO })
                }
                _ if name.starts_with("pmovzx") => {
                    let (narrow, wide) = (letter("pmovzx")?, size_of_letter(name.chars().last())?);
                    let within = byte % wide;
                    (b, if within < narrow { byte / wide * narrow + within } else { ZERO })
                }
                _ => {
                    let (width, half) = (interleaved?, if name.contains("ckh") { 8 } else { 0 });
                    let source = if (at / width).is_multiple_of(2) { a } else { b };
                    (source, lane + half + at / width / 2 * width + at % width)
                }
            })
        };
        let bytes = (0..to.length).map(|byte| {
            let (source, offset) = origin(byte)?;
            Some((offset < source.length).then(|| source.within(offset, 1)))
        });
        bytes.collect()
    }

    fn rearrange(&mut self, to: Part, origins: &[Option<Part>]) {
        let adjoin = |left: &Option<Part>, right: &Option<Part>| {
            left.map(|left| Part { offset: left.offset + 1, ..left }) == *right
        };
        let mut offset = 0;
        for run in origins.chunk_by(adjoin) {
            let length = run.len() as u32;
            let (piece, from) =
                (to.within(offset, length), run[0].map(|from| Part { length, ..from }));
            match from {
                Some(from) if from == piece => {}
                Some(from) => self.add(piece, Rule::Copy, [from]),
                None => self.add(piece, Rule::Upkeep, []),
            }
            offset += length;
        }
    }
}
