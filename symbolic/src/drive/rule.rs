//! A condition on a step and those before it, such as `abs(level - pre(level)) <= 1`.
//!
//! It is an ordinary expression, in which each name is replaced by a load from where no memory can be.

use ttd_symbols::{Bytecode, Program, TargetRegister};
use ttd_trace_format::Address;

use crate::assumptions::pieces;
use crate::condition::{self, ConditionInputs};
use crate::term::{InputVariable, Term, Terms};

const VALUES: u64 = 0xf000 << 48;
const STEP: u64 = 0xf100 << 48;
const RESERVED: [&str; 5] = ["pre", "abs", "step", "true", "false"];
const LONGEST_RULE: usize = 1 << 16;

/// The values of the inputs, and once the program has answered, of the outputs too.
pub type StepValues = Vec<i64>;

pub struct Variables {
    pub names: Vec<String>,
    input_count: usize,
}

impl Variables {
    pub fn new(inputs: Vec<String>, outputs: Vec<String>) -> Result<Self, String> {
        let (input_count, names) = (inputs.len(), [inputs, outputs].concat());
        for (index, name) in names.iter().enumerate() {
            if pieces(name) != [name]
                || !is_name(name)
                || RESERVED.contains(&&**name)
                || names[..index].contains(name)
            {
                return Err(format!(
                    "`{name}` cannot be a name: each is one word, used once, and none of {}",
                    RESERVED.join(", ")
                ));
            }
        }
        Ok(Self { names, input_count })
    }
}

fn is_name(piece: &str) -> bool {
    piece.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
}

pub struct Rule {
    pub text: String,
    code: Bytecode,
    /// How many steps back it looks. It says nothing until there are that many.
    pub reach: usize,
}

struct Speller<'a> {
    variables: &'a Variables,
    sees_outputs: bool,
    reach: usize,
}

impl Speller<'_> {
    /// Takes pieces up to the bracket or the comma that ends an argument. `age` is in steps.
    fn spell(&mut self, rest: &mut &[&str], age: usize) -> Result<String, String> {
        let (mut spelt, mut depth) = (String::new(), 0);
        while let [piece, after @ ..] = *rest {
            match *piece {
                ")" | "," if depth == 0 => break,
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
            *rest = after;
            spelt += &match *piece {
                "pre" | "abs" => self.call(piece, rest, age)?,
                "step" => format!("(*(long *){STEP:#x} - {age})"),
                "true" | "false" => u8::from(*piece == "true").to_string(),
                name if is_name(name) => self.variable(name, age)?,
                other => other.into(),
            };
            if spelt.len() > LONGEST_RULE {
                return Err("it is too long".into());
            }
        }
        Ok(spelt)
    }

    fn variable(&mut self, name: &str, age: usize) -> Result<String, String> {
        let Variables { names, input_count } = self.variables;
        let index = names
            .iter()
            .position(|it| it == name)
            .ok_or_else(|| format!("`{name}` is none of {}", names.join(", ")))?;
        if index >= *input_count && age == 0 && !self.sees_outputs {
            return Err(format!(
                "the program has yet to give {name} when the inputs are chosen; write pre({name})"
            ));
        }
        self.reach = self.reach.max(age);
        Ok(format!("(*(long *){:#x})", VALUES + ((age as u64) << 16) + 8 * index as u64))
    }

    fn call(&mut self, function: &str, rest: &mut &[&str], age: usize) -> Result<String, String> {
        let misuse = || "write pre(X), pre(X, STEPS) or abs(X)".to_owned();
        let start = rest.strip_prefix(&["("]).ok_or_else(misuse)?;
        let mut depth = 0;
        let end = start.iter().position(|piece| {
            depth += i32::from(*piece == "(") - i32::from(*piece == ")");
            depth < 0
        });
        let (inside, after) = start.split_at(end.ok_or_else(misuse)?);
        let (mut argument, back) = match (function, inside) {
            ("pre", [argument @ .., ",", count]) => {
                (argument, count.parse::<u16>().map_err(|_| misuse())?.into())
            }
            _ => (inside, usize::from(function == "pre")),
        };
        let value = self.spell(&mut argument, age + back)?;
        *rest = &after[1..];
        match function {
            _ if !argument.is_empty() => Err(misuse()),
            "abs" => Ok(format!("(({value}) < 0 ? -({value}) : ({value}))")),
            _ => Ok(format!("({value})")),
        }
    }
}

