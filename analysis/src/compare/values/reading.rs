//! Reads the variables at one point of one run, as numbers and texts that can be compared.

use ttd_replayer::session::{Session, ThreadView};
use ttd_symbols::{Characters, ChildKind, Format, Printed, PrintedKind, Target, Value};
use ttd_trace_format::Address;

use super::probe::StatementProbe;
use crate::Error;
use crate::code::source_line::Globals;

/// Of one variable.
const MOST_LEAVES: usize = 48;
const DEEPEST: usize = 4;
/// Lower numbers are too common to be taken for addresses, though a program that is not
/// position-independent has some there.
pub const ADDRESSES: std::ops::Range<u64> = 1 << 32..1 << 47;

/// A number, a text or a pointer within a variable.
#[derive(Clone, PartialEq)]
pub struct Leaf {
    pub path: String,
    /// Any pointer but null reads alike.
    pub text: String,
    pub bits: Option<u128>,
    /// The aligned word of memory that it is part of.
    pub word: Option<u64>,
    /// It is an address in this run, whatever its type says.
    pub is_address: bool,
    /// That word is one. So is a small number with junk above it, now and then.
    pub is_in_address: bool,
    /// Some of it is unreadable, or it points to characters that do not look like text, as in
    /// memory that is yet to be filled.
    pub is_garbled: bool,
}

pub struct ReadVariable {
    /// A variable's name, or a path such as `p->next`.
    pub name: String,
    /// The variable that the path begins with.
    pub root: String,
    pub is_parameter: bool,
    /// It is a parameter or a local, and not a path or a global that the statement names.
    pub is_local: bool,
    pub declared_line: Option<u32>,
    pub address: Option<Address>,
    /// Empty if it has no value here, or was not worth reading.
    pub leaves: Vec<Leaf>,
    /// For an array of characters.
    pub text: Option<String>,
}

#[derive(Default)]
pub struct VariablesReading {
    pub function: Option<String>,
    pub variables: Vec<ReadVariable>,
}

impl VariablesReading {
    pub fn find(&self, name: &str) -> Option<&ReadVariable> {
        self.variables.iter().find(|variable| variable.name == name)
    }
}

/// The variables that a probe's statement may change. `earlier` is the reading before it.
pub fn around(
    session: &Session,
    globals: &Globals,
    probe: &StatementProbe,
    earlier: Option<&VariablesReading>,
) -> Result<VariablesReading, Error> {
    let view = session.view()?;
    // A statement can begin with code that was inlined into it.
    let inlined = view.program().frames_at(session.position().pc);
    let depth = inlined.iter().position(|frame| frame.function == probe.function);
    let Some(frame) = view.frames().nth(depth.unwrap_or(0)) else {
        return Ok(VariablesReading::default());
    };
    let reader = LeafReader::new(&view);
    let mut variables = Vec::new();
    let may_change = |name: &str| {
        let mut mentions = probe.mentions.iter().filter(|it| !(probe.is_rust && it.is_given_away));
        mentions.any(|mention| mention.name() == name)
    };
    let locals = view.program().locals(&view, &frame);
    for local in &locals {
        let is_new = earlier.is_some_and(|earlier| {
            earlier.find(&local.name).is_none_or(|it| it.declared_line != local.declared_line)
        });
        let is_wanted = is_new
            || local.is_parameter && probe.begins_call
            || may_change(&local.name)
            || local.value.bits(&view).is_some();
        let variable = reader.variable(local.name.clone(), &local.value, is_wanted);
        let (is_parameter, declared_line) = (local.is_parameter, local.declared_line);
        variables.push(ReadVariable { is_parameter, declared_line, is_local: true, ..variable });
    }
    for mention in probe.mentions.iter().filter(|it| !(probe.is_rust && it.is_given_away)) {
        let found = globals.evaluate(&view, &frame, &locals, mention);
        if let Some((path, value)) =
            found.filter(|(path, _)| variables.iter().all(|it| it.name != **path))
        {
            let variable = reader.variable(path.clone(), &value, true);
            variables.push(ReadVariable { root: mention.name().into(), ..variable });
        }
    }
    Ok(VariablesReading { function: frame.function, variables })
}

