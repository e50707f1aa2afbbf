//! The results of a SARIF 2.1 log. Section numbers are those of the OASIS specification.

use std::path::{Path, PathBuf};

use serde_json::{Deserializer, Value};

use super::ToolMessage;

/// Base URIs rest on each other, and in a faulty log may go round in a circle.
const MOST_BASES: usize = 16;

#[derive(Default)]
pub(crate) struct SarifReport {
    /// Each file is relative to the project, if it is in there.
    pub warnings: Vec<ToolMessage>,
    /// What the tool said, if it says that it failed.
    pub failure: Option<String>,
}

/// The folder that the tool ran in, and the contents of a file there.
pub(crate) struct Project<'p> {
    pub root: &'p Path,
    pub read: &'p dyn Fn(&str) -> Option<Vec<u8>>,
}

/// Every log in the output, or `None` if it holds no log. A tool that is run once a file prints
/// several, and some print progress around them.
pub(crate) fn sarif(output: &str, project: &Project<'_>) -> Option<SarifReport> {
    let mut report: Option<SarifReport> = None;
    let mut rest = output;
    while !rest.is_empty() {
        rest = rest.trim_start_matches(['\u{feff}', ' ', '\t']);
        let mut documents = Deserializer::from_str(rest).into_iter::<Value>();
        if rest.starts_with('{')
            && let Some(Ok(log)) = documents.next()
        {
            if let Some(runs) = log.get("runs") {
                let report = report.get_or_insert_default();
                report.failure = report.failure.take().or_else(|| failure(runs));
                for run in each(runs) {
                    let problems = each(&run["results"]).filter(|result| is_problem(result));
                    report.warnings.extend(problems.filter_map(|it| warning(run, it, project)));
                }
            }
            rest = &rest[documents.byte_offset()..];
        } else {
            rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
        }
    }
    report
}

fn each(array: &Value) -> impl Iterator<Item = &Value> + Clone {
    array.as_array().into_iter().flatten()
}

/// An index of -1 means that there is none.
fn element<'v>(array: &'v Value, index: &Value) -> Option<&'v Value> {
    array.get(usize::try_from(index.as_u64()?).ok()?)
}

/// No list of runs or of results is not the same as an empty one (3.13.4, 3.14.23).
fn failure(runs: &Value) -> Option<String> {
    let invocations = each(runs).flat_map(|run| each(&run["invocations"]));
    let has_failed = !runs.is_array()
        || each(runs).any(|run| !run["results"].is_array())
        || invocations.clone().any(|it| it["executionSuccessful"] == false);
    let lists = ["toolExecutionNotifications", "toolConfigurationNotifications"];
    let notices = invocations.flat_map(|it| lists.into_iter().flat_map(|list| each(&it[list])));
    let mut errors = notices.filter(|notice| notice["level"] == "error");
    let said = errors.find_map(|notice| text(&notice["message"], &[]));
    has_failed.then(|| said.unwrap_or("its SARIF log says that it did not finish".into()))
}

/// A result that may be a problem (3.27.9), that this run found (3.27.24), and whose suppression
/// nobody has agreed to (3.35.3).
fn is_problem(result: &Value) -> bool {
    let is_doubtful = match result["kind"].as_str() {
        Some(kind) => ["fail", "open", "review"].contains(&kind),
        None => result["level"] != "none",
    };
    let holds = |it: &Value| !matches!(it["status"].as_str(), Some("rejected" | "underReview"));
    is_doubtful && result["baselineState"] != "absent" && !each(&result["suppressions"]).any(holds)
}

fn warning(run: &Value, result: &Value, project: &Project<'_>) -> Option<ToolMessage> {
    let mut places = each(&result["locations"]).filter_map(|it| it.get("physicalLocation"));
    let place = places.find(|place| place.get("artifactLocation").is_some());
    let artifact = place.map_or(&result["analysisTarget"], |place| &place["artifactLocation"]);
    let file = path_of(run, artifact, project.root)?;
    let component = component_of(run, &result["rule"]["toolComponent"]);
    let id = result["ruleId"].as_str().or(result["rule"]["id"].as_str());
    let rule = rule_of(component, result, id).unwrap_or(&Value::Null);
    let strings = [&rule["messageStrings"], &component["globalMessageStrings"]];
    let message = &result["message"];
    let otherwise = || rule["shortDescription"]["text"].as_str().or(message["id"].as_str());
    Some(ToolMessage {
        line: place.and_then(|place| line_of(&place["region"], &file, project)).unwrap_or(0),
        text: text(message, &strings).unwrap_or_else(|| otherwise().unwrap_or_default().into()),
        rule: id.or(rule["id"].as_str()).map(String::from),
        file,
        ..ToolMessage::default()
    })
}

