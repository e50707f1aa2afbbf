//! Programs that the kernel treats specially run as they do natively, or with a warning.
//!
//! Each test is root in a user namespace of its own, so that it changes nothing on the machine.

use crate::harness::{Outcome, Scratch, TTD};

/// Runs a shell script, in which `$0` is `ttd`.
fn in_namespace(scratch: &Scratch, script: &str) -> Outcome {
    let unshare = scratch.command("unshare").args(["--map-root-user", "--mount"]);
    unshare.args(["sh", "-ec", script, TTD]).run()
}

/// A script that registers `./interpreter` for the extension `.odd`, and then runs `rest`.
fn with_format(flags: &str, rest: &str) -> (Scratch, Outcome) {
    let scratch = Scratch::new();
    scratch.write_executable("interpreter", "#!/bin/sh\necho interpreted \"$@\"\n");
    scratch.write_executable("data.odd", "echo run by the shell\n");
    scratch.write_executable("script.odd", "#!/bin/sh\necho run as a script\n");
    let script = format!(
        "registry=/proc/sys/fs/binfmt_misc; mount -t binfmt_misc none $registry
         echo \":odd:E::odd::$PWD/interpreter:{flags}\" >$registry/register
         {rest}"
    );
    let outcome = in_namespace(&scratch, &script);
    (scratch, outcome)
}

#[test]
fn a_registered_format_is_recorded_through_its_interpreter() {
    let (scratch, recorded) = with_format("", "$0 record -o run.ttd -- ./script.odd ./data.odd");
    assert_eq!(recorded.success().stdout, "interpreted ./script.odd ./data.odd\n");
    assert_eq!(scratch.replay("run.ttd").stdout, "interpreted ./script.odd ./data.odd\n");
}

#[test]
fn a_format_that_cannot_be_followed_runs_natively_with_a_warning() {
    let record = "$0 record -o run.ttd -- sh -c './data.odd x'";
    let (_, special) = with_format("P", record);
    let special = special.success().expect_stderr("runs unrecorded").expect_stderr("binfmt_misc");
    assert_eq!(special.stdout, "interpreted ./data.odd ./data.odd x\n");
    // As in a container, where the formats apply and cannot be listed.
    let (_, hidden) = with_format("", &format!("mount -t tmpfs none $registry; {record}"));
    let hidden = hidden.success().expect_stderr("runs unrecorded").expect_stderr("binfmt_misc");
    assert_eq!(hidden.stdout, "interpreted ./data.odd x\n");
}

#[test]
fn what_an_unrecorded_child_wrote_is_never_taken_to_be_known() {
    let record = "for run in one two; do $0 record -o $run.ttd -- sh -c './data.odd; true'; done";
    let (scratch, recorded) = with_format("P", record);
    recorded.success().expect_stdout("interpreted");
    let replayed = scratch.ttd(&["replay", "one.ttd"]).run().success();
    assert_eq!(replayed.expect_stderr("Its output is missing from a replay").stdout, "");
    let compared = scratch.ttd(&["diff", "one.ttd", "two.ttd", "--json"]).run().expect_status(1);
    assert_eq!(compared.json()["same"], false);
    assert!(compared.json()["doubts"].to_string().contains("./data.odd unrecorded"));
}

#[test]
fn a_program_with_file_capabilities_has_them_or_is_warned_of() {
    let scratch = Scratch::new();
    let script = "PATH=$PATH:/usr/sbin:/sbin; cp /bin/grep .; setcap cap_net_bind_service=ep grep
        as_user='unshare --map-user=1 --map-group=1'; show='./grep CapEff /proc/self/status'
        $as_user $0 record -o child.ttd -- env $show
        $as_user $0 record -o first.ttd -- $show >/dev/null";
    let outcome = in_namespace(&scratch, script).success().expect_stdout("0000000000000400");
    outcome
        .expect_stderr("./grep runs unrecorded: it has the capabilities of its file")
        .expect_stderr("./grep runs without the capabilities of its file");
}

