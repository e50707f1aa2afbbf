//! The remote protocol spoken directly, for what the installed gdb does not send, or not on cue.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::recorded;
use crate::harness::{Running, Scratch};

const WITH_XML: &str = "qSupported:multiprocess+;swbreak+;xmlRegisters=i386";
const PATIENCE: Duration = Duration::from_secs(120);
const RDI: usize = 5;
const RIP: usize = 16;

struct Client {
    stream: BufReader<TcpStream>,
    server: Running,
    features: String,
}

impl Client {
    fn connect(scratch: &Scratch, at: &str, greeting: &str) -> Self {
        let server = scratch.ttd(&["gdb", "run.ttd", "--at", at, "--listen", "0"]).spawn();
        let announcement = server.wait_for_stderr("target remote");
        let address = announcement.split([' ', ';']).find(|word| word.starts_with("127.0.0.1:"));
        let stream = TcpStream::connect(address.unwrap()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut client = Self { stream: BufReader::new(stream), server, features: String::new() };
        client.features = client.ask(greeting);
        assert_eq!(client.ask("QStartNoAckMode"), "OK");
        client
    }

    fn send(&mut self, payload: &str) {
        let sum = payload.bytes().fold(0, u8::wrapping_add);
        self.stream.get_mut().write_all(format!("${payload}#{sum:02x}").as_bytes()).unwrap();
    }

    fn receive(&mut self) -> String {
        let mut payload = Vec::new();
        self.stream.skip_until(b'$').unwrap();
        self.stream.read_until(b'#', &mut payload).unwrap();
        self.stream.read_exact(&mut [0; 2]).unwrap();
        payload.pop();
        String::from_utf8(payload).unwrap()
    }

    fn ask(&mut self, payload: &str) -> String {
        self.send(payload);
        self.receive()
    }

    /// Unless an answer comes first.
    fn interrupt_after(&mut self, delay: Duration) {
        let stream = self.stream.get_mut();
        stream.set_read_timeout(Some(delay)).unwrap();
        if stream.peek(&mut [0]).is_err() {
            stream.write_all(b"\x03").unwrap();
        }
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
    }

    fn register(&mut self, number: usize) -> u64 {
        u64::from_str_radix(&self.ask("g")[number * 16..][..16], 16).unwrap().swap_bytes()
    }

    fn kill(mut self) {
        self.send("k");
        assert_eq!(self.stream.read(&mut [0]).unwrap(), 0, "`k` takes no answer");
        self.server.wait().success();
    }
}

#[test]
fn a_gdb_without_xml_gets_registers_threads_and_thread_locals() {
    let source = r#"
        #include <errno.h>
        #include <link.h>
        #include <pthread.h>
        #include <string.h>
        static __thread long mine = 5;
        void mark(struct link_map *libc) {}
        static void *work(void *unused) {
            struct link_map *map = _r_debug.r_map;
            while (!strstr(map->l_name, "libc.so")) map = map->l_next;
            mark(map);
            return 0;
        }
        int main(void) {
            pthread_t other;
            pthread_create(&other, 0, work, 0);
            pthread_join(other, 0);
        }"#;
    let mut client =
        Client::connect(&recorded("a.c", source), "mark#1", "qSupported:multiprocess+");
    client.server.wait_for_stderr("without XML support");
    assert_eq!(client.ask("g").len(), 2 * 560);
    let threads = client.ask("qfThreadInfo");
    let (_, second) = threads.split_once(',').unwrap();
    assert_eq!(client.ask("qC"), format!("QC{second}"));
    assert_eq!(client.ask("qsThreadInfo"), "l");
    let libc = client.register(RDI);
    let own = client.ask(&format!("qGetTLSAddr:{second},0,0"));
    assert_eq!(client.ask(&format!("m{own},1")), "05");
    let other = client.ask(&format!("qGetTLSAddr:{second},0,{libc:x}"));
    assert!(other != own && other.len() == own.len(), "{other}");
    client.kill();
}

const ROUNDS: &str = r#"
    void mark(long round) {}
    int main(void) {
        for (long round = 0; round < 40; round++) {
            mark(round);
            for (volatile long i = 0; i < 3000000; i++) {}
        }
    }"#;

#[test]
fn odd_packets_get_the_answers_that_the_protocol_gives_them() {
    let mut client = Client::connect(&recorded("a.c", ROUNDS), "mark#1", WITH_XML);
    let size = client.features.split(';').find_map(|it| it.strip_prefix("PacketSize="));
    let longest = "q".repeat(usize::from_str_radix(size.unwrap(), 16).unwrap());
    for unknown in [&longest, "vMustReplyEmpty", "qXfer:auxv:peek::0,1", "qXfer:a:b", "Z9,0,1"] {
        assert_eq!(client.ask(unknown), "");
    }
    // A software and a hardware breakpoint at one address come and go apart.
    let mark = client.register(RIP);
    for change in ["Z0", "Z1", "z1"] {
        assert_eq!(client.ask(&format!("{change},{mark:x},1")), "OK");
    }
    assert!(client.ask("vCont;c").starts_with("T05swbreak:"));
    client.kill();
}

#[test]
fn an_interrupt_passes_over_no_breakpoint() {
    let mut client = Client::connect(&recorded("a.c", ROUNDS), "mark#1", WITH_XML);
    let mark = client.register(RIP);
    client.ask(&format!("Z0,{mark:x},1"));
    for round in 1..40 {
        client.send("vCont;c");
        // Just after the replay that runs ahead of the search has first said how far it is.
        client.interrupt_after(Duration::from_millis(28 + round % 4 * 4));
        let mut stop = client.receive();
        while stop.starts_with("T02") {
            stop = client.ask("vCont;c");
        }
        assert_eq!((client.register(RIP), client.register(RDI)), (mark, round), "{stop}");
    }
    client.kill();
}
