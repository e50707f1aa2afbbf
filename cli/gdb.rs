//! `ttd gdb`: serves a recording, and usually starts the gdb that connects to it.
//!
//! The binaries and sources are unpacked into a private folder, which goes when the command does.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use ttd_replayer::session::When;
use ttd_servers::gdb::{Listener, Server};
use ttd_text::shell_words;

use crate::terminal;
use crate::travel_arguments::TravelOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// Where to begin: start, end, failure, WHERE#N, WHERE#last or a position
    #[arg(long, value_name = "WHEN", default_value = "start")]
    at: When,
    /// Start no gdb, and wait for one to connect. Without HOST, only you can, from this machine.
    /// Port 0 is any free one
    #[arg(long, value_name = "[HOST:]PORT", conflicts_with = "gdb_arguments")]
    listen: Option<String>,
    /// The gdb to start
    #[arg(long, value_name = "PROGRAM", default_value = "gdb")]
    gdb: OsString,
    /// More arguments for gdb
    #[arg(last = true, value_name = "GDB-ARGS")]
    gdb_arguments: Vec<OsString>,
    #[command(flatten)]
    travel: TravelOptions,
}

/// What must be dealt with when a signal ends the command.
#[derive(Default)]
struct OnSignal {
    folder: OnceLock<PathBuf>,
    gdb: OnceLock<Pid>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let on_signal = handle_signals()?;
    let listen =
        |address| Listener::bind(address).with_context(|| format!("cannot listen on {address}"));
    let listener = arguments.listen.as_deref().map(listen).transpose()?;
    let mut session = crate::progress::show_during(|progress| {
        let mut session = arguments.travel.open(&arguments.trace, Some(&arguments.at), progress)?;
        session.visit(&arguments.at, None)?;
        anyhow::Ok(session)
    })?;
    session.on_progress(None);
    let mut server = Server::new(session)?;
    let private = std::fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("ttd-gdb-").permissions(private).tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let path = on_signal.folder.get_or_init(|| folder.path().to_owned());
    match listener {
        Some(listener) => serve_remotely(&mut server, path, &listener).map(|()| 0),
        None => serve_own_gdb(&mut server, path, &arguments, &on_signal),
    }
}

/// Call before any thread starts. Once gdb runs, Ctrl-C is for it to act on.
fn handle_signals() -> anyhow::Result<Arc<OnSignal>> {
    let signals =
        SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;
    let on_signal = Arc::new(OnSignal::default());
    let shared = on_signal.clone();
    std::thread::spawn(move || {
        while let Ok(signal) = signals.wait() {
            match shared.gdb.get() {
                Some(_) if matches!(signal, Signal::SIGINT | Signal::SIGQUIT) => {}
                Some(&gdb) => _ = kill(gdb, signal),
                None => {
                    let _ = shared.folder.get().map(std::fs::remove_dir_all);
                    std::process::exit(128 + signal as i32);
                }
            }
        }
    });
    Ok(on_signal)
}

fn unpack_files(server: &Server, folder: &Path, address: &str) -> anyhow::Result<PathBuf> {
    let warnings =
        server.unpack_files(folder, address).context("cannot unpack the trace's files")?;
    warnings.into_iter().for_each(terminal::warn);
    Ok(folder.join(Server::SCRIPT))
}

fn serve_remotely(server: &mut Server, folder: &Path, listener: &Listener) -> anyhow::Result<()> {
    let address = listener.address()?;
    if !address.ip().is_loopback() {
        terminal::warn(format_args!(
            "anyone who can reach {address} can read the program's memory"
        ));
    }
    let script = unpack_files(server, folder, &address.to_string())?;
    let command = shell_words(&["gdb", "-x", &script.to_string_lossy()]);
    terminal::note(format_args!(
        "listening on {address}; connect with `{command}`, or with `target remote {address}`"
    ));
    loop {
        let Some(stream) = listener.accept()? else {
            terminal::warn(format_args!(
                "turned away a connection that is not yours; `--listen {address}` lets every user \
                 of this machine in"
            ));
            continue;
        };
        let has_served =
            server.serve(stream.try_clone()?, stream.try_clone()?, &|it| terminal::note(it));
        let _ = stream.shutdown(Shutdown::Both);
        if has_served {
            return Ok(());
        }
    }
}

fn serve_own_gdb(
    server: &mut Server,
    folder: &Path,
    arguments: &Arguments,
    on_signal: &OnSignal,
) -> anyhow::Result<u8> {
    let socket = folder.join("socket");
    let listener =
        UnixListener::bind(&socket).context("cannot make a socket; try a shorter TMPDIR")?;
    let script = unpack_files(server, folder, &socket.to_string_lossy())?;
    let mut gdb = start_gdb(arguments, &script).map_err(|error| {
        let name = arguments.gdb.display();
        match error.kind() {
            ErrorKind::NotFound => anyhow!(
                "{name} is not installed; install it, name another with --gdb, or use --listen"
            ),
            _ => anyhow!("cannot start {name}: {error}"),
        }
    })?;
    on_signal.gdb.get_or_init(|| Pid::from_raw(gdb.id() as i32));
    let has_exited = Arc::new(AtomicBool::new(false));
    let flag = has_exited.clone();
    let waiter = std::thread::spawn(move || {
        let status = gdb.wait();
        flag.store(true, Ordering::SeqCst);
        // Wakes the loop below.
        let _ = UnixStream::connect(socket);
        status
    });
    while !has_exited.load(Ordering::SeqCst) {
        let (stream, _) = listener.accept()?;
        server.serve(stream.try_clone()?, stream.try_clone()?, &|it| terminal::note(it));
        let _ = stream.shutdown(Shutdown::Both);
    }
    let status = waiter.join().map_err(|_| anyhow!("lost sight of gdb"))??;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

#[allow(unsafe_code)]
fn start_gdb(arguments: &Arguments, script: &Path) -> io::Result<Child> {
    let mut command = Command::new(&arguments.gdb);
    command.arg("-q").arg("-x").arg(script).args(&arguments.gdb_arguments);
    // SAFETY: setting the signal mask is one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    command.spawn()
}
