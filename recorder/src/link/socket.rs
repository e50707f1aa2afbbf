//! Messages that carry descriptors, or wake the supervisor.
#![allow(unsafe_code)]

use std::fs::Metadata;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, setsockopt, socketpair, sockopt,
};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use ttd_engine::FileDigest;
use ttd_trace_format::FileId;

/// The most that the saved caches of a run hold together.
pub const SAVED_CACHE_BYTES: u64 = 96 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The supervisor's only message, with the descriptors of the ring, the shared state, and any
    /// saved cache. With `will_run_again` the image is to leave one of its own.
    Welcome { will_run_again: bool },
    /// There is something in the ring.
    Doorbell,
    /// With the supervisor's end of the socket of an image to come, and the program if it executes one.
    NewImage(Option<FileIdentity>),
    /// With a sealed file of translations, for later images of the same program.
    SavedCache,
    /// With the file. `part` is an offset and a length; without it the whole file is stored.
    /// Unless it `is_installed`, the program is held up until the file has been read, in case it
    /// changes. If `is_stamped`, any change would show in its time stamp or in its `digest`.
    Mapped {
        id: FileId,
        path: Vec<u8>,
        part: Option<(u64, u64)>,
        is_installed: bool,
        /// The program may use the file itself, and not a copy.
        is_in_place: bool,
        modified: Option<SystemTime>,
        is_stamped: bool,
        digest: u64,
    },
    /// A file that is mapped in place may have changed. The program waits for the answer.
    Touched { id: FileId, path: Vec<u8> },
    /// The guest uses a large binary itself, and not a copy, so writes to it must be noticed.
    UsedInPlace { id: FileId },
    /// The runtime could not start, and has said why.
    Failed,
}

pub fn no_descriptors() -> io::Error {
    io::Error::other("ttd ran out of descriptors; raise `ulimit -n`")
}

/// Tells one version of a file from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl FileIdentity {
    /// `None` if the file changed so recently that another change could get the same time stamp.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        // A file system that stores no fractions may round to two seconds.
        let grain = Duration::from_millis(if changed.1 == 0 { 2100 } else { 20 });
        let settled = Duration::new(changed.0.max(0) as u64, changed.1 as u32) + grain;
        (SystemTime::UNIX_EPOCH + settled < SystemTime::now()).then(|| Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            length: metadata.len(),
            changed,
        })
    }

    pub fn contents(self, digest: u64) -> FileDigest {
        let (seconds, nanoseconds) = self.changed;
        let changed = (seconds as u64) << 30 | nanoseconds as u64;
        let words = [self.device, self.inode, self.length, changed ^ digest].map(u64::to_le_bytes);
        std::array::from_fn(|index| words[index / 8][index % 8])
    }
}

/// The supervisor's end, on which each message comes with its sender's id, and the runtime's.
pub fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let pair = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
    setsockopt(&pair.0, sockopt::PassCred, &true)?;
    Ok(pair)
}

fn uninterrupted<T>(mut call: impl FnMut() -> nix::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return Ok(result?),
        }
    }
}

pub fn send(socket: RawFd, message: &Message, descriptors: &[RawFd]) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let rights = [ControlMessage::ScmRights(descriptors)];
    let control = &rights[..descriptors.len().min(1)];
    uninterrupted(|| {
        sendmsg::<()>(socket, &[IoSlice::new(&bytes)], control, MsgFlags::MSG_NOSIGNAL, None)
    })
    .map(drop)
}

pub struct Received {
    pub message: Message,
    pub descriptors: Vec<OwnedFd>,
    /// As the receiver's namespace knows it.
    pub sender: Option<Pid>,
}

/// `None` once the other end is closed.
pub fn receive(socket: RawFd) -> io::Result<Option<Received>> {
    let mut bytes = [0; 8192];
    let mut control = nix::cmsg_space!([RawFd; 3], libc::ucred);
    let (mut descriptors, mut sender) = (Vec::new(), None);
    let received = uninterrupted(|| {
        let mut pieces = [IoSliceMut::new(&mut bytes)];
        let received =
            recvmsg::<()>(socket, &mut pieces, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
        for control in received.cmsgs()? {
            match control {
                ControlMessageOwned::ScmRights(numbers) => {
                    // SAFETY: the kernel has just made these for this call.
                    descriptors.extend(
                        numbers.into_iter().map(|number| unsafe { OwnedFd::from_raw_fd(number) }),
                    );
                }
                ControlMessageOwned::ScmCredentials(credentials) if credentials.pid() > 0 => {
                    sender = Some(Pid::from_raw(credentials.pid()));
                }
                _ => {}
            }
        }
        Ok(received.bytes)
    });
    // The kernel cuts the control data short when it has no number for a descriptor.
    let is_cut = |error: &io::Error| error.raw_os_error() == Some(libc::ENOBUFS);
    let length = received.map_err(|error| if is_cut(&error) { no_descriptors() } else { error })?;
    if length == 0 {
        return Ok(None);
    }
    let message = postcard::from_bytes(&bytes[..length]).map_err(io::Error::other)?;
    Ok(Some(Received { message, descriptors, sender }))
}
