// Each comment gives a function's name, its arguments and its result, in the order of the calls.

// pair: "ab", 0.5, 3 => Some(5)
fn pair(text: &str, real: f64, byte: u8) -> Option<i32> {
    Some(text.len() as i32 + real as i32 + i32::from(byte))
}

// packed: (1, 2, 3), Some(4) => (3, 2, 4)
fn packed(three: (u8, u16, u8), extra: Option<u8>) -> (u8, u16, u8) {
    (three.2, three.1, extra.unwrap_or(0))
}

// medium: (1, 2, 3), 9 => (3, 2, 9)
fn medium(three: (u32, u32, u32), last: u32) -> (u32, u32, u32) {
    (three.2, three.1, last)
}

// uneven: Err(2), 7 => Ok(7)
fn uneven(result: Result<u64, u8>, fallback: u64) -> Result<u64, u8> {
    Ok(result.unwrap_or(fallback))
}

// owned: [1], -2 => "1-2"
fn owned(numbers: &Vec<u8>, wide: i128) -> String {
    format!("{}{wide}", numbers[0])
}

// floating: (1.5, 2) => (2, 1.5)
fn floating(both: (f32, u64)) -> (u64, f32) {
    (both.1, both.0)
}

fn main() {
    pair("ab", 0.5, 3);
    packed((1, 2, 3), Some(4));
    medium((1, 2, 3), 9);
    let _ = uneven(Err(2), 7);
    owned(&vec![1], -2);
    floating((1.5, 2));
}
