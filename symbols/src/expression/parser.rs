//! From an expression's text to a tree, by C's grammar and precedence.
//!
//! As in C, `(a)*b` is a cast only if `a` names a type, so the parser asks. Nesting and the number
//! of operators are limited, which bounds every recursion over the tree.

use std::ops::Range;

use super::{ExpressionError, literal};
use crate::machine::{BinaryOperator, ComparisonOperator};
use crate::operand::Operand;
use crate::types::Type;

const DEEPEST_NESTING: usize = 48;
const MOST_NODES: usize = 256;

pub type Span = Range<usize>;
type Parsed = Result<Node, ExpressionError>;

pub struct Node {
    pub syntax: Syntax,
    pub span: Span,
}

impl Node {
    pub fn parts(&self) -> Vec<&Node> {
        match &self.syntax {
            Syntax::Member { object: only, .. }
            | Syntax::Prefix(_, only)
            | Syntax::Cast(_, only) => vec![only],
            Syntax::Index(first, second) | Syntax::Infix(_, first, second) => vec![first, second],
            Syntax::Call(callee, arguments) => [&**callee].into_iter().chain(arguments).collect(),
            Syntax::Conditional(parts) => parts.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn has_call(&self) -> bool {
        matches!(self.syntax, Syntax::Call(..)) || self.parts().into_iter().any(Node::has_call)
    }
}

pub enum Syntax {
    Constant(Box<Operand>),
    Text(Vec<u8>),
    Name {
        name: String,
        file: Option<String>,
    },
    /// `$rax` or `$return`, without the dollar.
    Special(String),
    Member {
        object: Box<Node>,
        name: String,
        name_span: Span,
        is_arrow: bool,
    },
    /// Of a function, or of a method if the first is a `Member`.
    Call(Box<Node>, Vec<Node>),
    Index(Box<Node>, Box<Node>),
    Prefix(Prefix, Box<Node>),
    Infix(Infix, Box<Node>, Box<Node>),
    Conditional(Box<[Node; 3]>),
    Cast(Type, Box<Node>),
    SizeOfType(Type),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    Plus,
    Minus,
    Not,
    Complement,
    Dereference,
    AddressOf,
    SizeOf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Infix {
    Arithmetic(BinaryOperator),
    Comparison(ComparisonOperator),
    And,
    Or,
    /// gdb's `first@count`: an array that starts at an object.
    Repeat,
}

/// With their precedence. Longer spellings come before their prefixes.
const INFIXES: [(&str, u8, Infix); 19] = [
    ("||", 1, Infix::Or),
    ("&&", 2, Infix::And),
    ("==", 6, Infix::Comparison(ComparisonOperator::Equal)),
    ("!=", 6, Infix::Comparison(ComparisonOperator::NotEqual)),
    ("<=", 7, Infix::Comparison(ComparisonOperator::LessOrEqual)),
    (">=", 7, Infix::Comparison(ComparisonOperator::GreaterOrEqual)),
    ("<<", 8, Infix::Arithmetic(BinaryOperator::ShiftLeft)),
    (">>", 8, Infix::Arithmetic(BinaryOperator::ShiftRight)),
    ("|", 3, Infix::Arithmetic(BinaryOperator::Or)),
    ("^", 4, Infix::Arithmetic(BinaryOperator::Xor)),
    ("&", 5, Infix::Arithmetic(BinaryOperator::And)),
    ("<", 7, Infix::Comparison(ComparisonOperator::Less)),
    (">", 7, Infix::Comparison(ComparisonOperator::Greater)),
    ("@", 9, Infix::Repeat),
    ("+", 10, Infix::Arithmetic(BinaryOperator::Add)),
    ("-", 10, Infix::Arithmetic(BinaryOperator::Subtract)),
    ("*", 11, Infix::Arithmetic(BinaryOperator::Multiply)),
    ("/", 11, Infix::Arithmetic(BinaryOperator::Divide)),
    ("%", 11, Infix::Arithmetic(BinaryOperator::Remainder)),
];

const PREFIXES: [(&str, Prefix); 6] = [
    ("+", Prefix::Plus),
    ("-", Prefix::Minus),
    ("!", Prefix::Not),
    ("~", Prefix::Complement),
    ("*", Prefix::Dereference),
    ("&", Prefix::AddressOf),
];

/// Looks up a type by a name without `*` or qualifiers, such as `struct node`.
pub type TypeNames<'a> = &'a dyn Fn(&str) -> Option<Type>;

pub fn parse(text: &str, types: TypeNames<'_>) -> Parsed {
    let mut parser = Parser { text, types, at: 0, depth: 0, nodes: 0 };
    let node = parser.conditional()?;
    match parser.rest().chars().next() {
        None => Ok(node),
        Some('=') => Err(parser.unexpected("a recording cannot be changed; to compare, write ==")),
        Some(_) => Err(parser.unexpected("expected an operator or the end of the expression")),
    }
}

/// The two sides of `EXPR=VALUE`.
pub fn parse_assignment(text: &str, types: TypeNames<'_>) -> Result<[Node; 2], ExpressionError> {
    let mut parser = Parser { text, types, at: 0, depth: 0, nodes: 0 };
    let target = parser.conditional()?;
    if !parser.eat("=") {
        return Err(parser.unexpected("expected = and the new value, as in count=3"));
    }
    let value = parser.conditional()?;
    match parser.rest() {
        "" => Ok([target, value]),
        _ => Err(parser.unexpected("expected an operator or the end of the expression")),
    }
}

struct Parser<'a> {
    text: &'a str,
    types: TypeNames<'a>,
    at: usize,
    depth: usize,
    nodes: usize,
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn word_at(text: &str) -> &str {
    text.split(|c| !is_word_character(c)).next().unwrap_or_default()
}

impl<'a> Parser<'a> {
    /// What follows any white space, which is skipped.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        word_at(self.rest()) == word && self.eat(word)
    }

    fn expect(&mut self, symbol: &str) -> Result<(), ExpressionError> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("expected {symbol}"))) }
    }

    fn unexpected(&mut self, message: &str) -> ExpressionError {
        let rest = self.rest();
        let length = word_at(rest).len().max(rest.chars().next().map_or(0, char::len_utf8));
        ExpressionError::new(&(self.at..self.at + length), message)
    }

    fn node(&mut self, start: usize, syntax: Syntax) -> Parsed {
        let span = start..self.text[..self.at].trim_end().len().max(start);
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return Err(ExpressionError::new(&span, "the expression is too long"));
        }
        Ok(Node { syntax, span })
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == DEEPEST_NESTING {
            return Err(self.unexpected("the expression is nested too deeply"));
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    fn conditional(&mut self) -> Parsed {
        let condition = self.infix(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let if_true = self.nested(Self::conditional)?;
        self.expect(":")?;
        let if_false = self.nested(Self::conditional)?;
        self.node(condition.span.start, Syntax::Conditional([condition, if_true, if_false].into()))
    }

    fn infix(&mut self, binds_above: u8) -> Parsed {
        let mut left = self.prefix()?;
        while self.eat_word("as") {
            let ty = self.rust_type()?;
            left = self.node(left.span.start, Syntax::Cast(ty, left.into()))?;
        }
        loop {
            let rest = self.rest();
            let next = INFIXES.iter().find(|(symbol, ..)| rest.starts_with(symbol));
            let Some(&(symbol, precedence, operator)) =
                next.filter(|(_, precedence, _)| *precedence > binds_above)
            else {
                return Ok(left);
            };
            self.refuse_increment()?;
            self.at += symbol.len();
            let right = self.infix(precedence)?;
            left =
                self.node(left.span.start, Syntax::Infix(operator, left.into(), right.into()))?;
        }
    }

    fn refuse_increment(&mut self) -> Result<(), ExpressionError> {
        if ["++", "--"].iter().any(|symbol| self.rest().starts_with(symbol)) {
            return Err(ExpressionError::new(
                &(self.at..self.at + 2),
                "a recording cannot be changed",
            ));
        }
        Ok(())
    }

    fn prefix(&mut self) -> Parsed {
        self.refuse_increment()?;
        let start = self.at;
        let operator = if self.eat_word("sizeof") {
            if let Some(ty) = self.parenthesised_type(false) {
                return self.node(start, Syntax::SizeOfType(ty));
            }
            Prefix::SizeOf
        } else if let Some((_, operator)) = PREFIXES.iter().find(|(symbol, _)| self.eat(symbol)) {
            *operator
        } else if let Some(ty) = self.parenthesised_type(true) {
            let operand = self.nested(Self::prefix)?;
            return self.node(start, Syntax::Cast(ty, operand.into()));
        } else {
            return self.postfix();
        };
        let operand = self.nested(Self::prefix)?;
        self.node(start, Syntax::Prefix(operator, operand.into()))
    }

    /// The text inside the parentheses that come next, if it could be a type, and what follows.
    fn type_like(&mut self) -> Option<(&'a str, &'a str)> {
        let (inside, after) = self.rest().strip_prefix('(')?.split_once(')')?;
        let is_plausible = inside.chars().all(|c| is_word_character(c) || " :<>,*".contains(c))
            && inside.matches('<').count() == inside.matches('>').count()
            && inside.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '_' || c == ':');
        is_plausible.then_some((inside, after))
    }

    fn parenthesised_type(&mut self, needs_operand: bool) -> Option<Type> {
        let (inside, after) = self.type_like()?;
        let starts_operand = |c: char| is_word_character(c) || "($*&-+!~'\":".contains(c);
        if needs_operand && !after.trim_start().starts_with(starts_operand) {
            return None;
        }
        let (base, declarator) = inside.split_at(inside.rfind('>').map_or(0, |at| at + 1));
        let spaced = format!("{base}{}", declarator.replace('*', " * "));
        let mut words: Vec<_> = spaced.split_whitespace().collect();
        let is_template = !base.is_empty();
        while words.pop_if(|word| matches!(*word, "*" | "const" | "volatile")).is_some() {}
        words.retain(|word| is_template || !matches!(*word, "const" | "volatile"));
        let name = words.join(" ");
        let mut ty = (self.types)(name.trim_start_matches("const "))?;
        for _ in declarator.matches('*').take(DEEPEST_NESTING) {
            ty = ty.pointer();
        }
        self.at = self.text.len() - after.len();
        Some(ty)
    }

    fn rust_type(&mut self) -> Result<Type, ExpressionError> {
        let mut pointers = 0;
        while pointers < DEEPEST_NESTING && (self.eat("*const ") || self.eat("*mut ")) {
            pointers += 1;
        }
        let unknown = self.unexpected("expected the name of a type");
        let ty = (self.types)(self.path()).ok_or(unknown)?;
        Ok((0..pointers).fold(ty, |ty, _| ty.pointer()))
    }

    /// Words joined by `::`.
    fn path(&mut self) -> &'a str {
        let rest = self.rest();
        let mut length = word_at(rest).len();
        while let Some(word) =
            rest[length..].strip_prefix("::").map(word_at).filter(|word| !word.is_empty())
        {
            length += 2 + word.len();
        }
        self.at += length;
        &rest[..length]
    }

    fn postfix(&mut self) -> Parsed {
        let mut object = self.primary()?;
        let start = object.span.start;
        loop {
            let is_arrow = self.rest().starts_with("->");
            let syntax = if self.eat("[") {
                let index = self.nested(Self::conditional)?;
                self.expect("]")?;
                Syntax::Index(object.into(), index.into())
            } else if self.eat(".") || self.eat("->") {
                let name = word_at(self.rest()).to_owned();
                if name.is_empty() {
                    return Err(self.unexpected("expected the name of a field"));
                }
                let name_span = self.at..self.at + name.len();
                self.at = name_span.end;
                Syntax::Member { object: object.into(), name, name_span, is_arrow }
            } else if self.eat("(") {
                let mut arguments = Vec::new();
                while !self.eat(")") {
                    if !arguments.is_empty() && !self.eat(",") {
                        return Err(self.unexpected("expected , or )"));
                    }
                    arguments.push(self.nested(Self::conditional)?);
                }
                Syntax::Call(object.into(), arguments)
            } else {
                return Ok(object);
            };
            object = self.node(start, syntax)?;
        }
    }

    fn primary(&mut self) -> Parsed {
        let (rest, start) = (self.rest(), self.at);
        let within =
            |length: usize| move |message| ExpressionError::new(&(start..start + length), message);
        let starts_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let syntax = if rest.starts_with('(') {
            if let Some((inside, after)) = self.type_like()
                && (inside.trim_end().ends_with('*')
                    || after.trim_start().starts_with(is_word_character))
                && word_at(after.trim_start()) != "as"
            {
                let name = inside.trim_end_matches(['*', ' ']);
                let message = format!("there is no type named {}", name.trim_start());
                return Err(ExpressionError::new(&(start + 1..start + 1 + name.len()), message));
            }
            self.at += 1;
            let inner = self.nested(Self::conditional)?;
            self.expect(")")?;
            return Ok(Node { span: start..self.at, ..inner });
        } else if starts_number(rest) || rest.strip_prefix('.').is_some_and(starts_number) {
            let length = literal::number_length(rest);
            self.at += length;
            Syntax::Constant(literal::number(&rest[..length]).map_err(within(length))?.into())
        } else if rest.starts_with(['"', '\'']) {
            let (bytes, length) = literal::quoted(rest).map_err(within(rest.len()))?;
            self.at += length;
            if rest.starts_with('"') {
                Syntax::Text(bytes)
            } else if self.eat("::") {
                let file = Some(String::from_utf8_lossy(&bytes).into_owned());
                Syntax::Name { name: self.path().to_owned(), file }
            } else {
                Syntax::Constant(literal::character(&bytes).map_err(within(length))?.into())
            }
        } else if self.eat("$") {
            let name = word_at(&rest[1..]);
            self.at += name.len();
            Syntax::Special(name.to_owned())
        } else {
            match self.path() {
                "" => return Err(self.unexpected("expected a name, a number or (")),
                name => Syntax::Name { name: name.to_owned(), file: None },
            }
        };
        self.node(start, syntax)
    }
}
