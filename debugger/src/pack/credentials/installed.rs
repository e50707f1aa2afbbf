//! The credentials in installed files. Libraries are full of examples, and an interpreter needs every
//! byte of them. So only a value counts that no one would have made up.

use super::names::{self, Certainty};
use super::rules::{self, Context, Finding};

const SIGNS_OF_EXAMPLES: [&str; 10] =
    ["example", "sample", "dummy", "fake", "test", "passw", "secret", "12345", "abcde", "xxxx"];

pub fn find(text: &[u8]) -> Vec<Finding> {
    let mut found = rules::find(text, Context::Prose);
    found.retain(|finding| {
        let value = &text[finding.range.clone()];
        match finding.kind {
            rules::PRIVATE_KEY => true,
            _ if is_example(value) || is_documentation(text, finding) => false,
            rules::TOKEN => has_random_part(value),
            // In compiled code, a name stands beside its value only within a text that documents it.
            rules::NAMED if text.contains(&0) => false,
            _ => is_sure(finding, value),
        }
    });
    found
}

fn is_example(value: &[u8]) -> bool {
    let value = String::from_utf8_lossy(value).to_ascii_lowercase();
    SIGNS_OF_EXAMPLES.iter().any(|sign| value.contains(sign))
}

/// Whether it is in a comment that documents code, or in a Python docstring.
fn is_documentation(text: &[u8], finding: &Finding) -> bool {
    let before = &text[..finding.range.start];
    let line = text[memchr::memrchr(b'\n', before).map_or(0, |at| at + 1)..].trim_ascii_start();
    [&b"* "[..], b"///", b"//!", b">>> ", b"... "].iter().any(|start| line.starts_with(start))
        || finding.kind == rules::NAMED
            && memchr::memmem::find_iter(before, b"\"\"\"").count() % 2 == 1
}

/// The long names in a header can look like tokens, but are made of short parts.
fn has_random_part(token: &[u8]) -> bool {
    let mut parts = token.split(|byte| !byte.is_ascii_alphanumeric());
    parts.any(|part| part.len() >= 20 || part.len() >= 16 && rules::is_irregular(part))
}

fn is_sure(finding: &Finding, value: &[u8]) -> bool {
    match &finding.key {
        // Libraries carry public keys.
        Some(key) if names::certainty(key.as_bytes()) != Some(Certainty::Sure) => {
            key.to_ascii_lowercase().ends_with("token") && rules::is_random(value)
        }
        _ => {
            rules::is_irregular(value)
                && rules::runs_in(value) * 5 >= value.len() * 2
                && value.iter().all(|it| it.is_ascii_graphic() && !b"()[]{}<>\\.,:".contains(it))
        }
    }
}
