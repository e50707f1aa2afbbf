//! Says what a line wrote in the program's terms: which variable, and what value.

use ttd_replayer::session::{Session, Snapshot, ThreadView};
use ttd_symbols::{Characters, ChildKind, Format, Frame, Printed, Read, Target, Value, Variable};
use ttd_trace_format::{Span, ThreadId};

use super::question::span_of;
use super::value_path::ValuePath;
use crate::dataflow::instructions::RegisterSlot;

/// How many values are looked into, in search of the one at an address.
const MOST_VALUES: u32 = 2000;
const MOST_FIELDS: u64 = 128;
/// In bytes. Junk that spans the heap and the stack is far larger.
const LARGEST_CONTAINER: u64 = 1 << 38;
const MOST_FRAMES: usize = 64;
const MOST_POINTERS: u32 = 2;
const MOST_MENTIONED: usize = 4;
const LONGEST_TEXT: usize = 48;

fn holds(value: &Value, span: Span) -> bool {
    value.memory().is_some_and(|own| own.start.0 <= span.start.0 && span.end().0 <= own.end.0)
}

/// Whether a number or a pointer is in the first bytes. `None` for any other value.
pub fn begins_alike(value: &Value, target: &dyn Target, bytes: &[u8]) -> Option<bool> {
    let bits = value.bits(target)?.ok()?.to_le_bytes();
    let significant = bits.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 1);
    let size = value.memory().map_or(significant, |memory| span_of(&memory).length as usize);
    Some(bits.iter().zip(bytes).take(size).all(|(ours, theirs)| ours == theirs))
}

/// The smallest variable or part of one that holds all of `span`, as a thread's own code knows it now.
pub fn variable_at(session: &Session, thread: ThreadId, span: Span) -> Option<(String, Value)> {
    let process = session.snapshot();
    let view = process.thread(thread).ok()?;
    let own = view.frames().take(MOST_FRAMES).filter(|frame| session.is_own(frame));
    let frames = own.map(|frame| (view.program().locals(&view, &frame), frame));
    let frames = Vec::from_iter(frames.map(|(locals, frame)| (frame, locals)));
    let place = frames.first().and_then(|it| Some((it.0.point.address, it.0.location.clone()?)));
    let source = place.as_ref().and_then(|(address, at)| session.source_at(*address, &at.file));
    let line = place.map(|(_, at)| at.line);
    let text = source.as_ref().zip(line).and_then(|(source, line)| source.line(line));
    let scene = ThreadAfterLine { process, view, frames, text: text.unwrap_or("").trim(), line };
    scene.name_memory(span).map(|named| (named.name.to_string(), named.value))
}

/// A thread, just after one of its lines did something.
pub struct ThreadAfterLine<'a> {
    pub process: &'a Snapshot,
    pub view: ThreadView<'a>,
    /// Those of the program's own code, innermost first, each with its variables.
    pub frames: Vec<(Frame, Vec<Variable>)>,
    /// The source line.
    pub text: &'a str,
    pub line: Option<u32>,
}

pub struct Named {
    pub name: ValuePath,
    pub value: Value,
    pub is_parameter: bool,
}

/// A name and its value, as a step shows them.
pub struct DescribedValue {
    pub name: String,
    /// Of the whole buffer, if the name is of a part of one.
    pub path: ValuePath,
    pub value: String,
    pub has_unreadable_part: bool,
}

