//! Sorts packets by kind, and answers those that leave the cursor where it is.

use syscalls::Sysno;
use ttd_replayer::session::{Breakpoint, Direction, ThreadState, WatchKind, Watchpoint};
use ttd_symbols::Target;
use ttd_trace_format::{Address, Span};

use super::packet::{self, LONGEST_PACKET, from_hex, number, numbers, to_hex, window};
use super::{Answer, GdbSession, Refusal, calls, commands, condition, exception_probes, registers};

const FEATURES: &str = "QStartNoAckMode+;multiprocess+;swbreak+;ReverseContinue+;ReverseStep+;\
    vContSupported+;ConditionalBreakpoints+;QPassSignals+;qXfer:features:read+;qXfer:auxv:read+;\
    qXfer:exec-file:read+;qXfer:libraries-svr4:read+;qXfer:siginfo:read+;qXfer:threads:read+";

/// Where a `link_map` has the address of its binary's dynamic section.
const DYNAMIC_IN_LINK_MAP: u64 = 16;

fn done() -> Answer {
    Ok(b"OK".into())
}

/// The empty answer says that a packet is not supported.
fn unknown() -> Answer {
    Ok(Vec::new())
}

impl GdbSession<'_> {
    pub(super) fn answer(&mut self, packet: &str) -> Answer {
        let Some((kind, rest)) = packet.split_at_checked(1) else { return unknown() };
        match kind {
            "?" => Ok(self.stop_reply(super::signals::TRAP, "")),
            "g" => Ok(registers::encode(&self.visible_thread()?, self.reads_xml).into()),
            "m" => self.read_memory(rest),
            "G" => self.write_registers(rest),
            "M" => self.write_memory(rest),
            "H" => self.choose_thread(rest),
            "T" => {
                let thread = packet::thread(rest)?.ok_or(Refusal::Malformed)?;
                self.server.session.snapshot().thread(thread)?;
                done()
            }
            "Z" | "z" => self.change_stop(kind == "Z", rest),
            "b" if rest == "s" || rest == "c" => {
                self.resume_plainly(rest == "s", Direction::Backward)
            }
            "s" | "S" | "c" | "C" => {
                self.resume_plainly(kind.eq_ignore_ascii_case("s"), Direction::Forward)
            }
            "D" => done(),
            _ => self.answer_by_name(packet),
        }
    }

    fn answer_by_name(&mut self, packet: &str) -> Answer {
        let (name, rest) = packet.split_once([':', ';', ',']).unwrap_or((packet, ""));
        match name {
            "qSupported" => Ok(self.agree_on_features(rest)),
            "QStartNoAckMode" => {
                self.connection.acknowledges = false;
                done()
            }
            "QPassSignals" => {
                self.passed_signals =
                    rest.split(';').filter_map(|it| u8::from_str_radix(it, 16).ok()).collect();
                done()
            }
            "qAttached" => Ok(b"0".into()),
            "qC" => Ok(format!("QC{}", self.server.thread_name(self.inspected)).into()),
            "qfThreadInfo" => {
                let names = self.threads().into_iter().map(|it| self.server.thread_name(it.id));
                Ok(format!("m{}", names.collect::<Vec<_>>().join(",")).into())
            }
            "qsThreadInfo" => Ok(b"l".into()),
            "qXfer" => self.transfer(rest),
            "qGetTLSAddr" => self.thread_local(rest),
            "qRcmd" => {
                self.obey(&String::from_utf8_lossy(&from_hex(rest)?));
                done()
            }
            "vCont?" => Ok(b"vCont;c;C;s;S".into()),
            "vCont" => self.resume_by_actions(rest),
            "vFile" => self.open_files.answer(self.server, rest),
            "vKill" => done(),
            _ => unknown(),
        }
    }

    fn agree_on_features(&mut self, offered: &str) -> Vec<u8> {
        self.reads_xml = offered.split(';').any(|feature| feature.starts_with("xmlRegisters="));
        if !self.reads_xml {
            (self.notify)(
                "this gdb was built without XML support, so it shows no AVX registers and may \
                 miss libraries; your distribution's gdb is likely to have it",
            );
        }
        format!("PacketSize={LONGEST_PACKET:x};{FEATURES}").into()
    }

    fn read_memory(&mut self, request: &str) -> Answer {
        let [address, length] = numbers(request)?;
        if (address, length) == (commands::PENDING_JUMP, 8) {
            let word = self.resume_state.jump.map_or(u64::MAX, |jump| jump.frame_pc.0);
            return Ok(to_hex(&word.to_le_bytes()).into());
        }
        if (address, length) == (calls::END_OF_COMMAND, 8) {
            return Ok(to_hex(&[if self.end_command() { 0 } else { u8::MAX }; 8]).into());
        }
        let span = Span::new(Address(address), length.min(LONGEST_PACKET as u64 / 2));
        match self.visible_memory().read(span)? {
            bytes if bytes.is_empty() => {
                let mut retained = self.server.retained.iter();
                let code = retained.find_map(|library| exception_probes::code_of(library, span));
                Ok(to_hex(code.ok_or(Refusal::Unavailable)?).into())
            }
            bytes => Ok(to_hex(&bytes).into()),
        }
    }

    fn choose_thread(&mut self, request: &str) -> Answer {
        let (purpose, thread) = request.split_at_checked(1).ok_or(Refusal::Malformed)?;
        match (purpose, packet::thread(thread)?) {
            ("c", thread) => self.resumed = thread,
            (_, thread) => self.inspected = thread.unwrap_or(self.inspected),
        }
        done()
    }

    /// `KIND,ADDRESS,LENGTH`, and perhaps conditions.
    fn change_stop(&mut self, insert: bool, request: &str) -> Answer {
        let (place, conditions) = request.split_once(';').unwrap_or((request, ""));
        let [kind, address, length] = numbers(place)?;
        let address = Address(address);
        let kind = match kind {
            0 | 1 if insert => {
                let only_if = |condition| Breakpoint::at(address).only_if(Some(condition));
                let alternatives = match condition::compile(conditions) {
                    Some(conditions) => conditions.into_iter().map(only_if).collect(),
                    None => vec![Breakpoint::at(address)],
                };
                self.breakpoints.insert((address, kind), alternatives);
                return done();
            }
            0 | 1 => {
                self.breakpoints.remove(&(address, kind));
                return done();
            }
            // gdb would pass over a write that changes nothing.
            2 => WatchKind::Change,
            3 => WatchKind::Read,
            4 => WatchKind::Access,
            _ => return unknown(),
        };
        let watchpoint = Watchpoint { span: Span::new(address, length), kind };
        self.watches.inserted.retain(|other| *other != watchpoint);
        self.watches.inserted.extend(insert.then_some(watchpoint));
        done()
    }

    /// `OBJECT:read:ANNEX:OFFSET,LENGTH`.
    fn transfer(&mut self, request: &str) -> Answer {
        let [object, action, _, range] = request.splitn(4, ':').collect::<Vec<_>>()[..] else {
            return unknown();
        };
        let contents: Vec<u8> = match object {
            // After a call, gdb puts back what it saved.
            "siginfo" if action == "write" && self.calls.is_expected => {
                return Ok(format!("{:x}", range.len()).into());
            }
            "siginfo" if action == "write" => return Err(Refusal::ReadOnly),
            _ if action != "read" => return unknown(),
            "features" => registers::description().into(),
            "auxv" => self.server.auxiliary_vector.clone(),
            "exec-file" => self.server.files.executable.clone().into(),
            "threads" => self.thread_list().into(),
            "siginfo" => {
                self.calls.is_expected = true;
                self.signal_here().ok_or(Refusal::Unavailable)?.info().into()
            }
            "libraries-svr4" => {
                self.libraries = self.server.library_list();
                self.libraries.clone().into()
            }
            _ => return unknown(),
        };
        let [offset, length] = numbers(range)?;
        let part = window(&contents, offset, length);
        let has_more = offset.saturating_add(part.len() as u64) < contents.len() as u64;
        Ok([if has_more { b"m" } else { b"l" }, part].concat())
    }

    /// In order of creation, which is how gdb then numbers them.
    fn threads(&self) -> Vec<&ThreadState> {
        let session = &self.server.session;
        let mut threads: Vec<_> = session.snapshot().threads().iter().collect();
        let numbers = ttd_debugger::ThreadNumbers::of(session);
        threads.sort_by_key(|state| numbers.number(state.id));
        threads
    }

    fn thread_list(&self) -> String {
        let entries = self.threads().into_iter().map(|state| {
            let call = state.waiting_in.and_then(|number| Sysno::new(number as usize));
            let remark = call.map(|call| format!("waiting in {call}")).unwrap_or_default();
            format!(r#"<thread id="{}">{remark}</thread>"#, self.server.thread_name(state.id))
        });
        format!("<threads>{}</threads>", entries.collect::<String>())
    }

    /// `THREAD,OFFSET,MODULE`, with the module as [`super::Server::library_list`] names it. A gdb
    /// that cannot read that list names the loader's own `link_map`.
    fn thread_local(&self, request: &str) -> Answer {
        let [thread, offset, module] = request.split(',').collect::<Vec<_>>()[..] else {
            return Err(Refusal::Malformed);
        };
        let view = self
            .server
            .session
            .snapshot()
            .thread(packet::thread(thread)?.unwrap_or(self.inspected))?;
        let program = view.program();
        let mut inside = number(module)?;
        let (field, mut word) = (inside.saturating_add(DYNAMIC_IN_LINK_MAP), [0; 8]);
        if !self.reads_xml && view.read(Address(field), &mut word) {
            inside = u64::from_le_bytes(word);
        }
        let library = program.module_at(Address(inside)).map(|(loaded, _)| loaded);
        let loaded = library.or(program.modules().first()).ok_or(Refusal::Unavailable)?;
        let block = program.thread_storage_of(loaded, &view).map_err(|_| Refusal::Unavailable)?;
        Ok(format!("{:x}", block.0.wrapping_add(number(offset)?)).into())
    }
}
