//! The faults that are offered for a line, and the lines that then count as faulty.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::mutation::{Declarations, Kind, Source, choose};
use crate::program::Language;

const C: &str = r#"struct box { int width, height; char *name; };
int measure(struct box *b, int low, int high) {
  int size = b->width; /* a < b */
  if (size < low ||
      size > high && b->name)
    return 0;
  assert(size != 0);
#if FAST
  if (b->height) {
#else
  if (is_tall(b)) {
#endif
    draw_line(b, "a && b");
  }
  switch (size) {
    case 1:
    case 2: draw_dot(b, low); break;
    case 3: size++; break;
  }
  return size;
}
int after(void) { return 8; }
"#;

const RUST: &str = "impl<'a> Scanner<'a> {
    fn kind(&self, all: Vec<char>) -> u8 {
        let is_quote = || self.0 == '\\'';
        match all[0] {
            'a' | 'b' => 1,
            '{' => { self.skip(); 2 }
            _ => 0,
        }
    }
}
";

fn source(text: &str) -> Source {
    Source::new("file".into(), if text == C { Language::C } else { Language::Rust }, text.into())
}

/// The changed lines of each fault that is offered, with single spaces.
fn faults(text: &str, kind: Kind, line: u32) -> Vec<String> {
    let (source, mut rng) = (source(text), Rng::with_seed(0));
    let declarations = Declarations::new([&source]);
    let edits = (0..200).filter_map(|_| choose(kind, &source, line, &declarations, &mut rng));
    let faults = edits.map(|edit| {
        let faulty = edit.apply(&source, 0..text.len());
        assert_eq!(faulty.lines().count(), text.lines().count());
        let lines = (1..).zip(faulty.lines()).filter(|it| edit.lines(&source).contains(&it.0));
        Vec::from_iter(lines.flat_map(|(_, line)| line.split_whitespace())).join(" ")
    });
    BTreeSet::from_iter(faults).into_iter().collect()
}

#[test]
fn a_term_is_removed_by_the_precedence_of_its_operator() {
    assert_eq!(faults(C, Kind::RemovedTerm, 4), ["if (", "if (size < low )"]);
    assert_eq!(faults(C, Kind::RemovedTerm, 5), ["b->name)", "size > high )"]);
}

#[test]
fn statements_and_early_exits_are_removed_whole() {
    assert_eq!(faults(C, Kind::RemovedEarlyExit, 4), [""]);
    assert_eq!(faults(C, Kind::RemovedStatement, 13), [""]);
    assert_eq!(faults(C, Kind::RemovedStatement, 18), ["case 3: ; break;", "case 3: size++;"]);
}

#[test]
fn a_shared_case_loses_only_one_label() {
    assert_eq!(faults(C, Kind::RemovedCase, 17), ["draw_dot(b, low); break;"]);
    assert_eq!(faults(C, Kind::RemovedCase, 18), [""]);
    assert_eq!(faults(RUST, Kind::RemovedCase, 5), ["'b' => 1,"]);
    assert_eq!(faults(RUST, Kind::RemovedCase, 6), [""]);
}

#[test]
fn a_wrong_name_has_the_same_type_or_a_like_spelling() {
    assert_eq!(faults(C, Kind::WrongVariable, 3), ["int size = b->height; /* a < b */"]);
    assert_eq!(faults(C, Kind::WrongVariable, 20), ["return low;"]);
    assert_eq!(faults(C, Kind::WrongCallee, 13), [r#"draw_dot(b, "a && b");"#]);
    assert_eq!(faults(C, Kind::SwappedArguments, 13), [r#"draw_line("a && b", b);"#]);
}

#[test]
fn a_constant_changes_by_more_than_one_even_after_an_unbalanced_conditional() {
    let faults = faults(C, Kind::Constant, 22);
    assert!(faults.contains(&"int after(void) { return 4; }".into()), "{faults:?}");
    assert!(!faults.contains(&"int after(void) { return 8; }".into()));
    let source = source(C);
    let function = source.function_of(source.tokens_on(22).end - 2).unwrap();
    assert_eq!(source.at(function.name), "after");
}

#[test]
fn what_only_looks_like_a_place_for_a_fault_is_left_alone() {
    for (text, kind, line) in [
        (C, Kind::Comparison, 3),
        (C, Kind::RemovedStatement, 3),
        (C, Kind::Comparison, 7),
        (C, Kind::RemovedStatement, 7),
        (C, Kind::Logic, 13),
        (RUST, Kind::Comparison, 2),
        (RUST, Kind::Logic, 3),
        (RUST, Kind::Constant, 3),
        (RUST, Kind::RemovedCase, 7),
    ] {
        assert_eq!(faults(text, kind, line), [""; 0], "{kind:?} in line {line}");
    }
}

#[test]
fn removed_code_is_found_by_its_neighbours_in_the_function() {
    let faulty_lines = |kind, line, with_code: &[u32]| {
        let source = source(C);
        let edit = choose(kind, &source, line, &Declarations::new([]), &mut Rng::with_seed(0));
        edit.unwrap().faulty_lines(kind, &source, |line| with_code.contains(&line))
    };
    assert_eq!(faulty_lines(Kind::Comparison, 4, &[3, 4, 5]), [4]);
    assert_eq!(faulty_lines(Kind::RemovedStatement, 13, &[7, 9, 15, 20]), [9, 15]);
    assert_eq!(faulty_lines(Kind::RemovedStatement, 13, &[1, 22]), [0; 0]);
    assert_eq!(faulty_lines(Kind::RemovedTerm, 5, &[3, 4, 5, 6, 7]), [4, 5, 6]);
    assert_eq!(faulty_lines(Kind::RemovedCase, 18, &[13, 15, 17, 20]), [15, 17, 20]);
}
