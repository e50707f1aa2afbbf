//! Why debug info does not say what was asked of it, and what would make it.

use gimli::constants as dw;

use crate::dwarf::Language;
use crate::dwarf::sections::SharedFileLink;
use crate::{Address, BuildId, FileAddress, Module, Program, is_toolchain_source};

/// Each reads as a clause about "it", the binary or the code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum MissingDebugInfo {
    #[error("its debug info is damaged, or compressed in a way that ttd does not know")]
    Unreadable,
    #[error(
        "its debug info is in a separate file that was not found, or is of another build; give \
         --symbols DIR"
    )]
    SeparateFile,
    #[error(
        "it was stripped; record a build that has -g and is not stripped, or give --symbols DIR"
    )]
    Stripped,
    #[error(
        "it was built without debug info, or that was removed; build with -g (in Rust, `debug = \
         true`) and record again, or give --symbols DIR"
    )]
    NotBuiltIn,
    #[error("its debug info has only lines; build with -g (in Rust, `debug = true`) for variables")]
    OnlyLines,
    #[error(
        "its variables are in a .dwo or .dwp file that was not found, or is of another build; give \
         --symbols DIR"
    )]
    Split,
    #[error("dwz moved a part of its debug info to a file that was not found; give --symbols DIR")]
    Supplementary,
}

impl Module {
    /// Why none of its own code has lines. `None` if some has.
    pub fn missing_lines(&self) -> Option<MissingDebugInfo> {
        let has_own = self.source_paths().iter().any(|path| !is_toolchain_source(path));
        (!has_own).then(|| self.cause_of_missing_lines())
    }

    pub(crate) fn missing_shared_file(&self) -> Option<SharedFileLink<'_>> {
        let link = SharedFileLink::of(self.dwarf_elf())?;
        self.supplements.iter().all(|file| !link.leads_to(file)).then_some(link)
    }

    /// The build id of the `dwz` file that it needs and lacks.
    pub fn missing_shared_id(&self) -> Option<BuildId> {
        self.missing_shared_file().map(|link| BuildId(link.id.to_vec()))
    }

    fn cause_of_missing_lines(&self) -> MissingDebugInfo {
        let has = |name| self.elf.section(name).is_some();
        match self.has_line_info() {
            true if self.source_paths().is_empty() => MissingDebugInfo::Unreadable,
            false if has(".gnu_debuglink") => MissingDebugInfo::SeparateFile,
            false if !has(".symtab") => MissingDebugInfo::Stripped,
            _ => MissingDebugInfo::NotBuiltIn,
        }
    }

    /// Why the variables of the code at an address are not known, or not all of them.
    pub fn missing_debug_info(&self, address: FileAddress) -> Option<MissingDebugInfo> {
        let info = self.debug_info();
        let Some(unit) = info.unit_at(address.0) else {
            return Some(self.cause_of_missing_lines());
        };
        let root = info.root(unit)?;
        if info.missing_split_file(unit).is_some() {
            return Some(MissingDebugInfo::Split);
        }
        if self.missing_shared_file().is_some() {
            return Some(MissingDebugInfo::Supplementary);
        }
        // Full debug info may have no types either, where a unit uses none.
        let function = self.functions_at(address).first().and_then(|&id| info.die(id));
        let is_reduced = root.unit.language() == Language::Rust
            || function.is_none_or(|function| !function.has(dw::DW_AT_frame_base))
            || root.string(dw::DW_AT_producer).is_some_and(|flags| flags.contains(" -g1"));
        (is_reduced && !info.outline(unit).has_types()).then_some(MissingDebugInfo::OnlyLines)
    }
}

impl Program {
    /// As [`Module::missing_debug_info`]. `None` for code of no file.
    pub fn missing_debug_info(&self, address: Address) -> Option<MissingDebugInfo> {
        let (loaded, address) = self.module_at(address)?;
        loaded.module.missing_debug_info(address)
    }
}
