//! The report of `ttd test --sarif`: a result at each failed assertion, and at each of its suspects.

use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ttd_debugger::documents::Location;
use ttd_debugger::documents::diff::Confidence;
use ttd_debugger::documents::test::TestReport;

use super::report::{groups, message_lines, names};

const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const RULES: [(&str, &str); 3] = [
    ("failed-test", "A test failed at this line"),
    ("suspect", "This line may be why a test failed"),
    ("finding", "A test's failure depends on a heap error or a race at this line"),
];

/// Code hosts want a path from the top of the repository.
fn physical_location(location: &Location, top: &Path) -> Option<Value> {
    let (file, line) = (location.file.as_ref()?.raw(), location.line.filter(|&line| line > 0)?);
    let mut path = PathBuf::new();
    for part in std::path::absolute(file).ok()?.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            _ => path.push(part),
        }
    }
    let encoded =
        |path: &Path| utf8_percent_encode(&path.to_string_lossy(), ESCAPED_IN_PATH).to_string();
    let uri = path.strip_prefix(top).map_or_else(|_| format!("file://{}", encoded(&path)), encoded);
    Some(
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}),
    )
}

/// In a message, brackets would begin a link and braces a placeholder.
fn plain(text: &str) -> String {
    let safe = ttd_text::printable_page(text, &[]);
    safe.replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}

pub fn log(report: &TestReport, hide_credentials: &dyn Fn(&str) -> String) -> Value {
    let here = std::env::current_dir().unwrap_or_default();
    let top = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let result = |rule: usize, level: &str, location: &Location, text: String| {
        let (message, locations) =
            (plain(&hide_credentials(&text)), [physical_location(location, top)?]);
        Some(
            json!({"ruleId": RULES[rule].0, "level": level, "message": {"text": message}, "locations": locations}),
        )
    };
    let mut results = Vec::new();
    for group in groups(report).0 {
        let (cause, tests) = (&group[0].cause, names(group.iter(), |name| name));
        for finding in crate::check::leading(&cause.findings).0 {
            let text = format!("{} behind the failure of {tests}: {}", finding.kind, finding.text);
            results.extend(
                finding.events.first().and_then(|it| result(2, "error", &it.location, text)),
            );
        }
        for (index, suspect) in cause.suspects[..cause.main_suspects].iter().enumerate() {
            let level = match (index, cause.confidence) {
                (0, Confidence::High) => "error",
                (0, Confidence::Medium) => "warning",
                _ => "note",
            };
            let why = suspect
                .fix
                .as_ref()
                .or(suspect.reasons.first())
                .map(|it| format!(": {it}"))
                .unwrap_or_default();
            let text = format!(
                "Suspect {} ({:.2}) for the failure of {tests}{why}",
                index + 1,
                suspect.score
            );
            results.extend(result(1, level, &suspect.statement.location, text));
        }
        for test in group {
            let text = format!("{}: {}", test.name, message_lines(test).join("\n"));
            results.extend(result(0, "error", &test.failure.location, text));
        }
    }
    let rules = RULES.map(|(id, text)| json!({"id": id, "shortDescription": {"text": text}}));
    let driver = json!({"name": "ttd", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    })
}
