fn main() {
    let mut bytes = vec![7u8; 40];
    let keep = std::env::args().count() + 1;
    bytes.truncate(keep); // @cut
    let length = bytes.len();
    assert!(length > 2);
}
