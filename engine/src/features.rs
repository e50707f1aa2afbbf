//! The extensions of x86-64 that a guest can use, and that another processor may lack.
//!
//! Instructions that are never run in a replay (inputs, and those that the engine emulates) are
//! not listed, nor are those that a processor without them takes for a `nop`.

use std::arch::x86_64::__cpuid_count;

use iced_x86::{CpuidFeature as F, Instruction};

use crate::reciprocals;

/// A register of a `cpuid` leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CpuidRegister {
    Basic,
    StructuredB,
    StructuredC,
    StructuredD,
    StructuredMore,
    Extended,
    ExtendedMore,
}

impl CpuidRegister {
    fn read(self) -> u32 {
        const EXTENDED: u32 = 0x8000_0000;
        let (leaf, subleaf, register) = match self {
            Self::Basic => (1, 0, 2),
            Self::StructuredB => (7, 0, 1),
            Self::StructuredC => (7, 0, 2),
            Self::StructuredD => (7, 0, 3),
            Self::StructuredMore => (7, 1, 0),
            Self::Extended => (EXTENDED + 1, 0, 2),
            Self::ExtendedMore => (EXTENDED + 8, 0, 1),
        };
        // In a virtual machine each `cpuid` costs tens of microseconds.
        static ANSWERS: [std::sync::OnceLock<u32>; 7] = [const { std::sync::OnceLock::new() }; 7];
        *ANSWERS[self as usize].get_or_init(|| {
            let answer = __cpuid_count(leaf, subleaf);
            let exists = leaf <= __cpuid_count(leaf & EXTENDED, 0).eax;
            if exists { [answer.eax, answer.ebx, answer.ecx, answer.edx][register] } else { 0 }
        })
    }
}

/// The registers that the kernel must have enabled for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RegisterState {
    Any,
    Ymm,
    Zmm,
}

use CpuidRegister::*;
use RegisterState::*;

/// With the names that `/proc/cpuinfo` has, but for `sse3` and `lzcnt`.
const EXTENSIONS: &[(F, &str, CpuidRegister, u8, RegisterState)] = &[
    (F::SSE3, "sse3", Basic, 0, Any),
    (F::PCLMULQDQ, "pclmulqdq", Basic, 1, Any),
    (F::SSSE3, "ssse3", Basic, 9, Any),
    (F::FMA, "fma", Basic, 12, Ymm),
    (F::CMPXCHG16B, "cx16", Basic, 13, Any),
    (F::SSE4_1, "sse4_1", Basic, 19, Any),
    (F::SSE4_2, "sse4_2", Basic, 20, Any),
    (F::MOVBE, "movbe", Basic, 22, Any),
    (F::POPCNT, "popcnt", Basic, 23, Any),
    (F::AES, "aes", Basic, 25, Any),
    (F::AVX, "avx", Basic, 28, Ymm),
    (F::F16C, "f16c", Basic, 29, Ymm),
    (F::FSGSBASE, "fsgsbase", StructuredB, 0, Any),
    (F::BMI1, "bmi1", StructuredB, 3, Any),
    (F::AVX2, "avx2", StructuredB, 5, Ymm),
    (F::BMI2, "bmi2", StructuredB, 8, Any),
    (F::AVX512F, "avx512f", StructuredB, 16, Zmm),
    (F::AVX512DQ, "avx512dq", StructuredB, 17, Zmm),
    (F::ADX, "adx", StructuredB, 19, Any),
    (F::AVX512_IFMA, "avx512ifma", StructuredB, 21, Zmm),
    (F::CLFLUSHOPT, "clflushopt", StructuredB, 23, Any),
    (F::CLWB, "clwb", StructuredB, 24, Any),
    (F::AVX512PF, "avx512pf", StructuredB, 26, Zmm),
    (F::AVX512ER, "avx512er", StructuredB, 27, Zmm),
    (F::AVX512CD, "avx512cd", StructuredB, 28, Zmm),
    (F::SHA, "sha_ni", StructuredB, 29, Any),
    (F::AVX512BW, "avx512bw", StructuredB, 30, Zmm),
    (F::AVX512VL, "avx512vl", StructuredB, 31, Zmm),
    (F::AVX512_VBMI, "avx512vbmi", StructuredC, 1, Zmm),
    (F::PKU, "ospke", StructuredC, 4, Any),
    (F::WAITPKG, "waitpkg", StructuredC, 5, Any),
    (F::AVX512_VBMI2, "avx512_vbmi2", StructuredC, 6, Zmm),
    (F::GFNI, "gfni", StructuredC, 8, Any),
    (F::VAES, "vaes", StructuredC, 9, Ymm),
    (F::VPCLMULQDQ, "vpclmulqdq", StructuredC, 10, Ymm),
    (F::AVX512_VNNI, "avx512_vnni", StructuredC, 11, Zmm),
    (F::AVX512_BITALG, "avx512_bitalg", StructuredC, 12, Zmm),
    (F::AVX512_VPOPCNTDQ, "avx512_vpopcntdq", StructuredC, 14, Zmm),
    (F::MOVDIRI, "movdiri", StructuredC, 27, Any),
    (F::MOVDIR64B, "movdir64b", StructuredC, 28, Any),
    (F::AVX512_VP2INTERSECT, "avx512_vp2intersect", StructuredD, 8, Zmm),
    (F::SERIALIZE, "serialize", StructuredD, 14, Any),
    (F::AVX512_FP16, "avx512_fp16", StructuredD, 23, Zmm),
    (F::SHA512, "sha512", StructuredMore, 0, Ymm),
    (F::SM3, "sm3", StructuredMore, 1, Ymm),
    (F::SM4, "sm4", StructuredMore, 2, Ymm),
    (F::AVX_VNNI, "avx_vnni", StructuredMore, 4, Ymm),
    (F::AVX512_BF16, "avx512_bf16", StructuredMore, 5, Zmm),
    (F::CMPCCXADD, "cmpccxadd", StructuredMore, 7, Any),
    (F::AVX_IFMA, "avx_ifma", StructuredMore, 23, Ymm),
    (F::LZCNT, "lzcnt", Extended, 5, Any),
    (F::SSE4A, "sse4a", Extended, 6, Any),
    (F::XOP, "xop", Extended, 11, Ymm),
    (F::FMA4, "fma4", Extended, 16, Ymm),
    (F::TBM, "tbm", Extended, 21, Any),
    (F::CLZERO, "clzero", ExtendedMore, 0, Any),
];

