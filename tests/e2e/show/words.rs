//! WHERE, WHEN and the flags, given well and badly.

use serde_json::{Value, json};

use super::ask;
use crate::harness::Scratch;

const FAMILY: &str = "#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
int square(int n, int *maybe) {
    return n * n;
}
void *other(void *unused) { square(7, 0); return unused; }
int main(void) {
    for (int i = 1; i <= 3; i++) square(i, &i);
    pthread_t thread;
    pthread_create(&thread, 0, other, 0);
    pthread_join(thread, 0);
    if (!fork()) return !square(9, 0);
    wait(0);
}
";

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("family.c", FAMILY), &["-O0"]);
    scratch.record("run.ttd", &["./family"]).run().success();
    scratch
}

fn column(listing: &Value, expression: &str) -> Value {
    listing["hits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["values"][expression].clone())
        .collect()
}

#[test]
fn hits_are_chosen_by_condition_thread_and_process() {
    let scratch = recorded();
    let hits = |words: &[&str]| ask(&scratch, "hits", &[&["square", "n"], words].concat());
    assert_eq!(column(&hits(&[]), "n"), json!(["1", "2", "3", "7"]));
    assert_eq!(column(&hits(&["--if", "n % 2 && n > 1"]), "n"), json!(["3", "7"]));
    assert_eq!(column(&hits(&["--if", "n > 100"]), "n"), json!([]));
    assert_eq!(column(&hits(&["--thread", "2"]), "n"), json!(["7"]));
    assert_eq!(column(&hits(&["--first", "2"]), "n"), json!(["1", "2"]));
    assert_eq!(column(&hits(&["$return"]), "$return"), json!(["1", "4", "9", "49"]));
    let pointed_to = column(&hits(&["*maybe"]), "*maybe");
    assert_eq!(pointed_to, json!(["1", "2", "3", "<unreadable memory at 0x0>"]));
    let undecided = scratch.ttd(&["hits", "run.ttd", "square", "--if", "*maybe == 2"]).run();
    assert!(undecided.stderr.contains("no value"), "{}", undecided.stderr);
    assert_eq!(undecided.success().stdout.lines().count(), 1);

    let child = hits(&["--process", "2"]);
    assert_eq!(column(&child, "n"), json!(["9"]));
    let position = child["hits"][0]["position"].as_str().unwrap();
    assert_eq!(ask(&scratch, "show", &[position])["locals"]["n"], "9");
    let address = ask(&scratch, "show", &["square#2"])["stack"][0]["address"].clone();
    let by_address = format!("*{}#2", address.as_str().unwrap());
    assert_eq!(ask(&scratch, "show", &[&by_address, "--frame", "1"])["locals"]["i"], "2");
}

#[test]
fn bad_words_get_messages_that_help() {
    let scratch = recorded();
    let cases: &[(&[&str], &str)] = &[
        (&["failure"], "did not fail"),
        (&[], "did not fail"),
        (&["square"], "`square#1`"),
        (&["square#0"], "a count from 1"),
        (&["square#9"], "ran only 4 times"),
        (&["sqare#1"], "did you mean square"),
        (&["family.c:900#1"], "no code at or after line 900"),
        (&["*banana#1"], "not an address"),
        (&["@12"], "not a position"),
        (&["@50:1"], "never was at @50:1"),
        (&["@99999999999:1"], "it runs from"),
        (&["@7/50:1"], "no image 7"),
        (&["start", "--thread", "2"], "there is no thread"),
        (&["end", "--thread", "5"], "had 1 to 2"),
        (&["square#1", "--frame", "40"], "no frame 40"),
        (&["square#1", "n + nn"], "  n + nn\n      ^^"),
        (&["end", "--memory", "lots"], "such as 800M"),
    ];
    for (words, message) in cases {
        let outcome = scratch.ttd(&["show", "run.ttd"]).args(*words).run().expect_status(2);
        assert!(outcome.stderr.contains(message), "{words:?}: {}", outcome.stderr);
        assert_eq!(outcome.stdout, "");
    }
}