/// The driver, or the extension that defines a rule (3.54.2).
fn component_of<'v>(run: &'v Value, reference: &Value) -> &'v Value {
    let (driver, extensions) = (&run["tool"]["driver"], &run["tool"]["extensions"]);
    let by = |key| each(extensions).find(|it| it[key].is_string() && it[key] == reference[key]);
    element(extensions, &reference["index"]).or(by("guid")).or(by("name")).unwrap_or(driver)
}

/// A result's id may be its rule's with one more component (3.27.5).
fn rule_of<'v>(component: &'v Value, result: &Value, id: Option<&str>) -> Option<&'v Value> {
    let (rules, reference) = (&component["rules"], &result["rule"]);
    let by = |key: &str, wanted: Option<&str>| {
        wanted.and_then(|wanted| each(rules).find(|rule| rule[key] == wanted))
    };
    (element(rules, &result["ruleIndex"]).or(element(rules, &reference["index"])))
        .or_else(|| by("guid", reference["guid"].as_str()))
        .or_else(|| by("id", id))
        .or_else(|| by("id", Some(id?.rsplit_once('/')?.0)))
}

/// A message's own text or that of its id (3.11.7), with its arguments (3.11.5), on one line.
fn text(message: &Value, strings: &[&Value]) -> Option<String> {
    let by_id = || strings.iter().find_map(|table| table[message["id"].as_str()?]["text"].as_str());
    let mut rest = message["text"].as_str().or_else(by_id)?;
    let mut text = String::new();
    while let Some(at) = rest.find(['{', '}']) {
        text += &rest[..at];
        rest = &rest[at..];
        let argument = rest.strip_prefix('{').and_then(|inside| {
            let digits = inside.find(|c: char| !c.is_ascii_digit())?;
            let argument =
                message["arguments"][inside[..digits].parse::<usize>().ok()?].as_str()?;
            Some((argument, inside[digits..].strip_prefix('}')?))
        });
        let is_doubled = rest.starts_with("{{") || rest.starts_with("}}");
        let (piece, after) = argument.unwrap_or((&rest[..1], &rest[1 + usize::from(is_doubled)..]));
        text += piece;
        rest = after;
    }
    Some(Vec::from_iter(without_links(&(text + rest)).lines()).join(" "))
}

/// `[here](2)` is a link to one of the result's other locations (3.11.6). `f[i](2)` is code.
fn without_links(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("](") {
        let target = after.split_once(')').filter(|(id, _)| id.parse::<u32>().is_ok());
        let mut openings = before.rmatch_indices('[').map(|(at, _)| at);
        let opening = openings.find(|&at| !before[..at].ends_with('\\'));
        let is_link = |&at: &usize| !before[..at].ends_with(|c: char| c.is_alphanumeric());
        match opening.filter(is_link).zip(target) {
            Some((at, (_, after))) => {
                plain += &before[..at];
                plain += &before[at + 1..].replace("\\[", "[").replace("\\]", "]");
                rest = after;
            }
            None => {
                plain.extend([before, "]("]);
                rest = after;
            }
        }
    }
    plain + rest
}

/// A region may give only an offset, in characters or in bytes (3.30).
fn line_of(region: &Value, file: &str, project: &Project<'_>) -> Option<u32> {
    if let Some(line) = region["startLine"].as_u64() {
        return line.try_into().ok();
    }
    let offset = |key: &str| usize::try_from(region[key].as_u64()?).ok();
    let endings = if let Some(offset) = offset("charOffset") {
        let text = String::from_utf8_lossy(&(project.read)(file)?).into_owned();
        text.trim_start_matches('\u{feff}').chars().take(offset).filter(|&c| c == '\n').count()
    } else {
        let offset = offset("byteOffset")?;
        (project.read)(file)?.iter().take(offset).filter(|&&byte| byte == b'\n').count()
    };
    (endings + 1).try_into().ok()
}

