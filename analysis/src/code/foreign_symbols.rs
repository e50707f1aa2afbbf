//! Telling the toolchain's functions from the program's by name, for where no source path can.

/// Whether a demangled name belongs to a language's runtime or standard library.
pub fn is_toolchain_function(name: &str) -> bool {
    const NAMESPACES: &[&str] = &[
        "std::",
        "core::",
        "alloc::",
        "test::",
        "hashbrown::",
        "panic_unwind::",
        "gimli::",
        "addr2line::",
        "rustc_demangle::",
        "runtime.",
        "runtime/",
        "internal/",
        "sync.",
        "syscall.",
    ];
    const START_UP: &[&str] = &["frame_dummy", "register_tm_clones", "deregister_tm_clones"];
    // In `<Type as Trait>::method` the type decides, unless it is primitive or a parameter.
    let subject = name.trim_start_matches(['<', '&', '*', '[', '(']);
    let subject = ["mut ", "const ", "dyn "]
        .iter()
        .find_map(|word| subject.strip_prefix(word))
        .unwrap_or(subject);
    let subject = match subject.split_once(" as ") {
        Some((own_type, the_trait)) if !own_type.contains("::") => the_trait,
        _ => subject,
    };
    name.starts_with("__")
        || ["_start", "_init", "_fini"].contains(&name)
        || START_UP.contains(&name)
        || NAMESPACES.iter().any(|namespace| subject.starts_with(namespace))
}

/// Rust's hash tables are seeded at random. So how often they call a key's `eq` while probing, and
/// in what order they call its `hash` while growing, differs between any two runs.
pub fn calls_back_at_random(name: &str) -> bool {
    name.trim_start_matches('<').starts_with("hashbrown::raw::RawTable")
        && ["::find", "rehash", "::resize"].iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_implementation_belongs_to_whoever_owns_the_type() {
        assert!(is_toolchain_function("<alloc::vec::Vec<T> as core::ops::drop::Drop>::drop"));
        assert!(is_toolchain_function("<&mut T as core::fmt::Debug>::fmt"));
        assert!(!is_toolchain_function("<shop::Cart as core::fmt::Debug>::fmt"));
        assert!(!is_toolchain_function("<u32 as shop::Price>::cents"));
        assert!(!is_toolchain_function("standard_deviation"));
    }
}
