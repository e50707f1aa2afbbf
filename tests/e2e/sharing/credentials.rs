//! A credential leaves every part of a pack, or else the pack is refused. All of these are made up.

use super::secrets::{TOKEN, contents, holds, holds_a_piece, pack_without, record};
use super::{build, pack};
use crate::harness::Scratch;

/// Its exit status and its path depend on every byte of its arguments and of the files that they
/// name, of `$SETTING` and of its standard input.
const NEEDS_ALL: &str = r#"
#include <stdio.h>
#include <stdlib.h>
static int ones;
static void use(int byte) {
    for (; byte; byte /= 2)
        if (byte % 2) ones++;
}
static void use_text(char *text) { while (text && *text) use(*text++ & 255); }
static void use_file(FILE *file) { for (int byte; file && (byte = getc(file)) != EOF;) use(byte); }
int main(int argc, char **argv) {
    use_text(getenv("SETTING")), use_file(stdin);
    while (*++argv) **argv == '.' ? use_file(fopen(*argv, "r")) : use_text(*argv);
}
"#;

#[test]
fn a_credential_goes_from_wherever_it_is() {
    let program = r#"
        #include <fcntl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        const char *password = "Hh72kkWq9zPl";
        int main(int argc, char **argv) {
            char *token = getenv("API_TOKEN"), pieces[64] = "";
            int file = open("settings", O_RDONLY);
            for (int at = 0; read(file, pieces + at, 7) == 7; at += 7) {}
            char *mapped = mmap(NULL, 64, PROT_READ, MAP_PRIVATE, file, 0);
            access(token, F_OK - 1);
            register long lingering asm("r9") = *(long *)(token + 4);
            long number = 39;
            asm volatile("syscall" : "+a"(number) : "r"(lingering) : "rcx", "r11");
            printf("%d\n", strcmp(token, "TOKEN") | strcmp(token, argv[1]) | strcmp(token, pieces) | strcmp(token, mapped));
        }
    "#;
    let (scratch, _) = build(&program.replace("\"TOKEN\"", &format!("{TOKEN:?}")), &[]);
    scratch.write("settings", TOKEN);
    let token = format!("API_TOKEN={TOKEN}");
    let variables = [&token, "DATABASE_URL=pg://ada:Wj4hh2Qs0x@db/x", "DB_PASSWORD=h4Xq"];
    let command = ["--checksum", "-o", "run.ttd", "sh", "-c", "./program $API_TOKEN; true"];
    let recorded = record(&scratch, &variables, &command).run().success();
    assert_eq!(recorded.stdout, "0\n");

    let options = ["--note", &format!("I used {TOKEN}"), "--json"];
    let report = pack_without(&scratch, &options, &[TOKEN, "Wj4hh2Qs0x", "Hh72kkWq9zPl"]).json();
    assert!(!holds(&contents(&scratch, "bug.ttd"), "=h4Xq"));
    let names = |field: &str| report["secrets"][field].to_string();
    assert!(
        names("too_short").contains("DB_PASSWORD") && !names("too_short").contains("API_TOKEN")
    );
    assert!(names("overwritten").contains("API_TOKEN") && names("in_files").contains("program.c"));
    scratch.replay("bug.ttd").expect_output_of(&recorded);
}

