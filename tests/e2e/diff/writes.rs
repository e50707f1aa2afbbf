//! Runs are the same only if they wrote the same, and noise excuses only itself.

use super::*;

/// With next to no search among variables, so that it is the bytes that decide.
#[track_caller]
fn diff_writes(scratch: &Scratch) -> Value {
    diff(scratch, &["failing.ttd", "passing.ttd", "--value-budget=1", "--what-if=0"])
}

#[track_caller]
fn compare_writes(scratch: &Scratch, failing: &[&str], passing: &[&str]) -> Value {
    scratch.record("failing.ttd", failing).run().success();
    scratch.record("passing.ttd", passing).run().success();
    diff_writes(scratch)
}

/// Returns the difference.
#[track_caller]
fn assert_written<'a>(report: &'a Value, name: &str, offset: u64) -> &'a Value {
    let written = &report["output_divergence"];
    assert_eq!(report["same"], false, "{report:#}");
    assert_eq!(
        (&written["name"], &written["offset"]),
        (&name.into(), &offset.into()),
        "{report:#}"
    );
    written
}

fn build_writers() -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    let source = scratch.copy_in("tests/e2e/fixtures/writers.c");
    scratch.compile("writers.c", &["-w", "-fno-builtin"]);
    (scratch, source)
}

/// Byte 4,500 of the input is `odd`.
fn record_way(scratch: &Scratch, trace: &str, way: &str, odd: u8) {
    let mut input = Vec::from_iter((0..6000).map(|at| at as u8));
    input[4500] = odd;
    scratch.write("in", input);
    scratch.record(trace, &["./writers", way]).run().success();
}

fn check_ways(ways: &[&str]) {
    let (scratch, source) = build_writers();
    for &way in ways {
        scratch.command("rm").args(["-f", "out"]).run().success();
        record_way(&scratch, "passing.ttd", way, 101);
        // These find the last run's file, or choose a name at random.
        if ["append", "map", "rename", "copy", "large"].contains(&way) {
            record_way(&scratch, "failing.ttd", way, 101);
            assert_same(&diff_writes(&scratch));
        }
        record_way(&scratch, "failing.ttd", way, 100);
        let report = diff_writes(&scratch);
        let written = assert_written(&report, "out", 4500);
        assert_eq!(written["line"], marker_line(&source, way), "{way}: {written:#}");
        let expected = match way {
            "truncate" => ["missing (it ends after 4,500 bytes)", "0x00"],
            _ => ["0x64", "0x65"],
        };
        assert_eq!([&written["failing_value"], &written["passing_value"]], expected);
    }
}

#[test]
fn a_byte_is_found_by_whichever_call_wrote_it() {
    check_ways(&["stdio", "pwrite", "writev", "append", "truncate", "child"]);
}

#[test]
fn a_byte_is_followed_through_temporary_files() {
    check_ways(&["rename", "tmpfile", "copy"]);
}

#[test]
fn a_byte_is_found_in_a_shared_mapping() {
    check_ways(&["map", "shared", "sparse", "large"]);
}

#[test]
fn a_read_into_a_mapping_is_a_copy_by_the_kernel() {
    let (scratch, _) = build_writers();
    record_way(&scratch, "passing.ttd", "filled", 1);
    scratch.record("failing.ttd", &["./writers", "filled"]).run().success();
    assert_same(&diff_writes(&scratch));
    record_way(&scratch, "failing.ttd", "filled", 2);
    let report = diff_writes(&scratch);
    assert!(report["same"] == false && report["doubts"][0].to_string().contains("out is not in"));
}

#[test]
fn what_is_not_left_in_a_file_does_not_count() {
    let (scratch, _) = build_writers();
    record_way(&scratch, "passing.ttd", "undone", 1);
    record_way(&scratch, "failing.ttd", "undone", 2);
    assert_same(&diff_writes(&scratch));
}

