//! The errors of a failed build, each with its kind, from the wording of gcc, clang and rustc.

use super::{Severity, ToolMessage, plain};

const LINK: &[&str] = &["undefined reference", "undefined symbol", "multiple definition"];

/// The first row with a phrase that the message holds gives its kind.
const KINDS: &[(&str, &[&str])] = &[
    ("missing file", &["No such file", "file not found"]),
    ("arguments", &["too few arg", "too many arg", "no matching function", " supplied"]),
    (
        "undeclared name",
        &[
            "undeclared",
            "not declared",
            "not been declared",
            "unknown type",
            "does not name a type",
            "implicit declaration",
            "no member",
            "not a member",
            "cannot find",
            "unresolved",
            "failed to resolve",
            "no method named",
            "no field",
        ],
    ),
    ("redefinition", &["redefinition", "redeclar", "defined multiple times", "duplicate"]),
    ("ownership", &["borrow", "moved", "cannot move", "live long enough", "lifetime", "immutable"]),
    ("syntax", &["expected", "stray", "terminat", "delimiter", "unknown start of token"]),
    (
        "type",
        &["type", "conver", "operand", "trait bound", "lvalue", "subscripted", "not a function"],
    ),
];

pub(crate) fn build_errors(output: &str) -> Vec<(String, ToolMessage)> {
    let located = plain(output).into_iter().filter(|(severity, _)| *severity == Severity::Error);
    let mut errors: Vec<_> = located.map(|(_, message)| (kind(&message).into(), message)).collect();
    for line in output.lines() {
        let Some(start) = LINK.iter().find_map(|phrase| line.find(phrase)) else { continue };
        let error =
            ("link".into(), ToolMessage { text: line[start..].into(), ..ToolMessage::default() });
        if !errors.contains(&error) {
            errors.push(error);
        }
    }
    errors
}

/// A test's own report can look like a compiler's, but it gives no column.
pub(crate) fn has_compiler_error(output: &str) -> bool {
    output.lines().any(|line| {
        let place = line.split_once(": error: ").or(line.split_once(": fatal error: "));
        let numbers =
            |place: &str| place.rsplit(':').take_while(|n| n.parse::<u32>().is_ok()).count();
        place.is_some_and(|(place, _)| numbers(place) == 2 || place == "collect2")
            || line.contains("error: linker command failed")
    })
}

fn kind(message: &ToolMessage) -> &'static str {
    let holds = |phrases: &[&str]| phrases.iter().any(|phrase| message.text.contains(phrase));
    match KINDS.iter().find(|(_, phrases)| holds(phrases)) {
        _ if message.rule.as_ref().is_some_and(|rule| rule.starts_with("-Werror")) => "warning",
        Some((kind, _)) => kind,
        None => "other",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_sorted_into_kinds() {
        let output = "a.c:1:10: fatal error: b.h: No such file or directory\n\
            a.c:4:3: error: expected ';' before 'return'\n\
            a.c:5:3: warning: unused variable 'n' [-Wunused-variable]\n\
            a.c:6:3: error: 'x' undeclared (first use in this function)\n\
            a.c:7:3: error: unused variable 'm' [-Werror=unused-variable]\n\
            error[E0308]: mismatched types\n --> src/main.rs:3:9\n\
            error[E0382]: use of moved value: `v`\n --> src/main.rs:4:9\n\
            /usr/bin/ld: a.c:(.text+0x9): undefined reference to `f'\n\
            /usr/bin/ld: a.c:(.text+0x19): undefined reference to `f'\n\
            collect2: error: ld returned 1 exit status\n";
        let kinds: Vec<String> = build_errors(output).into_iter().map(|error| error.0).collect();
        let expected =
            ["missing file", "syntax", "undeclared name", "warning", "type", "ownership", "link"];
        assert_eq!(kinds, expected);
        assert!(has_compiler_error(output));
        assert!(!has_compiler_error("test.c:6: error: the sum is 4, expected 3"));
    }
}
