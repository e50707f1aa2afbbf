//! What kind of operation each vector mnemonic stands for. All sizes are in bytes.
//!
//! A mnemonic that is not here gets the general rule: all that it writes depends on all it reads.

use iced_x86::Mnemonic::{self, *};

#[derive(Clone, Copy)]
pub(super) enum Operation {
    /// Copies as much as the smaller operand holds.
    Move,
    /// Copies the lowest element, and clears the rest.
    MoveLow,
    /// Gathers the top bit of each byte.
    Signs,
    Bitwise,
    /// Shifts the bits within each element of this size.
    ShiftBits(u32),
    /// Makes each element from the same element of every source. The decoder knows their size.
    ByElement,
    /// Computes only the lowest element, which has this size.
    Scalar(u32),
    /// As `Scalar`, from the last source alone. Any other only fills the rest of the register.
    UnaryScalar(u32),
    /// Writes only the flags.
    CompareScalars,
    Rearrange(Rearrangement),
}

/// An operation that only moves bytes about. A number is the size of the element that it moves,
/// and a half is 8 bytes.
#[derive(Clone, Copy)]
pub(super) enum Rearrangement {
    MoveScalar(u32),
    MoveLowHalf,
    MoveHighHalf,
    MoveLowToHigh,
    MoveHighToLow,
    DuplicateLowHalf,
    ShuffleDoublewords,
    ShuffleLowWords,
    ShuffleSingles,
    ShuffleDoubles,
    PermuteQuadwords,
    ShiftBytesRight,
    ShiftBytesLeft,
    ShiftPairRight,
    Broadcast(u32),
    Insert(u32),
    Extract(u32),
    ZeroExtend { narrow: u32, wide: u32 },
    InterleaveLow(u32),
    InterleaveHigh(u32),
}

