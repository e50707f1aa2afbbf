//! Says which credentials the runs need, and what the sender can do about it.

use std::collections::BTreeSet;

use anyhow::anyhow;
use ttd_text::shell_words;

use super::credentials::Credentials;
use super::plan::UnitId;

/// An input with more is named as a whole.
const MOST_IN_ONE_INPUT: usize = 3;

/// `how` says what the run does once the first of `units` is overwritten.
pub fn refusal(
    credentials: &Credentials,
    units: &BTreeSet<UnitId>,
    run: &str,
    how: &str,
    is_only_printed: bool,
) -> anyhow::Error {
    let needed = Vec::from_iter(units.iter().map(|&unit| &credentials.all[unit]));
    let (mut names, mut described) = (Vec::new(), Vec::new());
    for credential in &needed {
        let beside = needed.iter().filter(|other| other.holder == credential.holder).count();
        let name = if beside > MOST_IN_ONE_INPUT { &credential.holder } else { &credential.label };
        let name = credentials.overwritten_in(name);
        if !names.contains(&name) {
            described.push(format!("{name} ({})", credential.kind));
            names.push(name);
        }
    }
    let keep = Vec::from_iter(names.iter().flat_map(|name| ["--keep", name]));
    let other_way = match is_only_printed {
        true => "give --allow-changed-output to overwrite it there too, or ",
        false => "",
    };
    anyhow!(
        "{run} depends on {}: with that overwritten it {how}. Nothing was written. Record it again \
         with a value that you can share, or {other_way}give {} to leave it in the trace",
        described.join(" and "),
        shell_words(&keep)
    )
}