#[test]
fn every_report_names_the_file_the_byte_and_the_statements() {
    let (scratch, source) = build_writers();
    record_way(&scratch, "passing.ttd", "pwrite", 1);
    record_way(&scratch, "failing.ttd", "pwrite", 2);
    let [call, store] =
        ["pwrite", "read"].map(|it| format!("writers.c:{}", marker_line(&source, it)));
    for format in ["--what-if=0", "--markdown"] {
        let report = scratch.ttd(&["diff", "failing.ttd", "passing.ttd", format]).run();
        let report = report.expect_status(1).expect_stdout("byte 4500 of out").expect_stdout(&call);
        assert!(report.stdout.lines().any(|it| it.contains("stored by") && it.contains(&store)));
    }
    record_way(&scratch, "failing.ttd", "pwrite", 1);
    let unread = diff(&scratch, &["failing.ttd", "passing.ttd", "--value-budget=0"]);
    assert!(unread["same"] == false && unread["doubts"][0].to_string().contains("--value-budget"));
}

const IDLE: &str = "int main(void) { return 0; }";

#[test]
fn what_any_process_writes_counts() {
    let (scratch, _) = build("idle.c", IDLE, &[]);
    for (script, name, offset) in [
        ("./idle; echo one; /bin/echo $WORD", "stdout", 6),
        ("./idle; /bin/echo $WORD | tr a-z A-Z >&2", "stderr", 2),
        ("./idle; mkdir -p sub; cd sub; /bin/echo $WORD > log", "sub/log", 2),
        ("./idle; if [ $WORD = cat ]; then echo x > extra; fi", "extra", 0),
    ] {
        let record = |trace, word| {
            scratch.record(trace, &["sh", "-c", script]).env("WORD", word).run().success();
        };
        record("passing.ttd", "car");
        record("failing.ttd", "cat");
        assert_written(&diff_writes(&scratch), name, offset);
    }
    assert_same(&diff(&scratch, &["failing.ttd", "passing.ttd", "--process=idle"]));
}

#[test]
fn files_pair_across_the_names_that_the_user_gave_them() {
    let (scratch, _) = build("idle.c", IDLE, &[]);
    let [one, two] = ["./idle; echo x > one", "./idle; echo x > two"];
    assert_same(&compare_writes(&scratch, &["sh", "-c", one], &["sh", "-c", two]));
    let [one, two] = ["./idle; echo x > part$((0+1))", "./idle; echo x > part$((0+2))"];
    assert_written(&compare_writes(&scratch, &["sh", "-c", one], &["sh", "-c", two]), "part1", 0);
}

