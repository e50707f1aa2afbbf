//! Source paths as text. The files may be long gone, so nothing here asks the file system.

/// Joins paths, each relative to the one before unless absolute, and removes `.` and `..`.
///
/// A compilation directory such as `./malloc` keeps its `./`. That is how distributions build
/// glibc, and it tells glibc's `./io/read.c` from a program's `io/read.c`.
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
    fn tails_are_whole_components() {
        assert!(has_tail("/a/src/x.c", &typed_tail("./src/x.c")));
        assert!(has_tail("/a/src/x.c", &typed_tail("/a/src/x.c")));
        assert!(!has_tail("/a/src/max.c", "x.c"));
    }
}
