//! Finds the keys that a run makes from its random bytes, and writes in no form that marks them.
//!
//! A key with a form of its own, such as PEM or DER, is found by the rules for credentials. A bare
//! one looks like any digest, so it is known by where it goes and by what its writer had drawn.

use std::collections::BTreeSet;

use anyhow::Result;
use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER_PERMISSIVE};
use memchr::memmem;
use ttd_replayer::machine::CheckedMemory;
use ttd_trace_format::{Address, ImageId, Span, Tick};

use super::credentials::{is_credential_file, secrets_by_name};
use super::inputs::{Destination, RandomBytes, Source};
use super::plan::Plan;
use super::proof::Prover;

/// In bytes. Ids and nonces have the first two lengths too, so those count only in a file.
const KEY_LENGTHS: [usize; 6] = [16, 24, 32, 48, 56, 64];
const SHORTEST_OUTSIDE_FILES: usize = 32;
/// Of a whole file of credentials that is looked at.
const LONGEST_FILE: u64 = 16 << 10;
/// The kernel's limit on the `iovec`s of one call.
const MOST_VECTORS: u64 = 1024;

/// Whether bytes repeat as seldom as random ones do.
fn is_varied(bytes: &[u8]) -> bool {
    BTreeSet::from_iter(bytes).len() >= (bytes.len() * 2 / 3).min(32)
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && !bytes.contains(&0)
}

/// The bytes that a value stands for, as it is or in hexadecimal or base64, if they could be a key.
fn decoded(value: &[u8]) -> Option<Vec<u8>> {
    let bytes = if is_text(value) {
        let text = Vec::from_iter(value.iter().copied().filter(|it| !b"\r\n=".contains(it)));
        [HEXLOWER_PERMISSIVE, BASE64_NOPAD, BASE64URL_NOPAD]
            .iter()
            .find_map(|encoding| encoding.decode(&text).ok())?
    } else {
        value.to_vec()
    };
    (bytes.len() >= KEY_LENGTHS[0] && is_varied(&bytes)).then_some(bytes)
}

/// Whether so many bytes can be one key and nothing else, with a few for padding and ends of lines.
fn has_length_of_key(length: u64) -> bool {
    KEY_LENGTHS.iter().any(|&key| {
        let is_about = |text: usize| (text..=text + 4).contains(&(length as usize));
        length == key as u64 || is_about(2 * key) || is_about((4 * key).div_ceil(3))
    })
}

/// Whether `key` is some of the random bytes, or may have come from a generator that they seeded.
fn is_made_from(random: &RandomBytes, image: ImageId, key: &[u8]) -> bool {
    // A key for an elliptic curve has some bits of its first and last bytes fixed.
    random.seeded.contains(&image) || memmem::find(&random.bytes, &key[1..key.len() - 1]).is_some()
}

/// What to call the first place to which a run writes a bare key.
pub fn bare_key(plan: &Plan<'_>, prover: &mut Prover<'_>, run: usize) -> Result<Option<String>> {
    let random = &plan.inputs.random[run];
    if random.bytes.is_empty() {
        return Ok(None);
    }
    for destination in &plan.inputs.destinations[run] {
        let Destination { image, source, length, .. } = destination;
        let is_file = matches!(source, Source::File(_) | Source::Descriptor(_));
        let is_for_keys = is_file && is_credential_file(&source.name()) && *length <= LONGEST_FILE;
        if !is_for_keys && !has_length_of_key(*length) {
            continue;
        }
        let written = contents(prover, run, destination)?;
        let is_unknown = |value: &[u8]| plan.credentials.copies(value).is_empty();
        let is_key = |key: Vec<u8>| {
            let has_length = KEY_LENGTHS.contains(&key.len())
                && (is_file || key.len() >= SHORTEST_OUTSIDE_FILES);
            (is_for_keys || has_length) && is_made_from(random, *image, &key)
        };
        let words = written.split(|it| !it.is_ascii_alphanumeric() && !b"+/_-".contains(it));
        let words = words.filter(|word| is_for_keys && word.iter().any(u8::is_ascii_digit));
        if words.chain([&written[..]]).filter(|it| is_unknown(it)).filter_map(decoded).any(is_key) {
            return Ok(Some(plan.credentials.overwritten_in(&source.name())));
        }
    }
    Ok(None)
}

/// Whether what an image and its forks wrote has such a key as the value of a secret's name.
pub fn holds_named_key(plan: &Plan<'_>, run: usize, images: &[ImageId], written: &[u8]) -> bool {
    let random = &plan.inputs.random[run];
    let is_made = |key: Vec<u8>| {
        KEY_LENGTHS.contains(&key.len()) && images.iter().any(|it| is_made_from(random, *it, &key))
    };
    !random.bytes.is_empty()
        && secrets_by_name(written)
            .filter(|value| plan.credentials.copies(value).is_empty())
            .filter_map(decoded)
            .any(is_made)
}

fn contents(prover: &mut Prover<'_>, run: usize, destination: &Destination) -> Result<Vec<u8>> {
    let Destination { image, writes, .. } = destination;
    let array = |&(tick, memory, _): &(Tick, CheckedMemory, u64)| match memory {
        CheckedMemory::Vectors { array, count } => {
            Some((tick, Span::new(array, 16 * count.min(MOST_VECTORS))))
        }
        _ => None,
    };
    let mut arrays = prover.read(run, *image, &Vec::from_iter(writes.iter().filter_map(array)))?;
    arrays.reverse();
    let mut spans = Vec::new();
    for &(tick, memory, mut left) in writes {
        if let CheckedMemory::Bytes(span) = memory {
            spans.push((tick, span));
        } else if let CheckedMemory::Vectors { .. } = memory {
            let array = arrays.pop().unwrap_or_default();
            for pair in array.as_chunks::<8>().0.as_chunks::<2>().0 {
                let [start, length] = pair.map(u64::from_le_bytes);
                spans.push((tick, Span::new(Address(start), length.min(left))));
                left -= length.min(left);
            }
        }
    }
    Ok(prover.read(run, *image, &spans)?.concat())
}
