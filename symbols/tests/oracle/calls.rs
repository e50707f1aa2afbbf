//! Arguments at a function's first instruction, and arguments and `$return` at its `ret`, where
//! debug info says nothing or is wrong.

use std::fs;
use std::sync::Arc;

use ttd_symbols::{Format, LoadBias, LoadedModule, Program};

use crate::build::{build, open};
use crate::core_dump::CoreDump;

fn arguments_and_result(core: &CoreDump) -> (String, String) {
    let program = &core.program;
    let frame = program.frames(core).next().expect("a frame");
    let show = |value: &ttd_symbols::Value| value.text(program, core, &Format::default());
    let locals = program.locals(core, &frame);
    let arguments: Vec<_> =
        locals.iter().filter(|local| local.is_parameter).map(|local| show(&local.value)).collect();
    let result = program.evaluate(core, &frame, "$return");
    (arguments.join(", "), result.map_or_else(|error| error.message, |value| show(&value)))
}

#[test]
fn conventions_give_arguments_and_results() {
    let mut problems = Vec::new();
    for (sample, recipe) in [
        ("calls.c", "gcc -g -no-pie"),
        ("calls.c", "clang -g -no-pie"),
        ("calls.rs", "rustc -g -Crelocation-model=static"),
    ] {
        let built = build(sample, recipe);
        let module = Arc::new(open(&built.binary));
        let program =
            Program::new(vec![LoadedModule { name: sample.into(), module, bias: LoadBias(0) }]);
        let source = fs::read_to_string(&built.source).unwrap();
        let calls: Vec<_> = source
            .lines()
            .filter_map(|line| line.strip_prefix("// ")?.split_once(": "))
            .filter_map(|(name, rest)| Some((name, rest.split_once(" => ")?)))
            .collect();
        assert!(calls.len() >= 5);

        let mut script = vec!["starti".to_owned()];
        for (name, _) in &calls {
            let entry = program.find_function(name).unwrap()[0].entry.address;
            for (suffix, address) in
                [("entry", entry), ("return", program.return_instructions(entry)[0])]
            {
                script.extend([
                    format!("tbreak *{address}"),
                    "continue".into(),
                    format!("gcore {name}.{suffix}"),
                ]);
            }
        }
        built.gdb(&script);
        for (name, (arguments, result)) in calls {
            for (suffix, result) in
                [("entry", "$return is known only at a function's return"), ("return", result)]
            {
                let found = arguments_and_result(&CoreDump::open(
                    &built.folder.path().join(format!("{name}.{suffix}")),
                ));
                // rustc stops describing an argument passed by pointer when its register is reused.
                let is_lost = sample.ends_with(".rs")
                    && suffix == "return"
                    && found.0.contains("<optimized out>");
                if found.1 != result || found.0 != arguments && !is_lost {
                    problems.push(format!("{recipe}: {name} at its {suffix}: {found:?}"));
                }
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
