//! Files for a what-if run. It reads what the record shows them to hold, in any order and in pieces
//! of any size, and it reads back what it has written itself. Nothing leaves the sandbox.

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use syscalls::Sysno;
use ttd_trace_format::{Address, Effect, OutputBytes, Span, Stream, output_digest};

use super::calls::{error, words_at};
use super::pipes::PipeContents;
use super::recorded_files::{
    Descriptor, DescriptorTable, OpenCall, Opening, Path, STATUS_FIELDS, TableChange, is_copying,
    is_unnamed, open_arguments, path_of_opened, starts_empty,
};
use super::{Next, WhatIf, WhatIfEnding, inconclusive};

const MOST_VECTORS: u64 = 1024;
const LONGEST_TRANSFER: u64 = 16 << 20;
const MOST_WRITTEN: usize = 256 << 20;
/// The ids of new descriptors count from here, above those of the record.
const FIRST_NEW_ID: u64 = 1 << 40;
/// The sizes of a `stat` and of a `statx`, and where each has the size of a block.
const STATUS_LAYOUTS: [(usize, usize); 2] = [(144, 56), (256, 4)];

/// What the what-if run has done to a file.
#[derive(Default)]
struct WrittenFile {
    /// Which of `pieces` holds each byte.
    latest: RangeMap<u64, usize>,
    pieces: Vec<(u64, Vec<u8>)>,
    /// The least length that it was cut to. What the record shows beyond that is gone.
    cut_at: Option<u64>,
    /// Its size is at least this, and exactly this if it was cut.
    end: u64,
}

impl WrittenFile {
    fn cut(&mut self, length: u64) {
        if length < u64::MAX {
            self.latest.remove(length..u64::MAX);
        }
        (self.cut_at, self.end) = (Some(self.cut_at.map_or(length, |it| it.min(length))), length);
    }
}

pub(super) struct Files {
    table: DescriptorTable,
    written: FxHashMap<Path, WrittenFile>,
    bytes_written: usize,
    /// How many times each path has been opened.
    open_counts: FxHashMap<Path, usize>,
    next_id: u64,
}

impl Files {
    pub fn new(table: DescriptorTable) -> Self {
        let (written, bytes_written, open_counts) = Default::default();
        Self { table, written, bytes_written, open_counts, next_id: FIRST_NEW_ID }
    }

    pub fn has_open(&self, opening: usize) -> bool {
        self.table.0.values().any(|descriptor| descriptor.opening == Some(opening))
    }

    fn free_number(&self, least: i32) -> i32 {
        (least..i32::MAX).find(|number| !self.table.0.contains_key(number)).unwrap_or(least)
    }

    fn take_room(&mut self, length: usize) -> Next {
        self.bytes_written += length;
        match self.bytes_written > MOST_WRITTEN {
            true => Err(inconclusive("a great deal of room for files")),
            false => Ok(()),
        }
    }

    fn written_to(&self, descriptor: &Descriptor) -> Option<&WrittenFile> {
        self.written.get(descriptor.path.as_ref()?)
    }
}

fn is_random(path: &[u8]) -> bool {
    matches!(path, b"/dev/urandom" | b"/dev/random")
}

/// The buffers of a call that reads or writes. `None` if its vector cannot be read.
fn buffers(call: Sysno, pointer: u64, count: u64) -> Option<Vec<Span>> {
    let span = |[start, length]: [u64; 2]| Span::new(Address(start), length.min(LONGEST_TRANSFER));
    match call {
        Sysno::readv | Sysno::writev if count > MOST_VECTORS => None,
        Sysno::readv | Sysno::writev => {
            (0..count).map(|index| words_at(pointer.wrapping_add(16 * index)).map(span)).collect()
        }
        _ => Some(vec![span([pointer, count])]),
    }
}

