//! Types that need no debug info: those of literals, registers, casts and results.

use super::{Field, Length, PointerKind, RecordType, Type, TypeKind};
use crate::machine::Numeric;

impl Type {
    /// Its size is 1, so that `void *` steps by bytes, as in GNU C.
    pub fn void() -> Type {
        Type::made("void", TypeKind::Void, 1)
    }

    pub fn boolean() -> Type {
        Type::made("bool", TypeKind::Bool, 1)
    }

    pub fn character() -> Type {
        let numeric = Numeric::Integer { bits: 8, signed: true };
        Type::made("char", TypeKind::Character { numeric, plain: true }, 1)
    }

    pub fn function() -> Type {
        Type::made("function", TypeKind::Function, 1)
    }

    pub fn integer(bits: u8, signed: bool) -> Type {
        Type::number(Numeric::Integer { bits, signed })
    }

    pub fn number(numeric: Numeric) -> Type {
        let name = match (numeric, numeric.bits()) {
            (Numeric::Single, _) => "float",
            (Numeric::Double, _) => "double",
            (Numeric::Extended, _) => "long double",
            (Numeric::Quadruple, _) => "_Float128",
            (Numeric::Integer { signed: true, .. }, 8) => "signed char",
            (_, 8) => "char",
            (_, 16) => "short",
            (_, 32) => "int",
            (_, 64) => "long",
            _ => "__int128",
        };
        let sign = if numeric.is_signed() { "" } else { "unsigned " };
        let size = u64::from(numeric.bits().div_ceil(8)).next_power_of_two();
        Type::made(format!("{sign}{name}"), TypeKind::Number(numeric), size)
    }

    pub fn pointer(&self) -> Type {
        let name = match self.name() {
            name if self.0.origin.is_some() && self.is_rust() => format!("*const {name}"),
            name if name.ends_with('*') => format!("{name}*"),
            name => format!("{name} *"),
        };
        Type::made(name, TypeKind::Pointer { target: self.clone(), kind: PointerKind::Raw }, 8)
    }

    pub fn array(&self, length: Option<u64>) -> Type {
        let name =
            format!("{} [{}]", self.name(), length.map(|n| n.to_string()).unwrap_or_default());
        let length = length.map_or(Length::Unknown, Length::Fixed);
        Type::made(name, TypeKind::Array { element: self.clone(), length }, 0)
    }

    pub fn vector_register() -> Type {
        let fields = vec![
            Field::new("v4_float", Type::number(Numeric::Single).array(Some(4)), 0),
            Field::new("v2_double", Type::number(Numeric::Double).array(Some(2)), 0),
            Field::new("v4_int32", Type::number(Numeric::INT).array(Some(4)), 0),
            Field::new("v2_int64", Type::number(Numeric::LONG).array(Some(2)), 0),
            Field::new("uint128", Type::number(Numeric::CELL), 0),
        ];
        Type::made(
            "vec128",
            TypeKind::Record(RecordType { fields, is_union: true, ..RecordType::default() }),
            16,
        )
    }

    /// A type by one of its C, `<stdint.h>` or Rust names.
    pub fn builtin(name: &str) -> Option<Type> {
        let sized = |digits: &str, signed| match digits {
            "8" | "16" | "32" | "64" | "128" => Some(Type::integer(digits.parse().ok()?, signed)),
            "size" | "ptr" => Some(Type::integer(64, signed)),
            _ => None,
        };
        let of_c99 = |prefix| name.strip_prefix(prefix)?.strip_suffix("_t");
        match name {
            "void" => Some(Type::void()),
            "bool" | "_Bool" => Some(Type::boolean()),
            "char" => Some(Type::character()),
            "float" | "f32" => Some(Type::number(Numeric::Single)),
            "double" | "f64" => Some(Type::number(Numeric::Double)),
            "long double" => Some(Type::number(Numeric::Extended)),
            "size_t" => Some(Type::number(Numeric::WORD)),
            "ssize_t" | "ptrdiff_t" => Some(Type::number(Numeric::LONG)),
            _ => {
                (of_c99("uint").or(name.strip_prefix('u')).and_then(|digits| sized(digits, false)))
                    .or_else(|| sized(of_c99("int").or(name.strip_prefix('i'))?, true))
                    .or_else(|| c_integer(name))
            }
        }
    }
}

/// C spells an integer type with words in any order.
fn c_integer(name: &str) -> Option<Type> {
    let (mut bits, mut signed) = (32, true);
    for word in name.split(' ') {
        match word {
            "int" | "signed" => {}
            "unsigned" => signed = false,
            "char" => bits = 8,
            "short" => bits = 16,
            "long" => bits = 64,
            "__int128" => bits = 128,
            _ => return None,
        }
    }
    Some(Type::integer(bits, signed))
}
