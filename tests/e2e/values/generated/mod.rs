//! Arguments and results against what generated programs print of their own.
//!
//! A program prints `FUNCTION`, an expression and its value on each line, and calls each function
//! twice. Whatever `ttd` shows must be that value or be marked unavailable, and enough must be shown.

mod c;
mod rust;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use ttd_replayer::recording::Library;
use ttd_replayer::session::{HitQuery, Session, SessionOptions, Where};
use ttd_symbols::Format;

use crate::harness::{Scratch, TTD};

const FUNCTIONS: usize = 24;
const UNAVAILABLE: [&str; 3] =
    ["<optimized out>", "<not yet stored by the prologue>", "<synthetic pointer>"];

struct Generated {
    source: String,
    functions: Vec<Function>,
}

struct Function {
    name: String,
    /// A function that only passes a call on has the values of the one that it calls.
    noted_as: String,
    may_be_inlined: bool,
}

#[derive(Default, Debug)]
struct Tally {
    right: usize,
    unavailable: usize,
    wrong: Vec<String>,
}

/// Whether the parts of `shown` that are available are those of `printed`.
fn agrees(shown: &str, printed: &str) -> bool {
    let marked = UNAVAILABLE.iter().fold(shown.to_owned(), |text, mark| text.replace(mark, "\0"));
    let mut pieces = marked.split('\0');
    let (first, last) = (pieces.next().unwrap(), pieces.next_back());
    let rest = pieces
        .try_fold(printed.strip_prefix(first), |rest, it| Some(Some(rest?.split_once(it)?.1)));
    rest.flatten().is_some_and(|rest| last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
}

impl Tally {
    fn ask(
        &mut self,
        session: &mut Session,
        function: &Function,
        place: &Where,
        printed: &[(&str, &Vec<&str>)],
    ) {
        let expressions = Vec::from_iter(printed.iter().map(|(text, _)| text.to_string()));
        let format = Format::default();
        let query = HitQuery { expressions: &expressions, format, ..HitQuery::new(place) };
        let mut hits = Vec::new();
        let searched = session.replay_mut().hits(&query, |hit| {
            hits.push(hit.values);
            ControlFlow::Continue(())
        });
        let name = &function.name;
        if searched.is_err() || hits.len() != 2 {
            // clang leaves some parameters of `ms_abi` functions out of the debug info.
            let is_undescribed =
                searched.as_ref().is_err_and(|it| it.to_string().contains("no variable named"));
            match function.may_be_inlined || is_undescribed {
                true => self.unavailable += 2 * printed.len(),
                false => self.wrong.push(format!("{name}: {} hits, {searched:?}", hits.len())),
            }
            return;
        }
        for (call, values) in hits.iter().enumerate() {
            for (shown, (expression, printed)) in values.iter().zip(printed) {
                match printed[call] {
                    printed if printed == shown => self.right += 1,
                    printed if agrees(shown, printed) => self.unavailable += 1,
                    printed => {
                        self.wrong.push(format!("{name}: {expression} is {printed}, not {shown}"))
                    }
                }
            }
        }
    }
}

/// The tallies of arguments at the first instruction, of arguments at the first line, and of results.
fn check(program: &Generated, file: &str, recipe: &str, tallies: &mut [Tally; 3]) {
    let scratch = Scratch::new();
    scratch.write(file, &program.source);
    let mut words = recipe.split_whitespace();
    scratch
        .command(words.next().unwrap())
        .args(["-g", "-o", "program", file])
        .args(words)
        .run()
        .success();
    let output = scratch.record("run.ttd", &["./program"]).run().success().stdout;
    let mut printed = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for line in output.lines() {
        let [function, expression, value] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("{line}")
        };
        printed.entry(function).or_default().entry(expression).or_default().push(value);
    }
    let opened = Library::default().open(&scratch.path("run.ttd")).unwrap();
    let recording = opened.first_failing();
    let options = SessionOptions { memory: None, executable: Some(TTD.into()) };
    let mut session =
        Session::open(recording, recording.choose_image(None).unwrap(), &options).unwrap();
    session.visit(&"main#1".parse().unwrap(), None).unwrap();
    for function in &program.functions {
        let values = printed[&*function.noted_as].iter().map(|(text, values)| (*text, values));
        let (results, arguments): (Vec<_>, Vec<_>) =
            values.partition(|(text, _)| text.contains("$return"));
        let place = Where::Function(function.name.clone());
        tallies[2].ask(&mut session, function, &place, &results);
        if arguments.is_empty() {
            continue;
        }
        tallies[1].ask(&mut session, function, &place, &arguments);
        let found = session.snapshot().program().find_function(&function.name).unwrap_or_default();
        if let [only] = &found[..]
            && !only.inlined
            && only.entry.inline_depth == 0
            && only.entry != only.after_prologue
        {
            let entry = Where::Address(only.entry.address);
            tallies[0].ask(&mut session, function, &entry, &arguments);
        }
    }
}

