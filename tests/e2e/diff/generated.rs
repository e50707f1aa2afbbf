//! Properties of alignment, on seeded random programs with loops, switches, recursion, early exits
//! and `longjmp`.
//!
//! Their conditions depend only on loop counters and arguments. So one that is flipped, once, makes
//! exactly one divergent region, and it begins there.

use fastrand::Rng;
use ttd_analysis::{Row, Side};
use ttd_replayer::session::Direction::{Backward, Forward};

use super::*;

const FUNCTIONS: u32 = 4;

struct Generator {
    random: Rng,
    lines: Vec<String>,
    /// The function being written. It calls only itself and those before it.
    function: u32,
}

impl Generator {
    /// `./program ROUNDS LINE N` flips the condition on that line the Nth time that it is tested,
    /// and prints each condition's line and how often it was.
    fn program(seed: u64) -> Vec<String> {
        let mut it = Self { random: Rng::with_seed(seed), lines: Vec::new(), function: 0 };
        it.add("#include <setjmp.h>\n#include <stdio.h>\n#include <stdlib.h>");
        it.add("static volatile int sink, tests[2000], line, nth;\nstatic jmp_buf escape;");
        it.add("#define FLIP(c) ((c) ^ ((++tests[__LINE__] == nth) & (line == __LINE__)))");
        for function in 0..FUNCTIONS {
            it.function = function;
            it.add(&format!("static void f{function}(int i0, int fuel) {{"));
            it.block(0, 0);
            it.add("}");
        }
        it.add("int main(int argc, char **argv) {\nline = atoi(argv[2]), nth = atoi(argv[3]);");
        it.add(
            "for (volatile int round = 0; round < atoi(argv[1]); round++)\nif (!setjmp(escape))",
        );
        it.add(&format!("f{}(round, 2);", FUNCTIONS - 1));
        it.add("for (int i = 0; i < 2000; i++)\nprintf(\"%d %d\\n\", i, tests[i]);\n}");
        it.lines
    }

    fn add(&mut self, text: &str) {
        self.lines.extend(text.lines().map(str::to_owned));
    }

    fn number(&mut self, loops: u32) -> String {
        let (first, second) = (self.random.u32(..=loops), self.random.u32(..=loops));
        format!("(i{first} * {} + i{second} + fuel)", self.random.u32(1..6))
    }

    fn condition(&mut self, loops: u32, one_in: u32) -> String {
        format!("if (FLIP({} % {one_in} == {}))", self.number(loops), self.random.u32(..one_in))
    }

    fn block(&mut self, depth: u32, loops: u32) {
        for _ in 0..self.random.u32(2..5) {
            self.statement(depth, loops);
        }
    }

    fn nest(&mut self, opening: &str, depth: u32, loops: u32) {
        self.add(opening);
        self.block(depth + 1, loops);
    }

    fn statement(&mut self, depth: u32, loops: u32) {
        let (number, often, seldom) =
            (self.number(loops), self.condition(loops, 2), self.condition(loops, 7));
        match self.random.u32(if depth < 2 { 0..12 } else { 5..12 }) {
            0 | 1 => {
                self.nest(&format!("{often} {{"), depth, loops);
                if self.random.bool() {
                    self.nest("} else {", depth, loops);
                }
                self.add("}");
            }
            2 | 3 => {
                let i = format!("i{}", loops + 1);
                self.nest(
                    &format!("for (int {i} = 0; {i} < 1 + {number} % 3; {i}++) {{"),
                    depth,
                    loops + 1,
                );
                self.add("}");
            }
            4 => {
                self.add(&format!(
                    "switch ({number} % 6) {{\ncase 0: sink++;\ncase 1: sink--; break;"
                ));
                self.add("case 2: sink += 2;\ncase 3: sink += 3;");
                self.nest("case 4: {", depth, loops);
                self.add("}\n}");
            }
            5 | 6 if self.function > 0 => {
                let callee = self.random.u32(..self.function);
                self.add(&format!("f{callee}({number} % 50, 1);"));
            }
            7 => self.add(&format!("if (fuel > 0)\nf{}({number} % 50, fuel - 1);", self.function)),
            8 | 9 => {
                let exits = ["return;", "longjmp(escape, 1);", "break;", "continue;"];
                let exit = exits[self.random.usize(..if loops > 0 { 4 } else { 2 })];
                self.add(&format!("{seldom}\n{{ sink++; {exit} }}"));
            }
            _ => self.add(&format!("{often}\nsink += {number};")),
        }
    }
}

