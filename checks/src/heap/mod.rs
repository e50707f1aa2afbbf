//! The check for heap errors, and for the use of memory that was never written.
//!
//! Every register and every word of memory has a `shadow`: which of its bits are unwritten, and which of
//! the `blocks` it points into. Each passage is turned into `operation`s on those by `compile`, and
//! those into `machine_code`. The `allocator`, the `text_calls` and the `kernel` are judged by what they mean.

mod allocator;
mod blocks;
mod compile;
mod error;
mod frames;
mod general_rule;
pub mod history;
mod kernel;
mod leaks;
mod machine_code;
mod operation;
mod shadow;
mod text_calls;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_engine::reg;
use ttd_replayer::WorkerJob;
use ttd_replayer::machine::{Failure, Happening, Machine, Outside};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ImageReplay, ProgressCallback, SessionError, SessionOptions};
use ttd_trace_format::{Address, Ending, ImageId, ThreadId, Tick};

use self::blocks::Blocks;
use self::error::{Actor, ErrorClass, HeapError, MOST_ERRORS};
use self::machine_code::MachineCode;
use self::operation::{FLAGS, LANES, VECTORS};
use self::shadow::{Shadow, ShadowMemory};
use crate::follow::{Call, Checker, Course, DecodedPassage, Now, Treatment, follow};
use crate::routines::{AllocatorCall, Routine};
use crate::{CheckOptions, Checked, FindingKind};

/// The registers that a call need not keep.
const CALL_CLOBBERED: [usize; 9] =
    [reg::RAX, reg::RCX, reg::RDX, reg::RSI, reg::RDI, reg::R8, reg::R9, reg::R10, reg::R11];

/// Looks for heap errors in one image, with one pass over its replay.
pub fn check_heap(
    recording: &Recording,
    image: ImageId,
    options: &CheckOptions,
    on_progress: ProgressCallback,
) -> Result<Checked, SessionError> {
    if options.skips_heap {
        return Ok(Checked::default());
    }
    let (course, mut replay) = Course::to(recording, image, &SessionOptions::default())?;
    let (mut checked, name) = (Checked::default(), recording.program_name(image));
    if course.code_map.is_go {
        checked.limits.push(format!("the heap of {name} is not checked, because it is Go's own"));
        return Ok(checked);
    }
    if !course.code_map.has_routine(|it| matches!(it, Routine::Allocator(AllocatorCall::Free))) {
        checked.limits.push(format!(
            "the heap of {name} is not checked, because it has no `free` among its symbols"
        ));
        return Ok(checked);
    }
    // What a crash or an `execve` leaves behind is not lost.
    let has_exited = matches!(recording.image(image)?.ending, Ending::Exited(_));
    let lineage = recording.run().lineage(image);
    let (is_fork, starts_late) = (lineage.len() > 1, lineage[0].late_start.is_some());
    if starts_late {
        checked.limits.push(format!(
            "the recording of {name} starts late, so only the blocks that were allocated since then are \
             checked, and neither leaks nor unwritten memory"
        ));
    }
    let job = HeapJob {
        course,
        wants_leaks: options.leaks && has_exited && !is_fork && !starts_late,
        wants_system_code: options.system_code,
    };
    replay.on_progress(Some(on_progress));
    let mut errors = replay.run_in_worker(&job)?;
    let branches = errors.iter().filter(|error| error.class() == ErrorClass::Branch).count();
    errors.retain(|error| options.system_code || !is_made_by_optimiser(error, &replay));
    // The string functions were chosen before the start, so they are not known for what they are.
    errors.retain(|error| !starts_late || error.kind() != FindingKind::Uninitialised);
    if errors.len().max(branches) >= MOST_ERRORS {
        checked.limits.push(format!("only the first {MOST_ERRORS} heap errors of {name} are kept"));
    }
    checked.findings = errors.into_iter().take(MOST_ERRORS).map(Into::into).collect();
    Ok(checked)
}

/// Rust's optimiser tests a field of an enum before it knows that the enum has that field.
fn is_made_by_optimiser(error: &HeapError, replay: &ImageReplay) -> bool {
    error.class() == ErrorClass::Branch
        && replay.binaries_ever_loaded().any(|loaded| {
            let address = loaded.to_file(error.moment.position.pc);
            loaded.binary.portable_module().is_some_and(|it| it.is_optimised_rust_at(address))
        })
}

#[derive(Serialize, Deserialize)]
pub struct HeapJob {
    course: Course,
    wants_leaks: bool,
    wants_system_code: bool,
}

impl WorkerJob for HeapJob {
    const NAME: &str = "check the heap";
    type Answer = Vec<HeapError>;

