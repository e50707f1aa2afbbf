//! Random C and C++ programs. Each notes its arguments and results, scalar by scalar.

use std::fmt::Write;

use fastrand::Rng;

use super::{FUNCTIONS, Function, Generated};

const PRELUDE: &str = r#"
#pragma GCC diagnostic ignored "-Woverflow"
#include <stdbool.h>
#include <stdio.h>
#define ALONE __attribute__((noinline))
#define WITHIN static inline __attribute__((always_inline))
typedef float floats4 __attribute__((vector_size(16)));
typedef int ints2 __attribute__((vector_size(8)));
typedef double doubles2 __attribute__((vector_size(16)));
enum colour { RED, GREEN, BLUE };
static volatile struct { const char *label; char kind; long whole; double real; } notes[4096];
static volatile int noted;
static volatile long sink, state = 1;
static int table[4] = {11, 22, 33, 44};
WITHIN long next(void) { state = (state * 48271 + 11) % 2147483647; return state - 1073741823; }
#define NOTE(text, letter, field, value) \
    (notes[noted].label = text, notes[noted].kind = letter, notes[noted].field = value, noted = noted + 1)
ALONE void elsewhere(void) { sink = getchar(); }
"#;

const PRINT_NOTES: &str = r#"
    for (int i = 0; i < noted; i++) {
        if (notes[i].kind == 'f') printf("%s\t%.17g\n", notes[i].label, notes[i].real);
        if (notes[i].kind == 'i') printf("%s\t%ld\n", notes[i].label, notes[i].whole);
        if (notes[i].kind == 'b') printf("%s\t%s\n", notes[i].label, notes[i].whole ? "true" : "false");
    }
}
"#;

/// What decides how a C++ class is passed. `@` is its name, and `%` copies its fields from `other`.
const MEMBERS: &[&str] = &[
    "~@() { sink = 1; }",
    "@() = default; @(const @ &other) { % }",
    "@() = default; @(const @ &) = default; ~@() = default;",
    "@() {} @(int) {}",
    "virtual void method() { sink = 2; }",
    "@() = default; @(const @ &) = default; @ &operator=(const @ &) { return *this; }",
];
/// Not for a member, since the class around it might then have no way to be passed.
const MOVE_ONLY_MEMBERS: &[&str] = &[
    "@() = default; @(@ &&other) { % }",
    "@() = default; @(const @ &) = delete; @(@ &&) = default;",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Wide,
    Real,
    Truth,
    Colour,
    Pointer,
}

/// One scalar of a value. In each path, `@` is the value.
#[derive(Clone)]
struct Leaf {
    in_c: String,
    in_ttd: String,
    kind: Kind,
}

#[derive(Clone)]
struct Type {
    name: String,
    leaves: Vec<Leaf>,
    is_class: bool,
}

struct Generator {
    rng: Rng,
    is_cpp: bool,
    source: String,
    types: usize,
}

fn leaf(path: &str, kind: Kind) -> Leaf {
    Leaf { in_c: path.into(), in_ttd: path.into(), kind }
}

