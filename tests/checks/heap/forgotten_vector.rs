// A vector is forgotten.
// finding: leak

#[inline(never)]
fn fill() {
    let bytes = vec![1_u8; 100]; // @allocated
    if cfg!(fixed) { drop(bytes) } else { std::mem::forget(bytes) }
}

fn main() {
    fill();
    println!("done");
}
