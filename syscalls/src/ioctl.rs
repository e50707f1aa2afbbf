//! What the third argument of each `ioctl` is.
//!
//! Newer requests encode a direction and a size, but those cannot be taken on trust. Some are wrong,
//! some leave out an array that follows or a pointer within, and unrelated drivers share a family.
//! So a request is known only by its family and its number together.

use super::Argument::{self, *};
use super::Size::Listed;
use super::{in_out, out};

const INTERFACE_REQUEST: Argument = in_out(40);

pub(super) fn argument(request: u32) -> Option<Argument> {
    named(request).or_else(|| encoded(request))
}

/// A header that counts, at offset `at`, the units that follow it.
const fn listed(at: u8, header: u8, unit: u8) -> Argument {
    InOut(Listed { within: 2, at, header, unit })
}

/// The requests that encode nothing, or not the truth.
#[rustfmt::skip]
fn named(request: u32) -> Option<Argument> {
    use libc::*;
    Some(match request.into() {
        // Any descriptor.
        FIONREAD => out(4),
        FIOQSIZE => out(8),
        FIONBIO | FIOASYNC => In,
        FIOCLEX | FIONCLEX => Long,

        // Terminals.
        TCGETS | TIOCGLCKTRMIOS => out(36),
        TCGETA => out(18),
        TIOCGWINSZ => out(8),
        TIOCGPGRP | TIOCGSID | TIOCOUTQ | TIOCGETD | TIOCGSOFTCAR => out(4),
        TCSETS | TCSETSW | TCSETSF | TCSETA | TCSETAW | TCSETAF | TIOCSLCKTRMIOS => In,
        TIOCSWINSZ | TIOCSPGRP | TIOCPKT | TIOCSETD | TIOCSTI | TIOCSSOFTCAR => In,
        TCSBRK | TCSBRKP | TCXONC | TCFLSH | TIOCSBRK | TIOCCBRK | TIOCVHANGUP => Long,
        TIOCSCTTY | TIOCNOTTY | TIOCEXCL | TIOCNXCL | TIOCCONS | TIOCGPTPEER => Long,

        // Serial lines.
        TIOCMGET | TIOCSERGETLSR => out(4),
        TIOCGSERIAL => out(72),
        TIOCGICOUNT => out(80),
        TIOCGRS485 | TIOCSRS485 => in_out(32),
        TIOCMSET | TIOCMBIS | TIOCMBIC | TIOCSSERIAL => In,
        TIOCMIWAIT => Long,

        // What programs ask to learn whether their terminal is the console.
        TIOCLINUX => in_out(36),
        0x4b33 => out(1), // KDGKBTYPE
        0x4b3b | 0x4b44 => out(4), // KDGETMODE, KDGKBMODE
        0x5601 => out(8), // VT_GETMODE
        0x5603 => out(6), // VT_GETSTATE

        // Tunnels. These are declared with an `int`.
        TUNSETIFF | TUNGETIFF | TUNSETQUEUE => INTERFACE_REQUEST,

        // Sockets. The runtime follows the pointer within `SIOCGIFCONF`.
        0x8901 | 0x8902 => In, // FIOSETOWN, SIOCSPGRP
        0x8903..=0x8905 | 0x894b => out(4), // FIOGETOWN, SIOCGPGRP, SIOCATMARK, SIOCOUTQNSD
        0x8906 | 0x8907 => out(16), // SIOCGSTAMP, SIOCGSTAMPNS
        SIOCGIFCONF => in_out(16),
        SIOCGIFNAME | SIOCGIFFLAGS..=SIOCGIFINDEX => INTERFACE_REQUEST,
        SIOCGIFTXQLEN | SIOCSIFTXQLEN | SIOCGIFMAP => INTERFACE_REQUEST,
        SIOCADDRT | SIOCDELRT => In,
        SIOCGARP => in_out(68),

        // Files. Most file systems answer the getters with an `int`, but FUSE may give a `long`.
        FS_IOC_GETFLAGS | FS_IOC_GETVERSION => out(8),
        FS_IOC_SETFLAGS | FICLONERANGE => In,
        FICLONE => Long,
        2 => out(4), // FIGETBSZ
        0xc020_660b => listed(24, 32, 56), // FS_IOC_FIEMAP
        0xc0c0_583b => listed(8, 192, 64), // FS_IOC_GETFSMAP
        0xc018_9436 => listed(16, 24, 32), // FIDEDUPERANGE

        // Block devices.
        0x125e | BLKSSZGET | 0x1278..=0x127c => out(4), // BLKROGET; BLKIOMIN to BLKDISCARDZEROES
        0x1260 | 0x1263 => out(8), // BLKGETSIZE, BLKRAGET
        0x1267 | 0x127e => out(2), // BLKSECTGET, BLKROTATIONAL
        0x125d | 0x1277 | 0x127d | 0x127f => In, // BLKROSET, and the three ways to discard
        0x125f | 0x1261 => Long, // BLKRRPART, BLKFLSBUF
        0xc010_1282 => listed(8, 16, 64), // BLKREPORTZONE
        0x0301 => out(16), // HDIO_GETGEO

        // Randomness.
        0x8004_5200 => out(4), // RNDGETENTCNT
        0x4004_5201 | 0x4008_5203 => In, // RNDADDTOENTCNT, RNDADDENTROPY

        // Namespaces.
        0xb701..=0xb703 | 0xff01..=0xff0a => Long, // NS_GET_USERNS and on; those of a pidfd
        0xb704 => out(4), // NS_GET_OWNER_UID

        _ => return None,
    })
}

/// The requests that write no more than they encode.
#[rustfmt::skip]
fn encoded(request: u32) -> Option<Argument> {
    let [number, family, ..] = request.to_le_bytes();
    let (kernel_writes, size) = (request >> 31 == 1, request >> 16 & 0x3fff);
    let is_flat = matches!(
        (family, number),
        (b'T', 0 | 0x2a..=0x43 | 200..=226) // timerfd, terminals, tunnels
            | (b'X', 30..=32 | 100 | 119..=121 | 124 | 126) // attributes, trimming, XFS's geometry
            | (0x15, 0 | 1) | (0x94, 49 | 50) // a file system's names
            | (0x12, 112..=114 | 128 | 131..=136) // block devices
            | (b'm', 1..=3) // tapes, which `dd` and `tar` test for
            | (b'p', 7..=0x12) // real-time clocks
            | (b'I', 0) // inotify
            | (0x89, 6 | 7) // a socket's time stamps
            | (0xb7, 5..=13) // namespaces
            | (0xff, 11) // a pidfd's process
    );
    (is_flat && size > 0).then_some(if kernel_writes { in_out(size) } else { In })
}
