//! Code for AArch64 finds out what its processor has, from the system or from its caller.

use olc::{ElementType, Tensor};
use olc_runtime::abi::{ARM_BF16, ARM_DOTPROD, ARM_I8MM, ARM_NEON, ARM_SVE, ARM_SVE_BF16, ARM_SVE_I8MM};
use olc_tests::{Onnx, random};

use crate::driver::{AARCH64, Tools};
use crate::folder::Folder;
use crate::{ARM, assert_right};

pub const EVERY_LEVEL: &str = "sve256,sve512,neon-i8mm,neon-dot,neon";
pub const EVERY_FEATURE: u64 = ARM_DOTPROD | ARM_I8MM | ARM_BF16 | ARM_SVE | ARM_SVE_I8MM | ARM_SVE_BF16;

/// A product of bytes and one of floats, for which each level has its own instructions.
pub fn products() -> Onnx {
    let signed: Vec<i8> = (0..64 * 24).map(|number| (number * 37) as i8).collect();
    Onnx::new(21)
        .input("x", ElementType::U8, "5 64")
        .constant("signed", &Tensor::new(&[64, 24], &signed).unwrap())
        .constant("matrix", &random(&[24, 19], 1))
        .node("MatMulInteger", "x signed", "integers")
        .node("Cast", "integers", "floats")
        .attribute("to", 1)
        .node("MatMul", "floats matrix", "y")
        .output("y")
}

pub fn products_input() -> [Tensor; 1] {
    let bytes: Vec<u8> = (0..5 * 64).map(|number| (number * 11) as u8).collect();
    [Tensor::new(&[5, 64], &bytes).unwrap()]
}

pub fn lacks(feature: &str) -> String {
    format!("this processor lacks {feature}, which the model was compiled for")
}

pub fn unstated(feature: &str) -> String {
    lacks(&format!("{feature} (going by the context's `cpu_features`)"))
}

/// The variants whose entry points are named in qemu's log of the code that it has run.
pub fn variants_in(log: &str) -> Vec<String> {
    let suffixes = log.lines().filter_map(|line| line.strip_prefix("IN: model_run_"));
    let mut names: Vec<String> = suffixes.map(|suffix| suffix.trim().replace('_', "-")).collect();
    names.dedup();
    names
}

fn linked(flags: &str) -> Folder {
    let folder = Folder::with(&[("model.onnx", products())]);
    folder.run(&format!("olc compile model.onnx -o model.o {flags}")).succeeds();
    AARCH64.link(&folder, "model.o");
    folder
}

/// The variants that gave the right outputs on qemu's `cpu`, or the message. `setting` is for the driver.
#[track_caller]
fn run(folder: &Folder, cpu: &str, setting: &str) -> Result<String, String> {
    let emulator = format!("{setting} qemu-aarch64 -cpu {cpu} -d in_asm -D log").leak();
    let outputs = Tools { emulator, ..AARCH64 }.run(folder, &products_input(), "")?;
    assert_right(&outputs, &products(), &products_input(), cpu);
    Ok(variants_in(&folder.text("log")).join(","))
}

fn max_with(vector_bits: usize) -> String {
    format!("max,sve-default-vector-length={}", vector_bits / 8)
}

#[test]
fn one_object_runs_the_best_variant_on_each_processor() {
    if !AARCH64.are_installed() {
        return;
    }
    let folder = linked(&format!("--target {ARM} --cpu {EVERY_LEVEL}"));
    for (cpu, variant) in [
        ("cortex-a53", "neon"),
        ("neoverse-n1", "neon-dot"),
        ("a64fx", "sve512"),
        ("a64fx,sve-default-vector-length=32", "neon"),
        ("max,sve=off", "neon-i8mm"),
        (&max_with(128), "neon-i8mm"),
        (&max_with(256), "sve256"),
        (&max_with(384), "neon-i8mm"),
        (&max_with(512), "sve512"),
        (&max_with(2048), "neon-i8mm"),
    ] {
        assert_eq!(run(&folder, cpu, "").as_deref(), Ok(variant), "{cpu}");
    }

    for (stated, variant) in [
        (ARM_NEON, "neon"),
        (ARM_DOTPROD | ARM_I8MM, "neon-dot"),
        (EVERY_FEATURE & !ARM_SVE, "neon-i8mm"),
        (EVERY_FEATURE & !ARM_SVE_BF16, "neon-i8mm"),
        (EVERY_FEATURE, "sve256"),
        (1 << 40, "neon"),
    ] {
        let outcome = run(&folder, &max_with(256), &format!("CPU_FEATURES={stated}"));
        assert_eq!(outcome.as_deref(), Ok(variant), "{stated}");
    }
    // What lies past the end of an older program's context is no statement.
    let outcome = run(&folder, "neoverse-n1", &format!("CPU_FEATURES={EVERY_FEATURE} CONTEXT_BYTES=56"));
    assert_eq!(outcome.as_deref(), Ok("neon-dot"));
}