impl Operation {
    pub(super) fn of(mnemonic: Mnemonic) -> Option<Self> {
        Some(match mnemonic {
            Movdqa | Vmovdqa | Movdqu | Vmovdqu | Vmovdqa32 | Vmovdqa64 | Vmovdqu8 | Vmovdqu16
            | Vmovdqu32 | Vmovdqu64 | Movdq2q | Movaps | Vmovaps | Movapd | Vmovapd | Movups
            | Vmovups | Movupd | Vmovupd | Movntdq | Vmovntdq | Movntdqa | Vmovntdqa | Movntps
            | Vmovntps | Movntpd | Vmovntpd | Movntss | Movntsd | Lddqu | Vlddqu | Kmovb
            | Kmovw | Kmovd | Kmovq => Self::Move,
            Movd | Vmovd | Movq | Vmovq => Self::MoveLow,
            Pmovmskb | Vpmovmskb => Self::Signs,

            Pand | Vpand | Vpandd | Vpandq | Pandn | Vpandn | Vpandnd | Vpandnq | Por | Vpor
            | Vpord | Vporq | Pxor | Vpxor | Vpxord | Vpxorq | Andps | Vandps | Andpd | Vandpd
            | Andnps | Vandnps | Andnpd | Vandnpd | Orps | Vorps | Orpd | Vorpd | Xorps
            | Vxorps | Xorpd | Vxorpd => Self::Bitwise,
            Psllw | Vpsllw | Psrlw | Vpsrlw | Psraw | Vpsraw => Self::ShiftBits(2),
            Pslld | Vpslld | Psrld | Vpsrld | Psrad | Vpsrad => Self::ShiftBits(4),
            Psllq | Vpsllq | Psrlq | Vpsrlq | Vpsraq => Self::ShiftBits(8),

            // Integers.
            Paddb | Vpaddb | Paddw | Vpaddw | Paddd | Vpaddd | Paddq | Vpaddq | Paddsb
            | Vpaddsb | Paddsw | Vpaddsw | Paddusb | Vpaddusb | Paddusw | Vpaddusw | Psubb
            | Vpsubb | Psubw | Vpsubw | Psubd | Vpsubd | Psubq | Vpsubq | Psubsb | Vpsubsb
            | Psubsw | Vpsubsw | Psubusb | Vpsubusb | Psubusw | Vpsubusw | Pmullw | Vpmullw
            | Pmulld | Vpmulld | Vpmullq | Pcmpeqb | Vpcmpeqb | Pcmpeqw | Vpcmpeqw | Pcmpeqd
            | Vpcmpeqd | Pcmpeqq | Vpcmpeqq | Pcmpgtb | Vpcmpgtb | Pcmpgtw | Vpcmpgtw | Pcmpgtd
            | Vpcmpgtd | Pcmpgtq | Vpcmpgtq | Pminsb | Vpminsb | Pminsw | Vpminsw | Pminsd
            | Vpminsd | Vpminsq | Pminub | Vpminub | Pminuw | Vpminuw | Pminud | Vpminud
            | Vpminuq | Pmaxsb | Vpmaxsb | Pmaxsw | Vpmaxsw | Pmaxsd | Vpmaxsd | Vpmaxsq
            | Pmaxub | Vpmaxub | Pmaxuw | Vpmaxuw | Pmaxud | Vpmaxud | Vpmaxuq | Pabsb | Vpabsb
            | Pabsw | Vpabsw | Pabsd | Vpabsd | Vpabsq | Pavgb | Vpavgb | Pavgw | Vpavgw => {
                Self::ByElement
            }
            // Floating point.
            Vaddph | Addps | Vaddps | Addpd | Vaddpd | Vsubph | Subps | Vsubps | Subpd | Vsubpd
            | Vmulph | Mulps | Vmulps | Mulpd | Vmulpd | Vdivph | Divps | Vdivps | Divpd
            | Vdivpd | Vminph | Minps | Vminps | Minpd | Vminpd | Vmaxph | Maxps | Vmaxps
            | Maxpd | Vmaxpd | Vsqrtph | Sqrtps | Vsqrtps | Sqrtpd | Vsqrtpd | Vcmpph | Cmpps
            | Vcmpps | Cmppd | Vcmppd => Self::ByElement,
            // Fused multiplication and addition.
            Vfmaddps | Vfmaddpd | Vfmadd132ph | Vfmadd132ps | Vfmadd132pd | Vfmadd213ph
            | Vfmadd213ps | Vfmadd213pd | Vfmadd231ph | Vfmadd231ps | Vfmadd231pd | Vfmsubps
            | Vfmsubpd | Vfmsub132ph | Vfmsub132ps | Vfmsub132pd | Vfmsub213ph | Vfmsub213ps
            | Vfmsub213pd | Vfmsub231ph | Vfmsub231ps | Vfmsub231pd | Vfnmaddps | Vfnmaddpd
            | Vfnmadd132ph | Vfnmadd132ps | Vfnmadd132pd | Vfnmadd213ph | Vfnmadd213ps
            | Vfnmadd213pd | Vfnmadd231ph | Vfnmadd231ps | Vfnmadd231pd | Vfnmsubps | Vfnmsubpd
            | Vfnmsub132ph | Vfnmsub132ps | Vfnmsub132pd | Vfnmsub213ph | Vfnmsub213ps
            | Vfnmsub213pd | Vfnmsub231ph | Vfnmsub231ps | Vfnmsub231pd | Vfmaddsubps
            | Vfmaddsubpd | Vfmaddsub132ph | Vfmaddsub132ps | Vfmaddsub132pd | Vfmaddsub213ph
            | Vfmaddsub213ps | Vfmaddsub213pd | Vfmaddsub231ph | Vfmaddsub231ps
            | Vfmaddsub231pd | Vfmsubaddps | Vfmsubaddpd | Vfmsubadd132ph | Vfmsubadd132ps
            | Vfmsubadd132pd | Vfmsubadd213ph | Vfmsubadd213ps | Vfmsubadd213pd
            | Vfmsubadd231ph | Vfmsubadd231ps | Vfmsubadd231pd | Vfmaddcph => Self::ByElement,

            Addss | Vaddss | Subss | Vsubss | Mulss | Vmulss | Divss | Vdivss | Minss | Vminss
            | Maxss | Vmaxss | Cmpss | Vcmpss | Vfixupimmss | Vfpclassss | Vfrczss | Vgetexpss
            | Vgetmantss | Vrangess | Vreducess | Vrndscaless | Vscalefss | Vfmaddss
            | Vfmadd132ss | Vfmadd213ss | Vfmadd231ss | Vfmsubss | Vfmsub132ss | Vfmsub213ss
            | Vfmsub231ss | Vfnmaddss | Vfnmadd132ss | Vfnmadd213ss | Vfnmadd231ss | Vfnmsubss
            | Vfnmsub132ss | Vfnmsub213ss | Vfnmsub231ss => Self::Scalar(4),
            Addsd | Vaddsd | Subsd | Vsubsd | Mulsd | Vmulsd | Divsd | Vdivsd | Minsd | Vminsd
            | Maxsd | Vmaxsd | Cmpsd | Vcmpsd | Vfixupimmsd | Vfpclasssd | Vfrczsd | Vgetexpsd
            | Vgetmantsd | Vrangesd | Vreducesd | Vrndscalesd | Vscalefsd | Vfmaddsd
            | Vfmadd132sd | Vfmadd213sd | Vfmadd231sd | Vfmsubsd | Vfmsub132sd | Vfmsub213sd
            | Vfmsub231sd | Vfnmaddsd | Vfnmadd132sd | Vfnmadd213sd | Vfnmadd231sd | Vfnmsubsd
            | Vfnmsub132sd | Vfnmsub213sd | Vfnmsub231sd => Self::Scalar(8),
            Vcvtsh2ss | Cvtsd2ss | Vcvtsd2ss | Cvtsi2ss | Vcvtsi2ss | Vcvtusi2ss | Sqrtss
            | Vsqrtss | Roundss | Vroundss | Rcpss | Vrcpss | Vrcp14ss | Vrcp28ss | Rsqrtss
            | Vrsqrtss | Vrsqrt14ss | Vrsqrt28ss => Self::UnaryScalar(4),
            Vcvtsh2sd | Cvtss2sd | Vcvtss2sd | Cvtsi2sd | Vcvtsi2sd | Vcvtusi2sd | Sqrtsd
            | Vsqrtsd | Roundsd | Vroundsd | Vrcp14sd | Vrcp28sd | Vrsqrt14sd | Vrsqrt28sd
            | Vcvtsh2si | Cvtss2si | Vcvtss2si | Cvtsd2si | Vcvtsd2si | Vcvttsh2si | Cvttss2si
            | Vcvttss2si | Cvttsd2si | Vcvttsd2si => Self::UnaryScalar(8),
            Comiss | Vcomiss | Comisd | Vcomisd | Ucomiss | Vucomiss | Ucomisd | Vucomisd => {
                Self::CompareScalars
            }

            _ => Self::Rearrange(Rearrangement::of(mnemonic)?),
        })
    }
}

