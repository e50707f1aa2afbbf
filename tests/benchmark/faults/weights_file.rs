//! Rewrites the ranking's table of weights.

use std::collections::BTreeMap;

fn line(name: &str, weight: f64) -> String {
    let name = if name.contains('.') { format!("\"{name}\"") } else { name.into() };
    // Adding zero turns -0.0 into 0.0.
    format!("{name} = {:.3}", (weight * 1000.0).round() / 1000.0 + 0.0)
}

/// `old` with these weights. Its comments and order stay, and new names go last. A name without a
/// weight was evidence in no case, and keeps the one it has.
pub fn rewritten(old: &str, mut weights: BTreeMap<&str, f64>) -> String {
    let mut text = String::new();
    for old_line in old.lines() {
        let (setting, comment) = old_line.split_at(old_line.find('#').unwrap_or(old_line.len()));
        let name = setting.split_once('=').map(|(name, _)| name.trim().trim_matches('"'));
        text += &match name.and_then(|name| weights.remove_entry(name)) {
            Some((name, weight)) => {
                line(name, weight) + &setting[setting.trim_end().len()..] + comment
            }
            None => old_line.into(),
        };
        text.push('\n');
    }
    text + &String::from_iter(weights.into_iter().map(|(name, weight)| line(name, weight) + "\n"))
}
