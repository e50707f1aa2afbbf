//! Moments and lengths of time, both in milliseconds, and how they are written.

use std::time::{SystemTime, UNIX_EPOCH};

pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;

/// Milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

/// Such as `2025-03-09`, in the local time zone.
pub fn date(moment: u64) -> String {
    let time = local(moment);
    format!("{}-{:02}-{:02}", 1900 + time.tm_year, 1 + time.tm_mon, time.tm_mday)
}

/// Such as `14:05:09`, in the local time zone.
pub fn time_of_day(moment: u64) -> String {
    let time = local(moment);
    format!("{:02}:{:02}:{:02}", time.tm_hour, time.tm_min, time.tm_sec)
}

/// The time of day, after the date unless that is today's.
pub fn moment(moment: u64) -> String {
    match date(moment) {
        day if day == date(now()) => time_of_day(moment),
        day => format!("{day} {}", time_of_day(moment)),
    }
}

/// Such as `4.2s`, `3m07s` or `5h12m`.
pub fn length(length: u64) -> String {
    match length {
        ..10_000 => format!("{}.{}s", length / SECOND, length % SECOND / 100),
        10_000..MINUTE => format!("{}s", length / SECOND),
        MINUTE..HOUR => format!("{}m{:02}s", length / MINUTE, length % MINUTE / SECOND),
        _ if length < 2 * DAY => format!("{}h{:02}m", length / HOUR, length % HOUR / MINUTE),
        _ => format!("{}d{:02}h", length / DAY, length % DAY / HOUR),
    }
}

#[allow(unsafe_code)]
fn local(moment: u64) -> libc::tm {
    let seconds = (moment / SECOND).cast_signed();
    // SAFETY: all zeros is a valid `tm`, and both pointers are to live values.
    unsafe {
        let mut time = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut time);
        time
    }
}