#[test]
fn a_processor_that_can_run_nothing_is_told_what_it_lacks() {
    if !AARCH64.are_installed() {
        return;
    }
    let folder = linked(&format!("--target {ARM} --cpu sve256"));
    let without_i8mm = format!("CPU_FEATURES={}", EVERY_FEATURE & !ARM_I8MM);
    let with_all = format!("CPU_FEATURES={EVERY_FEATURE}");
    for (cpu, setting, message) in [
        ("cortex-a53", "", lacks("the dot product instructions")),
        ("neoverse-n1", "", lacks("I8MM")),
        ("max,sve=off", "", lacks("SVE")),
        (&max_with(512), "", lacks("SVE vectors of 256 bits")),
        (&max_with(128), &with_all, lacks("SVE vectors of 256 bits")),
        (&max_with(256), &without_i8mm, unstated("I8MM")),
    ] {
        assert_eq!(run(&folder, cpu, setting), Err(message), "{cpu}");
    }
}

#[test]
fn the_length_of_vectors_is_read_in_every_run() {
    if !AARCH64.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", products())]);
    folder.run(&format!("olc compile model.onnx -o model.o --target {ARM} --cpu sve256")).succeeds();
    folder.write("vector_length.c", include_str!("vector_length.c"));
    folder.run(&format!("{} vector_length.c model.o -o vector_length", AARCH64.cc)).succeeds();
    let outcome = folder.run("qemu-aarch64 -cpu max ./vector_length 64 32 16 32").succeeds();
    let refusal = lacks("SVE vectors of 256 bits");
    assert_eq!(Vec::from_iter(outcome.out.lines()), [&refusal, "success", &refusal, "success"]);
}

#[test]
fn the_default_uses_dot_products_where_there_are_any() {
    if !AARCH64.are_installed() {
        return;
    }
    // Neither of the last two C libraries is here, and glibc has the one function that their objects need.
    for triple in [ARM, "aarch64-unknown-linux-musl", "aarch64-linux-android"] {
        let folder = linked(&format!("--target {triple}"));
        assert_eq!(run(&folder, "cortex-a53", "").as_deref(), Ok("neon"), "{triple}");
        assert_eq!(run(&folder, "max", "").as_deref(), Ok("neon-dot"), "{triple}");
    }
    let folder = linked(&format!("--target {ARM}"));
    let shared = "aarch64-linux-gnu-gcc -shared -Wl,--fatal-warnings model.o -o model.so";
    folder.run(shared).succeeds();
    Tools { cc: "aarch64-linux-gnu-gcc", ..AARCH64 }.link(&folder, "./model.so");
    folder.run(&format!("olc compile model.onnx -o model.o --target {ARM} --cpu neon-dot")).succeeds();
    folder.run(shared).succeeds();
    let on = |cpu| run(&folder, cpu, "QEMU_LD_PREFIX=/usr/aarch64-linux-gnu").err();
    assert_eq!([on("max"), on("cortex-a53")], [None, Some(lacks("the dot product instructions"))]);
}

#[test]
fn an_object_imports_only_what_it_must_ask() {
    if !AARCH64.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", products())]);
    for (flags, imports) in [
        ("--target aarch64-linux-gnu --cpu neon", ""),
        ("--target aarch64-linux-android --cpu neon", ""),
        ("--target aarch64-unknown-none --cpu sve256,neon", ""),
        ("--target aarch64-linux-gnu", "w getauxval"),
        ("--target aarch64-linux-musl", "U getauxval"),
    ] {
        folder.run(&format!("olc compile model.onnx -o model.o {flags}")).succeeds();
        assert_eq!(folder.run("aarch64-linux-gnu-nm -u model.o").succeeds().out.trim(), imports, "{flags}");
        let symbols = folder.run("aarch64-linux-gnu-nm model.o").succeeds().out;
        assert_eq!(symbols.contains("olc_missing_feature"), !flags.ends_with("--cpu neon"), "{flags}");
    }
}
