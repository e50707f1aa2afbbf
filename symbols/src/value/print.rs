//! A value as one line of text, in the style of its own language.
//!
//! Every step writes something, so the limit on length also limits the work, however the program's
//! pointers are tangled.

use super::contents::{Elements, ValueContents, contents, field_label, shown_fields};
use super::{Format, Printed, PrintedKind, float, text};
use crate::demangle::base_name;
use crate::machine::{Numeric, Operations, low_bits};
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::{Type, TypeKind};
use crate::{Address, NoValue, Program, Target};

const DEEPEST: usize = 64;

pub struct Printer<'a> {
    pub program: &'a Program,
    pub target: &'a dyn Target,
    pub format: &'a Format,
    pub out: Printed,
}

impl Printer<'_> {
    pub fn value(&mut self, operand: &Operand, depth: usize) {
        if let Err(fault) = self.try_value(operand, depth) {
            self.fault(fault);
        }
    }

    fn write(&mut self, text: &str) {
        self.out.text.push_str(text);
    }

    /// Says why there is nothing to show here.
    fn unavailable(&mut self, reason: impl std::fmt::Display) {
        self.out.is_available &= !self.out.text.is_empty();
        self.out.has_missing_part = true;
        self.write(&format!("<{reason}>"));
    }

    fn fault(&mut self, fault: NoValue) {
        self.out.has_unreadable_part |= matches!(fault, NoValue::Unreadable(_));
        self.unavailable(fault);
    }

    /// Notes what is about to be written. The first thing written gives the whole its kind.
    fn begin(&mut self, kind: PrintedKind) {
        if self.out.text.is_empty() {
            self.out.kind = kind;
        }
    }

    fn has_room(&self, depth: usize) -> bool {
        depth < self.format.depth.min(DEEPEST) && self.out.text.len() < self.format.length
    }

    fn try_value(&mut self, operand: &Operand, depth: usize) -> Result<(), NoValue> {
        match contents(operand, self.program, self.target)? {
            ValueContents::Scalar(scalar) => self.scalar(&scalar)?,
            ValueContents::Empty(word) => self.write(word),
            ValueContents::Text(text) => {
                let length = text.length.run_for_word(self.target)?;
                let start = if length == 0 { 0 } else { text.address.run_for_word(self.target)? };
                self.text(start, &text.unit, length, false);
            }
            ValueContents::SmartPointer(pointer) => {
                let address = pointer.place.load(64).run_for_word(self.target)?;
                self.address(address);
                if let Some(owned) =
                    pointer.target().filter(|_| address != 0 && self.has_room(depth))
                {
                    self.write(" -> ");
                    self.value(&owned.freeze(self.target), depth + 1);
                }
            }
            ValueContents::Fields { object, variant } => self.fields(&object, variant, depth)?,
            ValueContents::Elements(elements) => self.elements(&elements, depth)?,
        }
        Ok(())
    }

    fn text(&mut self, start: u64, unit: &Type, length: u64, ends_at_nul: bool) {
        let (size, limit) = (unit.size().unwrap_or(1), self.format.text as u64);
        let text = text::read(self.target, start, size, length, limit, ends_at_nul);
        match text.fault.filter(|_| text.units.is_empty()) {
            Some(fault) => self.fault(fault),
            None => self.quoted(&text),
        }
    }

    fn quoted(&mut self, text: &text::Units) {
        let (quoted, characters) = text.quoted();
        self.begin(PrintedKind::Text);
        self.out.characters = self.out.characters.max(characters);
        self.write(&quoted);
        if let Some(fault) = text.fault {
            self.fault(fault);
        }
    }

    fn address(&mut self, address: u64) {
        self.begin(if address == 0 { PrintedKind::Null } else { PrintedKind::Address });
        self.out.has_address = true;
        match address {
            1.. if self.format.hide_addresses => self.write("<pointer>"),
            _ => self.write(&format!("{address:#x}")),
        }
    }

    fn pointer(&mut self, address: u64, pointee: &Type) {
        if let (1.., TypeKind::Character { plain: true, .. }) = (address, pointee.kind()) {
            return self.text(address, pointee, u64::MAX, true);
        }
        self.address(address);
        match pointee.kind() {
            TypeKind::Character { .. } if address != 0 => {
                self.write(" ");
                self.text(address, pointee, u64::MAX, true);
            }
            TypeKind::Function => match self.program.symbol_at(Address(address)) {
                Some((symbol, 0)) => self.write(&format!(" <{}>", symbol.name())),
                Some((symbol, offset)) => self.write(&format!(" <{}+{offset}>", symbol.name())),
                None => {}
            },
            _ => {}
        }
    }

    fn scalar(&mut self, scalar: &Operand) -> Result<(), NoValue> {
        if let Some(PieceSource::PointerTo(_)) = scalar.place.source() {
            self.unavailable("synthetic pointer");
            return Ok(());
        }
        let Some((numeric, code)) = scalar.ty.numeric().zip(scalar.load()) else {
            match (scalar.ty.kind(), scalar.place.address()) {
                (TypeKind::Function, Some(address)) => {
                    self.pointer(address.run_for_word(self.target)?, &scalar.ty)
                }
                (TypeKind::Array { element, .. }, Some(address)) => {
                    self.pointer(address.run_for_word(self.target)?, element)
                }
                (TypeKind::Void, _) => self.write("void"),
                // A type that is only declared has a path.
                _ if scalar.ty.shape().path.is_empty() => {
                    self.unavailable(format_args!("ttd cannot read the type {}", scalar.ty.name()))
                }
                _ => self.unavailable(format_args!("no definition of {}", scalar.ty.name())),
            }
            return Ok(());
        };
        let raw = low_bits(code.run(self.target)?, numeric.bits());
        let shown = match scalar.ty.kind() {
            TypeKind::Pointer { .. } if raw == 0 && scalar.ty.is_go() => {
                self.begin(PrintedKind::Null);
                "nil".into()
            }
            TypeKind::Pointer { target, .. } => {
                self.pointer(raw as u64, target);
                return Ok(());
            }
            TypeKind::Bool if raw <= 1 => (raw == 1).to_string(),
            TypeKind::Character { plain: true, .. } => {
                self.character(numeric, raw, scalar.ty.is_rust());
                return Ok(());
            }
            TypeKind::Enumeration { enumerators, .. } => {
                enumerator(enumerators, raw).unwrap_or_else(|| number(numeric, raw))
            }
            _ => number(numeric, raw),
        };
        self.write(&shown);
        Ok(())
    }

    /// C's characters are numbers too, and show as both if they are printable.
    fn character(&mut self, numeric: Numeric, raw: u128, is_rust: bool) {
        let mut quoted = String::from('\'');
        let characters = text::escape(raw as u32, '\'', &mut quoted);
        quoted.push('\'');
        let shown = match raw {
            _ if is_rust => quoted,
            0x09 | 0x0a | 0x0d | 0x20..0x7f => format!("{raw} {quoted}"),
            0xa0.. if numeric.bits() > 8 => format!("{} {quoted}", number(numeric, raw)),
            _ => return self.write(&number(numeric, raw)),
        };
        self.out.characters = self.out.characters.max(characters);
        self.write(&shown);
    }

    /// Says once that an object is unreadable, and not for each of its parts.
    fn check_readable(&self, object: &Operand) -> Result<(), NoValue> {
        let is_in_memory =
            object.place.address().is_some() && object.ty.size().is_some_and(|size| size > 0);
        if is_in_memory { object.place.load(8).run(self.target).map(drop) } else { Ok(()) }
    }

    fn fields(
        &mut self,
        object: &Operand,
        variant: Option<String>,
        depth: usize,
    ) -> Result<(), NoValue> {
        self.check_readable(object)?;
        let fields = shown_fields(object);
        let is_tuple = fields.first().is_some_and(|field| field.tuple_index().is_some());
        let (open, between, close) = if object.ty.is_rust() {
            let path = &object.ty.shape().path;
            let name = variant.as_deref().unwrap_or(if path.starts_with('(') {
                ""
            } else {
                base_name(path)
            });
            self.write(name);
            match is_tuple {
                _ if fields.is_empty() && !name.is_empty() => return Ok(()),
                false if !fields.is_empty() => (" { ", ": ", " }"),
                _ => ("(", "", ")"),
            }
        } else if object.ty.is_go() {
            let path = &object.ty.shape().path;
            self.write(if path.starts_with("struct {") {
                ""
            } else {
                path.rsplit('/').next().unwrap_or(path)
            });
            ("{", ": ", "}")
        } else {
            variant.iter().for_each(|class| self.write(&format!("({class}) ")));
            ("{", if is_tuple { "" } else { " = " }, "}")
        };
        self.write(open);
        for (index, field) in fields.iter().enumerate() {
            self.write(if index == 0 { "" } else { ", " });
            if !self.has_room(depth) {
                self.write("...");
                break;
            }
            let label = field_label(field);
            if !between.is_empty() && !label.is_empty() {
                self.write(&label);
                self.write(between);
            }
            self.value(&object.field(field), depth + 1);
        }
        self.write(close);
        Ok(())
    }

    fn elements(&mut self, elements: &Elements, depth: usize) -> Result<(), NoValue> {
        let object = &elements.object;
        self.check_readable(object)?;
        let is_rust = object.ty.is_rust();
        if let TypeKind::Array { element, .. } = object.ty.kind()
            && matches!(element.kind(), TypeKind::Character { plain: true, .. })
            && !is_rust
        {
            return self.character_array(object, element, elements.length);
        }
        let is_c = !is_rust && !object.ty.is_go();
        let (open, close) = match (object.ty.is_go(), elements.is_keyed()) {
            (true, true) => ("map[", "]"),
            (_, false) if !is_c => ("[", "]"),
            _ => ("{", "}"),
        };
        self.write(open);
        let mut shown = 0;
        let walked = elements.visit(self.target, 0..self.format.elements as u64, |element| {
            if !self.has_room(depth) {
                return false;
            }
            self.write(if shown == 0 { "" } else { ", " });
            shown += 1;
            if let Some(key) = &element.key {
                self.write(if is_c { "[" } else { "" });
                self.value(key, depth + 1);
                self.write(if is_c { "] = " } else { ": " });
            }
            self.value(&element.value, depth + 1);
            self.check_readable(&element.value).is_ok()
        });
        let separator = if shown == 0 { "" } else { ", " };
        match walked {
            Err(fault) => {
                self.write(separator);
                self.fault(fault);
            }
            Ok(()) if shown < elements.length => {
                self.write(&format!("{separator}... ({} in all)", elements.length))
            }
            Ok(()) => {}
        }
        self.write(close);
        Ok(())
    }

    fn character_array(
        &mut self,
        array: &Operand,
        unit: &Type,
        length: u64,
    ) -> Result<(), NoValue> {
        if let Some(address) = array.place.address() {
            self.text(address.run_for_word(self.target)?, unit, length, true);
            return Ok(());
        }
        let (unit_size, limit) = (unit.size().unwrap_or(1), self.format.text as u64);
        let mut text =
            text::Units { units: Vec::new(), unit_size, is_cut: length > limit, fault: None };
        for index in 0..length.min(limit) {
            let load = array.element(Operations::constant(index)).and_then(|unit| unit.load());
            match load
                .ok_or(NoValue::Damaged)?
                .run(self.target)
                .map(|raw| low_bits(raw, unit_size.min(4) as u32 * 8))
            {
                Ok(0) => text.is_cut = false,
                Ok(unit) => {
                    text.units.push(unit as u32);
                    continue;
                }
                Err(fault) => text.fault = Some(fault),
            }
            break;
        }
        self.quoted(&text);
        Ok(())
    }
}

fn number(numeric: Numeric, raw: u128) -> String {
    match numeric {
        Numeric::Integer { signed: true, .. } => (numeric.widen(raw) as i128).to_string(),
        Numeric::Integer { .. } => raw.to_string(),
        _ => float::format(numeric, raw),
    }
}

/// An enumerator's name or, for an enumeration of flags, those of the bits that are set.
fn enumerator(enumerators: &[(String, u128)], raw: u128) -> Option<String> {
    if let Some((name, _)) = enumerators.iter().find(|(_, value)| *value == raw) {
        return Some(name.clone());
    }
    let all = enumerators.iter().fold(0, |all, (_, value)| all | value);
    let are_flags = enumerators.iter().all(|(_, value)| value.count_ones() <= 1);
    let set =
        enumerators.iter().filter(|(_, value)| raw & value != 0).map(|(name, _)| name.as_str());
    (are_flags && raw != 0 && raw & !all == 0)
        .then(|| format!("({})", set.collect::<Vec<_>>().join(" | ")))
}
