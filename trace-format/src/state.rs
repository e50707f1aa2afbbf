//! Stored states: all of an image at one position, from which replay can go on with no past.
//!
//! A state is some frames of pages, and then a frame that closes it. A *whole* state has every page that
//! differs from what its mapping began with. Any other has only what changed since the state before.

use std::borrow::Cow;
use std::io;

use rkyv::{Archive, Deserialize, Serialize};

use crate::frame::{EVENT_LEVEL, IndexEntry, kind, unarchive};
use crate::part::FramePart;
use crate::{
    Address, Branches, EncodedFrame, Error, Image, ImageKey, Mapping, PAGE_SIZE, Position, Span,
    ThreadId, Tick, Trace, limits,
};

/// All of a state but its pages.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct StateHead {
    pub position: Position,
    pub is_whole: bool,
    pub running: ThreadId,
    pub threads: Vec<StateThread>,
    pub mappings: Vec<(Span, Mapping)>,
    /// The pages that the state before had, and that now hold what their mapping began with.
    pub reverted: Vec<Span>,
    /// The targets of indirect branches that have been given ids since the state before, in order.
    pub new_targets: Vec<Address>,
    /// The log of the ticks that its chunk has before it. Most states begin a chunk.
    pub branches: Branches,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct StateThread {
    pub id: ThreadId,
    /// It differs from the image's for a `vfork` child.
    pub process: ThreadId,
    /// The system call in which it gave way to another thread.
    pub waiting_in: Option<u32>,
    /// The format's README has their layout.
    pub registers: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct StoredState {
    pub position: Position,
    pub is_whole: bool,
    pub pages: Vec<StoredPages>,
    head: FramePart,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct StoredPages {
    key: ImageKey,
    /// The bytes are those of each in turn.
    pub spans: Vec<Span>,
    bytes: FramePart,
}

#[derive(Archive, Serialize, Deserialize)]
struct StateLabel {
    key: ImageKey,
    tick: Tick,
    pc: Address,
    is_whole: bool,
    head: FramePart,
}

impl StoredPages {
    pub(crate) fn read(frame: &IndexEntry) -> Result<(ImageKey, Self), Error> {
        let mut pages: Self = unarchive(&frame.label)?;
        pages.bytes.locate(frame, limits::STATE_PAGES)?;
        let length = pages.spans.iter().map(|span| span.length).fold(0, u64::saturating_add);
        let are_pages = |span: &Span| {
            (span.start.0 | span.end().0).is_multiple_of(PAGE_SIZE) && !span.is_empty()
        };
        match length == pages.bytes.length && pages.spans.iter().all(are_pages) {
            true => Ok((pages.key, pages)),
            false => Err(Error::damaged("the pages of a stored state do not fit their bytes")),
        }
    }
}

impl StoredState {
    /// Its pages are yet to be added.
    pub(crate) fn read(frame: &IndexEntry) -> Result<(ImageKey, Self), Error> {
        let StateLabel { key, tick, pc, is_whole, mut head } = unarchive(&frame.label)?;
        head.locate(frame, limits::STATE_HEAD)?;
        let position = Position { image: key.image, tick, pc };
        Ok((key, Self { position, is_whole, pages: Vec::new(), head }))
    }

    /// The bytes that it takes in the trace.
    pub fn size(&self) -> u64 {
        self.parts().map(|part| part.stored_length).sum()
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &FramePart> {
        self.pages.iter().map(|pages| &pages.bytes).chain([&self.head])
    }

    pub(crate) fn name(&self) -> String {
        format!("the stored state at {}", self.position)
    }
}

impl Image {
    /// Those that replay can go on from, in order.
    pub fn states(&self) -> &[StoredState] {
        let count = self.states.partition_point(|it| it.position.tick < self.end_tick());
        &self.states[..count]
    }

    /// Even those that the record was cut short of.
    pub fn all_states(&self) -> &[StoredState] {
        &self.states
    }
}

impl EncodedFrame {
    /// At most [`limits::STATE_PAGES_BYTES`].
    pub fn state_pages(key: ImageKey, spans: Vec<Span>, bytes: &[u8]) -> io::Result<Self> {
        let mut body = Vec::new();
        let bytes = FramePart::store(bytes, EVENT_LEVEL, limits::STATE_PAGES, &mut body)?;
        Ok(Self { body, ..Self::labelled(kind::STATE_PAGES, &StoredPages { key, spans, bytes })? })
    }

    /// Closes the state whose pages came before it.
    pub fn state(key: ImageKey, head: &StateHead) -> io::Result<Self> {
        let (mut body, Position { tick, pc, .. }) = (Vec::new(), head.position);
        let bytes = postcard::to_stdvec(head).map_err(io::Error::other)?;
        let part = FramePart::store(&bytes, EVENT_LEVEL, limits::STATE_HEAD, &mut body)?;
        let label = StateLabel { key, tick, pc, is_whole: head.is_whole, head: part };
        Ok(Self { body, ..Self::labelled(kind::STATE, &label)? })
    }
}

impl Trace {
    pub fn state_head(&self, state: &StoredState) -> Result<StateHead, Error> {
        let bytes = state.head.load(self.bytes(), &|| state.name())?;
        let head = postcard::from_bytes::<StateHead>(&bytes).ok();
        head.filter(|it| (it.position, it.is_whole) == (state.position, state.is_whole))
            .ok_or_else(|| Error::damaged(format!("{} is malformed", state.name())))
    }

    pub fn state_pages(
        &self,
        state: &StoredState,
        pages: &StoredPages,
    ) -> Result<Cow<'_, [u8]>, Error> {
        pages.bytes.load(self.bytes(), &|| state.name())
    }

    /// Gives `append` a state's frames as they are stored, for the image that `key` names.
    pub(crate) fn copy_state(
        &self,
        state: &StoredState,
        key: ImageKey,
        append: &mut impl FnMut(io::Result<EncodedFrame>),
    ) -> Result<(), Error> {
        for pages in &state.pages {
            let mut body = Vec::new();
            let bytes = self.copy_part(pages.bytes, &mut body)?;
            let label = StoredPages { key, spans: pages.spans.clone(), bytes };
            append(
                EncodedFrame::labelled(kind::STATE_PAGES, &label)
                    .map(|it| EncodedFrame { body, ..it }),
            );
        }
        append(EncodedFrame::state(key, &self.state_head(state)?));
        Ok(())
    }
}
