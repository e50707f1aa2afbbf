//! Numbers of bytes, as people type them.

/// `800M` or `2G`, in powers of 1024.
pub fn parse(text: &str) -> Result<u64, String> {
    let upper = text.trim().to_ascii_uppercase();
    let number = upper.trim_end_matches(char::is_alphabetic);
    let shift = match upper[number.len()..].trim_end_matches('B').trim_end_matches('I') {
        "" if number == "0" || upper.ends_with('B') => Some(0),
        "K" => Some(10),
        "M" => Some(20),
        "G" => Some(30),
        "T" => Some(40),
        _ => None,
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let bytes = number.zip(shift).map(|(number, shift)| (number * (1u64 << shift) as f64) as u64);
    bytes.ok_or_else(|| "give a number and a unit, such as 800M or 2G".into())
}
