//! A pointer is described by the block that it leads into.

use crate::harness::{Scratch, marker_line};

const PROGRAM: &str = "#include <stdlib.h>
    #include <string.h>
    static char global[8];
    int main(void) {
        char *name = malloc(24); // @allocated
        char *inner = name + 8, *end = name + 24, *fixed = global, local[8], *near = local;
        free(name); // @freed
        char *next = malloc(24); // @reused
        void *aligned; // @between
        posix_memalign(&aligned, 64, 100); // @aligned
        char *grown = realloc(next, 1 << 20); // @moved
        return grown == aligned; // @end
    }";

fn texts(scratch: &Scratch, line: u32, expressions: &[&str]) -> Vec<String> {
    let when = format!("pointers.c:{line}#1");
    let words = [&["show", "run.ttd", &when, "--json"], expressions].concat();
    let blocks = scratch.ttd(&words).run().success().json()["blocks"].take();
    blocks.as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap().into()).collect()
}

#[test]
fn a_new_mapping_is_not_the_block_that_was_there() {
    let scratch = Scratch::new();
    let program = "#include <stdlib.h>
        #include <sys/mman.h>
        int main(void) {
            char *large = malloc(1 << 20), *inner = large + 8192;
            free(large);
            char *page = mmap((void *)((long)inner & -4096), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0); // @before
            return *page; // @after
        }";
    let source = scratch.write("pointers.c", program);
    scratch.command("gcc").args(["-g", "-w", "-o", "pointers", "pointers.c"]).run().success();
    scratch.record("run.ttd", &["./pointers"]).run().success();
    let counts =
        ["before", "after"].map(|it| texts(&scratch, marker_line(&source, it), &["inner"]).len());
    assert_eq!(counts, [1, 0]);
}

#[test]
fn show_and_why_give_a_blocks_history_up_to_that_moment() {
    for flags in [&[][..], &["-static"], &["-Wl,--no-as-needed", "-ljemalloc"]] {
        let scratch = Scratch::new();
        let source = scratch.write("pointers.c", PROGRAM);
        let [allocated, freed, reused, aligned, moved, end] =
            ["allocated", "freed", "reused", "aligned", "moved", "end"]
                .map(|it| marker_line(&source, it));
        scratch
            .command("gcc")
            .args(["-g", "-w", "-o", "pointers", "pointers.c"])
            .args(flags)
            .run()
            .success();
        scratch.record("run.ttd", &["./pointers"]).run().success();

        let first = format!("a 24-byte block, allocated at pointers.c:{allocated}");
        assert_eq!(
            texts(&scratch, freed, &["inner", "end", "fixed", "near", "*inner"]),
            [format!("8 bytes into {first}"), format!("just past the end of {first}")],
            "{flags:?}"
        );
        let dangling = format!("8 bytes into {first} and freed at pointers.c:{freed}");
        assert_eq!(texts(&scratch, reused, &["inner"]), [&*dangling]);
        let second = format!("8 bytes into a 24-byte block, allocated at pointers.c:{reused}");
        assert_eq!(texts(&scratch, aligned, &["inner"]), [&*second, &dangling]);
        assert_eq!(
            texts(&scratch, end, &["inner", "aligned", "grown"]),
            [
                format!("{second} and moved at pointers.c:{moved}"),
                dangling.clone(),
                format!("at the start of a 100-byte block, allocated at pointers.c:{aligned}"),
                format!("at the start of a 1,048,576-byte block, allocated at pointers.c:{moved}")
            ]
        );

        let why =
            scratch.ttd(&["why", "run.ttd", &format!("pointers.c:{reused}#1"), "inner"]).run();
        assert!(why.success().stdout.contains(&format!("inner points {dangling}")));
    }
}