#[test]
fn a_run_that_depends_on_a_credential_is_refused_by_its_name() {
    let program = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            char *token = getenv("API_TOKEN");
            if (*argv[1] == 'b' && *token == 'g')
                puts("a GitHub token");
            if (*argv[1] == 'o')
                printf("a header that is long enough %s\n", token);
            return *argv[1] == 's' ? *token : 0;
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let variables = [&format!("API_TOKEN={TOKEN}")[..], "IDLE_SECRET=Wj4hh2Qs0x"];
    for (way, complaint) in
        [("branch", "program.c:6"), ("status", "exit_group"), ("output", "output")]
    {
        record(&scratch, &variables, &["-o", "run.ttd", "./program", way]).run();
        let refused = pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr(complaint);
        let refused = refused.expect_stderr("--keep API_TOKEN");
        assert!(!refused.stderr.contains("IDLE") && !scratch.path("bug.ttd").exists(), "{refused}");
    }
    pack_without(&scratch, &["--allow-changed-output"], &[TOKEN]);
    assert!(scratch.replay("bug.ttd").stdout.ends_with(&format!(" {}\n", "x".repeat(TOKEN.len()))));
    assert!(!holds(&contents(&scratch, "bug.ttd"), "enough ghp"));

    pack_without(&scratch, &["--keep", "API_TOKEN"], &["Wj4hh2Qs0x"]).expect_stdout("kept");
    assert!(holds(&contents(&scratch, "bug.ttd"), TOKEN));
}

#[test]
fn each_form_of_needed_credential_is_refused_until_it_is_kept() {
    const SECRET: &str = "Wj4hh2Qs0xKv93mmTq1zPz7k";
    let key = "-----BEGIN RSA PRIVATE KEY-----\nMIIE@\n-----END RSA PRIVATE KEY-----\n";
    let (scratch, _) = build(NEEDS_ALL, &[]);
    // Where it is, how it is written, and what the refusal calls it.
    for (place, text, name) in [
        ("SETTING", "pg://ada:@@db/shop", "SETTING"),
        ("arguments", "--password=@", "arg:1"),
        ("arguments", "-u ada:@", "arg:2"),
        ("arguments", "--api-key @.", "arg:2"),
        ("stdin", "GET / HTTP/1.1\r\nAuthorization: Basic @\r\n", "stdin:2"),
        ("stdin", "{\"user\": \"ada\", \"clientSecret\": \"@\"}", "stdin:1"),
        ("stdin", "charge with sk_live_@ now", "stdin:1"),
        ("stdin", key, "stdin:2"),
        ("stdin", "Authorization: ApiKey @\n", "stdin:1"),
        ("stdin", "Cookie: theme=dark; sessionid=@\n", "stdin:1"),
        ("stdin", "password = @(3)\n", "stdin:1"),
        ("stdin", "db:\n  password:\n    @\n", "stdin:3"),
        ("stdin", "CREATE USER ada WITH PASSWORD '@';", "stdin:1"),
        ("./.env", "\u{feff}PORT=80\r\nSTRIPE=@\r\n", "./.env:2"),
        ("./.netrc", "machine example.com\n  password @\n", "./.netrc:2"),
        ("./deploy.key", "the key is @\n", "./deploy.key:1"),
    ] {
        let text = text.replacen('@', SECRET, 1);
        let variable = format!("SETTING={}", if place == "SETTING" { &text } else { "" });
        let record = record(&scratch, &[&variable], &["-o", "run.ttd", "./program"]);
        match place {
            "SETTING" => record.run(),
            "arguments" => record.args(text.split(' ')).run(),
            "stdin" => record.stdin(text.clone()).run(),
            _ => {
                scratch.write(place, &text);
                record.arg(place).run()
            }
        };
        let refused = pack(&scratch, &["run.ttd"]).run().expect_status(2);
        let refused = refused.expect_stderr(&format!("give --keep {name} to"));
        assert!(!holds_a_piece(refused.stderr.as_bytes(), SECRET), "{refused}");
        let kept = pack(&scratch, &["run.ttd", "--keep", name, "--time", "0.001"]).run().success();
        assert!(!kept.stdout.contains(SECRET) && holds(&contents(&scratch, "bug.ttd"), SECRET));
    }
}

