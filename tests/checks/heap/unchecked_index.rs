// An unchecked index is one too large.
// finding: overflow

fn main() {
    let mut bytes = vec![0_u8; 20]; // @allocated
    let index = std::hint::black_box(if cfg!(fixed) { 19 } else { 20 });
    unsafe { bytes.as_mut_ptr().add(index).write_volatile(1) }; // @access
}
