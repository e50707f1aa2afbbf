//! The text of `ttd show`: what happened, the source around it, the variables, and then the stack
//! with the runtime's frames and any recursion folded away.

use std::fmt::{self, Display, Formatter};

use anstyle::Style;
use ttd_debugger::documents::NamedValues;
use ttd_debugger::documents::show::{Call, Code, State, Thread};
use ttd_text::Untrusted;

use crate::terminal::{FAILING, FAINT, HEADING, paint};

const MOST_ROWS: usize = 24;
const MOST_GOROUTINES: usize = 10;
const WIDEST_NAME: usize = 48;
const WIDEST_CODE: usize = 160;

pub struct Report<'a> {
    pub state: &'a State,
    pub is_full: bool,
}

/// One frame, or a run of them that is folded.
struct Row {
    number: usize,
    name: String,
    place: String,
    style: Style,
}

fn place_of(call: &Call) -> String {
    match (call.location.short(), &call.binary) {
        (Some(location), _) => location,
        (None, Some(binary)) => format!("{} in {binary}", call.address),
        (None, None) => call.address.to_string(),
    }
}

impl Report<'_> {
    fn name_of(&self, call: &Call) -> String {
        let room = if self.is_full { usize::MAX } else { WIDEST_NAME };
        call.location.function.as_ref().map_or("??".into(), |name| name.clipped(room))
    }

    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let State { program, position, failure, thread, thread_count, stack, frame, .. } =
            self.state;
        if let Some(failure) = failure {
            writeln!(f, "{}", paint(FAILING.bold(), format_args!("{program} {}", failure.text)))?;
        }
        let title = format!("{} at {}", self.name_of(&stack[*frame]), place_of(&stack[*frame]));
        let thread = match (thread, thread_count) {
            (1, 1) => String::new(),
            (number, _) => format!(", in thread {number}"),
        };
        writeln!(f, "{}{thread}  {}", paint(HEADING, title), paint(FAINT, position))
    }

    fn code(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f)?;
        let State { location, missing, code, .. } = self.state;
        let (lines, is_newer_than_binary) = match code {
            Code::Source { lines, is_newer_than_binary } => (lines, *is_newer_than_binary),
            Code::Machine(instructions) => {
                for (index, instruction) in instructions.iter().enumerate() {
                    let (mark, address) = (if index == 0 { ">" } else { " " }, instruction.address);
                    writeln!(f, "{mark} {}  {}", paint(FAINT, address), instruction.text)?;
                }
                let advice = match (&location.file, missing) {
                    (Some(file), _) => format!("the trace lacks {file}; see --sources"),
                    (None, Some(cause)) => format!("this code has no line information: {cause}"),
                    (None, None) => "this code belongs to no line".into(),
                };
                return writeln!(f, "  {}", paint(FAINT, advice));
            }
        };
        let width = lines.last().map_or(0, |(last, _)| last.to_string().len()) + 1;
        for (number, text) in lines {
            let text = text.clipped(WIDEST_CODE);
            match Some(*number) == location.line {
                true => {
                    writeln!(f, "{}", paint(HEADING, format_args!(">{number:width$}  {text}")))?
                }
                false if text.is_empty() => writeln!(f, " {:width$}", paint(FAINT, number))?,
                false => writeln!(f, " {:width$}  {text}", paint(FAINT, number))?,
            }
        }
        if is_newer_than_binary {
            writeln!(f, "  {}", paint(FAINT, "this file was saved after the program was built"))?;
        }
        Ok(())
    }

    fn variables(
        f: &mut Formatter<'_>,
        title: &str,
        NamedValues(values): &NamedValues,
    ) -> fmt::Result {
        if values.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}", paint(HEADING, title))?;
        let widths = values.iter().map(|value| value.name.raw().chars().count());
        let width = widths.filter(|&width| width <= 24).max().unwrap_or(0);
        for value in values {
            let style = if value.is_available { Style::new() } else { FAINT };
            writeln!(f, "  {:width$} = {}", value.name, paint(style, &value.text))?;
        }
        Ok(())
    }

    fn rows(&self, stack: &[Call], selected: Option<usize>) -> Vec<Row> {
        let has_own = stack.iter().any(|call| call.own);
        let row = |number: usize| {
            let call = &stack[number];
            let place = place_of(call) + if call.inlined { ", inlined" } else { "" };
            let style = if call.own || !has_own { Style::new() } else { FAINT };
            Row { number, name: self.name_of(call), place, style }
        };
        let fold = |number, name| Row { number, name, place: String::new(), style: FAINT };
        let mut rows = Vec::new();
        let mut at = 0;
        while at < stack.len() {
            let (first, rest) = (&stack[at], stack[at..].iter().zip(at..));
            let is_foreign = has_own && !first.own;
            let is_alike = |call: &Call| {
                if is_foreign {
                    !call.own
                } else {
                    call.address == first.address
                        && call.location.function == first.location.function
                }
            };
            let run = rest
                .take_while(|&(call, number)| {
                    !self.is_full && is_alike(call) && selected != Some(number)
                })
                .count();
            match run {
                _ if is_foreign && at + run == stack.len() => {}
                ..=2 => rows.extend((at..at + run.max(1)).map(row)),
                // The function that the program itself called says the most.
                _ if is_foreign => {
                    rows.extend([
                        fold(at, format!("… {} library frames", run - 1)),
                        row(at + run - 1),
                    ]);
                }
                _ => rows.extend([row(at), fold(at + 1, format!("… {} more like it", run - 1))]),
            }
            at += run.max(1);
        }
        rows
    }

    fn stack(
        &self,
        f: &mut Formatter<'_>,
        thread: &Thread,
        selected: Option<usize>,
    ) -> fmt::Result {
        let mut rows = self.rows(&thread.stack, selected);
        let shown =
            MOST_ROWS + rows.iter().position(|row| Some(row.number) == selected).unwrap_or(0);
        let has_more = thread.is_cut_short || !self.is_full && rows.len() > shown;
        rows.truncate(if self.is_full { usize::MAX } else { shown });
        let digits = rows.last().map_or(1, |row| row.number.to_string().len()) + 1;
        let named = rows.iter().filter(|row| !row.place.is_empty());
        let width = named.map(|row| row.name.chars().count()).max().unwrap_or(0).min(WIDEST_NAME);
        for Row { number, name, place, style } in rows {
            let (mark, style) =
                if Some(number) == selected { ('>', HEADING) } else { (' ', style) };
            let text = format!("{mark}{number:digits$}  {name:width$}  {place}");
            write!(f, "{}", paint(style, text.trim_end()))?;
            match thread.stack[number].code.as_ref().filter(|_| self.state.threads.len() > 1) {
                Some(code) => writeln!(f, "  {}", code.clipped(WIDEST_CODE / 2))?,
                None => writeln!(f)?,
            }
        }
        if has_more {
            writeln!(f, "  {}", paint(FAINT, "… and further out; --full shows every frame"))?;
        }
        Ok(())
    }
}

