//! Random Rust programs. Each prints its arguments and results whole, with `{:?}`.

use std::fmt::Write;

use fastrand::Rng;

use super::{FUNCTIONS, Function, Generated};

const PRELUDE: &str = r#"
#![allow(warnings)]
use std::hint::black_box;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
static STATE: AtomicI64 = AtomicI64::new(1);
#[inline(always)]
fn next() -> i64 {
    STATE.store((STATE.load(Relaxed) * 48271 + 11) % 2147483647, Relaxed);
    STATE.load(Relaxed) - 1073741823
}
#[inline(never)]
fn note(label: &str, value: &dyn std::fmt::Debug) {
    println!("{label}\t{value:?}");
}
"#;

#[derive(Clone)]
struct Type {
    name: String,
    /// An expression for a value, in which each `#` is a number.
    maker: String,
    /// Ways to use only a part of a value.
    fields: Vec<String>,
    is_copy: bool,
}

struct Generator {
    rng: Rng,
    source: String,
    types: usize,
}

fn join(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn simple_type(&mut self) -> Type {
        let (name, maker) = match self.rng.u32(..16) {
            0..4 => (self.pick(&["f32", "f32", "f64"]), "(# % 999) as @ * 0.25 + 0.125"),
            4 | 5 => ("bool", "# & 1 == 0"),
            6 => self.pick(&[
                ("char", "(b'a' + (# & 15) as u8) as char"),
                ("&'static str", "[\"one\", \"three\"][# as usize & 1]"),
                ("&'static [u8]", "&b\"abcd\"[# as usize & 3..]"),
            ]),
            7 => self.pick(&[
                ("String", "#.to_string()"),
                ("Box<i32>", "Box::new(# as i32)"),
                ("i128", "# as i128 * 0x7fff_ffff_ffff_ffe1_77"),
                ("()", "()"),
            ]),
            _ => (
                self.pick(&["u8", "i8", "u16", "i32", "u32", "i64", "usize"]),
                "(# * 1000003) as @",
            ),
        };
        let is_copy = !name.starts_with(['S', 'B']);
        Type { name: name.into(), maker: maker.replace('@', name), fields: Vec::new(), is_copy }
    }

    fn any_type(&mut self, depth: u32) -> Type {
        if depth == 2 || self.rng.u32(..10) < [2, 8][depth as usize] {
            return self.simple_type();
        }
        let count = self.pick(&[1, 2, 2, 2, 2, 3]);
        let parts = Vec::from_iter((0..count).map(|_| self.any_type(depth + 1)));
        let (first, last) = (&parts[0], &parts[count - 1]);
        let is_copy = parts.iter().all(|part| part.is_copy);
        let derive =
            if is_copy { "#[derive(Debug, Clone, Copy)]" } else { "#[derive(Debug, Clone)]" };
        let either =
            |one: String, other: String| format!("if # & 3 > 0 {{ {one} }} else {{ {other} }}");
        let numbered = |prefix| Vec::from_iter((0..count).map(|index| format!("{prefix}{index}")));
        self.types += 1;
        let own = format!("T{}", self.types);
        let (name, maker, fields) = match self.rng.u32(..12) {
            0 | 1 if count > 1 => (
                format!("({})", join(parts.iter().map(|it| it.name.clone()))),
                format!("({})", join(parts.iter().map(|it| it.maker.clone()))),
                numbered("."),
            ),
            2 | 3 => (
                format!("Option<{}>", first.name),
                either(format!("Some({})", first.maker), "None".into()),
                vec![".is_some()".into()],
            ),
            4 => (
                format!("Result<{}, {}>", first.name, last.name),
                either(format!("Ok({})", first.maker), format!("Err({})", last.maker)),
                vec![".is_ok()".into()],
            ),
            5 => (
                format!("[{}; {count}]", first.name),
                format!("[{}]", join(parts.iter().map(|_| first.maker.clone()))),
                Vec::new(),
            ),
            6 => {
                let repr = self.pick(&["", "", "#[repr(u8)]", "#[repr(C)]"]);
                let variants = format!("A({}), B {{ x: {} }}, C", first.name, last.name);
                writeln!(self.source, "{derive} {repr} enum {own} {{ {variants} }}").unwrap();
                let rest = either(format!("{own}::B {{ x: {} }}", last.maker), format!("{own}::C"));
                (own.clone(), either(format!("{own}::A({})", first.maker), rest), Vec::new())
            }
            _ => {
                let repr = match self.rng.u32(..10) {
                    0..5 => "#[repr(C)]",
                    5 if is_copy => "#[repr(C, packed)]",
                    _ => "",
                };
                let each = |of: fn(&Type) -> &String| {
                    join(
                        parts.iter().enumerate().map(|(index, it)| format!("m{index}: {}", of(it))),
                    )
                };
                let fields = each(|it| &it.name);
                writeln!(self.source, "{derive} {repr} struct {own} {{ {fields} }}").unwrap();
                (own.clone(), format!("({own} {{ {} }})", each(|it| &it.maker)), numbered(".m"))
            }
        };
        Type { name, maker, fields, is_copy }
    }

    fn define(&mut self, ty: &Type, variable: &str, is_constant: bool) -> String {
        let mut code = format!("    let {variable}: {} = ", ty.name);
        for letter in ty.maker.chars() {
            match letter {
                '#' if is_constant => write!(code, "({}i64)", self.rng.i32(..)).unwrap(),
                '#' => code += "next()",
                _ => code.push(letter),
            }
        }
        code + ";\n"
    }

    fn function(&mut self, name: &str) -> Vec<Function> {
        let result = std::iter::repeat_with(|| self.any_type(0))
            .find(|it| it.maker.contains('#') && !it.name.contains("()"))
            .unwrap();
        let count = self.pick(&[0, 1, 1, 2, 3, 5, 8]);
        let parameters = Vec::from_iter((0..count).map(|it| (format!("a{it}"), self.any_type(0))));
        let list = join(parameters.iter().map(|(name, ty)| format!("{name}: {}", ty.name)));
        let arguments = join(parameters.iter().map(|(name, _)| name.clone()));
        let mut header = |name: &str, inline: &str| {
            let export = self.pick(&["", "", "", "#[unsafe(no_mangle)]"]);
            let convention = self.pick(&["", "", "extern \"C\""]);
            format!("{inline} {export} {convention} fn {name}({list}) -> {}", result.name)
        };
        let outer = format!("{name}_outer");
        let headers = [header(name, "#[inline(never)]"), header(&outer, "#[inline(never)]")];

        let mut body = String::new();
        for (name, _) in parameters.iter().filter(|_| self.rng.u32(..5) > 0) {
            writeln!(body, "    black_box({name});").unwrap();
        }
        let is_constant = self.rng.u32(..8) == 0;
        body += &self.define(&result, "r", is_constant);
        writeln!(body, "    note(\"{name}\\t$return\", &r.clone());").unwrap();
        writeln!(self.source, "{} {{\n{body}    r\n}}", headers[0]).unwrap();
        let function = |called: &str| Function {
            name: called.into(),
            noted_as: name.into(),
            may_be_inlined: false,
        };
        let (mut functions, mut called) = (vec![function(name)], name);
        if self.rng.u32(..4) == 0 {
            writeln!(self.source, "{} {{\n    {name}({arguments})\n}}", headers[1]).unwrap();
            functions.push(function(&outer));
            called = &outer;
        }

        let (mut call, is_constant) = (String::new(), self.rng.u32(..6) == 0);
        for (variable, ty) in &parameters {
            call += &self.define(ty, variable, is_constant);
            writeln!(call, "    note(\"{name}\\t{variable}\", &{variable}.clone());").unwrap();
        }
        call += &match self.rng.u32(..8) {
            0 => format!("{called}({arguments})"),
            1 if !result.fields.is_empty() => {
                format!("black_box({called}({arguments}){})", self.pick(&result.fields))
            }
            _ => format!("black_box({called}({arguments}))"),
        };
        writeln!(self.source, "#[inline(never)]\nfn call_{name}() {{\n{call};\n}}\n").unwrap();
        functions
    }
}

pub fn generate(seed: u64) -> Generated {
    let mut generator = Generator { rng: Rng::with_seed(seed), source: PRELUDE.into(), types: 0 };
    let (mut functions, mut main) = (Vec::new(), "fn main() {\n".to_owned());
    for index in 0..FUNCTIONS {
        functions.extend(generator.function(&format!("f{index}")));
        writeln!(main, "    call_f{index}();\n    call_f{index}();").unwrap();
    }
    Generated { source: generator.source + &main + "}\n", functions }
}
