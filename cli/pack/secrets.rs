//! Which values are secret, and the bytes by which each is found.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::environment::Variable;

/// What a secret's bytes become.
const FILLER: u8 = b'x';
/// Shorter values occur by chance, in code and in data.
pub const SHORTEST_FINDABLE: usize = 8;

const TELLING_PARTS: [&str; 10] = [
    "TOKEN",
    "KEY",
    "SECRET",
    "PASSW",
    "PASSPHRASE",
    "CREDENTIAL",
    "COOKIE",
    "WEBHOOK",
    "BEARER",
    "AUTHORIZATION",
];
/// These are parts of too many harmless words to count unless they stand alone.
const TELLING_WORDS: [&str; 9] =
    ["PASS", "PWD", "AUTH", "PAT", "JWT", "DSN", "SALT", "CREDS", "PRIVATE"];
const HARMLESS_PARTS: [&str; 3] = ["KEYBOARD", "KEYMAP", "TOKENIZER"];
const HARMLESS_NAMES: [&str; 3] = ["PWD", "SSH_AUTH_SOCK", "GNOME_KEYRING_CONTROL"];

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let rest = HARMLESS_PARTS.iter().fold(name.clone(), |rest, part| rest.replace(part, "_"));
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    !HARMLESS_NAMES.contains(&&*name)
        && (TELLING_PARTS.iter().any(|part| rest.contains(part))
            || words.any(|word| TELLING_WORDS.contains(&word)))
}

/// The password in `scheme://user:password@host`.
fn password_in_url(value: &[u8]) -> Option<&[u8]> {
    let rest = &value[memmem::find(value, b"://")? + 3..];
    let authority = rest.split(|byte| b"/?# ".contains(byte)).next()?;
    let user = &authority[..memchr::memrchr(b'@', authority)?];
    Some(&user[memchr::memchr(b':', user)? + 1..])
}

/// One value, which several variables may have.
#[derive(Clone)]
pub struct Secret {
    pub names: BTreeSet<String>,
    /// The value, or if that is too short to find, the value with what surrounds it.
    pattern: Finder<'static>,
    value: Range<usize>,
}

impl Secret {
    pub fn is_short(&self) -> bool {
        self.value.len() < SHORTEST_FINDABLE
    }

    pub fn pattern_length(&self) -> usize {
        self.pattern.needle().len()
    }

    /// Each place in `bytes` that holds it.
    pub fn places<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        self.pattern.find_iter(bytes).map(|at| at + self.value.start..at + self.value.end)
    }
}

/// The secrets among `variables`. A value stays if any of its names is in `keep`.
pub fn choose(variables: &BTreeSet<Variable>, redact: &[String], keep: &[String]) -> Vec<Secret> {
    let mut secrets: BTreeMap<Vec<u8>, Secret> = BTreeMap::new();
    let mut add = |name: &str, before: &[u8], value: &[u8], after: &[u8]| {
        if value.iter().all(|&byte| byte == FILLER) {
            return;
        }
        let (before, after) =
            if value.len() < SHORTEST_FINDABLE { (before, after) } else { Default::default() };
        let secret = secrets.entry([before, value, after].concat()).or_insert_with_key(|pattern| {
            let (pattern, names) = (Finder::new(pattern).into_owned(), BTreeSet::new());
            Secret { names, pattern, value: before.len()..before.len() + value.len() }
        });
        secret.names.insert(name.into());
    };
    for Variable { name, value } in variables {
        let is_secret = looks_secret(name) || redact.contains(name);
        if is_secret {
            add(name, format!("{name}=").as_bytes(), value, b"\0");
        }
        if let Some(password) = password_in_url(value) {
            add(name, b":", password, b"@");
        }
    }
    let is_kept = |secret: &Secret| keep.iter().any(|name| secret.names.contains(name));
    secrets.into_values().filter(|secret| !is_kept(secret)).collect()
}

/// Overwrites every secret in `bytes`, and says whether there was any.
pub fn scrub(secrets: &[Secret], bytes: &mut [u8]) -> bool {
    // All are found first, because one may hold another.
    let places: Vec<_> = secrets.iter().flat_map(|secret| secret.places(bytes)).collect();
    places.iter().for_each(|place| overwrite(&mut bytes[place.clone()]));
    !places.is_empty()
}

pub fn overwrite(bytes: &mut [u8]) {
    bytes.fill(FILLER);
}

pub fn names<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Vec<String> {
    let names: BTreeSet<_> = secrets.into_iter().flat_map(|secret| &secret.names).collect();
    names.into_iter().cloned().collect()
}
