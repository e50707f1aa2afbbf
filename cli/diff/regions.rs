//! Divergent regions in words, and the list of them all.

use std::collections::HashMap;
use std::fmt::Write;

use ttd_analysis::{Comparison, Region, Side};
use ttd_text::{counted, grouped};

use super::report::marked;
use crate::terminal::{self, FAINT, HEADING, paint};

/// There may be millions, so they are printed this many at a time.
const PAGE: u64 = 4096;

/// For each run. Those that are equal are left out, unless all are.
pub fn operands(comparison: &Comparison, region: &Region) -> [String; 2] {
    let operands = comparison.observations().operands.get(&region.index).map_or(&[][..], Vec::as_slice);
    let has_differing = operands.iter().any(|operand| operand.differs);
    Side::BOTH.map(|side| {
        let shown = operands.iter().filter(|operand| operand.differs || !has_differing);
        Vec::from_iter(shown.map(|operand| operand.describe(side))).join(", ")
    })
}

/// How far the runs went apart.
pub fn extent(comparison: &Comparison, region: &Region) -> String {
    let [failing, passing] = region.sizes.map(|size| size as usize);
    let sizes = format!(
        "{} and {} passing",
        counted(failing, "failing statement"),
        grouped(passing as u64)
    );
    match region.rejoin.map(|site| comparison.alignment.place(Side::Failing, site)) {
        Some(place) => format!("they meet again at {place}, after {sizes}"),
        None => format!("they never meet again, and end after {sizes}"),
    }
}

pub fn print_all(comparison: &Comparison) -> anyhow::Result<()> {
    let (alignment, mut names) = (&comparison.alignment, HashMap::new());
    let mut name = |(side, site)| -> String {
        names.entry((side, site)).or_insert_with(|| marked(&alignment.place(side, site))).clone()
    };
    let count = alignment.region_count();
    let digits = count.to_string().len();
    for first in (0..count).step_by(PAGE as usize) {
        let mut text = String::new();
        if first == 0 {
            writeln!(text, "\n{}, with the statements run apart", paint(HEADING, "Divergences"))?;
        }
        for region in alignment.regions(first..first + PAGE)? {
            let (number, place, [failing, passing]) =
                (region.index + 1, name(region.site), region.sizes);
            let end = region.rejoin.map_or("the end".into(), |site| name((Side::Failing, site)));
            let starts = region.starts.map(|at| at.map_or("none".into(), |at| at.to_string()));
            write!(
                text,
                "  {number:digits$}  {place} to {end}  {failing} failing, {passing} passing"
            )?;
            writeln!(text, "  {}", paint(FAINT, starts.join(" ")))?;
            let [failing, passing] = operands(comparison, &region);
            if !failing.is_empty() {
                writeln!(text, "  {:digits$}    failing {failing}; passing {passing}", "")?;
            }
        }
        terminal::print(text)?;
    }
    Ok(())
}
