//! Says what a change does to its source line. The machine code does not say which part of the line
//! it stands for, so a token is quoted only if the line and the column leave no other choice.

use std::sync::LazyLock;

use regex::Regex;

use super::Change;
use super::relation::{Relation, Test};

/// It follows "the run passes if". It holds text from the trace, which is not yet safe to print.
#[derive(Clone, Debug, PartialEq)]
pub struct Wording {
    pub condition: String,
    /// It replaces tokens that are on the line, so it is an edit that can be made as it stands.
    pub is_edit: bool,
}

fn edit(old: &str, new: &str) -> Wording {
    Wording { condition: format!("`{old}` here is `{new}`"), is_edit: true }
}

fn edit_in_column(Token { text, column }: &Token<'_>, new: &str) -> Wording {
    Wording { condition: format!("the `{text}` in column {column} is `{new}`"), is_edit: true }
}

/// For a token that the line has several of.
fn edit_of_one(edit: Wording) -> Wording {
    Wording { condition: format!("one {}", edit.condition), ..edit }
}

/// Arithmetic operators that bind equally tightly have the same number.
fn precedence(operator: &str) -> Option<usize> {
    let levels: [&[&str]; 6] =
        [&["*", "/", "%"], &["+", "-"], &["<<", ">>"], &["&"], &["^"], &["|"]];
    levels.iter().position(|level| level.contains(&operator))
}

fn phrase(condition: impl Into<String>) -> Wording {
    Wording { condition: condition.into(), is_edit: false }
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    /// From 1, in bytes.
    column: usize,
}

struct Line<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    column: usize,
}

static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let literals = r#""(?:\\.|[^"\\])*"|//.*|/\*.*?(?:\*/|$)|'(?:\\.\w*|[^'\\])'|\w+"#;
    Regex::new(&format!(r"{literals}|->|=>|::|<<=?|>>=?|&&|\|\||\+\+|--|[-+*/%&|^<>=!]=|\S")).ok()
});

/// The number that a literal stands for.
fn value_of(token: &str) -> Option<i64> {
    if let Some(character) = token.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')) {
        let escapes = [(r"\0", 0), (r"\t", 9), (r"\n", 10), (r"\r", 13), (r"\'", 39), (r"\\", 92)];
        let escaped = escapes.iter().find(|it| it.0 == character).map(|it| it.1);
        return escaped.or_else(|| Some(u32::from(character.parse::<char>().ok()?).into()));
    }
    let text = token.replace('_', "").to_lowercase();
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0b", digits)) => (digits, 2),
        _ => (&text[..], 10),
    };
    let end = digits.find(|it: char| !it.is_digit(radix)).unwrap_or(digits.len());
    let is_literal = token.starts_with(|it: char| it.is_ascii_digit());
    i64::from_str_radix(&digits[..end], radix).ok().filter(|_| is_literal)
}

/// A number in the style of a literal.
fn written_like(token: &str, value: i64) -> String {
    match u8::try_from(value) {
        Ok(byte) if token.starts_with('\'') => format!("'{}'", byte.escape_ascii()),
        _ if token.to_lowercase().starts_with("0x") && value >= 0 => format!("{value:#x}"),
        _ => value.to_string(),
    }
}

fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

fn is_separator(token: &Token<'_>) -> bool {
    ["&&", "||", "?", ";"].contains(&token.text)
}

impl<'a> Line<'a> {
    fn new(text: &'a str, column: u16) -> Self {
        let found = TOKEN.iter().flat_map(|pattern| pattern.find_iter(text));
        let tokens = found.map(|it| Token { text: it.as_str(), column: it.start() + 1 });
        let tokens = tokens.filter(|it| !it.text.starts_with("//") && !it.text.starts_with("/*"));
        Self { text, tokens: tokens.collect(), column: column.into() }
    }

    /// The indexes of the tokens between two of `&&`, `||`, `?` and `;` that the column is in. gcc
    /// gives a term the column of the operator before it.
    fn term(&self) -> std::ops::Range<usize> {
        let separators =
            || (0..self.tokens.len()).filter(|&index| is_separator(&self.tokens[index]));
        if self.column == 0 {
            let only_one = separators().all(|index| index + 1 == self.tokens.len());
            return 0..if only_one { self.tokens.len() } else { 0 };
        }
        let start = separators().rfind(|&index| self.tokens[index].column <= self.column);
        let end = separators().find(|&index| self.tokens[index].column > self.column);
        start.map_or(0, |index| index + 1)..end.unwrap_or(self.tokens.len())
    }

