//! Debug info that is not in the binary: split DWARF, a `dwz` supplement, and a debuginfod server.

use super::*;

const SOURCE: &str = "\
#include <stdio.h>
#include <sys/stat.h>
struct order { const char *name; int count; enum { NEW, PAID } state; struct stat file; };
static struct order last = { \"pen\", 3, PAID };
static inline __attribute__((always_inline)) int doubled(int count) { return printf(\"%d\", 2 * count); }
__attribute__((noinline)) int total(struct order *order, int price) {
    return doubled(order->count * price); // @total
}
int main(int count, char **words) { return total(&last, 6 + count) < 0; }
";
const EXPRESSIONS: [&str; 4] = ["order->count", "order->state", "price", "sizeof(last.file)"];

fn built(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("order.c", SOURCE);
    scratch.command("sh").args(["-ec", script]).run().success();
    scratch
}

/// gdb runs a copy that has all of its debug info.
fn values_by_gdb() -> Vec<String> {
    let scratch = built("gcc -g -o program order.c");
    scratch.record("run.ttd", &["./program"]).run().success();
    let prints = EXPRESSIONS.map(|it| format!("print {it}"));
    let printed = crate::gdb::debug(&scratch, "total#1", &prints.each_ref().map(String::as_str))
        .success()
        .stdout;
    printed
        .lines()
        .filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1.into()))
        .collect()
}

fn values_in(shown: Outcome) -> Vec<String> {
    let shown = shown.success().json();
    EXPRESSIONS.map(|it| shown["values"][it].as_str().unwrap().into()).into()
}

#[test]
fn a_trace_holds_split_and_shared_debug_info() {
    let expected = values_by_gdb();
    let shared = "gcc -g -o program order.c; gcc -g -O1 -o other order.c; dwz -m common.debug";
    for script in [
        "gcc -g -gsplit-dwarf -c order.c; gcc -o program order.o",
        "gcc -g -gdwarf-4 -gsplit-dwarf -O2 -fno-ipa-cp -fno-ipa-sra -c order.c; gcc -o program order.o",
        "clang -g -gsplit-dwarf -c order.c; gcc -o program order.o",
        "clang -g -gsplit-dwarf -c order.c; gcc -o program order.o; llvm-dwp -e program -o program.dwp; rm order.dwo",
        "gcc -g -gdwarf-4 -gsplit-dwarf -c order.c; gcc -o program order.o; dwp -e program; rm order.dwo",
        &format!("{shared} -r program other"),
        &format!("{shared} -M $PWD/common.debug --dwarf-5 program other"),
    ] {
        eprintln!("{script}");
        let scratch = built(script);
        scratch.record("run.ttd", &["./program"]).run().success();
        scratch.command("sh").args(["-c", "rm -f program* order.* common.debug"]).run().success();
        scratch.ttd(&["pack", "-o", "pack.ttd", "run.ttd"]).run().success();
        for trace in ["run.ttd", "pack.ttd"] {
            let show = scratch.ttd(&["show", "--json", trace, "total#1"]).args(EXPRESSIONS);
            assert_eq!(values_in(show.run()), expected);
        }
        let stack = &ask(&scratch, "show", &["doubled#1"]).success().json()["stack"];
        assert_eq!([&stack[0]["function"], &stack[1]["function"]], ["doubled", "total"]);
    }
}

#[test]
fn rust_s_split_debug_info_is_read() {
    let source = "fn main() {\n let names = vec![String::from(\"al\")];\n println!(\"names\\t{names:?}\"); // @prints\n}";
    for kind in ["packed", "unpacked"] {
        let scratch = record("names.rs", source, &format!("rustc -Csplit-debuginfo={kind}"));
        assert_shown_as_printed(&scratch, &format!("{}#1", marked(&scratch, "names.rs", "prints")));
    }
}

#[test]
fn a_debuginfod_server_supplies_debug_info_and_sources() {
    let scratch = built(
        r#"gcc -g -o program order.c
        build=served/buildid/$(readelf -n program | sed -n 's/.*Build ID: //p')
        mkdir -p "$build/source$PWD" && mv order.c "$build/source$PWD"
        objcopy --only-keep-debug program "$build/debuginfo" && strip program"#,
    );
    scratch.record("run.ttd", &["./program"]).run().success();
    ask(&scratch, "show", &["total#1"]).expect_status(2);

    let server = scratch
        .command("python3")
        .args(["-um", "http.server", "-b", "127.0.0.1", "-d", "served", "0"])
        .spawn();
    let greeting = server.wait_for_stdout("/)");
    let address = greeting.split(['(', ')']).nth(1).unwrap();
    let show = |flags: &[&str]| {
        let show = scratch.ttd(&["show", "run.ttd", "total#1"]).args(EXPRESSIONS).args(flags);
        show.env("DEBUGINFOD_URLS", address)
            .env("NO_PROXY", "*")
            .env("XDG_CACHE_HOME", scratch.path("cache"))
            .run()
    };
    show(&[]).success().expect_stdout("return doubled(order->count * price);");
    drop(server);
    assert_eq!(values_in(show(&["--json"])), values_by_gdb());
}

#[test]
fn the_types_of_a_later_build_are_not_taken_for_the_program_s() {
    let scratch = built(
        r#"echo 'struct S { int lo, hi; } s; int main() { S local = s; s.lo = 1; return local.lo; }' >s.cc
        compile() { clang++ -g -gsplit-dwarf -fdebug-types-section -c s.cc; }
        compile; clang++ -o program s.o; touch -d '1 minute ago' program
        sed -i 's/lo, hi/hi, lo/' s.cc; compile"#,
    );
    scratch.record("run.ttd", &["./program"]).run().success();
    ask(&scratch, "hits", &["main", "s.lo"]).expect_status(2);
    ask(&scratch, "hits", &["main", "local.lo"]).expect_status(2).expect_stderr(".dwo");
}
