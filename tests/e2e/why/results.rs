fn is_short(word: &str) -> bool {
    match word.len() {
        0..3 => true,
        _ => false, // @long
    }
}

fn weight(word: &str) -> Option<u32> {
    if !is_short(word) {
        return None; // @none
    }
    Some(1)
}

fn main() {
    let word = std::env::args().nth(1).unwrap();
    assert!(weight(&word).is_some());
}