    /// The index of the term's comparison, if it has just one of that kind.
    fn comparison(&self, is_order: bool) -> Option<(usize, Relation)> {
        let is_tight = |index: &usize, text| {
            let Token { text: own, column } = self.tokens[*index];
            own == text && !self.text[..column - 1].ends_with(' ')
        };
        let has_brackets =
            self.term().skip_while(|it| !is_tight(it, "<")).any(|it| is_tight(&it, ">"));
        let operators =
            self.term().filter(|it| !(has_brackets && (is_tight(it, "<") || is_tight(it, ">"))));
        let relations = operators
            .filter_map(|index| Some((index, Relation::of_symbol(self.tokens[index].text)?)));
        only(relations).filter(|(_, relation)| relation.is_order() == is_order)
    }

    /// The index of the token that a machine's test stands for, the test as it is written there, and
    /// whether the machine has its opposite.
    fn source_of(&self, test: Test) -> Option<(usize, Test, bool)> {
        let (index, written) = self.comparison(test.relation.is_order())?;
        let literal = |index: usize| value_of(self.tokens.get(index)?.text);
        if test.constant.is_some()
            && index.checked_sub(1).and_then(literal).is_some()
            && literal(index + 1).is_none()
        {
            return None;
        }
        let stands_alone = self
            .tokens
            .get(index + 2)
            .is_none_or(|it| is_separator(it) || [")", "{", ","].contains(&it.text));
        let right = literal(index + 1).filter(|_| stands_alone);
        [false, true].into_iter().find_map(|is_opposite| {
            let test = if is_opposite { test.negated() } else { test };
            let mirrored = Test { relation: test.relation.mirrored(), ..test };
            let mut forms = test.spellings().chain(test.constant.is_none().then_some(mirrored));
            let found = forms.find(|it| it.relation == written)?;
            let agrees = right.zip(found.constant).is_none_or(|(written, used)| written == used);
            agrees.then_some((index, found, is_opposite))
        })
    }

    fn changed_comparison(&self, old: Test, new: Test) -> Wording {
        let Some((index, written, is_opposite)) = self.source_of(old) else {
            return match (old.constant, new.constant) {
                _ if new == old.negated() => phrase("the condition here is reversed"),
                (Some(old), Some(new)) if old != new => {
                    phrase(format!("the {old} that is compared with here is {new}"))
                }
                _ if new.relation == old.relation.with_other_boundary() => {
                    phrase("the comparison here has the other result for equal values")
                }
                _ => phrase(format!(
                    "the machine's `{}` in the comparison here is `{}`",
                    old.relation.symbol(),
                    new.relation.symbol()
                )),
            };
        };
        let [old, mut new] = [old, new].map(|test| if is_opposite { test.negated() } else { test });
        let symbol = written.relation.symbol();
        if old.constant.is_none() && !old.relation.is_order() && new.relation.is_order() {
            // Nothing tells in which order the machine has the operands of an equality.
            let (one, other) = (new.relation.symbol(), new.relation.mirrored().symbol());
            return phrase(format!("`{symbol}` here is the right one of `{one}` and `{other}`"));
        } else if old.constant.is_none() && old.relation != written.relation {
            new.relation = new.relation.mirrored();
        }
        if let Some(same_constant) = new.spellings().find(|it| it.constant == written.constant) {
            return edit(symbol, same_constant.relation.symbol());
        }
        let new = new.spellings().find(|it| it.relation == written.relation).unwrap_or(new);
        let [before, after] = [written, new].map(|test| test.constant.unwrap_or(0));
        match self.tokens.get(index + 1).filter(|it| value_of(it.text) == Some(before)) {
            Some(Token { text, .. }) => edit(
                &format!("{symbol} {text}"),
                &format!("{} {}", new.relation.symbol(), written_like(text, after)),
            ),
            None => phrase(format!(
                "the test `{symbol} {before}` here is `{} {after}`",
                new.relation.symbol()
            )),
        }
    }

    fn forced(&self, test: Option<Test>, is_taken: bool) -> Wording {
        match test.and_then(|test| self.source_of(test)) {
            Some((index, _, is_opposite)) => {
                let symbol = self.tokens[index].text;
                phrase(format!(
                    "the test with `{symbol}` here is always {}",
                    is_taken != is_opposite
                ))
            }
            None => phrase(format!(
                "the machine's jump here is {} taken",
                if is_taken { "always" } else { "never" }
            )),
        }
    }

