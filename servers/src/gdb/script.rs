//! The commands that set gdb up for a recording. No text from the trace goes into them.
//!
//! Auto-loading is off, or gdb would run the scripts that a binary names or holds.

use std::io;
use std::path::Path;

use ttd_replayer::recording::describe_ending;
use ttd_symbols::SYSTEM_DEBUG_DIRECTORY;

use super::Server;
use super::calls::END_OF_COMMAND;
use super::commands::PENDING_JUMP;

/// The printers that auto-loading would have brought, from this machine's own compiler.
const CPP_PRINTERS: &str = "/usr/share/gcc/python";

pub fn write(server: &Server, root: &Path, address: &str) -> io::Result<String> {
    let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() || "\"\\:".contains(c));
    let root = root.to_str().filter(is_plain).ok_or_else(|| {
        io::Error::other(format!(
            "gdb cannot be given the folder {}; set TMPDIR to another",
            root.display()
        ))
    })?;
    let session = &server.session;
    let frame_pc = session.frame().map_err(io::Error::other)?.pc;
    // gdb does not say which thread a step backward is for. But it names the thread before it
    // reads memory, and the server goes by that.
    let hook = |command| format!("define hook-{command}\n  set $ttd_goal = *$ttd_jump\nend\n");
    let naming_hooks = ["step", "stepi", "next", "nexti", "finish"].map(hook).concat();
    // gdb keeps the registers of the threads that it has not resumed, but in a replay they move.
    // `flushregs` is the name that every gdb knows. Newer ones object to it, but only once.
    let hook = |command| format!("define hookpost-{command}\n  flushregs\nend\n");
    let moves = ["step", "stepi", "next", "nexti", "finish", "until", "advance", "continue"];
    let flushing_hooks = match session.all_threads() {
        [_] => String::new(),
        _ => format!("pipe flushregs | cat > /dev/null\n{}", moves.map(hook).concat()),
    };
    // What a call changes lasts only as long as its command. One that fails has no hook after it.
    let hook = |name: String| format!("define {name}\n  ttd-end-command\nend\n");
    let around = |when| {
        let plain = ["print", "call", "output", "printf", "set"].map(|it| format!("{when}-{it}"));
        plain.into_iter().chain([format!("set {when}-variable")])
    };
    let call_hooks: String = ["hook", "hookpost"].into_iter().flat_map(around).map(hook).collect();
    // With this rule in force, gdb no longer knows a source by its full path, as editors name it.
    let redirection = match server.files.needs_own_sources() {
        true => format!(r#"set substitute-path / "{root}""#),
        false => String::new(),
    };
    let supplements = match server.files.has_supplements {
        true => format!("set debug-file-directory {SYSTEM_DEBUG_DIRECTORY}:{root}"),
        false => String::new(),
    };
    // Front ends set this once gdb has started, which gdb allows only while it is not connected. A server
    // that listens on a port ends with its first connection.
    let async_hooks = match Path::new(address).is_absolute() {
        true => format!(
            "define set hook-mi-async\n  set $ttd_goal = $pc\n  disconnect\nend\n\
             define set hookpost-mi-async\n  target remote {address}\n  ttd-frame\nend\n"
        ),
        false => String::new(),
    };
    let mut script = format!(
        r#"set auto-load off
set sysroot {root}
{redirection}
{supplements}
directory "{root}"
set breakpoint pending on
set remotetimeout 86400
define hook-quit
  set confirm off
end
# Typed now, while there is no frame, so that what follows means the same in C, C++ and Rust.
pipe set architecture i386:x86-64 | cat > /dev/null
with language c -- set $ttd_jump = (void (**)()) {PENDING_JUMP:#x}
with language c -- set $ttd_command = (void (**)()) {END_OF_COMMAND:#x}
with language c -- set $ttd_nowhere = (void (*)()) -1L
with language c -- set $ttd_goal = (void (*)()) {frame_pc}
# gdb makes frames up for tail calls, so a frame is found by its address and not by its number.
define ttd-frame
  if $pc != $ttd_goal
    while $pc != $ttd_goal
      up-silently
    end
    frame
  end
end
pipe set unwindonsignal on | cat > /dev/null
define ttd-end-command
  if $_thread != 0
    if *$ttd_command != $ttd_nowhere
      # This makes gdb forget what it has read of the copy's stack.
      with stack-cache off -- echo
    end
  end
end
define hookpost-monitor
  set $ttd_goal = *$ttd_jump
  if $ttd_goal != $ttd_nowhere
    continue
    # This makes gdb read its watchpoints' values afresh.
    set solib-search-path
    ttd-frame
  end
end
{naming_hooks}{flushing_hooks}{call_hooks}target remote {address}
{async_hooks}"#
    );
    let image = session.recording().image(session.start().image);
    if let Some(image) = image.ok().filter(|_| session.position() == session.end()) {
        script += &format!(
            "echo The recording ends here: the process {}.\\n\n",
            describe_ending(image.ending)
        );
    }
    script += "ttd-frame\n";
    if server.files.libraries.values().any(|it| it.name.contains("/libstdc++.so"))
        && Path::new(CPP_PRINTERS).join("libstdcxx").is_dir()
    {
        // Last, because a gdb without Python reads no further.
        script += &format!(
            "python import sys; sys.path.append('{CPP_PRINTERS}'); import libstdcxx.v6; \
             libstdcxx.v6.register_libstdcxx_printers(None)\n"
        );
    }
    Ok(script)
}
