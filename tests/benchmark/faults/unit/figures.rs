//! Ranks, the fit, and the file of weights.

use crate::answer::{Answer, Attempt, Confidence, EvidenceNames, Suspect};
use crate::case::{Case, Fault};
use crate::fit::{Tuning, threshold};
use crate::mutation::Kind;
use crate::program::{Half, Judge};
use crate::{ranks, weights_file};

fn suspect(is_faulty: bool, ochiai: f64, kinds: &[usize]) -> Suspect {
    let evidence = kinds.iter().map(|kind| (*kind, 1.0)).collect();
    Suspect { is_faulty, has_fix: false, ochiai, evidence }
}

fn answer(half: Half, program: &str, suspects: Vec<Suspect>) -> Answer {
    let [file, function, original, faulty] = Default::default();
    let case = Case {
        name: String::new(),
        program: program.into(),
        half,
        judge: Judge::Output,
        kind: Kind::Logic,
        failure: String::new(),
        fault: Fault { file, function, lines: Vec::new(), changed_line: 1, original, faulty },
        folder: Default::default(),
    };
    let attempt = Attempt { seconds: 1.0, error: None };
    Answer { case, attempt, confidence: Confidence::Low, suspects }
}

/// Of three lines, the first has evidence of this kind, and the others have none.
fn marked(half: Half, program: &str, kind: usize, is_right: bool) -> Answer {
    let lines = vec![
        suspect(is_right, 0.0, &[kind]),
        suspect(!is_right, 0.0, &[]),
        suspect(false, 0.0, &[]),
    ];
    answer(half, program, lines)
}

#[test]
fn a_tie_with_innocent_lines_is_ranked_at_its_middle() {
    let rank = |lines: &[(bool, f64)]| {
        let suspects = Vec::from_iter(lines.iter().map(|it| suspect(it.0, it.1, &[])));
        ranks::by_score(&suspects, |it| it.ochiai)
    };
    assert_eq!(rank(&[(false, 0.9), (false, 0.5), (true, 0.5), (false, 0.5), (true, 0.1)]), 3.0);
    assert_eq!(rank(&[(true, 0.5), (true, 0.5), (false, 0.4)]), 1.0);
    assert_eq!(rank(&[(false, 0.5)]), ranks::UNLISTED);
}

#[test]
fn an_unlisted_fault_counts_as_a_miss() {
    let cells = ranks::cells(&[1.0, 1.5, 10.0, ranks::UNLISTED]);
    assert_eq!(cells, ["1 (25%)", "2 (50%)", "3 (75%)", "5.75"]);
}

#[test]
fn the_fit_finds_the_weight_that_gives_the_observed_odds() {
    // The marked line is faulty 3 times in 4, so e^w / (e^w + 2) = 3/4.
    let answers = [true, true, true, false].map(|it| marked(Half::Tuning, "a", 0, it));
    let names = EvidenceNames(vec!["mark".into()]);
    let weight = |penalty| Tuning::new(&answers, &names, penalty).weights(None, None)[0];
    assert!((weight(1e-9) - 6f64.ln()).abs() < 0.01, "{}", weight(1e-9));
    assert!((0.1..1.0).contains(&weight(1.0)), "{}", weight(1.0));
}

#[test]
fn the_fit_ignores_the_report_half_and_what_is_left_out() {
    let answers = [
        marked(Half::Tuning, "a", 0, true),
        marked(Half::Tuning, "b", 1, true),
        marked(Half::Tuning, "b", 2, true),
        marked(Half::Report, "c", 3, true),
    ];
    let names = EvidenceNames(["cure", "cure.flip", "slice", "late"].map(String::from).into());
    let tuning = Tuning::new(&answers, &names, 0.1);
    let used = |program, group| {
        Vec::from_iter(tuning.weights(program, group).iter().map(|weight| *weight != 0.0))
    };
    assert_eq!(used(None, None), [true, true, true, false]);
    assert_eq!(used(Some("b"), None), [true, false, false, false]);
    assert_eq!(used(None, Some("cure")), [false, false, true, false]);
}

#[test]
fn the_threshold_is_the_lowest_score_that_is_right_often_enough() {
    let answers = [(0.9, 1.0), (0.8, 7.0), (0.7, 3.0), (0.6, 2.0), (0.5, 4.0)];
    assert_eq!(threshold(&answers, 75), Some((0.6, 4)));
    assert_eq!(threshold(&answers, 90), Some((0.9, 1)));
    assert_eq!(threshold(&answers[1..], 90), None);
}

#[test]
fn rewriting_the_weights_keeps_comments_and_order() {
    let old = "# slice = 9\nslice = 1.0  # why\n\n\"cure.flip\" = 2\nunseen = 3.5\n";
    let weights = [("cure.flip", -0.0001), ("slice", 1.25), ("new.one", 4.0)].into();
    assert_eq!(
        weights_file::rewritten(old, weights),
        "# slice = 9\nslice = 1.250  # why\n\n\"cure.flip\" = 0.000\nunseen = 3.5\n\"new.one\" = 4.000\n"
    );
}