    fn constant(&self, old: i64, new: i64, operator: Option<&str>) -> Wording {
        // `x - 1` may be compiled as the sum of `x` and -1.
        let (old, new, operator) = match operator {
            Some("+") if old < 0 => (-old, -new, Some("-")),
            _ => (old, new, operator),
        };
        let sign_at = |index: usize| {
            let sign = self.tokens.get(index)?.text;
            (Some(sign.trim_end_matches('=')) == operator).then_some(sign)
        };
        let sign_before = |index: &usize| Some((*index, sign_at(index.checked_sub(1)?)?));
        // A literal that is not beside the operator may equal a constant of the compiler's by chance.
        let (literals, strays): (Vec<_>, Vec<_>) = (0..self.tokens.len())
            .filter(|&it| value_of(self.tokens[it].text) == Some(old))
            .partition(|it| {
                operator.is_none() || sign_before(it).is_some() || sign_at(it + 1).is_some()
            });
        let replaced = |index: usize, sign: &str| {
            let text = self.tokens[index].text;
            edit(
                format!("{sign} {text}").trim_start(),
                format!("{sign} {}", written_like(text, new)).trim_start(),
            )
        };
        let truths = ["false", "true"];
        let truth = |value: i64| truths.get(usize::try_from(value).ok()?);
        match (
            only(literals.iter().filter_map(sign_before)),
            &literals[..],
            truth(old).zip(truth(new)),
        ) {
            (Some((index, sign)), ..) => replaced(index, sign),
            (None, [index], _) => replaced(*index, ""),
            (None, [], Some((old, new))) if self.has(old) => edit(old, new),
            (None, [], _) => match operator.filter(|_| !strays.is_empty()) {
                Some(sign) => {
                    phrase(format!("the machine's `{sign} {old}` here is `{sign} {new}`"))
                }
                None => phrase(format!("the constant {old} here is {new}")),
            },
            (None, [index, ..], _) => edit_of_one(replaced(*index, "")),
        }
    }

    fn has(&self, text: &str) -> bool {
        self.tokens.iter().any(|token| token.text == text)
    }

    fn operator(&self, old: &str, new: &str) -> Wording {
        // One instruction gives both a quotient and a remainder.
        let pairs = [(old, new)].into_iter().chain((new == "%").then_some((new, old)));
        let forms = Vec::from_iter(pairs.flat_map(|(old, new)| {
            let step = (precedence(old) == precedence("+")).then(|| (old.repeat(2), new.repeat(2)));
            [(old.into(), new.into()), (format!("{old}="), format!("{new}="))]
                .into_iter()
                .chain(step)
        }));
        let found = Vec::from_iter(self.tokens.iter().enumerate().filter_map(|(index, token)| {
            Some((index, token, &forms.iter().find(|it| it.0 == token.text)?.1))
        }));
        let at_column = found.iter().find(|it| it.1.column == self.column);
        let (index, mut wording) = match (&found[..], at_column) {
            ([(index, token, new)], _) => (*index, edit(token.text, new)),
            (_, Some((index, token, new))) => (*index, edit_in_column(token, new)),
            ([(index, token, new), rest @ ..], None) if rest.iter().all(|it| it.2 == *new) => {
                (*index, edit_of_one(edit(token.text, new)))
            }
            ([_, ..], None) if new == "%" => {
                return phrase("a `/` here is `%`, or the reverse");
            }
            _ => return phrase(format!("the machine's `{old}` here is `{new}`")),
        };
        let text_at = |index: usize| self.tokens.get(index).map_or("", |it| it.text);
        let is_by_integer = text_at(index) == "++"
            || value_of(text_at(index + 1)).is_some() && text_at(index + 2) != ".";
        let operators = self.tokens.iter().filter(|it| precedence(it.text).is_some()).count();
        if ["+", "*"].contains(&old) && ["-", "/"].contains(&new) && !is_by_integer {
            // The compiler may have put the operands of a sum or a product in either order.
            wording.condition += ", with its operands in one order or the other";
        } else if precedence(old) != precedence(new) && text_at(index) == old && operators > 1 {
            wording.condition += ", with brackets that keep its operands";
        }
        wording
    }