#[test]
fn needed_input_that_only_mentions_credentials_is_packed() {
    let (scratch, _) = build(NEEDS_ALL, &[]);
    scratch.write(".env", "PORT=8080\nMODE=production\nDB_PASSWORD=${DB_PASSWORD}\n");
    let text = "PASS: test_parser_01\nKeyError: 'order2024'\nsrc/password.c:12:5: error\npassword = read_password()\n{\"key\": \"colour\", \"token\": 7}\n\
                http://host:8080/a@b git@example.com:ada/shop.git mailto:ada@example.com\n\
                commit 4b825dc642cb6eb9a060e54bf8d69288fbee4904 my_parseHttp2RequestHeaders\n\
                private_key = $dir/private/ca2.pem\nsecret = $section::secret\n\
                let token = self.tokens.get(2)?; const MOST_PASS: u32 = 10; keys: Vec<u32>";
    let command = ["-o", "run.ttd", "./program", "./.env", "--key", "2", "--password-file", "pw"];
    record(&scratch, &[], &command).stdin(text).run().success();
    pack(&scratch, &["run.ttd", "--time", "0.001"]).run().success();
    let refused = pack(&scratch, &["run.ttd", "--redact", "arg:5"]).run().expect_status(2);
    refused.expect_stderr("arg:5 (given to --redact)");
}

#[test]
fn a_credential_that_is_only_checked_for_its_form_is_overwritten() {
    let program = r#"
        #include <ctype.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            for (char *at = getenv("API_KEY"); *at; at++)
                if (!isxdigit(*at) && *at != '-') return puts("malformed");
        }
    "#;
    let (scratch, _) = build(program, &[]);
    record(&scratch, &["API_KEY=9f3c7e-b2d84c6e"], &["-o", "run.ttd", "./program"]).run().success();
    pack_without(&scratch, &[], &["9f3c7e-b2d84c6e"]);
}

#[test]
fn a_credential_that_only_chooses_a_slot_is_overwritten() {
    let program = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            unsigned hash = 0;
            for (char *at = getenv("API_KEY"); *at; at++) hash = hash * 31 + *at;
            if (hash % 4 == 2) puts("a collision");
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let recorded =
        record(&scratch, &["API_KEY=Wj4hh2Qs0xe"], &["-o", "run.ttd", "./program"]).run();
    recorded.expect_stdout("a collision");
    pack_without(&scratch, &[], &["Wj4hh2Qs0xe"]);
}

#[test]
fn a_credential_is_followed_through_pipes_and_encodings() {
    const ENCODED: &str = "576a34686832517330784b7639336d6d";
    let scratch = Scratch::new();
    scratch.write(".env", "SHOP=Wj4hh2Qs0xKv93mm");
    let run =
        |script| record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", script]).run().success();
    run("tail -c 16 .env | basenc --base16 | tr A-F a-f | wc -c");
    pack_without(&scratch, &["--time", "0.001"], &["Wj4hh2Qs0xKv93mm", ENCODED]);

    run("tail -c 16 .env | basenc --base16 | tr A-F a-f | head -n 1").expect_stdout(ENCODED);
    pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr("made from a credential");
    pack(&scratch, &["run.ttd", "--keep", ".env", "--time", "0.001"]).run().success();
}

#[test]
fn a_credential_that_the_kernel_copied_to_the_output_is_found() {
    let program = r#"
        #include <fcntl.h>
        #include <sys/sendfile.h>
        int main(void) { return sendfile(1, open(".env", O_RDONLY), 0, 99) < 0; }
    "#;
    let (scratch, _) = build(program, &[]);
    scratch.write(".env", "# The shop's settings\nSHOP=Wj4hh2Qs0xKv93mm\n");
    record(&scratch, &[], &["-o", "run.ttd", "./program"]).run().success();
    pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr("--keep .env:2");
    pack_without(&scratch, &["--allow-changed-output"], &["Wj4hh2Qs0xKv93mm"]);
    assert!(scratch.replay("bug.ttd").stdout.ends_with("settings\nSHOP=xxxxxxxxxxxxxxxx\n"));
}

