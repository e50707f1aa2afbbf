//! Threads and processes pair by how they were created, and the right process is chosen.

use super::*;

/// `argv[1]` holds the order in which the two branches of the thread tree may run, and `argv[2]`
/// the branch whose leaf takes another path.
const THREADS: &str = r#"
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
static sem_t turns[2], done;
static long odd_one, sums[2];
static void *leaf(void *argument) {
    long branch = (long)argument;
    for (long i = 0; i < 1000 * (branch + 1); i++)
        sums[branch] += i;
    if (branch == odd_one) // @odd
        sums[branch] = 0;
    return NULL;
}
static void *branch(void *argument) {
    pthread_t thread;
    sem_wait(&turns[(long)argument]);
    pthread_create(&thread, NULL, leaf, argument);
    pthread_join(thread, NULL);
    sem_post(&done);
    return NULL;
}
static void *spin(void *unused) {
    for (;;)
        sched_yield();
}
int main(int argc, char **argv) {
    pthread_t threads[3];
    odd_one = atoi(argv[2]);
    pthread_create(&threads[2], NULL, spin, NULL);
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, branch, (void *)i);
    for (int i = 0; i < 2; i++) {
        sem_post(&turns[argv[1][i] - '0']);
        sem_wait(&done);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
"#;

#[test]
fn threads_pair_by_creation_whatever_order_they_ran_in() {
    let (scratch, source) = build("threads.c", THREADS, &[]);
    assert_same(&compare(&scratch, "./threads 01 9", "./threads 10 9"));
    let report = compare(&scratch, "./threads 01 1", "./threads 10 9");
    let divergence = assert_diverges_at(&report, &source, "odd");
    assert_eq!(own_stack(&divergence["failing"]), ["leaf"]);
    assert!(divergence["failing"]["thread"].is_u64());
}

const FORKS: &str = r#"
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static int work(int child, int odd_one, int status) {
    for (int i = 0; i < child; i++)
        usleep(100);
    if (child == odd_one) // @odd
        return status;
    return 0;
}
int main(int argc, char **argv) {
    int status, worst = 0;
    for (int child = 0; child < 3; child++)
        if (fork() == 0)
            return work(child, atoi(argv[1]), atoi(argv[2]));
    while (wait(&status) > 0)
        worst |= WEXITSTATUS(status);
    if (worst) // @worst
        return 1;
    return 0;
}
"#;

#[test]
fn forked_children_pair_by_order_and_keep_their_parents_stack() {
    let (scratch, source) = build("forks.c", FORKS, &[]);
    assert_same(&compare(&scratch, "./forks 9 0", "./forks 9 0"));
    let harmless = compare(&scratch, "./forks 1 0", "./forks 9 0");
    assert_diverges_at(&harmless, &source, "odd");

    let report = compare(&scratch, "./forks 1 3", "./forks 9 0");
    let divergence = assert_diverges_at(&report, &source, "odd");
    assert_eq!(own_stack(&divergence["failing"]), ["work", "main"]);
    assert_eq!(
        (&report["failing"]["process"], &report["passing"]["process"]),
        (&3.into(), &3.into())
    );

    let process = |which| diff(&scratch, &["failing.ttd", "passing.ttd", "--process", which]);
    assert_diverges_at(&process("1"), &source, "worst");
    assert_eq!(process("2")["region_count"], 0);
    let unknown = scratch.ttd(&["diff", "failing.ttd", "passing.ttd", "--process=make"]).run();
    unknown.expect_status(2).expect_stderr("no process `make`; it has 1 (forks), 2 (forks)");
}

#[test]
fn the_program_is_found_among_tools_and_harmless_failures() {
    let (scratch, source) = build_sample("phonebook.c");
    scratch.write("probe.c", "int main(void) { return 1; }");
    scratch.compile("probe.c", &[]);
    scratch.write("passing.sh", "./phonebook bob; /bin/true");
    scratch.write("crash.sh", "/bin/false; ./probe; ./phonebook carol; s=$?; /bin/true; exit $s");
    scratch.write("output.sh", "./probe; ./phonebook alice | grep alice");
    for failing in ["sh crash.sh", "sh output.sh"] {
        for passing in ["sh passing.sh", "./phonebook bob"] {
            let report = compare(&scratch, failing, passing);
            assert_eq!(report["failing"]["program"], "phonebook", "{failing}");
            assert_diverges_at(&report, &source, "match");
        }
    }
    let report = diff(&scratch, &["failing.ttd", "failing.ttd", "--process", "probe"]);
    assert_eq!(report["passing"]["program"], "probe");
}

#[test]
fn a_signal_that_lands_elsewhere_is_no_divergence() {
    let text = "#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>
        static volatile int hits;
        static void on_alarm(int number) { hits++; }
        int main(int argc, char **argv) {
            signal(SIGALRM, on_alarm);
            int signals[10] = {0};
            signals[atoi(argv[1])] = SIGALRM;
            for (int i = 0; i < 10; i++)
                kill(getpid(), signals[i]);
            return hits - 1;
        }";
    let report = compare(&build("timer.c", text, &[]).0, "./timer 2", "./timer 7");
    assert_eq!(report["region_count"], 0);
}

#[test]
fn cargo_test_is_about_the_test_binary() {
    let scratch = Scratch::new();
    scratch.write(
        "Cargo.toml",
        "[package]\nname = \"half\"\nedition = \"2024\"\n[lib]\ndoctest = false\n",
    );
    let source = scratch.write(
        "src/lib.rs",
        "pub fn half(n: u32) -> u32 {
            if n % 2 == 1 { // @odd
                return 0;
            }
            n / 2
        }
        #[test]
        fn halves() {
            let n = std::env::var(\"N\").unwrap().parse().unwrap();
            assert_eq!(half(n), n / 2);
        }",
    );
    // Only the first run compiles, so the test binary is not the same child of cargo in both.
    let test = |trace| {
        scratch.record(trace, &["cargo", "test", "--offline"]).env_remove("CARGO_TARGET_DIR")
    };
    test("failing.ttd").env("N", "7").run().expect_status(101);
    test("passing.ttd").env("N", "8").run().success();
    assert_diverges_at(&diff(&scratch, &["failing.ttd", "passing.ttd"]), &source, "odd");
    let passed = diff(&scratch, &["passing.ttd", "passing.ttd", "--process=half"]);
    assert_eq!(passed, diff(&scratch, &["passing.ttd", "passing.ttd"]));
}

#[test]
fn a_deadlock_or_a_failed_assertion_is_reported_where_the_run_stopped() {
    let text = "#include <assert.h>\n#include <pthread.h>
        static pthread_mutex_t locks[2];
        static void *work(void *unused) { return unused; }
        int main(int argc, char **argv) {
            pthread_t thread;
            assert(argv[1][0] != 'x'); // @assert
            pthread_mutex_lock(&locks[0]);
            pthread_mutex_lock(&locks[argv[1][0] - '0']); // @lock
            pthread_create(&thread, 0, work, 0);
            return pthread_join(thread, 0);
        }";
    let (scratch, source) = build("locks.c", text, &[]);
    let report = compare(&scratch, "./locks x", "./locks 1");
    let way = &assert_diverges_at(&report, &source, "assert")["failing"]["way"];
    assert_eq!(way, "was killed by SIGABRT");
    let report = compare(&scratch, "./locks 0", "./locks 1");
    assert_eq!(assert_diverges_at(&report, &source, "lock")["failing"]["way"], "deadlocked");
}
