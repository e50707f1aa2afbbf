//! Stacks and values against gdb on the live program. The samples say what to check:
//!
//! - A line ending in `// stop N` is the Nth place to stop. `// crash N` waits for a signal.
//!   At each, the frames in the sample must be the ones that gdb shows.
//! - `//= EXPR` after it must print as in gdb.
//! - `//= EXPR => TEXT` must print as TEXT, for what gdb shows otherwise or cannot evaluate. `#`
//!   stands for any address. Optimised builds may say `<optimized out>` if the line starts `//~`.
//! - `//up` goes to the caller's frame.
//!
//! Every scalar is also compiled to bytecode, serialised, and must give the same value.

use std::fs;

use ttd_symbols::{Bytecode, Format, Frame};

use crate::build::{Built, build};
use crate::core_dump::CoreDump;

pub struct Stop {
    pub core: CoreDump,
    /// From the frame of the marked line outwards.
    pub frames: Vec<Frame>,
    directives: Vec<String>,
    gdb_output: String,
}

impl Stop {
    pub fn show(&self, frame: usize, expression: &str) -> String {
        match self.core.program.evaluate(&self.core, &self.frames[frame], expression) {
            Ok(value) => value.text(&self.core.program, &self.core, &Format::default()),
            Err(error) => error.render(expression),
        }
    }
}

pub fn stops(built: &Built) -> Vec<Stop> {
    let source = fs::read_to_string(&built.source).expect("the sample's source");
    let file = built.source.file_name().expect("a name").to_string_lossy();
    let settings = [
        "print repeats unlimited",
        "print null-stop",
        "print frame-arguments none",
        "breakpoint pending on",
    ];
    let mut script: Vec<_> = settings.iter().map(|setting| format!("set {setting}")).collect();
    script.push("handle SIGUSR1 nostop noprint pass".into());
    let mut planned = Vec::new();
    for number in 1.. {
        let is_marked = |line: &str| {
            ["stop", "crash"].iter().any(|kind| line.ends_with(&format!("// {kind} {number}")))
        };
        let Some((index, line)) = source.lines().enumerate().find(|(_, line)| is_marked(line))
        else {
            break;
        };
        let breakpoint = line.contains("// stop").then_some(index as u32 + 1);
        script.extend(breakpoint.map(|line| format!("tbreak {file}:{line}")));
        script.push(if number == 1 { "run" } else { "continue" }.into());
        script.extend([format!("gcore core.{number}"), "echo @stop\\n".into(), "bt".into()]);
        let following =
            source.lines().skip(index + 1).map_while(|line| line.trim().strip_prefix("//"));
        let directives: Vec<String> = following.map(String::from).collect();
        for directive in &directives {
            match directive.strip_prefix("= ").filter(|rest| !rest.contains(" => ")) {
                Some(expression) => script.extend([
                    "echo @value:".into(),
                    format!("output {expression}"),
                    "echo \\n".into(),
                ]),
                None if directive == "up" => script.push("up-silently".into()),
                None => {}
            }
        }
        script.push("echo @end\\n".into());
        planned.push((number, breakpoint, directives));
    }
    let output = built.gdb(&script);
    let mut sections = output.split("@stop\n").skip(1);
    let open = |(number, breakpoint, directives): (u32, Option<u32>, _)| {
        let core = CoreDump::open(&built.folder.path().join(format!("core.{number}")));
        let mut frames: Vec<_> = core.program.frames(&core).collect();
        if let Some(line) = breakpoint {
            let points = core.program.find_line(&file, line).expect("the line has code").points;
            let here = points.iter().find(|point| point.address == frames[0].pc);
            frames.drain(
                ..here
                    .unwrap_or_else(|| panic!("stop {number}, {}: {points:?}", built.recipe))
                    .inline_depth,
            );
        }
        let gdb_output = sections
            .next()
            .and_then(|text| text.split("@end").next())
            .expect("gdb stopped")
            .to_owned();
        Stop { core, frames, directives, gdb_output }
    };
    planned.into_iter().map(open).collect()
}

/// gdb puts a type before a pointer, and an address before a string.
fn without_decoration(printed: &str) -> String {
    // Computing with a lost value is an error there, and goes to its standard error.
    if printed.is_empty() {
        return "<optimized out>".into();
    }
    let typed = printed.starts_with('(').then(|| printed.rsplit_once(") 0x")).flatten();
    let printed = typed.map_or(printed.to_owned(), |(_, rest)| format!("0x{rest}"));
    let words: Vec<_> = printed.split(' ').collect();
    let is_needed = |&at: &usize| {
        !(words[at].starts_with("0x")
            && words.get(at + 1).is_some_and(|next| next.starts_with('"')))
    };
    (0..words.len()).filter(is_needed).map(|at| words[at]).collect::<Vec<_>>().join(" ")
}

fn matches_pattern(text: &str, pattern: &str) -> bool {
    match pattern.split_once('#') {
        None => text == pattern,
        Some((before, after)) => (text
            .strip_prefix(before)
            .and_then(|rest| rest.strip_prefix("0x")))
        .is_some_and(|rest| {
            matches_pattern(rest.trim_start_matches(|c: char| c.is_ascii_hexdigit()), after)
        }),
    }
}

