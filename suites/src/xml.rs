//! Reads the XML reports of runners, which may stop short where a test crashed.

use std::collections::HashMap;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

pub struct Element {
    pub name: String,
    attributes: HashMap<String, String>,
}

/// An element that stands for a test, with the elements directly within it.
pub struct Case {
    pub element: Element,
    pub children: Vec<Element>,
}

impl Element {
    fn of(start: &BytesStart<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let attributes = start.attributes().flatten().map(|attribute| {
            let raw = text(&attribute.value);
            let value = quick_xml::escape::unescape(&raw).map(String::from).unwrap_or(raw);
            (text(attribute.key.as_ref()), value)
        });
        Self { name: text(start.name().as_ref()), attributes: attributes.collect() }
    }

    /// Empty if it has no such attribute.
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", String::as_str)
    }
}

impl Case {
    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| child.name == name)
    }
}

/// Each element called `name`, up to the end of the report or its first defect.
pub fn cases(report: &[u8], name: &str) -> Vec<Case> {
    let (mut reader, mut cases) = (Reader::from_reader(report), Vec::<Case>::new());
    // How far the reader is within the last case.
    let mut depth = 0_usize;
    loop {
        let (start, is_open) = match reader.read_event() {
            Ok(Event::Start(start)) => (start, true),
            Ok(Event::Empty(start)) => (start, false),
            Ok(Event::End(_)) => {
                depth = depth.saturating_sub(1);
                continue;
            }
            Ok(Event::Eof) | Err(_) => return cases,
            Ok(_) => continue,
        };
        match (depth, cases.last_mut()) {
            (0, _) if start.name().as_ref() != name.as_bytes() => continue,
            (0, _) => cases.push(Case { element: Element::of(&start), children: Vec::new() }),
            (1, Some(case)) => case.children.push(Element::of(&start)),
            _ => {}
        }
        depth += usize::from(is_open);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_stops_short_gives_the_cases_so_far() {
        let report =
            br#"<a><T name="x &lt; y"><b><c/></b><R ok="1"/></T><T name="z"/><T name="w"><b"#;
        let cases = cases(report, "T");
        let names = Vec::from_iter(cases.iter().map(|case| case.element.get("name")));
        assert_eq!(names, ["x < y", "z", "w"]);
        assert_eq!(cases[0].child("R").map(|it| it.get("ok")), Some("1"));
        assert!(cases[0].child("c").is_none() && cases[2].children.is_empty());
    }
}
