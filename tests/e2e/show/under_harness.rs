#[test]
fn adds() {
    assert_eq!(1 + 1, 2);
}

#[test]
fn doubles() {
    let doubled: Vec<u32> = [1, 2].iter().map(|n| n * n).collect();
    assert_eq!(doubled, [2, 4]); // @failure
}

#[test]
#[should_panic]
fn panics_later_and_passes() {
    panic!("expected");
}
