//! What must be written to a thread to give a variable a new value, or to make a function return.

use gimli::constants as dw;

use super::access::layers;
use super::compiler::Compiler;
use super::parser::{self, Node, Syntax};
use super::{ExpressionError, names};
use crate::machine::{Numeric, Operations, low_bits};
use crate::operand::Operand;
use crate::storage::{BitHolder, BitWrite};
use crate::types::{PointerKind, Type, TypeKind};
use crate::variables::{VariableScope, abi};
use crate::{Frame, Program, Target, TargetRegister, Value};

pub struct NewValue {
    /// The text to the left of the `=`.
    pub target: String,
    pub before: Value,
    pub after: Value,
    pub writes: Vec<BitWrite>,
}

pub struct EarlyReturn {
    pub result: Option<Value>,
    /// After these, a `ret` instruction does the rest.
    pub writes: Vec<BitWrite>,
}

#[derive(Debug)]
pub enum ReturnError {
    Refused(String),
    Value(ExpressionError),
}

fn whole_register(register: TargetRegister, bits: u128) -> BitWrite {
    BitWrite { holder: BitHolder::Register(register), mask: u128::MAX, bits }
}

fn is_borrow(ty: &Type) -> bool {
    matches!(ty.kind(), TypeKind::Pointer { kind: PointerKind::Borrow, .. })
}

impl Compiler<'_> {
    /// In `color = RED`, the name is looked for among the enumerators of the type first.
    pub(super) fn compile_for(&self, ty: &Type, node: &Node) -> Result<Operand, ExpressionError> {
        match self.name_in_type_of(&Operand::computed(ty.clone(), Operations::default()), node) {
            Some(Ok(enumerator)) => Ok(enumerator),
            _ => self.compile(node),
        }
    }

    /// The bits of a value, converted to a scalar type as a cast would.
    fn bits_as(
        &self,
        ty: &Type,
        value: Operand,
        node: &Node,
        now: &dyn Target,
    ) -> Result<u128, ExpressionError> {
        let code = self.cast(ty, value, &node.span)?.load().unwrap_or_default();
        let failed =
            |fault| ExpressionError::new(&node.span, format!("this has no value: {fault}"));
        code.run(now).map_err(failed)
    }
}

impl Program {
    /// For `EXPR=VALUE` in a frame.
    pub fn new_value(
        &self,
        thread: &dyn Target,
        frame: &Frame,
        text: &str,
    ) -> Result<NewValue, ExpressionError> {
        let (scope, view) = (VariableScope::new(self, frame.point), self.view(thread, frame));
        let [left, right] =
            parser::parse_assignment(text, &|name| names::named_type(&scope, name))?;
        let compiler = Compiler::at(&scope, &view);
        let refused = |why: String| ExpressionError::new(&left.span, why);
        let whole = compiler.compile(&left)?;
        let value = compiler.compile_for(&whole.ty, &right)?;
        // A Rust reference shows as its target, so a number is meant for that.
        let is_pointer = matches!(value.ty.kind(), TypeKind::Pointer { .. });
        let is_meant =
            |it: &Operand| it.ty.numeric().is_some() && (is_pointer || !is_borrow(&it.ty));
        let scalar = layers(whole.clone(), false).find(is_meant);
        let Some((numeric, target)) = scalar.and_then(|it| Some((it.ty.numeric()?, it))) else {
            return Err(refused(format!(
                "only a number, a pointer or an enumeration can be set, and this has type {}; set \
                 its parts one by one",
                whole.ty.name()
            )));
        };
        let old = target.load().unwrap_or_default().run(&view).map_err(|fault| {
            refused(format!("this has no location here ({fault}), so it cannot be set"))
        })?;
        let mut new = compiler.bits_as(&target.ty, value, &right, &view)?;
        let width = target.bit_width.map_or(numeric.bits(), u32::from);
        let mut writes = target.place.writes(new, width, &view).ok_or_else(|| {
            refused(
                "this is in neither memory nor a register here, so it cannot be set; if it is a \
                 variable, build with -O0"
                    .into(),
            )
        })?;
        if let Some(bits) = target.bit_width {
            new = Numeric::Integer { bits, signed: numeric.is_signed() }.convert(numeric, new);
        }
        // Code may rely on a narrow variable being extended to 32 bits in its register.
        let extended = |bits| low_bits(numeric.convert(Numeric::INT, bits), 32);
        if let [BitWrite { holder: BitHolder::Register(register), mask, bits }] = &mut writes[..]
            && matches!((&left.syntax, *mask), (Syntax::Name { .. }, 0xff | 0xffff))
            && view.register(*register).map(|it| low_bits(it, 32)) == Some(extended(old))
        {
            (*mask, *bits) = (u32::MAX.into(), extended(new));
        }
        for write in &mut writes {
            if let BitHolder::Register(register) = write.holder {
                write.holder = self.holder_of(thread, frame, register).ok_or_else(|| {
                    refused("this is in a register that cannot be set in this frame".into())
                })?;
            }
        }
        let value = |bits| Value(Operand::computed(target.ty.clone(), Operations::constant(bits)));
        let target = text[left.span.clone()].to_owned();
        Ok(NewValue { target, before: value(old), after: value(new), writes })
    }

