//! `ttd monitor`.

use serde_json::Value;

use crate::harness::{Scratch, marker_line};

/// A folder with `source` compiled and recorded as `run.ttd`.
fn recorded(name: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, source);
    scratch.compile_as("program", name, &[]);
    scratch.record("run.ttd", &["./program"]).run();
    scratch
}

#[track_caller]
fn matches(scratch: &Scratch, arguments: &[&str]) -> Vec<Value> {
    let outcome = scratch.ttd(&["monitor", "--json", "run.ttd"]).args(arguments).run();
    let found = outcome.json()["matches"].as_array().unwrap().clone();
    outcome.expect_status(i32::from(!found.is_empty())).expect_stderr("");
    found
}

#[track_caller]
fn matches_of(scratch: &Scratch, monitor: &str) -> Vec<Value> {
    scratch.write("m.toml", monitor);
    matches(scratch, &["m.toml"])
}

fn bound(matches: &[Value], parameter: &str) -> Vec<String> {
    matches.iter().map(|found| found["bindings"][parameter].as_str().unwrap().into()).collect()
}

fn lines(found: &Value) -> Vec<u32> {
    let events = found["events"].as_array().unwrap();
    events.iter().map(|event| event["line"].as_u64().unwrap() as u32).collect()
}

#[test]
fn figure_1_stops_at_the_read_of_the_closed_stream_only() {
    let scratch = Scratch::new();
    let source = scratch.copy_in("samples/streams.c");
    scratch.copy_in("samples/streams.toml");
    scratch.compile("streams.c", &[]);
    scratch.record("run.ttd", &["./streams"]).run().success();
    let found = matches(&scratch, &["streams.toml"]);
    assert_eq!(found.len(), 1);
    assert_eq!(lines(&found[0]), ["close", "read"].map(|it| marker_line(&source, it)));
    let shown = scratch.ttd(&["show", "--json", "run.ttd", found[0]["position"].as_str().unwrap()]);
    let shown = shown.run().success().json();
    assert_eq!(shown["stack"][1]["line"], marker_line(&source, "mistake"));
    assert_eq!(shown["locals"]["is"], found[0]["bindings"]["stream"]);
}

#[test]
fn the_ready_monitors_catch_their_samples_with_and_without_symbols() {
    for (sample, monitor, markers) in [
        ("streams.c", "use-after-close", ["close", "read"]),
        ("double_free.c", "double-free", ["first", "second"]),
        ("stray_unlock.c", "unlock-without-lock", ["first", "second"]),
    ] {
        let scratch = Scratch::new();
        let source = scratch.copy_in(&format!("samples/{sample}"));
        scratch.compile_as("program", sample, &[]);
        scratch.record("run.ttd", &["./program"]).run();
        let found = matches(&scratch, &[monitor]);
        assert_eq!(
            Vec::from_iter(found.iter().map(lines)),
            [markers.map(|it| marker_line(&source, it))]
        );
        scratch.compile_as("program", sample, &["-O2", "-g0", "-s"]);
        scratch.record("run.ttd", &["./program"]).run();
        let stripped = matches(&scratch, &[]);
        assert_eq!(
            Vec::from_iter(stripped.iter().map(|it| &it["monitor"])),
            [&found[0]["monitor"]]
        );
    }
}

#[test]
fn the_ready_monitors_catch_a_first_unlock_and_a_closed_file() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        int main(void) {
            static pthread_mutex_t never_locked;
            pthread_mutex_unlock(&never_locked);
            FILE *file = fopen("/dev/null", "r");
            fclose(file);
            file = fopen("/dev/null", "r");
            fgetc(file);
            fclose(file);
            return ferror(file);
        }"#;
    let scratch = recorded("a.c", source);
    assert_eq!(Vec::from_iter(matches(&scratch, &[]).iter().map(lines)), [vec![6], vec![11, 12]]);
}

