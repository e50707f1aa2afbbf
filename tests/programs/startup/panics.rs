// A Rust panic unwinds, is caught, yields a backtrace, and finally sets the exit status.
// test-status: 101

use std::backtrace::Backtrace;
use std::panic;

struct Noisy;

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("dropped while panicking: {}", std::thread::panicking());
    }
}

#[inline(never)]
fn index_out_of_bounds(index: usize) -> u8 {
    let _noisy = Noisy;
    [1, 2, 3][std::hint::black_box(index)]
}

fn main() {
    panic::set_hook(Box::new(|info| eprintln!("{:?}", info.payload_as_str())));
    assert!(panic::catch_unwind(|| index_out_of_bounds(3)).is_err());
    println!("own frame: {}", Backtrace::force_capture().to_string().contains("panics::main"));
    index_out_of_bounds(4);
}
