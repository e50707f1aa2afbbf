//! Finds where a monitor's events happen in one layout of the code, and compiles their expressions
//! for those places. A name that is missing may yet come with a library, so that is no error here.

use std::cell::RefCell;
use std::sync::Arc;

use ttd_symbols::{
    CodePoint, CompiledValue, ExpressionError, FunctionPoints, LoadedModule, Program, Target,
    TargetRegister, file_name,
};
use ttd_trace_format::{Address, Span};

use super::definition::{EventRule, Monitor, MonitorError, OnLine, Trigger};
use super::protocol::{CompiledExpression, MonitorSite, MonitorSiteId, PlacedSites, SiteTrigger};
use crate::session::Where;

const RESULT: &str = "$return";
/// As long as [`RESULT`], so that a mistake is shown in the right place.
const RESULT_REGISTER: &str = "$rax   ";
const CPP_THROW: &str = "::__cxa_throw";
const CPP_RETHROW: &str = "::__cxa_rethrow";
const RUST_PANIC: &str = "rust_panic";

/// One trigger of one event of one monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TriggerId {
    pub monitor: usize,
    pub rule: usize,
    pub trigger: usize,
}

/// What the client remembers of a site, to describe its events.
pub struct SiteNotes {
    pub trigger: TriggerId,
    pub program: Arc<Program>,
    pub inline_depth: usize,
    /// By parameter.
    pub values: Vec<(usize, CompiledValue)>,
}

#[derive(Default)]
pub struct MonitorPlacement {
    pub plan: PlacedSites,
    /// For each trigger, why it has no site, if it has none.
    pub outcomes: Vec<(TriggerId, Result<(), MonitorError>)>,
    pub warnings: Vec<String>,
}

/// Adds to `notes` an entry for each site of the plan.
pub fn place(
    monitors: &[Monitor],
    program: &Arc<Program>,
    notes: &mut Vec<SiteNotes>,
) -> MonitorPlacement {
    let is_loader = |loaded: &&LoadedModule| {
        ["ld-linux", "ld-musl"].iter().any(|it| file_name(&loaded.name).starts_with(it))
    };
    let mut placement = MonitorPlacement::default();
    placement.plan.loader = program.modules().iter().find(is_loader).map(extent);
    for (index, monitor) in monitors.iter().enumerate() {
        for (rule_index, rule) in monitor.events.iter().enumerate() {
            let not_from = callers(program, &rule.not_from);
            let first_site = placement.plan.sites.len();
            for (trigger_index, trigger) in rule.triggers.iter().enumerate() {
                let id = TriggerId { monitor: index, rule: rule_index, trigger: trigger_index };
                let mut placer =
                    Placer { monitor, rule, program, warnings: &mut placement.warnings };
                let outcome = placer.spots(trigger).map(|spots| {
                    for spot in spots {
                        // Two names in a list may be one function's.
                        if placement.plan.sites[first_site..]
                            .iter()
                            .any(|site| site.cause == spot.cause)
                        {
                            continue;
                        }
                        placement.plan.sites.push(MonitorSite {
                            id: MonitorSiteId(notes.len()),
                            monitor: index,
                            label: rule.label,
                            cause: spot.cause,
                            condition: spot.condition,
                            bindings: spot.bindings,
                            not_from: not_from.clone(),
                        });
                        let (inline_depth, values) = (spot.inline_depth, spot.values);
                        notes.push(SiteNotes {
                            trigger: id,
                            program: program.clone(),
                            inline_depth,
                            values,
                        });
                    }
                });
                placement.outcomes.push((id, outcome));
            }
        }
    }
    placement
}

fn extent(loaded: &LoadedModule) -> Span {
    let extent = loaded.module.extent();
    let [start, end] = [extent.start, extent.end].map(|at| loaded.bias.to_runtime(at));
    Span::between(start, end)
}

fn callers(program: &Program, names: &[String]) -> Vec<Span> {
    let mut code = Vec::new();
    for name in names {
        let libraries = program.modules().iter().filter(|loaded| !loaded.module.is_executable());
        code.extend(
            libraries
                .filter(|it| name.contains(".so") && file_name(&it.name).starts_with(name))
                .map(extent),
        );
        for function in program.find_function(name).unwrap_or_default() {
            let frames = program.frame_code_at(function.entry.address);
            let ranges = if function.inlined {
                frames.get(function.entry.inline_depth)
            } else {
                frames.last()
            };
            code.extend(ranges.into_iter().flatten().map(|it| Span::between(it.start, it.end)));
        }
    }
    code
}