/// At a return instruction.
pub fn result(session: &Session) -> Result<VariablesReading, Error> {
    let view = session.view()?;
    let frame = view.frames().find(|frame| !frame.inlined);
    let value = frame.as_ref().and_then(|frame| view.evaluate(frame, "$return").ok());
    let variable =
        value.map(|value| LeafReader::new(&view).variable("$return".into(), &value, true));
    Ok(VariablesReading {
        function: frame.and_then(|it| it.function),
        variables: Vec::from_iter(variable),
    })
}

struct LeafReader<'a> {
    view: &'a ThreadView<'a>,
    format: Format,
}

impl<'a> LeafReader<'a> {
    fn new(view: &'a ThreadView<'a>) -> Self {
        Self { view, format: Format { hide_addresses: true, text: 200, ..Format::brief() } }
    }

    fn variable(&self, name: String, value: &Value, is_wanted: bool) -> ReadVariable {
        let (mut leaves, mut text) = (Vec::new(), None);
        if is_wanted {
            self.collect(name.clone(), value, 0, &mut leaves);
            let whole = (leaves.len() > 1).then(|| self.outline(value));
            text = whole.filter(|it| it.kind == PrintedKind::Text).map(|it| it.text);
        }
        let address = value.memory().map(|memory| memory.start);
        ReadVariable {
            root: name.clone(),
            name,
            is_parameter: false,
            is_local: false,
            declared_line: None,
            address,
            leaves,
            text,
        }
    }

    /// The value without its fields and elements. An array of characters prints as its text.
    fn outline(&self, value: &Value) -> Printed {
        value.print(self.view.program(), self.view, &Format { depth: 0, ..self.format.clone() })
    }

    fn collect(&self, path: String, value: &Value, depth: usize, leaves: &mut Vec<Leaf>) {
        if value.fault().is_some() || leaves.len() >= MOST_LEAVES {
            return;
        }
        let (program, view) = (self.view.program(), self.view);
        let children = value.children(program, view, 0..(MOST_LEAVES - leaves.len()) as u64);
        let is_pointer = children.first().is_some_and(|child| child.kind == ChildKind::Pointee);
        if children.is_empty() || is_pointer {
            return leaves.extend(self.leaf(path, value));
        }
        // A container's length and an enum's variant are in none of its children.
        let outline = self.outline(value);
        if outline.kind != PrintedKind::Text {
            leaves.push(Leaf {
                path: path.clone(),
                text: outline.text,
                bits: None,
                word: None,
                is_address: false,
                is_in_address: false,
                is_garbled: outline.has_unreadable_part,
            });
        }
        for child in children.iter().filter(|_| depth < DEEPEST) {
            let path = match child.kind {
                ChildKind::Element | ChildKind::Keyed => format!("{path}{}", child.label),
                ChildKind::Unnamed => path.clone(),
                ChildKind::Field | ChildKind::Pointee => format!("{path}.{}", child.label),
            };
            self.collect(path, &child.value, depth + 1, leaves);
        }
    }

    fn leaf(&self, path: String, value: &Value) -> Option<Leaf> {
        let bits = value.bits(self.view).transpose().ok()?;
        let printed = value.print(self.view.program(), self.view, &self.format);
        let read = |address: u64| {
            let mut bytes = [0; 8];
            self.view.read(Address(address), &mut bytes).then(|| u64::from_le_bytes(bytes))
        };
        let is_pointer = match printed.kind {
            PrintedKind::Null => true,
            PrintedKind::Text | PrintedKind::Address => bits.is_some(),
            // It has bits and yet nothing to show, so what it points to is missing.
            PrintedKind::Other => bits.is_some() && !printed.is_available,
        };
        let word = value.memory().filter(|_| bits.is_some()).and_then(|at| read(at.start.0 & !7));
        let is_mapped = |number: u64| ADDRESSES.contains(&number) && read(number & !7).is_some();
        let is_address =
            !is_pointer && bits.and_then(|it| it.try_into().ok()).is_some_and(is_mapped);
        let is_in_address = !is_pointer && word.is_some_and(is_mapped);
        let is_garbled =
            printed.has_unreadable_part || is_pointer && printed.characters != Characters::Ordinary;
        Some(Leaf { path, text: printed.text, bits, word, is_address, is_in_address, is_garbled })
    }
}
