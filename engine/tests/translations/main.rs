//! Runs each `.txt` file of this folder as a test: the instructions above its `---` line must
//! translate to the listing below it. `engine/README.md` describes the files.
#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use ttd_engine::listing::{GuestCode, TranslationMode, has_qemu_workaround, listing};
use ttd_symbols::{AssemblySyntax, Disassembler};
use ttd_trace_format::Address;

const SEPARATOR: &str = "\n---\n";
const UPDATE_VARIABLE: &str = "TTD_UPDATE_EXPECTED";

struct Directives {
    address: Address,
    mode: TranslationMode,
    is_writable: bool,
}

impl Directives {
    fn read(input: &str) -> Result<Self, Failed> {
        let mut directives =
            Self { address: Address(0x40_1000), mode: TranslationMode::Replay, is_writable: false };
        for line in input.lines().filter_map(|line| line.strip_prefix("# test-")) {
            match line.split_once(": ").unwrap_or((line, "")) {
                ("address", value) => {
                    directives.address.0 = u64::from_str_radix(value.trim_start_matches("0x"), 16)?;
                }
                ("mode", value) => directives.mode = value.parse()?,
                ("writable", "") => directives.is_writable = true,
                _ => return Err(format!("bad directive `test-{line}`").into()),
            }
        }
        Ok(directives)
    }
}

fn assemble(input: &str, address: Address) -> Result<Vec<u8>, Failed> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("input.s"), format!("{input}\n"))?;
    let commands = [
        "as -msyntax=intel -mnaked-reg input.s -o input.o".into(),
        format!("ld -Ttext={0:#x} -e {0:#x} input.o -o linked", address.0),
        "objcopy -O binary -j .text linked code".into(),
    ];
    for command in commands {
        let words = Vec::from_iter(command.split(' '));
        let output = Command::new(words[0]).args(&words[1..]).current_dir(&folder).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
    }
    Ok(fs::read(folder.path().join("code"))?)
}

fn check(path: &Path) -> Result<Completion, Failed> {
    if has_qemu_workaround() {
        return Ok(Completion::ignored_with("translations differ under QEMU's software emulation"));
    }
    let text = fs::read_to_string(path)?;
    let (input, expected) = text.split_once(SEPARATOR).unwrap_or((text.trim_end(), ""));
    let Directives { address, mode, is_writable } = Directives::read(input)?;
    let (bytes, disassembler) =
        (assemble(input, address)?, Disassembler::new(AssemblySyntax::Intel)?);
    let actual =
        listing(GuestCode { address, bytes: &bytes, is_writable }, mode, &|bytes, address| {
            let parts =
                disassembler.instructions(bytes, address).map(|instruction| instruction.text);
            Vec::from_iter(parts).join(" ")
        });
    if actual == expected {
        return Ok(Completion::Completed);
    }
    if std::env::var_os(UPDATE_VARIABLE).is_some() {
        fs::write(path, [input, SEPARATOR, &actual].concat())?;
        return Ok(Completion::ignored_with("rewritten; review the change"));
    }
    Err(format!(
        "expected:\n{expected}\nactual:\n{actual}\nTo accept this, set {UPDATE_VARIABLE}=1."
    )
    .into())
}

fn main() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/translations");
    let mut paths =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| !path.ends_with("main.rs"));
    paths.sort();
    let trials = paths.into_iter().map(|path| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        Trial::ignorable_test(name, move || check(&path))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit()
}
