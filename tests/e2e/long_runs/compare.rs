//! `diff` passes long equal stretches at once, and must say what it would have said branch by branch.

use super::*;
use crate::diff::{compare, diff, record};

/// Every turn runs the same number of statements, by a path that hardly repeats.
const RARE_DETOURS: &str = r#"
#include <stdlib.h>
static long detours;
static unsigned next(unsigned state, int depth) {
    if (depth > 0)
        return next(state, depth - 1);
    if (state >> 20 & 1)
        state = state * 1103515245 + 12345;
    else
        state = state * 22695477 + 1;
    return state;
}
int main(int count, char **words) {
    long turns = atol(words[1]), first = atol(words[2]), second = atol(words[3]);
    unsigned state = 1;
    for (long turn = 0; turn < turns; turn++) {
        state = next(state, 2);
        if ((turn == first) | (turn == second)) // @detour
            detours++;
    }
    return detours != 0;
}
"#;

#[test]
fn rare_detours_in_a_long_run_keep_their_places_and_every_statement_is_counted() {
    let scratch = Scratch::new();
    let source = scratch.write("rare.c", RARE_DETOURS);
    scratch.compile("rare.c", &["-O0"]);
    let statements_in = |turns: u64| {
        record(&scratch, "short.ttd", &format!("./rare {turns} -1 -1"));
        diff(&scratch, &["short.ttd", "short.ttd"])["failing"]["statements"].as_u64().unwrap()
    };
    let (of_10, of_11) = (statements_in(10), statements_in(11));
    let expected = of_10 + (of_11 - of_10) * (3_000_000 - 10);

    let report = compare(&scratch, "./rare 3000000 1234567 2765432", "./rare 3000000 -1 -1");
    assert_eq!(report["passing"]["statements"], expected);
    assert_eq!(report["failing"]["statements"], expected + 2);
    let regions = report["divergences"].as_array().unwrap();
    assert_eq!(regions.len(), 2, "{report:#}");
    for (region, turn) in regions.iter().zip(["1234567", "2765432"]) {
        assert_eq!(region["line"], marker_line(&source, "detour"));
        assert_eq!((&region["failing_size"], &region["passing_size"]), (&1.into(), &0.into()));
        for side in ["failing", "passing"] {
            let position = region[format!("{side}_position")].as_str().unwrap();
            let shown = answer(&scratch, &["show", &format!("{side}.ttd"), position, "turn"]);
            assert_eq!(shown["values"]["turn"], turn, "{side}");
        }
    }
}

/// Experiments start at a stored state. What was printed before it still counts.
#[test]
fn a_fault_half_way_through_a_long_run_is_cured() {
    let scratch = with_long_loop();
    let report = compare(&scratch, "./long_loop 60 50", "./long_loop 60 51");
    assert!(!states_in(&scratch, "failing.ttd").is_empty());
    assert_eq!(report["suspects"][0]["line"], line_of("fault"), "{report:#}");
}
