//! Usage: driver INPUT. Its first line has an algorithm, a view and a radius of context. Each other
//! line starts with `-` if only the old text has it, `+` if only the new one does, or else `=`.
//! Prints that view of their difference.

use std::{env, fs};

use similar::{Algorithm, TextDiff, get_close_matches, utils};

fn main() {
    let input = fs::read_to_string(env::args().nth(1).unwrap()).unwrap();
    let (head, body) = input.split_once('\n').unwrap();
    let head: Vec<&str> = head.split(' ').collect();
    let without = |mark: char| -> String {
        let lines = body.split_inclusive('\n').filter(|line| !line.starts_with(mark));
        lines.map(|line| &line[1..]).collect()
    };
    let (old, new, radius) = (&without('+')[..], &without('-')[..], head[2].parse().unwrap());
    let algorithm = match head[0] {
        "myers" => Algorithm::Myers,
        "patience" => Algorithm::Patience,
        _ => Algorithm::Lcs,
    };
    let lines = || TextDiff::configure().algorithm(algorithm).diff_lines(old, new);
    match head[1] {
        "unified" => print!("{}", lines().unified_diff().context_radius(radius).header("a", "b")),
        "operations" => println!("{:?} {}", lines().grouped_ops(radius), lines().ratio()),
        "words" => println!("{:?}", utils::diff_words(algorithm, old, new)),
        "characters" => {
            let (old, new) = (&old[..old.len().min(40)], &new[..new.len().min(40)]);
            println!("{:?}", utils::diff_chars(algorithm, old, new));
        }
        "closest" => {
            let words: Vec<&str> = new.split_whitespace().take(20).collect();
            let word = old.split_whitespace().last().unwrap_or_default();
            println!("{:?}", get_close_matches(word, &words, radius + 2, 0.3));
        }
        _ => {
            let diff = lines();
            for operation in diff.ops() {
                for change in diff.iter_inline_changes_deadline(operation, None) {
                    println!("{:?} {:?} {change}", change.old_index(), change.new_index());
                }
            }
        }
    }
}
