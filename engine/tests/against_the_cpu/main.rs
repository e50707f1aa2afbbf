//! The translator against the real processor. Each random function runs natively, and then through
//! the engine in every way that the engine can run it. All must leave the same registers, flags and
//! memory, and the engine's ways must log the same branches.
//!
//! A process has one engine, so this runs on one thread with a harness of its own.
#![allow(unsafe_code, clippy::unwrap_used)]

mod generate;

use std::process::Command;

use generate::{DATA, DATA_LENGTH, Generator, LEGACY_STATE};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use ttd_engine::{Cpu, Engine, FAULT_SIGNALS, Stop, host, memory, reg};
use ttd_trace_format::{Address, Backing, Effect, Mapping, Protection, Role, Span};

const SEEDS: u64 = 2000;
/// The argument with which it runs itself under QEMU, and for how many seeds.
const EMULATED: (&str, u64) = ("--emulated", 40);
/// Within a 32-bit displacement of the code cache, and far beyond it.
const PLACES: [u64; 2] = [0x1000_0000, 0x3333_0000_0000];
const STACK_TOP: u64 = 0x8000;
/// The function returns to a `syscall` here.
const EXIT: u64 = DATA as u64 - 2;

#[derive(Clone, Copy, Debug)]
enum Way {
    Freely,
    InSmallBudgets,
    Stepped,
    AsWritableCode,
    Summarised,
    Watched,
}

extern "C" fn on_fault(_: i32, info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: these are a handler's arguments.
    if !unsafe { ttd_engine::claim_fault(info, context) } {
        std::process::abort();
    }
}

fn initial_data(seed: u64) -> Vec<u8> {
    let mut data = vec![0; DATA_LENGTH];
    fastrand::Rng::with_seed(!seed).fill(&mut data);
    data[LEGACY_STATE..][..512].fill(0);
    data[LEGACY_STATE..][..2].copy_from_slice(&0x37f_u16.to_le_bytes());
    data[LEGACY_STATE + 24..][..4].copy_from_slice(&0x1f80_u32.to_le_bytes());
    data
}

fn final_data(base: Address) -> Vec<u8> {
    let mut data = memory::read_array::<DATA_LENGTH>(base + DATA as u64).unwrap().to_vec();
    // The engine hides the x87's last instruction and operand, and the maker's MXCSR mask.
    data[LEGACY_STATE + 5..LEGACY_STATE + 24].fill(0);
    data[LEGACY_STATE + 28..LEGACY_STATE + 32].fill(0);
    data
}

/// The outcome bits and the target ids.
type Path = (Vec<u8>, Vec<u8>);

fn translated(engine: &mut Engine, base: Address, way: Way, seed: u64) -> Path {
    let mut rng = fastrand::Rng::with_seed(seed);
    let protection =
        if matches!(way, Way::AsWritableCode) { Protection(7) } else { Protection::READ_EXECUTE };
    let mapping = Mapping { protection, backing: Backing::Zeros, role: Role::Plain };
    engine.note(&Effect::Map { span: Span::new(base, DATA as u64), mapping });
    engine.summarise(matches!(way, Way::Summarised));
    let watched = Span::new(base + DATA as u64, DATA_LENGTH as u64);
    engine.set_watched(matches!(way, Way::Watched).then_some(watched).into_iter().collect(), true);

    let mut cpu = Cpu { pc: base, ..Cpu::default() };
    cpu.general[reg::RSP] = (base + STACK_TOP - 8).0;
    memory::write(cpu.stack_pointer(), &(base + EXIT).0.to_le_bytes()).unwrap();
    engine.branches().clear();
    loop {
        let (before, budget) = (engine.tick(), rng.u64(0..3));
        let stop = match way {
            Way::Stepped => engine.step(&mut cpu),
            Way::InSmallBudgets => engine.run(&mut cpu, budget),
            _ => engine.run(&mut cpu, u64::MAX),
        };
        match stop {
            Stop::Syscall => break,
            Stop::Tick => assert_eq!(engine.tick() - before, budget),
            Stop::Stepped | Stop::Probe => {}
            other => panic!("{other:?} at {}: seed {seed}, {way:?}", cpu.pc),
        }
    }
    (engine.branches().outcomes.clone(), engine.branches().targets.clone())
}

