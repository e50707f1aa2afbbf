// A raw pointer outlives its box.
// finding: use-after-free
// builds: -Copt-level=0 | -Copt-level=2

fn main() {
    let numbers = Box::new([1_u64; 8]); // @allocated
    let pointer = std::hint::black_box(&raw const numbers[5]);
    #[cfg(not(fixed))]
    drop(numbers); // @freed
    println!("{}", unsafe { pointer.read_volatile() } == 9); // @access
}
