//! `ttd gdb`: serves a recording, and usually starts the gdb that connects to it.
//!
//! The binaries and sources are unpacked into a private folder, which goes when the command does.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, anyhow};
use ttd_children::Cleanup;
use ttd_replayer::session::When;
use ttd_servers::gdb::{Listener, Server};
use ttd_text::shell_words;

use crate::travel_arguments::TravelOptions;
use crate::{progress, terminal};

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

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let cleanup = Cleanup::on_interruption(progress::hide_without_waiting)?;
    let listen =
        |address| Listener::bind(address).with_context(|| format!("cannot listen on {address}"));
    let listener = arguments.listen.as_deref().map(listen).transpose()?;
    let mut session = progress::show_during(|progress| {
        let mut session = arguments.travel.open(&arguments.trace, Some(&arguments.at), progress)?;
        session.visit(&arguments.at, None)?;
        anyhow::Ok(session)
    })?;
    session.on_progress(None);
    let mut server = Server::new(session)?;
    let folder = cleanup.temporary_folder("ttd-gdb-").context("cannot make a temporary folder")?;
    let path = folder.path();
    match listener {
        Some(listener) => serve_remotely(&mut server, path, &listener).map(|()| 0),
        None => serve_own_gdb(&mut server, path, &arguments, &cleanup),
    }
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
    cleanup: &Cleanup,
) -> anyhow::Result<u8> {
    let socket = folder.join("socket");
    let listener =
        UnixListener::bind(&socket).context("cannot make a socket; try a shorter TMPDIR")?;
    let script = unpack_files(server, folder, &socket.to_string_lossy())?;
    let mut command = Command::new(&arguments.gdb);
    command.arg("-q").arg("-x").arg(script).args(&arguments.gdb_arguments);
    ttd_recorder::with_inherited_signals(&mut command);
    let mut gdb = cleanup.spawn_in_foreground(&mut command).map_err(|error| {
        let name = arguments.gdb.display();
        match error.kind() {
            ErrorKind::NotFound => anyhow!(
                "{name} is not installed; install it, name another with --gdb, or use --listen"
            ),
            _ => anyhow!("cannot start {name}: {error}"),
        }
    })?;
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
