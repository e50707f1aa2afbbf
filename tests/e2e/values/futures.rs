//! Rust's `async fn`: its variables after an `await`, and its calls.

use super::*;

const SERVER: &str = r#"
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
async fn wait(mut turns: usize) {
    std::future::poll_fn(|_| {
        turns = turns.wrapping_sub(1);
        if turns == usize::MAX { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}
async fn serve(name: &str, turns: usize, mut credit: u32) -> usize {
    let doubled = turns * 2;
    let length = name.len();
    credit += doubled as u32;
    std::hint::black_box(credit);
    wait(turns).await;
    let mut total = length + 1; // @resumed
    for round in 0..2 {
        let step = round * 10;
        total += step; // @looping
        wait(1).await;
    }
    if length == 3 { // @decides
        total += 100;
    }
    total
}
fn overwrite_stack() {
    std::hint::black_box([0x5a5a_5a5a_u64; 200]);
}
fn main() {
    let requests = [("ab", 2), ("cde", 2), ("f", 0)];
    let start = |(name, turns)| Box::pin(serve(name, turns, 5)) as Pin<Box<dyn Future<Output = usize>>>;
    let mut tasks = Vec::from(requests.map(start));
    while !tasks.is_empty() {
        tasks.retain_mut(|task| {
            overwrite_stack();
            task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
        });
    }
}
"#;

#[test]
fn variables_and_calls_of_interleaved_futures() {
    const LOST: &str = "<optimized out>";
    for flags in ["", "-Csymbol-mangling-version=v0 -Cpanic=abort"] {
        let scratch = record("server.rs", SERVER, &format!("rustc --edition=2024 {flags}"));
        let resumed = &marked(&scratch, "server.rs", "resumed");
        assert_eq!(hits(&scratch, &[resumed, "name"]), [r#""f""#, r#""ab""#, r#""cde""#]);
        assert_eq!(hits(&scratch, &[resumed, "turns", "--if", "name != \"ab\""]), ["0", "2"]);
        assert_eq!(hits(&scratch, &[resumed, "length"]), ["1", "2", "3"]);
        assert_eq!(hits(&scratch, &[resumed, "doubled"]), ["0", LOST, LOST]);
        assert_eq!(hits(&scratch, &[resumed, "credit"]), ["5", LOST, LOST]);
        let looping = &marked(&scratch, "server.rs", "looping");
        assert_eq!(hits(&scratch, &[looping, "step"]), ["0", "10", "0", "0", "10", "10"]);

        let shown = ask(&scratch, "show", &[&format!("{resumed}#1")]).success().json();
        let body = shown["function"].as_str().unwrap();
        assert!(body.starts_with("server::serve::{"), "{body}");
        let polled = hits(&scratch, &[body, "name"]).concat().replace('"', " ");
        assert_eq!(polled, " ab  cde  f ".repeat(3) + &" ab  cde ".repeat(2));
        let tree = ask(&scratch, "calls", &[&format!("{resumed}#2"), "--depth=0"]).success().json();
        assert_eq!(
            [&tree["calls"][0]["arguments"]["turns"], &tree["calls"][0]["result"]],
            ["2", "13"]
        );
        for name in ["serve", body] {
            let report =
                ask(&scratch, "diff", &["--call", &format!("{name}#2")]).expect_status(1).json();
            let line = report["first_divergence"]["line"].to_string();
            assert_eq!(format!("server.rs:{line}"), marked(&scratch, "server.rs", "decides"));
            let beyond = ask(&scratch, "diff", &["--call", &format!("{name}#4")]);
            beyond.expect_status(2).expect_stderr("made only 3 calls");
        }
    }
}
