//! A trace opens as another user, with none of the original files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use nix::unistd::geteuid;

use crate::harness::{Invocation, Scratch, TTD, marker_line};

/// Someone with a home, and a copy of `ttd` in it. Root switches to the id. Anyone else takes it on in
/// a user namespace, and the test fails if there can be none.
pub struct User {
    pub home: Scratch,
    id: u32,
}

impl User {
    pub fn new(id: u32) -> Self {
        let user = Self { home: Scratch::new(), id };
        fs::set_permissions(user.home.root(), fs::Permissions::from_mode(0o700)).unwrap();
        user.take(user.home.root());
        assert_eq!(user.shell("id -u").run().success().stdout, format!("{id}\n"));
        user
    }

    /// In a user namespace, the test's own files are this user's already.
    fn take(&self, path: &Path) {
        if geteuid().is_root() {
            chown(path, Some(self.id), Some(self.id)).unwrap();
        }
    }

    fn with_ttd(id: u32) -> Self {
        let user = Self::new(id);
        user.home.command("cp").args([TTD, "ttd"]).run().success();
        user
    }

    pub fn shell(&self, script: &str) -> Invocation {
        let identity = match (geteuid().is_root(), self.id) {
            (true, id) => format!("setpriv --reuid {id} --regid {id} --clear-groups"),
            (false, id) => format!("unshare --map-user={id} --map-group={id}"),
        };
        let home = format!("HOME={}", self.home.root().display());
        let command = self.home.command("env").args(["-i", "PATH=.:/usr/bin:/bin", &home]);
        command.args(identity.split(' ')).args(["sh", "-ec", script])
    }

    fn receive(&self, sender: &Self, name: &str) {
        fs::copy(sender.home.path(name), self.home.path(name)).unwrap();
        self.take(&self.home.path(name));
    }
}

#[test]
fn another_user_replays_diffs_and_debugs_after_the_originals_have_gone() {
    let reporter = User::with_ttd(61001);
    let source = reporter.home.write(
        "main.c",
        "#include <stdio.h>\nint limit(void);\nint main(void) {\n int number = 0;\n \
         fscanf(fopen(\"input\", \"r\"), \"%d\", &number);\n if (number > limit()) // @test\n  \
         number = -1;\n printf(\"%d\\n\", number); // @print\n}\n",
    );
    let [test, print] = ["test", "print"].map(|marker| marker_line(&source, marker));
    reporter.home.write("limit.c", "int limit(void) { return 10; }\n");
    let script = "cc -g -shared -fPIC limit.c -o liblimit.so; cc -g main.c -L. -llimit -o main
        export LD_LIBRARY_PATH=$HOME API_TOKEN=only-the-reporter-knows; ulimit -s 4096
        echo 11 >input; ttd record -o failing.ttd ./main
        echo 9 >input; ttd record -o passing.ttd ./main
        ttd pack --level 1 failing.ttd passing.ttd -o bug.ttd";
    reporter.shell(script).run().success();
    let maintainer = User::with_ttd(61002);
    maintainer.receive(&reporter, "bug.ttd");
    drop(reporter);

    for stack in ["512", "$(ulimit -H -s)"] {
        let run = |command: &str| {
            maintainer.shell(&format!("ulimit -S -s {stack}; LANG=C.UTF-8 {command}")).run()
        };
        assert_eq!(run("ttd replay bug.ttd").success().stdout, "-1\n");
        let report = run("ttd diff --json bug.ttd").expect_status(1).json();
        assert_eq!(report["first_divergence"]["line"], test);
    }
    let gdb = format!(
        "ttd gdb bug.ttd --at main.c:{print}#1 -- -nx -batch -ex 'break limit' -ex reverse-continue \
         -ex up -ex 'print number'"
    );
    let debugged = maintainer.shell(&gdb).run().success().expect_stdout("return 10;");
    debugged.expect_stdout("@test").expect_stdout("$1 = 11");
}

#[test]
fn a_maintainer_adds_symbols_and_sources_to_a_stripped_release() {
    let (builder, reporter, maintainer) = (Scratch::new(), Scratch::new(), Scratch::new());
    let text =
        "int main(int argc, char **argv) {\n if (argc > 1) // @test\n  argv++;\n return 0;\n}\n";
    let line = marker_line(builder.write("tool.c", text), "test");
    builder.compile("tool.c", &["-Wl,--build-id"]);
    builder.command("strip").args(["tool", "-o"]).arg(reporter.path("tool")).run().success();
    maintainer.write("checkout/tool.c", text);
    maintainer.write("symbols/any-name", fs::read(builder.path("tool")).unwrap());
    let sources = format!("{}=checkout", builder.root().display());
    drop(builder);

    reporter.record("failing.ttd", &["./tool", "x"]).run().success();
    reporter.record("passing.ttd", &["./tool"]).run().success();
    super::pack(&reporter, &["failing.ttd", "passing.ttd"]).run().success();
    fs::copy(reporter.path("bug.ttd"), maintainer.path("sent.ttd")).unwrap();
    drop(reporter);

    let diff = |words: &[&str]| maintainer.ttd(&["diff"]).args(words).run().expect_status(1);
    assert_ne!(diff(&["--json", "sent.ttd"]).json()["first_divergence"]["line"], line);
    let supplied = ["sent.ttd", "--symbols", "symbols", "--sources", &sources];
    diff(&supplied).expect_stdout(&format!("tool.c:{line}")).expect_stdout("@test");

    // Packed in, they need no flags, and no folders.
    super::pack(&maintainer, &supplied).run().success();
    ["symbols", "checkout"].into_iter().for_each(|folder| maintainer.remove(folder));
    diff(&["bug.ttd"]).expect_stdout(&format!("tool.c:{line}")).expect_stdout("@test");
}
