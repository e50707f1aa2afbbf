//! The debug files and the sources to store with a binary: those that its trace has, and those that
//! `--symbols` and `--sources` add.

use anyhow::{Context, Result};
use ttd_replayer::recording::Recording;
use ttd_symbols::Supplement;
use ttd_trace_format::MappedFile;

pub fn debug_file(recording: &Recording, file: &MappedFile) -> Result<Option<Vec<u8>>> {
    let trace = recording.trace();
    if let Some(hash) = trace.debug_info(file.contents).and_then(|info| info.debug_file) {
        return Ok(Some(trace.blob(hash).map_err(|cause| recording.error(cause))?.into_owned()));
    }
    if recording.options().symbol_folders.is_empty() {
        return Ok(None);
    }
    let binary = recording.binary(file.id)?;
    let read = |path| std::fs::read(path).with_context(|| format!("cannot read {path:?}"));
    binary.given_debug_file().map(read).transpose()
}

pub fn supplements(recording: &Recording, file: &MappedFile) -> Result<Vec<Supplement>> {
    let is_stored = !recording.trace().debug_supplements(file.contents).is_empty();
    if !is_stored && recording.options().symbol_folders.is_empty() {
        return Ok(Vec::new());
    }
    Ok(recording.binary(file.id)?.supplements().cloned().collect())
}

/// Gives `take` each path, its text, and whether that is newer than the binary.
pub fn each_source(
    recording: &Recording,
    file: &MappedFile,
    take: &mut impl FnMut(&str, Vec<u8>, bool) -> Result<()>,
) -> Result<()> {
    let trace = recording.trace();
    let stored = trace.debug_info(file.contents).map_or(&[][..], |info| &info.sources);
    for source in stored {
        let bytes = trace.blob(source.contents).map_err(|cause| recording.error(cause))?;
        take(&source.path, bytes.into_owned(), source.newer_than_binary)?;
    }
    if recording.options().source_folders.is_empty() {
        return Ok(());
    }
    let binary = recording.binary(file.id)?;
    for path in binary.portable_module().iter().flat_map(|module| module.source_paths()) {
        if stored.iter().all(|source| *source.path != *path)
            && let Some(bytes) = recording.given_source(&path)
        {
            take(&path, bytes, false)?;
        }
    }
    Ok(())
}
