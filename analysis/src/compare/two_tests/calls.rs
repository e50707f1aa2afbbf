//! Lists the calls that a strand makes to the code under test, and copies some of them.

use ttd_trace_format::{Position, Tick};

use super::functions::EnteredFunctions;
use crate::Error;
use crate::paths::marks::Key;
use crate::paths::own_path::{OUTERMOST, PageStore, PathReader, TokenStream, TokenStreamWriter};
use crate::paths::walk::StrandName;
use crate::runs::progress::Progress;
use crate::runs::thread_names::ThreadName;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    Test,
    /// The strand runs no test code, as in a thread that the code under test started. Its outermost
    /// calls are listed.
    Library,
}

/// The calls of one strand. There is at least one.
pub struct CallList {
    pub strand: StrandName,
    pub caller: Caller,
    pub functions: Vec<Key>,
    /// When the first and the last began.
    pub first: Tick,
    pub last: Tick,
}

struct CallReader<'a> {
    functions: &'a EnteredFunctions<'a>,
    reader: PathReader<'a>,
    /// By depth, whether what is called from there counts.
    is_caller: Vec<bool>,
    has_met_test_code: bool,
}

impl<'a> CallReader<'a> {
    fn new(
        functions: &'a EnteredFunctions<'a>,
        strand: &StrandName,
        caller: Caller,
    ) -> Result<Self, Error> {
        let reader = functions.own_path.reader(strand)?;
        let is_caller = vec![caller == Caller::Library; OUTERMOST as usize];
        Ok(Self { functions, reader, is_caller, has_met_test_code: false })
    }

    /// Stops at the token that begins the next call, and returns its function.
    fn find_call(&mut self) -> Result<Option<Key>, Error> {
        while !self.reader.spot.is_end() {
            if let Some(function) = self.functions.entered_by(self.reader.spot.token) {
                let depth = self.reader.spot.depth as usize;
                self.is_caller.resize(depth + 1, false);
                self.has_met_test_code |= function.is_test_code;
                if self.reader.token().calls == 0 {
                    self.is_caller[depth] |= function.is_test_code;
                } else if self.is_caller[depth] && !function.is_test_code {
                    return Ok(Some(function.key));
                } else {
                    self.is_caller.push(function.is_test_code);
                }
            }
            self.reader.next_token()?;
        }
        Ok(None)
    }

    fn skip_call(&mut self) -> Result<(), Error> {
        let outside = self.reader.spot.depth;
        self.reader.next_token()?;
        self.reader.rise_to(outside)
    }
}

impl CallList {
    /// Those of each strand that has any. Calls that begin after `end` are left out.
    pub fn all(
        functions: &EnteredFunctions<'_>,
        end: Option<Position>,
        progress: &Progress,
    ) -> Result<Vec<Self>, Error> {
        let mut lists = Vec::new();
        for (&name, (strand, _)) in &functions.own_path.strands {
            let end =
                end.filter(|end| end.image == strand.image).map_or(Tick(u64::MAX), |it| it.tick);
            for caller in [Caller::Test, Caller::Library] {
                let mut calls = CallReader::new(functions, &name, caller)?;
                let mut list =
                    Self { strand: name, caller, functions: Vec::new(), first: end, last: end };
                while let Some(function) = calls.find_call()?
                    && calls.reader.spot.tick <= end
                {
                    list.functions.push(function);
                    list.last = calls.reader.spot.tick;
                    list.first = list.first.min(list.last);
                    calls.skip_call()?;
                    progress.advance(0)?;
                }
                lists.extend((!list.functions.is_empty()).then_some(list));
                // A first thread that runs no test runs the harness.
                if calls.has_met_test_code || name.thread_name == ThreadName::default() {
                    break;
                }
            }
        }
        Ok(lists)
    }

    /// The calls for which `is_wanted` holds, one after another, each as an outermost call.
    pub fn copy(
        &self,
        functions: &EnteredFunctions<'_>,
        is_wanted: &[bool],
        page_store: &mut PageStore,
        progress: &Progress,
    ) -> Result<TokenStream, Error> {
        let mut calls = CallReader::new(functions, &self.strand, self.caller)?;
        let (mut writer, mut depth) = (TokenStreamWriter::default(), OUTERMOST - 1);
        for &is_wanted in is_wanted {
            progress.advance(0)?;
            calls.find_call()?;
            if !is_wanted {
                calls.skip_call()?;
                continue;
            }
            let (outside, reader) = (calls.reader.spot.depth, &mut calls.reader);
            loop {
                let (spot, entered) = (reader.spot, reader.token().calls);
                let own_depth = spot.depth - outside + OUTERMOST - 1;
                writer.push(page_store, spot.token, depth - own_depth, entered, spot.tick)?;
                depth = own_depth + entered;
                reader.next_token()?;
                if reader.spot.depth <= outside {
                    break;
                }
            }
        }
        writer.finish(page_store)
    }
}
