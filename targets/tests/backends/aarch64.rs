//! Code for AArch64: under qemu-user against the interpreter, and its listing against an assembler.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use olc_ir::kernel::Program;
use olc_targets::{Image, Platform, Target, assembly, machine_code};

use crate::foreign::{assert_same, cases};
use crate::{object, random};

const CC: &str = "aarch64-linux-gnu-gcc";
const QEMU: &str = "qemu-aarch64";

fn has(tools: &[&str]) -> bool {
    let missing = tools.iter().find(|tool| Command::new(tool).arg("--version").output().is_err());
    missing.inspect(|tool| println!("skipping: there is no {tool}")).is_none()
}

fn target(cpu: &str) -> Target {
    Target::on(Platform::named("aarch64-unknown-linux-gnu").unwrap(), cpu).unwrap()
}

fn run(folder: &Path, program: &str, args: &[&str]) -> Vec<u8> {
    let outcome = Command::new(program).args(args).current_dir(folder).output().unwrap();
    assert!(outcome.status.success(), "{program}: {}", String::from_utf8_lossy(&outcome.stderr));
    outcome.stdout
}

/// The listing of each function must assemble to its code.
fn assert_listing_is_true(program: &Program, target: &Target, folder: &Path) {
    let listing = assembly(program, std::slice::from_ref(target)).unwrap();
    // Labels are named by their offsets in their own function.
    let scoped =
        listing.split("\n\n").enumerate().map(|(n, text)| text.replace(".L", &format!(".L{n}_")) + "\n");
    fs::write(folder.join("listing.s"), scoped.collect::<String>()).unwrap();
    run(folder, CC, &["-march=armv8.6-a+sve", "-c", "listing.s"]);
    run(folder, "aarch64-linux-gnu-objcopy", &["-O", "binary", "-j", ".text", "listing.o", "listing.bin"]);
    let assembled = fs::read(folder.join("listing.bin")).unwrap();
    let code: Vec<u8> =
        program.functions.values().flat_map(|each| machine_code(each, target).unwrap()).collect();
    assert_eq!(code.len(), assembled.len());
    let lines = listing.lines().filter(|line| line.starts_with(' '));
    for ((own, theirs), line) in code.as_chunks().0.iter().zip(assembled.as_chunks().0).zip(lines) {
        let [own, theirs] = [own, theirs].map(|&word| u32::from_le_bytes(word));
        assert!(own == theirs, "{line} is {own:08x}, and should be {theirs:08x}");
    }
}

/// Runs random functions with vectors of so many `bits` on the least of qemu's processors that has `cpu`.
fn check(cpu: &str, bits: u16, processor: &str, count: u64) {
    if !has(&[CC, QEMU]) {
        return;
    }
    let count = std::env::var("OLC_KERNELS").map_or(count, |count| count.parse().unwrap());
    let targets = [target(cpu)];
    let input = random::input(&mut Rng::with_seed(1));
    let (program, expected) = cases(&targets[0], bits, &input, count);
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_listing_is_true(&program, &targets[0], folder);

    let image = Image::new(&program, &targets, &|_| ()).unwrap();
    object(image, &Vec::new()).write(&mut File::create(folder.join("functions.o")).unwrap()).unwrap();
    let calls: String =
        expected.iter().zip(0..).map(|(output, n)| format!("RUN(f{n}, {})\n", output.len())).collect();
    let bytes: String = input.iter().map(|byte| format!("{byte},")).collect();
    let call = "{ void f(const void *, void *); char out[size]; f(input, memset(out, 0x55, size)); fwrite(out, size, 1, stdout); }";
    let main = format!(
        "#include <stdio.h>\n#include <string.h>\n#define RUN(f, size) {call}\n\
         const unsigned char input[] = {{{bytes}}};\nint main(void) {{\n{calls}}}\n"
    );
    fs::write(folder.join("main.c"), main).unwrap();
    run(folder, CC, &["-static", "main.c", "functions.o", "-lm"]);

    let outputs = run(folder, QEMU, &["-cpu", processor, "a.out"]);
    let mut rest = &outputs[..];
    for (expected, function) in expected.iter().zip(program.functions.values()) {
        assert_same(rest.split_off(..expected.len()).unwrap(), expected, function);
    }
}

#[test]
fn neon() {
    check("neon", 128, "cortex-a53", 200);
}

#[test]
fn neon_with_dot_products() {
    check("neon-dot", 128, "neoverse-n1", 60);
}

#[test]
fn neon_with_matrices() {
    check("neon-i8mm", 128, "max,sve=off", 100);
}

#[test]
fn sve_of_256_bits() {
    check("sve256", 256, "max,sve256=on", 160);
}

#[test]
fn sve_of_512_bits() {
    check("sve512", 512, "a64fx", 100);
}

#[test]
fn sve_with_half_of_each_register() {
    check("sve512", 256, "a64fx", 100);
}