fn stack_mismatch(built: &Built, stop: &Stop) -> Option<String> {
    let path = built.source.to_string_lossy();
    let name = path.rsplit('/').next()?;
    let of_gdb = |line: &str| match line.rsplit_once(&format!("/{name}:")) {
        Some((_, number)) => Some(number.to_owned()),
        None => line.contains("<signal handler called>").then(|| "signal".into()),
    };
    let ours = |frame: &Frame| match &frame.location {
        Some(location) => (*location.file == *path).then(|| location.line.to_string()),
        None => frame.is_signal_frame.then(|| "signal".into()),
    };
    let expected: Vec<_> =
        stop.gdb_output.lines().filter(|line| line.starts_with('#')).filter_map(of_gdb).collect();
    let found: Vec<_> = stop.frames.iter().filter_map(ours).collect();
    (expected.is_empty() || found != expected)
        .then(|| format!("stack: {found:?}, but gdb has {expected:?}"))
}

/// What the bytecode gives, where it can run: in the innermost frame.
fn through_bytecode(stop: &Stop, expression: &str) -> Option<String> {
    let program = &stop.core.program;
    program.evaluate(&stop.core, &stop.frames[0], expression).ok()?.bits(&stop.core)?.ok()?;
    let compiled = program.compile_value(stop.frames[0].point, expression).ok()?;
    let sent = postcard::to_stdvec(&compiled.bytecode).expect("bytecode serialises");
    let received: Bytecode = postcard::from_bytes(&sent).expect("and comes back");
    match received.evaluate(&stop.core) {
        Ok(bits) => Some(compiled.value(bits).text(program, &stop.core, &Format::default())),
        // Entry values need the caller's debug info.
        Err(ttd_symbols::NoValue::OptimizedOut) => None,
        Err(fault) => Some(fault.to_string()),
    }
}

pub fn check(sample: &str, recipes: &[&str]) {
    let mut problems = Vec::new();
    for recipe in recipes {
        let built = build(sample, recipe);
        let stops = stops(&built);
        assert!(!stops.is_empty());
        for stop in &stops {
            let mut note = |problem: String| problems.push(format!("{recipe}: {problem}"));
            stack_mismatch(&built, stop).map(&mut note);
            let mut from_gdb =
                stop.gdb_output.lines().filter_map(|line| line.strip_prefix("@value:"));
            let mut frame = 0;
            for directive in &stop.directives {
                if directive == "up" {
                    frame += 1;
                    continue;
                }
                let (expression, expected) = match directive[2..].split_once(" => ") {
                    Some((expression, text)) => (expression, text.to_owned()),
                    None => (
                        &directive[2..],
                        without_decoration(from_gdb.next().expect("gdb's answer")),
                    ),
                };
                let found = stop.show(frame, expression);
                let may_be_lost = directive.starts_with('~')
                    && recipe.contains(" -O")
                    && found.contains("<optimized out>");
                if !matches_pattern(&found, &expected) && !may_be_lost {
                    note(format!("{expression} is {found}, expected {expected}"));
                }
                if let Some(compiled) =
                    (frame == 0).then(|| through_bytecode(stop, expression)).flatten()
                    && compiled != found
                {
                    note(format!("{expression} is {found}, but its bytecode gives {compiled}"));
                }
            }
        }
    }
    assert!(problems.is_empty(), "{sample}:\n{}", problems.join("\n"));
}

#[test]
fn c_values() {
    check(
        "values.c",
        &["gcc -g", "gcc -O2 -gdwarf-4 -no-pie", "clang -gdwarf-4", "clang -O2 -gdwarf-5"],
    );
}

#[test]
fn optimised_code() {
    check("optimised.c", &["gcc -O2 -g", "gcc -O2 -gdwarf-4", "clang -O2 -g"]);
}

#[test]
fn signals_and_wild_calls() {
    check(
        "unwinding.c",
        &["gcc -g", "gcc -O2 -g -static", "clang -O2 -g -fno-asynchronous-unwind-tables"],
    );
}

#[test]
fn cpp_values() {
    check(
        "library.cpp",
        &[
            "g++ -g -std=c++17",
            "g++ -O2 -gdwarf-4 -fdebug-types-section -std=c++17",
            "clang++ -g -std=c++17",
        ],
    );
}

#[test]
fn rust_values() {
    check(
        "library.rs",
        &["rustc -g --edition=2021", "rustc -g -O -Cdwarf-version=5 --edition=2021"],
    );
}

#[test]
fn thread_locals_and_library_globals() {
    let library = build("thread_library.c", "gcc -g -shared -fPIC");
    let plugin = build("thread_library.c", "clang -g -shared -fPIC -DPLUGIN");
    let with_libraries = format!(
        "-g -pthread {} -DPLUGIN=\"{}\"",
        library.binary.display(),
        plugin.binary.display()
    );
    let linked_in = format!("gcc -g -O2 -static -pthread {}", library.source.display());
    check(
        "threads.c",
        &[
            &format!("gcc {with_libraries}"),
            &format!("clang -O2 -no-pie -fno-pic {with_libraries}"),
            &linked_in,
        ],
    );
}
