//! The EXPR language: C's expressions over the variables in scope.
//!
//! There is one compiler and one evaluator. [`Program::evaluate`] compiles for a stopped frame and
//! runs the code at once; the `compile_` methods hand the code out, to run at every hit of an address.

mod access;
mod calls;
mod changes;
mod compiler;
mod error;
mod literal;
mod names;
mod operators;
mod parser;
mod quantities;
mod reads;

use crate::machine::{Bytecode, Numeric, Operations};
use crate::operand::Operand;
use crate::types::Type;
use crate::variables::VariableScope;
use crate::{CallTarget, CodePoint, Frame, Program, Target, Value};
pub use changes::{EarlyReturn, NewValue, ReturnError};
use compiler::Compiler;
pub use error::ExpressionError;
use parser::Span;
pub use quantities::{Quantities, Quantity, QuantityKind};
pub use reads::{Read, Reads};

/// An expression whose value fits in 128 bits, compiled for one code address.
#[derive(Debug, Clone)]
pub struct CompiledValue {
    pub bytecode: Bytecode,
    ty: Type,
}

impl CompiledValue {
    /// The value that a result of the bytecode stands for, to print it.
    pub fn value(&self, bits: u128) -> Value {
        Value(Operand::computed(self.ty.clone(), Operations::constant(bits)))
    }
}

impl Program {
    /// An expression's value in a frame. What goes wrong only at run time, such as following a null
    /// pointer, is not an error: the value says so.
    pub fn evaluate(
        &self,
        thread: &dyn Target,
        frame: &Frame,
        text: &str,
    ) -> Result<Value, ExpressionError> {
        let view = self.view(thread, frame);
        self.compile(frame.point, text, Some(&view), |_, operand, _| {
            Ok(Value(operand.freeze(&view)))
        })
    }

    /// As [`Self::evaluate`], but the expression may call functions. Its variables are read after
    /// those calls.
    pub fn evaluate_with_calls(
        &self,
        thread: &dyn CallTarget,
        frame: &Frame,
        text: &str,
    ) -> Result<Value, ExpressionError> {
        let (scope, view) = (VariableScope::new(self, frame.point), self.view(thread, frame));
        let tree = parser::parse(text, &|name| names::named_type(&scope, name))?;
        let compiler = Compiler { calls: Some(thread), ..Compiler::at(&scope, &view) };
        Ok(Value(compiler.compile(&tree)?.freeze(&view)))
    }

    /// As [`Self::evaluate`] in a function that made a tail call at `exit`, for a thread that has
    /// just come back to its caller. `$return` has a value, and the function's variables have none.
    pub fn evaluate_after_return(
        &self,
        thread: &dyn Target,
        exit: CodePoint,
        text: &str,
    ) -> Result<Value, ExpressionError> {
        let freeze =
            |_: &Compiler<'_>, operand: Operand, _: &Span| Ok(Value(operand.freeze(thread)));
        compile(&VariableScope::after_return(self, exit), text, Some(thread), freeze)
    }

    /// Cheap, where compiling a name that does not exist reads all debug info to suggest another.
    pub fn local_names(&self, point: CodePoint) -> Vec<String> {
        VariableScope::new(self, point).local_names().map(str::to_owned).collect()
    }

    /// A condition, for a thread that is about to run the instruction at `point`. It gives 1 or 0.
    pub fn compile_condition(
        &self,
        point: CodePoint,
        text: &str,
    ) -> Result<Bytecode, ExpressionError> {
        self.compile(point, text, None, |compiler, operand, span| {
            compiler.truth(operand, span).map(Bytecode)
        })
    }

    /// A number, a pointer or a struct around just one, for a thread that is about to run the
    /// instruction at `point`. Integers are extended to 128 bits by their sign, so the same number
    /// gives the same bits whatever its type.
    pub fn compile_value(
        &self,
        point: CodePoint,
        text: &str,
    ) -> Result<CompiledValue, ExpressionError> {
        self.compile(point, text, None, |compiler, operand, span| {
            let only_field = |object: &Operand| match &object.ty.record()?.fields[..] {
                [field] if crate::library::view(object).is_none() => Some(object.field(field)),
                _ => None,
            };
            let inner = std::iter::successors(Some(operand.clone()), only_field).take(8).last();
            let scalar = compiler.scalar(inner.unwrap_or(operand), span).map_err(|mut error| {
                error.message.push_str("; use one of its fields, or its address");
                error
            })?;
            let code = match scalar.numeric {
                Numeric::Integer { .. } => scalar.converted(Numeric::CELL),
                float => scalar.code.convert(
                    Numeric::CELL,
                    Numeric::Integer { bits: float.bits() as u8, signed: false },
                ),
            };
            Ok(CompiledValue { bytecode: Bytecode(code), ty: scalar.ty })
        })
    }

    fn compile<T>(
        &self,
        point: CodePoint,
        text: &str,
        now: Option<&dyn Target>,
        finish: impl FnOnce(&Compiler<'_>, Operand, &Span) -> Result<T, ExpressionError>,
    ) -> Result<T, ExpressionError> {
        compile(&VariableScope::new(self, point), text, now, finish)
    }
}

fn compile<'a, T>(
    scope: &'a VariableScope<'a>,
    text: &str,
    now: Option<&'a dyn Target>,
    finish: impl FnOnce(&Compiler<'_>, Operand, &Span) -> Result<T, ExpressionError>,
) -> Result<T, ExpressionError> {
    let tree = parser::parse(text, &|name| names::named_type(scope, name))?;
    let compiler = Compiler { scope, now, calls: None };
    finish(&compiler, compiler.compile(&tree)?, &tree.span)
}
