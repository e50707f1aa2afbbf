// panic
#[inline(never)]
fn pick(values: &[u32], index: usize) -> u32 {
    values[index] // @failure
}

fn main() {
    let _ = std::panic::catch_unwind(|| panic!("caught"));
    println!("{}", pick(&[1, 2], std::env::args().count() + 4));
}
