//! Any text, compiled as an EXPR among variables of every kind, and then evaluated.
#![cfg_attr(fuzzing, no_main)]

use std::process::Command;
use std::sync::{Arc, LazyLock};

use ttd_symbols::{
    Address, CodePoint, LoadBias, LoadedModule, Module, Program, Target, TargetRegister,
};

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    accepts(bytes);
});

const SOURCE: &str = include_str!("../../symbols/tests/samples/values.c");

static SCOPE: LazyLock<(Program, CodePoint)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("values.c"), SOURCE).expect("room for the sample");
    let built = Command::new("cc").args(["-g", "values.c"]).current_dir(&folder).status();
    assert!(built.is_ok_and(|status| status.success()), "cc failed");
    let binary = std::fs::read(folder.path().join("a.out")).expect("the built sample");
    let module = Module::new(Arc::new(binary)).expect("an ELF file").into();
    let program =
        Program::new(vec![LoadedModule { name: "values".into(), module, bias: LoadBias(0) }]);
    let line = SOURCE.lines().position(|line| line.contains("stop 1")).expect("the marked line");
    let point = program.find_line("values.c", line as u32 + 1).expect("code there").points[0];
    (program, point)
});

/// Holds something everywhere but at the lowest addresses.
struct Junk;

impl Target for Junk {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        for (index, byte) in buffer.iter_mut().enumerate() {
            *byte = (address.0 as u8).wrapping_add(index as u8).wrapping_mul(37);
        }
        address.0 >= 4096
    }

    fn register(&self, _: TargetRegister) -> Option<u128> {
        Some(0x7fff_0000_1000)
    }
}

pub fn accepts(bytes: &[u8]) -> bool {
    let (text, (program, point)) = (String::from_utf8_lossy(bytes), &*SCOPE);
    let condition = program.compile_condition(*point, &text);
    let value = program.compile_value(*point, &text).map(|value| value.bytecode);
    let is_valid = value.is_ok();
    for compiled in [condition, value] {
        match compiled {
            Ok(bytecode) => _ = bytecode.evaluate(&Junk),
            Err(error) => {
                assert!(
                    text.get(error.span.clone()).is_some(),
                    "{error:?} points outside {text:?}"
                );
                error.render(&text);
            }
        }
    }
    is_valid
}
