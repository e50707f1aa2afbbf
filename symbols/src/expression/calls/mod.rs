//! Calls of the program's own functions and methods. A call is made while its expression is compiled,
//! so it needs a thread that is stopped and can run one.

mod conversion;
mod invocation;
mod overloads;

use self::conversion::{ArgumentFit, PassedValue, fit_of_constness, is_same_type};
use self::invocation::Invocation;
use self::overloads::Overload;
use super::ExpressionError;
use super::access::layers;
use super::compiler::{Compiled, Compiler};
use super::parser::{Node, Span, Syntax};
use crate::dwarf::Language;
use crate::machine::Numeric;
use crate::operand::Operand;
use crate::types::{Type, TypeKind};
use crate::variables::{Callable, CallableCode};
use crate::{Address, library};

const NO_CALLS: &str = "functions cannot be called here, but only in `ttd show`, in the window's \
    watches and in gdb; a few methods such as len() and size() are built in, and work everywhere";

/// The C library has no debug info. These take only integers and pointers, or are variadic.
fn well_known_result(name: &str) -> Option<Type> {
    Some(match name {
        "strlen" | "strnlen" | "strspn" | "strcspn" => Type::number(Numeric::WORD),
        "strcmp" | "strncmp" | "strcasecmp" | "memcmp" | "atoi" | "printf" | "fprintf"
        | "snprintf" | "puts" | "getpid" => Type::number(Numeric::INT),
        "atol" | "strtol" | "time" => Type::number(Numeric::LONG),
        "strchr" | "strrchr" | "strstr" | "strdup" | "strerror" | "getenv" => {
            Type::character().pointer()
        }
        "malloc" | "calloc" => Type::void().pointer(),
        _ => return None,
    })
}

fn plain(callable: Callable) -> Overload {
    Overload { callable, object: None }
}

/// Without debug info there is only a cast to say what a function returns.
fn undescribed(name: &str, code: CallableCode, cast: Option<&Type>) -> Result<Callable, String> {
    let result = well_known_result(name).or(cast.cloned()).ok_or_else(|| {
        format!("{name} has no debug info, so cast the call to the type of its result, as in (int){name}(...)")
    })?;
    Ok(Callable {
        name: name.into(),
        code,
        parameters: Vec::new(),
        takes_object: false,
        is_variadic: true,
        result: Some(result).filter(|it| !matches!(it.kind(), TypeKind::Void)),
        definition: None,
        is_near: false,
    })
}