impl ThreadAfterLine<'_> {
    fn print(&self, value: &Value) -> Printed {
        value.print(self.view.program(), &self.view, &Format::brief())
    }

    /// The smallest variable or part of one that holds all of `span`.
    pub fn name_memory(&self, span: Span) -> Option<Named> {
        let frames = self.frames.iter();
        let locals =
            frames.flat_map(|(frame, locals)| locals.iter().map(move |local| (frame, local)));
        let mut locals = Vec::from_iter(locals);
        // Of several ways to one object, the variable that the line declares says most.
        locals.sort_by_key(|(_, local)| local.is_parameter || local.declared_line != self.line);
        let mut left = MOST_VALUES;
        let mut among_locals = |pointers| {
            // Until its line has run, a variable holds junk, which may well lead to the span.
            let is_set = |(frame, local): &&(&Frame, &Variable)| {
                let line = frame.location.as_ref().map(|at| at.line);
                pointers == 0
                    || (local.is_parameter || local.declared_line != line) && !self.may_be_moved(frame, local)
            };
            locals.iter().filter(is_set).find_map(|(frame, local)| {
                // As an expression, a C++ reference is the object that it refers to.
                let is_followed = pointers > 0 && local.value.is_cpp_reference();
                let object =
                    is_followed.then(|| self.view.evaluate(frame, &local.name).ok()).flatten();
                let value = object.as_ref().unwrap_or(&local.value);
                let pointers_left = pointers - u32::from(object.is_some());
                let (name, value) = self.search(
                    &ValuePath::written(&local.name),
                    value,
                    span,
                    pointers_left,
                    &mut left,
                )?;
                Some(Named { name, value, is_parameter: local.is_parameter && pointers == 0 })
            })
        };
        (among_locals(0).or_else(|| self.name_global(span)))
            .or_else(|| (1..=MOST_POINTERS).find_map(among_locals))
            .or_else(|| self.name_assigned(span))
    }

    /// Rust's debug info keeps a variable that has been moved or dropped, and its old pointers may lead to
    /// someone else's memory. A borrowed parameter is alive, and so is a variable that the line uses.
    fn may_be_moved(&self, frame: &Frame, local: &Variable) -> bool {
        let is_rust = frame.location.as_ref().is_some_and(|at| at.file.ends_with(".rs"));
        let is_borrowed = local.is_parameter && local.value.type_name().starts_with('&');
        let is_used = self.frames.first().is_some_and(|it| std::ptr::eq(&it.0, frame))
            && identifiers(self.text).any(|it| it.variable == local.name);
        is_rust && !is_borrowed && !is_used
    }

    fn name_global(&self, span: Span) -> Option<Named> {
        self.process.binary_at(span.start).filter(|loaded| !loaded.binary.is_systems())?;
        let (symbol, _) = self.view.program().symbol_at(span.start)?;
        // A static variable of a function has a number after its name.
        let full = symbol.name().split('.').next()?;
        let names = [full.rsplit("::").next()?, full];
        names.into_iter().find_map(|name| self.name_within(name, span))
    }

    fn assigned(&self) -> Option<&str> {
        let (left, right) = self.text.split_once('=')?;
        let is_assignment = !right.starts_with('=') && !left.ends_with(['!', '<', '>']);
        is_assignment.then(|| left.trim_end_matches(|c| "+-*/%&|^ ".contains(c)))
    }

    /// By the left side of the line's assignment, if that is where it wrote.
    fn name_assigned(&self, span: Span) -> Option<Named> {
        let (left, locals) = (self.assigned()?, &self.frames.first()?.1);
        // To look for a name that does not exist is to read all the debug info there is.
        let is_known = |SourcePath { variable, .. }| {
            variable.starts_with(|c: char| c.is_ascii_digit())
                || locals.iter().any(|local| local.name == variable)
        };
        identifiers(left).all(is_known).then_some(())?;
        self.name_within(left, span)
    }

    fn name_within(&self, expression: &str, span: Span) -> Option<Named> {
        let whole = self.view.evaluate(&self.frames.first()?.0, expression).ok()?;
        let (name, value) =
            self.search(&ValuePath::written(expression), &whole, span, 0, &mut { MOST_VALUES })?;
        Some(Named { name, value, is_parameter: false })
    }

    /// Looks through at most `pointers` pointers or containers.
    fn search(
        &self,
        name: &ValuePath,
        value: &Value,
        span: Span,
        pointers: u32,
        left: &mut u32,
    ) -> Option<(ValuePath, Value)> {
        *left = left.checked_sub(1)?;
        let is_inside = holds(value, span);
        let is_scalar = value.bits(&self.view).is_some();
        if is_inside && is_scalar || !is_inside && pointers == 0 {
            return is_inside.then(|| (name.clone(), value.clone()));
        }
        let (program, view) = (self.view.program(), &self.view);
        let count = value.child_count(program, view);
        let mut children = value.children(program, view, 0..count.min(1));
        let first = children.first().and_then(|first| {
            Some((first.kind == ChildKind::Element, span_of(&first.value.memory()?)))
        });
        children = match first {
            Some((true, first)) => {
                let index = (span.start - first.start).checked_div(first.length)?;
                // A container that is yet to be made, or is gone, has a length of junk.
                let last = first.start + first.length.checked_mul(count - 1)?;
                let is_sound = [first.start, last].iter().all(|&at| view.read(at, &mut [0]))
                    && last >= first.start
                    && last - first.start < LARGEST_CONTAINER;
                let count = if is_sound { count } else { 0 };
                value.children(program, view, index.min(count)..index.saturating_add(1).min(count))
            }
            _ => value.children(program, view, 0..count.min(MOST_FIELDS)),
        };
        // Of the members of a union, the one that the line names.
        children
            .sort_by_key(|child| !self.text.split(|c| !is_word(c)).any(|word| word == child.label));
        let found = children.into_iter().find_map(|child| {
            let is_apart = child.value.memory().is_some_and(|part| !holds(value, span_of(&part)));
            let pointers = if is_inside { 0 } else { pointers - u32::from(is_apart) };
            let name = name.child(&child);
            self.search(&name, &child.value, span, pointers, left)
        });
        found.or_else(|| is_inside.then(|| (name.clone(), value.clone())))
    }

    /// The variable that lives in a register.
    pub fn name_register(&self, slot: RegisterSlot) -> Option<Named> {
        let register = slot.register()?;
        let (frame, locals) =
            self.frames.first().filter(|(frame, _)| frame.pc.0 == self.view.registers().pc.0)?;
        let is_there = |local: &&Variable| {
            local.value.memory().is_none()
                && local.value.fault().is_none()
                && (self.view.program().evaluate_with_reads(&self.view, frame, &local.name))
                    .is_ok_and(|reads| reads.contents == [Read::Register(register)])
        };
        let mentioned =
            locals.iter().filter(|local| identifiers(self.text).any(|it| it.path == local.name));
        let local = mentioned.rev().find(is_there)?;
        Some(Named {
            name: ValuePath::written(&local.name),
            value: local.value.clone(),
            is_parameter: false,
        })
    }

    /// The number or pointer that the line declares, if it holds these bytes or the first of them.
    pub fn name_declared(&self, bytes: &[u8]) -> Option<Named> {
        let mut declared = self.frames.first()?.1.iter().filter(|local| !local.is_parameter);
        let local = declared.rfind(|local| local.declared_line == self.line)?;
        let (name, value) = (ValuePath::written(&local.name), local.value.clone());
        begins_alike(&value, &self.view, bytes)?.then_some(Named {
            name,
            value,
            is_parameter: false,
        })
    }

    /// The other variables that the line names, with their values.
    pub fn mentioned(&self, written: Option<&ValuePath>) -> Vec<(String, String)> {
        let Some((frame, locals)) = self.frames.first() else { return Vec::new() };
        let mut shown: Vec<(String, String)> = Vec::new();
        for SourcePath { variable, path } in identifiers(self.text) {
            let is_set = |local: &&Variable| local.is_parameter || local.declared_line != self.line;
            let is_written = written.is_some_and(|written| written.is_within(path));
            if !is_written
                && shown.iter().all(|(name, _)| name != path)
                && shown.len() < MOST_MENTIONED
                && locals.iter().filter(is_set).any(|local| local.name == variable)
                && self.assigned() != Some(path)
                && let Ok(value) = self.view.evaluate(frame, path)
            {
                // Addresses say little, and what has been moved from or freed holds junk.
                let printed = self.print(&value);
                let is_plain = !printed.has_address
                    && !printed.has_missing_part
                    && printed.characters != Characters::Binary;
                if printed.text.len() <= LONGEST_TEXT && is_plain {
                    shown.push((path.to_owned(), printed.text));
                }
            }
        }
        shown
    }

    /// A name and a value, for what holds `span`. Of a buffer of bytes, only that part.
    pub fn describe(&self, named: Named, span: Span) -> DescribedValue {
        let byte_at = |index: u64| {
            let range = index..index.saturating_add(1);
            let element = named.value.children(self.view.program(), &self.view, range).pop()?;
            let memory = span_of(&element.value.memory()?);
            (element.kind == ChildKind::Element && memory.length == 1).then_some(memory.start)
        };
        // A container's own fields, such as its length, are not among its bytes.
        let from = byte_at(0).map(|first| span.start - first);
        match from.filter(|&from| from > 0 && byte_at(from - 1) == Some(span.start - 1)) {
            Some(from) => {
                let name = format!("{}[{from}..{}]", named.name, from + span.length);
                let value = quoted(&self.process.read(span).unwrap_or_default());
                DescribedValue { name, path: named.name, value, has_unreadable_part: false }
            }
            None => self.describe_whole(named),
        }
    }

    pub fn describe_whole(&self, named: Named) -> DescribedValue {
        let Printed { text, has_unreadable_part, .. } = self.print(&named.value);
        DescribedValue {
            name: named.name.to_string(),
            path: named.name,
            value: text,
            has_unreadable_part,
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn quoted(bytes: &[u8]) -> String {
    let more = if bytes.len() > LONGEST_TEXT { "..." } else { "" };
    format!("\"{}\"{more}", bytes[..bytes.len().min(LONGEST_TEXT)].escape_ascii())
}

struct SourcePath<'a> {
    variable: &'a str,
    /// The variable with its fields.
    path: &'a str,
}

/// The names in a line of source, each with the fields that follow it but not a method.
fn identifiers(text: &str) -> impl Iterator<Item = SourcePath<'_>> {
    let mut rest = text.split("//").next().unwrap_or(text);
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c| !is_word(c));
        let (start, mut length) = (rest, 0);
        let variable = &start[..start.find(|c| !is_word(c)).unwrap_or(start.len())];
        loop {
            rest = rest.trim_start_matches(is_word);
            if length == 0 || !rest.starts_with('(') {
                length = start.len() - rest.len();
            }
            let field = rest.strip_prefix('.').or(rest.strip_prefix("->"));
            match field.filter(|field| field.starts_with(is_word)) {
                Some(field) => rest = field,
                None => {
                    return (length > 0).then(|| SourcePath { variable, path: &start[..length] });
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_fields_and_lose_their_methods() {
        let found: Vec<_> =
            identifiers("p->next.n = é.items.len() + a[i]; // b").map(|it| it.path).collect();
        assert_eq!(found, ["p->next.n", "é.items", "a", "i"]);
    }
}
