//! A thread that only waits for another gives up its turn. What that saves is measured in recorded
//! branches and events, which unlike time do not depend on the machine.

use crate::harness::Scratch;

const ROUNDS: u64 = 1000;

fn ticks(scratch: &Scratch) -> u64 {
    let run = scratch.run_info("run.ttd");
    run["branches"].as_u64().unwrap() + run["events"].as_u64().unwrap()
}

#[test]
fn every_way_of_spinning_hands_over_soon() {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/handovers.c"), &["-O1"]);
    for how in ["pause", "yield", "bare", "counting", "time", "empty-poll"] {
        let recorded = scratch.record("run.ttd", &["./handovers", how, &ROUNDS.to_string()]).run();
        scratch.replay("run.ttd").expect_output_of(&recorded.success());
        // A whole turn is tens of millions.
        let per_handover = ticks(&scratch) / (2 * ROUNDS);
        assert!(per_handover < 200_000, "{how}: {per_handover}");
    }
}

#[test]
fn openmp_barriers_hand_over_soon() {
    let scratch = Scratch::new();
    let source = r#"
        #include <stdio.h>
        int main(void) {
            long total = 0;
            #pragma omp parallel num_threads(2)
            for (int round = 0; round < 1000; round++) {
                #pragma omp atomic
                total += round;
                #pragma omp barrier
            }
            printf("%ld\n", total);
        }"#;
    scratch.compile(scratch.write("barriers.c", source), &["-O1", "-fopenmp"]);
    let record = scratch.record("run.ttd", &["./barriers"]).env_remove("OMP_WAIT_POLICY");
    record.run().success().expect_stdout("999000");
    scratch.replay("run.ttd").expect_stdout("999000");
    // Each barrier would otherwise spin 300,000 times before it sleeps.
    assert!(ticks(&scratch) < 1000 * 30_000, "{}", ticks(&scratch));
}

#[test]
fn a_delay_of_pauses_ends_beside_a_busy_thread() {
    let scratch = Scratch::new();
    let source = r#"
        #include <pthread.h>
        #include <stdlib.h>
        static volatile int done;
        static void *work(void *unused) { while (!done) srand(rand()); return unused; }
        int main(void) {
            pthread_t worker;
            pthread_create(&worker, 0, work, 0);
            for (unsigned i = 0; i < 100000; i++) {
                for (volatile unsigned j = 0; j < i % 3; j++) {}
                __builtin_ia32_pause();
            }
            done = 1;
            pthread_join(worker, 0);
        }"#;
    scratch.compile(scratch.write("delay.c", source), &[]);
    scratch.record("run.ttd", &["./delay"]).run().success();
}

#[test]
fn a_thread_woken_for_a_lock_gets_it() {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/greedy_lock.c"), &["-O1"]);
    for kind in ["plain", "inheriting"] {
        let recorded = scratch.record("run.ttd", &["./greedy_lock", kind]).run().success();
        scratch.replay("run.ttd").expect_output_of(&recorded);
    }
}
