//! The generator of inputs, and the programs that it serves.

use std::fs;

use fastrand::Rng;

use crate::grammar::Grammar;
use crate::program::{self, Half, Judge, Language};

#[test]
fn a_grammar_expands_rules_repeats_numbers_and_choices() {
    let grammar = Grammar::parse("== list\n[«item*2..2»]¶\n== item\n«7..7»«a*¦a*»,\n").unwrap();
    assert_eq!(grammar.generate(&mut Rng::with_seed(0)).unwrap(), "[7a*,7a*,]\n");
}

#[test]
fn a_broken_grammar_is_refused() {
    for text in ["== a\n«b»", "== a\n«a»", "== a\n«1..2", "== a\n«a*x»", "== a"] {
        let generated = Grammar::parse(text).unwrap().generate(&mut Rng::with_seed(0));
        assert!(generated.is_err(), "{text}");
    }
}

#[test]
fn the_seed_decides_the_inputs_of_each_program() {
    for program in program::all().unwrap() {
        let text = fs::read_to_string(program.folder.join("inputs.grammar")).unwrap();
        let grammar = Grammar::parse(&text).unwrap();
        let pool = |seed| {
            let mut rng = Rng::with_seed(seed);
            Vec::from_iter((0..20).map(|_| grammar.generate(&mut rng).unwrap()))
        };
        assert!(pool(1) == pool(1) && pool(1) != pool(2), "{}", program.name);
    }
}

#[test]
fn each_half_has_every_language_and_both_judges() {
    let programs = program::all().unwrap();
    for half in [Half::Tuning, Half::Report] {
        let own = || programs.iter().filter(|program| program.half == half);
        for language in [Language::C, Language::Cpp, Language::Rust] {
            assert!(own().any(|program| program.language == language), "{half:?} {language:?}");
        }
        for judge in [Judge::Output, Judge::Assertions] {
            assert!(own().any(|program| program.judge == judge), "{half:?} {judge:?}");
        }
    }
}
