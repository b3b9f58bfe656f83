//! Backtraces and C++ exceptions pass through a model.

use olc::ElementType;
use olc_tests::{Onnx, random};

use crate::driver::{AARCH64, HOST, Tools};
use crate::folder::{Folder, has};
use crate::{ARM, network};

/// Builds `unwinding.cpp` with `code`, which is [`network`], and runs it.
#[track_caller]
pub fn assert_unwinds(folder: &Folder, tools: Tools, code: &str) {
    folder.write("unwinding.cpp", include_str!("unwinding.cpp"));
    folder
        .run(&format!("{} -O2 unwinding.cpp {code} -Wl,--fatal-warnings -o unwinding", tools.cc))
        .succeeds();
    let outcome = tools.execute(folder, &format!("./unwinding{}", tools.suffix));
    assert_eq!(outcome.succeeds().out.trim_end(), "unwound", "{code}");
}

#[test]
fn an_object_an_archive_and_a_library_can_be_unwound() {
    let tools = Tools { cc: "c++", ..HOST };
    if !tools.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    for (code, cpus) in [("model.o", "native"), ("model.a", "sse4.2"), ("./model.so", "avx512,avx2,sse4.2")] {
        folder.run(&format!("olc compile model.onnx -o {code} --cpu {cpus}")).succeeds();
        assert_unwinds(&folder, tools, code);
    }
}

#[test]
fn aarch64_code_can_be_unwound() {
    let tools =
        Tools { cc: "aarch64-linux-gnu-g++", emulator: "qemu-aarch64 -L /usr/aarch64-linux-gnu", ..AARCH64 };
    if !tools.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    for code in ["model.o", "model.a"] {
        folder.run(&format!("olc compile model.onnx -o {code} --target {ARM}")).succeeds();
        assert_unwinds(&folder, tools, code);
    }
    folder.run("aarch64-linux-gnu-gcc -shared model.o -lm -o model.so").succeeds();
    assert_unwinds(&folder, tools, "./model.so");
}

/// Runs `single_step.c`, with those flags for olc and for the C compiler.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn step_through(flags: &str, c_flags: &str) {
    if !has("cc") {
        return;
    }
    let model = Onnx::new(17)
        .input("x", ElementType::F32, "7 40")
        .constant("matrix", &random(&[40, 24], 1))
        .node("MatMul", "x matrix", "scores")
        .node("Softmax", "scores", "probabilities")
        .node("Cast", "probabilities", "doubles")
        .attribute("to", 11)
        .node("Sin", "doubles", "y")
        .output("y");
    let folder = Folder::with(&[("model.onnx", model)]);
    folder.write("single_step.c", include_str!("single_step.c"));
    folder.run(&format!("olc compile model.onnx -o model.o {flags}")).succeeds();
    folder.run(&format!("cc {c_flags} single_step.c model.o -lm -Wl,-z,now -o single_step")).succeeds();
    let steps: usize = folder.run("./single_step").succeeds().out.parse().unwrap();
    assert!(steps > 1000, "{flags}: {steps}");
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn the_caller_and_its_registers_can_be_found_from_every_instruction() {
    step_through("--cpu sse4.2", "");
    step_through("--cpu avx512,avx2,sse4.2", "");
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn code_for_bare_metal_keeps_nothing_below_the_stack_pointer() {
    for cpus in ["sse4.2", "avx512,avx2,sse4.2"] {
        step_through(&format!("--target x86_64-unknown-none --cpu {cpus}"), "-DINTERRUPT -mno-red-zone");
    }
}

/// qemu-user cannot step a program from inside, so this reads the rules at each return instead.
#[test]
fn aarch64_frames_are_gone_at_each_return() {
    if !has("aarch64-linux-gnu-objdump") {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.run(&format!("olc compile model.onnx -o model.o --target {ARM}")).succeeds();
    let listing = folder.run("aarch64-linux-gnu-objdump -d model.o").succeeds().out;
    let rules = folder.run("aarch64-linux-gnu-objdump --dwarf=frames-interp model.o").succeeds().out;
    let returns = listing.lines().filter(|line| line.ends_with("\tret"));
    let returns: Vec<_> = returns.map(|line| line.trim_start().split(':').next().unwrap()).collect();
    assert!(returns.len() > 10);
    for address in returns {
        let row = rules.lines().rfind(|row| row.starts_with(&format!("{address:0>16} "))).unwrap_or_default();
        let columns: Vec<_> = row.split_whitespace().skip(1).collect();
        assert!(
            matches!(&columns[..], ["sp+0", saved @ ..] if saved.iter().all(|&rule| rule == "u")),
            "{address}: {row}"
        );
    }
}

/// The linker points a function's entry in `__unwind_info` at its DWARF rules only if it could read them.
#[test]
fn a_linked_mach_o_library_has_rules_for_each_function() {
    const FDE_OFFSET_MASK: u64 = 0xff_ffff;
    let folder = Folder::with(&[("model.onnx", network(1))]);
    // Before version 15, lld ignores a Mach-O `__eh_frame`, so this takes the one that comes with Rust.
    let lld =
        format!("{}/../bin/rust-lld", folder.run("rustc --print target-libdir").succeeds().out.trim_end());
    if !has(&lld) || !has("llvm-objdump") {
        return;
    }
    let hexadecimal = |text: &str| u64::from_str_radix(text, 16).unwrap();
    for architecture in ["x86_64", "arm64"] {
        folder
            .run(&format!("olc compile model.onnx -o model.o --target {architecture}-apple-darwin"))
            .succeeds();
        let flags = "-fatal_warnings -dylib -dead_strip -platform_version macos 11.0 11.0 -U _sin";
        let arguments = format!("-flavor darwin -arch {architecture} {flags} model.o -o linked");
        folder.run_words(&Vec::from_iter([&*lld].into_iter().chain(arguments.split(' ')))).succeeds();
        let symbols = folder.run("llvm-objdump --syms linked").succeeds().out;
        let table = folder.run("llvm-objdump --macho --unwind-info linked").succeeds().out;
        let functions: Vec<_> = symbols.lines().filter(|line| line.contains("__TEXT,__text _")).collect();
        assert!(functions.len() > 5, "{symbols}");
        for function in functions {
            let address = hexadecimal(function.split(' ').next().unwrap());
            let entry =
                table.lines().find(|line| line.contains(&format!("offset={address:#010x}, encoding")));
            let encoding = entry.map(|entry| hexadecimal(entry.rsplit("0x").next().unwrap()));
            assert!(encoding.is_some_and(|encoding| encoding & FDE_OFFSET_MASK != 0), "{function}\n{table}");
        }
    }
}
