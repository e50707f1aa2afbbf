//! Source paths as text. The files may be long gone, so nothing here asks the file system.

use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The byte that text such as `\xe9` at the start of a path's remainder stands for.
fn escaped_byte(rest: &[u8]) -> Option<u8> {
    let digits = rest.strip_prefix(b"\\x")?.get(..2)?;
    let digits = str::from_utf8(digits).ok().filter(|it| !it.starts_with('+'))?;
    u8::from_str_radix(digits, 16).ok()
}

/// Writes each byte that is not UTF-8 as `\xe9`, so that [`path_on_disk`] can restore it.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for (at, letter) in chunk.valid().char_indices() {
            match escaped_byte(&chunk.valid().as_bytes()[at..]) {
                Some(_) => text.push_str("\\x5c"),
                None => text.push(letter),
            }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

/// The name that the compiler opened for a path from a line table.
pub fn path_on_disk(path: &str) -> PathBuf {
    let (mut bytes, mut rest) = (Vec::new(), path.as_bytes());
    while let Some(&first) = rest.first() {
        let (byte, length) = escaped_byte(rest).map_or((first, 1), |byte| (byte, 4));
        bytes.push(byte);
        rest = &rest[length..];
    }
    OsString::from_vec(bytes).into()
}

/// Joins paths, each relative to the one before unless absolute, and removes `.` and `..`.
/// A compilation directory such as `./src` keeps its `./`.
pub fn join(parts: &[&str]) -> String {
    let parts = &parts[parts.iter().rposition(|part| part.starts_with('/')).unwrap_or(0)..];
    let first = parts.first().copied().unwrap_or_default();
    let root = match first {
        _ if first.starts_with('/') => "/",
        _ if first.starts_with("./") && first.len() > 2 => "./",
        _ => "",
    };
    let mut kept: Vec<&str> = Vec::new();
    for component in parts.iter().flat_map(|part| part.split('/')) {
        match component {
            "" | "." => {}
            ".." if kept.last().is_some_and(|&last| last != "..") => drop(kept.pop()),
            ".." if root == "/" => {}
            _ => kept.push(component),
        }
    }
    format!("{root}{}", kept.join("/"))
}

/// Whether `tail` is the whole of `path` or its last components.
pub fn has_tail(path: &str, tail: &str) -> bool {
    path.strip_suffix(tail).is_some_and(|head| head.is_empty() || head.ends_with('/'))
}

/// What a typed path such as `../src/./a.c` says about the end of a full one.
pub fn typed_tail(typed: &str) -> String {
    join(&[typed]).trim_start_matches("./").trim_start_matches("../").to_owned()
}

/// What follows the last `/`.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_and_normalises() {
        assert_eq!(join(&["/a/build", "../src", "./x.c"]), "/a/src/x.c");
        assert_eq!(join(&["/a", "/usr//include", "x.h"]), "/usr/include/x.h");
        assert_eq!(join(&["./csu", "../sysdeps", "start.S"]), "./sysdeps/start.S");
        assert_eq!(join(&[".", "io", "read.c"]), "io/read.c");
        assert_eq!(join(&["", "../..", "x.c"]), "../../x.c");
    }

    #[test]
    fn any_bytes_come_back_from_text() {
        assert_eq!(from_bytes(b"/caf\xe9/\xc3\xa9.c"), "/caf\\xe9/\u{e9}.c");
        for bytes in [&b"/caf\xe9/a.c"[..], b"a\\xe9", b"a\\x5c\\\xff", b"a\\x+1\\x"] {
            assert_eq!(path_on_disk(&from_bytes(bytes)).into_os_string().into_vec(), bytes);
        }
    }

    #[test]
    fn tails_are_whole_components() {
        assert!(has_tail("/a/src/x.c", &typed_tail("./src/x.c")));
        assert!(has_tail("/a/src/x.c", &typed_tail("/a/src/x.c")));
        assert!(!has_tail("/a/src/max.c", "x.c"));
    }
}
