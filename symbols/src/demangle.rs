//! Function names: demangling them, and matching the abbreviated ones that people type.

use std::fmt::{self, Write};

const LONGEST_DEMANGLED: usize = 16 << 10;

/// The readable form of a Rust or C++ linkage name, without parameters or hashes.
pub fn demangle(name: &str) -> Option<String> {
    if is_rust_name(name) {
        let mut text = BoundedText::default();
        if let Ok(symbol) = rustc_demangle::try_demangle(name) {
            return write!(text, "{symbol:#}").ok().map(|()| text.0);
        }
    }
    if !name.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let mut text = BoundedText::default();
    cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

pub(crate) fn is_rust_name(linkage_name: &str) -> bool {
    linkage_name.starts_with("_R") || has_rust_hash(linkage_name)
}

/// Rust's older scheme is C++'s with a last component of `h` and 16 hex digits.
fn has_rust_hash(name: &str) -> bool {
    name.match_indices("17h").any(|(at, _)| {
        let hash = name.as_bytes().get(at + 3..at + 20);
        hash.is_some_and(|hash| hash[16] == b'E' && hash[..16].iter().all(u8::is_ascii_hexdigit))
    })
}

/// Back-references let a short name stand for an exponentially long one.
#[derive(Default)]
struct BoundedText(String);

impl Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_DEMANGLED {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

/// Splits at each `::` that is outside brackets. An operator's name ends the path.
pub(crate) fn components(name: &str) -> Vec<&str> {
    let bytes = name.as_bytes();
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, &byte) in bytes.iter().enumerate() {
        if at == start && is_operator(&name[at..]) {
            break;
        }
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if at > 0 && bytes[at - 1] == b'-' => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            b':' if depth == 0 && at >= start && bytes.get(at + 1) == Some(&b':') => {
                parts.push(&name[start..at]);
                start = at + 2;
            }
            _ => {}
        }
    }
    parts.push(&name[start..]);
    parts
}

fn is_operator(name: &str) -> bool {
    let rest = name.strip_prefix("operator");
    rest.is_some_and(|rest| rest.starts_with(|c: char| !c.is_alphanumeric() && c != '_'))
}

/// One component without its template arguments or ABI tag.
pub(crate) fn stem(component: &str) -> &str {
    match component.find(['<', '[']) {
        _ if is_operator(component) => operator_stem(component),
        Some(at) if at > 0 => &component[..at],
        _ => component,
    }
}

/// `operator==` for `operator==<int>`. After a sign such as `<`, a space comes before the arguments.
fn operator_stem(operator: &str) -> &str {
    let sign = &operator["operator".len()..];
    let rest = match sign.starts_with(['<', '>']) {
        true => sign.trim_start_matches(|it| it != ' '),
        false => sign.trim_start_matches(|it| "+-*/%^&|~!=,()[]".contains(it)),
    };
    match rest.len() < sign.len() && rest.trim_start().starts_with('<') {
        true => &operator[..operator.len() - rest.len()],
        false => operator,
    }
}

/// The stem of the last component: `push` for `Vec<T>::push::<U>`.
pub(crate) fn base_name(name: &str) -> &str {
    let parts = components(name);
    parts.iter().rfind(|part| !part.starts_with('<')).map_or(name, |part| stem(part))
}

/// Whether `query` is a tail of the path `name`. It may leave out template arguments and anonymous
/// namespaces, and call Rust's `<Type as Trait>::method` `Type::method`. A leading `::` anchors it.
pub fn name_matches(name: &str, query: &str) -> bool {
    if name == query {
        return true;
    }
    let (anchored, query) = query.strip_prefix("::").map_or((false, query), |rest| (true, rest));
    let path = plain_path(name);
    let wanted = components(query);
    let same = |(part, wanted): (&&str, &&str)| {
        let unspaced = |text: &str| text.replace(' ', "");
        stem(part) == *wanted || wanted.contains('<') && unspaced(part) == unspaced(wanted)
    };
    let fits = if anchored { wanted.len() == path.len() } else { wanted.len() <= path.len() };
    fits && path.iter().rev().zip(wanted.iter().rev()).all(same)
}

fn plain_path(name: &str) -> Vec<&str> {
    let mut path = Vec::new();
    for (index, part) in components(name).into_iter().enumerate() {
        let Some(inner) = part.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) else {
            if part != "(anonymous namespace)" {
                path.push(part);
            }
            continue;
        };
        if let Some(header) = inner.strip_prefix("impl ") {
            path = components(header.rsplit(" for ").next().unwrap_or(header));
        } else if index == 0 {
            path = components(inner.split(" as ").next().unwrap_or(inner));
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_without_noise() {
        assert_eq!(demangle("_ZN2ns5Shape4areaEi").unwrap(), "ns::Shape::area");
        assert_eq!(demangle("_ZN3app4main17h0123456789abcdefE").unwrap(), "app::main");
        assert_eq!(demangle("main"), None);
    }

    #[test]
    fn matches_what_people_type() {
        for (name, query) in [
            ("ns::Box<int>::get", "get"),
            ("ns::Box<int>::get", "Box::get"),
            ("ns::Box<a::b, int>::get", "Box<a::b,int>::get"),
            ("(anonymous namespace)::helper", "::helper"),
            ("ns::name[abi:cxx11]", "ns::name"),
            ("ns::Key::operator<", "Key::operator<"),
            ("ns::Key::operator< <int>", "Key::operator<"),
            ("ns::Key<char>::operator==<int>", "Key::operator=="),
            ("ns::Key::operator()<std::less<int> >", "operator()"),
            ("<app::Point as core::fmt::Debug>::fmt", "Point::fmt"),
            ("app::io::<impl app::Point>::read", "Point::read"),
            ("<app::Stack<u8>>::push::<u8>", "Stack::push"),
            ("app::handle::{{closure}}", "handle::{{closure}}"),
        ] {
            assert!(name_matches(name, query), "{name} {query}");
            assert_eq!(base_name(name), base_name(query));
        }
        for (name, query) in
            [("a::get", "::get"), ("a::forget", "get"), ("B<int>::f", "B<char>::f")]
        {
            assert!(!name_matches(name, query), "{name} {query}");
        }
    }
}
