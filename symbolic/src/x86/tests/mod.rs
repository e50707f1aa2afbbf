//! Checks each modelled instruction against the real processor.
//!
//! An instruction is interpreted with every register, flag and byte of memory a variable. Its terms must
//! then give what the processor does, both for those operands and for quite different ones. A solver
//! checks that their text means the same.

mod forms;
mod processor;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic};
use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_engine::Cpu;
use ttd_symbols::{Target, TargetRegister};
use ttd_trace_format::Address;

use self::forms::lines;
use self::processor::Processor;
use super::flags::{Flag, OVERFLOW, PLACES};
use super::{Decoded, InstructionContext, InstructionStep, Interpreter};
use crate::solver::process::SolverProcess;
use crate::solver::text;
use crate::term::{InputVariable, Term, TermNode, TermShape, evaluate};

const ROUNDS: usize = 24;
/// A state is `rax`, `rcx`, `rdx` and `rbx`; `ymm0` to `ymm2`; the memory at `rsi`; and a byte for each flag.
const VECTORS: usize = 32;
const MEMORY: usize = VECTORS + 96;
const FLAGS: usize = MEMORY + 64;
type State = [u8; FLAGS + 6];
const MEMORY_ADDRESS: u64 = 0x1000;

fn flags_of(state: &State) -> u64 {
    state[FLAGS..]
        .iter()
        .zip(PLACES)
        .fold(0x202, |flags, (bit, place)| flags | u64::from(bit & 1) << place)
}

/// Edge cases are far likelier than chance would make them.
fn random_state(random: &mut fastrand::Rng) -> State {
    let (mut state, tameness) = ([0; _], random.u8(..4));
    for word in state.chunks_mut(8) {
        let fill = random.choice([0, 0, 0xff]).unwrap();
        let plain_from = if random.u8(..3) < tameness { random.usize(..=4) } else { 8 };
        for (index, byte) in word.iter_mut().enumerate() {
            let edge = random
                .choice([0, 1, 0x7f, 0x80, 0xff, 40, 40])
                .filter(|_| random.u8(..4) < tameness);
            *byte = if index >= plain_from { fill } else { edge.unwrap_or(random.u8(..)) };
        }
    }
    state[FLAGS..].fill_with(|| random.u8(..2));
    state
}

struct Memory<'a>(&'a State);

impl Target for Memory<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        let bytes = self.0[MEMORY..FLAGS]
            .get(address.0.wrapping_sub(MEMORY_ADDRESS) as usize..)
            .and_then(|it| it.get(..buffer.len()));
        bytes.map(|it| buffer.copy_from_slice(it)).is_some()
    }

    fn register(&self, _: TargetRegister) -> Option<u128> {
        None
    }
}

fn cpu_of(state: &State) -> Cpu {
    let mut cpu = Cpu { flags: flags_of(state), ..Cpu::default() };
    for (index, word) in state[..VECTORS].as_chunks().0.iter().enumerate() {
        cpu.general[index] = u64::from_le_bytes(*word);
    }
    cpu.general[6] = MEMORY_ADDRESS;
    for (index, [low, high]) in
        state[VECTORS..MEMORY].as_chunks().0.as_chunks().0.iter().enumerate()
    {
        (cpu.legacy.xmm[index], cpu.ymm_high[index]) = (*low, *high);
    }
    cpu
}

fn register_of(index: usize) -> (RegisterSlot, u32) {
    match index.checked_sub(VECTORS) {
        None => (RegisterSlot(index as u8 / 8), index as u32 % 8),
        Some(index) => (RegisterSlot::vector(index as u8 / 32), index as u32 % 32),
    }
}

fn symbolic(state: &State) -> Interpreter {
    let mut it = Interpreter::default();
    for (index, &value) in state.iter().enumerate() {
        let byte = it.terms.variable(
            InputVariable::Byte { source: 0, index: index as u32 },
            value.into(),
            [0, 255],
        );
        match index {
            ..MEMORY => it.set_register(register_of(index).0, register_of(index).1, byte),
            MEMORY..FLAGS => it.store(Address(MEMORY_ADDRESS + (index - MEMORY) as u64), byte),
            _ => it.registers.set_flag(index - FLAGS, Some(Flag::Given(it.terms.bit(byte, 0)))),
        }
    }
    it
}

fn values(nodes: &[TermNode], state: &State) -> Vec<u128> {
    let mut values: Vec<u128> = Vec::new();
    for node in nodes {
        values.push(match node.shape {
            TermShape::Variable(InputVariable::Byte { index, .. }) => state[index as usize].into(),
            shape => {
                evaluate(shape, node.bits, |it| (values[it.0 as usize], nodes[it.0 as usize].bits))
                    .unwrap()
            }
        });
    }
    values
}

/// The flags that mean nothing after an instruction on some operands.
fn undefined(instruction: &iced_x86::Instruction, before: &State) -> u32 {
    use Mnemonic::*;
    let is_shift = matches!(instruction.mnemonic(), Shl | Shr | Sar | Rol | Ror | Shld | Shrd);
    let size = instruction.op0_register().size().max(instruction.memory_size().size()) as u8;
    let count = instruction
        .try_immediate(instruction.op_count().saturating_sub(1))
        .map_or(before[8], |it| it as u8)
        & if size == 8 { 63 } else { 31 };
    let overflow = u32::from(is_shift && count > 1) << OVERFLOW;
    let carry = u32::from(matches!(instruction.mnemonic(), Shl | Shr) && count >= 8 * size)
        << super::flags::CARRY;
    instruction.rflags_undefined() & !u32::from(is_shift && count == 1) | overflow | carry
}