impl<'a> WhatIf<'a> {
    pub(super) fn use_files(&mut self, call: Sysno, arguments: [u64; 6]) -> Next<bool> {
        use Sysno::*;
        if let Some((folder, index, flags)) = open_arguments(call, arguments) {
            return self.open(folder, index as u8, &self.text_at(arguments[index]), flags);
        }
        let [first, second, third, fourth, fifth, _] = arguments;
        let number = first as i32;
        let is_ours = is_copying(call, arguments)
            || matches!(call, read | pread64 | readv | write | pwrite64 | writev)
            || matches!(call, lseek | ftruncate | fstat | close)
            || matches!(call, newfstatat | statx)
                && number >= 0
                && second != 0
                && self.text_at(second).is_empty();
        if !is_ours {
            return self.describe_written_file(call, arguments);
        }
        let Some(descriptor) = self.state.files.table.0.get(&number).cloned() else {
            return self.answer(error(libc::EBADF));
        };
        let at = matches!(call, pread64 | pwrite64).then_some(fourth);
        match call {
            read | pread64 | readv | write | pwrite64 | writev => {
                match buffers(call, second, third) {
                    None => self.answer(error(libc::EFAULT)),
                    Some(spans) if matches!(call, read | pread64 | readv) => {
                        self.read(number, &descriptor, at, &spans)
                    }
                    Some(spans) => self.write(number, &descriptor, at, &spans),
                }
            }
            lseek => self.seek(number, &descriptor, second as i64, third as i32),
            ftruncate => {
                let Some(path) = descriptor.path else { return Ok(false) };
                self.state.files.written.entry(path).or_default().cut(second);
                self.answer(0)
            }
            fstat => self.give_status(&descriptor, 0, second),
            newfstatat => self.give_status(&descriptor, 0, third),
            statx => self.give_status(&descriptor, 1, fifth),
            close => {
                self.state.files.table.apply(&TableChange::Close(number));
                self.answer(0)
            }
            _ => {
                let to = match call {
                    dup2 | dup3 => second as i32,
                    fcntl => self.state.files.free_number(third as i32),
                    _ => self.state.files.free_number(0),
                };
                self.state.files.table.apply(&TableChange::Copy { from: number, to });
                self.answer(to.into())
            }
        }
    }

    /// The record's answer about a path is out of date once the what-if run has written there.
    fn describe_written_file(&mut self, call: Sysno, arguments: [u64; 6]) -> Next<bool> {
        let [first, second, third, _, fifth, _] = arguments;
        let (folder, name, status) = match call {
            Sysno::stat | Sysno::lstat => (libc::AT_FDCWD, first, Some((0, second))),
            Sysno::newfstatat => (first as i32, second, Some((0, third))),
            Sysno::statx => (first as i32, second, Some((1, fifth))),
            Sysno::access if second as i32 & libc::X_OK == 0 => (libc::AT_FDCWD, first, None),
            _ => return Ok(false),
        };
        let path = self.state.files.table.resolve(folder, &self.text_at(name));
        if !self.state.files.written.contains_key(&path) || &*path == b"/dev/null" {
            return Ok(false);
        }
        let Some((form, pointer)) = status else { return self.answer(0) };
        let calls = self.record.files.paths.get(&path).into_iter().flat_map(|it| &it.open_calls);
        let opening = calls.rev().find_map(|call| Some(call.result.ok()?.1));
        let file = Descriptor { id: 0, opening, path: Some(path), offset: 0, appends: false };
        self.give_status(&file, form, pointer)
    }

    /// Answers any other call as the record does, and follows what that does to the files.
    pub(super) fn answer_and_note_descriptors(&mut self, call: Sysno) -> Next<bool> {
        let [first, second, _, fourth, ..] = self.machine.cpu.syscall_arguments();
        let (old, new) = match call {
            Sysno::unlink => (Some(first), None),
            Sysno::unlinkat => (Some(second), None),
            Sysno::rename => (Some(first), Some(second)),
            Sysno::renameat | Sysno::renameat2 => (Some(second), Some(fourth)),
            _ => (None, None),
        };
        let [old, new] = [old, new].map(|it| it.map(|pointer| Path::from(self.text_at(pointer))));
        if let Some(file) = old.and_then(|path| self.state.files.written.remove(&path)) {
            self.state.files.written.extend(new.map(|path| (path, file)));
            return Ok(self.answer_as_recorded(call)?.is_some() || self.answer(0)?);
        }
        let Some(answer) = self.answer_as_recorded(call)? else { return Ok(false) };
        let changes = self.record.files.changes_at(answer.event.tick);
        let made = changes.filter(|change| matches!(change, TableChange::Set(..)));
        made.for_each(|change| self.state.files.table.apply(change));
        Ok(true)
    }

