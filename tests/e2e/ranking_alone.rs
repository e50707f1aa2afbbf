//! The ranking of a failing run that has no passing run beside it.

use ttd_analysis::{Confidence, DiagnosisOptions, Progress, Ranking, rank_alone};
use ttd_replayer::recording::{Library, ReadOptions};

use crate::harness::{Scratch, TTD, marker_line};

const PRICE: &str = r#"
#include <stdio.h>
static int rate(int count) {
    if (count > 10) // @fault
        return 80;
    return 100;
}
static int unrelated(int count) {
    return count * 3; // @unrelated
}
int main(void) {
    unrelated(4);
    int price = 10 * 7 * rate(10);
    if (price != 5600) { // @check
        puts("wrong");
        return 1;
    }
    return 0;
}
"#;

fn rank(scratch: &Scratch, options: &DiagnosisOptions) -> Ranking {
    let library = Library::new(ReadOptions { worker: Some(TTD.into()), ..ReadOptions::default() });
    let opened = library.open(&scratch.path("run.ttd")).unwrap();
    rank_alone(opened.first_failing(), options, &Progress::default()).unwrap()
}

#[test]
fn one_failing_run_is_ranked_by_its_slice_and_its_fixes() {
    let scratch = Scratch::new();
    let source = scratch.write("price.c", PRICE);
    scratch.compile("price.c", &[]);
    scratch.record("run.ttd", &["./price"]).run().expect_status(1);

    let ranking = rank(&scratch, &DiagnosisOptions::default());
    let suspect = |marker| {
        let line = Some(marker_line(&source, marker));
        ranking.suspects.iter().find(|it| it.place.line() == line).unwrap()
    };
    assert_eq!(ranking.suspects[0].place.line(), Some(marker_line(&source, "fault")));
    let fix = suspect("fault").fix.as_ref().unwrap().to_string();
    assert_eq!(fix, "the run passes if `>` here is `>=`");
    assert!(suspect("check").fix.is_none() && suspect("unrelated").fix.is_none());
    let mut reasons = ranking.suspects.iter().flat_map(|it| &it.reasons).map(ToString::to_string);
    assert_eq!(reasons.find(|reason| reason.contains("passing run")), None);
    assert_eq!(ranking.confidence, Confidence::Medium);
    assert!(ranking.advice[0].starts_with("No run passed"), "{:?}", ranking.advice);

    let untried = rank(&scratch, &DiagnosisOptions { what_if_runs: Some(0), ..Default::default() });
    assert_eq!(untried.confidence, Confidence::Low);
    scratch.ttd(&["diff", "run.ttd"]).run().expect_status(2).expect_stderr("no passing run");
}
