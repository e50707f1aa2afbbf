//! `ttd dap` and `ttd mcp`, driven by each protocol's own client. The tests are in `tests/protocols/`.

use crate::harness::{Scratch, TIMEOUT, TTD, repository_path};

fn run(file: &str) {
    let (scratch, tests) = (Scratch::new(), repository_path("tests/protocols"));
    assert!(tests.join("node_modules").is_dir(), "tests/run installs the clients");
    let node = scratch.command("node").arg(tests.join(file)).env("TTD", TTD);
    node.env_remove("CARGO_TARGET_DIR").timeout(2 * TIMEOUT).run().success();
}

#[test]
fn an_editor_debugs_through_dap() {
    run("dap.test.js");
}

#[test]
fn an_agent_debugs_through_mcp() {
    run("mcp.test.js");
}
