//! The `report` stage: tables of where `ttd` ranked the faults.

use std::collections::BTreeMap;

use crate::answer::{Answer, Confidence};
use crate::fit::{self, Tuning};
use crate::program::Half;
use crate::ranks;
use crate::table::{print_head, print_row};

fn lower_case(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn ochiai_rank(answer: &Answer) -> f64 {
    ranks::by_score(&answer.suspects, |suspect| suspect.ochiai)
}

/// By half, and then by `key`.
fn grouped<K: Ord>(
    answers: &[Answer],
    key: impl Fn(&Answer) -> K,
) -> BTreeMap<(Half, K), Vec<&Answer>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for answer in answers {
        groups.entry((answer.case.half, key(answer))).or_default().push(answer);
    }
    groups
}

fn each(answers: &[&Answer], figure: impl Fn(&Answer) -> f64) -> Vec<f64> {
    answers.iter().map(|answer| figure(answer)).collect()
}

pub fn print_summary(answers: &[Answer], tuning: &Tuning) {
    print_ranks("Faults", answers, |_| ((), "all".into()));
    print_ranks("Program", answers, |it| ((), it.case.program.clone()));
    print_ranks("Code", answers, |it| {
        ((), if it.case.kind.removes_code() { "removed" } else { "changed" }.into())
    });
    print_ranks("Kind of fault", answers, |it| (it.case.kind, it.case.kind.name().into()));
    if tuning.is_empty() {
        eprintln!("Evidence cannot be left out: the tuning half has no answers to fit weights to.");
    } else {
        print_left_out(answers, tuning);
    }
    print_confidence(answers);
}

/// `group` gives the order of an answer's row, and its title.
fn print_ranks<K: Ord>(title: &str, answers: &[Answer], group: impl Fn(&Answer) -> (K, String)) {
    let ochiai = ["Ochiai: first", "Top 5", "Top 10", "Median rank"];
    print_head(
        &["Half", title],
        &[&["Cases"], &ranks::COLUMNS[..], &["Median time"], &ochiai].concat(),
    );
    for ((half, (_, title)), answers) in grouped(answers, group) {
        let seconds = ranks::median(&each(&answers, |it| it.attempt.seconds));
        let mut row = vec![lower_case(half), title, answers.len().to_string()];
        row.extend(ranks::cells(&each(&answers, ranks::as_listed)));
        row.push(format!("{seconds:.1} s"));
        row.extend(ranks::cells(&each(&answers, ochiai_rank)));
        print_row(row);
    }
}

fn print_left_out(answers: &[Answer], tuning: &Tuning) {
    let groups = [None].into_iter().chain(tuning.groups().into_iter().map(Some));
    let refitted = Vec::from_iter(groups.map(|group| (group, tuning.weights(None, group))));
    print_head(&["Half", "Evidence left out"], &ranks::COLUMNS);
    for ((half, ()), answers) in grouped(answers, |_| ()) {
        for (group, weights) in &refitted {
            let cells = ranks::cells(&each(&answers, |it| fit::rank(it, weights)));
            let group = group.map_or("nothing".into(), |group| format!("`{group}`"));
            print_row([lower_case(half), group].into_iter().chain(cells));
        }
    }
}

fn print_confidence(answers: &[Answer]) {
    print_head(&["Half", "Confidence"], &["Answers", "Fault in the top 3"]);
    for ((half, ()), answers) in grouped(answers, |_| ()) {
        for confidence in [Confidence::High, Confidence::Medium, Confidence::Low] {
            let answers = answers.iter().filter(|it| it.confidence == confidence);
            let count = answers.clone().count();
            let right =
                ranks::share(answers.filter(|it| ranks::as_listed(it) <= 3.0).count(), count);
            print_row([lower_case(half), lower_case(confidence), count.to_string(), right]);
        }
    }
}

pub fn print_cases(answers: &[Answer]) {
    let labels = ["Case", "Kind", "Failure", "Fault", "Confidence", "Fix"];
    print_head(&labels, &["Rank", "Ochiai", "Lines", "Time"]);
    for answer @ Answer { case, attempt, suspects, .. } in answers {
        let has_fix = suspects.iter().any(|it| it.is_faulty && it.has_fix);
        print_row([
            case.name.clone(),
            case.kind.name().into(),
            case.failure.clone(),
            format!("{}:{}", case.fault.file, case.fault.changed_line),
            if attempt.error.is_some() {
                "**error**".into()
            } else {
                lower_case(answer.confidence)
            },
            if has_fix { "yes" } else { "no" }.into(),
            ranks::text(ranks::as_listed(answer)),
            ranks::text(ochiai_rank(answer)),
            suspects.len().to_string(),
            format!("{:.1} s", attempt.seconds),
        ]);
    }
}