impl Report<'_> {
    /// A line for each but the selected one, or with `--full` their stacks.
    fn goroutines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let others = self.state.goroutines.iter().filter(|it| it.thread != Some(self.state.thread));
        let others = Vec::from_iter(others);
        if !others.is_empty() {
            writeln!(f, "\n{}", paint(HEADING, "Other goroutines"))?;
        }
        for goroutine in others.iter().take(if self.is_full { usize::MAX } else { MOST_GOROUTINES })
        {
            let own = goroutine.stack.iter().filter(|call| call.own);
            for (index, call) in own.take(if self.is_full { usize::MAX } else { 1 }).enumerate() {
                let title = if index == 0 {
                    format!("{} [{}]", goroutine.id, goroutine.state)
                } else {
                    String::new()
                };
                writeln!(f, "  {title:24}  {}  {}", self.name_of(call), place_of(call))?;
            }
        }
        if others.len() > MOST_GOROUTINES && !self.is_full {
            writeln!(f, "  {}", paint(FAINT, "… and more; --full shows them all"))?;
        }
        Ok(())
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let State { threads, thread_count, frame, locals, values, .. } = self.state;
        self.heading(f)?;
        self.code(f)?;
        Self::variables(f, "Values", values)?;
        crate::check::write_blocks(f, &self.state.blocks)?;
        for output in &self.state.printed.0 {
            writeln!(f, "\n{}", paint(HEADING, format_args!("Printed by {}", output.name)))?;
            for line in output.text.raw().lines() {
                writeln!(f, "  {}", Untrusted::from(line).clipped(usize::MAX))?;
            }
        }
        Self::variables(f, "Locals", locals)?;
        if let Some(cause) = self
            .state
            .missing
            .filter(|_| matches!(self.state.code, Code::Source { .. }) && locals.0.is_empty())
        {
            writeln!(
                f,
                "\n{}",
                paint(FAINT, format_args!("no locals are known in this code: {cause}"))
            )?;
        }
        let mut threads = Vec::from_iter(threads);
        threads.sort_by_key(|thread| thread.number != self.state.thread);
        for (index, thread) in threads.iter().enumerate() {
            match &thread.waiting_in {
                _ if threads.len() == 1 => writeln!(f, "\n{}", paint(HEADING, "Stack"))?,
                waiting_in => {
                    let title = paint(HEADING, format!("Thread {}", thread.number));
                    let doing = waiting_in.as_ref().map(|call| format!(", waiting in {call}"));
                    writeln!(f, "\n{title} (id {}){}", thread.id, doing.unwrap_or_default())?;
                }
            }
            self.stack(f, thread, (index == 0).then_some(*frame))?;
        }
        self.goroutines(f)?;
        if *thread_count > threads.len() {
            let note =
                format!("{thread_count} threads exist; --thread N shows another, and --full all");
            writeln!(f, "\n{}", paint(FAINT, note))?;
        }
        Ok(())
    }
}