fn inside(leaves: &[Leaf], path: &str) -> Vec<Leaf> {
    let moved = |it: &Leaf| Leaf {
        in_c: it.in_c.replace('@', path),
        in_ttd: it.in_ttd.replace('@', path),
        kind: it.kind,
    };
    leaves.iter().map(moved).collect()
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn scalar(&mut self) -> Type {
        use Kind::*;
        let elements = |count, kind| (0..count).map(|it| leaf(&format!("@[{it}]"), kind)).collect();
        let (name, leaves) = match self.rng.u32(..20) {
            0 => {
                let part = |name| Leaf {
                    in_c: format!("__{name}__ @"),
                    ..leaf(&format!("@.{name}"), Real)
                };
                let names = ["_Complex float", "_Complex double", "_Complex long double"];
                (self.pick(&names), vec![part("real"), part("imag")])
            }
            1 => self.pick(&[
                ("floats4", elements(4, Real)),
                ("ints2", elements(2, Integer)),
                ("doubles2", elements(2, Real)),
            ]),
            2 => self.pick(&[
                ("__int128", vec![leaf("@", Wide)]),
                ("long double", vec![leaf("@", Real)]),
            ]),
            3 => self.pick(&[
                ("bool", vec![leaf("@", Truth)]),
                ("enum colour", vec![leaf("@", Colour)]),
                ("int *", vec![leaf("@", Pointer)]),
            ]),
            4..11 => (self.pick(&["float", "float", "double"]), vec![leaf("@", Real)]),
            _ => {
                let names = ["signed char", "unsigned char", "short", "int", "unsigned", "long"];
                (self.pick(&names), vec![leaf("@", Integer)])
            }
        };
        Type { name: name.into(), leaves, is_class: false }
    }

    fn any_type(&mut self, depth: u32) -> Type {
        if depth == 2 || self.rng.u32(..10) < [4, 8][depth as usize] {
            return self.scalar();
        }
        let is_union = self.rng.u32(..8) == 0;
        let is_packed = !is_union && self.rng.u32(..7) == 0;
        let (mut body, mut leaves, mut is_class) = (String::new(), Vec::new(), false);
        for index in 0..self.pick(&[1, 2, 2, 2, 3, 4]) {
            let field =
                if is_union || is_packed { self.scalar() } else { self.any_type(depth + 1) };
            let (path, mut suffix) = (format!("@.m{index}"), String::new());
            let mut own = inside(&field.leaves, &path);
            match self.rng.u32(..8) {
                0 => {
                    let length = self.rng.usize(1..4);
                    suffix = format!("[{length}]");
                    let element = |it| inside(&field.leaves, &format!("{path}[{it}]"));
                    own = (0..length).flat_map(element).collect();
                }
                1 | 2 if ["int", "unsigned", "long"].contains(&&*field.name) => {
                    suffix = format!(" : {}", self.rng.u32(2..30));
                }
                _ => {}
            }
            write!(body, "{} m{index}{suffix}; ", field.name).unwrap();
            is_class |= field.is_class;
            if !is_union || index == 0 {
                leaves.extend(own);
            }
        }
        self.types += 1;
        let name = format!("t{}", self.types);
        if self.is_cpp && !is_union && !is_packed && self.rng.bool() {
            let copy = |it: &Leaf| {
                format!("{} = {}; ", it.in_c.replace('@', "(*this)"), it.in_c.replace('@', "other"))
            };
            let copies: String = leaves.iter().map(copy).collect();
            let is_move_only = depth == 0 && self.rng.u32(..4) == 0;
            body += &self
                .pick(if is_move_only { MOVE_ONLY_MEMBERS } else { MEMBERS })
                .replace('@', &name)
                .replace('%', &copies);
            is_class = true;
        }
        let attribute = match self.rng.u32(..12) {
            _ if is_packed => "__attribute__((packed))",
            0 => "__attribute__((aligned(16)))",
            _ => "",
        };
        let keyword = if is_union { "union" } else { "struct" };
        writeln!(self.source, "typedef {keyword} {attribute} {name} {{ {body} }} {name};").unwrap();
        Type { name, leaves, is_class }
    }

    /// Declares a variable and sets each of its scalars.
    fn define(&mut self, ty: &Type, variable: &str, is_constant: bool) -> String {
        let mut code = format!("    {} {variable};\n", ty.name);
        for leaf in inside(&ty.leaves, variable) {
            let number = match is_constant || self.rng.u32(..8) == 0 {
                true => format!("({}L)", self.rng.i32(..)),
                false => "next()".into(),
            };
            let value = match leaf.kind {
                Kind::Integer => format!("{number} * 1000003"),
                Kind::Wide => format!("(__int128){number} * 0x7fffffffffffffe1 * 77"),
                Kind::Real => format!("{number} % 999 * 0.25 + 0.125"),
                Kind::Truth => format!("{number} & 1"),
                Kind::Colour => format!("(enum colour)({number} & 1)"),
                Kind::Pointer => format!("&table[{number} & 3]"),
            };
            writeln!(code, "    {} = {value};", leaf.in_c).unwrap();
        }
        code
    }

    fn function(&mut self, name: &str) -> Vec<Function> {
        let result = self.any_type(0);
        let count = self.pick(&[0, 1, 1, 2, 3, 5, 9]);
        let parameters = Vec::from_iter((0..count).map(|_| self.any_type(0)));
        let names = Vec::from_iter((0..count).map(|index| format!("argument{index}")));
        let list = parameters.iter().zip(&names).map(|(ty, name)| format!("{} {name}", ty.name));
        let list = if count == 0 { "void".into() } else { Vec::from_iter(list).join(", ") };
        let moved = parameters.iter().zip(&names).map(|(ty, name)| match ty.is_class {
            true => format!("({} &&){name}", ty.name),
            false => name.clone(),
        });
        let arguments = Vec::from_iter(moved).join(", ");
        let storage = self.pick(&[
            "static ALONE",
            "static ALONE",
            "static ALONE",
            "ALONE",
            "ALONE",
            "static",
        ]);
        let convention = if self.rng.u32(..7) == 0 { "__attribute__((ms_abi)) " } else { "" };

        let mut body = String::new();
        for (ty, name) in parameters.iter().zip(&names) {
            if self.rng.u32(..5) > 0 {
                body.extend(inside(&ty.leaves, name).iter().map(consume));
            }
        }
        body += self.pick(&["", "    elsewhere();\n"]);
        let is_constant = self.rng.u32(..8) == 0;
        body += &self.define(&result, "r", is_constant);
        body += &note(name, &result, "r", "$return");
        let header =
            |storage, name| format!("{storage} {convention}{} {name}({list})", result.name);
        writeln!(self.source, "{} {{\n{body}    return r;\n}}", header(storage, name)).unwrap();
        let function = |called: &str, may_be_inlined| Function {
            name: called.into(),
            noted_as: name.into(),
            may_be_inlined,
        };
        let mut functions = vec![function(name, storage == "static")];
        let (mut called, outer) = (name, format!("{name}_outer"));
        if self.rng.u32(..4) == 0 {
            let header = header(self.pick(&["static ALONE", "ALONE"]), &outer);
            writeln!(self.source, "{header} {{\n    return {name}({arguments});\n}}").unwrap();
            functions.push(function(&outer, false));
            called = &outer;
        }

        let (is_constant, usage) = (self.rng.u32(..6) == 0, self.rng.u32(..8));
        let used = match usage {
            0 => Vec::new(),
            1 => vec![self.pick(&result.leaves)],
            _ => result.leaves.clone(),
        };
        let mut call = String::new();
        for (ty, variable) in parameters.iter().zip(&names) {
            call += &self.define(ty, variable, is_constant);
            call += &note(name, ty, variable, variable);
        }
        call += &match usage {
            2 => format!(
                "    __typeof__({called}) *volatile pointer = {called};\n    {} r = pointer({arguments});\n",
                result.name
            ),
            _ => format!("    {} r = {called}({arguments});\n", result.name),
        };
        call.extend(inside(&used, "r").iter().map(consume));
        writeln!(self.source, "ALONE void call_{name}(void) {{\n{call}}}\n").unwrap();
        functions
    }
}