impl Rearrangement {
    fn of(mnemonic: Mnemonic) -> Option<Self> {
        Some(match mnemonic {
            Movss | Vmovss => Self::MoveScalar(4),
            Movsd | Vmovsd => Self::MoveScalar(8),
            Movlps | Vmovlps | Movlpd | Vmovlpd => Self::MoveLowHalf,
            Movhps | Vmovhps | Movhpd | Vmovhpd => Self::MoveHighHalf,
            Movlhps | Vmovlhps => Self::MoveLowToHigh,
            Movhlps | Vmovhlps => Self::MoveHighToLow,
            Movddup | Vmovddup => Self::DuplicateLowHalf,

            Pshufd | Vpshufd => Self::ShuffleDoublewords,
            Pshuflw | Vpshuflw => Self::ShuffleLowWords,
            Shufps | Vshufps => Self::ShuffleSingles,
            Shufpd | Vshufpd => Self::ShuffleDoubles,
            Vpermq | Vpermpd => Self::PermuteQuadwords,
            Psrldq | Vpsrldq => Self::ShiftBytesRight,
            Pslldq | Vpslldq => Self::ShiftBytesLeft,
            Palignr | Vpalignr => Self::ShiftPairRight,

            Vpbroadcastb => Self::Broadcast(1),
            Vpbroadcastw => Self::Broadcast(2),
            Vpbroadcastd | Vbroadcastss => Self::Broadcast(4),
            Vpbroadcastq | Vbroadcastsd | Vbroadcastf32x2 | Vbroadcasti32x2 => Self::Broadcast(8),
            Vbroadcastf128 | Vbroadcastf32x4 | Vbroadcastf64x2 | Vbroadcasti128
            | Vbroadcasti32x4 | Vbroadcasti64x2 => Self::Broadcast(16),
            Vbroadcastf32x8 | Vbroadcastf64x4 | Vbroadcasti32x8 | Vbroadcasti64x4 => {
                Self::Broadcast(32)
            }

            Pinsrb | Vpinsrb => Self::Insert(1),
            Pinsrw | Vpinsrw => Self::Insert(2),
            Pinsrd | Vpinsrd => Self::Insert(4),
            Pinsrq | Vpinsrq => Self::Insert(8),
            Vinsertf128 | Vinsertf32x4 | Vinsertf64x2 | Vinserti128 | Vinserti32x4
            | Vinserti64x2 => Self::Insert(16),
            Vinsertf32x8 | Vinsertf64x4 | Vinserti32x8 | Vinserti64x4 => Self::Insert(32),

            Pextrb | Vpextrb => Self::Extract(1),
            Pextrw | Vpextrw => Self::Extract(2),
            Pextrd | Vpextrd | Extractps | Vextractps => Self::Extract(4),
            Pextrq | Vpextrq => Self::Extract(8),
            Vextractf128 | Vextractf32x4 | Vextractf64x2 | Vextracti128 | Vextracti32x4
            | Vextracti64x2 => Self::Extract(16),
            Vextractf32x8 | Vextractf64x4 | Vextracti32x8 | Vextracti64x4 => Self::Extract(32),

            Pmovzxbw | Vpmovzxbw => Self::ZeroExtend { narrow: 1, wide: 2 },
            Pmovzxbd | Vpmovzxbd => Self::ZeroExtend { narrow: 1, wide: 4 },
            Pmovzxbq | Vpmovzxbq => Self::ZeroExtend { narrow: 1, wide: 8 },
            Pmovzxwd | Vpmovzxwd => Self::ZeroExtend { narrow: 2, wide: 4 },
            Pmovzxwq | Vpmovzxwq => Self::ZeroExtend { narrow: 2, wide: 8 },
            Pmovzxdq | Vpmovzxdq => Self::ZeroExtend { narrow: 4, wide: 8 },

            Punpcklbw | Vpunpcklbw => Self::InterleaveLow(1),
            Punpcklwd | Vpunpcklwd => Self::InterleaveLow(2),
            Punpckldq | Vpunpckldq | Unpcklps | Vunpcklps => Self::InterleaveLow(4),
            Punpcklqdq | Vpunpcklqdq | Unpcklpd | Vunpcklpd => Self::InterleaveLow(8),
            Punpckhbw | Vpunpckhbw => Self::InterleaveHigh(1),
            Punpckhwd | Vpunpckhwd => Self::InterleaveHigh(2),
            Punpckhdq | Vpunpckhdq | Unpckhps | Vunpckhps => Self::InterleaveHigh(4),
            Punpckhqdq | Vpunpckhqdq | Unpckhpd | Vunpckhpd => Self::InterleaveHigh(8),

            _ => return None,
        })
    }
}

/// Whether it gives a constant when both of its sources are the same register.
#[rustfmt::skip]
pub(super) fn cancels_equal_sources(mnemonic: Mnemonic) -> bool {
    matches!(
        mnemonic,
        Pxor | Vpxor | Vpxord | Vpxorq | Xorps | Vxorps | Xorpd | Vxorpd
        | Pandn | Vpandn | Vpandnd | Vpandnq | Andnps | Vandnps | Andnpd | Vandnpd
        | Psubb | Vpsubb | Psubw | Vpsubw | Psubd | Vpsubd | Psubq | Vpsubq
        | Psubsb | Vpsubsb | Psubsw | Vpsubsw | Psubusb | Vpsubusb | Psubusw | Vpsubusw
        | Pcmpeqb | Vpcmpeqb | Pcmpeqw | Vpcmpeqw | Pcmpeqd | Vpcmpeqd | Pcmpeqq | Vpcmpeqq
        | Pcmpgtb | Vpcmpgtb | Pcmpgtw | Vpcmpgtw | Pcmpgtd | Vpcmpgtd | Pcmpgtq | Vpcmpgtq
    )
}
