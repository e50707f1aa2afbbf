//! The stored states and the footprints of one image of one trace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;

use ttd_trace_format::{
    Address, BlobHash, EncodedFrame, ImageId, ImageKey, ImageStart, Origin, Position, RunStart,
    Tick, Writer,
};

use super::folder::CacheFolder;
use crate::ReplayError;
use crate::recording::Recording;
use crate::worker::{Footprint, Reply, Request, Worker, out_of_turn};

pub struct ImageCache {
    folder: CacheFolder,
    image: ImageId,
}

fn state_name(position: Position) -> String {
    format!("{}-{}.state", position.tick.0, position.pc.0)
}

fn footprint_name(Range { start, end }: &Range<Position>) -> String {
    format!("{}-{}-{}-{}.footprint", start.tick.0, start.pc.0, end.tick.0, end.pc.0)
}

impl ImageCache {
    pub fn open(recording: &Recording, image: ImageId) -> Option<Self> {
        let (version, trace) = (env!("CARGO_PKG_VERSION"), recording.trace().identity().0);
        let name = format!("{version} {trace:?} {} {image}", recording.run_index());
        let folder =
            CacheFolder::open(BlobHash::of(name.as_bytes()), recording.options().cache_limit)?;
        Some(Self { folder, image })
    }

    /// Of the whole cache, in bytes.
    pub fn limit(&self) -> u64 {
        self.folder.limit()
    }

    /// Where it has states, in no order.
    pub fn states(&self) -> Vec<Position> {
        let position = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (tick, pc) = name.strip_suffix(".state")?.split_once('-')?;
            Some(Position {
                image: self.image,
                tick: Tick(tick.parse().ok()?),
                pc: Address(pc.parse().ok()?),
            })
        };
        fs::read_dir(&self.folder.path)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(position)
            .collect()
    }

    /// It is a trace with one image, which has nothing but the state.
    pub fn state_file(&self, position: Position) -> io::Result<File> {
        File::open(self.folder.path.join(state_name(position)))
    }

    pub fn remove_state(&self, position: Position) {
        let _ = fs::remove_file(self.folder.path.join(state_name(position)));
    }

    /// Stores the state of a worker, and returns its size. `None` if it could not be kept.
    pub fn store_state(
        &self,
        recording: &Recording,
        worker: &mut Worker,
    ) -> Result<Option<u64>, ReplayError> {
        let (key, start) =
            (ImageKey { run: 0, image: self.image }, &recording.image(self.image)?.start);
        let begin = || {
            let file = self.folder.new_file()?;
            let mut writer = Writer::new(file.try_clone()?)?;
            let (run, command) = (0, Vec::new());
            writer.append(EncodedFrame::run_start(&RunStart {
                run,
                command,
                ..recording.run().start.clone()
            })?)?;
            writer.append(EncodedFrame::image_start(&ImageStart {
                key,
                origin: Origin::Root,
                ..start.clone()
            })?)?;
            io::Result::Ok((file, writer))
        };
        let Ok((file, mut writer)) = begin() else { return Ok(None) };
        let (mut written, limit) = (Ok(()), self.limit());
        let mut reply = worker.ask(&Request::TakeState)?;
        while let Reply::StatePages { spans, bytes } = reply {
            written = written.and_then(|()| match writer.size() < limit {
                true => writer.append(EncodedFrame::state_pages(key, spans, &bytes)?),
                false => Err(io::ErrorKind::StorageFull.into()),
            });
            reply = worker.ask(&Request::GoOn)?;
        }
        let Reply::State(head) = reply else { return Err(out_of_turn()) };
        let Some(head) = head else { return Ok(None) };
        let finished = written.and_then(|()| {
            writer.append(EncodedFrame::state(key, &head)?)?;
            let size = writer.finish()?.metadata()?.len();
            self.folder.keep(file, &state_name(head.position)).map(|()| size)
        });
        Ok(finished
            .inspect_err(|error| log::info!("a state was not cached: {}", error.kind()))
            .ok())
    }

    pub fn footprint(&self, extent: &Range<Position>) -> Option<Footprint> {
        let contents = fs::read(self.folder.path.join(footprint_name(extent))).ok()?;
        let (hash, bytes) = contents.split_first_chunk()?;
        postcard::from_bytes(bytes).ok().filter(|_| BlobHash::of(bytes).0 == *hash)
    }

    pub fn store_footprint(&self, extent: &Range<Position>, footprint: &Footprint) {
        let _ = self.folder.new_file().and_then(|mut file| {
            let bytes = postcard::to_stdvec(footprint).map_err(io::Error::other)?;
            file.write_all(&[&BlobHash::of(&bytes).0[..], &bytes].concat())?;
            self.folder.keep(file, &footprint_name(extent))
        });
    }
}
