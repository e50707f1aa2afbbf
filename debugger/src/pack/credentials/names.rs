//! The names of variables, keys, options and files that hold credentials.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    /// It names harmless things too, as `key` and `token` do.
    Possible,
    Sure,
}

const SURE_PARTS: [&str; 8] = [
    "PASSW",
    "PASSPHRASE",
    "SECRET",
    "CREDENTIAL",
    "AUTHORIZATION",
    "APIKEY",
    "PRIVATEKEY",
    "AUTHTOKEN",
];
/// These are sure at the end of a longer name, as in `DB_PASS`.
const PASSWORD_WORDS: [&str; 4] = ["PASS", "PWD", "PW", "PIN"];
const POSSIBLE_PARTS: [&str; 5] = ["TOKEN", "KEY", "COOKIE", "WEBHOOK", "BEARER"];
/// These are parts of too many harmless words to count unless they stand alone.
const POSSIBLE_WORDS: [&str; 10] =
    ["AUTH", "PAT", "JWT", "DSN", "SALT", "CREDS", "PRIVATE", "SK", "SIG", "SIGNATURE"];
const HARMLESS_PARTS: [&str; 6] =
    ["KEYBOARD", "KEYMAP", "KEYWORD", "KEYRING", "TOKENIZER", "SECRETARY"];
/// A name that ends in one of these says something about a credential, and does not hold it.
const DESCRIBING_WORDS: [&str; 20] = [
    "FILE",
    "PATH",
    "DIR",
    "SOCK",
    "NAME",
    "TYPE",
    "MODE",
    "METHOD",
    "LENGTH",
    "LEN",
    "SIZE",
    "COUNT",
    "TIMEOUT",
    "PROMPT",
    "HELPER",
    "FIELD",
    "ENABLED",
    "REQUIRED",
    "ERROR",
    "EXCEPTION",
];

/// In capitals. `dbPass`, `db-pass` and `DB_PASS` have the same words.
fn words(name: &[u8]) -> Vec<String> {
    let parts = name.split(|byte| !byte.is_ascii_alphabetic());
    let words = parts
        .flat_map(|part| part.chunk_by(|a, b| a.is_ascii_uppercase() || b.is_ascii_lowercase()));
    words.map(|word| String::from_utf8_lossy(word).to_ascii_uppercase()).collect()
}

/// `None` if the name does not suggest a credential.
pub fn certainty(name: &[u8]) -> Option<Certainty> {
    let words = words(name);
    let last = words.last()?.as_str();
    if matches!(name, b"PWD" | b"OLDPWD") || DESCRIBING_WORDS.contains(&last) {
        return None;
    }
    let joined = HARMLESS_PARTS.iter().fold(words.concat(), |rest, part| rest.replace(part, "_"));
    let has_part = |parts: &[&str]| parts.iter().any(|part| joined.contains(part));
    let has_word = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    if has_part(&SURE_PARTS) || words.len() > 1 && PASSWORD_WORDS.contains(&last) {
        return Some(Certainty::Sure);
    }
    (has_part(&POSSIBLE_PARTS) || has_word(&POSSIBLE_WORDS) || has_word(&PASSWORD_WORDS))
        .then_some(Certainty::Possible)
}

/// From the most secret to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    /// Every line is a credential.
    Key,
    /// Credentials among other settings.
    Settings,
    Code,
    Other,
}

const KEY_FILES: [&str; 8] = [
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".vault-token",
    ".vault_pass",
    ".xauthority",
    "shadow",
    "gshadow",
];
const KEY_ENDINGS: [&str; 12] = [
    "key", "p12", "pfx", "p8", "jks", "keystore", "keytab", "kdbx", "ppk", "token", "secret",
    "password",
];
/// With no ending, or with `.txt`.
const KEY_WORDS: [&str; 7] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWORDS", "PASSPHRASE", "KEY", "APIKEY"];
const KEY_FOLDERS: [&str; 2] = ["/run/secrets/", ".gnupg/private-keys"];
const SETTINGS_FILES: [&str; 15] = [
    ".envrc",
    ".netrc",
    "_netrc",
    ".authinfo",
    ".npmrc",
    ".pypirc",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".dockercfg",
    "kubeconfig",
    ".kube/config",
    ".docker/config.json",
    "gh/hosts.yml",
    ".tfvars",
];
const CODE_ENDINGS: [&str; 26] = [
    "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "i", "s", "rs", "go", "py", "pyc", "js", "mjs",
    "ts", "java", "kt", "cs", "rb", "pl", "pm", "lua", "php", "swift", "zig",
];

const BACKUP_ENDINGS: [&str; 5] = [".bak", ".old", ".orig", ".backup", "~"];

pub fn file_kind(path: &str) -> FileKind {
    let path = path.to_ascii_lowercase();
    let path = BACKUP_ENDINGS.iter().find_map(|it| path.strip_suffix(it)).unwrap_or(&path);
    let name = path.rsplit('/').next().unwrap_or_default();
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_named_key = matches!(ending, "" | "txt")
        && words(stem.as_bytes()).last().is_some_and(|word| KEY_WORDS.contains(&word.as_str()));
    if CODE_ENDINGS.contains(&ending) {
        FileKind::Code
    } else if matches!(ending, "pub" | "crt") {
        FileKind::Other
    } else if SETTINGS_FILES.iter().any(|known| path.ends_with(known))
        || ending == "env"
        || name.starts_with(".env.")
        || matches!(stem.trim_start_matches('.'), "credentials" | "secrets")
        || matches!(ending, "credentials" | "secrets")
    {
        FileKind::Settings
    } else if KEY_FILES.contains(&name)
        || KEY_ENDINGS.contains(&ending)
        || is_named_key
        || ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "krb5cc_"]
            .iter()
            .any(|it| name.starts_with(it))
        || KEY_FOLDERS.iter().any(|folder| path.contains(folder))
    {
        FileKind::Key
    } else {
        FileKind::Other
    }
}

pub fn is_credential_file(path: &str) -> bool {
    matches!(file_kind(path), FileKind::Key | FileKind::Settings)
}