fn consume(leaf: &Leaf) -> String {
    let shifted = if leaf.kind == Kind::Wide { " >> 40" } else { "" };
    format!("    sink = (long)({}{shifted});\n", leaf.in_c)
}

/// Notes each scalar of a variable, under the expression that `ttd` knows it by.
fn note(function: &str, ty: &Type, variable: &str, known_as: &str) -> String {
    let mut code = String::new();
    for leaf in &ty.leaves {
        let (wrappers, letter, field): (&[&str], _, _) = match leaf.kind {
            Kind::Integer => (&["#"], 'i', "whole"),
            Kind::Wide => (&["(long)#", "(long)(# >> 64)"], 'i', "whole"),
            Kind::Real => (&["#"], 'f', "real"),
            Kind::Truth => (&["#"], 'b', "whole"),
            Kind::Colour => (&["(int)#"], 'i', "whole"),
            Kind::Pointer => (&["*#"], 'i', "whole"),
        };
        for wrapper in wrappers {
            let label = wrapper.replace('#', &leaf.in_ttd.replace('@', known_as));
            let value = wrapper.replace('#', &leaf.in_c.replace('@', variable));
            writeln!(code, "    NOTE(\"{function}\\t{label}\", '{letter}', {field}, {value});")
                .unwrap();
        }
    }
    code
}

pub fn generate(seed: u64, is_cpp: bool) -> Generated {
    let rng = Rng::with_seed(seed * 2 + u64::from(is_cpp));
    let mut generator = Generator { rng, is_cpp, source: PRELUDE.into(), types: 0 };
    let (mut functions, mut main) = (Vec::new(), "int main(void) {\n".to_owned());
    for index in 0..FUNCTIONS {
        functions.extend(generator.function(&format!("f{index}")));
        writeln!(main, "    call_f{index}();\n    call_f{index}();").unwrap();
    }
    Generated { source: generator.source + &main + PRINT_NOTES, functions }
}
