//! Functions that were given one piece of code.

use super::*;

const TWINS: &str = r#"
volatile int sink;
__attribute__((noinline)) int width(int columns) {
    return columns * 7 + 2; // @width
}
__attribute__((noinline)) int height(int rows) {
    return rows * 7 + 2; // @height
}
__attribute__((noinline)) int depth(int layers) {
    return layers * 7 + 2;
}
int main(int count, char **words) {
    sink = height(count);
    sink = width(count + 1);
    sink = height(count + 2);
    if (count > 5) sink = depth(count) + 1;
    return 0;
}
"#;

#[test]
fn calls_of_folded_functions_are_told_apart() {
    for linker in ["clang -fuse-ld=lld", "gcc -fuse-ld=gold"] {
        let recipe = format!("{linker} -O1 -ffunction-sections -Wl,--icf=all");
        let scratch = record("twins.c", TWINS, &recipe);
        assert_eq!(hits(&scratch, &["width", "$return"]), ["16"], "{linker}");
        assert_eq!(hits(&scratch, &["height", "$return"]), ["9", "23"], "{linker}");
        assert_eq!(hits(&scratch, &["depth", "$edi"]), [""; 0], "{linker}");
        ask(&scratch, "show", &["height#2"]).success().expect_stderr("shares its code with");
    }
}

#[test]
fn where_they_cannot_be_it_is_said_that_they_share_code() {
    let scratch = record("twins.c", TWINS, "clang -ffunction-sections -fuse-ld=lld -Wl,--icf=all");
    let lines = ["width", "height"].map(|marker| marked(&scratch, "twins.c", marker));
    for place in ["depth", "width", &lines[0], &lines[1]] {
        ask(&scratch, "hits", &[place]).success().expect_stderr("shares its code with");
    }
    assert_eq!(ask(&scratch, "hits", &["main"]).success().stderr, "");
}
