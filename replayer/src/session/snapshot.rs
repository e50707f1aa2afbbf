//! A process at one position: its threads, memory, stacks and variables.
//!
//! Memory is fetched from a worker by the page, and kept until the worker moves.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_symbols::{
    Format, Frame, Goroutine, GoroutinePlace, LoggedCalls, Printed, Program, Target,
    TargetRegister, Value,
};
use ttd_trace_format::{Address, PAGE_SIZE, Position, Span, ThreadId};

use super::error::{Missing, Result, SessionError};
use super::image_index::ImageIndex;
use super::logged_calls::find_on_stack;
use super::replay::replica::Replica;
use crate::ReplayError;
use crate::recording::LoadedBinary;
use crate::worker::{LONGEST_READ, Reply, Request, ThreadRegisters, ThreadState, out_of_turn};

const MOST_PAGES_KEPT: usize = 4096;

pub struct Snapshot {
    replica: RefCell<Replica>,
    image_index: Arc<ImageIndex>,
    position: Position,
    running: ThreadId,
    threads: Vec<ThreadState>,
    /// An unreadable page is empty.
    pages: RefCell<FxHashMap<Address, Vec<u8>>>,
    logged_calls: RefCell<FxHashMap<ThreadId, Option<Arc<LoggedCalls>>>>,
    /// Why the worker did not answer a [`Target`], which can only say that a read failed.
    failure: RefCell<Option<SessionError>>,
}

impl Snapshot {
    pub(super) fn new(replica: Replica, image_index: Arc<ImageIndex>) -> Result<Self> {
        let (position, running, threads, pages, logged_calls, failure) = Default::default();
        let mut snapshot = Self {
            replica: replica.into(),
            image_index,
            position,
            running,
            threads,
            pages,
            logged_calls,
            failure,
        };
        snapshot.refresh()?;
        Ok(snapshot)
    }

    /// The same process, in a worker of its own.
    pub(super) fn fork(&self) -> Result<Self> {
        Self::new(self.replica.borrow_mut().fork()?, self.image_index.clone())
    }

    /// Call [`Self::refresh`] after moving it.
    pub(super) fn replica(&mut self) -> &mut Replica {
        self.replica.get_mut()
    }

    pub(super) fn refresh(&mut self) -> Result<()> {
        self.pages.get_mut().clear();
        self.logged_calls.get_mut().clear();
        let replica = self.replica.get_mut();
        match replica.worker.ask(&Request::Threads)? {
            Reply::Threads { running, threads } if threads.iter().any(|one| one.id == running) => {
                (self.position, self.running, self.threads) = (replica.position, running, threads);
                Ok(())
            }
            _ => Err(out_of_turn().into()),
        }
    }

    /// Fails if the worker did not answer a read of a value or a frame. What was read since the
    /// last check then only looked unreadable, and must not be shown.
    pub fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// The thread that the position's `pc` belongs to.
    pub fn running(&self) -> ThreadId {
        self.running
    }

    /// The threads that exist, in order of id.
    pub fn threads(&self) -> &[ThreadState] {
        &self.threads
    }

