//! Keeps a program that runs on a generated input from doing harm. It is meant for a program that the
//! user trusts and an input that nobody has read, not for hostile code.

use std::collections::BTreeMap;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

const LARGEST_FILE: u64 = 1 << 30;
const HARMLESS_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// From now on this process and its children can write only in `folder`, and open no socket. Call it
/// while there is one thread.
pub fn confine(folder: &Path) -> Result<(), String> {
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let most =
        getrlimit(Resource::RLIMIT_FSIZE).map_or(LARGEST_FILE, |(soft, _)| soft.min(LARGEST_FILE));
    let _ = setrlimit(Resource::RLIMIT_FSIZE, most, most);
    match confine_writes(folder).map_err(|error| format!("Landlock: {error}"))? {
        RulesetStatus::NotEnforced => Err("this kernel has no Landlock".into()),
        _ => refuse_calls().map_err(|error| format!("seccomp: {error}")),
    }
}

/// Signals are confined too, where the kernel can.
fn confine_writes(folder: &Path) -> Result<RulesetStatus, landlock::RulesetError> {
    let writes = AccessFs::from_write(ABI::V3);
    let rules = landlock::Ruleset::default()
        .handle_access(writes)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let rules = rules.add_rules(path_beneath_rules([folder], writes))?;
    Ok(rules.add_rules(path_beneath_rules(HARMLESS_DEVICES, writes))?.restrict_self()?.ruleset)
}

/// The network, and the changes to files and to the machine that Landlock does not see.
fn refuse_calls() -> Result<(), Box<dyn std::error::Error>> {
    use libc::*;
    const SYS_SETXATTRAT: i64 = 463;
    const SYS_REMOVEXATTRAT: i64 = 466;
    #[rustfmt::skip]
    let refused = [
        SYS_socket, SYS_connect, SYS_bind, SYS_io_uring_setup,
        SYS_truncate, SYS_chmod, SYS_fchmodat, SYS_fchmodat2, SYS_chown, SYS_lchown, SYS_fchown, SYS_fchownat,
        SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat,
        SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_SETXATTRAT,
        SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_REMOVEXATTRAT, SYS_fchmod,
        SYS_reboot, SYS_settimeofday, SYS_clock_settime, SYS_adjtimex, SYS_clock_adjtime, SYS_sethostname,
        SYS_setdomainname, SYS_swapon, SYS_swapoff, SYS_init_module, SYS_finit_module, SYS_delete_module,
    ];
    let rules = BTreeMap::from_iter(refused.map(|call| (call, Vec::new())));
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(EPERM as u32),
        TargetArch::x86_64,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
