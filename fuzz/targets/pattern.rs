//! Any bytes, read as a monitor file and as the pattern within one.
#![cfg_attr(fuzzing, no_main)]

use ttd_replayer::monitor::Monitor;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    accepts(bytes);
});

const EVENTS: &str = r#"
[events.open]
return = "fopen"
bind = { stream = "$return" }
[events.close]
call = "fclose"
bind = { stream = "$rdi" }
[events.read]
at = "streams.c:19"
bind = { stream = "is" }
"#;

pub fn accepts(bytes: &[u8]) -> bool {
    let wrapped = [b"name = 'fuzzed'\npattern = '''", bytes, b"'''", EVENTS.as_bytes()].concat();
    let accepted = [bytes, &wrapped].map(|file| match Monitor::parse("fuzzed", file) {
        Ok(_) => true,
        Err(error) => {
            assert!(!error.to_string().contains(char::is_control), "{error:?} is not printable");
            false
        }
    });
    accepted.contains(&true)
}
