//! Notes what a run needs of the processor that will replay it.

use ttd_engine::{Feature, Reciprocals};
use ttd_trace_format::{BlobHash, CpuUse, EncodedFrame};

use super::run::Run;
use super::trace_file::lock;

/// An image is about to use the feature of this name.
pub fn note(run: &Run, name: String) {
    // Some programs try an instruction to see whether it faults.
    let Some(feature) = Feature::named(&name).filter(|feature| feature.is_present()) else {
        return;
    };
    if !lock(&run.features).insert(name.clone()) {
        return;
    }
    let nothing = CpuUse { run: run.id, ..CpuUse::default() };
    run.append(EncodedFrame::cpu_use(&match feature {
        Feature::Extension(_) => CpuUse { features: vec![name], ..nothing },
        Feature::Reciprocals => CpuUse { reciprocals: store_reciprocals(run), ..nothing },
    }));
}

fn store_reciprocals(run: &Run) -> Option<BlobHash> {
    let table = Reciprocals::of_this_processor();
    if !table.fits_this_processor() {
        run.warn(
            "this processor's approximate reciprocals cannot be recorded, so the trace may replay \
             only on one of its kind"
                .into(),
        );
        return None;
    }
    let bytes = table.to_bytes();
    let hash = BlobHash::of(&bytes);
    if run.store.claim(hash) {
        run.append(EncodedFrame::blob(hash, &bytes));
    }
    Some(hash)
}
