//! The goroutines of a Go program, from its runtime's list of them.

use crate::machine::Operations;
use crate::operand::Operand;
use crate::value::Value;
use crate::variables::VariableScope;
use crate::{Address, Format, LoadedModule, Program, Target};

const MOST_GOROUTINES: u64 = 100_000;
/// The collector sets it in the status of one whose stack it reads.
const SCANNED: u64 = 0x1000;

pub struct Goroutine {
    pub id: u64,
    /// As Go's own tracebacks have it, such as `running` or `chan receive`.
    pub state: String,
    pub place: GoroutinePlace,
}

#[derive(Clone, Copy)]
pub enum GoroutinePlace {
    /// It has the thread with this id, whose registers are its own.
    Thread(u32),
    /// It will go on with these.
    Saved { pc: Address, stack: u64, frame: u64 },
}

impl Program {
    /// The executable, if it is written in Go.
    pub fn go_module(&self) -> Option<&LoadedModule> {
        self.modules().first().filter(|it| it.module.elf.section(".go.buildinfo").is_some())
    }

    /// In the order of their ids. A program in another language has none.
    pub fn goroutines(&self, target: &dyn Target) -> Vec<Goroutine> {
        let Some(loaded) = self.go_module() else { return Vec::new() };
        let scope =
            VariableScope::new(self, loaded.bias.to_runtime(loaded.module.entry_point()).into());
        let global = |name| Some(scope.global(name, None).ok()??.freeze(target));
        let Some(all) = global("runtime.allgs") else { return Vec::new() };
        let reasons = global("runtime.waitReasonStrings");
        let reason = |number: u64| {
            let text = Value(reasons.as_ref()?.element(Operations::constant(number))?);
            Some(text.text(self, target, &Format::brief()).trim_matches('"').to_owned())
        };
        let pointers = Value(all).children(self, target, 0..MOST_GOROUTINES).into_iter();
        let mut found =
            Vec::from_iter(pointers.filter_map(|it| read(&it.value.0.target()?, target, reason)));
        found.sort_by_key(|goroutine| goroutine.id);
        found
    }
}

/// `None` if it has ended.
fn read(
    goroutine: &Operand,
    target: &dyn Target,
    reason: impl Fn(u64) -> Option<String>,
) -> Option<Goroutine> {
    let word = |path: &str| goroutine.path(path)?.word_at(0).run_for_word(target).ok();
    let saved = |pc, stack| {
        Some(GoroutinePlace::Saved {
            pc: Address(word(pc)?),
            stack: word(stack)?,
            frame: word("sched.bp")?,
        })
    };
    let parked = || saved("sched.pc", "sched.sp");
    let (state, place) = match u64::from(word("atomicstatus")? as u32) & !SCANNED {
        1 => ("runnable".into(), parked()?),
        2 => {
            let thread = goroutine.member("m")?.target()?.member("procid")?.word_at(0);
            ("running".into(), GoroutinePlace::Thread(thread.run_for_word(target).ok()? as u32))
        }
        3 => ("syscall".into(), saved("syscallpc", "syscallsp")?),
        4 | 8 | 9 => (
            reason(word("waitreason")? & 0xff)
                .filter(|it| !it.is_empty())
                .unwrap_or("waiting".into()),
            parked()?,
        ),
        _ => return None,
    };
    Some(Goroutine { id: word("goid")?, state, place })
}