    /// For a frame's function to return at once, with the value of an expression if it has a result.
    pub fn early_return(
        &self,
        thread: &dyn Target,
        frame: &Frame,
        text: Option<&str>,
    ) -> Result<EarlyReturn, ReturnError> {
        let name = frame.function.as_deref().unwrap_or("this function");
        let refused = |why: &str| ReturnError::Refused(format!("{name} {why}"));
        if frame.inlined {
            return Err(refused(
                "is inlined here, so it has no return to make; choose its caller with --frame, or \
                 build with -O0",
            ));
        }
        let restored = self.registers_for_return(thread, frame);
        let restored =
            restored.ok_or_else(|| refused("has no caller whose registers are known"))?;
        let mut writes =
            Vec::from_iter(restored.into_iter().map(|(it, bits)| whole_register(it, bits.into())));
        let described = self.module_at(frame.point.address).and_then(|(loaded, address)| {
            let id = *loaded.module.functions_at(address).first()?;
            let has_types = loaded.module.missing_debug_info(address).is_none();
            Some((loaded, loaded.module.debug_info().die(id).filter(|_| has_types)?))
        });
        let declared = described.as_ref().map(|(loaded, function)| {
            function.inherited(dw::DW_AT_type).map(|_| Type::of(&loaded.module, function))
        });
        let (text, declared) = match (text, declared) {
            (None, None | Some(None)) => return Ok(EarlyReturn { result: None, writes }),
            (Some(_), Some(None)) => return Err(refused("returns nothing, so give no value")),
            (_, Some(Some(ty))) if ty.numeric().is_none_or(|it| it == Numeric::Extended) => {
                return Err(refused(&format!(
                    "returns {}, and only an integer, a float, a double, a pointer or an \
                     enumeration can be returned",
                    ty.name()
                )));
            }
            (None, Some(Some(ty))) => {
                return Err(refused(&format!("returns {}, so give a value", ty.name())));
            }
            (Some(text), declared) => (text, declared.flatten()),
        };
        if described
            .is_some_and(|(loaded, function)| abi::result(loaded, &function, true).is_none())
        {
            return Err(refused(
                "may have lost its result to the optimiser, so its callers would not see a new \
                 one; build with -O0",
            ));
        }
        let (scope, view) = (VariableScope::new(self, frame.point), self.view(thread, frame));
        let compiler = Compiler::at(&scope, &view);
        let evaluate = || {
            let node = parser::parse(text, &|name| names::named_type(&scope, name))?;
            let value =
                compiler.compile_for(&declared.clone().unwrap_or_else(Type::void), &node)?;
            let ty = match declared {
                Some(ty) => ty,
                None => compiler.scalar(value.clone(), &node.span)?.ty,
            };
            Ok((compiler.bits_as(&ty, value, &node, &view)?, ty))
        };
        let (bits, ty) = evaluate().map_err(ReturnError::Value)?;
        match ty.numeric() {
            None | Some(Numeric::Extended) => return Err(refused("cannot return a long double")),
            Some(float) if float.is_float() => {
                writes.push(whole_register(TargetRegister::Xmm(0), low_bits(bits, float.bits())))
            }
            Some(integer) => {
                let extended = integer.convert(Numeric::CELL, bits);
                writes.push(whole_register(TargetRegister::RAX, low_bits(extended, 64)));
                let upper = whole_register(TargetRegister::RDX, extended >> 64);
                writes.extend((integer.bits() > 64).then_some(upper));
            }
        }
        let result = Some(Value(Operand::computed(ty, Operations::constant(bits))));
        Ok(EarlyReturn { result, writes })
    }
}
