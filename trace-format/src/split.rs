//! Effects that are too many or too large for one event, such as those of a `read` of 2 GiB, are
//! spread over several events at the same instruction.

use crate::{Effect, EventReader, Item, OutputBytes, limits};

/// Half of what a chunk can hold, since others come before it there.
const EVENT_BYTES: usize = 1 << 30;
/// No effect is encoded in fewer bytes.
const SHORTEST_EFFECT: usize = 2;

fn decode(effects: &[u8]) -> impl Iterator<Item = Effect<'_>> {
    let mut reader = EventReader::new(effects);
    std::iter::from_fn(move || reader.next_effect().ok()?)
}

/// Whether one event can hold these encoded effects.
#[inline]
pub fn fits_one_event(effects: &[u8]) -> bool {
    effects.len() <= SHORTEST_EFFECT * limits::EFFECTS || large_effects_fit(effects)
}

#[inline(never)]
fn large_effects_fit(effects: &[u8]) -> bool {
    effects.len() <= EVENT_BYTES && decode(effects).count() <= limits::EFFECTS
}

/// Gives `earlier` the effects of each event that must come first, and returns the rest. Those
/// that only describe the event stay with it, and all others keep their order.
pub fn split_effects(effects: &[u8], earlier: impl FnMut(Vec<u8>)) -> Vec<u8> {
    split_at(effects, EVENT_BYTES / 4, limits::EFFECTS / 2, earlier)
}

/// A group ends once it has reached either number.
fn split_at(
    effects: &[u8],
    bytes: usize,
    count: usize,
    mut earlier: impl FnMut(Vec<u8>),
) -> Vec<u8> {
    let (mut group, mut grouped, mut descriptions) = (Vec::new(), 0, Vec::new());
    let mut add = |effect| {
        if group.len() >= bytes || grouped == count {
            earlier(std::mem::take(&mut group));
            grouped = 0;
        }
        Item::Effect(effect).append_to(&mut group);
        grouped += 1;
    };
    for effect in decode(effects) {
        match effect {
            Effect::Argument { .. } | Effect::Reads { .. } | Effect::Random { .. } => {
                Item::Effect(effect).append_to(&mut descriptions)
            }
            Effect::Write { address, bytes: written } => {
                for (index, piece) in written.chunks(bytes).enumerate() {
                    add(Effect::Write { address: address + (index * bytes) as u64, bytes: piece });
                }
            }
            Effect::Output { stream, order, bytes: OutputBytes::Stored(stored) } => {
                for piece in stored.chunks(bytes) {
                    add(Effect::Output { stream, order, bytes: OutputBytes::Stored(piece) });
                }
            }
            _ => add(effect),
        }
    }
    group.extend(descriptions);
    group
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Address, Stream};

    #[test]
    fn large_effects_are_cut_and_descriptions_stay_with_the_last_group() {
        let (data, mut effects): (Vec<u8>, _) = ((0..250).collect(), Vec::new());
        let description = Effect::Reads { stream: Stream::Input };
        let output = |bytes| Effect::Output {
            stream: Stream::Output,
            order: 7,
            bytes: OutputBytes::Stored(bytes),
        };
        let write = |at, bytes| Effect::Write { address: Address(at), bytes };
        for effect in [description, write(1000, &data), output(&data[..150])] {
            Item::Effect(effect).append_to(&mut effects);
        }
        let mut groups = Vec::new();
        let last = split_at(&effects, 100, 10, |group| groups.push(group));
        groups.push(last);
        let groups: Vec<Vec<_>> = groups.iter().map(|group| decode(group).collect()).collect();
        let expected = [
            vec![write(1000, &data[..100])],
            vec![write(1100, &data[100..200])],
            vec![write(1200, &data[200..]), output(&data[..100])],
            vec![output(&data[100..150]), description],
        ];
        assert_eq!(groups, expected);
    }
}
