//! Finds the secrets of sessions that a run works out from its random bytes: the keys of an encrypted
//! connection, and the ids that a server gives out. A replay works them out again.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use anyhow::Result;
use regex::bytes::Regex;

use super::credentials::{is_irregular, pattern};
use super::inputs::{Inputs, Source};
use super::plan::Plan;
use super::proof::Prover;

struct Protocol {
    /// With its article.
    name: &'static str,
    /// What each side sends first. It need not begin a stream, as after `STARTTLS`.
    greeting: Regex,
}

static PROTOCOLS: LazyLock<[Protocol; 4]> = LazyLock::new(|| {
    [
        // A record's header, and then that of a client's or a server's hello, with its version.
        ("a TLS", r"(?s)\x16\x03[\x00-\x04][\x00-\x40].[\x01\x02]\x00..\x03[\x00-\x04].{32}[\x00-\x20]"),
        ("a DTLS", r"(?s)\x16\xfe[\xfd\xff]\x00{6}.{4}[\x01\x02]\x00.{4}\x00{4}..\xfe[\xfd\xff]"),
        // The long header of version 1 or 2, as the first datagram has it.
        ("a QUIC", r"(?s)^[\xc0-\xdf](?:\x00\x00\x00\x01|\x6b\x33\x43\xcf)[\x00-\x14].{40}"),
        // The packet that lists the methods of key exchange.
        ("an SSH", r"(?s)\x00\x00..[\x04-\xff]\x14.{16}\x00\x00..[\w@.,+/=-]*(?:curve25519|ecdh-sha2|diffie-hellman|x25519)"),
    ]
    .map(|(name, greeting)| Protocol { name, greeting: pattern(greeting) })
});

/// The first run that agrees on keys with a peer, and the protocol. To read a greeting is not
/// enough, for a program may only be given a capture, or turn its peer away.
pub fn handshake(
    inputs: &Inputs,
    prover: &mut Prover<'_>,
) -> Result<Option<(usize, &'static str)>> {
    for tree in 0..prover.trees.len() {
        let (run, images) = (prover.trees[tree].run, prover.trees[tree].images());
        let places = images.iter().filter_map(|image| inputs.places.get(&(run, *image))).flatten();
        let received = BTreeSet::from_iter(places.map(|place| place.input));
        let has_seed = images.iter().any(|image| inputs.random[run].seeded.contains(image));
        let mut written = None;
        for input in received.into_iter().map(|id| &inputs.all[id]) {
            use Source::*;
            if !matches!(input.source, Socket | Pipe | StandardInput | Descriptor(_)) {
                continue;
            }
            for protocol in PROTOCOLS.iter().filter(|it| it.greeting.is_match(&input.bytes)) {
                // Not all that goes to a socket can be seen: `sendmmsg`, or the end of a long run.
                if has_seed && input.source == Socket {
                    return Ok(Some((run, protocol.name)));
                }
                let written = match &mut written {
                    Some(written) => written,
                    empty => empty.insert(prover.recorded_writes(inputs, tree)?),
                };
                if protocol.greeting.is_match(written) {
                    return Ok(Some((run, protocol.name)));
                }
            }
        }
    }
    Ok(None)
}

/// Whether `written` has a session's id that came from none of the input.
pub fn holds_made_id(plan: &Plan<'_>, run: usize, written: &[u8]) -> Result<bool> {
    /// No filler has so many different bytes.
    const LEAST_VARIED: usize = 8;
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i)(?:set-cookie: *[\w.-]+|sess(?:ion)?[_ -]?(?:id|key|token))["']? *[=:] *["']?([\w+/%.-]{16,})"#,
        )
    });
    if plan.inputs.random[run].bytes.is_empty() {
        return Ok(false);
    }
    let values = ID.captures_iter(written).filter_map(|parts| Some(parts.get(1)?.as_bytes()));
    let values = values
        .filter(|value| is_irregular(value) && BTreeSet::from_iter(*value).len() >= LEAST_VARIED);
    let values = Vec::from_iter(BTreeSet::from_iter(values));
    if values.is_empty() {
        return Ok(false);
    }
    let (finder, mut given) = (AhoCorasick::new(&values)?, BTreeSet::new());
    for input in &plan.inputs.all {
        use Source::*;
        if !matches!(input.source, Pipe | SharedMemory | Leftovers | Output | Paths) {
            given.extend(finder.find_overlapping_iter(&input.bytes).map(|found| found.pattern()));
        }
    }
    Ok(given.len() < values.len())
}
