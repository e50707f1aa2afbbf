//! How much memory this process can really have: the machine's, or less if its cgroup says so.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// In bytes.
pub static USABLE_MEMORY: LazyLock<u64> = LazyLock::new(|| {
    let machine = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |system| system.ram_total());
    let read = |name| fs::read(Path::new("/proc/self").join(name)).unwrap_or_default();
    cgroup_limit(&read("cgroup"), &read("mountinfo")).map_or(machine, |limit| limit.min(machine))
});

#[derive(Clone, Copy, PartialEq)]
enum CgroupVersion {
    One,
    Two,
}

/// The lowest limit of the process's cgroup and of those above it, given its `cgroup` and
/// `mountinfo` files.
fn cgroup_limit(memberships: &[u8], mounts: &[u8]) -> Option<u64> {
    let memberships: Vec<_> = split(memberships, b'\n').filter_map(membership).collect();
    let mut limits = Vec::new();
    for (version, root, mount_point) in split(mounts, b'\n').filter_map(mount) {
        for (_, group) in memberships.iter().filter(|(other, _)| *other == version) {
            // A container may have only a part of the tree mounted.
            let visible = group.strip_prefix(&root).into_iter().flat_map(Path::ancestors);
            limits.extend(visible.filter_map(|group| limit_of(version, &mount_point.join(group))));
        }
    }
    limits.into_iter().min()
}

fn limit_of(version: CgroupVersion, group: &Path) -> Option<u64> {
    let read = |name| fs::read_to_string(group.join(name)).unwrap_or_default();
    let figures = match version {
        // Past `memory.high` a process is not killed, but it all but stops.
        CgroupVersion::Two => [read("memory.max"), read("memory.high")],
        // The second also covers the groups above that are not mounted.
        CgroupVersion::One => {
            let statistics = read("memory.stat");
            let inherited =
                statistics.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit"));
            [read("memory.limit_in_bytes"), inherited.unwrap_or_default().into()]
        }
    };
    figures.iter().filter_map(|figure| figure.trim().parse().ok()).min()
}

fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    text.split(move |&byte| byte == separator)
}

fn names_memory(list: &[u8]) -> bool {
    split(list, b',').any(|name| name == b"memory")
}

/// A line such as `4:memory:/a/b` or `0::/a/b`.
fn membership(line: &[u8]) -> Option<(CgroupVersion, PathBuf)> {
    let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
    let version = match fields.next()? {
        b"" => CgroupVersion::Two,
        controllers => names_memory(controllers).then_some(CgroupVersion::One)?,
    };
    Some((version, OsString::from_vec(fields.next()?.to_vec()).into()))
}

/// A line of `mountinfo`, if it is of cgroups that limit memory: the group at its top, and where.
fn mount(line: &[u8]) -> Option<(CgroupVersion, PathBuf, PathBuf)> {
    let fields: Vec<_> = split(line, b' ').collect();
    let version = match fields[..] {
        [.., b"-", b"cgroup2", _, _] => CgroupVersion::Two,
        [.., b"-", b"cgroup", _, options] if names_memory(options) => CgroupVersion::One,
        _ => return None,
    };
    Some((version, unescaped(fields.get(3)?), unescaped(fields.get(4)?)))
}

/// The kernel writes a blank or a backslash as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = split(field, b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(<[u8]>::split_first_chunk::<3>) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `mounts`, `TOP` stands for the folder that holds `files`.
    fn limit(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> Option<u64> {
        let top = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = top.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mounts = mounts.replace("TOP", top.path().to_str().unwrap());
        cgroup_limit(memberships.as_bytes(), mounts.as_bytes())
    }

    const UNIFIED: &str = "31 24 0:27 / TOP rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";

    #[test]
    fn the_lowest_limit_above_a_process_counts_and_no_other() {
        let files = [
            ("a/memory.max", "500\n"),
            ("a/b:c/memory.max", "max\n"),
            ("a/b:c/d/memory.max", "900\n"),
            ("a/other/memory.max", "100\n"),
            ("throttled/memory.max", "800\n"),
            ("throttled/memory.high", "700\n"),
            ("free/memory.max", "max\n"),
        ];
        assert_eq!(limit("0::/a/b:c/d\n", UNIFIED, &files), Some(500));
        assert_eq!(limit("0::/throttled\n", UNIFIED, &files), Some(700));
        assert_eq!(limit("0::/free\n", UNIFIED, &files), None);
    }

    #[test]
    fn a_container_finds_its_limit_at_the_top_of_what_it_sees() {
        assert_eq!(limit("0::/\n", UNIFIED, &[("memory.max", "300\n")]), Some(300));
        let mounts = "40 32 0:35 /my\\040box TOP/the\\040memory ro - cgroup cgroup rw,cpu,memory\n";
        let own = ("the memory/job/memory.limit_in_bytes", "400\n");
        let membership = "5:pids:/other\n4:cpu,memory:/my box/job\n0::/\n";
        assert_eq!(limit(membership, mounts, &[own]), Some(400));
        let above = ("the memory/memory.stat", "cache 1\nhierarchical_memory_limit 200\n");
        assert_eq!(limit(membership, mounts, &[own, above]), Some(200));
    }
}