    fn text_at(&self, pointer: u64) -> Vec<u8> {
        let mut text = self.machine.read(Span::new(Address(pointer), libc::PATH_MAX as u64));
        text.truncate(text.iter().position(|byte| *byte == 0).unwrap_or(text.len()));
        text
    }

    pub(super) fn opening(&self, descriptor: &Descriptor) -> Option<&'a Opening> {
        self.record.files.openings.get(descriptor.opening?)
    }

    fn can_seek(&self, descriptor: &Descriptor) -> bool {
        let is_file = descriptor.path.as_deref().is_some_and(|path| !is_random(path));
        self.opening(descriptor).and_then(|it| it.can_seek).unwrap_or(is_file)
    }

    /// `index` says which argument the path is.
    fn open(&mut self, folder: i32, index: u8, text: &[u8], flags: i32) -> Next<bool> {
        let files = &mut self.state.files;
        let path = files.table.resolve(folder, text);
        let calls = self.record.files.paths.get(&path).map_or(&[][..], |it| &it.open_calls);
        let count = files.open_counts.entry(path.clone()).or_default();
        let next = calls.partition_point(|call| call.tick < self.state.began) + *count;
        *count += 1;
        let is_alike =
            |call: &&OpenCall| (call.flags ^ flags) & (libc::O_ACCMODE | libc::O_CREAT) == 0;
        let recorded = calls.get(next).filter(is_alike).or_else(|| calls.iter().rfind(is_alike));
        let is_made = files.written.contains_key(&path)
            || flags & libc::O_CREAT != 0 && starts_empty(flags)
            || is_unnamed(flags);
        let (number, opening) = match recorded.map(|call| call.result) {
            Some(Ok((number, opening))) => (Some(number), Some(opening)),
            Some(Err(error)) if !files.written.contains_key(&path) => {
                return self.finish_call(error, &[Effect::Argument { index, text }]).map(|()| true);
            }
            _ if is_made || is_random(text) || text == b"/dev/null" => (None, None),
            _ => return Err(inconclusive("a file that the recorded run did not open")),
        };
        let path = path_of_opened(path, flags, files.next_id);
        if starts_empty(flags) || text == b"/dev/null" {
            files.written.entry(path.clone()).or_default().cut(0);
        }
        let number =
            number.filter(|it| !files.table.0.contains_key(it)).unwrap_or(files.free_number(0));
        let (id, appends) = (files.next_id, flags & libc::O_APPEND != 0);
        files.next_id += 1;
        files
            .table
            .0
            .insert(number, Descriptor { id, opening, path: Some(path), offset: 0, appends });
        self.finish_call(number.into(), &[Effect::Argument { index, text }]).map(|()| true)
    }

    fn size_of(&self, descriptor: &Descriptor) -> Option<u64> {
        let recorded = || self.record.files.size_of(descriptor, self.state.began);
        match self.state.files.written_to(descriptor) {
            Some(WrittenFile { cut_at: Some(_), end, .. }) => Some(*end),
            Some(WrittenFile { end, .. }) => recorded().map(|size| size.max(*end)),
            None => recorded(),
        }
    }

    /// Appends some of the bytes at an offset, and at most `most`. False if the first is not known.
    fn append_known(
        &self,
        descriptor: &Descriptor,
        offset: u64,
        most: u64,
        bytes: &mut Vec<u8>,
    ) -> bool {
        let wanted = offset..offset.saturating_add(most);
        let file = self.state.files.written_to(descriptor);
        let written = file.and_then(|file| Some((file, file.latest.overlapping(&wanted).next()?)));
        let mut end = wanted.end;
        match written {
            Some((file, (range, &index))) if range.start <= offset => {
                let (start, piece) = &file.pieces[index];
                bytes.extend(
                    &piece[(offset - start) as usize..(range.end.min(end) - start) as usize],
                );
                return true;
            }
            Some((_, (range, _))) => end = range.start,
            None => {}
        }
        match file.and_then(|file| file.cut_at) {
            Some(cut) if cut <= offset => bytes.resize(bytes.len() + (end - offset) as usize, 0),
            cut => {
                let known = self.record.files.bytes_at(descriptor, offset, self.state.began);
                let Some(known) = known else { return false };
                bytes.extend(known.iter().take((end.min(cut.unwrap_or(end)) - offset) as usize));
            }
        }
        true
    }

    /// `None` if the record does not show what the read would give.
    fn contents(&mut self, descriptor: &Descriptor, offset: u64, room: u64) -> Option<Vec<u8>> {
        match self.read_from_peer(descriptor, offset, room) {
            Some(PipeContents::Bytes(bytes)) => return Some(bytes),
            Some(PipeContents::NotYet) => return None,
            None => {}
        }
        let (size, is_file) = (self.size_of(descriptor), self.can_seek(descriptor));
        let wanted = size.map_or(room, |size| room.min(size.saturating_sub(offset)));
        let mut bytes = Vec::new();
        while let got = bytes.len() as u64
            && got < wanted
            && self.append_known(descriptor, offset.saturating_add(got), wanted - got, &mut bytes)
        {
            // A pipe or a socket gives one piece at a time, as it did in the record.
            if !is_file {
                break;
            }
        }
        if bytes.is_empty() && descriptor.path.as_deref().is_some_and(is_random) {
            return Some(self.random_bytes(room));
        }
        let is_short = (bytes.len() as u64) < wanted;
        let is_cut_short = is_short && (bytes.is_empty() || is_file && size.is_some());
        (!is_cut_short).then_some(bytes)
    }

    fn read(
        &mut self,
        number: i32,
        descriptor: &Descriptor,
        at: Option<u64>,
        buffers: &[Span],
    ) -> Next<bool> {
        let offset = at.unwrap_or(descriptor.offset);
        let room = buffers.iter().map(|buffer| buffer.length).sum::<u64>().min(LONGEST_TRANSFER);
        let Some(bytes) = self.contents(descriptor, offset, room) else {
            return self.read_unknown();
        };
        let (mut effects, mut rest) = (Vec::new(), &bytes[..]);
        for buffer in buffers {
            let (piece, later) = rest.split_at(rest.len().min(buffer.length as usize));
            effects.extend(
                (!piece.is_empty())
                    .then_some(Effect::Write { address: buffer.start, bytes: piece }),
            );
            rest = later;
        }
        if self.opening(descriptor).is_some_and(|it| it.stream == Some(Stream::Input)) {
            effects.push(Effect::Reads { stream: Stream::Input });
        }
        if at.is_none() {
            let end = offset.saturating_add(bytes.len() as u64);
            self.state.files.table.apply(&TableChange::Seek(number, end));
        }
        self.finish_call(bytes.len() as i64, &effects).map(|()| true)
    }

    /// The recorded run may have been refused here, as with `EAGAIN`.
    fn read_unknown(&mut self) -> Next<bool> {
        let cpu = &self.machine.cpu;
        let (call, number) = (cpu.general[ttd_engine::reg::RAX] as u32, cpu.syscall_arguments()[0]);
        let refusal = self.take_answer(super::record::Topic::Call(call), |_, answer| {
            answer
                .call()
                .is_some_and(|(then, result)| then[0] as i32 == number as i32 && result < 0)
        });
        match refusal.and_then(|answer| answer.call()) {
            Some((_, result)) => self.answer(result),
            None if self.machine.threads.len() > 1 => self.wait(Some(Sysno::read)).map(|()| true),
            None => Err(inconclusive("input that the recorded run did not read")),
        }
    }

    /// As much as can be read from the start of a buffer, which may lie in a large mapped file.
    fn take_from(&mut self, buffer: Span) -> Next<Vec<u8>> {
        let mut bytes = self.machine.read(buffer);
        while let unread = buffer.start + bytes.len() as u64
            && unread < buffer.end()
            && self.open_recorded_page(unread)?
        {
            bytes.extend(self.machine.read(Span::between(unread, buffer.end())));
        }
        Ok(bytes)
    }

    fn write(
        &mut self,
        number: i32,
        descriptor: &Descriptor,
        at: Option<u64>,
        buffers: &[Span],
    ) -> Next<bool> {
        let stream =
            self.opening(descriptor).and_then(|it| it.stream).filter(|it| *it != Stream::Input);
        let (mut effects, mut all) = (Vec::new(), Vec::new());
        for &buffer in buffers.iter().filter(|buffer| !buffer.is_empty()) {
            let bytes = self.take_from(buffer)?;
            if let Some(stream) = stream.filter(|_| !bytes.is_empty()) {
                let (span, digest) =
                    (Span::new(buffer.start, bytes.len() as u64), output_digest(&bytes));
                let order = self.state.next_output;
                effects.push(Effect::Output {
                    stream,
                    order,
                    bytes: OutputBytes::Memory { span, digest },
                });
                self.state.printed.add(stream, &bytes);
            }
            all.extend(&bytes);
            if all.is_empty() {
                return self.answer(error(libc::EFAULT));
            } else if (bytes.len() as u64) < buffer.length || all.len() as u64 >= LONGEST_TRANSFER {
                break;
            }
        }
        self.state.next_output += u64::from(!effects.is_empty());
        let length = all.len() as u64;
        if self.send_to_peer(descriptor, &all) {
            self.state.files.take_room(all.len())?;
        }
        if let Some(path) = descriptor
            .path
            .as_ref()
            .filter(|it| stream.is_none() && length > 0 && &***it != b"/dev/null")
        {
            let appended_at = self.size_of(descriptor).filter(|_| descriptor.appends);
            let offset = at.or(appended_at).unwrap_or(descriptor.offset).min(i64::MAX as u64);
            let files = &mut self.state.files;
            files.take_room(all.len())?;
            let file = files.written.entry(path.clone()).or_default();
            file.latest.insert(offset..offset + length, file.pieces.len());
            file.pieces.push((offset, all));
            file.end = file.end.max(offset + length);
            if at.is_none() {
                files.table.apply(&TableChange::Seek(number, offset + length));
            }
        }
        self.finish_call(length as i64, &effects)?;
        if self.state.printed.is_hopeless() { Err(WhatIfEnding::WrongOutput) } else { Ok(true) }
    }

    fn seek(&mut self, number: i32, descriptor: &Descriptor, by: i64, whence: i32) -> Next<bool> {
        let from = match whence {
            _ if !self.can_seek(descriptor) => return self.answer(error(libc::ESPIPE)),
            libc::SEEK_SET => Some(0),
            libc::SEEK_CUR => Some(descriptor.offset),
            libc::SEEK_END => self.size_of(descriptor),
            _ => None,
        };
        let from = from.ok_or_else(|| inconclusive("the size of a file"))?;
        let Some(offset) = from.checked_add_signed(by).filter(|it| *it <= i64::MAX as u64) else {
            return self.answer(error(libc::EINVAL));
        };
        self.state.files.table.apply(&TableChange::Seek(number, offset));
        self.answer(offset as i64)
    }

    /// `form` is 0 for a `stat` and 1 for a `statx`.
    fn give_status(&mut self, descriptor: &Descriptor, form: usize, pointer: u64) -> Next<bool> {
        let ((mode_at, size_at), (length, block_at)) = (STATUS_FIELDS[form], STATUS_LAYOUTS[form]);
        let (is_file, size) = (self.can_seek(descriptor), self.size_of(descriptor));
        let recorded = self.opening(descriptor).and_then(|it| it.status[form].clone());
        let mut status = match recorded.filter(|status| status.len() == length) {
            Some(status) => status,
            None if is_file && size.is_none() => return Err(inconclusive("the size of a file")),
            None => {
                let mut status = vec![0; length];
                let mode = if is_file { libc::S_IFREG } else { libc::S_IFIFO } | 0o600;
                status[mode_at..][..2].copy_from_slice(&(mode as u16).to_le_bytes());
                status[block_at..][..4].copy_from_slice(&4096u32.to_le_bytes());
                status
            }
        };
        // The files of /proc claim to be empty.
        let claims_none = status[size_at..][..8] == [0; 8]
            && self.opening(descriptor).is_some_and(|it| it.status[form].is_some());
        if let Some(size) = size.filter(|_| {
            is_file && (!claims_none || self.state.files.written_to(descriptor).is_some())
        }) {
            status[size_at..][..8].copy_from_slice(&size.to_le_bytes());
        }
        self.answer_with(0, pointer, &status)
    }
}