#[test]
fn the_ready_monitors_are_silent_on_sound_programs() {
    let source = r#"
        #define _GNU_SOURCE
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        static pthread_mutex_t nested = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
        static void *work(void *unused) {
            pthread_mutex_lock(&nested);
            if (pthread_mutex_trylock(&nested) == 0) pthread_mutex_unlock(&nested);
            pthread_mutex_unlock(&nested);
            free(realloc(malloc(8), 900));
            pclose(popen("true", "r"));
            return unused;
        }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 2; i++) { pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }
        }"#;
    let scratch = recorded("a.c", source);
    assert_eq!(matches(&scratch, &[]), [] as [Value; 0]);
    scratch.compile_as("program", "a.c", &["-static"]);
    let script = "./program && sqlite3 a.db 'create table t(a); select 1' && /usr/bin/python3 -c 'import json'";
    scratch.record("run.ttd", &["sh", "-c", script]).run().success();
    assert_eq!(matches(&scratch, &[]), [] as [Value; 0]);
}

const ITERATORS: &str = r#"
    #include <stdio.h>
    int version;
    void create(int collection, int iterator) {}
    void update(int collection) { version = collection; }
    int next(int iterator) { return iterator * 10 + version * 0; }
    void reset(void) {}
    int main(void) {
        create(1, 11); create(1, 12); create(2, 21);
        next(11); update(1); next(21); next(12);
        update(2); reset(); next(21); next(11);
        printf("%d\n", version);
        return 3;
    }"#;