#[test]
fn a_copy_by_the_kernel_is_the_same_only_if_its_source_is_known_to_be() {
    let text = "#include <fcntl.h>\n#include <sys/sendfile.h>\n#include <sys/stat.h>
        int main(void) {
            struct stat status;
            int in = open(\"in\", O_RDONLY);
            fstat(in, &status);
            sendfile(creat(\"out\", 0600), in, 0, status.st_size);
        }";
    let (scratch, _) = build("copy.c", text, &[]);
    scratch.write("in", "one");
    assert_same(&compare_writes(&scratch, &["./copy"], &["./copy"]));
    scratch.write("in", "two");
    scratch.command("touch").args(["-d", "1 hour ago", "in"]).run().success();
    record(&scratch, "failing.ttd", "./copy");
    let report = diff_writes(&scratch);
    let doubt = report["doubts"][0].as_str().unwrap();
    assert!(
        report["same"] == false && doubt.contains("out is") && doubt.contains("copy.c:8"),
        "{doubt}"
    );
}

const LOG: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct timespec start, now;
    char line[200], date[40];
    FILE *log = fopen("log", "w"), *data = fopen("data", "w");
    clock_gettime(CLOCK_REALTIME, &start);
    srand(start.tv_nsec);
    for (int i = 0; i < 200; i++) {
        clock_gettime(CLOCK_REALTIME, &now);
        strftime(date, sizeof date, "%F %T", gmtime(&now.tv_sec));
        long taken = (now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000;
        sprintf(line, "%s.%06ld [%d] %p step %d\n", date, now.tv_nsec / 1000, getpid(), malloc(atoi(argv[1])), i);
        fputs(line, log);
        if (i == 199)
            printf("%s took %8.3f ms, drew %d, total %d\n", argv[0], taken / 1e3, rand(), atoi(argv[2]));
    }
    fwrite(&now, sizeof now, 1, data);
    fputc(atoi(argv[3]), data);
}
"#;

#[test]
fn noise_excuses_only_itself() {
    let (scratch, _) = build("logger.c", LOG, &[]);
    let (program, passing) = (scratch.path("logger"), ["./logger", "8", "41", "7"]);
    // With other arguments, each word has to be traced to the clock by itself.
    let report = compare_writes(&scratch, &[program.to_str().unwrap(), "99", "41", "7"], &passing);
    assert_same(&report);
    assert!(report["noise"][0]["noise"].is_string(), "{report:#}");

    let report = compare_writes(&scratch, &["./logger", "8", "42", "7"], &passing);
    let written = &report["output_divergence"];
    let line = written["failing_value"].as_str().unwrap();
    assert!(line.ends_with("total 42\""), "{report:#}");
    assert_eq!(written["offset"], scratch.replay("failing.ttd").stdout.len() - 2);
    assert_written(&compare_writes(&scratch, &["./logger", "8", "41", "9"], &passing), "data", 16);
}

#[test]
fn a_time_taken_is_noise_among_threads_but_a_count_beside_it_is_not() {
    let text = r#"use std::time::{Duration, Instant};
        fn main() {
            let numbers: Vec<u64> = std::env::args().skip(1).map(|it| it.parse().unwrap()).collect();
            let (start, pause) = (Instant::now(), Duration::from_millis(numbers[0]));
            std::thread::spawn(move || std::thread::sleep(pause)).join().unwrap();
            println!("took {:.2}s, or {:?}; allowed {} ms", start.elapsed().as_secs_f64(), start.elapsed(), numbers[1]);
        }"#;
    let (scratch, _) = build("timed.rs", text, &[]);
    assert_same(&compare_writes(&scratch, &["./timed", "8", "5"], &["./timed", "0", "5"]));
    let report = compare_writes(&scratch, &["./timed", "8", "6"], &["./timed", "0", "5"]);
    assert_written(&report, "stdout", scratch.replay("failing.ttd").stdout.len() as u64 - 5);
}

#[test]
fn the_same_bytes_in_other_pieces_or_by_a_race_in_another_order_are_the_same() {
    let text = "#include <fcntl.h>\n#include <stdlib.h>\n#include <sys/wait.h>\n#include <unistd.h>
        int main(int argc, char **argv) {
            int cut = atoi(argv[1]), turn[2], first = FIRST;
            write(1, \"abcdef\\n\", cut);
            write(1, \"abcdef\\n\" + cut, 7 - cut);
            pipe(turn);
            int is_late = (fork() == 0) ^ first;
            read(turn[0], &cut, is_late);
            write(1, \"one\\n\\0two\\n\" + 5 * (is_late ^ first), 4);
            write(turn[1], &cut, 1);
            wait(0);
        }";
    let (scratch, _) = build("turns.c", text, &["-w", "-DFIRST=(getpid() * 2654435761u >> 31)"]);
    let mut outputs = BTreeSet::new();
    // Which process goes first follows from a process id.
    crate::harness::wait_until("both orders have been seen", || {
        let trace = if outputs.is_empty() { "passing.ttd" } else { "failing.ttd" };
        outputs.insert(scratch.record(trace, &["./turns", "3"]).run().success().stdout);
        outputs.len() == 2
    });
    let report = diff_writes(&scratch);
    assert_same(&report);
    assert_eq!(report["noise"][0]["noise"], "schedule");

    scratch.compile("turns.c", &["-w", "-DFIRST=0"]);
    assert_same(&compare_writes(&scratch, &["./turns", "2"], &["./turns", "5"]));
}

#[test]
fn a_value_that_also_depends_on_the_clock_is_not_noise_for_that() {
    let text = "#include <stdio.h>\n#include <time.h>
        int main(void) {
            struct timespec now;
            clock_gettime(CLOCK_REALTIME, &now);
            unsigned char data[1000];
            unsigned long sum = now.tv_nsec + DAYS;
            for (size_t i = fread(data, 1, sizeof data, stdin); i > 0; i--) sum += data[i - 1];
            printf(\"token %lu\\n\", sum * 3);
        }";
    let (scratch, _) = build("token.c", text, &["-DDAYS=10"]);
    let record = |trace: &str, flags: &[&str], odd: u8| {
        let input = [vec![1; 500], vec![odd], vec![1; 499]].concat();
        let record = scratch.ttd(&["record", "-o", trace]).args(flags);
        record.args(["--", "./token"]).stdin(input).run().success();
    };
    let differs = || diff_writes(&scratch)["output_divergence"]["name"] == "stdout";
    record("passing.ttd", &[], 1);
    record("failing.ttd", &[], 2);
    assert!(differs());

    scratch.compile("token.c", &["-DDAYS=30"]);
    record("failing.ttd", &["--like", "passing.ttd"], 1);
    assert!(differs());
    record("failing.ttd", &[], 1);
    let report = diff_writes(&scratch);
    assert!(report["same"] == false && report["doubts"][0].to_string().contains("--like"));

    // Only the debug info differs.
    scratch.compile("token.c", &["-DDAYS=10", "-g3"]);
    record("failing.ttd", &[], 1);
    assert_same(&diff_writes(&scratch));
}

#[test]
fn a_look_at_the_clock_excuses_no_difference_in_what_the_runs_were_given() {
    // Whatever it finds out, it prints by a branch in libc, which no value leads back through.
    let text = r#"#include <dirent.h>
        #include <fcntl.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <sys/stat.h>
        #include <time.h>
        #include <unistd.h>
        static size_t length_in(const char *name) {
            char text[9] = "";
            read(open(name, O_RDONLY), text, 8);
            return strcspn(text, ";");
        }
        int main(void) {
            time(0);
            struct stat status;
            stat("one", &status);
            char *large = mmap(0, 8 << 20, PROT_READ, MAP_PRIVATE, open("large", O_RDONLY), 0), link[9] = "";
            struct dirent **entries;
            scandir("folder", &entries, 0, alphasort);
            readlink("link", link, 8);
            printf("%zu %zu %zu %zu %zu %.*s\n", length_in("one"), length_in("two"), strcspn(large, ";"),
                   strcspn(entries[2]->d_name, ";"), strcspn(link, ";"), status.st_mode & 7, "abcdefg");
        }"#;
    let (scratch, _) = build("looker.c", text, &["-w"]);
    let prepare =
        "rm -rf folder link; mkdir folder; printf 'a;c' >one; printf 'ab;' >two; chmod 604 one
        printf 'a;c' >large; truncate -s 8M large; touch 'folder/a;c'; ln -s 'a;c' link";
    let record = |trace: &str, change: &str| {
        scratch.command("sh").args(["-ec", &format!("{prepare}; {change}")]).run().success();
        scratch.record(trace, &["./looker"]).run().success();
    };
    record("passing.ttd", "true");
    for change in [
        "printf 'ab;' >one; printf 'a;c' >two",
        "printf 'ab;' 1<>large",
        "mv folder/a* 'folder/ab;'",
        "ln -sf 'ab;' link",
        "chmod 606 one",
    ] {
        record("failing.ttd", change);
        assert_eq!(diff_writes(&scratch)["output_divergence"]["name"], "stdout", "{change}");
    }
}

#[test]
fn a_number_is_not_noise_for_looking_like_the_ones_before_it() {
    let text = r#"#include <stdio.h>
        #include <stdlib.h>
        #include <time.h>
        int main(int argc, char **argv) {
            long numbers[5];
            for (int i = 0; i < 4; i++) {
                struct timespec now;
                clock_gettime(CLOCK_REALTIME, &now);
                numbers[i] = 100000 + now.tv_nsec % 899999;
            }
            numbers[4] = atol(argv[1]);
            for (int i = 0; i < 5; i++) printf("%ld\n", numbers[i]);
        }"#;
    let (scratch, _) = build("numbers.c", text, &[]);
    let report = compare_writes(&scratch, &["./numbers", "100000"], &["./numbers", "999999"]);
    assert_written(&report, "stdout", 28);
}