    pub fn thread(&self, id: ThreadId) -> Result<ThreadView<'_>> {
        let state = self.threads.iter().find(|thread| thread.id == id);
        let missing = Missing::Thread { id, position: self.position };
        Ok(ThreadView { snapshot: self, state: state.ok_or(missing)? })
    }

    /// Each with the thread that it has, or else with one that is made up of its saved registers.
    pub fn goroutines(&self) -> Result<Vec<(Goroutine, ThreadState)>> {
        let running = self.thread(self.running)?;
        let all = self.program().goroutines(&running).into_iter().filter_map(|goroutine| {
            let state = match goroutine.place {
                GoroutinePlace::Thread(id) => self.thread(ThreadId(id)).ok()?.state.clone(),
                GoroutinePlace::Saved { pc, stack, frame } => {
                    let mut general = [0; 16];
                    (general[4], general[5]) = (stack, frame);
                    let registers = ThreadRegisters { general, pc, ..running.registers().clone() };
                    ThreadState { id: ThreadId(0), waiting_in: None, registers, ..*running.state }
                }
            };
            Some((goroutine, state))
        });
        let all = all.collect();
        self.check().map(|()| all)
    }

    /// For a thread from [`Self::goroutines`].
    pub fn view_of<'a>(&'a self, state: &'a ThreadState) -> ThreadView<'a> {
        ThreadView { snapshot: self, state }
    }

    /// The binaries that are loaded, for questions about their code.
    pub fn program(&self) -> &Program {
        self.image_index.program_at(self.position.tick)
    }

    /// In order of address.
    pub fn binaries(&self) -> impl Iterator<Item = &LoadedBinary> {
        self.image_index.placed_binaries_at(self.position.tick).map(|placed| &placed.loaded)
    }

    pub fn binary_at(&self, address: Address) -> Option<&LoadedBinary> {
        self.image_index.placed_binary_at(self.position.tick, address).map(|placed| &placed.loaded)
    }

    /// As much of `span` as the program could read, from its start.
    pub fn read(&self, span: Span) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut at = span.start;
        while at < span.end() {
            let (rest, before) = (span.end() - at, bytes.len());
            let wanted = if rest > PAGE_SIZE {
                let length = rest.min(LONGEST_READ);
                bytes.extend(self.fetch(Span::new(at, length))?);
                length
            } else {
                let (page, mut pages) = (at.page_start(), self.pages.borrow_mut());
                if !pages.contains_key(&page) {
                    if pages.len() >= MOST_PAGES_KEPT {
                        pages.clear();
                    }
                    pages.insert(page, self.fetch(Span::new(page, PAGE_SIZE))?);
                }
                let length = rest.min(PAGE_SIZE - (at - page));
                let offset = (at - page) as usize;
                bytes
                    .extend(pages[&page].get(offset..offset + length as usize).unwrap_or_default());
                length
            };
            if ((bytes.len() - before) as u64) < wanted {
                break;
            }
            at = at + wanted;
        }
        Ok(bytes)
    }

    pub(super) fn words<const N: usize>(&self, address: u64) -> Result<Option<[u64; N]>> {
        let bytes = self.read(Span::new(Address(address), 8 * N as u64))?;
        Ok(bytes.as_chunks().0.first_chunk().map(|words| words.map(u64::from_le_bytes)))
    }

    fn fetch(&self, span: Span) -> std::result::Result<Vec<u8>, ReplayError> {
        match self.replica.borrow_mut().worker.ask(&Request::Read(span))? {
            Reply::Bytes(bytes) if bytes.len() as u64 <= span.length => Ok(bytes),
            _ => Err(out_of_turn()),
        }
    }
}

/// One thread of a snapshot. It is the [`Target`] that frames and values are read from.
#[derive(Clone, Copy)]
pub struct ThreadView<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub state: &'a ThreadState,
}

impl<'a> ThreadView<'a> {
    pub fn registers(&self) -> &'a ThreadRegisters {
        &self.state.registers
    }

    pub fn program(&self) -> &'a Program {
        self.snapshot.program()
    }

    /// Innermost first, unwound as it is consumed.
    pub fn frames(&self) -> impl Iterator<Item = Frame> + '_ {
        self.program().frames(self)
    }

    pub fn evaluate(&self, frame: &Frame, expression: &str) -> Result<Value> {
        let value = self.program().evaluate(self, frame, expression);
        self.snapshot.check()?;
        value.map_err(SessionError::in_expression(expression))
    }

    pub fn print(&self, value: &Value, format: &Format) -> Result<Printed> {
        let printed = value.print(self.program(), self, format);
        self.snapshot.check().map(|()| printed)
    }
}

impl Target for ThreadView<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        let bytes = self.snapshot.read(Span::new(address, buffer.len() as u64));
        let bytes = bytes.map_err(|failure| self.snapshot.failure.replace(Some(failure)));
        bytes.is_ok_and(|bytes| {
            bytes.len() == buffer.len() && {
                buffer.copy_from_slice(&bytes);
                true
            }
        })
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        self.state.registers.get(register)
    }

    fn logged_calls(&self) -> Option<Arc<LoggedCalls>> {
        let (process, thread) = (self.snapshot, self.state.id);
        let read = || {
            let returns =
                process.image_index.call_log.return_addresses(process.position, thread).ok()?;
            let top = Address(self.register(TargetRegister::RSP)? as u64);
            Some(Arc::new(find_on_stack(process, top, &returns)))
        };
        process.logged_calls.borrow_mut().entry(thread).or_insert_with(read).clone()
    }
}