#[test]
fn events_may_bind_some_parameters_or_none() {
    let monitor = r#"
        pattern = "create next* update+ next"
        events.create = { call = "create", bind = { c = "collection", i = "iterator" } }
        events.update = { at = "update", bind = { c = "collection" } }
        events.next = { call = "next", bind = { i = "iterator" } }
    "#;
    let scratch = recorded("a.c", ITERATORS);
    assert_eq!(bound(&matches_of(&scratch, monitor), "i"), ["12", "21", "11"]);
    let found = matches_of(&scratch, &format!(r#"{monitor}events.reset = {{ call = "reset" }}"#));
    assert_eq!((bound(&found, "c"), bound(&found, "i")), (vec!["1".into()], vec!["12".into()]));
}

#[test]
fn returns_variables_and_system_calls_are_events() {
    let scratch = recorded("a.c", ITERATORS);
    let values = |event: &str| {
        bound(&matches_of(&scratch, &format!("pattern = 'e'\n[events.e]\n{event}")), "v")
    };
    assert_eq!(
        values("return = 'next'\nif = '$return > 150'\nbind.v = '$return + iterator'"),
        ["231", "231"]
    );
    assert_eq!(values("write = 'version'\nbind.v = 'version'"), ["1", "2"]);
    assert_eq!(values("read = 'version'\nif = 'version == 2'\nbind.v = 'version'"), ["2"]);
    assert_eq!(values("syscall = 'write'\nif = '$arg0 == 1'\nbind.v = '$return'"), ["2"]);
    assert_eq!(values("syscall = 'exit_group'\nbind.v = '$arg0'"), ["3"]);
}

#[test]
fn throws_are_events_and_a_call_that_throws_does_not_return() {
    let source = r#"
        #include <stdexcept>
        int risky(int n) {
            if (n == 1) throw std::range_error("range");
            if (n == 2) throw 7;
            return n;
        }
        int main() { for (int n = 0; n < 4; n++) try { risky(n); } catch (...) {} }"#;
    let scratch = recorded("a.cpp", source);
    let find = |event: &str| matches_of(&scratch, &format!("pattern = 'e'\n[events.e]\n{event}"));
    assert_eq!(Vec::from_iter(find("throw = true").iter().map(lines)), [[4], [5]]);
    assert_eq!(Vec::from_iter(find("throw = 'range_error'").iter().map(lines)), [[4]]);
    assert_eq!(bound(&find("return = 'risky'\nbind.n = 'n'"), "n"), ["0", "3"]);
    let scratch = recorded("a.rs", "fn main() {\n    panic!(\"now\");\n}");
    assert_eq!(lines(&matches_of(&scratch, "pattern = 'e'\nevents.e.throw = true")[0]), [2]);
}

#[test]
fn a_child_inherits_the_events_before_its_fork() {
    let source = r#"
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            close(0);
            if (fork() == 0) return read(0, "", 0) != -1;
            wait(0);
        }"#;
    let scratch = recorded("a.c", source);
    assert_eq!(Vec::from_iter(matches(&scratch, &[]).iter().map(lines)), [[5, 6]]);
    assert_eq!(matches(&scratch, &["--process", "2"]).len(), 1);
    assert_eq!(matches(&scratch, &["--process", "1"]).len(), 0);
}

#[test]
fn a_library_ships_a_monitor_that_outlives_it() {
    let scratch = Scratch::new();
    scratch.write("lib/door.c", "void shut(int door) {}\nvoid enter(int door) {}\n");
    scratch.compile_as("lib/libdoor.so.1", "lib/door.c", &["-shared", "-fPIC"]);
    let monitor = "name = 'Doors'\npattern = 'shut enter'\nevents.shut = { call = 'shut', bind.door = 'door' }\n\
        events.enter = { call = 'enter', bind.door = 'door' }";
    scratch.write("lib/libdoor.monitors/doors.toml", monitor);
    let source = r#"
        #include <dlfcn.h>
        int main(void) {
            void *library = dlopen("lib/libdoor.so.1", RTLD_NOW);
            void (*shut)(int) = dlsym(library, "shut"), (*enter)(int) = dlsym(library, "enter");
            shut(4); enter(5); enter(4);
        }"#;
    scratch.write("a.c", source);
    scratch.compile("a.c", &[]);
    scratch.record("run.ttd", &["./a"]).run().success();
    scratch.remove("lib");
    let found = matches(&scratch, &[]);
    assert_eq!((bound(&found, "door"), &found[0]["monitor"]), (vec!["4".into()], &"Doors".into()));
}

#[test]
fn many_values_can_be_live_at_once() {
    let source = "void shut(int id) {}\nvoid use(int id) {}\n\
        int main(void) { for (int i = 0; i < 200000; i++) shut(i); use(-1); use(123456); }";
    let monitor = "pattern = 'shut+ use'\nevents.shut = { call = 'shut', bind.id = 'id' }\n\
        events.use = { call = 'use', bind.id = 'id' }";
    assert_eq!(bound(&matches_of(&recorded("a.c", source), monitor), "id"), ["123456"]);
}

#[test]
fn what_cannot_be_watched_is_never_passed_over_in_silence() {
    let scratch = recorded("a.c", ITERATORS);
    for (event, status, message) in [
        ("call = 'udpate'", 2, "m.toml:3: no function is named udpate; did you mean update?"),
        ("at = 'b.c:3'", 2, "m.toml:3: no source file with debug info is named b.c"),
        ("call = 'next'\nif = 'nothing'", 2, "m.toml:4: in `nothing`: there is no variable named"),
        ("write = 'iterator'", 2, "m.toml:3: there is no variable named iterator"),
        ("call = 'next'\nif = '*(int *)8'", 0, "`e` was left out 5 time(s)"),
    ] {
        scratch.write("m.toml", format!("pattern = 'e'\n[events.e]\n{event}"));
        let outcome = scratch.ttd(&["monitor", "run.ttd", "m.toml"]).run().expect_status(status);
        assert!(outcome.notices()[0].contains(message), "{:?}", outcome.notices());
    }
    scratch.compile_as("program", "a.c", &["-static", "-s"]);
    scratch.record("run.ttd", &["./program"]).run();
    let outcome = scratch.ttd(&["monitor", "run.ttd", "double-free"]).run();
    assert!(outcome.notices()[0].contains("double-free was not checked"));
}