#[test]
fn a_binary_that_changes_under_its_time_stamps_runs_as_it_is_now() {
    let scratch = Scratch::new();
    let program = r#"
        #include <stdio.h>
        int main(void) {
            long answer;
            asm volatile("movabs $0x3172657773 | 0x6e4158 << 40, %0" : "=r"(answer));
            return printf("%c\n", (int)(answer >> 32 & 0xff)) < 0;
        }
    "#;
    // On a tmpfs, a write through a mapping that has been read leaves the time stamps alone.
    let patcher = r#"
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            int file = open("memory/program", O_RDWR);
            long length = lseek(file, 0, SEEK_END);
            char *bytes = mmap(0, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
            ((char *)memmem(bytes, length, "swer1XAn", 8))[4] = '2';
        }
    "#;
    for (name, text) in [("program.c", program), ("patcher.c", patcher)] {
        scratch.compile(scratch.write(name, text), &[]);
    }
    let script = "mkdir memory; mount -t tmpfs none memory; cp program memory; mkfifo ask done
        sleep 0.1; (read line <ask; ./patcher; echo >done) &
        run=memory/program
        $0 record -o run.ttd -- sh -c \"$run; $run; $run; echo >ask; read line <done; $run\"";
    assert_eq!(in_namespace(&scratch, script).success().stdout, "1\n1\n1\n2\n");
    assert_eq!(scratch.replay("run.ttd").stdout, "1\n1\n1\n2\n");
}

#[test]
fn a_large_binary_that_is_changed_from_outside_with_no_time_stamp_is_named() {
    let scratch = Scratch::new();
    let program = r#"
        #include <stdlib.h>
        const char padding[5000000] = "first";
        int main(void) { return system("echo >ask; read line <done"); }
    "#;
    let patcher = r#"
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char *bytes = mmap(0, 1 << 20, 3, MAP_SHARED, open("memory/program", O_RDWR), 0);
            *(char *)memmem(bytes, 1 << 20, "first", 5) = 'F';
        }
    "#;
    for (name, text) in [("program.c", program), ("patcher.c", patcher)] {
        scratch.compile(scratch.write(name, text), &[]);
    }
    let script = "mkdir memory; mount -t tmpfs none memory; cp program memory; mkfifo ask done
        sleep 0.1; (read line <ask; ./patcher; echo >done) &
        $0 record -o run.ttd -- memory/program";
    in_namespace(&scratch, script).expect_status(125).expect_stderr("was overwritten while it ran");
}

#[test]
fn a_datagram_with_a_bad_checksum_leaves_the_same_buffer_in_replay() {
    let program = r#"
        #include <net/if.h>
        #include <netinet/in.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/ioctl.h>
        #include <unistd.h>
        int main(void) {
            struct sockaddr_in place = {AF_INET, htons(5000), {htonl(INADDR_LOOPBACK)}};
            int receiver = socket(AF_INET, SOCK_DGRAM, 0), raw = socket(AF_INET, SOCK_RAW, IPPROTO_UDP);
            if (ioctl(raw, SIOCSIFFLAGS, &(struct ifreq){{"lo"}, .ifr_flags = IFF_UP})) return 1;
            if (bind(receiver, (void *)&place, sizeof place)) return 2;
            unsigned short packet[500] = {htons(1), place.sin_port, htons(sizeof packet), 0x1234};
            char buffer[2000];
            if (sendto(raw, packet, sizeof packet, 0, (void *)&place, sizeof place) < 0) return 3;
            sendto(receiver, "good", 4, 0, (void *)&place, sizeof place);
            long length = read(receiver, memset(buffer, '.', sizeof buffer), sizeof buffer);
            printf("%ld %.4s %d\n", length, buffer, buffer[500]);
        }
    "#;
    let scratch = Scratch::new();
    scratch.compile(scratch.write("program.c", program), &[]);
    let recorded = in_namespace(&scratch, "unshare --net $0 record -o run.ttd -- ./program");
    scratch.replay("run.ttd").expect_output_of(&recorded.success().expect_stdout("4 good"));
}

/// Records a program that uses a FUSE file system of its own in the given way.
fn record_fuse_server(way: &str) -> (Scratch, Outcome) {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/fuse_server.c"), &["-pthread", "-w"]);
    scratch.write_executable("script", "#!served/file\n");
    let recorded = in_namespace(&scratch, &format!("$0 record -o run.ttd -- ./fuse_server {way}"));
    (scratch, recorded)
}

