//! Where the system calls that move data have it.

use ttd_replayer::machine::CheckedMemory;
use ttd_syscalls::Sysno;
use ttd_trace_format::{Address, Event, EventKind, Span};

/// The size of a `struct mmsghdr`.
const MESSAGE_HEADER: u64 = 64;

#[derive(Clone, Copy)]
pub struct Call {
    pub name: Sysno,
    pub sequence: u64,
    pub arguments: [u64; 6],
    pub result: i64,
}

/// Which of a call's writes to memory are the data that it read, and not lengths or addresses.
pub enum Data {
    Within(Span),
    Outside(Span),
    /// So many bytes.
    First(u64),
}

impl Data {
    /// Call for each of the writes, in order.
    pub fn takes(&mut self, address: Address, length: u64) -> bool {
        match self {
            Self::Within(span) => span.contains(address),
            Self::Outside(span) => !span.contains(address),
            Self::First(left) => std::mem::replace(left, left.saturating_sub(length)) > 0,
        }
    }
}

impl Call {
    pub fn of(event: &Event) -> Option<Self> {
        let EventKind::Syscall { sequence, number, arguments, result } = event.kind else {
            return None;
        };
        Some(Self { name: Sysno::new(number as usize)?, sequence, arguments, result })
    }

    /// If it reads from the descriptor that is its first argument. One that fails may still have
    /// filled some of its buffer.
    pub fn data_read(&self) -> Option<Data> {
        use Sysno as S;
        let (address, count) = (Address(self.arguments[1]), self.arguments[2]);
        Some(match self.name {
            S::read | S::pread64 | S::recvfrom => Data::Within(Span::new(address, count)),
            S::readv | S::preadv | S::preadv2 | S::recvmsg => {
                Data::First(self.result.try_into().unwrap_or(u64::MAX))
            }
            S::recvmmsg => Data::Outside(Span::new(address, count.saturating_mul(MESSAGE_HEADER))),
            _ => return None,
        })
    }

    /// Whether it reads data from something other than an open file.
    pub fn reads_elsewhere(&self) -> bool {
        use Sysno as S;
        let of_attribute = matches!(self.name, S::getxattr | S::lgetxattr | S::fgetxattr);
        let of_queue = matches!(self.name, S::msgrcv | S::mq_timedreceive);
        of_attribute || of_queue || matches!(self.name, S::process_vm_readv | S::keyctl | S::syslog)
    }

    /// If it wrote to the descriptor that is its first argument.
    pub fn memory_written(&self) -> Option<CheckedMemory> {
        use Sysno as S;
        let (address, count) = (Address(self.arguments[1]), self.arguments[2]);
        let done = u64::try_from(self.result).ok().filter(|&done| done > 0)?;
        Some(match self.name {
            S::write | S::pwrite64 | S::sendto => CheckedMemory::Bytes(Span::new(address, done)),
            S::writev | S::pwritev | S::pwritev2 => {
                CheckedMemory::Vectors { array: address, count }
            }
            S::sendmsg => CheckedMemory::Message(address),
            _ => return None,
        })
    }

    /// The descriptor that the kernel copied from, if it is such a call.
    pub fn copied_descriptor(&self) -> Option<u64> {
        match self.name {
            Sysno::sendfile => Some(self.arguments[1]),
            Sysno::splice | Sysno::tee | Sysno::copy_file_range => Some(self.arguments[0]),
            _ => None,
        }
    }
}