/// As in `1 < x < 9`, which C reads as a comparison of 9 with a truth value.
fn chains_comparisons(pieces: &[&str]) -> bool {
    // For each open bracket, whether a comparison is under way in it.
    let mut is_comparing = vec![false];
    pieces.chunk_by(|a, b| a == b && ["<", ">"].contains(a)).any(|run| {
        let last = is_comparing.len() - 1;
        match run {
            ["<" | ">"] => return std::mem::replace(&mut is_comparing[last], true),
            ["("] => is_comparing.push(false),
            [")"] if last > 0 => _ = is_comparing.pop(),
            ["&" | "|" | "?" | ":"] => is_comparing[last] = false,
            _ => {}
        }
        false
    })
}

impl Rule {
    pub fn compile(text: &str, variables: &Variables, sees_outputs: bool) -> Result<Self, String> {
        let compile = || {
            let all = Vec::from_iter(pieces(text).into_iter().filter(|it| !it.trim().is_empty()));
            if all.len() > 1000 {
                return Err("it is too long".into());
            } else if chains_comparisons(&all) {
                return Err(
                    "write two comparisons with && between them, or put brackets around each"
                        .into(),
                );
            }
            let (mut speller, mut rest) = (Speller { variables, sees_outputs, reach: 0 }, &all[..]);
            let spelt = speller.spell(&mut rest, 0)? + &rest.concat();
            let code = Program::default()
                .compile_condition(Address(0).into(), &spelt)
                .map_err(|error| error.to_string())?;
            let rule = Self { text: text.into(), code, reach: speller.reach };
            let earlier = vec![vec![1; variables.names.len()]; rule.reach];
            let mut step = StepTerms::new(&earlier, &[]);
            condition::truth(&rule.code, &mut step)
                .map(|_| rule)
                .ok_or("it can only use whole numbers".to_owned())
        };
        compile().map_err(|cause: String| format!("in `{text}`: {cause}"))
    }

    pub fn holds(&self, earlier: &[StepValues], now: &[i64]) -> bool {
        let mut step = StepTerms::new(earlier, now);
        let truth = step.truth_of(self);
        step.terms.value(truth) == 1
    }
}

/// One step as terms, in which what is not yet known is a variable.
pub struct StepTerms<'a> {
    pub terms: Terms,
    earlier: &'a [StepValues],
    now: &'a [i64],
}

pub fn variable_of(index: usize) -> InputVariable {
    InputVariable::Length { source: index as u8 }
}

impl<'a> StepTerms<'a> {
    pub fn new(earlier: &'a [StepValues], now: &'a [i64]) -> Self {
        Self { terms: Terms::default(), earlier, now }
    }

    pub fn truth_of(&mut self, rule: &Rule) -> Term {
        let is_early = self.earlier.len() < rule.reach;
        let truth = (!is_early).then(|| condition::truth(&rule.code, self)).flatten();
        truth.unwrap_or_else(|| self.terms.constant(is_early.into(), 1))
    }

    pub fn number(&mut self, value: i64) -> Term {
        self.terms.constant(value.cast_unsigned().into(), 64)
    }

    pub fn unknown(&mut self, index: usize) -> Term {
        self.terms.variable(variable_of(index), 0, [0, u64::MAX.into()])
    }
}

impl ConditionInputs for StepTerms<'_> {
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    fn register(&mut self, _: TargetRegister) -> Option<Term> {
        None
    }

    fn load(&mut self, address: Term, _: usize) -> Option<Term> {
        let address = self.terms.fixed(address)? as u64;
        let (age, index) = ((address >> 16) as u32 as usize, usize::from(address as u16 / 8));
        let value = match age {
            _ if address == STEP => self.earlier.len() as i64 + 1,
            0 if index >= self.now.len() => return Some(self.unknown(index)),
            0 => self.now[index],
            _ => *self.earlier.iter().nth_back(age - 1)?.get(index)?,
        };
        Some(self.number(value))
    }
}
