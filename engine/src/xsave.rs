//! The `xsave` area as the guest sees it. A real one depends on the processor's make, and on what
//! the kernel and the engine happened to do with the registers; this one depends only on their
//! values. The layout is Intel's standard one.

use crate::cpu::{Cpu, Legacy};

/// Bits as in `XCR0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XsaveFeatures(pub u64);

const X87: u64 = 1;
const SSE: u64 = 2;
const YMM: u64 = 4;

impl XsaveFeatures {
    pub const LEGACY: Self = Self(X87 | SSE);
    pub const AVX: Self = Self(7);
    pub const AVX512: Self = Self(0xe7);

    /// The bytes that an area with these features takes.
    pub fn area_length(self) -> usize {
        let parts = (2..8).filter(|bit| self.0 >> bit & 1 == 1).filter_map(xsave_component);
        parts.map(|(offset, length)| offset + length).max().unwrap_or(HEADER + 64)
    }
}

pub(crate) const HEADER: usize = 512;
pub(crate) const AREA_LENGTH: usize = 2688;
pub(crate) type Area = [u8; AREA_LENGTH];

const MXCSR: usize = 24;
const MXCSR_MASK: u32 = 0xffff;
const X87_REGISTERS: usize = 32;
const XMM: usize = 160;
/// The end of what `fxsave` writes.
pub(crate) const LEGACY_END: usize = 416;

/// The offset and length of a state component after the header.
pub fn xsave_component(bit: u32) -> Option<(usize, usize)> {
    match bit {
        2 => Some((576, 256)),
        5 => Some((1088, 64)),
        6 => Some((1152, 512)),
        7 => Some((1664, 1024)),
        _ => None,
    }
}

fn extended(cpu: &mut Cpu) -> [(u32, &mut [u8]); 4] {
    [
        (2, cpu.ymm_high.as_flattened_mut()),
        (5, cpu.masks.as_flattened_mut()),
        (6, cpu.zmm_high.as_flattened_mut()),
        (7, cpu.zmm_extra.as_flattened_mut()),
    ]
}

/// All of the state, with a header that names the components not in their initial state.
pub(crate) fn save(cpu: &mut Cpu) -> (Area, u64) {
    let mut area = [0; AREA_LENGTH];
    let legacy = &cpu.legacy;
    area[..2].copy_from_slice(&legacy.control.to_le_bytes());
    area[2..4].copy_from_slice(&legacy.status.to_le_bytes());
    area[4] = legacy.tags;
    for (index, register) in legacy.x87.iter().enumerate() {
        area[X87_REGISTERS + 16 * index..][..10].copy_from_slice(&register[..10]);
    }
    let is_set = |bytes: &[u8]| bytes.iter().any(|&byte| byte != 0);
    let mut in_use = u64::from(legacy.control != Legacy::INITIAL.control || is_set(&area[2..XMM]));
    area[MXCSR..][..4].copy_from_slice(&legacy.mxcsr.to_le_bytes());
    area[MXCSR + 4..][..4].copy_from_slice(&MXCSR_MASK.to_le_bytes());
    area[XMM..LEGACY_END].copy_from_slice(legacy.xmm.as_flattened());
    in_use |= u64::from(is_set(legacy.xmm.as_flattened())) << 1;
    for (bit, bytes) in extended(cpu) {
        if let Some((offset, length)) = xsave_component(bit) {
            area[offset..][..length].copy_from_slice(bytes);
            in_use |= u64::from(is_set(bytes)) << bit;
        }
    }
    (area, in_use)
}

/// The parts of an area, as offset and length, that hold the `requested` components.
pub(crate) fn parts(requested: u64) -> impl Iterator<Item = (usize, usize)> {
    let legacy = [
        (X87, (0, MXCSR)),
        (SSE | YMM, (MXCSR, 8)),
        (X87, (X87_REGISTERS, XMM - X87_REGISTERS)),
        (SSE, (XMM, LEGACY_END - XMM)),
    ];
    let extended = (2..8).filter_map(|bit| Some((1 << bit, xsave_component(bit)?)));
    legacy
        .into_iter()
        .chain(extended)
        .filter(move |(bits, _)| requested & bits != 0)
        .map(|(_, part)| part)
}

/// Loads the `requested` components that are `present`, and resets the other requested ones.
/// False, with nothing changed, if the processor would refuse the area.
pub(crate) fn restore(cpu: &mut Cpu, area: &Area, requested: u64, present: u64) -> bool {
    let half = |at: usize| u16::from_le_bytes([area[at], area[at + 1]]);
    let legacy = &mut cpu.legacy;
    if requested & (SSE | YMM) != 0 {
        if half(MXCSR + 2) != 0 {
            return false;
        }
        legacy.mxcsr = half(MXCSR).into();
    }
    if requested & X87 != 0 {
        reset_x87(legacy);
        legacy.x87 = Legacy::INITIAL.x87;
        if present & X87 != 0 {
            (legacy.control, legacy.status) = as_loaded(half(0), half(2));
            legacy.tags = area[4];
            for (index, register) in legacy.x87.iter_mut().enumerate() {
                register[..10].copy_from_slice(&area[X87_REGISTERS + 16 * index..][..10]);
            }
        }
    }
    let load = |bit: u32, offset: usize, bytes: &mut [u8]| match (
        requested >> bit & 1,
        present >> bit & 1,
    ) {
        (1, 1) => bytes.copy_from_slice(&area[offset..][..bytes.len()]),
        (1, _) => bytes.fill(0),
        _ => {}
    };
    load(1, XMM, legacy.xmm.as_flattened_mut());
    for (bit, bytes) in extended(cpu) {
        if let Some((offset, _)) = xsave_component(bit) {
            load(bit, offset, bytes);
        }
    }
    true
}

/// The control and status words as the processor keeps them. Whether they pass through it depends on
/// what has been translated, so that must change nothing.
fn as_loaded(control: u16, status: u16) -> (u16, u16) {
    const ERROR_AND_BUSY: u16 = 0x8080;
    let is_pending = status & !control & 0x3f != 0;
    (
        control & 0x1f3f | 0x40,
        status & !ERROR_AND_BUSY | if is_pending { ERROR_AND_BUSY } else { 0 },
    )
}

/// As `fninit` does.
pub(crate) fn reset_x87(legacy: &mut Legacy) {
    // The stack's top goes back to physical register 0, and the registers keep their contents.
    legacy.x87.rotate_right(usize::from(legacy.status >> 11 & 7));
    (legacy.control, legacy.status, legacy.tags) = (Legacy::INITIAL.control, 0, 0);
}
