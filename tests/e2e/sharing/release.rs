//! The release archive, the .deb and the .vsix, made from the binary under test.

use super::elsewhere::User;
use crate::harness::{TTD, repository_path};

#[test]
fn an_ordinary_user_runs_the_demo_from_the_archive() {
    let user = User::new(61003);
    let make = user.home.command(repository_path("packaging/make-release")).arg(".");
    make.env("TTD", TTD).run().success();
    let script =
        "tar -xzf ttd-*.tar.gz; dpkg-deb --extract ttd_*.deb root; diff -r root/usr ttd-*-linux
        python3 -m zipfile -e ttd-*.vsix vsix; node --check vsix/extension/out/extension.js
        cd ttd-*-linux; zcat share/man/man1/ttd-pack.1.gz | grep -q redact
        bash -ec '. share/bash-completion/completions/ttd; complete -p ttd'
        bin/ttd demo";
    user.shell(script).run().success().expect_stdout("tomorrow.c:");
}