/// A place with the event's expressions compiled for it.
struct CompiledSite {
    cause: SiteTrigger,
    inline_depth: usize,
    condition: Option<CompiledExpression>,
    bindings: Vec<(usize, CompiledExpression)>,
    values: Vec<(usize, CompiledValue)>,
}

struct Placer<'a> {
    monitor: &'a Monitor,
    rule: &'a EventRule,
    program: &'a Program,
    warnings: &'a mut Vec<String>,
}

/// Where only globals and registers are in scope.
fn nowhere() -> CodePoint {
    Address(0).into()
}

impl Placer<'_> {
    fn spots(&mut self, trigger: &OnLine<Trigger>) -> Result<Vec<CompiledSite>, MonitorError> {
        let places =
            self.places(trigger).map_err(|message| self.monitor.complain(trigger.line, message))?;
        let (mut spots, mut failure) = (Vec::new(), None);
        for (cause, point) in places {
            match self.compile(cause, point) {
                Ok(spot) => spots.push(spot),
                Err(error) => failure = Some(error),
            }
        }
        match failure {
            Some(error) if spots.is_empty() => return Err(error),
            Some(error) => {
                self.warnings.push(format!("{error} (so one of the event's places is not watched)"))
            }
            None => {}
        }
        Ok(spots)
    }

    fn warn(&mut self, line: usize, message: impl std::fmt::Display) {
        self.warnings.push(self.monitor.complain(line, message).to_string());
    }

    fn functions(&self, name: &str) -> Result<Vec<FunctionPoints>, String> {
        self.program.find_function(name).map_err(|error| error.to_string())
    }

    fn places(
        &mut self,
        trigger: &OnLine<Trigger>,
    ) -> Result<Vec<(SiteTrigger, CodePoint)>, String> {
        let address = |point: CodePoint| point.address;
        let call = |function: FunctionPoints| match function.inlined {
            true => (SiteTrigger::Instruction(address(function.entry)), function.entry),
            false => (SiteTrigger::Call(address(function.entry)), function.entry),
        };
        Ok(match &trigger.value {
            Trigger::At(place) => self
                .points(place)?
                .into_iter()
                .map(|point| (SiteTrigger::Instruction(address(point)), point))
                .collect(),
            Trigger::Call(name) => self.functions(name)?.into_iter().map(call).collect(),
            Trigger::Return(name) => {
                let (inlined, real): (Vec<_>, Vec<_>) =
                    self.functions(name)?.into_iter().partition(|it| it.inlined);
                let complaint = format!(
                    "`{name}` was inlined, and an inlined call has no return; build with -fno-inline"
                );
                match (inlined.is_empty(), real.is_empty()) {
                    (false, true) => return Err(complaint),
                    (false, false) => self.warn(trigger.line, complaint),
                    (true, _) => {}
                }
                let returned = |FunctionPoints { entry, .. }| {
                    (
                        SiteTrigger::Return(address(entry)),
                        CodePoint { returned_from: Some(entry.address), ..entry },
                    )
                };
                real.into_iter().map(returned).collect()
            }
            Trigger::Read(variable) => {
                vec![(SiteTrigger::Read(self.memory_of(variable)?), nowhere())]
            }
            Trigger::Write(variable) => {
                vec![(SiteTrigger::Write(self.memory_of(variable)?), nowhere())]
            }
            Trigger::Syscall(call) => vec![(SiteTrigger::Syscall(call.id() as u32), nowhere())],
            Trigger::Throw(wanted) => {
                let throwers: &[&str] = match wanted.as_deref() {
                    None => &[CPP_THROW, CPP_RETHROW, RUST_PANIC],
                    Some("panic") => &[RUST_PANIC],
                    Some(_) => &[CPP_THROW],
                };
                let found =
                    throwers.iter().flat_map(|name| self.functions(name).unwrap_or_default());
                let places: Vec<_> = match wanted.as_ref().filter(|_| throwers == [CPP_THROW]) {
                    Some(name) => found
                        .map(|it| (SiteTrigger::Throw(address(it.entry), name.clone()), it.entry))
                        .collect(),
                    None => found.map(call).collect(),
                };
                if places.is_empty() {
                    return Err("the program has no C++ or Rust runtime to throw with".into());
                }
                places
            }
        })
    }

    fn points(&self, place: &Where) -> Result<Vec<CodePoint>, String> {
        Ok(match place {
            Where::Address(address) => vec![(*address).into()],
            Where::Line { file, line } => {
                self.program.find_line(file, *line).map_err(|it| it.to_string())?.points
            }
            Where::Function(name) => {
                self.functions(name)?.into_iter().map(|it| it.after_prologue).collect()
            }
        })
    }

    fn memory_of(&self, variable: &str) -> Result<Span, String> {
        let constant = |text: String| {
            let compiled = self.program.compile_value(nowhere(), &text).map_err(|error| {
                format!(
                    "{error}; `read` and `write` take a global or static variable, or a part of one"
                )
            })?;
            let value = compiled.bytecode.evaluate(&NoProcess).map(|value| value as u64);
            value.map_err(|_| {
                format!("`{variable}` is not at a fixed address, as `read` and `write` need")
            })
        };
        Ok(Span::new(
            Address(constant(format!("&({variable})"))?),
            constant(format!("sizeof({variable})"))?,
        ))
    }

    fn compile(
        &mut self,
        cause: SiteTrigger,
        point: CodePoint,
    ) -> Result<CompiledSite, MonitorError> {
        let (monitor, rule, program) = (self.monitor, self.rule, self.program);
        let mistake = |written: &OnLine, error: ExpressionError| {
            monitor.complain(written.line, format_args!("in `{}`: {error}", written.value))
        };
        let (bindings, values) = Default::default();
        let mut spot = CompiledSite {
            cause,
            inline_depth: point.inline_depth,
            condition: None,
            bindings,
            values,
        };
        if let Some(written) = &rule.condition {
            let (text, results) = self.with_result(written, &spot.cause, point)?;
            let bytecode =
                program.compile_condition(point, &text).map_err(|it| mistake(written, it))?;
            spot.condition = Some(CompiledExpression { bytecode, results });
        }
        for (parameter, written) in &rule.bindings {
            let (text, results) = self.with_result(written, &spot.cause, point)?;
            let value = program.compile_value(point, &text).map_err(|it| mistake(written, it))?;
            spot.bindings.push((
                *parameter,
                CompiledExpression { bytecode: value.bytecode.clone(), results },
            ));
            spot.values.push((*parameter, value));
        }
        Ok(spot)
    }

    /// The expression to compile, and the registers that it must read as they are after the call.
    fn with_result(
        &mut self,
        written: &OnLine,
        cause: &SiteTrigger,
        point: CodePoint,
    ) -> Result<(String, Vec<TargetRegister>), MonitorError> {
        let text = &written.value;
        let in_rax = || (text.replace(RESULT, RESULT_REGISTER), vec![TargetRegister::RAX]);
        match cause {
            SiteTrigger::Syscall(_) => return Ok(in_rax()),
            SiteTrigger::Return(_) if text.contains(RESULT) => {}
            _ => return Ok((text.clone(), vec![TargetRegister::RAX])),
        }
        if self.program.location_at(point.address).is_none() {
            let advice = "the function has no debug info, so $return is read as a long; write $rax, or $eax for an int";
            self.warn(written.line, advice);
            return Ok(in_rax());
        }
        let pair = || vec![TargetRegister::RDX, TargetRegister::Xmm(0), TargetRegister::Xmm(1)];
        let mut results = self.registers_of(RESULT, point).unwrap_or_else(pair);
        let words = text.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
        for word in words.filter(|word| !word.starts_with('$') || word.starts_with("$arg")) {
            if self
                .registers_of(word, point)
                .is_some_and(|used| used.iter().any(|it| results.contains(it)))
            {
                let message = format!(
                    "`{word}` and $return use the same register, so one expression cannot have both"
                );
                return Err(self.monitor.complain(written.line, message));
            }
        }
        results.push(TargetRegister::RAX);
        Ok((text.clone(), results))
    }

    fn registers_of(&self, expression: &str, point: CodePoint) -> Option<Vec<TargetRegister>> {
        let asked = RegistersAsked::default();
        let _ = self.program.compile_value(point, expression).ok()?.bytecode.evaluate(&asked);
        Some(asked.0.into_inner())
    }
}

/// What can be evaluated against this is a constant.
pub struct NoProcess;

impl Target for NoProcess {
    fn read(&self, _: Address, _: &mut [u8]) -> bool {
        false
    }

    fn register(&self, _: TargetRegister) -> Option<u128> {
        None
    }
}

#[derive(Default)]
struct RegistersAsked(RefCell<Vec<TargetRegister>>);

impl Target for RegistersAsked {
    fn read(&self, _: Address, _: &mut [u8]) -> bool {
        true
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        self.0.borrow_mut().push(register);
        Some(0)
    }
}
