//! Finds what looks like a credential in a text: by its own form, or by the name that it is given.

use std::ops::Range;
use std::sync::LazyLock;

use leakguard::{Kind, Redactor};
use regex::bytes::{Regex, RegexBuilder};

use super::names::{self, Certainty};
use crate::pack::filler::{is_end, is_filled};

/// What a text is. The more of it is prose or code, the more a value must look like a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    /// A file that is meant for credentials, such as `.env`.
    CredentialFile,
    /// An argument, or the value of a variable.
    Value,
    Data,
    /// Output, a path or a report.
    Prose,
    Code,
}

pub struct Finding {
    pub range: Range<usize>,
    /// With its article: "a private key".
    pub kind: &'static str,
    /// The name that the text gives it.
    pub key: Option<String>,
}

pub const NAMED: &str = "a value with a secret's name";
const LONGEST_NAME: usize = 64;
const LONGEST_VALUE: usize = 8 << 10;
const PLACEHOLDERS: [&str; 23] = [
    "true", "false", "yes", "no", "on", "off", "none", "null", "nil", "0", "1", "auto", "default",
    "required", "optional", "str", "string", "password", "passwd", "pass", "pwd", "secret",
    "token",
];
const FILE_ENDINGS: [&str; 6] = [".pem", ".key", ".crt", ".json", ".txt", ".gpg"];
const SCHEMES: [&str; 5] = ["basic ", "bearer ", "token ", "digest ", "negotiate "];

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// Whether a value stands for a credential, or for the lack of one.
pub fn is_placeholder(value: &[u8]) -> bool {
    let is_reference = match value {
        [b'$', b'{' | b'(', ..] | [b'{', .., b'}'] | [b'<', .., b'>'] | [b'%', b'(', ..] => true,
        [b'$', rest @ ..] => {
            let name = rest.split(|byte| b"/:.".contains(byte)).next().unwrap_or_default();
            let is_all = |test: fn(&u8) -> bool| name.iter().all(|it| test(it) || *it == b'_');
            name.len() > 1 && (is_all(u8::is_ascii_uppercase) || is_all(u8::is_ascii_lowercase))
        }
        [b'%', b's' | b'd' | b'v', rest @ ..] => matches!(rest, b"" | b"\\n"),
        _ => false,
    };
    is_reference
        || FILE_ENDINGS.iter().any(|ending| value.ends_with(ending.as_bytes()))
        || is_filled(value)
        || value.iter().all(|byte| b"*.-{}[]|>".contains(byte))
        || PLACEHOLDERS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(value))
}

/// Whether a value is unlike a word, a number or a name in a program.
pub fn is_irregular(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    value.len() >= 8
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !value.contains(&b' ')
}

/// Whether capitals, small letters and digits alternate as they do by chance, and not as in a name.
pub fn is_random(value: &[u8]) -> bool {
    let kind = |byte: &u8| (byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let changes = value.chunk_by(|a, b| kind(a) == kind(b)).count();
    value.len() >= 20
        && is_irregular(value)
        && value.iter().any(u8::is_ascii_uppercase)
        && value.iter().any(u8::is_ascii_lowercase)
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(byte))
        && changes * 100 >= value.len() * 45
}

/// Whether a value with a name of this certainty is a credential.
pub fn counts(certainty: Certainty, context: Context, value: &[u8], is_quoted: bool) -> bool {
    match (certainty, context) {
        (_, Context::Code) => is_quoted && is_irregular(value),
        (Certainty::Sure, Context::Prose) => is_quoted || is_irregular(value),
        (Certainty::Possible, Context::Prose) => is_irregular(value),
        (Certainty::Sure, _) => true,
        (Certainty::Possible, Context::CredentialFile) => value.len() >= 6,
        (Certainty::Possible, _) => {
            let is_long = value.len() >= 16 && !value.iter().any(|byte| b" /.".contains(byte));
            is_irregular(value) || is_long
        }
    }
}

pub fn find(text: &[u8], context: Context) -> Vec<Finding> {
    let mut found = Vec::new();
    named_values(text, context, &mut found);
    let mut add = |range, kind| found.push(Finding { range, kind, key: None });
    passwords_of_users(text, context, &mut add);
    values_after_words(text, context, &mut add);
    private_keys(text, &mut add);
    tokens(text, &mut add);
    found.retain(|finding| !is_placeholder(&text[finding.range.clone()]));
    found
}

