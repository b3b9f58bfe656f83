//! Code for AArch64: under qemu-user against the interpreter, and its listing against an assembler.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Function, Program, Type};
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
    let target = target(cpu);
    let input = random::input(&mut Rng::with_seed(1));
    let (program, expected) = cases(&target, bits, &input, count);
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_listing_is_true(&program, &target, folder);
    assert_outputs(&program, target, processor, &input, &expected, folder);
}

fn assert_outputs(
    program: &Program,
    target: Target,
    processor: &str,
    input: &[u8],
    expected: &[Vec<u8>],
    folder: &Path,
) {
    let targets = [target];
    let image = Image::new(program, &targets, &|_| ()).unwrap();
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

#[test]
fn branches_and_constants_reach_past_a_mebibyte() {
    const PAIRS: usize = 1 << 17;
    const ROUNDS: i32 = 3;
    if !has(&[CC, QEMU]) {
        return;
    }
    let mut b = Builder::new("f0", &[Type::PTR; 2], None);
    let x = b.load(Access::new(DType::I32, b.param(0), 0), 4);
    let terms = [3, 50, 700, 9000];
    let term = b.lanes(b.ty(x), terms);
    let rounds = b.load(Access::new(DType::I64, b.param(0), 16), 1);
    let start = b.index(0);
    let sums = b.for_each(start, rounds, &[x], |b, round, carried| {
        let steps = |b: &mut Builder| {
            let step = |sum, _| {
                let sum = b.add(sum, term);
                b.binary(Binary::Xor, sum, x)
            };
            vec![(0..PAIRS).fold(carried[0], step)]
        };
        let is_taken = b.compare_imm(Cond::Ne, round, 1);
        b.if_else(is_taken, steps, |_| carried.to_vec())
    });
    b.store(Access::new(DType::I32, b.param(1), 0), sums[0]);
    let mut program = Program::default();
    let function = program.functions.push(Function { exported: true, ..b.finish() });
    let target = target("neon");
    assert!(machine_code(&program.functions[function], &target).unwrap().len() > 1 << 20);

    let lanes = [11, 222, 3333, 44444];
    let input: Vec<u8> = lanes.into_iter().chain([ROUNDS, 0]).flat_map(i32::to_le_bytes).collect();
    let result = |(x, term): (i32, u64)| (0..2 * PAIRS).fold(x, |sum, _| sum.wrapping_add(term as i32) ^ x);
    let expected = lanes.into_iter().zip(terms).map(result).flat_map(i32::to_le_bytes).collect();
    assert_outputs(&program, target, "cortex-a53", &input, &[expected], tempfile::tempdir().unwrap().path());
}
