//! `$return` where a function has no plain `ret`, and in `show` and `why`.

use super::*;

const JUMPS: &str = r#"
#include <setjmp.h>
#include <stdlib.h>
#define ALONE __attribute__((noinline))
volatile long sink, zero;
jmp_buf escape;
ALONE long square(long n) {
    if (n == 13) longjmp(escape, 1);
    return n * n; // @square
}
ALONE long either(long n) { return n < 0 ? -n : n == 0 ? zero : square(n); }
long (*volatile pointer)(long) = square;
ALONE long pointed(long n) {
    switch (n) {
    case 0: return zero + 5;
    case 1: return zero * 3;
    case 2: return zero - 9;
    case 3: return zero ^ 6;
    case 4: return zero | 8;
    default: return pointer(n);
    }
}
ALONE int parsed(const char *text) { return abs(atoi(text)) ? atoi(text) : rand(); }
ALONE long is_odd(long n);
ALONE long is_even(long n) { return n ? is_odd(n - 1) : 1; }
ALONE long is_odd(long n) { return n ? is_even(n - 1) : 0; }
static inline __attribute__((always_inline)) long within(long n) { return sink = n + zero; }
int main(void) {
    static const long inputs[] = {-2, 13, 3, -4, 5};
    for (volatile int i = 0; i < 5; i++)
        if (!setjmp(escape)) sink = either(inputs[i]);
    sink = pointed(zero + 2);
    sink = pointed(zero + 7);
    sink = parsed(zero ? "1" : "-42");
    sink = is_even(zero + 5);
    return within(zero);
}
"#;

#[test]
fn a_result_is_followed_through_tail_calls() {
    for recipe in ["gcc", "gcc -O2", "clang -O2", "clang -Os"] {
        let scratch = record("jumps.c", JUMPS, recipe);
        assert_eq!(hits(&scratch, &["either", "$return"]), ["2", "9", "4", "25"], "{recipe}");
        assert_eq!(hits(&scratch, &["either", "$return + 1", "--if", "$return > 5"]), ["10", "26"]);
        assert_eq!(hits(&scratch, &["pointed", "$return"]), ["-9", "49"], "{recipe}");
        assert_eq!(hits(&scratch, &["parsed", "$return"]), ["-42"], "{recipe}");
        assert_eq!(hits(&scratch, &["is_even", "$return"]), ["0"; 3], "{recipe}");
        assert_eq!(hits(&scratch, &["within", "$return"]), ["<optimized out>"], "{recipe}");
        for (shown, truth) in
            hits(&scratch, &["either", "$return + n"]).iter().zip(["0", "12", "0", "30"])
        {
            assert!([truth, "<optimized out>"].contains(&shown.as_str()), "{recipe}: {shown}");
        }

        let result = |words: &[&str]| {
            let shown = ask(&scratch, "show", words).success().json();
            shown["values"]["$return"].as_str().unwrap().to_owned()
        };
        assert_eq!(result(&["either#2", "$return"]), "9", "{recipe}");
        assert_eq!(result(&["either#last", "$return"]), "25", "{recipe}");
        ask(&scratch, "show", &["either#5", "$return"]).expect_stderr("returned only 4 times");
        let entries = ask(&scratch, "hits", &["either"]).success().json();
        let entry = |index: usize| entries["hits"][index]["position"].as_str().unwrap();
        assert_eq!(result(&[entry(0), "$return"]), "2", "{recipe}");
        assert_eq!(result(&[entry(2), "$return"]), "9", "{recipe}");
        ask(&scratch, "show", &[entry(1), "$return"])
            .expect_status(2)
            .expect_stderr("never returned");

        let explained = scratch.ttd(&["why", "run.ttd", "either#2", "$return"]).run().success();
        explained.expect_stdout("$return").expect_stdout(&marked(&scratch, "jumps.c", "square"));
    }
}

const DROPPED: &str = r#"
#define ALONE __attribute__((noinline))
struct range { long low, high; };
volatile long sink, seed = 3;
ALONE static long ignored(long n) { sink = n; return n + 500; }
ALONE static struct range halved(long n) { sink = n; return (struct range){n + 1, n + 2}; }
ALONE static int fixed(int n) { sink = n; return 77; }
ALONE static struct range used(long n) { sink = n; return (struct range){n * 2, n * 4}; }
int main(void) {
    ignored(seed);
    sink = halved(seed).high;
    sink = fixed(seed);
    struct range both = used(seed);
    sink = both.low, sink = both.high;
}
"#;

