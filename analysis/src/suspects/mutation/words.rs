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
                "the branch here is {} taken",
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
        let literals = Vec::from_iter(
            (0..self.tokens.len()).filter(|&it| value_of(self.tokens[it].text) == Some(old)),
        );
        let sign_before = |index: &usize| {
            let sign = self.tokens.get(index.checked_sub(1)?)?.text;
            (Some(sign.trim_end_matches('=')) == operator).then_some((*index, sign))
        };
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
            (None, [], _) => phrase(format!("the constant {old} here is {new}")),
            (None, [index, ..], _) => Wording {
                condition: format!("one {}", replaced(*index, "").condition),
                is_edit: true,
            },
        }
    }

    fn has(&self, text: &str) -> bool {
        self.tokens.iter().any(|token| token.text == text)
    }

    fn operator(&self, old: &str, new: &str) -> Wording {
        let forms = |sign: &str| [sign.to_owned(), format!("{sign}="), format!("{sign}{sign}")];
        let (olds, news) = (forms(old), forms(new));
        let usable = if ["+", "-"].contains(&old) { 3 } else { 2 };
        let found = self.tokens.iter().filter_map(|token| {
            Some((token, olds[..usable].iter().position(|it| it == token.text)?))
        });
        let found = Vec::from_iter(found);
        let at_column = found.iter().find(|(token, _)| token.column == self.column);
        match (&found[..], at_column) {
            ([], _) if old == "/" && self.has("%") && new == "%" => edit("%", "/"),
            ([], _) => phrase(format!("the machine's `{old}` here is `{new}`")),
            ([(token, form)], _) => edit(token.text, &news[*form]),
            (_, Some((token, form))) => {
                let condition =
                    format!("the `{}` in column {} is `{}`", token.text, token.column, news[*form]);
                Wording { condition, is_edit: true }
            }
            ([(token, form), ..], None) => Wording {
                condition: format!("one {}", edit(token.text, &news[*form]).condition),
                is_edit: true,
            },
        }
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
                match only(operators().filter(|it| it.text == token.text)) {
                    Some(_) => edit(token.text, new),
                    None => Wording {
                        condition: format!(
                            "the `{}` in column {} is `{new}`",
                            token.text, token.column
                        ),
                        is_edit: true,
                    },
                }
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
            Self::SwappedArguments { callee, numbers: [first, second] } => {
                phrase(format!("arguments {first} and {second} of {} change places", call(callee)))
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
        ] {
            assert_eq!(change.describe(line, 0).condition, words, "{line}");
        }
    }
}