/// Records `passing.ttd`, and returns each condition's line and how often it was tested.
fn record_plain(scratch: &Scratch, rounds: u32) -> Vec<(u32, u32)> {
    let command = ["./program", &rounds.to_string(), "0", "0"];
    let output = scratch.record("passing.ttd", &command).run().success().stdout;
    let counts = output.lines().filter_map(|line| line.split_once(' '));
    let counts = counts.map(|(line, count)| (line.parse().unwrap(), count.parse().unwrap()));
    counts.filter(|&(_, count)| count > 0).collect()
}

fn all_rows(comparison: &Comparison) -> Vec<Row> {
    comparison.alignment.rows(0, Forward, usize::MAX, None).unwrap()
}

/// Every row has both runs at one position.
fn assert_aligns_with_itself(scratch: &Scratch, trace: &str) -> Vec<Row> {
    let comparison = align(scratch, [trace, trace]);
    let rows = all_rows(&comparison);
    assert_eq!(comparison.alignment.region_count(), 0);
    assert!(
        rows.len() > 10
            && rows.iter().all(|it| it.cells[0].is_some() && it.cells[0] == it.cells[1])
    );
    rows
}

/// Each run's statements are all there, once and in order, and those that share a row are alike.
fn assert_keeps_order(comparison: &Comparison, alone: [&[Row]; 2]) {
    let rows = all_rows(comparison);
    for (side, alone) in alone.into_iter().enumerate() {
        let positions = |rows: &[Row]| {
            Vec::from_iter(rows.iter().filter_map(|row| Some(row.cells[side]?.position)))
        };
        assert!(positions(&rows).is_sorted() && positions(&rows) == positions(alone));
    }
    let regions = comparison.alignment.regions(0..u64::MAX).unwrap();
    for (index, row) in (0..).zip(&rows) {
        let line = |side: Side| Some(comparison.alignment.line(side, row.cells[side]?.site));
        assert_eq!(row.index, index);
        assert_eq!(row.region.is_none(), line(Side::Failing) == line(Side::Passing), "{row:?}");
        assert!(row.region.is_none_or(|it| regions[it as usize].rows.contains(&index)));
    }
    for region in regions {
        let rows = &rows[region.rows.start as usize..region.rows.end as usize];
        let size = |side: usize| rows.iter().filter(|row| row.cells[side].is_some()).count() as u64;
        assert_eq!(region.sizes, [size(0), size(1)]);
    }
}

#[test]
fn one_flipped_condition_makes_one_region_that_begins_at_it() {
    for seed in 0..10 {
        let text = Generator::program(seed).join("\n");
        let (scratch, _) = build("program.c", &text, &[]);
        let (conditions, mut random) = (record_plain(&scratch, 6), Rng::with_seed(seed));
        let plain = assert_aligns_with_itself(&scratch, "passing.ttd");
        for _ in 0..3 {
            let (line, count) = random.choice(conditions.clone()).unwrap();
            let command = format!("./program 6 {line} {}", random.u32(1..=count));
            record(&scratch, "failing.ttd", &command);
            let comparison = align(&scratch, ["failing.ttd", "passing.ttd"]);
            let place = comparison.divergence.as_ref().and_then(|it| it.place.line());
            let found = (place, comparison.alignment.region_count());
            assert_eq!(found, (Some(line), 1), "seed {seed}, {command}");
            assert_keeps_order(
                &comparison,
                [&assert_aligns_with_itself(&scratch, "failing.ttd"), &plain],
            );
        }
    }
}

#[test]
fn an_edited_condition_is_the_first_divergence_between_builds() {
    for seed in 10..16 {
        let mut lines = Generator::program(seed);
        let (scratch, _) = build("program.c", &lines.join("\n"), &[]);
        let (line, _) = Rng::with_seed(seed).choice(record_plain(&scratch, 6)).unwrap();
        let condition = &mut lines[line as usize - 1];
        *condition =
            condition.replace("FLIP(", ["!FLIP(", "(i0 < 0) + 1 - FLIP("][seed as usize % 2]);
        scratch.write("program.c", format!("// One more line.\n{}", lines.join("\n")));
        scratch.compile("program.c", &[]);
        record(&scratch, "failing.ttd", "./program 6 0 0");
        let place = align(&scratch, ["failing.ttd", "passing.ttd"]).divergence.unwrap().place;
        assert_eq!((place.line(), place.is_changed), (Some(line + 1), true), "seed {seed}");
    }
}

