//! Damaged files, junk memory and nonsense expressions give answers or errors, never a panic.
//!
//! The damage is seeded. `TTD_DAMAGE_ROUNDS` asks for more of it.

use std::fs;
use std::sync::Arc;

use object::{Object, ObjectSection};
use ttd_symbols::{Format, Module, Program, Target, TargetRegister};

use crate::build::build;
use crate::core_dump::CoreDump;
use crate::state::stops;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn damage(&mut self, bytes: &mut [u8], places: usize) {
        for _ in 0..places {
            let (at, length) = (self.below(bytes.len()), [1, 1, 1, 8][self.below(4)]);
            let byte =
                [0, 0xff, 0x7f, bytes[at].wrapping_add(1), self.below(256) as u8][self.below(5)];
            bytes.iter_mut().skip(at).take(length).for_each(|old| *old = byte);
        }
    }
}

fn rounds() -> usize {
    std::env::var("TTD_DAMAGE_ROUNDS").map_or(100, |rounds| rounds.parse().expect("a number"))
}

/// Asks for everything, and returns the number of values seen.
fn explore(program: &Program, core: &CoreDump) -> usize {
    let mut values = 0;
    for frame in program.frames(core).take(4) {
        program.line_at(frame.pc);
        program.frame_code_at(frame.pc);
        for local in program.locals(core, &frame) {
            assert!(local.value.text(program, core, &Format::brief()).len() < 1 << 20);
            let _ = (local.value.memory(), local.value.type_name());
            local.value.children(program, core, 1..3);
            let _ = program
                .compile_value(frame.point, &format!("{}[1]", local.name))
                .map(|it| it.bytecode.evaluate(core));
            values += 1;
        }
    }
    values
}

#[test]
fn damaged_files_and_memory() {
    let mut random = Random(1);
    for (sample, recipe) in [
        ("values.c", "clang -g"),
        ("optimised.c", "gcc -O2 -g"),
        ("library.cpp", "g++ -g -std=c++17"),
        ("library.rs", "rustc -g -Cprefer-dynamic -Crpath --edition=2021"),
    ] {
        let built = build(sample, recipe);
        let mut core = stops(&built).remove(0).core;
        let original = fs::read(&built.binary).unwrap();
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*original).unwrap();
        let sections = file.sections().filter(|section| {
            section.name().is_ok_and(|name| {
                name.contains("debug") || name.contains("frame") || name.contains("sym")
            })
        });
        let mut regions: Vec<_> = sections.filter_map(|section| section.file_range()).collect();
        regions.extend([(0, 800), (original.len() as u64 - 2000, 2000)]);

        let mut values = 0;
        for _ in 0..rounds() {
            let mut bytes = original.clone();
            let (start, size) = regions[random.below(regions.len())];
            let places = 1 + random.below(2 + size as usize / 400);
            random.damage(&mut bytes[start as usize..][..size as usize], places);
            let Ok(module) = Module::new(Arc::new(bytes)) else { continue };
            assert!(module.line_table().rows().is_sorted_by(|a, b| a.end <= b.start));
            let mut modules = core.program.modules().to_vec();
            modules[0].module = module.into();
            let program = Program::new(modules);
            let _ =
                (program.find_line(sample, built.line("stop 1")), program.find_function("main"));
            values += explore(&program, &core);
        }
        assert!(values > rounds(), "the damage left nothing to look at");

        let stack_pointer = core.register(TargetRegister::RSP).unwrap() as u64;
        for _ in 0..rounds() {
            let holds_stack = |(start, bytes): &&mut (u64, Vec<u8>)| {
                stack_pointer.wrapping_sub(*start) < bytes.len() as u64
            };
            let (start, bytes) = core.memory.iter_mut().find(holds_stack).unwrap();
            random.damage(&mut bytes[(stack_pointer - *start) as usize..][..2000], 4);
            explore(&core.program, &core);
            assert!(core.program.calls(&core).count() < 1000);
        }
    }
}

#[test]
fn nonsense_expressions() {
    let words = r#"count list record bits .wide .name ->next grid ratio huge precise ( ) ( ) [ ] [1] * & - + ! ~ / % << >>
        == < && || ? : @ sizeof (int) (char*) (double) as u8 0 1 -1 1e9 0xffffffffffffffff 'a' "s" '\x ' " $rax $ $xmm0 :: . é .len()"#;
    let words: Vec<_> = words.split_whitespace().collect();
    let stop = &stops(&build("values.c", "gcc -g"))[0];
    let mut random = Random(2);
    let mut valid = 0;
    for _ in 0..rounds() * 200 {
        let text: String =
            (0..1 + random.below(6)).map(|_| words[random.below(words.len())]).collect();
        match stop.core.program.evaluate(&stop.core, &stop.frames[0], &text) {
            Ok(value) => {
                valid += usize::from(
                    !value.text(&stop.core.program, &stop.core, &Format::brief()).is_empty(),
                )
            }
            Err(error) => assert!(text.get(error.span.clone()).is_some(), "{text}: {error:?}"),
        }
    }
    assert!(valid > rounds());
}