/// Follows an artifact's index and its base URIs (3.4). Where a base leads out of the project, as
/// it does in a log that was made elsewhere, the project is taken to be that base.
fn path_of(run: &Value, artifact: &Value, root: &Path) -> Option<String> {
    let listed = || Some(&element(&run["artifacts"], &artifact["index"])?["location"]);
    let mut location = if artifact["uri"].is_string() { artifact } else { listed()? };
    let mut path = decoded(location["uri"].as_str()?);
    for _ in 0..MOST_BASES {
        let base = location["uriBaseId"].as_str().map(|id| &run["originalUriBaseIds"][id]);
        let Some((base, uri)) = base.and_then(|base| Some((base, base["uri"].as_str()?))) else {
            break;
        };
        let whole = without_dots(&decoded(uri).join(&path));
        if whole.is_absolute() && !whole.starts_with(root) {
            break;
        }
        (path, location) = (whole, base);
    }
    let path = without_dots(&path);
    Some(path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned())
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components().map(|part| part.as_os_str()).filter(|&part| part != ".") {
        match plain.file_name() {
            Some(_) if part == ".." => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

fn decoded(uri: &str) -> PathBuf {
    let path = match uri.strip_prefix("file://") {
        Some(host_and_path) => host_and_path.strip_prefix("localhost").unwrap_or(host_and_path),
        None => uri.strip_prefix("file:").unwrap_or(uri),
    };
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(output: &str) -> Option<SarifReport> {
        let read = |_: &str| Some("caf\u{e9}\nb\nc\n".into());
        sarif(output, &Project { root: Path::new("/my project"), read: &read })
    }

    fn lines(report: Option<SarifReport>) -> Vec<String> {
        report.unwrap().warnings.iter().map(ToolMessage::to_string).collect()
    }

    fn at(artifact: Value, region: Value) -> Value {
        json!({"locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}]})
    }

    /// A run with one result, which says `bad` at a.c:4 unless its `fields` say otherwise.
    fn log(mut run: Value, fields: &Value) -> String {
        let mut result = at(json!({"uri": "a.c"}), json!({"startLine": 4}));
        result["message"] = json!({"text": "bad"});
        result.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        run["results"] = json!([result]);
        json!({"version": "2.1.0", "runs": [run]}).to_string()
    }

    #[test]
    fn every_log_in_the_output_is_read() {
        let [first, second] = ["R1", "R2"].map(|id| log(json!({}), &json!({"ruleId": id})));
        let found = lines(read(&format!("Checking...\r\n\u{feff}{first}\r\n  {second}")));
        assert_eq!(found, ["a.c:4: bad [R1]", "a.c:4: bad [R2]"]);
        assert!(read("a.c:1: {not json}\n{\n{}").is_none());
    }

    #[test]
    fn only_live_problems_count() {
        let suppressed = |statuses: &[Option<&str>]| {
            let one = |status: &Option<&str>| json!({"kind": "external", "status": status});
            json!({"suppressions": Vec::from_iter(statuses.iter().map(one))})
        };
        for (fields, counts) in [
            (suppressed(&[]), true),
            (suppressed(&[Some("rejected")]), true),
            (suppressed(&[Some("underReview"), Some("rejected")]), true),
            (suppressed(&[Some("rejected"), Some("accepted")]), false),
            (suppressed(&[None]), false),
            (json!({"baselineState": "absent"}), false),
            (json!({"baselineState": "unchanged"}), true),
            (json!({"kind": "fail", "level": "note"}), true),
            (json!({"kind": "open", "level": "none"}), true),
            (json!({"kind": "review"}), true),
            (json!({"kind": "informational"}), false),
            (json!({"kind": "notApplicable"}), false),
            (json!({"kind": "pass"}), false),
            (json!({"level": "none"}), false),
        ] {
            assert_eq!(
                lines(read(&log(json!({}), &fields))).len(),
                usize::from(counts),
                "{fields}"
            );
        }
    }

    #[test]
    fn messages_are_looked_up_and_filled_in() {
        let rule =
            |id, text| json!({"id": id, "guid": text, "messageStrings": {"m": {"text": text}}});
        let run = json!({"tool": {
            "driver": {"rules": [rule("A", "first"), rule("B", "{1} {{{0}}}")],
                       "globalMessageStrings": {"g": {"text": "global {0}"}}},
            "extensions": [{"name": "more", "rules": [rule("X", "extra")]}]}});
        let message = json!({"id": "m", "arguments": ["{1}", "y"]});
        let extension = |reference| json!({"index": 0, "toolComponent": reference});
        for (fields, expected) in [
            (json!({"ruleId": "B", "ruleIndex": -1, "message": message}), "y {{1}} [B]"),
            (json!({"ruleId": "A/sub", "message": message}), "first [A/sub]"),
            (json!({"ruleIndex": 1, "message": message}), "y {{1}} [B]"),
            (json!({"rule": {"guid": "first"}, "message": message}), "first [A]"),
            (json!({"rule": extension(json!({"index": 0})), "message": message}), "extra [X]"),
            (json!({"rule": extension(json!({"name": "more"})), "message": message}), "extra [X]"),
            (json!({"message": {"id": "g", "arguments": ["x"]}}), "global x"),
            (json!({"message": {"text": "{0}\r\n{ } {7}", "arguments": ["x"]}}), "x { } {7}"),
            (json!({"message": {"text": "see [v\\[0\\]](1), f[i](2)"}}), "see v[0], f[i](2)"),
        ] {
            assert_eq!(lines(read(&log(run.clone(), &fields))), [format!("a.c:4: {expected}")]);
        }
    }

    #[test]
    fn places_are_followed_through_indexes_and_bases() {
        let run = json!({
            "artifacts": [{"location": {"uri": "c.c", "uriBaseId": "SRC"}}],
            "originalUriBaseIds": {
                "TOP": {"uri": "file:///my%20project/"},
                "SRC": {"uri": "src/", "uriBaseId": "TOP"},
                "OLD": {"uri": "file:///elsewhere/"},
                "LIB": {"uri": "lib/", "uriBaseId": "OLD"},
                "LOOP": {"uri": "./", "uriBaseId": "LOOP"}}});
        let (fourth, plain) = (json!({"startLine": 4}), json!({"uri": "a.c"}));
        for (artifact, region, expected) in [
            (json!({"uri": "file://localhost/my%20project/a%20b.c"}), &fourth, "a b.c:4"),
            (json!({"uri": "file:///usr/include/a.h"}), &fourth, "/usr/include/a.h:4"),
            (json!({"index": 0}), &fourth, "src/c.c:4"),
            (json!({"uri": "../d.c", "uriBaseId": "SRC"}), &fourth, "d.c:4"),
            (json!({"uri": "e.c", "uriBaseId": "LIB"}), &fourth, "lib/e.c:4"),
            (json!({"uri": "e.c", "uriBaseId": "LOOP"}), &fourth, "e.c:4"),
            (plain.clone(), &json!({"charOffset": 5}), "a.c:2"),
            (plain.clone(), &json!({"byteOffset": 5}), "a.c:1"),
        ] {
            let found = lines(read(&log(run.clone(), &at(artifact, region.clone()))));
            assert_eq!(found, [format!("{expected}: bad")]);
        }
    }

    #[test]
    fn a_tool_that_failed_has_not_found_the_code_clean() {
        let failure = |runs: Value| read(&json!({"runs": runs}).to_string()).unwrap().failure;
        let notices = json!([{"level": "error", "message": {"text": "no licence"}}]);
        let invocation =
            json!({"executionSuccessful": false, "toolExecutionNotifications": notices});
        assert_eq!(
            failure(json!([{"results": [], "invocations": [invocation]}])).unwrap(),
            "no licence"
        );
        assert!(failure(json!([{}])).is_some() && failure(Value::Null).is_some());
        assert!(failure(json!([{"results": []}])).is_none() && failure(json!([])).is_none());
    }
}
