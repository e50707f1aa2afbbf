// Rust's own handler recognises the main thread's guard page and says so.
// test-signal: SIGABRT
// test-output: varies
// test-stderr: has overflowed its stack

fn descend(depth: u64) -> u64 {
    let frame = std::hint::black_box([depth; 64]);
    if depth == u64::MAX { 0 } else { descend(depth + 1) + frame[7] }
}

fn main() {
    println!("before");
    println!("{}", descend(0));
}