impl Compiler<'_> {
    /// `cast` is the type to which the call is cast.
    pub(super) fn call(&self, callee: &Node, arguments: &[Node], cast: Option<&Type>) -> Compiled {
        let (overloads, span) = match &callee.syntax {
            Syntax::Member { object, name, name_span, .. } => {
                let (object, is_const) = self.compile_object(object)?;
                if let Some(value) =
                    self.built_in_method(&object, name).filter(|_| arguments.is_empty())
                {
                    return Ok(value);
                }
                self.invocation(name_span)?;
                (self.methods(object, is_const, name, name_span)?, name_span)
            }
            Syntax::Name { name, file: None }
                if name == "len"
                    && self.scope.language() == Language::Go
                    && arguments.len() == 1 =>
            {
                let length = self.built_in_method(&self.compile(&arguments[0])?, name);
                return length
                    .ok_or_else(|| ExpressionError::new(&arguments[0].span, "this has no length"));
            }
            _ => {
                self.invocation(&callee.span)?;
                (self.functions(callee, cast)?, &callee.span)
            }
        };
        let given: Vec<_> =
            arguments.iter().map(|it| self.compile(it)).collect::<Result<_, _>>()?;
        let invocation = self.invocation(span)?;
        let result = self.choose(&overloads, &given).and_then(|call| invocation.make(&call));
        result
            .map(Operand::without_reference)
            .map_err(|message| ExpressionError::new(span, message))
    }

    fn invocation(&self, span: &Span) -> Result<Invocation<'_>, ExpressionError> {
        let (thread, now) =
            self.calls.zip(self.now).ok_or_else(|| ExpressionError::new(span, NO_CALLS))?;
        Ok(Invocation { thread, now })
    }

    /// Also whether it is a field of a `const` object.
    fn compile_object(&self, node: &Node) -> Result<(Operand, bool), ExpressionError> {
        match &node.syntax {
            Syntax::Member { object, name, name_span, .. } => {
                let (owner, is_const) = self.compile_object(object)?;
                let is_const = Self::is_const_inside(&owner, is_const);
                Ok((self.member(owner, name, name_span)?.without_reference(), is_const))
            }
            Syntax::Name { name, file: None } if self.scope.local_names().all(|it| it != name) => {
                let this = self.scope.local("this").filter(|_| self.scope.local(name).is_some());
                Ok((self.compile(node)?, this.is_some_and(|it| Self::is_const_inside(&it, false))))
            }
            _ => Ok((self.compile(node)?, false)),
        }
    }

    /// Of what `.` and `->` reach from an operand.
    fn is_const_inside(outer: &Operand, is_const: bool) -> bool {
        let innermost = layers(outer.clone(), true).enumerate().last();
        innermost.is_some_and(|(depth, it)| it.ty.is_const() || depth == 0 && is_const)
    }

    fn cpp_methods(&self, object: &Operand, is_const: bool, name: &str) -> Vec<Overload> {
        let methods = self.scope.cpp_methods_named(object, name).into_iter();
        let overload = |(part, callable): (Operand, Callable)| {
            let this = callable.parameters.first().filter(|_| callable.takes_object);
            let fit = this.map(|this| match this.kind() {
                TypeKind::Pointer { target, .. } => fit_of_constness(is_const, target),
                _ => ArgumentFit::Exact,
            });
            Overload { object: fit.map(|fit| (fit, PassedValue::AddressOf(part))), callable }
        };
        methods.map(overload).collect()
    }

    fn methods(
        &self,
        object: Operand,
        is_const: bool,
        name: &str,
        span: &Span,
    ) -> Result<Vec<Overload>, ExpressionError> {
        let mut all = Vec::from_iter(layers(object.clone(), true));
        let concrete =
            all.iter().find_map(|it| library::trait_object(it, self.scope.program, self.now?));
        all.extend(concrete);
        let is_rust = all.iter().any(|it| it.ty.is_rust());
        let in_rust = if is_rust { self.scope.rust_methods_named(name) } else { Vec::new() };
        let of_layer = |layer: &Operand| {
            if !is_rust {
                return self.cpp_methods(layer, Self::is_const_inside(&object, is_const), name);
            }
            let overload = |callable: &Callable| {
                let passed = match callable.parameters.first()? {
                    own if is_same_type(own, &layer.ty) => PassedValue::Whole(layer.clone()),
                    own if matches!(own.kind(), TypeKind::Pointer { target, .. } if is_same_type(target, &layer.ty)) => {
                        PassedValue::AddressOf(layer.clone())
                    }
                    _ => return None,
                };
                Some(Overload {
                    callable: callable.clone(),
                    object: Some((ArgumentFit::Exact, passed)),
                })
            };
            in_rust.iter().filter_map(overload).collect()
        };
        // As for fields, inner layers come first: `p->reset()` is not the smart pointer's.
        if let Some(found) = all.iter().rev().map(of_layer).find(|found| !found.is_empty()) {
            return Ok(found);
        }
        if let Ok(field) = self.member(object.clone(), name, span) {
            return self.through_pointer(field, None, span);
        }
        let owner = all.last().unwrap_or(&object).ty.name();
        let message = format!(
            "{owner} has no method {name} in this program; one that is never used or instantiated leaves no code"
        );
        Err(ExpressionError::new(span, message))
    }

    fn functions(
        &self,
        callee: &Node,
        cast: Option<&Type>,
    ) -> Result<Vec<Overload>, ExpressionError> {
        let (scope, span) = (self.scope, &callee.span);
        let name = match &callee.syntax {
            Syntax::Name { name, file: None } if scope.local(name).is_none() => name,
            _ => return self.through_pointer(self.compile(callee)?, cast, span),
        };
        let this = scope.local("this").and_then(|it| it.target());
        let own = this.map(|it| self.cpp_methods(&it, it.ty.is_const(), name));
        if let Some(own) = own.filter(|it| !it.is_empty()) {
            return Ok(own);
        }
        let described = scope.functions_named(name);
        // A header may have an inline version of a function of the C library.
        let is_only_inline =
            |it: &Callable| !it.has_code() && !it.is_near && well_known_result(name).is_some();
        match scope.exported_code(name) {
            Some(code) if described.iter().all(is_only_inline) => {
                let callable = undescribed(name, code, cast);
                Ok(vec![plain(callable.map_err(|message| ExpressionError::new(span, message))?)])
            }
            _ if !described.is_empty() => Ok(described.into_iter().map(plain).collect()),
            _ => match scope.global(name, None) {
                Ok(None) => Err(ExpressionError::new(
                    span,
                    format!(
                        "there is no function named {name}; one that is never used or instantiated leaves no code"
                    ),
                )),
                _ => self.through_pointer(self.compile(callee)?, cast, span),
            },
        }
    }

    fn through_pointer(
        &self,
        callee: Operand,
        cast: Option<&Type>,
        span: &Span,
    ) -> Result<Vec<Overload>, ExpressionError> {
        let error = |message: String| ExpressionError::new(span, message);
        let operators = self.cpp_methods(&callee, callee.ty.is_const(), "operator()");
        if !operators.is_empty() {
            return Ok(operators);
        }
        let is_function = |it: &Operand| matches!(it.ty.kind(), TypeKind::Function);
        let function = layers(callee.clone(), true).find(is_function);
        let (ty, address) =
            function.and_then(|it| Some((it.ty, it.place.address()?))).ok_or_else(|| {
                error(format!("this is not a function: it has type {}", callee.ty.name()))
            })?;
        let entry = address.run_for_word(self.invocation(span)?.now).map(Address);
        let entry = entry.map_err(|fault| error(format!("this has no value: {fault}")))?;
        let by_type = || {
            let (module, die) = ty.entry().filter(|_| !ty.is_rust())?;
            Some(Callable::described(module, &die, CallableCode::At(entry)))
        };
        let callable = match self.scope.callable_at(entry).or_else(by_type) {
            Some(callable) => callable,
            None => {
                let symbol = self.scope.program.symbol_at(entry).map(|(it, _)| it.linkage_name());
                // A mangled name may have any convention, and may be one of several overloads.
                let name = symbol.filter(|it| crate::demangle(it).is_none() && !ty.is_rust());
                let name =
                    name.ok_or_else(|| error("no debug info says how to call this".into()))?;
                undescribed(name, CallableCode::At(entry), cast).map_err(error)?
            }
        };
        Ok(vec![plain(callable)])
    }
}