#[test]
fn optimised_runs_keep_their_order() {
    for seed in 16..20 {
        let (scratch, _) = build("program.c", &Generator::program(seed).join("\n"), &["-O2"]);
        let (line, count) = Rng::with_seed(seed).choice(record_plain(&scratch, 6)).unwrap();
        record(&scratch, "failing.ttd", &format!("./program 7 {line} {count}"));
        let alone =
            ["failing.ttd", "passing.ttd"].map(|it| assert_aligns_with_itself(&scratch, it));
        let comparison = align(&scratch, ["failing.ttd", "passing.ttd"]);
        assert!(comparison.alignment.region_count() > 0);
        assert_keeps_order(&comparison, [&alone[0], &alone[1]]);
    }
}

const LONG: &str = r#"
#include <stdlib.h>
static volatile int sink;
static void inner(int turns) {
    for (int i = 0; i < turns; i++)
        sink++;
}
int main(int argc, char **argv) {
    for (int i = 0, every = atoi(argv[1]); i < 3000; i++) {
        if (i % every == 0)
            inner(i == 1500 ? 40000 : 3);
        inner(i == 2000 ? 40000 : 2);
    }
}
"#;

#[test]
fn any_window_of_a_long_alignment_agrees_with_the_whole() {
    let (scratch, _) = build("long.c", LONG, &[]);
    record(&scratch, "failing.ttd", "./long 5");
    record(&scratch, "passing.ttd", "./long 7");
    let comparison = align(&scratch, ["failing.ttd", "passing.ttd"]);
    let (alignment, rows, mut random) =
        (&comparison.alignment, all_rows(&comparison), Rng::with_seed(1));
    let regions = alignment.regions(0..u64::MAX).unwrap();
    assert_eq!(regions.len(), (0..3000).filter(|i| (i % 5 == 0) != (i % 7 == 0)).count());
    for _ in 0..40 {
        let (from, depth) = (random.usize(..rows.len()), random.bool().then_some(0));
        let shown = |rows: &[Row]| {
            Vec::from_iter(
                rows.iter().copied().filter(|it| depth.is_none_or(|depth| it.depth <= depth)),
            )
        };
        let (before, after) = (shown(&rows[..from]), shown(&rows[from..]));
        let window = |direction| alignment.rows(from as u64, direction, 50, depth).unwrap();
        assert_eq!(window(Forward), after[..after.len().min(50)]);
        assert_eq!(window(Backward), before[before.len().saturating_sub(50)..]);

        let Row { index, cells, .. } = rows[from];
        let side = if cells[0].is_some() { Side::Failing } else { Side::Passing };
        let position = cells[side].unwrap().position;
        assert_eq!(alignment.row_at(side, position).unwrap(), Some(index));
        let other = alignment.counterpart(side, position).unwrap();
        assert!(other.is_some() && cells[side.other()].is_none_or(|it| Some(it.position) == other));

        let near = |direction| alignment.region_near(index, direction).unwrap().map(|it| it.index);
        assert_eq!(
            near(Forward),
            regions.iter().find(|it| it.rows.start > index).map(|it| it.index)
        );
        assert_eq!(
            near(Backward),
            regions.iter().rfind(|it| it.rows.start < index).map(|it| it.index)
        );
    }
    let (file, _) = comparison.failing.first_statement.clone().unwrap().source.unwrap();
    assert_eq!(comparison.failing.hit_count(&file, 11), 600);

    let (cancelled, runs) =
        (Progress::default(), ["failing.ttd", "passing.ttd"].map(|it| scratch.path(it)));
    cancelled.cancel();
    let runs = Runs::open(&Library::new(Default::default()), &runs).unwrap();
    let outcome = Comparison::align(&runs, &ComparisonOptions::default(), &cancelled);
    assert!(matches!(outcome, Err(ttd_analysis::Error::Cancelled)));
}
