//! Skips long stretches in which two strands are the same, by the hashes of their tokens.

use super::Aligner;
use crate::Error;
use crate::paths::own_path::{OwnPath, PathReader, TokenSum, TokenSums};
use crate::paths::walk::StrandName;
use crate::runs::parallel;
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// A skip reads a few pages, so a shorter one would gain nothing.
const LEAST_PAGES: u32 = 16;
/// A row is found by reading on from the start of its skip. So they are no longer than this needs.
const SKIPS: u32 = 2048;

pub struct Skipper<'a> {
    own_paths: [&'a OwnPath; 2],
    name: StrandName,
    /// Made when they are first needed.
    sums: Option<[TokenSums<'a>; 2]>,
    longest: u32,
    /// The page of the failing run at which to try next, and the regions that there were.
    next_page: u64,
    regions: u64,
}

impl<'a> Skipper<'a> {
    /// `None` if either strand is too short.
    pub fn new(own_paths: [&'a OwnPath; 2], name: StrandName) -> Option<Self> {
        let pages = own_paths.map(|it| it.strands.get(&name).map_or(0, |it| it.1.pages.len()));
        let pages = pages[0].min(pages[1]) as u32;
        let (longest, next_page) = ((pages / SKIPS).max(LEAST_PAGES), LEAST_PAGES.into());
        (pages > 4 * LEAST_PAGES).then_some(Self {
            own_paths,
            name,
            sums: None,
            longest,
            next_page,
            regions: 0,
        })
    }

    /// Moves both readers far ahead, if the runs have long agreed and go on doing so. It returns the
    /// least depth on the way. The token at which they then stand is still to be passed.
    pub fn skip(
        &mut self,
        aligner: &mut Aligner<'a>,
        progress: &Progress,
    ) -> Result<Option<u32>, Error> {
        let page = aligner.readers[0].pages_read();
        if aligner.state.parting.is_some() || aligner.state.region != self.regions {
            (self.next_page, self.regions) = (page + u64::from(LEAST_PAGES), aligner.state.region);
        }
        if page < self.next_page || !aligner.is_at_equal_tokens() {
            return Ok(None);
        }
        let sums = match &mut self.sums {
            Some(sums) => sums,
            none => none.insert(parallel::both(|side| {
                let own_path = self.own_paths[side];
                TokenSums::of(own_path, &own_path.strands[&self.name].1, side, progress)
            })?),
        };
        let starts = Side::BOTH.map(|side| sums[side].through(&aligner.readers[side]));
        let mut pages = self.longest;
        while pages >= LEAST_PAGES {
            if let Some((ends, rows)) = equal_for(pages, &aligner.readers, sums, starts)? {
                let shallowest = aligner.readers[0].shallowest_until(&ends[0]);
                let rows = rows + u64::from(aligner.readers[0].token().rows)
                    - u64::from(ends[0].token().rows);
                aligner.jump_together(ends, rows);
                return Ok(Some(shallowest));
            }
            pages /= 2;
        }
        self.next_page = page + 2 * u64::from(LEAST_PAGES);
        Ok(None)
    }
}

/// If the tokens after those of `readers` are the same for about so many pages: readers at the last
/// of them, and their rows.
fn equal_for<'a>(
    pages: u32,
    readers: &[PathReader<'a>; 2],
    sums: &[TokenSums<'_>; 2],
    starts: [TokenSum; 2],
) -> Result<Option<([PathReader<'a>; 2], u64)>, Error> {
    let [mut ours, mut theirs] = readers.clone();
    ours.open_page(ours.pages_read() as u32 + pages)?;
    if ours.spot.is_end() {
        return Ok(None);
    }
    let stretch = sums[0].through(&ours).after(starts[0]);
    let tokens = starts[1].tokens + stretch.tokens;
    let Some((page, before)) = sums[1].page_with(tokens) else { return Ok(None) };
    theirs.open_page(page)?;
    (before + 1..tokens).try_for_each(|_| theirs.next_token())?;
    let is_equal = sums[1].through(&theirs).after(starts[1]) == stretch;
    Ok(is_equal.then_some(([ours, theirs], stretch.rows)))
}