type Add<'a> = &'a mut dyn FnMut(Range<usize>, &'static str);

/// `name=value`, `"name": "value"`, `Name: value` and `<name>value</name>`.
fn named_values(text: &[u8], context: Context, found: &mut Vec<Finding>) {
    let mut taken = 0;
    for at in memchr::memchr3_iter(b'=', b':', b'>', text) {
        let Some(name) = name_before(text, at).filter(|_| at >= taken) else { continue };
        let certainty = names::certainty(name);
        if certainty.is_none() && context != Context::CredentialFile {
            continue;
        }
        let Some((range, is_quoted)) = value_after(text, at, context) else { continue };
        let value = &text[range.clone()];
        let (is_credential, kind) = match certainty {
            Some(certainty) => (counts(certainty, context, value, is_quoted), NAMED),
            None => {
                let is_place = value.starts_with(b"/") || value.windows(3).any(|it| it == b"://");
                let is_long = is_irregular(value) || value.len() >= 16;
                (is_long && !is_place, "a value in a file of credentials")
            }
        };
        if is_credential {
            taken = range.end;
            found.push(Finding { range, kind, key: Some(String::from_utf8_lossy(name).into()) });
        }
    }
}

fn name_before(text: &[u8], sign: usize) -> Option<&[u8]> {
    let before = &text[sign.saturating_sub(2 * LONGEST_NAME)..sign];
    let end = before.iter().rposition(|byte| !b" \t\"'\\]".contains(byte))? + 1;
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let start = end - before[..end].iter().rev().take_while(is_name).take(LONGEST_NAME).count();
    let opens_tag = before[..start].ends_with(b"<");
    // The user's name in a URL is not the name of its password.
    let is_user = before[..start].ends_with(b"://");
    (end - start >= 2 && !is_user && (text[sign] != b'>' || opens_tag)).then(|| &before[start..end])
}

/// With whether it is in quotes.
fn value_after(text: &[u8], sign: usize, context: Context) -> Option<(Range<usize>, bool)> {
    let rest = &text[sign + 1..text.len().min(sign + LONGEST_VALUE)];
    let skipped = match (text[sign], rest.first()?) {
        (b':', b':') => return None,
        (b':' | b'=', b'=') | (b'=', b'>') => 1,
        _ => 0,
    };
    let mut start =
        skipped + rest[skipped..].iter().take_while(|byte| b" \t".contains(byte)).count();
    start += usize::from(rest[start..].starts_with(b"\\\""));
    let quote = rest.get(start).copied().filter(|byte| b"\"'".contains(byte));
    start += usize::from(quote.is_some());
    let has = |scheme: &&&str| {
        rest[start..]
            .get(..scheme.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    start += SCHEMES.iter().find(has).map_or(0, |scheme| scheme.len());
    let ends: &[u8] = match (quote, context) {
        (Some(b'"'), _) => b"\r\"",
        (Some(_), _) => b"\r'",
        _ if text[sign] == b'>' => b"\r<",
        (None, Context::CredentialFile) => b"\r",
        (None, Context::Value) => b"\r \t&\"'",
        (None, _) => b"\r \t&\"'`,;",
    };
    let length = rest[start..].iter().take_while(|&&it| !is_end(it) && !ends.contains(&it)).count();
    let value = rest[start..start + length].trim_ascii_end();
    let value = value.strip_suffix(b"\\").unwrap_or(value);
    let is_code = quote.is_none()
        && matches!(context, Context::Data | Context::Prose)
        && is_expression(value, &rest[start + length..]);
    let start = sign + 1 + start;
    (!is_code).then_some((start..start + value.len(), quote.is_some()))
}

/// Whether a bare value is a piece of a program, such as a call, a field or a type. Sources also come
/// through pipes, and in files of any name.
fn is_expression(value: &[u8], after: &[u8]) -> bool {
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.:".contains(byte);
    let (name, rest) = value.split_at(value.iter().take_while(is_name).count());
    let is_field = [&b"self."[..], b"this."].iter().any(|start| name.starts_with(start));
    is_field
        || !is_irregular(name) && matches!(rest.first(), Some(b'(' | b'<' | b'['))
        || value.ends_with(b"(")
        || value.ends_with(b")")
        || after.starts_with(b" = ")
}

/// `user:password@host`, and a token in place of both.
fn passwords_of_users(text: &[u8], context: Context, add: Add<'_>) {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"://(?:[^\s\x00/:"'<>]*:([^\s\x00"'<>]{1,256}?)|([\w.~%+=-]{20,}))@[\w\[(/.:-]*(?:[^\w@.:-]|$)"#,
        )
    });
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([\w.+-]+):([^\s\x00:@/"'<>`]{4,256})@([\w\[(]+)"#));
    if memchr::memchr(b'@', text).is_none() {
        return;
    }
    for found in URL.captures_iter(text).filter_map(|parts| parts.get(1).or(parts.get(2))) {
        let after_digits = found.as_bytes().iter().find(|byte| !byte.is_ascii_digit());
        // In `host:8080/a@b`, it is a port.
        if after_digits != Some(&b'/') {
            add(found.range(), "a password in a URL");
        }
    }
    for parts in BARE.captures_iter(text) {
        let Some(password) = parts.get(2) else { continue };
        let is_other = matches!(&parts[1], b"mailto" | b"npm" | b"sip") || &parts[3] == b"sha256";
        let is_setting = matches!(context, Context::CredentialFile | Context::Value);
        if !is_other && (is_setting || is_irregular(password.as_bytes())) {
            add(password.range(), "a user's password");
        }
    }
}

/// `--password VALUE` in a command, `password VALUE` in a `.netrc`, and `Bearer VALUE`.
fn values_after_words(text: &[u8], context: Context, add: Add<'_>) {
    static AFTER: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"--[a-z-]*(?:password|passwd|secret|token|api-?key)|[Bb]earer|login\s+\S+\s+password|password|account";
        pattern(&format!(r#"({words})[ \t\x00]+["']?([^\s\x00"'`=:-][^\s\x00"'`]*)"#))
    });
    for parts in AFTER.captures_iter(text) {
        let (word, Some(value)) = (&parts[1], parts.get(2)) else { continue };
        let is_credential = match word {
            _ if context == Context::CredentialFile => true,
            b"password" | b"account" => false,
            [b'l', ..] => matches!(context, Context::Value | Context::Data),
            _ => context == Context::Value || is_irregular(value.as_bytes()),
        };
        if is_credential {
            add(value.range(), NAMED);
        }
    }
}

/// Each line of a PEM block's body, so that a copy is found however its lines end.
fn private_keys(text: &[u8], add: Add<'_>) {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----((?:[\w+/=\s\\:,.\x22]|-\w)*)")
    });
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\.|([A-Za-z0-9+/=]{16,})"));
    if memchr::memmem::find(text, b"PRIVATE KEY").is_none() {
        return;
    }
    for body in BLOCK.captures_iter(text).filter_map(|parts| parts.get(1)) {
        for line in LINE.captures_iter(body.as_bytes()).filter_map(|parts| parts.get(1)) {
            add(body.start() + line.start()..body.start() + line.end(), "a private key");
        }
    }
}

/// The forms that services give their tokens.
fn tokens(text: &[u8], add: Add<'_>) {
    const KNOWN_TO_LEAKGUARD: [Kind; 9] = [
        Kind::AwsAccessKey,
        Kind::DiscordToken,
        Kind::GitHubToken,
        Kind::GoogleApiKey,
        Kind::Jwt,
        Kind::OpenAiKey,
        Kind::SlackToken,
        Kind::StripeKey,
        Kind::TelegramToken,
    ];
    const OTHER_PREFIXES: [&str; 12] = [
        "glpat-",
        "pypi-",
        "hvs.",
        "SG.",
        "ya29.",
        "shpat_",
        "whsec_",
        "dop_v1_",
        "xapp-",
        "dckr_pat_",
        "AGE-SECRET-KEY-",
        "hooks.slack.com/services/",
    ];
    const SHORTEST: usize = 18;
    let (known, mut start) = (LazyLock::new(|| Redactor::only(&KNOWN_TO_LEAKGUARD)), 0);
    for run in text.split(|byte| !(byte.is_ascii_alphanumeric() || b"_-.:/".contains(byte))) {
        let at = start;
        start += run.len() + 1;
        let Some(run) = (run.len() >= SHORTEST).then(|| str::from_utf8(run).ok()).flatten() else {
            continue;
        };
        let mut add = |range: Range<usize>| add(at + range.start..at + range.end, "a token");
        known.find(run).into_iter().for_each(|found| add(found.start..found.end));
        for found in OTHER_PREFIXES.iter().filter_map(|it| Some((run.find(it)?, it.len()))) {
            let (start, body) = (found.0, &run.as_bytes()[found.0 + found.1..]);
            if body.len() >= 16 && is_irregular(body) {
                add(start..run.len());
            }
        }
        // Most other services put a short word before random characters, as in `npm_` and `hf_`.
        let last = run.rsplit(['/', ':']).next().unwrap_or_default();
        if let Some((prefix, body)) = last.split_once(['_', '-'])
            && (2..=8).contains(&prefix.len())
            && prefix.bytes().all(|byte| byte.is_ascii_lowercase())
            && is_random(body.as_bytes())
        {
            add(run.len() - last.len()..run.len());
        }
    }
}
