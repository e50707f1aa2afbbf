//! The results of a SARIF 2.1 log.

use serde_json::{Deserializer, Value};

use super::Message;

/// The results of every log in the output, or `None` if it holds no log. A tool that is run once a
/// file prints several, and some print progress around them.
pub(crate) fn sarif(output: &str) -> Option<Vec<Message>> {
    let mut messages: Option<Vec<Message>> = None;
    let mut rest = output.trim_start_matches(['\u{feff}', ' ']);
    while !rest.is_empty() {
        let mut documents = Deserializer::from_str(rest).into_iter::<Value>();
        if rest.starts_with('{')
            && let Some(Ok(log)) = documents.next()
        {
            for run in log["runs"].as_array().into_iter().flatten() {
                let results = run["results"].as_array().into_iter().flatten();
                messages.get_or_insert_default().extend(results.filter_map(|r| message(run, r)));
            }
            rest = &rest[documents.byte_offset()..];
        } else {
            rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
        }
    }
    messages
}

fn message(run: &Value, result: &Value) -> Option<Message> {
    let is_problem = !matches!(result["kind"].as_str(), Some("pass" | "notApplicable"));
    let is_suppressed = result["suppressions"].as_array().is_some_and(|list| !list.is_empty());
    if !is_problem || is_suppressed {
        return None;
    }
    let place = &result["locations"][0]["physicalLocation"];
    let artifact = &place["artifactLocation"];
    let listed = || run["artifacts"][artifact["index"].as_u64()? as usize]["location"].get("uri");
    let uri = artifact.get("uri").or_else(listed)?.as_str()?;
    let rule = result["ruleId"].as_str().or(result["rule"]["id"].as_str());
    Some(Message {
        file: path_of(uri),
        line: place["region"]["startLine"].as_u64().unwrap_or(0).try_into().ok()?,
        text: result["message"]["text"].as_str().unwrap_or_default().replace('\n', " "),
        rule: rule.map(String::from),
        ..Message::default()
    })
}

fn path_of(uri: &str) -> String {
    let path = uri.strip_prefix("file://").or(uri.strip_prefix("file:")).unwrap_or(uri);
    let mut parts = path.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part.bytes().skip(2))),
            None => bytes.extend(format!("%{part}").bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_log_in_the_output_is_read() {
        let result = |artifact: Value, kind: &str| {
            let place = json!({"artifactLocation": artifact, "region": {"startLine": 4}});
            json!({"ruleId": "R1", "kind": kind, "message": {"text": "bad"},
                   "locations": [{"physicalLocation": place}]})
        };
        let first = json!({"runs": [{"results": [
            result(json!({"uri": "file:///src/a%20b.c"}), "fail"),
            result(json!({"uri": "fine.c"}), "pass")]}]});
        let second = json!({"runs": [{"artifacts": [{"location": {"uri": "c.c"}}],
            "results": [result(json!({"index": 0}), "fail")]}]});
        let found = sarif(&format!("Checking...\n{first:#}\n{second}")).unwrap();
        let found: Vec<String> = found.iter().map(Message::to_string).collect();
        assert_eq!(found, ["/src/a b.c:4: bad [R1]", "c.c:4: bad [R1]"]);
        assert_eq!(sarif("a.c:1: {not json}\n{\n"), None);
    }
}
