//! Finds what looks like a credential in a text: by its own form, or by the name that it is given.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use leakguard::{Kind, Redactor};
use regex::bytes::{Regex, RegexBuilder};

use super::key_forms;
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
pub const PRIVATE_KEY: &str = "a private key";
pub const TOKEN: &str = "a token";
const LONGEST_NAME: usize = 64;
const LONGEST_VALUE: usize = 8 << 10;
const PLACEHOLDERS: [&str; 23] = [
    "true", "false", "yes", "no", "on", "off", "none", "null", "nil", "0", "1", "auto", "default",
    "required", "optional", "str", "string", "password", "passwd", "pass", "pwd", "secret",
    "token",
];
const FILE_ENDINGS: [&str; 6] = [".pem", ".key", ".crt", ".json", ".txt", ".gpg"];
const SCHEMES: [&str; 5] = ["basic ", "bearer ", "token ", "digest ", "negotiate "];

pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// Whether a whole variable or argument stands for the lack of a credential, or for a place that
/// holds one. The shell has expanded it, so what looks like a reference is seldom one.
pub fn is_no_credential(value: &[u8]) -> bool {
    let is_path = value.contains(&b'/') || !is_irregular(value);
    is_path && FILE_ENDINGS.iter().any(|ending| value.ends_with(ending.as_bytes()))
        || value.starts_with(b"${") && value.ends_with(b"}")
        || is_filled(value)
        || value.iter().all(|byte| b"*.-{}[]|>".contains(byte))
        || PLACEHOLDERS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(value))
}

/// Whether a value in a text stands for a credential, or for the lack of one.
fn is_placeholder(value: &[u8]) -> bool {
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
    is_reference || is_no_credential(value)
}

/// Whether a value is unlike a word, a number or a name in a program.
pub fn is_irregular(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    value.len() >= 8
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !value.contains(&b' ')
}

/// How many runs of capitals, of digits and of other bytes it has.
pub fn runs_in(value: &[u8]) -> usize {
    let kind = |byte: &u8| (byte.is_ascii_uppercase(), byte.is_ascii_digit());
    value.chunk_by(|a, b| kind(a) == kind(b)).count()
}

/// Whether capitals, small letters and digits alternate as they do by chance, and not as in a name.
pub fn is_random(value: &[u8]) -> bool {
    value.len() >= 20
        && is_irregular(value)
        && value.iter().any(u8::is_ascii_uppercase)
        && value.iter().any(u8::is_ascii_lowercase)
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(byte))
        && runs_in(value) * 100 >= value.len() * 45
}

/// Whether a value with a name of this certainty is a credential.
pub fn counts(certainty: Certainty, context: Context, value: &[u8], is_quoted: bool) -> bool {
    match (certainty, context) {
        (Certainty::Sure, Context::Code) => {
            // A constant may also hold the name of a header, a variable or a field.
            let is_phrase = value.len() >= 12
                && value.contains(&b'-')
                && value.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'-')
                && names::certainty(value).is_none();
            is_quoted && (is_irregular(value) || is_phrase)
        }
        (Certainty::Possible, Context::Code) => is_quoted && is_irregular(value),
        (Certainty::Sure, Context::Prose) => is_quoted || is_irregular(value),
        (Certainty::Possible, Context::Prose) => is_irregular(value) && runs_in(value) > 4,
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
        // Test runners print `PASS: name`, and compilers `password.c:12`.
        let is_report = text[at] == b':'
            && (name == b"PASS"
                || name.contains(&b'.') && text.get(at + 1).is_some_and(u8::is_ascii_digit));
        if (certainty.is_none() || is_report) && context != Context::CredentialFile {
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
        let finding =
            |range| Finding { range, kind, key: Some(String::from_utf8_lossy(name).into()) };
        let is_cookie = name.len() <= 10 && name.to_ascii_lowercase().ends_with(b"cookie");
        let owns_line = (certainty == Some(Certainty::Sure) || is_cookie)
            && !is_quoted
            && matches!(context, Context::Data | Context::Prose | Context::Value)
            && begins_line(text, at, name);
        if owns_line {
            let is_phrase = is_credential && context == Context::Data;
            found.extend(rest_of_line(text, range.end, is_phrase).into_iter().map(finding));
        }
        if is_credential {
            taken = range.end;
            found.push(finding(range));
        }
    }
}

fn begins_line(text: &[u8], sign: usize, name: &[u8]) -> bool {
    let before = text[sign.saturating_sub(2 * LONGEST_NAME)..sign].rsplit(|&it| is_end(it)).next();
    before.is_some_and(|line| line.trim_ascii() == name)
}