fn check(engine: &mut Engine, base: Address, seed: u64, only_integers: bool) {
    memory::write(base, &Generator::function(seed, base.0, only_integers)).unwrap();
    let reset = || memory::write(base + DATA as u64, &initial_data(seed)).unwrap();
    reset();
    // SAFETY: the generator makes a C function that touches only its data area.
    unsafe { std::mem::transmute::<u64, extern "C" fn()>(base.0)() };
    let expected = final_data(base);
    assert_ne!(expected, initial_data(seed));

    let mut first_path = None;
    for way in [
        Way::Freely,
        Way::InSmallBudgets,
        Way::Stepped,
        Way::AsWritableCode,
        Way::Summarised,
        Way::Watched,
    ] {
        // These two flush the cache, which takes longer than the rest together.
        if matches!(way, Way::Summarised | Way::Watched) && !seed.is_multiple_of(4) {
            continue;
        }
        reset();
        let path = translated(engine, base, way, seed);
        let difference =
            final_data(base).iter().zip(&expected).position(|(ours, native)| ours != native);
        assert_eq!(
            difference, None,
            "the data differs at this offset: seed {seed}, {way:?}, at {base}"
        );
        assert_eq!(path, *first_path.get_or_insert_with(|| path.clone()), "seed {seed}, {way:?}");
    }
}

fn flags_survive_a_fault_in_setcc(engine: &mut Engine, base: Address) {
    // cmp eax, 2; seto [rcx]; with both registers zero.
    memory::write(base, &[0x83, 0xf8, 0x02, 0x0f, 0x90, 0x01]).unwrap();
    let (protection, backing, role) = (Protection::READ_EXECUTE, Backing::Zeros, Role::Plain);
    let mapping = Mapping { protection, backing, role };
    engine.note(&Effect::Map { span: Span::new(base, DATA as u64), mapping });
    engine.summarise(false);
    engine.set_watched(Vec::new(), false);
    let mut cpu = Cpu { pc: base, ..Cpu::default() };
    assert!(matches!(engine.run(&mut cpu, 1), Stop::Fault(_)));
    assert_eq!((cpu.pc, cpu.flags), (base + 3, 0x293));
}

fn random_functions(seeds: u64, places: &[u64], only_integers: bool) {
    let mut engine = Engine::new().unwrap();
    // SAFETY: the stack is fresh, and the handler uses no thread-local state.
    unsafe {
        host::set_signal_stack(host::allocate(1 << 16).unwrap()).unwrap();
        for signal in FAULT_SIGNALS {
            host::set_disposition(signal, on_fault as host::SignalHandler as usize, 0).unwrap();
        }
    }
    for base in places.iter().copied().map(Address) {
        host::claim(
            Span::new(base, STACK_TOP),
            libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC,
        )
        .unwrap();
        memory::write(base + EXIT, &[0x0f, 0x05]).unwrap();
        (0..seeds).for_each(|seed| check(&mut engine, base, seed, only_integers));
        flags_survive_a_fault_in_setcc(&mut engine, base);
    }
}

/// QEMU's own results are the reference there. It refuses some odd encodings of vector instructions,
/// and some of its results change when an operand is moved out of RIP-relative reach.
fn under_software_emulation() -> Result<(), Failed> {
    let mut qemu = Command::new("qemu-x86_64");
    let ran = qemu.args(["-cpu", "max"]).arg(std::env::current_exe()?).arg(EMULATED.0).output()?;
    ran.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&ran.stderr).into())
}

fn main() {
    if std::env::args().any(|argument| argument == EMULATED.0) {
        return random_functions(EMULATED.1, &PLACES[..1], true);
    }
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let native = Trial::ignorable_test("random_functions", || {
        random_functions(SEEDS, &PLACES, false);
        // Without these, many instructions are not generated, and nothing is summarised.
        Ok(match is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
            true => Completion::Completed,
            false => Completion::ignored_with("this machine lacks AVX2 or BMI2"),
        })
    });
    let emulated = Trial::test("under_software_emulation", under_software_emulation);
    libtest_mimic::run(&arguments, vec![native, emulated]).exit()
}