    fn run(
        &self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<Vec<HeapError>, Failure> {
        let mut checker =
            HeapChecker { wants_system_code: self.wants_system_code, ..HeapChecker::default() };
        follow(&self.course, &mut checker, machine, outside)?;
        if self.wants_leaks {
            checker.report_leaks(machine);
        }
        Ok(checker.errors)
    }
}

/// The last load of a value that was never written.
#[derive(Clone, Copy, Default)]
struct Source {
    tick: Tick,
    address: u64,
    /// That of the pointer that it was loaded through.
    tag: u64,
    /// How many there have been in that tick.
    loads: u32,
}

impl Source {
    #[inline(always)]
    fn loads_at(&self, tick: Tick) -> u32 {
        if self.tick == tick { self.loads } else { 0 }
    }
}

struct ThreadShadow {
    lanes: [Shadow; LANES],
    /// Those of whatever each signal handler has interrupted.
    interrupted: Vec<[Shadow; LANES]>,
    /// As it was at the last call of a routine, or the last event.
    stack_pointer: u64,
    /// For the routine that it is in: the tag of the result, and that of the block which is being resized.
    result_tag: u64,
    resized: Option<u64>,
    /// The release of an address that is no known block. It is an error if the allocator dies of it.
    doubtful_free: Option<HeapError>,
}

impl Default for ThreadShadow {
    fn default() -> Self {
        let (interrupted, stack_pointer, result_tag, resized, doubtful_free) = Default::default();
        Self {
            lanes: [Shadow::PLAIN; LANES],
            interrupted,
            stack_pointer,
            result_tag,
            resized,
            doubtful_free,
        }
    }
}

#[derive(Default)]
struct HeapChecker {
    memory: ShadowMemory,
    blocks: Blocks,
    thread: ThreadShadow,
    other_threads: FxHashMap<ThreadId, ThreadShadow>,
    source: Source,
    /// The latest writes to guards, and how many there have been.
    guard_writes: VecDeque<HeapError>,
    guard_write_count: u32,
    errors: Vec<HeapError>,
    /// The index of the error of each kind and place.
    places: FxHashMap<(ErrorClass, Address), usize>,
    error_counts: FxHashMap<ErrorClass, usize>,
    wants_system_code: bool,
    machine_code: MachineCode,
}

impl<'a> Call<'a> {
    fn actor(&self, now: &Now) -> Actor<'a> {
        Actor { moment: self.moment, own_pc: now.own_pc, owner: self.caller, name: self.name }
    }
}

impl Checker for HeapChecker {
    type Code = machine_code::Entry;

    fn compile(&mut self, passage: &DecodedPassage) -> Self::Code {
        self.machine_code.add(passage, &compile::compile(passage))
    }

    #[inline]
    fn run(&mut self, code: &Self::Code, notes: &[u64], now: &Now) {
        self.run_passage(code, notes, now);
    }

    fn run_many(&mut self, words: &[u64], now: &mut Now) -> usize {
        self.run_passages(words, now)
    }

    fn enter(&mut self, call: &Call<'_>, machine: &Machine, now: &Now) -> Treatment {
        self.thread.stack_pointer = call.stack_pointer;
        match call.routine {
            Routine::Allocator(what) => self.enter_allocator(what, call, machine, now),
            Routine::Text(what, unit) => {
                self.thread.result_tag = self.enter_text_call(what, unit, call, now);
                Treatment::Hide
            }
            Routine::Thread(_) => Treatment::Ignore,
            Routine::StackCheckFailed => {
                self.report_smashed_stack(call.stack_pointer);
                Treatment::Ignore
            }
        }
    }

    fn leave(&mut self, call: &Call<'_>, result: Option<u64>, now: &Now) {
        let tag = match (call.routine, result) {
            (Routine::Allocator(what), Some(result)) => {
                self.leave_allocator(what, call, result, now)
            }
            (_, Some(1..)) => self.thread.result_tag,
            _ => 0,
        };
        self.pop_frame(call.stack_pointer);
        let lanes = &mut self.thread.lanes;
        CALL_CLOBBERED
            .into_iter()
            .chain([FLAGS.into()])
            .for_each(|lane| lanes[lane] = Shadow::PLAIN);
        lanes[usize::from(VECTORS)..][..64].fill(Shadow::PLAIN);
        lanes[reg::RAX].tag = tag;
    }

    fn before_event(
        &mut self,
        happening: &Happening,
        open: Option<&Call<'_>>,
        machine: &mut Machine,
        now: &Now,
    ) {
        self.meet_event(happening, open, machine, now);
    }

    fn after_event(&mut self, happening: &Happening, machine: &Machine) {
        self.pass_event(happening, machine);
    }

    /// The parent's errors are found in the parent.
    fn forked(&mut self, _: &Machine) {
        self.other_threads.clear();
        self.errors.clear();
        self.places.clear();
        self.error_counts.clear();
    }
}
