//! `diff` passes long equal stretches at once, and must say what it would have said branch by branch.

use ttd_analysis::Side;
use ttd_replayer::session::Direction::Forward;

use super::*;
use crate::diff::{align, diff, record};

/// Every turn runs 17 statements, by a path that hardly repeats.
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
fn every_row_of_a_long_run_with_rare_detours_is_where_it_should_be() {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("rare.c", RARE_DETOURS), &["-O0"]);
    record(&scratch, "failing.ttd", "./rare 3000000 1234567 2765432");
    record(&scratch, "passing.ttd", "./rare 3000000 -1 -1");
    let alignment = align(&scratch, ["failing.ttd", "passing.ttd"]).alignment;
    let [first, second] = &alignment.regions(0..u64::MAX).unwrap()[..] else { panic!("not two") };
    assert_eq!((first.sizes, second.sizes), ([1, 0], [1, 0]));
    assert_eq!(second.rows.start - first.rows.end, 17 * (2_765_432 - 1_234_567));

    // The row before a detour is the test that led to it.
    let test_of = |turn: u64| {
        let detours = u64::from(turn > 1_234_567) + u64::from(turn > 2_765_432);
        first.rows.start - 1 + 17 * turn - 17 * 1_234_567 + detours
    };
    for turn in [0, 700_001, 1_234_567, 1_234_568, 2_000_003, 2_765_432, 2_999_999] {
        let row = &alignment.rows(test_of(turn), Forward, 1, None).unwrap()[0];
        for (side, trace) in [(Side::Failing, "failing.ttd"), (Side::Passing, "passing.ttd")] {
            let position = row.cells[side].unwrap().position;
            assert_eq!(alignment.row_at(side, position).unwrap(), Some(row.index));
            let shown = answer(&scratch, &["show", trace, &position.to_string(), "turn"]);
            assert_eq!(shown["line"], marker_line(scratch.path("rare.c"), "detour"));
            assert_eq!(shown["values"]["turn"], turn.to_string(), "{trace}");
        }
    }
}

/// The experiments start at a stored state.
#[test]
fn a_fault_half_way_through_a_long_run_is_cured() {
    let scratch = with_long_loop();
    for (name, score) in [("failing.ttd", "50"), ("passing.ttd", "51")] {
        scratch.ttd(&["record", "--checksum", "-o", name, "./long_loop", "4", score]).run();
    }
    assert!(states_in(&scratch, "failing.ttd").len() > 10);
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    assert!(report["suspects"][0]["fix"].is_string(), "{report:#}");
    assert_eq!(report["suspects"][0]["line"], line_of("fault"), "{report:#}");
}
