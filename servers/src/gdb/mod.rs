//! A server for gdb's remote protocol, over a [`Session`].
//!
//! It is written out here because thread-locals, `$_siginfo` and conditions tested by the target
//! all need packets that the gdbstub crate does not pass on.
//!
//! gdb believes that it drives a live process. So the cursor moves only while gdb waits for a stop,
//! and every stop is one that gdb's own request could have led to.

mod calls;
mod commands;
mod condition;
mod exception_probes;
mod files;
mod host_io;
mod libraries;
mod listener;
mod packet;
mod queries;
mod registers;
mod resume;
mod script;
mod signals;
mod watches;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::Path;

use ttd_replayer::recording::LoadedBinary;
use ttd_replayer::session::{Breakpoint, Session, SessionError};
use ttd_trace_format::{Address, ThreadId};

use self::calls::CallState;
use self::commands::Armed;
use self::files::Files;
use self::host_io::OpenFiles;
pub use self::listener::Listener;
use self::packet::Connection;
use self::resume::ResumeState;
use self::signals::Signal;
use self::watches::Watches;

pub struct Server {
    session: Session,
    process: ThreadId,
    auxiliary_vector: Vec<u8>,
    files: Files,
    signals: Vec<Signal>,
    /// Libraries that gdb has seen, and must go on seeing even when they are not loaded.
    retained: Vec<LoadedBinary>,
}

/// All that lasts only as long as one gdb is connected.
struct GdbSession<'a> {
    server: &'a mut Server,
    connection: Connection,
    /// Whose registers gdb asks for.
    inspected: ThreadId,
    /// The only thread that `bs` and `bc` may stop in, if gdb has named one.
    resumed: Option<ThreadId>,
    /// By address and by the type in the `Z` packet, with one for each condition.
    breakpoints: BTreeMap<(Address, u64), Vec<Breakpoint>>,
    watches: Watches,
    /// A gdb that is built without expat gets no description of the registers, and no list of
    /// threads or libraries, since those are XML.
    reads_xml: bool,
    /// In gdb's numbering: those that it does not want to hear of.
    passed_signals: Vec<u8>,
    armed: Vec<Armed>,
    resume_state: ResumeState,
    calls: CallState,
    /// The list of libraries that gdb last saw.
    libraries: String,
    open_files: OpenFiles,
    notify: &'a dyn Fn(&str),
}

/// Why a packet gets an error for its answer.
#[derive(Debug)]
enum Refusal {
    Malformed,
    /// There is no such thing at this moment.
    Unavailable,
    ReadOnly,
    Session(SessionError),
}

impl From<SessionError> for Refusal {
    fn from(error: SessionError) -> Self {
        Self::Session(error)
    }
}

impl Refusal {
    /// Only some packets may be answered in words, and gdb shows them for fewer still.
    fn into_answer(self, notify: &dyn Fn(&str)) -> Vec<u8> {
        match self {
            Self::ReadOnly => {
                notify(
                    "a recording cannot be changed, so gdb cannot assign or jump; `ttd try` runs a changed copy",
                );
                return b"E.a recording cannot be changed".into();
            }
            Self::Session(SessionError::Replay(error)) => notify(&error.to_string()),
            Self::Malformed | Self::Unavailable | Self::Session(_) => {}
        }
        b"E01".into()
    }
}

type Answer = Result<Vec<u8>, Refusal>;

impl Server {
    /// gdb will find the program at the session's cursor.
    pub fn new(session: Session) -> Result<Self, SessionError> {
        let (recording, image) = (session.recording(), session.start().image);
        let auxiliary_vector = libraries::auxiliary_vector(recording, image)?;
        Ok(Self {
            process: recording.image(image)?.start.process,
            files: Files::gather(&session, libraries::loader_address(&auxiliary_vector))?,
            signals: signals::of(recording, image)?,
            retained: Vec::new(),
            auxiliary_vector,
            session,
        })
    }

    /// Writes the binaries, the sources and a script for gdb into a new folder of the caller's.
    /// Returns warnings. The script is [`Self::SCRIPT`] there, and connects to `address`.
    pub fn unpack_files(&self, folder: &Path, address: &str) -> io::Result<Vec<String>> {
        let root = folder.join("files");
        let warnings = self.files.unpack(&root)?;
        std::fs::write(folder.join(Self::SCRIPT), script::write(self, &root, address)?)?;
        Ok(warnings)
    }

    pub const SCRIPT: &str = "ttd.gdb";

    /// Serves one gdb until it leaves. False if the other end never said anything.
    /// `notify` gets what the user should hear, and gdb has no way to say.
    pub fn serve(
        &mut self,
        input: impl Read + Send + 'static,
        output: impl Write + 'static,
        notify: &dyn Fn(&str),
    ) -> bool {
        let mut conversation = GdbSession {
            connection: Connection::open(input, output),
            inspected: self.selected_thread(),
            resumed: None,
            breakpoints: BTreeMap::new(),
            watches: Watches::default(),
            reads_xml: true,
            passed_signals: Vec::new(),
            armed: Vec::new(),
            calls: CallState::default(),
            resume_state: ResumeState::starting_in(&self.session),
            libraries: self.library_list(),
            open_files: OpenFiles::default(),
            server: self,
            notify,
        };
        let mut has_spoken = false;
        while let Some(packet) = conversation.connection.receive() {
            has_spoken = true;
            // The one packet that takes no answer.
            if packet == b"k" {
                break;
            }
            let answer = conversation.answer(&String::from_utf8_lossy(&packet));
            let answer = answer.unwrap_or_else(|refusal| refusal.into_answer(notify));
            conversation.connection.send(&answer);
            if packet.starts_with(b"vKill") || packet.starts_with(b"D") {
                break;
            }
        }
        has_spoken
    }

    fn selected_thread(&self) -> ThreadId {
        self.session.view().map_or(self.session.snapshot().running(), |view| view.state.id)
    }

    fn thread_name(&self, thread: ThreadId) -> String {
        format!("p{:x}.{:x}", self.process.0, thread.0)
    }
}
