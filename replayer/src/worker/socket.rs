//! Messages over a stream socket: a length, the encoded value, and perhaps one descriptor.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
    sendmsg, setsockopt, socketpair, sockopt,
};
use nix::sys::time::TimeVal;
use nix::unistd::Pid;
use serde::Serialize;
use serde::de::DeserializeOwned;

const LONGEST_MESSAGE: usize = 64 << 20;
const SILENCE_MICROSECONDS: i64 = 250_000;

pub struct Socket {
    descriptor: OwnedFd,
    /// The process that sent the last message, as the kernel vouches. Only a client's end knows.
    pub sender: Option<Pid>,
    /// Asked again and again while the other end is silent. An error ends the wait.
    pub on_silence: Option<Box<dyn Fn() -> io::Result<()> + Send + Sync>>,
}

impl From<OwnedFd> for Socket {
    fn from(descriptor: OwnedFd) -> Self {
        Self { descriptor, sender: None, on_silence: None }
    }
}

impl Socket {
    /// The client's end, and the worker's.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) =
            socketpair(AddressFamily::Unix, SockType::Stream, None, SockFlag::SOCK_CLOEXEC)?;
        setsockopt(&ours, sockopt::PassCred, &true)?;
        let silence = TimeVal::new(0, SILENCE_MICROSECONDS);
        setsockopt(&ours, sockopt::ReceiveTimeout, &silence)?;
        setsockopt(&ours, sockopt::SendTimeout, &silence)?;
        Ok((ours.into(), theirs))
    }

    pub fn has_hung_up(&self) -> bool {
        let mut ready = [PollFd::new(self.descriptor.as_fd(), PollFlags::empty())];
        poll(&mut ready, PollTimeout::ZERO) == Ok(1)
    }

    pub fn go_on_waiting(&self) -> io::Result<()> {
        self.on_silence.as_ref().map_or(Ok(()), |ask| ask())
    }

    pub fn send(
        &self,
        message: &impl Serialize,
        descriptor: Option<BorrowedFd<'_>>,
    ) -> io::Result<()> {
        let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        let numbers: Vec<RawFd> = descriptor.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = [ControlMessage::ScmRights(&numbers)];
        let (mut rest, mut control) = (&bytes[..], &rights[..numbers.len()]);
        while !rest.is_empty() {
            match sendmsg::<()>(
                self.descriptor.as_raw_fd(),
                &[IoSlice::new(rest)],
                control,
                MsgFlags::MSG_NOSIGNAL,
                None,
            ) {
                Ok(sent) => (rest, control) = (&rest[sent..], &[]),
                Err(Errno::EINTR | Errno::EAGAIN) => self.go_on_waiting()?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// `UnexpectedEof` if the other end has gone.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Option<OwnedFd>)> {
        let (mut length, mut descriptor) = ([0; 4], None);
        self.fill(&mut length, &mut descriptor)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > LONGEST_MESSAGE {
            return Err(io::Error::other("it sent a message that is too long"));
        }
        let mut bytes = vec![0; length];
        self.fill(&mut bytes, &mut descriptor)?;
        Ok((postcard::from_bytes(&bytes).map_err(io::Error::other)?, descriptor))
    }

    fn fill(&mut self, mut buffer: &mut [u8], descriptor: &mut Option<OwnedFd>) -> io::Result<()> {
        let mut control = nix::cmsg_space!([RawFd; 1], libc::ucred);
        while !buffer.is_empty() {
            let mut pieces = [IoSliceMut::new(buffer)];
            let received = match recvmsg::<()>(
                self.descriptor.as_raw_fd(),
                &mut pieces,
                Some(&mut control),
                MsgFlags::MSG_CMSG_CLOEXEC,
            ) {
                Err(Errno::EINTR | Errno::EAGAIN) => {
                    self.go_on_waiting()?;
                    continue;
                }
                Err(Errno::ECONNRESET) => return Err(io::ErrorKind::UnexpectedEof.into()),
                result => result?,
            };
            for message in received.cmsgs()? {
                match message {
                    ControlMessageOwned::ScmRights(numbers) => {
                        for number in numbers {
                            // SAFETY: the kernel has just made it for this call.
                            *descriptor = Some(unsafe { OwnedFd::from_raw_fd(number) });
                        }
                    }
                    ControlMessageOwned::ScmCredentials(credentials) if credentials.pid() > 0 => {
                        self.sender = Some(Pid::from_raw(credentials.pid()));
                    }
                    _ => {}
                }
            }
            buffer = match received.bytes {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => &mut buffer[count..],
            };
        }
        Ok(())
    }
}