    /// Whether the line has a whole condition of two terms, so that no brackets can be needed.
    fn has_two_terms(&self) -> bool {
        let count =
            |texts: &[&str]| self.tokens.iter().filter(|it| texts.contains(&it.text)).count();
        count(&["&&", "||"]) == 1
            && count(&["("]) == count(&[")"])
            && self.tokens.first().is_some_and(|it| !is_separator(it))
            && self.tokens.last().is_some_and(|it| ["{", ";", ")"].contains(&it.text))
    }

    fn logic(&self) -> Wording {
        let operators = || self.tokens.iter().filter(|it| ["&&", "||"].contains(&it.text));
        let after = self
            .tokens
            .get(self.term().end)
            .filter(|it| self.column > 0 && ["&&", "||"].contains(&it.text));
        match after.or(only(operators()).filter(|_| self.column == 0)) {
            Some(token) => {
                let new = if token.text == "&&" { "||" } else { "&&" };
                let mut wording = match only(operators().filter(|it| it.text == token.text)) {
                    Some(_) => edit(token.text, new),
                    None => edit_in_column(token, new),
                };
                if !self.has_two_terms() {
                    wording.condition += ", with brackets around the terms beside it";
                }
                wording
            }
            None => phrase(
                "the test here is joined to the next by `||` in place of `&&`, or the reverse",
            ),
        }
    }
}

