//! The forms that private keys have besides PEM.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::rules::pattern;

/// Of a key's secret part, so much is taken at most.
const LONGEST_KEY: usize = 8 << 10;

/// The start of each in DER. The first group is the length of all that follows it.
const DER: &str = r"(?sx) \x30 ([\x20-\x7f] | \x81. | \x82..) (?:
    # PKCS 8, with the identifier of RSA, an elliptic curve, DSA, DH, or a curve of 25519 or 448.
    \x02\x01[\x00\x01] \x30 (?:[\x05-\x7f] | \x81. | \x82..) \x06
        (?: [\x07\x09] \x2a\x86\x48[\x86\xce] | \x03\x2b\x65[\x6e-\x71] | \x09\x60\x86\x48\x01\x65\x03\x04 )
    # PKCS 1, which goes on with the modulus.
    | \x02\x01\x00 \x02 (?:\x81\x81 | \x82[\x01-\x04]\x01) \x00
    # SEC 1, with the curve after the key.
    | \x02\x01\x01 \x04 (?:\x20.{32} | \x30.{48} | \x42.{66}) \xa0
    # PKCS 8 with a password.
    | \x30 (?:[\x05-\x7f] | \x81.) \x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d
    # PKCS 12.
    | \x02\x01\x03 \x30\x82.. \x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01
)";

/// Each has one group, which is the secret part.
const OTHERS: [&str; 7] = [
    // PKCS 8, PKCS 1, SEC 1 and OpenSSH's format in base64, with no first line.
    r"(?:MC4CAQAwBQYDK2V[uw]BCIEI|MI[GI][\w+/]{1,4}(?:IBADANBgkqhkiG9w0BAQEFAAS|AgEAMB[AM]GByqGSM49|IBAAKCA)|MHcCAQEEI|b3BlbnNzaC1rZXktdjEAAAAA)([A-Za-z0-9+/]{32,})",
    r"(?s)openssh-key-v1\x00\x00\x00\x00[\x04-\x20][a-z].{40}(.{128})",
    r"AGE-SECRET-KEY-(?:PQ-)?1([0-9A-Z]{58})",
    // WireGuard.
    r"(?:Private|Preshared)Key[ \t]*=[ \t]*([A-Za-z0-9+/]{43})=",
    // A JSON web key, whichever of its type and its secret comes first.
    r#""kty"\s*:[^{}]*?"[dk]"\s*:\s*"([\w-]{22,})"|"[dk]"\s*:\s*"([\w-]{22,})"[^{}]*?"kty"\s*:"#,
    // PuTTY.
    r"Private-Lines: \d+\r?\n([A-Za-z0-9+/=\r\n]{40,})",
    // GnuPG's agent.
    r"(?s)\((?:\d+:)?(?:protected-)?private-key\s*\((?:\d+:)?(?:rsa|dsa|ecc|elg)\s*\((?:\d+:|[a-z]+\s)(.{128})",
];

/// Libraries have the start of a key as a constant, with names and small numbers after it.
fn is_unlike_code(end: &[u8; 32]) -> bool {
    let count = |test: fn(&u8) -> bool| end.iter().filter(|byte| test(byte)).count();
    count(|byte| *byte == 0) < 6 && count(|byte| !byte.is_ascii()) > 2
}

/// Gives the secret part of each key.
pub fn find(text: &[u8], add: &mut dyn FnMut(Range<usize>)) {
    static IN_DER: LazyLock<Regex> = LazyLock::new(|| pattern(DER));
    static IN_OTHERS: LazyLock<[Regex; OTHERS.len()]> = LazyLock::new(|| OTHERS.map(pattern));
    /// No key is shorter, and most inputs are.
    const SHORTEST: usize = 44;
    if text.len() < SHORTEST {
        return;
    }
    for length in IN_DER.captures_iter(text).filter_map(|parts| parts.get(1)) {
        let digits = &length.as_bytes()[usize::from(length.len() > 1)..];
        let count = digits.iter().fold(0, |count, &digit| count << 8 | usize::from(digit));
        // The version stays, as it has a zero byte.
        let key = length.end() + 3..text.len().min(length.end() + count.clamp(3, LONGEST_KEY));
        if text[key.clone()].last_chunk().is_some_and(is_unlike_code) {
            add(key);
        }
    }
    for parts in IN_OTHERS.iter().flat_map(|form| form.captures_iter(text)) {
        parts.iter().skip(1).flatten().for_each(|secret| add(secret.range()));
    }
}