#[test]
fn a_fuse_server_can_use_and_map_its_own_files() {
    for (way, output) in [("calls", "8388608 f\n"), ("private", "f f\n")] {
        let (scratch, recorded) = record_fuse_server(way);
        assert_eq!(recorded.success().stdout, output);
        assert_eq!(scratch.replay("run.ttd").stdout, output);
    }
}

#[test]
fn a_fuse_server_that_would_wait_for_itself_is_refused() {
    for (way, cause) in [
        ("shared", "served/file, which the same process serves through FUSE"),
        ("spawn", "executing served/file, which the same process serves through FUSE"),
        ("script", "executing served/file, which the same process serves through FUSE"),
        ("mapped-earlier", "a process that serves a FUSE file system was ended"),
    ] {
        record_fuse_server(way).1.expect_status(125).expect_stderr(cause);
    }
}

#[test]
fn a_fuse_server_is_refused_while_a_process_outside_the_run_holds_its_device() {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/fuse_server.c"), &["-pthread", "-w"]);
    let script = "exec 9<>/dev/fuse; $0 record -o run.ttd -- ./fuse_server mapped-earlier 9; true";
    in_namespace(&scratch, script).expect_status(125).expect_stderr("FUSE file system was ended");
}

#[test]
fn an_installed_program_that_is_overwritten_while_it_runs_is_named() {
    let scratch = Scratch::new();
    let source = "#include <stdlib.h>\nchar *word = \"first\";
                  int main(int count, char **words) { return system(words[1]); }";
    scratch.compile(scratch.write("program.c", source), &[]);
    let record = |command: &str| {
        let script = format!(
            "mount -t tmpfs none /usr/local; cp program /usr/local; cd /usr/local
             sed s/first/later/ program >new; touch -d 2001-01-01 program
             $0 record -o /dev/null -- ./program '{command}'"
        );
        in_namespace(&scratch, &script)
    };
    record("mv new program").success();
    record("cat new 1<>program; rm program").expect_status(125).expect_stderr("/usr/local/program");
}

#[test]
fn an_access_to_another_process_that_cannot_be_followed_fails_the_recording() {
    let program = r#"
        #include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        int main(void) {
            static char byte, path[40];
            int opened[2], hidden[2], child = pipe(opened) || pipe(hidden) ? -1 : fork();
            if (!child) {
                read(opened[0], &byte, 1), prctl(PR_SET_DUMPABLE, 0), write(hidden[1], "", 1);
                return read(opened[0], &byte, 1) != 1;
            }
            sprintf(path, "/proc/%d/mem", child);
            int memory = open(path, O_RDWR);
            write(opened[1], "", 1), read(hidden[0], &byte, 1);
            ACCESS(memory, &byte, 1, (long)path), write(opened[1], "", 1);
        }
    "#;
    let scratch = Scratch::new();
    let script = "unshare --map-user=1 --map-group=1 $0 record -o run.ttd -- ./program";
    for (access, cause) in [
        ("-DACCESS=pwrite", "through /proc is not logged"),
        ("-DACCESS=pread", "may have shown its shared memory as zeros"),
    ] {
        scratch.compile(scratch.write("program.c", program), &["-w", access]);
        in_namespace(&scratch, script).expect_status(125).expect_stderr(cause);
    }
}

#[test]
fn a_robust_lock_that_could_not_report_its_owners_death_fails_the_recording() {
    let program = r#"
        #include <pthread.h>
        #include <sys/mman.h>
        int main(void) {
            pthread_mutex_t *lock = mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            char *below_view = (char *)((long)lock ^ 1L << 46) - (1L << 44);
            mmap(below_view, 4096, 0, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            pthread_mutexattr_t kind;
            pthread_mutexattr_init(&kind);
            pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
            pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
            return pthread_mutex_init(lock, &kind) || pthread_mutex_lock(lock);
        }
    "#;
    let scratch = Scratch::new();
    scratch.compile(scratch.write("program.c", program), &["-w"]);
    let recorded = scratch.record("run.ttd", &["./program"]).run();
    recorded.expect_status(125).expect_stderr("a robust lock cannot be recorded");
}
