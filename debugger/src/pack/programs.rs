//! The programs and libraries of the runs that are not installed, with their debug files.

use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use ttd_symbols::Elf;
use ttd_text::shell_words;

use super::debug_info;
use super::inputs::{Inputs, is_installed};
use super::plan::Plan;
use super::selection::Selected;

/// Gives `take` each one once, with its path. A debug file has the path of its program.
pub fn each(
    runs: &[Selected],
    inputs: &Inputs,
    mut take: impl FnMut(&str, &Elf) -> Result<()>,
) -> Result<()> {
    let mut seen = FxHashSet::default();
    for run in runs {
        let recording = &run.recording;
        for file in run.files().filter(|file| !is_installed(&file.path)) {
            if inputs.stored.contains_key(&file.contents) || !seen.insert(file.contents) {
                continue;
            }
            let program =
                recording.trace().blob(file.contents).map_err(|it| recording.error(it))?;
            let debug_file = debug_info::debug_file(recording, file)?;
            for bytes in [program.into_owned()].into_iter().chain(debug_file) {
                if let Ok(elf) = Elf::new(Arc::new(bytes)) {
                    take(&String::from_utf8_lossy(&file.path), &elf)?;
                }
            }
            for supplement in debug_info::supplements(recording, file)? {
                take(&String::from_utf8_lossy(&file.path), &supplement.file)?;
            }
        }
    }
    Ok(())
}

/// The parts that can hold a constant: its data, and the macros in its debug info.
pub fn constants(elf: &Elf) -> Vec<&[u8]> {
    let data = elf.sections.iter().filter(|it| it.addresses.start != 0 && !it.executable);
    let section = |name: &str| elf.section(name).or_else(|| elf.section(&format!("{name}.dwo")));
    let macros = match section(".debug_macro") {
        Some(macros) => [Some(macros), section(".debug_str")],
        None => [section(".debug_macinfo"), None],
    };
    let sections = data.chain(macros.into_iter().flatten());
    let parts = Vec::from_iter(sections.map(|section| elf.contents(section)));
    if parts.is_empty() { vec![elf.bytes()] } else { parts }
}

/// A credential cannot be overwritten in a compressed section, which would change its length.
pub fn refuse_if_compressed(plan: &Plan<'_>) -> Result<()> {
    let is_to_go = |unit: &usize| plan.filler(*unit).is_some();
    if plan.credential_units().filter(is_to_go).all(|it| plan.credentials.all[it].is_short()) {
        return Ok(());
    }
    each(plan.runs, plan.inputs, |path, elf| {
        let compressed = elf.sections.iter().filter(|section| section.compressed);
        let copies = compressed.flat_map(|section| plan.credentials.copies(elf.contents(section)));
        let Some(unit) = copies.map(|(_, unit)| unit).find(is_to_go) else { return Ok(()) };
        let credential = &plan.credentials.all[unit];
        let name = plan.credentials.overwritten_in(&credential.label);
        bail!(
            "{} holds {name} ({}) in its compressed debug info, where it cannot be overwritten. \
             Nothing was written. Build it with -gz=none and record it again, or give {} to leave it \
             in the trace",
            plan.credentials.overwritten_in(path),
            credential.kind,
            shell_words(&["--keep", &name])
        )
    })
}