#[test]
fn a_result_that_the_optimiser_dropped_is_not_invented() {
    for recipe in ["gcc -O2", "gcc -O3 -flto", "clang -O2", "clang -O1 -gdwarf-4"] {
        let scratch = record("dropped.c", DROPPED, recipe);
        for (name, truth) in
            [("ignored", "503"), ("halved", "{low = 4, high = 5}"), ("fixed", "77")]
        {
            let shown = hits(&scratch, &[name, "$return"]);
            assert!(
                shown == [truth] || shown == ["<optimized out>"],
                "{recipe}: {name}: {shown:?}"
            );
        }
        assert_eq!(hits(&scratch, &["used", "$return"]), ["{low = 6, high = 12}"], "{recipe}");
    }
}

const CLASSES: &str = r#"
#include <memory>
struct Fixed { int n; Fixed(int n) : n(n) {} Fixed(const Fixed &) = delete; };
struct Copied { int n; Copied(int n) : n(n) {} Copied(const Copied &other, int = 0) : n(other.n) {} };
Fixed make_fixed(int n) { return Fixed(n); }
Copied make_copied(int n) { return Copied(n); }
std::unique_ptr<int> make_owner(int n) { return std::make_unique<int>(n); }
int main() { make_fixed(7), make_copied(8), make_owner(9); }
"#;

#[test]
fn classes_that_cannot_be_copied_as_bytes_come_back_in_memory() {
    for (compiler, copied) in [("g++", "<optimized out>"), ("clang++", "8")] {
        let scratch = record("classes.cc", CLASSES, &format!("{compiler} -std=c++17"));
        assert_eq!(hits(&scratch, &["make_fixed", "$return.n"]), ["7"]);
        assert_eq!(hits(&scratch, &["make_copied", "$return.n"]), [copied]);
        assert_eq!(hits(&scratch, &["make_owner", "*$return"]), ["9"]);
    }
}

const UNSTATED: &str = r#"
#define MICROSOFT __attribute__((noinline, ms_abi))
struct point { float x, y; };
struct gain { unsigned : 32; float level; };
volatile float seed = 7;
MICROSOFT struct point from_nothing(void) { return (struct point){seed + 1, seed + 2}; }
MICROSOFT struct point from_float(float x) { return (struct point){x + 1, x + 2}; }
__attribute__((noinline)) struct gain padded(float x) { return (struct gain){.level = x / 2}; }
int main(void) { return from_nothing().y + from_float(seed).y + padded(seed).level; }
"#;

const UNSTATED_IN_RUST: &str = r#"
#[repr(C)] struct Colour(u8, u8, u8);
#[repr(C, align(16))] struct Aligned(u32);
extern "win64" fn wide(n: u32) -> i128 { -(n as i128) << 70 }
extern "win64" fn colour(n: u8) -> Colour { Colour(n, 2, 3) }
extern "win64" fn product(a: u64, b: u64) -> u64 { a * b }
extern "C" fn aligned(n: u32) -> Aligned { Aligned(n) }
fn main() { let _ = (wide(7), colour(7), product(3, 4), aligned(7)); }
"#;

#[test]
fn what_debug_info_leaves_unstated_gives_no_wrong_result() {
    let result = |scratch: &Scratch, name| hits(scratch, &[name, "$return"]).concat();
    let is_sound = |shown: String, truth: &str| shown == truth || shown == "<optimized out>";
    for recipe in ["gcc", "gcc -O2"] {
        let scratch = record("unstated.c", UNSTATED, recipe);
        assert_eq!(result(&scratch, "from_nothing"), "{x = 8, y = 9}", "{recipe}");
        assert_eq!(result(&scratch, "from_float"), "{x = 8, y = 9}", "{recipe}");
        assert!(is_sound(result(&scratch, "padded"), "{level = 3.5}"), "{recipe}");
    }
    let scratch = record("unstated.rs", UNSTATED_IN_RUST, "rustc");
    assert!(is_sound(result(&scratch, "wide"), "-8264141345021879123968"));
    assert!(is_sound(result(&scratch, "colour"), "Colour(7, 2, 3)"));
    assert!(is_sound(result(&scratch, "aligned"), "Aligned(7)"));
    assert_eq!(result(&scratch, "product"), "12");
}
