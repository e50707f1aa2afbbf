//! From bits that are to be written to the alterations that write them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use ttd_replayer::machine::{Alteration, Computation};
use ttd_symbols::{BitHolder, BitWrite, Target, TargetRegister};
use ttd_trace_format::{Address, Register};

const RETURN: u8 = 0xc3;
const JUMP: u8 = 0xe9;
/// Of `movups xmm, [rip + distance]`, with a prefix whether or not it needs one.
const LOAD_LENGTH: usize = 8;

/// A later write wins over an earlier one. With `returns`, a `ret` instruction follows.
pub fn alterations(
    thread: &dyn Target,
    writes: &[BitWrite],
    returns: bool,
) -> Result<Vec<Alteration>> {
    let (mut memory, mut general, mut vectors) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for &BitWrite { holder, mask, bits } in writes {
        let register = match holder {
            BitHolder::Register(register) => register,
            BitHolder::Memory(start) => {
                let bytes = mask.to_le_bytes().into_iter().zip(bits.to_le_bytes()).zip(0..);
                for ((mask, bits), offset) in bytes.filter(|((mask, _), _)| *mask != 0) {
                    let (address, mut old): (Address, _) = (start + offset, [0]);
                    if !thread.read(address, &mut old) {
                        bail!("there is no memory at {address}");
                    }
                    let byte = memory.entry(address).or_insert(old[0]);
                    *byte = *byte & !mask | bits & mask;
                }
                continue;
            }
        };
        let old = thread.register(register).context("that register does not exist")?;
        let slot = match register {
            TargetRegister::General(number) => general.entry(number),
            TargetRegister::Flags => general.entry(Register::FLAGS.0),
            TargetRegister::FsBase => general.entry(Register::FS_BASE.0),
            TargetRegister::GsBase => general.entry(Register::GS_BASE.0),
            TargetRegister::Xmm(number) => vectors.entry(number),
            TargetRegister::Rip => {
                bail!("the program counter cannot be set; try --flip or --return")
            }
            TargetRegister::St(_) => bail!("an x87 register cannot be set"),
        };
        let value = slot.or_insert(old);
        *value = *value & !mask | bits & mask;
    }
    let memory =
        memory.into_iter().map(|(address, it)| Alteration::Write { address, bytes: vec![it] });
    let general = general.into_iter().map(|(number, value)| Alteration::Set {
        register: Register(number),
        size: 8,
        value: Computation::Constant(value as u64),
    });
    let code = (returns || !vectors.is_empty()).then(|| substitute(&vectors, returns));
    Ok(memory.chain(general).chain(code).collect())
}

/// No event can set a vector register, so code does. The values follow its last instruction.
fn substitute(vectors: &BTreeMap<u8, u128>, returns: bool) -> Alteration {
    let loads = LOAD_LENGTH * vectors.len();
    let last = match returns {
        true => vec![RETURN],
        false => [&[JUMP][..], &(-(loads as i32 + 5)).to_le_bytes()].concat(),
    };
    let mut code = Vec::new();
    for (index, number) in vectors.keys().enumerate() {
        let distance = loads + last.len() + 16 * index - LOAD_LENGTH * (index + 1);
        code.extend([0x40 | number >> 3 << 2, 0x0f, 0x10, (number & 7) << 3 | 5]);
        code.extend((distance as u32).to_le_bytes());
    }
    code.extend(last);
    code.extend(vectors.values().flat_map(|value| value.to_le_bytes()));
    Alteration::Substitute { code, steps: vectors.len() as u8 + 1 }
}