const RECIPROCALS: &str = "reciprocals";

/// Something that a run's replay depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// An index into the table of extensions.
    Extension(usize),
    /// `rcpps` and its kin. Every processor has them, with results of its own.
    Reciprocals,
}

impl Feature {
    pub fn named(name: &str) -> Option<Self> {
        let extension = EXTENSIONS.iter().position(|entry| entry.1 == name).map(Self::Extension);
        extension.or((name == RECIPROCALS).then_some(Self::Reciprocals))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Extension(index) => EXTENSIONS[index].1,
            Self::Reciprocals => RECIPROCALS,
        }
    }

    /// Whether this machine has it.
    pub fn is_present(self) -> bool {
        let Self::Extension(index) = self else { return true };
        let (_, _, word, bit, state) = EXTENSIONS[index];
        word.read() >> bit & 1 == 1
            && match state {
                Any => true,
                Ymm => is_x86_feature_detected!("avx"),
                Zmm => is_x86_feature_detected!("avx512f"),
            }
    }
}

/// The features that are still looked out for. By default, none.
#[derive(Default)]
pub(crate) struct Unused {
    /// A bit for each of the decoder's own features.
    extensions: [u64; 4],
    reciprocals: bool,
}

fn bit(feature: F) -> (usize, u64) {
    (feature as usize / 64 % 4, 1 << (feature as usize % 64))
}

impl Unused {
    pub fn all() -> Self {
        let mut extensions = [0; 4];
        for (word, mask) in EXTENSIONS.iter().map(|entry| bit(entry.0)) {
            extensions[word] |= mask;
        }
        Self { extensions, reciprocals: true }
    }

    fn holds(&self, feature: F) -> bool {
        let (word, mask) = bit(feature);
        self.extensions[word] & mask != 0
    }

    #[inline]
    pub fn meets(&self, instruction: &Instruction) -> bool {
        instruction.cpuid_features().iter().any(|&feature| self.holds(feature))
            || self.reciprocals && reciprocals::covers(instruction)
    }

    /// Those that `instruction` uses, which are then looked out for no more.
    pub fn take(&mut self, instruction: &Instruction) -> Vec<Feature> {
        let mut taken = Vec::new();
        for (index, &(feature, ..)) in EXTENSIONS.iter().enumerate() {
            if self.holds(feature) && instruction.cpuid_features().contains(&feature) {
                let (word, mask) = bit(feature);
                self.extensions[word] &= !mask;
                taken.push(Feature::Extension(index));
            }
        }
        if reciprocals::covers(instruction) && std::mem::take(&mut self.reciprocals) {
            taken.push(Feature::Reciprocals);
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn presence_agrees_with_the_standard_library() {
        macro_rules! compare {
            ($($ours:literal $theirs:tt),*) => {$(
                let present = Feature::named($ours).map(Feature::is_present);
                assert_eq!(present, Some(is_x86_feature_detected!($theirs)), $ours);
            )*};
        }
        compare!(
            "sse3" "sse3", "ssse3" "ssse3", "sse4_1" "sse4.1", "sse4_2" "sse4.2", "sse4a" "sse4a",
            "fma" "fma", "cx16" "cmpxchg16b", "movbe" "movbe", "popcnt" "popcnt", "aes" "aes",
            "avx" "avx", "avx2" "avx2", "f16c" "f16c", "bmi1" "bmi1", "bmi2" "bmi2", "adx" "adx",
            "lzcnt" "lzcnt", "tbm" "tbm", "sha_ni" "sha", "gfni" "gfni", "vaes" "vaes",
            "avx512f" "avx512f", "avx512bw" "avx512bw", "avx512vl" "avx512vl",
            "avx512_vnni" "avx512vnni", "avx512_bf16" "avx512bf16", "avx512_fp16" "avx512fp16",
            "avx_vnni" "avxvnni", "sha512" "sha512"
        );
    }
}