#[test]
fn every_modelled_instruction_does_what_the_processor_does() {
    let lines = lines();
    // Each instruction of a line is also a line, for the states in between.
    let mut all =
        Vec::from_iter(lines.iter().flat_map(|it| it.split(';')).map(|it| it.trim().to_owned()));
    all.sort();
    all.dedup();
    let numbers: HashMap<&str, usize> = all.iter().map(String::as_str).zip(0..).collect();
    let (mut processor, mut random) = (Processor::new(&all), fastrand::Rng::with_seed(9));
    let mut solver = SolverProcess::start("z3").unwrap();
    for line in &lines {
        let parts = Vec::from_iter(line.split(';').map(|it| numbers[it.trim()]));
        let mut compared = 0;
        for round in 0..ROUNDS {
            let states = [random_state(&mut random), random_state(&mut random)];
            let (mut it, mut now, mut last) = (symbolic(&states[0]), states, None);
            for &part in &parts {
                let outcomes = now.map(|it| processor.run(part, &it));
                let instruction =
                    Decoder::new(64, &outcomes[0].code, DecoderOptions::NONE).decode();
                let (decoded, cpu) = (
                    Decoded::new(instruction, &mut InstructionInfoFactory::new()),
                    cpu_of(&now[0]),
                );
                match it.is_touched(&decoded, &cpu) {
                    true => it.interpret(&decoded, &cpu, &Memory(&now[0])),
                    false => it.pass_over(&decoded, &cpu),
                }
                let meaningless = [0, 1].map(|side| undefined(&instruction, &now[side]));
                now = [outcomes[0].after, outcomes[1].after];
                last = Some((instruction, outcomes, meaningless));
            }
            let (instruction, outcomes, meaningless) = last.unwrap();
            let cpu = cpu_of(&now[0]);
            let mut step = InstructionStep {
                context: InstructionContext { it: &mut it, cpu: &cpu, target: &Memory(&now[0]) },
                instruction: &instruction,
            };
            let results = Vec::from_iter((0..now[0].len()).map(|index| {
                match index {
                    ..MEMORY => step.context.part(register_of(index).0, register_of(index).1, 1),
                    MEMORY..FLAGS => step
                        .context
                        .load_at(Address(MEMORY_ADDRESS + (index - MEMORY) as u64), 1)
                        .unwrap(),
                    _ => step.flag(index - FLAGS),
                }
            }));
            assert!(
                it.approximations.0.is_empty(),
                "{line}: {:?} on {:02x?}",
                it.approximations,
                states[0]
            );
            for side in 0..2 {
                let values = values(&it.terms.nodes, &states[side]);
                let is_on_path = it.decisions.iter().all(|decision| {
                    values[decision.term.0 as usize] == it.terms.value(decision.term)
                });
                let went_alike = (outcomes[0].has_jumped, outcomes[0].has_faulted)
                    == (outcomes[side].has_jumped, outcomes[side].has_faulted);
                let is_jump = instruction.flow_control() == FlowControl::ConditionalBranch;
                assert!(
                    if is_jump { is_on_path == went_alike } else { went_alike || !is_on_path },
                    "{line}: the path on {states:02x?}"
                );
                if !is_on_path || outcomes[side].has_faulted {
                    continue;
                }
                for (index, term) in results.iter().enumerate() {
                    let is_meaningless = index
                        .checked_sub(FLAGS)
                        .is_some_and(|flag| (meaningless[0] | meaningless[side]) >> flag & 1 == 1);
                    assert!(
                        is_meaningless || values[term.0 as usize] == u128::from(now[side][index]),
                        "{line}: byte {index} in state {side} of {states:02x?}"
                    );
                }
                compared += side;
                if (round, side) == (0, 0) {
                    check_text(&mut solver, &it, &results, &states[1], line);
                }
            }
        }
        assert!(compared > 0, "{line} never met other operands on the same path");
    }
}

/// The solver must make of the terms what [`evaluate`] does.
fn check_text(
    solver: &mut SolverProcess,
    it: &Interpreter,
    results: &[Term],
    state: &State,
    line: &str,
) {
    let is_new = |term: &&Term| {
        !matches!(it.terms.shape(**term), TermShape::Variable(_) | TermShape::Constant(_))
    };
    let mut roots = Vec::from_iter(results.iter().filter(is_new).copied());
    let nodes = it.terms.export(roots.iter_mut());
    let (expected, mut script) = (values(&nodes, state), "(push 1)".to_owned());
    for (index, node) in nodes.iter().enumerate() {
        script += &match node.shape {
            TermShape::Variable(variable) => format!(
                "(define-fun {} () (_ BitVec 8) {})",
                text::name_of(variable),
                text::literal(expected[index], 8)
            ),
            _ => String::new(),
        };
    }
    let claims = String::from_iter(
        roots.iter().map(|it| text::equality(&nodes, *it, expected[it.0 as usize])),
    );
    let claims =
        text::bound(&nodes, (0..nodes.len() as u32).map(Term), &format!("(and true {claims})"));
    let answer = solver.ask(
        &format!("{script}(assert (not {claims}))(check-sat)(pop 1)"),
        Instant::now() + Duration::from_secs(120),
    );
    assert_eq!(answer.unwrap().as_deref(), Some("unsat"), "{line}");
}
