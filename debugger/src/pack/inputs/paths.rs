//! The files whose contents are not their reader's own.

/// What came with the system, a toolchain or a library is the same for everyone who has it.
const INSTALLED_PATHS: [&str; 21] = [
    "/bin/",
    "/sbin/",
    "/lib/",
    "/lib64/",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/usr/include/",
    "/usr/share/",
    "/usr/local/lib/",
    "/usr/local/include/",
    "/usr/local/go/",
    "/nix/store/",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/locale.alias",
    "/etc/nsswitch.conf",
    "/etc/ssl/certs/",
    "/etc/ssl/openssl.cnf",
];
const INSTALLED_FOLDERS: [&str; 5] = [
    "/site-packages/",
    "/dist-packages/",
    "/node_modules/",
    "rustup/toolchains/",
    "cargo/registry/",
];
/// Of the files in `/proc`.
const MACHINE_FILES: [&str; 13] = [
    "auxv",
    "cgroup",
    "cpuinfo",
    "filesystems",
    "limits",
    "maps",
    "meminfo",
    "mountinfo",
    "mounts",
    "smaps",
    "stat",
    "statm",
    "status",
];

/// Without `.` and `..`, as far as the text alone allows.
fn normalised(path: &[u8]) -> String {
    let path = String::from_utf8_lossy(path);
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            ".." if parts.last().is_some_and(|last| !matches!(*last, "" | "..")) => _ = parts.pop(),
            "." | "" if !parts.is_empty() => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

pub fn is_installed(path: &[u8]) -> bool {
    let path = normalised(path);
    let is_there = INSTALLED_PATHS.iter().any(|start| path.starts_with(start))
        // Tools keep what they learn of a project in folders such as `node_modules/.cache`.
        || INSTALLED_FOLDERS.iter().any(|folder| {
            path.rsplit_once(folder).is_some_and(|(_, rest)| !rest.starts_with('.'))
        });
    is_there && !crate::pack::credentials::is_credential_file(&path)
}

/// Libraries parse these word by word, and none holds the user's data.
pub fn describes_machine(path: &[u8]) -> bool {
    let path = normalised(path);
    let name = path.rsplit('/').next().unwrap_or_default();
    path.starts_with("/sys/")
        || path.starts_with("/proc/sys/")
        || path.starts_with("/proc/") && MACHINE_FILES.contains(&name)
}