impl Change {
    /// `text` is the whole source line, or empty if the trace lacks it.
    pub fn describe(&self, text: &str, column: u16) -> Wording {
        let line = Line::new(text, column);
        let call = |callee: &Option<String>| {
            let name =
                callee.as_deref().and_then(|it| it.split(['(', '<']).next()?.rsplit("::").next());
            name.filter(|it| line.has(it))
                .map_or("a call here".into(), |it| format!("the call of `{it}` here"))
        };
        match self {
            Self::Comparison { old, new } => line.changed_comparison(*old, *new),
            Self::StepOfDivision => phrase("the division or remainder here gives another result"),
            Self::Negation => phrase("the condition here is reversed"),
            Self::Forced { test, is_taken } => line.forced(*test, *is_taken),
            Self::Logic => line.logic(),
            Self::Constant { old, new, operator } => line.constant(*old, *new, *operator),
            Self::Operator { old, new: "" } => phrase(format!("the `{old}` here is left out")),
            Self::Operator { old, new } => line.operator(old, new),
            Self::SkippedStore { variable: Some(name) } => {
                phrase(format!("`{name}` is not assigned here"))
            }
            Self::SkippedStore { variable: None } => phrase("a store to memory here is left out"),
            Self::SkippedCall { callee, result: None } => {
                phrase(format!("{} is left out", call(callee)))
            }
            Self::SkippedCall { callee, result: Some(result) } => {
                phrase(format!("{} is replaced by {result}", call(callee)))
            }
            Self::OtherVariable { old: Some(old), new } => {
                Wording { is_edit: line.has(old), ..edit(old, new) }
            }
            Self::OtherVariable { old: None, new } => {
                phrase(format!("`{new}` is used in place of a value here"))
            }
            Self::OtherField { distance } => {
                let side = if *distance > 0 { "after" } else { "before" };
                phrase(format!(
                    "the field or element {} bytes {side} the one here is used",
                    distance.abs()
                ))
            }
            Self::Adjusted { variable, amount, is_stored } => {
                let (sign, more) = if *amount > 0 { ('+', "more") } else { ('-', "less") };
                phrase(match (variable, is_stored) {
                    (Some(name), false) => {
                        format!("`{name}` here is `{name} {sign} {}`", amount.abs())
                    }
                    (Some(name), true) => format!("`{name}` is given {} {more} here", amount.abs()),
                    (None, false) => {
                        format!("a value that is read here is {} {more}", amount.abs())
                    }
                    (None, true) => {
                        format!("the value that is stored here is {} {more}", amount.abs())
                    }
                })
            }
            Self::SwappedArguments { callee } => {
                phrase(format!("two arguments of {} change places", call(callee)))
            }
            Self::Flip(position) => phrase(format!("this branch goes the other way at {position}")),
            Self::Value { name, value, position } => {
                phrase(format!("`{name}` is {value}, as in a passing run, at {position}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test(symbol: &str, constant: Option<i64>) -> Test {
        Test { relation: Relation::of_symbol(symbol).unwrap(), constant }
    }

    #[test]
    fn a_comparison_is_told_as_the_source_has_it() {
        let (nine, ten) = (Some(9), Some(10));
        for (line, column, old, new, words) in [
            ("if (a > b)", 4, test("<=", None), test("<", None), "`>` here is `>=`"),
            ("if (a > b)", 4, test(">=", None), test(">", None), "`>` here is `>=`"),
            ("if (a > b)", 4, test("<", None), test("<=", None), "`>` here is `>=`"),
            ("if (x < 10)", 4, test(">", nine), test(">", ten), "`<` here is `<=`"),
            ("if (x < 10)", 4, test(">", nine), test(">=", nine), "`< 10` here is `< 9`"),
            (
                "if (x < MAX)",
                4,
                test(">", nine),
                test(">", Some(19)),
                "the test `< 10` here is `< 20`",
            ),
            (
                "if (c == 'a')",
                4,
                test("!=", Some(97)),
                test("!=", Some(98)),
                "`== 'a'` here is `== 'b'`",
            ),
            ("if (p && n != 0)", 7, test("==", Some(0)), test("!=", Some(0)), "`!=` here is `==`"),
            (
                "if (p && n != 0)",
                4,
                test("==", Some(0)),
                test("!=", Some(0)),
                "the condition here is reversed",
            ),
            ("if f::<u8>(a) < b {", 4, test("<", None), test("<=", None), "`<` here is `<=`"),
            (
                "if (x < 20)",
                4,
                test(">", nine),
                test(">", ten),
                "the 9 that is compared with here is 10",
            ),
        ] {
            assert_eq!(
                Change::Comparison { old, new }.describe(line, column).condition,
                words,
                "{line}"
            );
        }
    }

    #[test]
    fn a_token_is_quoted_only_if_it_is_there() {
        let constant = |old, new, operator| Change::Constant { old, new, operator };
        for (line, change, words) in [
            ("b = (q + 12) / 12; /* 12 */", constant(12, 11, Some("+")), "`+ 12` here is `+ 11`"),
            ("n = m - 1;", constant(-1, -2, Some("+")), "`- 1` here is `- 2`"),
            ("x &= 0x0f;", constant(15, 31, Some("&")), "`&= 0x0f` here is `&= 0x1f`"),
            ("n = LIMIT;", constant(7, 8, None), "the constant 7 here is 8"),
            ("i++;", Change::Operator { old: "+", new: "-" }, "`++` here is `--`"),
            (
                "p->n = \"+\";",
                Change::Operator { old: "+", new: "-" },
                "the machine's `+` here is `-`",
            ),
            ("if (a && b)", Change::Logic, "`&&` here is `||`"),
            ("n = 3 * b;", constant(3, 4, Some("*")), "`3` here is `4`"),
            ("n = a % 4 + 3 * b;", constant(3, 7, Some("&")), "the machine's `& 3` here is `& 7`"),
        ] {
            assert_eq!(change.describe(line, 0).condition, words, "{line}");
        }
    }

    #[test]
    fn an_edit_says_what_the_machine_code_leaves_open() {
        let operator = |old, new| Change::Operator { old, new };
        for (line, column, change, words) in [
            ("n = a + 1;", 0, operator("+", "-"), "`+` here is `-`"),
            ("n = a - b;", 0, operator("-", "+"), "`-` here is `+`"),
            (
                "n = a + b;",
                0,
                operator("+", "-"),
                "`+` here is `-`, with its operands in one order or the other",
            ),
            (
                "n = a - b * c;",
                0,
                operator("*", "+"),
                "`*` here is `+`, with brackets that keep its operands",
            ),
            ("n = a % b;", 0, operator("/", "%"), "`%` here is `/`"),
            ("n = a % b + a / 2;", 7, operator("/", "%"), "the `%` in column 7 is `/`"),
            ("n = a % b + a / 2;", 0, operator("/", "%"), "a `/` here is `%`, or the reverse"),
            (
                "if (a && b && c)",
                4,
                Change::Logic,
                "the `&&` in column 7 is `||`, with brackets around the terms beside it",
            ),
            (
                "if (a && f(b)",
                4,
                Change::Logic,
                "`&&` here is `||`, with brackets around the terms beside it",
            ),
        ] {
            assert_eq!(change.describe(line, column).condition, words, "{line}");
        }
    }
}
