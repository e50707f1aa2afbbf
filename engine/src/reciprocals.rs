//! `rcpps`, `rsqrtps` and their scalar and AVX forms, whose results differ between Intel and AMD.
//!
//! They are used in hot loops, where an event for each would cost a hundred times the instruction.
//! But a result depends only on the operand's exponent and its top 12 bits, so a trace records the
//! processor's answer to every operand, once. Replay runs them as they are if its own processor
//! agrees, and otherwise looks each one up.
#![allow(unsafe_code)]

use std::arch::x86_64::{_mm_cvtss_f32, _mm_rcp_ss, _mm_rsqrt_ss, _mm_set_ss};

use iced_x86::{EncodingKind, Instruction, Mnemonic as M};

use crate::cpu::Cpu;
use crate::fault::GuestFault;
use crate::memory;

const IGNORED_BITS: u32 = 11;
/// The entries for one power of two.
const STEPS: usize = 1 << (23 - IGNORED_BITS);

const SIGN: u32 = 1 << 31;
const ONE: u32 = 127 << 23;
const INFINITY: u32 = 255 << 23;
const QUIET: u32 = 1 << 22;

#[inline]
pub(crate) fn covers(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    matches!(mnemonic, M::Rcpps | M::Rcpss | M::Vrcpps | M::Vrcpss) || is_root(mnemonic)
}

#[inline]
fn is_root(mnemonic: M) -> bool {
    matches!(mnemonic, M::Rsqrtps | M::Rsqrtss | M::Vrsqrtps | M::Vrsqrtss)
}

fn ask_processor(root: bool, operand: u32) -> u32 {
    // SAFETY: SSE is part of x86-64.
    unsafe {
        let operand = _mm_set_ss(f32::from_bits(operand));
        _mm_cvtss_f32(if root { _mm_rsqrt_ss(operand) } else { _mm_rcp_ss(operand) }).to_bits()
    }
}

/// Laid out as [`ttd_trace_format::CpuUse::reciprocals`] says.
pub struct Reciprocals(Vec<u32>);

impl Reciprocals {
    pub fn of_this_processor() -> Self {
        let answers = |root, count| {
            (0..count as u32).map(move |step| ask_processor(root, ONE + (step << IGNORED_BITS)))
        };
        Self(answers(false, STEPS).chain(answers(true, 2 * STEPS)).collect())
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        (bytes.len() == 4 * 3 * STEPS).then(|| Self(words.collect()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().copied().flat_map(u32::to_le_bytes).collect()
    }

    /// Tries both ends of each step, at the exponents that are special and at some that are not.
    pub fn fits_this_processor(&self) -> bool {
        let steps = (0..STEPS as u32).map(|step| step << IGNORED_BITS);
        let mantissas = steps.flat_map(|first| [first, first + (1 << IGNORED_BITS) - 1]);
        [0, 1, 126, 127, 128, 252, 253, 254, 255].into_iter().all(|exponent: u32| {
            mantissas.clone().all(|mantissa| {
                let operand = mantissa << 31 | exponent << 23 | mantissa;
                [false, true].into_iter().all(|root| {
                    [operand, operand & !SIGN]
                        .into_iter()
                        .all(|operand| self.answer(root, operand) == ask_processor(root, operand))
                })
            })
        })
    }

    fn answer(&self, root: bool, operand: u32) -> u32 {
        let (sign, size) = (operand & SIGN, operand & !SIGN);
        let (exponent, step) = ((size >> 23) as i32 - 127, (size >> IGNORED_BITS) as usize % STEPS);
        match size {
            _ if size > INFINITY => operand | QUIET,
            // A denormal counts as zero.
            ..0x80_0000 => sign | INFINITY,
            _ if root && sign != 0 => SIGN | INFINITY | QUIET,
            INFINITY => sign,
            _ if root => {
                let entry = self.0[STEPS * (1 + (exponent & 1) as usize) + step];
                entry.wrapping_sub((exponent >> 1 << 23) as u32)
            }
            _ => match (self.0[step] as i32).wrapping_sub(exponent << 23) {
                ..0x80_0000 => sign,
                scaled => sign | scaled as u32,
            },
        }
    }

    /// Carries out an instruction that this module [`covers`], except for advancing `pc`.
    pub(crate) fn execute(
        &self,
        instruction: &Instruction,
        cpu: &mut Cpu,
    ) -> Result<(), GuestFault> {
        let (target, is_avx) =
            (instruction.op0_register(), instruction.encoding() != EncodingKind::Legacy);
        let mnemonic = instruction.mnemonic();
        let is_scalar = matches!(mnemonic, M::Rcpss | M::Vrcpss | M::Rsqrtss | M::Vrsqrtss);
        let length = if is_scalar { 4 } else { target.size() };
        let mut operand = [0; 64];
        match cpu.operand_address(instruction) {
            Some(address) if !is_avx && !is_scalar && address.0 % 16 != 0 => {
                return Err(GuestFault::GENERAL_PROTECTION);
            }
            Some(address) => memory::read(address, &mut operand[..length])?,
            None => {
                operand = cpu.vector(instruction.op_register(instruction.op_count() - 1).number())
            }
        }
        let mut result = if is_avx { [0; 64] } else { cpu.vector(target.number()) };
        if is_avx && is_scalar {
            result[..16].copy_from_slice(&cpu.legacy.xmm[instruction.op1_register().number()]);
        }
        let lanes = operand[..length].as_chunks().0.iter().zip(result.as_chunks_mut().0);
        for (from, to) in lanes {
            *to = self.answer(is_root(mnemonic), u32::from_le_bytes(*from)).to_le_bytes();
        }
        cpu.legacy.xmm[target.number()].copy_from_slice(&result[..16]);
        cpu.ymm_high[target.number()].copy_from_slice(&result[16..32]);
        cpu.zmm_high[target.number()].copy_from_slice(&result[32..]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_gives_what_the_processor_does() {
        let table = Reciprocals::of_this_processor();
        assert!(table.fits_this_processor());
        for operand in (0..=u32::MAX).step_by(1021) {
            for root in [false, true] {
                let real = ask_processor(root, operand);
                assert_eq!(table.answer(root, operand), real, "{operand:#x}, root {root}");
            }
        }
    }

    #[test]
    fn one_changed_bit_makes_it_another_processors() {
        let mut table = Reciprocals::of_this_processor();
        table.0[2 * STEPS + 7] ^= 1 << IGNORED_BITS;
        assert!(!table.fits_this_processor());
    }
}
