//! Stacks through code that has no call frame information.

use super::*;

const SORTED: &str = r#"
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
static void on_signal(int number) { assert(number == 0); }
static int compare(const void *a, const void *b) { return raise(SIGUSR1); }
static void sort(int level) {
    int numbers[] = {level, 2};
    if (level < 3) sort(level + 1);
    qsort(numbers, 2, sizeof *numbers, compare);
}
static void *work(void *unused) { sort(1); return unused; }
int main(void) {
    int marker = 99;
    pthread_t thread;
    signal(SIGUSR1, on_signal);
    pthread_create(&thread, NULL, work, NULL);
    return pthread_join(thread, NULL) + marker;
}
"#;

fn own_frames(stack: &Value) -> Vec<(usize, &str)> {
    let frames = stack.as_array().unwrap().iter().enumerate();
    let own = frames.filter(|(_, frame)| frame["own"] == true);
    own.map(|(index, frame)| (index, frame["function"].as_str().unwrap())).collect()
}

#[test]
fn the_branch_log_gives_the_stack_through_static_musl() {
    for recipe in ["musl-gcc -static", "musl-gcc -static -fomit-frame-pointer"] {
        let scratch = record("sorted.c", SORTED, recipe);
        let shown = ask(&scratch, "show", &[]).success().json();
        assert_eq!(shown["failure"]["kind"], "assertion");
        let (frames, names): (Vec<_>, Vec<_>) = own_frames(&shown["stack"]).into_iter().unzip();
        assert_eq!(names, ["on_signal", "compare", "sort", "sort", "sort", "work"]);
        assert_eq!(shown["locals"]["number"], "10");
        for (frame, level) in frames[2..].iter().zip(["3", "2", "1"]) {
            let shown = ask(&scratch, "show", &["--frame", &frame.to_string()]).success().json();
            assert_eq!(shown["locals"]["level"], level);
        }
        let in_main = ask(&scratch, "show", &["--thread", "1"]).success().json();
        assert_eq!(own_frames(&in_main["stack"]).len(), 1);
        assert_eq!(in_main["locals"]["marker"], "99");
    }
}
