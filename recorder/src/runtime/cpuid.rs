//! The processor that the guest is shown.
//!
//! By default it has no more than x86-64-v3, so that libraries choose code that any recent Intel
//! or AMD machine can replay. Either model lacks what the engine cannot record: transactions,
//! protection keys, shadow stacks, AMX, APX and the compacted `xsave` forms.

use std::arch::x86_64::__cpuid_count;

use rustc_hash::FxHashMap;
use ttd_engine::{XsaveFeatures, xsave_component};
use ttd_trace_format::CpuModel;

pub struct Cpuid {
    model: CpuModel,
    features: XsaveFeatures,
    /// In a virtual machine each real `cpuid` costs tens of microseconds.
    answers: FxHashMap<(u32, u32), [u32; 4]>,
}

const fn bits<const N: usize>(numbers: [u32; N]) -> u32 {
    let (mut mask, mut index) = (0, 0);
    while index < N {
        mask |= 1 << numbers[index];
        index += 1;
    }
    mask
}

const ALL: u32 = u32::MAX;
const STATE_LEAF: u32 = 0xd;
const EXTENDED: u32 = 0x8000_0000;

/// SSE3, PCLMUL, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, AES, XSAVE, OSXSAVE, AVX, F16C,
/// RDRAND, and the hypervisor bit.
const PORTABLE_BASIC: u32 = bits([0, 1, 9, 12, 13, 19, 20, 22, 23, 25, 26, 27, 28, 29, 30, 31]);
/// FSGSBASE, BMI1, AVX2, BMI2, ERMS and RDSEED; RDPID; fast short `rep movsb`.
const PORTABLE_STRUCTURED: [u32; 4] = [0, bits([0, 3, 5, 8, 9, 18]), bits([22]), bits([4])];
/// LAHF, the two topology bits, LZCNT and PREFETCHW; SYSCALL, NX, 1 GB pages, RDTSCP and long mode.
const PORTABLE_EXTENDED: [u32; 4] = [ALL, ALL, bits([0, 1, 22, 5, 8]), bits([11, 20, 26, 27, 29])];
/// HLE, RTM and MPX; PKU, OSPKE, WAITPKG and shadow stacks; user interrupts, branch tracking, AMX.
const NATIVE_STRUCTURED: [u32; 4] =
    [ALL, !bits([4, 11, 14]), !bits([3, 4, 5, 7]), !bits([5, 20, 22, 24, 25])];

impl Cpuid {
    pub fn new(model: CpuModel, features: XsaveFeatures) -> Self {
        Self { model, features, answers: FxHashMap::default() }
    }

    /// `XCR0`.
    pub fn enabled_state(&self) -> u64 {
        let real = match (is_x86_feature_detected!("avx512bw"), is_x86_feature_detected!("avx")) {
            (true, _) => XsaveFeatures::AVX512,
            (false, true) => XsaveFeatures::AVX,
            (false, false) => XsaveFeatures::LEGACY,
        };
        real.0 & self.features.0
    }

    /// `eax`, `ebx`, `ecx` and `edx`.
    pub fn answer(&mut self, leaf: u32, subleaf: u32) -> [u32; 4] {
        if leaf == STATE_LEAF {
            return self.describe_state(subleaf);
        }
        let has_subleaves = !matches!(leaf, 0..=3 | 5 | 6 | EXTENDED..=0x8000_001c);
        let subleaf = if has_subleaves { subleaf } else { 0 };
        let real = *self.answers.entry((leaf, subleaf)).or_insert_with(|| {
            let real = __cpuid_count(leaf, subleaf);
            [real.eax, real.ebx, real.ecx, real.edx]
        });
        let portable = self.model == CpuModel::Portable;
        let mask = match (leaf, subleaf) {
            (0, _) => return [real[0].min(STATE_LEAF), real[1], real[2], real[3]],
            (1, _) if portable => [ALL, ALL, PORTABLE_BASIC, ALL],
            (7, 0) if portable => PORTABLE_STRUCTURED,
            (7, 0) => NATIVE_STRUCTURED,
            // AMX-FP16; and in `edx` APX, AVX10 and more of AMX.
            (7, 1) if !portable => [!bits([21]), 0, 0, 0],
            (7, _) | (0xe..0x4000_0000, _) => [0; 4],
            (0x8000_0001, _) if portable => PORTABLE_EXTENDED,
            // CLZERO and RDPRU, among others.
            (0x8000_0008, _) => [ALL, 0, ALL, 0],
            _ => [ALL; 4],
        };
        std::array::from_fn(|index| real[index] & mask[index])
    }

    fn describe_state(&self, subleaf: u32) -> [u32; 4] {
        let (enabled, length) = (self.enabled_state() as u32, self.features.area_length() as u32);
        match (subleaf, xsave_component(subleaf)) {
            (0, _) => [enabled, length, length, 0],
            (_, Some((offset, size))) if enabled >> subleaf & 1 == 1 => {
                [size as u32, offset as u32, 0, 0]
            }
            _ => [0; 4],
        }
    }
}
