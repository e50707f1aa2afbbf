//! Correct programs that look like wrong ones get no finding.

use serde_json::json;

use crate::harness::Scratch;

#[track_caller]
fn is_silent(source: &str, record_flags: &[&str]) {
    let scratch = Scratch::new();
    let headers = [
        "errno",
        "pthread",
        "semaphore",
        "stdatomic",
        "stdio",
        "stdlib",
        "string",
        "sys/mman",
        "unistd",
    ];
    scratch.write(
        "case.c",
        String::from_iter(headers.map(|it| format!("#include <{it}.h>\n"))) + source,
    );
    scratch.command("gcc").args(["-g", "-w", "-pthread", "-o", "case", "case.c"]).run().success();
    scratch.ttd(&["record", "-o", "run.ttd"]).args(record_flags).args(["--", "./case"]).run();
    let report = scratch.ttd(&["check", "run.ttd", "--json"]).run().json();
    assert_eq!(report, json!({"findings": [], "limits": []}));
}

#[test]
fn the_distance_from_a_pointer_that_lost_its_block_is_a_plain_index() {
    let source = r#"_Atomic(char *) table;
        char global[16];
        int main(void) {
            char *mine = strdup("key=value"), *none = 0, local[16];
            atomic_compare_exchange_strong(&table, &none, mine);
            size_t length = strchr(mine, '=') - table;
            return local[length] = global[length] = 0;
        }"#;
    is_silent(source, &[]);
}

#[test]
fn a_function_of_the_programs_own_is_no_allocator() {
    let source = "long *tc_new(int id) { return calloc(4, sizeof(long)); }
        int main(void) { return tc_new(1)[3]; }";
    is_silent(source, &[]);
}

#[test]
fn a_streams_lock_and_a_lock_whose_holder_died_order_threads() {
    let source = "int printed, guarded;
        pthread_mutex_t robust;
        void *print(void *unused) { flockfile(stdout); printed++; funlockfile(stdout); return 0; }
        void *die(void *unused) { pthread_mutex_lock(&robust); guarded++; return 0; }
        int main(void) {
            pthread_mutexattr_t kind;
            pthread_mutexattr_init(&kind);
            pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
            pthread_mutex_init(&robust, &kind);
            pthread_t threads[3];
            for (int i = 0; i < 3; i++) pthread_create(threads + i, 0, i < 2 ? print : die, 0);
            while (pthread_mutex_lock(&robust) != EOWNERDEAD) { pthread_mutex_unlock(&robust); usleep(1000); }
            guarded++;
            for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
        }";
    is_silent(source, &[]);
}

#[test]
fn a_wait_for_another_process_that_is_still_running_is_no_deadlock() {
    let source = "int main(void) {
            sem_t *done = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            sem_init(done, 1, 0);
            if (fork() == 0) { sleep(100); return sem_post(done); }
            return sem_wait(done);
        }";
    is_silent(source, &["--timeout=1"]);
}

#[test]
fn optimised_rust_may_test_the_field_of_an_enum_that_lacks_it() {
    let source = r#"
        #[derive(Clone, PartialEq, Eq, Hash)]
        enum Item { Empty, Byte(u8), Word(u64), Text(String), Pair(u16, Option<u32>) }
        fn main() {
            let items = Vec::from_iter((0..40_u32).map(|i| match std::hint::black_box(i) % 5 {
                0 => Item::Empty,
                1 => Item::Byte(i as u8),
                2 => Item::Word(i.into()),
                3 => Item::Text(i.to_string()),
                _ => Item::Pair(1, (i % 2 == 1).then_some(i)),
            }));
            println!("{}", std::collections::HashSet::<_>::from_iter(items.iter().cloned()).len());
        }"#;
    let scratch = Scratch::new();
    scratch.write("case.rs", source);
    scratch.command("rustc").args(["--edition=2024", "-g", "-O", "case.rs"]).run().success();
    scratch.record("run.ttd", &["./case"]).run().success();
    scratch.ttd(&["check", "run.ttd"]).run().success();
    let all = scratch.ttd(&["check", "run.ttd", "--system"]).run();
    all.expect_status(1).expect_stdout("a branch depends on memory that was never written");
}
