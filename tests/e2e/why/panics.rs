use std::hint::black_box;

struct Limits {
    slots: [u64; 4],
}

#[inline(never)]
fn reset(limits: &mut Limits, slot: usize) {
    limits.slots[slot] = 0; // @reset
}

#[inline(never)]
fn average(total: u64, limits: &Limits) -> u64 {
    total / limits.slots[2] // @divide
}

#[inline(never)]
fn double(text: String) -> u64 {
    text.trim().parse::<u64>().unwrap() * 2 // @double
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let slot: usize = arguments[1].parse().unwrap(); // @parse
    let text = std::fs::read_to_string(&arguments[2]).unwrap();
    let total = std::thread::spawn(move || double(text)).join().unwrap();
    println!("total {total}"); // @print
    let mut limits = black_box(Limits { slots: [5; 4] });
    reset(&mut limits, slot);
    println!("{}", average(total, &limits));
}
