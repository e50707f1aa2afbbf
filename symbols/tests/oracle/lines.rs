//! Addresses, lines and breakpoints, against gdb and binutils.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use ttd_symbols::{
    ElfError, FileAddress, LookupError, MissingDebugInfo, Module, find_debug_file, own_debug_file,
};

use crate::build::{Built, build, open, run};

fn gdb_breakpoints(built: &Built, place: &str) -> Vec<FileAddress> {
    let output = built.gdb(&[format!("break {place}"), "info breakpoints".into()]);
    let addresses = output.split_whitespace().filter(|word| word.len() == 18);
    addresses
        .filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
        .map(FileAddress)
        .collect()
}

#[test]
fn breakpoints_go_where_gdb_puts_them() {
    for recipe in ["gcc -g", "gcc -gdwarf-4 -no-pie", "clang -g", "clang -O2 -gdwarf-4"] {
        let built = build("lines.c", recipe);
        let module = open(&built.binary);
        for marker in ["inlined", "opening", "blank", "loop", "call", "return"] {
            let line = built.line(marker);
            let sites = module.find_line("samples/lines.c", line).unwrap();
            let expected = gdb_breakpoints(&built, &format!("lines.c:{line}"));
            assert_eq!(sites.addresses, expected, "{marker} with {}", built.recipe);
        }
        for function in ["sum_to", "twice"] {
            let sites = module.find_function(function).unwrap();
            let found: Vec<_> = sites.iter().map(|site| site.after_prologue).collect();
            assert_eq!(
                found,
                gdb_breakpoints(&built, function),
                "{function} with {}",
                built.recipe
            );
        }
    }
}

#[test]
fn inlined_frames_and_compressed_sections() {
    for (recipe, compression) in
        [("gcc -g -O2", "zlib"), ("clang -gdwarf-4 -O2", "zstd"), ("gcc -g", "zlib-gnu")]
    {
        let built = build("lines.c", recipe);
        let flag = format!("--compress-debug-sections={compression}");
        run(Command::new("objcopy").arg(flag).arg(&built.binary));
        let module = open(&built.binary);
        let address = module.find_line("lines.c", built.line("inlined")).unwrap().addresses[0];
        let frames = module.frames_at(address);
        let seen: Vec<_> = frames
            .iter()
            .map(|frame| {
                (frame.function.as_deref().unwrap(), frame.location.as_ref().unwrap().line)
            })
            .collect();
        assert_eq!(seen, [("twice", built.line("inlined")), ("sum_to", built.line("call"))]);

        let table = module.line_table();
        let row = table.row_at(address).unwrap();
        assert_eq!(**table.path(row.file), *built.source.to_string_lossy());
        assert!(table.rows().is_sorted_by(|a, b| a.end <= b.start));
        assert!(table.rows_in(address..row.end).contains(row));
    }
}

#[test]
fn plt_stubs_have_the_names_that_objdump_gives() {
    for recipe in ["gcc", "gcc -fcf-protection -Wl,-z,ibtplt"] {
        let built = build("lines.c", recipe);
        let module = open(&built.binary);
        let listing = run(Command::new("objdump").arg("-d").arg(&built.binary));
        let stubs: Vec<_> = listing.lines().filter(|line| line.ends_with("@plt>:")).collect();
        assert!(stubs.len() >= 3);
        for (address, name) in stubs.iter().filter_map(|line| line.split_once(' ')) {
            let address = FileAddress(u64::from_str_radix(address, 16).unwrap() + 1);
            assert_eq!(format!("<{}>:", module.symbol_at(address).unwrap().name()), name);
        }
        assert_eq!(
            module.find_line("lines.c", 1),
            Err(LookupError::NoLineInfo(MissingDebugInfo::NotBuiltIn))
        );
    }
}

#[test]
fn separate_debug_files_are_found_and_checked() {
    for recipe in ["gcc -g -Wl,--build-id", "gcc -g -Wl,--build-id=none"] {
        let built = build("lines.c", recipe);
        let debug = built.folder.path().join(".debug/program.debug");
        fs::create_dir(debug.parent().unwrap()).unwrap();
        run(Command::new("objcopy").arg("--only-keep-debug").arg(&built.binary).arg(&debug));
        run(Command::new("objcopy")
            .args(["-S", "--add-gnu-debuglink"])
            .arg(&debug)
            .arg(&built.binary));
        let file = fs::File::open(&built.binary).unwrap();
        assert_eq!(own_debug_file(&built.binary, &file), Some(debug.clone()));

        let stripped = open(&built.binary);
        assert!(!stripped.has_line_info());
        let module = stripped.with_debug_file(Arc::new(fs::read(&debug).unwrap())).unwrap();
        assert!(module.source_paths().contains(&built.source.to_string_lossy().into()));
        let entry = module.find_function("sum_to").unwrap()[0].entry;
        assert_eq!(module.address_of_offset(module.offset_of_address(entry).unwrap()), Some(entry));

        let other = build("lines.c", "gcc -g -O1 -Wl,--build-id");
        if let Some(id) = stripped.build_id() {
            assert_eq!(find_debug_file(id, &[built.folder.path().into()]), Some(debug.clone()));
            let wrong = stripped.with_debug_file(Arc::new(fs::read(&other.binary).unwrap()));
            assert!(matches!(wrong, Err(ElfError::WrongDebugFile { .. })));
        }
        fs::copy(&other.binary, &debug).unwrap();
        assert_eq!(own_debug_file(&built.binary, &file), None);
    }
}

#[test]
fn mistakes_get_advice() {
    let built = build("lines.c", "gcc -g");
    let module = open(&built.binary);
    let message = module.find_function("sum_too").unwrap_err().to_string();
    assert_eq!(message, "no function is named sum_too; did you mean sum_to?");
    assert!(module.find_line("line.c", 3).unwrap_err().to_string().ends_with("samples/lines.c?"));
    assert!(matches!(module.find_line("lines.c", 999), Err(LookupError::NoCode { .. })));
    assert_eq!(Module::new(Arc::new(b"#!/bin/sh")).unwrap_err(), ElfError::NotElf);
}