/// `least` has the percentages that must be available: of arguments, and of results.
fn check_seeds(generate: impl Fn(u64) -> Generated, file: &str, recipe: &str, least: [usize; 2]) {
    let seeds = std::env::var("TTD_VALUE_SEEDS").unwrap_or("1..2".into());
    let (first, end) = seeds.split_once("..").expect("TTD_VALUE_SEEDS is like 100..110");
    let recipe = &format!("{recipe} {}", std::env::var("TTD_VALUE_FLAGS").unwrap_or_default());
    let (mut tallies, mut wrong) = (<[Tally; 3]>::default(), Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let known = tallies.each_ref().map(|tally| tally.wrong.len());
        check(&generate(seed), file, recipe, &mut tallies);
        for ((tally, known), when) in tallies.iter().zip(known).zip(["entry", "body", "return"]) {
            wrong
                .extend(tally.wrong[known..].iter().map(|it| format!("seed {seed}, {when}, {it}")));
        }
    }
    let counts = tallies.each_ref().map(|it| [it.right, it.unavailable, it.wrong.len()]);
    println!("{recipe} {file}: [right, unavailable, wrong] at entry, body and return: {counts:?}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    for ([right, unavailable, _], least) in counts.into_iter().skip(1).zip(least) {
        assert!(right * 100 >= (right + unavailable) * least, "{counts:?}");
    }
    assert!(counts[2][0] > 0);
}

macro_rules! recipes {
    ($($name:ident: $generate:expr, $file:literal, $recipe:literal, $least:expr;)*) => {$(
        #[test]
        fn $name() {
            check_seeds($generate, $file, $recipe, $least);
        }
    )*};
}

recipes! {
    c_by_gcc: |seed| c::generate(seed, false), "program.c", "gcc -O0", [100, 100];
    c_by_gcc_optimised: |seed| c::generate(seed, false), "program.c", "gcc -O2", [45, 40];
    c_by_clang: |seed| c::generate(seed, false), "program.c", "clang -O0", [85, 100];
    c_by_clang_optimised: |seed| c::generate(seed, false), "program.c", "clang -O2", [50, 55];
    cpp_by_gcc: |seed| c::generate(seed, true), "program.cc", "g++ -O0", [100, 100];
    cpp_by_gcc_optimised: |seed| c::generate(seed, true), "program.cc", "g++ -O2", [45, 40];
    cpp_by_clang: |seed| c::generate(seed, true), "program.cc", "clang++ -std=c++17 -fstandalone-debug -O0", [65, 100];
    cpp_by_clang_optimised: |seed| c::generate(seed, true), "program.cc", "clang++ -std=c++17 -fstandalone-debug -O2", [50, 55];
    rust_by_rustc: rust::generate, "program.rs", "rustc --edition=2024", [95, 90];
    rust_by_rustc_optimised: rust::generate, "program.rs", "rustc --edition=2024 -Copt-level=2", [55, 60];
}

#[test]
fn only_the_unavailable_parts_of_a_value_may_differ() {
    assert!(agrees("(1, <optimized out>, 3)", "(1, Some(2), 3)"));
    assert!(!agrees("(2, <optimized out>, 3)", "(1, Some(2), 3)"));
    assert!(!agrees("(1, <optimized out>, 4)", "(1, Some(2), 3)"));
    assert!(!agrees("1", "12"));
}
