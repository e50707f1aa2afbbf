//! Which binaries are loaded where, at one moment of a run.

use std::sync::Arc;

use ttd_symbols::{FileAddress, LoadBias, LoadedModule, Program, SourceFrame};
use ttd_trace_format::{Address, Backing, FileId, Mappings, Position};

use super::{Binary, Error, Recording};

#[derive(Clone)]
pub struct LoadedBinary {
    pub file: FileId,
    pub binary: Arc<Binary>,
    pub bias: LoadBias,
}

impl LoadedBinary {
    pub fn to_file(&self, address: Address) -> FileAddress {
        self.bias.to_file(address)
    }

    pub fn to_runtime(&self, address: FileAddress) -> Address {
        self.bias.to_runtime(address)
    }

    /// The functions that an address is in, innermost first.
    pub fn frames_at(&self, address: Address) -> Vec<SourceFrame> {
        let module = self.binary.module();
        module.map(|module| module.frames_at(self.to_file(address))).unwrap_or_default()
    }
}

/// An address space, with the run that gives its file ids their meaning.
#[derive(Clone)]
pub struct MappedBinaries {
    recording: Recording,
    pub mappings: Mappings,
}

impl MappedBinaries {
    pub fn new(recording: Recording, mappings: Mappings) -> Self {
        Self { recording, mappings }
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The ELF file whose code is mapped at an address.
    pub fn binary_at(&self, address: Address) -> Result<Option<LoadedBinary>, Error> {
        let Some((_, mapping)) = self.mappings.at(address) else { return Ok(None) };
        let Backing::File { id: file, base } = mapping.backing else { return Ok(None) };
        let binary = self.recording.binary(file)?;
        let linked = binary.portable_module().and_then(|elf| elf.address_of_offset(address - base));
        let bias = linked.map(|linked| LoadBias(address.0.wrapping_sub(linked.0)));
        Ok(bias.map(|bias| LoadedBinary { file, binary, bias }))
    }

    /// Every ELF file that has code mapped, in order of address.
    pub fn binaries(&self) -> Result<Vec<LoadedBinary>, Error> {
        let mut loaded: Vec<LoadedBinary> = Vec::new();
        for (span, mapping) in self.mappings.iter() {
            let Backing::File { id: file, base } = mapping.backing else { continue };
            if !mapping.protection.executable() {
                continue;
            }
            let binary = self.recording.binary(file)?;
            let (start, offset) = (span.start, span.start - base);
            let bias = binary.portable_module().and_then(|elf| elf.load_bias(start, offset, true));
            let is_new = |bias: &LoadBias| {
                loaded.last().is_none_or(|last| (last.file, last.bias) != (file, *bias))
            };
            if let Some(bias) = bias.filter(is_new) {
                loaded.push(LoadedBinary { file, binary, bias });
            }
        }
        Ok(loaded)
    }

    /// The same binaries, for questions about their code.
    pub fn program(&self) -> Result<Program, Error> {
        let module = |LoadedBinary { binary, bias, .. }| {
            Some(LoadedModule {
                name: binary.name().into(),
                module: binary.shared_module()?.clone(),
                bias,
            })
        };
        Ok(Program::new(self.binaries()?.into_iter().filter_map(module).collect()))
    }
}

impl Recording {
    /// The address space at a position, worked out from the events before it.
    pub fn layout_at(&self, position: Position) -> Result<MappedBinaries, Error> {
        self.image(position.image)?;
        let lineage = self.run().lineage(position.image);
        let forks = lineage.iter().skip(1).map(|child| child.first_tick());
        let mut mappings = Mappings::default();
        for (image, end) in lineage.iter().zip(forks.chain([position.tick])) {
            self.scan_events(image, |event, effects| {
                // Nothing is mapped before the first event, so its own position includes it.
                let is_past = event.tick < end || event.kind == ttd_trace_format::EventKind::Start;
                if is_past {
                    effects.iter().for_each(|effect| mappings.apply(effect));
                }
                is_past
            })?;
        }
        Ok(MappedBinaries::new(self.clone(), mappings))
    }
}