#[test]
fn what_is_typed_with_the_echo_off_is_a_credential() {
    let scratch = Scratch::new();
    let script = "echo name?; read name; stty -echo; echo phrase?; read phrase; stty echo; \
                  case $name$phrase in ad*se) echo welcome;; esac";
    let running = record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", script]).spawn_on_terminal();
    running.wait_for_stdout("name?");
    running.type_keys("ada\n");
    running.wait_for_stdout("phrase?");
    running.type_keys("correct horse\n");
    running.wait().success().expect_stdout("welcome");
    let refused = pack(&scratch, &["run.ttd"]).run().expect_status(2);
    refused.expect_stderr("depends on stdin:2 (input typed with the echo off):");
}

#[test]
fn markdown_shows_no_credential() {
    let program = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(int argc, char **argv) {
            char *setting = getenv("STRIPE_SK");
            const char *api_key = "Hh72kkWq9zPl";
            if ((strcmp(setting, api_key) > 0) == (*argv[1] == 'b')) abort();
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let long = format!("Pz7kkLw2vb{}", "Qm4".repeat(99));
    let (variable, long_option) = ("STRIPE_SK=Jj5rrTn8cxYw", format!("--token={long}"));
    for (trace, way) in [("failing.ttd", "bad"), ("passing.ttd", "good")] {
        let secrets = ["--password", "it's Wj4hh2Qs0x", "https://ada:Kv93mmTq1z@db/", &long_option];
        record(&scratch, &[variable], &["-o", trace, "./program", way]).args(secrets).run();
    }
    let diff = |how: &str| scratch.ttd(&["diff", "failing.ttd", "passing.ttd", "--all", how]).run();
    let (json, markdown) = (diff("--json"), diff("--markdown").expect_status(1));
    for secret in ["Wj4hh2Qs0x", "Kv93mmTq1z", "Pz7kkLw2vb", "Jj5rrTn8cxYw", "Hh72kkWq9zPl"] {
        assert!(json.stdout.contains(secret), "{secret} would never be shown: {json}");
        assert!(!holds_a_piece(markdown.stdout.as_bytes(), secret), "{markdown}");
    }
    markdown.expect_stdout("./program bad --password").expect_stdout("https://ada:xxxxxxxxxx@db/");
}

#[test]
fn a_variable_is_a_credential_by_its_name_even_if_it_looks_like_a_reference() {
    let (scratch, _) = build(&NEEDS_ALL.replace("SETTING", "DB_PASSWORD"), &[]);
    for value in ["$ecretsauce", "{Zq8vLm2xTr9w}", "abcdef123456.key"] {
        let variable = format!("DB_PASSWORD={value}");
        record(&scratch, &[&variable], &["-o", "run.ttd", "./program"]).run().success();
        pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr("--keep DB_PASSWORD");
    }
}

#[test]
fn every_word_of_a_credential_goes_from_the_output_and_from_a_note() {
    let scratch = Scratch::new();
    scratch.write("log", "Authorization: ApiKey Wj4hh2Qs0x\npassword: correct horse battery\n");
    record(&scratch, &[], &["-o", "run.ttd", "head", "log"]).run().success();
    let note = "I used sk_live_Kv93mmTq1zPz7kHh72kkWq9z";
    pack_without(
        &scratch,
        &["--allow-changed-output", "--note", note],
        &["Wj4hh2Qs0x", "horse battery"],
    );
    assert!(!holds_a_piece(&contents(&scratch, "bug.ttd"), "Kv93mmTq1zPz7k"));
}

#[test]
fn keeping_one_file_does_not_keep_another_of_its_name() {
    let (scratch, _) = build(NEEDS_ALL, &[]);
    scratch.write(".env", "DB_PASSWORD=Wj4hh2Qs0x\n");
    scratch.write("tests/.env", "DB_PASSWORD=Kv93mmTq1z\n");
    let script = "head -c 99 .env >/dev/null; cd tests; ../program ./.env";
    record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", script]).run().success();
    pack_without(&scratch, &["--keep", "tests/.env", "--time", "0.001"], &["Wj4hh2Qs0x"]);
}

#[test]
fn an_installed_file_stays_unless_it_is_redacted_or_in_a_cache() {
    let scratch = Scratch::new();
    let files = [("node_modules/a/owner", "Wj4hh2Qs0x"), ("node_modules/.cache/b", "Kv93mmTq1z")];
    let paths = files.map(|(name, text)| scratch.write(name, text));
    let recording =
        record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", r#"head "$@" >/dev/null"#, "-"]);
    recording.args(paths).run().success();
    pack_without(&scratch, &[], &["Kv93mmTq1z"]);
    assert!(holds(&contents(&scratch, "bug.ttd"), "Wj4hh2Qs0x"));
    pack_without(&scratch, &["--redact", "a/owner"], &["Wj4hh2Qs0x"]);
}

#[test]
fn a_private_key_that_replay_would_make_again_is_refused() {
    let program = r#"
        #include <stdio.h>
        #include <sys/random.h>
        int main(void) {
            unsigned char bytes[64];
            getrandom(bytes, sizeof bytes, 0);
            FILE *file = fopen("made", "w");
            fputs("-----BEGIN PRIVATE KEY-----\n", file);
            for (int i = 0; i < 64; i++) fputc('A' + bytes[i] % 26, file);
            fputs("\n-----END PRIVATE KEY-----\n", file);
        }
    "#;
    let (scratch, _) = build(program, &[]);
    for (script, name) in
        [("./program", "generated-keys"), ("./program; head made >/dev/null", "made:2")]
    {
        record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", script]).run().success();
        let pack = || pack(&scratch, &["run.ttd", "--time", "0.001"]);
        pack().run().expect_status(2).expect_stderr(&format!("give --keep {name} to"));
        pack().args(["--keep", name]).run().success();
    }
}

#[test]
fn what_is_stored_through_a_large_mapping_is_needed() {
    let program = r#"
        #include <fcntl.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            int file = open("table", O_RDWR | O_CREAT, 0600);
            ftruncate(file, 1 << 30);
            char *table = mmap(0, 1 << 30, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
            strcpy(table + (5 << 20), getenv("OWNER"));
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let variables = ["OWNER=Ada-Lovelace", "OTHER=Wj4hh2Qs0x"];
    record(&scratch, &variables, &["-o", "run.ttd", "./program"]).run().success();
    pack_without(&scratch, &[], &["Wj4hh2Qs0x"]);
    assert!(holds(&contents(&scratch, "bug.ttd"), "OWNER=Ada-Lovelace"));
}

#[test]
fn markdown_shows_no_credential_that_it_escapes_or_that_is_short() {
    let program = r#"
        #include <stdlib.h>
        #include <string.h>
        int main(int argc, char **argv) {
            char *password = getenv("DB_PASSWORD");
            if (strcmp(password, argv[1])) abort();
        }
    "#;
    let (scratch, _) = build(program, &[]);
    for (password, piece) in [(r#"Zq8v"Lm2x\Tr9w"#, "Lm2x"), ("k7Q", "k7Q")] {
        let variable = format!("DB_PASSWORD={password}");
        record(&scratch, &[&variable], &["-o", "failing.ttd", "./program", "a"]).run();
        record(&scratch, &["DB_PASSWORD=a"], &["-o", "passing.ttd", "./program", "a"]).run();
        let diff =
            |how: &str| scratch.ttd(&["diff", "failing.ttd", "passing.ttd", how]).run().stdout;
        assert!(diff("--json").contains(piece) && !diff("--markdown").contains(piece));
    }
}

#[test]
fn a_credential_in_an_installed_file_is_found_and_an_example_is_not() {
    let (scratch, _) = build(NEEDS_ALL, &[]);
    let examples = "key = 'AKIAIOSFODNN7EXAMPLE'\nurl = 'https://user:hunter2@host/'\n\
                    PASSWORD_HASH = 'pbkdf2_sha256'\n>>> connect(password='Kv93mmTq1z') \
                    \"\"\" Authorization: Bearer h480djs93hd8 \"\"\" id-Gost28147-89-CryptoPro-A-ParamSet\n";
    let settings = "./site-packages/shop/settings.py";
    let run = |text: &str, command: &[&str]| {
        scratch.write(settings, format!("{examples}{text}\n"));
        record(&scratch, &[], &["-o", "run.ttd"]).args(command).arg(settings).run().success();
    };
    run("", &["./program"]);
    pack(&scratch, &["run.ttd", "--time", "0.001"]).run().success();
    for line in ["DB_PASSWORD = '@'", "DB = 'pg://ada:@@db/x'", "charge('sk_live_@Pz7kkLw2vbHh72')"]
    {
        let text = line.replacen('@', "Wj4hh2Qs0x", 1);
        run(&text, &["./program"]);
        pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr("settings.py:5");
        run(&text, &["sh", "-c", "head $0 >/dev/null"]);
        pack_without(&scratch, &["--time", "0.001"], &["Wj4hh2Qs0x"]);
        assert!(holds(&contents(&scratch, "bug.ttd"), examples));
    }
}

#[test]
fn a_large_mapping_hides_no_credential_on_or_behind_an_untouched_page() {
    let program = r#"
        #include <fcntl.h>
        #include <sys/mman.h>
        int main(int argc, char **argv) {
            volatile char *table = mmap(0, 8 << 20, PROT_READ, MAP_PRIVATE, open("table", O_RDONLY), 0);
            int ones = 0;
            for (int page = 0; page < 512; page += 2) ones += table[page << 12 | 99];
            for (volatile char *at = table + (4 << 20); argc > 1 && *at != '\n'; at++)
                for (int byte = *at; byte; byte /= 2)
                    if (byte % 2) ones++;
        }
    "#;
    let (scratch, _) = build(program, &[]);
    // The page at 4 MiB begins within the name, at the sign, or with the value.
    for cut in [6, 8, 10] {
        let mut table = vec![b'\n'; 8 << 20];
        for (at, text) in [(101 << 12, "Ada Lovelace"), ((4 << 20) - cut, "password: Wj4hh2Qs0x")] {
            table[at..][..text.len()].copy_from_slice(text.as_bytes());
        }
        scratch.write("table", table);
        record(&scratch, &[], &["-o", "run.ttd", "./program", "read"]).run().success();
        pack(&scratch, &["run.ttd"])
            .run()
            .expect_status(2)
            .expect_stderr("name the run never read");
    }
    record(&scratch, &[], &["-o", "run.ttd", "./program"]).run().success();
    pack_without(&scratch, &[], &["Lovelace"]);
}

#[test]
fn a_generated_key_is_refused_in_any_form() {
    let program = r#"
        #include <stdio.h>
        #include <sys/random.h>
        #include <sys/uio.h>
        int main(int argc, char **argv) {
            unsigned char bytes[64];
            getrandom(bytes, *argv[1] == 'i' ? 16 : 32, 0);
            FILE *file = argc > 2 ? fopen(argv[2], "w") : stdout;
            if (*argv[1] == 'r') return writev(fileno(file), (struct iovec[]){{bytes, 9}, {bytes + 9, 23}}, 2) != 32;
            if (*argv[1] == 'a') fputs("AGE-SECRET-KEY-1", file);
            if (*argv[1] == 'j') fputs("{\"client_secret\": \"", file);
            if (*argv[1] == 'l') fputs("request ", file);
            for (int i = 0; i < (*argv[1] == 'i' ? 16 : *argv[1] == 'a' ? 29 : 32); i++) fprintf(file, "%02X", bytes[i]);
            fputs(*argv[1] == 'j' ? "\"}\n" : "\n", file);
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let pack_run_of = |script: &str| {
        record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", script]).run().success();
        pack(&scratch, &["run.ttd", "--time", "0.001"])
    };
    for script in [
        "./program raw made",
        "./program hex",
        "./program age made",
        "./program json made",
        "./program id made.key",
        "head -c 32 /dev/urandom | base64 >made",
        "openssl rand -base64 32 >made",
        "openssl genpkey -algorithm ed25519 -outform DER -out made",
        "openssl ecparam -name prime256v1 -genkey -noout -outform DER -out made",
    ] {
        let refused = pack_run_of(script).run();
        assert!(refused.stderr.contains("--keep generated-keys"), "{script}: {refused}");
        refused.expect_status(2);
    }
    pack_run_of("./program raw made").args(["--keep", "generated-keys"]).run().success();
    pack_run_of("./program id; ./program line log; sha256sum <log | head -c 64").run().success();
}

#[test]
fn a_needed_private_key_is_known_in_each_binary_form() {
    let (scratch, _) = build(NEEDS_ALL, &[]);
    let shell = |script: &str| scratch.command("sh").args(["-ec", script]).run().success();
    shell("openssl genpkey -algorithm rsa -out rsa; openssl req -x509 -key rsa -subj /CN=a -out a");
    for (script, status) in [
        ("openssl rsa -in rsa -traditional -outform DER", 2),
        ("openssl pkcs8 -topk8 -in rsa -nocrypt -outform DER", 2),
        ("openssl pkcs8 -topk8 -in rsa -passout pass:a -outform DER", 2),
        ("openssl pkcs12 -export -in a -inkey rsa -passout pass:a", 2),
        ("grep -v -e - rsa", 2),
        ("openssl x509 -in a -outform DER", 0),
    ] {
        shell(&format!("({script}) >data"));
        record(&scratch, &[], &["-o", "run.ttd", "./program", "./data"]).run().success();
        let packed = pack(&scratch, &["run.ttd", "--time", "0.001"]).run();
        assert_eq!(packed.stderr.contains("(a private key)"), status == 2, "{script}: {packed}");
        packed.expect_status(status);
    }
}

#[test]
fn a_credential_that_only_a_program_holds_is_overwritten_or_refused() {
    const SECRET: &str = "Kv93mmTq1zPz7kHh72kkWq9z";
    let program = r#"
        const char *volatile built_in = BUILT_IN;
        int main(int argc, char **argv) {
            int ones = 0;
            for (const char *at = built_in; argc > 1 && *at; at++)
                for (int byte = *at; byte; byte /= 2)
                    if (byte % 2) ones++;
        }
    "#;
    let (scratch, _) = build(program, &[&format!("-DBUILT_IN=\"sk_live_{SECRET}\"")]);
    record(&scratch, &[], &["-o", "run.ttd", "./program"]).run().success();
    pack_without(&scratch, &[], &[SECRET]);
    record(&scratch, &[], &["-o", "run.ttd", "./program", "use"]).run().success();
    pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr("program (a token)");
    pack(&scratch, &["run.ttd", "--keep", "program"]).run().success();
}

#[test]
fn a_credential_in_compressed_debug_info_is_refused() {
    const SECRET: &str = "Kv93mmTq1zPz7kHh72kkWq9z";
    let definition = format!("-DUNUSED=\"sk_live_{SECRET}\"");
    let (scratch, _) = build("int main(void) {}", &["-g3", &definition]);
    record(&scratch, &[], &["-o", "run.ttd", "./program"]).run().success();
    pack_without(&scratch, &[], &[SECRET]);
    scratch.compile("program.c", &["-g3", "-gz", &definition]);
    record(&scratch, &[], &["-o", "run.ttd", "./program"]).run().success();
    pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr("compressed debug info");
    pack(&scratch, &["run.ttd", "--keep", "program"]).run().success();
}