/// What may belong to a credential after its first word: each irregular word, or all of a phrase.
fn rest_of_line(text: &[u8], start: usize, may_be_phrase: bool) -> Vec<Range<usize>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s,;&"']+"#));
    let rest = &text[start..text.len().min(start + LONGEST_VALUE)];
    let rest =
        rest.split(|&byte| is_end(byte) || b"\r#".contains(&byte)).next().unwrap_or_default();
    let words = Vec::from_iter(WORD.find_iter(rest));
    let is_phrase =
        may_be_phrase && rest.iter().all(|it| it.is_ascii_alphanumeric() || *it == b' ');
    let placed = |range: Range<usize>| start + range.start..start + range.end;
    match words.first().zip(words.last()).filter(|_| is_phrase) {
        Some((first, last)) => vec![placed(first.start()..last.end())],
        None => {
            let irregular = words.iter().filter(|word| is_irregular(word.as_bytes()));
            irregular.map(|word| placed(word.range())).collect()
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
    // In YAML it may stand alone on the next line.
    static BELOW: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([|>]-?)?\r?\n[ \t]+([^\s:#-][^\s:]*)\r?(\n|$)"));
    if let Some(value) = BELOW.captures(&rest[start..]).and_then(|parts| parts.get(2))
        && text[sign] == b':'
        && matches!(context, Context::Data | Context::CredentialFile)
    {
        start += value.start();
    }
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
        || value.ends_with(b")") && !is_irregular(name)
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

/// `--password VALUE` in a command, `password VALUE` in a `.netrc`, `Bearer VALUE`, and the forms of
/// SQL and of Redis.
fn values_after_words(text: &[u8], context: Context, add: Add<'_>) {
    static OF_DATABASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:PASSWORD|IDENTIFIED BY|(?i:with password|identified by)) +'([^'\n]{4,})'|(?m:^(?:requirepass|masterauth) +(\S+))",
        )
    });
    let found = OF_DATABASE.captures_iter(text).filter_map(|parts| parts.get(1).or(parts.get(2)));
    found.filter(|_| context != Context::Code).for_each(|value| add(value.range(), NAMED));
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

/// The values in a text that have the sure name of a secret.
pub fn secrets_by_name(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut found = Vec::new();
    named_values(text, Context::Prose, &mut found);
    let is_sure = |key: &String| names::certainty(key.as_bytes()) == Some(Certainty::Sure);
    found
        .into_iter()
        .filter(move |it| it.key.as_ref().is_some_and(is_sure))
        .map(|it| &text[it.range])
}

/// What comes before `start` is not in the trace, and may be a secret's name or a key's first line.
pub fn after_gap(text: &[u8], start: usize) -> Vec<Finding> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^(?:(?:[A-Za-z_.-]{0,32}["']?[ \t]*[=:])?[ \t]*(?:[A-Z][a-z]+ )?["']?)([!#-&(-+\--:=?-~]+)(?:[\s"',;<]|$)"#,
        )
    });
    static KEY_LINES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^[A-Za-z0-9+/]*\r?\n(?:[A-Za-z0-9+/]{64,76}\r?\n)*(?:[A-Za-z0-9+/=]+\r?\n)?-----END [A-Z0-9 ]*PRIVATE KEY",
        )
    });
    let rest = &text[start..text.len().min(start + LONGEST_VALUE)];
    let finding = |range: Range<usize>, kind| Finding {
        range: start + range.start..start + range.end,
        kind,
        key: None,
    };
    if let Some(body) = KEY_LINES.find(rest) {
        static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9+/=]{16,}"));
        return LINE
            .find_iter(body.as_bytes())
            .map(|it| finding(it.range(), PRIVATE_KEY))
            .collect();
    }
    let value = VALUE.captures(rest).and_then(|parts| parts.get(1));
    let value = value.filter(|it| {
        let value = it.as_bytes();
        counts(Certainty::Possible, Context::Prose, value, false) && !is_placeholder(value)
    });
    Vec::from_iter(value.map(|it| finding(it.range(), "a value whose name the run never read")))
}

fn private_keys(text: &[u8], add: Add<'_>) {
    pem_keys(text, add);
    key_forms::find(text, &mut |range| add(range, PRIVATE_KEY));
}

/// Each line of a PEM block's body, so that a copy is found however its lines end.
fn pem_keys(text: &[u8], add: Add<'_>) {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----((?:[\w+/=\s\\:,.\x22]|-\w)*)")
    });
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\.|([A-Za-z0-9+/=]{16,})"));
    if memchr::memmem::find(text, b"PRIVATE KEY").is_none() {
        return;
    }
    for body in BLOCK.captures_iter(text).filter_map(|parts| parts.get(1)) {
        for line in LINE.captures_iter(body.as_bytes()).filter_map(|parts| parts.get(1)) {
            add(body.start() + line.start()..body.start() + line.end(), PRIVATE_KEY);
        }
    }
}

/// Whether a text holds a key that is neither overwritten nor known.
pub fn holds_private_key(text: &[u8], is_known: impl Fn(&[u8]) -> bool) -> bool {
    /// No filler has so many different bytes.
    const LEAST_VARIED: usize = 12;
    let mut is_found = false;
    private_keys(text, &mut |line, _| {
        let line = &text[line];
        is_found |= BTreeSet::from_iter(line).len() >= LEAST_VARIED && !is_known(line);
    });
    is_found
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
        let mut add = |range: Range<usize>| add(at + range.start..at + range.end, TOKEN);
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
