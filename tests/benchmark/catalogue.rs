//! The workloads, and what recording each may cost, in multiples of its native wall time.

pub struct Workload {
    pub name: &'static str,
    /// What it stresses.
    pub stresses: &'static str,
    /// Run from the folder of inputs, with no standard input.
    pub command: &'static [&'static str],
    /// Anything slower is a defect.
    pub limit: f64,
    pub goal: f64,
}

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "gzip",
        stresses: "conditional branches",
        command: &["gzip", "-6", "-c", "text.txt"],
        limit: 1.7,
        goal: 1.3,
    },
    Workload {
        name: "lua",
        stresses: "indirect jumps",
        command: &["lua5.4", "work.lua"],
        limit: 2.6,
        goal: 1.8,
    },
    Workload {
        name: "python",
        stresses: "indirect jumps",
        command: &["/usr/bin/python3", "work.py"],
        limit: 2.6,
        goal: 2.0,
    },
    Workload {
        name: "sqlite",
        stresses: "calls and returns",
        command: &["sqlite3", "-init", "work.sql", ":memory:", ".quit"],
        limit: 2.8,
        goal: 2.0,
    },
    Workload {
        name: "gcc",
        stresses: "much cold code",
        command: &["gcc", "-O2", "-S", "-o", "-", "unit.c"],
        limit: 3.2,
        goal: 2.3,
    },
    Workload {
        name: "find",
        stresses: "system calls",
        command: &["find", "tree", "tree", "tree", "tree", "-type", "f", "-size", "+0"],
        limit: 1.8,
        goal: 1.35,
    },
    Workload {
        name: "dd",
        stresses: "tiny system calls",
        command: &["dd", "if=text.txt", "of=/dev/null", "bs=64", "count=300000", "status=none"],
        limit: 1.9,
        goal: 1.4,
    },
    Workload {
        name: "startup",
        stresses: "translation, storing binaries",
        command: &["/usr/bin/python3", "-c", "import json, argparse, decimal"],
        limit: 8.0,
        goal: 4.5,
    },
    Workload {
        name: "threads",
        stresses: "two busy threads",
        command: &["xz", "-T2", "-1", "-c", "text.txt"],
        limit: 3.5,
        goal: 2.8,
    },
    Workload {
        name: "make",
        stresses: "240 short processes",
        command: &["make", "-s", "-B", "-j2", "-C", "project"],
        limit: 10.0,
        goal: 4.0,
    },
    Workload {
        name: "node",
        stresses: "generated code",
        command: &["node", "work.js"],
        limit: 6.0,
        goal: 3.5,
    },
];
