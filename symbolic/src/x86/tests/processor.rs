//! Runs one line at a time on the real processor, in a program that is built for the purpose.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use super::{FLAGS, State, flags_of};
use crate::x86::flags::PLACES;

/// Reads a line's number and a state, and writes the line's code, whether it jumped, and the state after.
const HARNESS: &str = r#"
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
struct line { void (*run)(void); char *start, *end; };
extern struct line lines[];
_Alignas(64) struct { char bytes[192]; unsigned long flags, line, fell; char code[64]; } state;
static sigjmp_buf fault;
static void on_fault(int signal) { siglongjmp(fault, signal); }
int main(void) {
    signal(SIGFPE, on_fault);
    while (read(0, &state, 280) == 280) {
        struct line *line = &lines[state.line];
        memcpy(state.code, line->start, state.line = line->end - line->start);
        if (sigsetjmp(fault, 1)) state.fell = 2; else line->run();
        if (write(1, &state, 280) != 280) return 1;
    }
}"#;

pub struct Processor {
    child: Child,
    _folder: tempfile::TempDir,
}

pub struct Outcome {
    pub code: Vec<u8>,
    pub after: State,
    pub has_jumped: bool,
    pub has_faulted: bool,
}

impl Processor {
    pub fn new(lines: &[String]) -> Self {
        let moves = |is_load: bool| {
            let registers =
                ["rax", "rcx", "rdx", "rbx"].into_iter().zip([0, 8, 16, 24]).map(|it| ("mov", it));
            let registers = registers.chain(
                ["ymm0", "ymm1", "ymm2"].into_iter().zip([32, 64, 96]).map(|it| ("vmovdqu", it)),
            );
            String::from_iter(registers.map(|(name, (register, offset))| match is_load {
                true => format!("{name} {register}, [rsi - 128 + {offset}];"),
                false => format!("{name} [rsi - 128 + {offset}], {register};"),
            }))
        };
        let (load, store, mut text) = (
            moves(true),
            moves(false),
            ".intel_syntax noprefix\n.section .note.GNU-stack\n.data\n.globl lines\nlines:\n"
                .to_owned(),
        );
        for line in lines {
            text += &format!(
                ".data\n.quad 2f, 3f, 4f\n.text\n2: push rbx; lea rsi, [rip + state + 128]; {load} push [rsi + 64]; popf\n\
                 3: {line}\n4: mov qword ptr [rsi + 80], 1\n1: pushf; pop [rsi + 64]; {store} pop rbx; ret\n"
            );
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("lines.s"), text).unwrap();
        std::fs::write(folder.path().join("main.c"), HARNESS).unwrap();
        assert!(
            Command::new("gcc")
                .args(["main.c", "lines.s"])
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        let child = Command::new(folder.path().join("a.out"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { child, _folder: folder }
    }

    pub fn run(&mut self, line: usize, state: &State) -> Outcome {
        let mut message =
            [&state[..FLAGS], &flags_of(state).to_le_bytes(), &line.to_le_bytes(), &[0; 72]]
                .concat();
        self.child.stdin.as_mut().unwrap().write_all(&message).unwrap();
        self.child.stdout.as_mut().unwrap().read_exact(&mut message).unwrap();
        let word = |at: usize| u64::from_le_bytes(message[at..at + 8].try_into().unwrap());
        let after = std::array::from_fn(|it| {
            if it < FLAGS { message[it] } else { (word(FLAGS) >> PLACES[it - FLAGS]) as u8 & 1 }
        });
        Outcome {
            code: message[216..][..word(200) as usize].to_vec(),
            after,
            has_jumped: word(208) == 0,
            has_faulted: word(208) == 2,
        }
    }
}

impl Drop for Processor {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}
