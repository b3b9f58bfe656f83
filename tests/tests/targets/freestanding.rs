//! A model that needs no maths library runs with no C library at all, and olc says which models those are.

use olc::ElementType;
use olc_runtime::abi::ARM_DOTPROD;
use olc_tests::Onnx;
use serde_json::json;

use crate::arm_features::{
    EVERY_FEATURE, EVERY_LEVEL, lacks, products, products_input, unstated, variants_in,
};
use crate::driver::AARCH64;
use crate::folder::{Folder, has};
use crate::{ARM, network};

const SUCCESS: &str = "success";

/// Compiles [`products`] with `flags`, beside the sources of a program that checks its output.
fn compiled(flags: &str) -> Folder {
    let folder = Folder::with(&[("model.onnx", products())]);
    folder.run(&format!("olc compile model.onnx -o model.o {flags}")).succeeds();
    let inputs = products_input();
    let expected = products().load().interpret(&inputs, 0).unwrap().remove(0);
    let expected = expected.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let tolerance = 1e-5 * expected.clone().map(f32::abs).fold(0.0, f32::max);
    let input: String = inputs[0].bytes().iter().map(|byte| format!("{byte},")).collect();
    let expected: String = expected.map(|number| format!("{number:e}f,")).collect();
    let case = format!(
        "static const uint8_t input[] = {{{input}}};\nstatic const float expected[] = {{{expected}}};\n\
         #define TOLERANCE {tolerance:e}f\n"
    );
    folder.write("case.h", case);
    folder.write("freestanding.c", include_str!("freestanding.c"));
    folder
}

fn link(folder: &Folder, cc: &str) {
    let flags = "-ffreestanding -nostdlib -static -fno-stack-protector -Wl,--fatal-warnings";
    folder.run(&format!("{cc} {flags} freestanding.c model.o -o program")).succeeds();
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn x86_code_runs_without_a_c_library() {
    if !has("cc") {
        return;
    }
    for triple in ["x86_64-unknown-none", "x86_64-unknown-linux-gnu", "x86_64-linux-android"] {
        let folder = compiled(&format!("--target {triple}"));
        for level in ["-O0", "-Os"] {
            link(&folder, &format!("cc {level}"));
            assert_eq!(folder.run("./program").succeeds().out, SUCCESS, "{triple}");
        }
    }
}

#[test]
fn aarch64_code_without_a_c_library_goes_by_what_its_caller_states() {
    if !AARCH64.are_installed() {
        return;
    }
    let run = |folder: &Folder, stated: u64| {
        link(folder, &format!("aarch64-linux-gnu-gcc -DCPU_FEATURES={stated}"));
        let message = folder.run("qemu-aarch64 -cpu max -d in_asm -D log ./program").succeeds().out;
        (message, variants_in(&folder.text("log")).join(","))
    };
    let folder = compiled(&format!("--target {ARM}"));
    assert_eq!(run(&folder, 0), (SUCCESS.into(), "neon".into()));
    assert_eq!(run(&folder, ARM_DOTPROD), (SUCCESS.into(), "neon-dot".into()));
    for triple in [ARM, "aarch64-unknown-none"] {
        let folder = compiled(&format!("--target {triple} --cpu neon-dot"));
        assert_eq!(run(&folder, 0).0, unstated("the dot product instructions"), "{triple}");
        assert_eq!(run(&folder, ARM_DOTPROD).0, SUCCESS, "{triple}");
    }
}

#[test]
fn aarch64_code_runs_on_a_board_with_no_system() {
    if !has("aarch64-linux-gnu-gcc") || !has("qemu-system-aarch64") {
        return;
    }
    let run = |folder: &Folder, cpu: &str, stated: u64| {
        let address = "-Wl,-Ttext-segment=0x40200000";
        link(
            folder,
            &format!("aarch64-linux-gnu-gcc -O2 -fno-pie -DBOARD -DCPU_FEATURES={stated} {address}"),
        );
        let board = "-M virt -nodefaults -display none -semihosting -d in_asm -D log";
        // A fault would leave the board spinning.
        let line = format!("timeout 60 qemu-system-aarch64 {board} -cpu {cpu} -kernel program");
        (folder.run(&line).succeeds().err, variants_in(&folder.text("log")).join(","))
    };
    assert_eq!(run(&compiled("--target aarch64-none-elf"), "cortex-a53", 0).0, SUCCESS);
    let folder = compiled(&format!("--target aarch64-unknown-none --cpu {EVERY_LEVEL}"));
    assert_eq!(run(&folder, "cortex-a53", 0), (SUCCESS.into(), "neon".into()));
    assert_eq!(run(&folder, "max,sve256=on", EVERY_FEATURE), (SUCCESS.into(), "sve256".into()));
    let folder = compiled("--target aarch64-unknown-none --cpu sve512");
    assert_eq!(run(&folder, "max,sve256=on", EVERY_FEATURE).0, lacks("SVE vectors of 512 bits"));
}

#[test]
fn the_header_and_inspect_name_the_functions_of_the_maths_library() {
    let two = Onnx::new(17).input("x", ElementType::F32, "4").node("Sinh", "x", "s").node("Acos", "s", "y");
    for (model, functions, words) in [
        (products(), &[][..], "none"),
        (network(1), &["sin"], "sin"),
        (two.output("y"), &["acos", "sinh"], "acos, sinh"),
    ] {
        let folder = Folder::with(&[("model.onnx", model)]);
        let flags = "model.onnx --target x86_64-unknown-none";
        assert_eq!(folder.run(&format!("olc inspect {flags} --json")).json()["libm"], json!(functions));
        let summary = folder.run(&format!("olc inspect {flags}")).succeeds().out;
        assert!(summary.contains(&format!("\nlibm       {words}\n")), "{summary}");
        folder.run(&format!("olc compile {flags} -o model.o")).succeeds();
        let line = format!(" * Functions of the C maths library (-lm) that it calls: {words}\n");
        assert!(folder.text("model.h").contains(&line));
        if has("nm") {
            let imports = folder.run("nm --undefined-only --format=just-symbols model.o").succeeds().out;
            assert_eq!(Vec::from_iter(imports.lines()), functions);
        }
    }
}
