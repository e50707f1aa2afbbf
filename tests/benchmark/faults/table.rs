//! Prints Markdown tables.

/// The columns of `figures` are aligned to the right.
pub fn print_head(labels: &[&str], figures: &[&str]) {
    println!("\n| {} |", [labels, figures].concat().join(" | "));
    println!("|{}{}", "---|".repeat(labels.len()), "--:|".repeat(figures.len()));
}

pub fn print_row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", Vec::from_iter(cells).join(" | "));
}
