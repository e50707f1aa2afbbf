//! The registers as gdb knows them: one list gives both their description and their values.

use std::fmt::Write;

use ttd_engine::reg;
use ttd_replayer::session::ThreadState;

use super::packet::to_hex;

/// In gdb's order, each with its number in the CPU's.
pub const GENERAL: [(&str, usize); 16] = [
    ("rax", reg::RAX),
    ("rbx", reg::RBX),
    ("rcx", reg::RCX),
    ("rdx", reg::RDX),
    ("rsi", reg::RSI),
    ("rdi", reg::RDI),
    ("rbp", reg::RBP),
    ("rsp", reg::RSP),
    ("r8", reg::R8),
    ("r9", reg::R9),
    ("r10", reg::R10),
    ("r11", reg::R11),
    ("r12", reg::R12),
    ("r13", reg::R13),
    ("r14", reg::R14),
    ("r15", reg::R15),
];
/// What Linux gives every 64-bit program.
const SEGMENTS: [(&str, u128); 6] =
    [("cs", 0x33), ("ss", 0x2b), ("ds", 0), ("es", 0), ("fs", 0), ("gs", 0)];
const FLAGS: [(&str, u8); 11] = [
    ("CF", 0),
    ("PF", 2),
    ("AF", 4),
    ("ZF", 6),
    ("SF", 7),
    ("TF", 8),
    ("IF", 9),
    ("DF", 10),
    ("OF", 11),
    ("AC", 18),
    ("ID", 21),
];
/// The ways to look at a vector register: a field, the type of its elements, and their number.
const LANES: [(&str, &str, u8); 6] = [
    ("v4_float", "ieee_single", 4),
    ("v2_double", "ieee_double", 2),
    ("v16_int8", "int8", 16),
    ("v8_int16", "int16", 8),
    ("v4_int32", "int32", 4),
    ("v2_int64", "int64", 2),
];

struct Register {
    /// The part of gdb's i386 support that requires it.
    feature: &'static str,
    name: String,
    bits: usize,
    type_name: &'static str,
    value: Box<dyn Fn(&ThreadState) -> u128>,
}

#[derive(Default)]
struct List {
    feature: &'static str,
    registers: Vec<Register>,
}

impl List {
    fn add(
        &mut self,
        name: impl Into<String>,
        bits: usize,
        type_name: &'static str,
        value: impl Fn(&ThreadState) -> u128 + 'static,
    ) {
        let (feature, name, value) = (self.feature, name.into(), Box::new(value));
        self.registers.push(Register { feature, name, bits, type_name, value });
    }
}

fn all() -> Vec<Register> {
    let mut list = List { feature: "core", ..List::default() };
    for (name, index) in GENERAL {
        let type_name = if matches!(index, reg::RBP | reg::RSP) { "data_ptr" } else { "int64" };
        list.add(name, 64, type_name, move |it| it.registers.general[index].into());
    }
    list.add("rip", 64, "code_ptr", |it| it.registers.pc.0.into());
    list.add("eflags", 32, "eflags", |it| it.registers.flags.into());
    for (name, selector) in SEGMENTS {
        list.add(name, 32, "int32", move |_| selector);
    }
    for index in 0..8 {
        list.add(format!("st{index}"), 80, "i387_ext", move |it| it.registers.x87[index]);
    }
    list.add("fctrl", 32, "int", |it| it.registers.x87_control.into());
    list.add("fstat", 32, "int", |it| it.registers.x87_status.into());
    list.add("ftag", 32, "int", |it| it.registers.x87_tags.into());
    // A recorded program is shown zeros for the last x87 instruction.
    for name in ["fiseg", "fioff", "foseg", "fooff", "fop"] {
        list.add(name, 32, "int", |_| 0);
    }
    list.feature = "sse";
    for index in 0..16 {
        list.add(format!("xmm{index}"), 128, "vec128", move |it| it.registers.xmm[index]);
    }
    list.add("mxcsr", 32, "int", |it| it.registers.mxcsr.into());
    list.feature = "linux";
    list.add("orig_rax", 64, "int", |it| it.waiting_in.map_or(u64::MAX, u64::from).into());
    list.feature = "segments";
    list.add("fs_base", 64, "int", |it| it.registers.fs_base.0.into());
    list.add("gs_base", 64, "int", |it| it.registers.gs_base.0.into());
    list.feature = "avx";
    for index in 0..16 {
        list.add(format!("ymm{index}h"), 128, "uint128", move |it| it.registers.ymm_high[index]);
    }
    list.registers
}

/// Without the [`description`], gdb expects these in the same order, but no AVX registers.
pub fn encode(thread: &ThreadState, is_described: bool) -> String {
    thread_local!(static ALL: Vec<Register> = all());
    let hex =
        |register: &Register| to_hex(&(register.value)(thread).to_le_bytes()[..register.bits / 8]);
    let is_expected = |register: &&Register| is_described || register.feature != "avx";
    ALL.with(|all| all.iter().filter(is_expected).map(hex).collect())
}

/// The thread with those of the registers in `bytes` that a call can be given.
pub fn decode(thread: &ThreadState, mut bytes: &[u8]) -> Option<ThreadState> {
    let mut thread = thread.clone();
    let (registers, mut vectors) = (&mut thread.registers, 0..);
    for Register { name, bits, type_name, .. } in
        all().into_iter().take_while(|it| it.feature != "linux")
    {
        let own = bytes.split_off(..bits / 8)?;
        let value = own.iter().rfold(0, |value, &byte| value << 8 | u128::from(byte));
        match GENERAL.iter().find(|(it, _)| *it == name) {
            Some((_, index)) => registers.general[*index] = value as u64,
            None if name == "rip" => registers.pc.0 = value as u64,
            None if name == "eflags" => registers.flags = value as u64,
            None if type_name == "vec128" => registers.xmm[vectors.next()?] = value,
            None => {}
        }
    }
    Some(thread)
}

/// The types that a feature's registers need, and that gdb does not have built in.
fn types_of(feature: &str) -> String {
    match feature {
        "core" => {
            let bits = FLAGS
                .map(|(name, bit)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#));
            format!(r#"<flags id="eflags" size="4">{}</flags>"#, bits.concat())
        }
        "sse" => {
            let vectors = LANES.map(|(id, of, count)| {
                format!(r#"<vector id="{id}" type="{of}" count="{count}"/>"#)
            });
            let fields = LANES.map(|(id, ..)| format!(r#"<field name="{id}" type="{id}"/>"#));
            let whole = r#"<field name="uint128" type="uint128"/>"#;
            format!(r#"{}<union id="vec128">{}{whole}</union>"#, vectors.concat(), fields.concat())
        }
        _ => String::new(),
    }
}

pub fn description() -> String {
    let mut xml =
        "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>".to_owned();
    for group in all().chunk_by(|a, b| a.feature == b.feature) {
        let feature = group[0].feature;
        let _ = write!(xml, r#"<feature name="org.gnu.gdb.i386.{feature}">{}"#, types_of(feature));
        for Register { name, bits, type_name, .. } in group {
            let _ = write!(xml, r#"<reg name="{name}" bitsize="{bits}" type="{type_name}"/>"#);
        }
        xml += "</feature>";
    }
    xml + "</target>"
}
