//! Code for Windows on Arm and for Apple's systems, linked by lld and run under qemu-user by a stand-in loader.

use std::fs::File;

use olc_ir::DType;
use olc_ir::kernel::{Access, Builder, Function, Op, Program, Stmt, Type};
use olc_runtime::abi::{ARM_BF16, ARM_DOTPROD, ARM_I8MM};
use olc_targets::{Image, ObjectFile, Platform, Target, Visibility};
use olc_tests::Onnx;

use crate::arm_features::{lacks, products, products_input};
use crate::driver::{AARCH64, Tools};
use crate::folder::{Folder, has};
use crate::{assert_right, inputs, network};

struct System {
    triple: &'static str,
    /// As LLVM spells it.
    assembler_triple: &'static str,
    /// What stands before a C name.
    prefix: &'static str,
    /// The function that the model asks about its processor.
    ask: &'static str,
    /// Arguments for lld.
    link: &'static str,
}

const WINDOWS: System = System {
    triple: "aarch64-pc-windows-msvc",
    assembler_triple: "aarch64-pc-windows-msvc",
    prefix: "",
    ask: "IsProcessorFeaturePresent",
    link: "link /WX /dll /noentry /machine:arm64 /out:linked",
};

const IOS: System = System {
    triple: "aarch64-apple-ios",
    assembler_triple: "arm64-apple-ios12.0",
    prefix: "_",
    ask: "sysctlbyname",
    link: "darwin -fatal_warnings -arch arm64 -platform_version ios 12.0 12.0 -e _model_run -o linked",
};

const MACOS: System = System {
    triple: "aarch64-apple-darwin",
    assembler_triple: "arm64-apple-macos11.0",
    link: "darwin -fatal_warnings -arch arm64 -platform_version macos 11.0 11.0 -e _model_run -o linked",
    ..IOS
};

fn tools_are_installed() -> bool {
    AARCH64.are_installed() && has("ld.lld") && has("llvm-mc")
}

impl System {
    /// Makes the image `linked`, and a driver that loads it.
    fn build(&self, model: Onnx, flags: &str) -> Folder {
        let folder = Folder::with(&[("model.onnx", model)]);
        folder.run(&format!("olc compile model.onnx -o model.o --target {} {flags}", self.triple)).succeeds();
        self.link(&folder);
        folder.write("loader.c", include_str!("loader.c"));
        AARCH64.link(&folder, "loader.c");
        folder
    }

    /// Makes the image `linked` from `model.o`.
    fn link(&self, folder: &Folder) {
        let gateway = include_str!("gateway.s").replace("PREFIX", self.prefix).replace("ASK", self.ask);
        folder.write("gateway.s", gateway);
        let triple = self.assembler_triple;
        folder.run(&format!("llvm-mc -triple {triple} -filetype obj gateway.s -o gateway.o")).succeeds();
        folder.run(&format!("lld -flavor {} model.o gateway.o", self.link)).succeeds();
    }
}

/// qemu's most capable processor, with `settings` for the loader and the driver.
fn with(settings: &str) -> Tools {
    Tools {
        emulator: format!("{settings} qemu-aarch64 -cpu max,sve-default-vector-length=32").leak(),
        ..AARCH64
    }
}

/// Runs [`products`] on a system that says yes to `answers`, and gives the message if that fails.
#[track_caller]
fn refusal(folder: &Folder, answers: &[&str], settings: &str) -> Option<String> {
    let tools = with(&format!("FEATURES=,{}, {settings}", answers.join(",")));
    let outputs = tools.run(folder, &products_input(), "");
    outputs.map(|outputs| assert_right(&outputs, &products(), &products_input(), settings)).err()
}

/// A question to a system, and what a processor lacks if the answer is no.
type Question = (&'static str, &'static str);

/// The model runs only if the system says yes to all of `questions`.
#[track_caller]
fn assert_asks(folder: &Folder, questions: &[Question]) {
    let all: Vec<_> = questions.iter().map(|(question, _)| *question).collect();
    assert_eq!(refusal(folder, &all, ""), None);
    for (question, feature) in questions {
        let others: Vec<_> = all.iter().copied().filter(|other| other != question).collect();
        assert_eq!(refusal(folder, &others, ""), Some(lacks(feature)));
    }
}

#[test]
fn windows_code_runs_and_can_be_unwound_from_every_instruction() {
    if !tools_are_installed() {
        return;
    }
    let folder = WINDOWS.build(network(1), "");
    for settings in ["", "FEATURES=,43,", "FEATURES=,43, UNWIND=1"] {
        assert_right(
            &with(settings).run(&folder, &inputs(5), "").unwrap(),
            &network(1),
            &inputs(5),
            settings,
        );
    }
    let stops: usize = folder.text("stops").parse().unwrap();
    assert!(stops > 1000, "{stops}");
    let message = with("UNWIND=1").run(&folder, &inputs(48), "").unwrap_err();
    assert!(message.contains("picked"), "{message}");
}

/// Its `model_run` passes an error status through the bottom of a frame of so many bytes.
fn with_a_frame_of(bytes: u32) -> Program {
    let mut program = Program::default();
    let mut b = Builder::new("model_run", &[Type::PTR; 4], Some(Type::I32));
    let bottom = Access::new(DType::I32, b.stack(bytes), 0);
    let status = b.int(Type::I32, 2);
    b.store(bottom, status);
    let status = b.load(bottom, 1);
    b.push(Stmt::Return(Some(status)));
    program.functions.push(Function { exported: true, ..b.finish() });

    let mut b = Builder::new("model_message", &[Type::I32], Some(Type::PTR));
    let text = b.op(Op::DataAddress(program.data.push(b"returned\0".into())), Type::PTR);
    b.push(Stmt::Return(Some(text)));
    program.functions.push(Function { exported: true, ..b.finish() });
    program
}

#[test]
fn a_large_frame_touches_each_page_of_a_windows_stack() {
    if !tools_are_installed() {
        return;
    }
    let folder = WINDOWS.build(products(), "");
    let target = Target::on(Platform::named(WINDOWS.triple).unwrap(), Target::NEON).unwrap();
    // Cranelift probes the first without a loop.
    for bytes in [12_000, 30_000] {
        let image = Image::new(&with_a_frame_of(bytes), std::slice::from_ref(&target), &|_| ()).unwrap();
        let object = ObjectFile { image, weights: &Vec::new(), visibility: Visibility::Default };
        object.write(&mut File::create(folder.path("model.o")).unwrap()).unwrap();
        WINDOWS.link(&folder);
        assert_eq!(refusal(&folder, &[], "UNWIND=1").as_deref(), Some("returned"), "{bytes}");
    }
}

#[test]
fn windows_is_asked_for_each_feature() {
    if !tools_are_installed() {
        return;
    }
    let questions = [
        ("43", "the dot product instructions"),
        ("66", "I8MM"),
        ("68", "BF16"),
        ("46", "SVE"),
        ("57", "I8MM for SVE"),
        ("52", "BF16 for SVE"),
    ];
    assert_asks(&WINDOWS.build(products(), "--cpu sve256"), &questions);
    // Before 24H2, Windows knows of neither I8MM nor BF16.
    let stated = format!("CPU_FEATURES={}", ARM_DOTPROD | ARM_I8MM | ARM_BF16);
    assert_eq!(refusal(&WINDOWS.build(products(), "--cpu neon-i8mm"), &["43"], &stated), None);
}

#[test]
fn code_for_apples_systems_runs_and_asks_for_each_feature() {
    if !tools_are_installed() {
        return;
    }
    for system in [IOS, MACOS] {
        let outputs = with("").run(&system.build(network(1), ""), &inputs(5), "").unwrap();
        assert_right(&outputs, &network(1), &inputs(5), system.triple);
    }
    let questions = [
        ("hw.optional.arm.FEAT_DotProd", "the dot product instructions"),
        ("hw.optional.arm.FEAT_I8MM", "I8MM"),
        ("hw.optional.arm.FEAT_BF16", "BF16"),
    ];
    assert_asks(&IOS.build(products(), "--cpu neon-i8mm"), &questions);
    assert_asks(&MACOS.build(products(), "--cpu neon-i8mm"), &questions[1..]);
    assert_eq!(refusal(&MACOS.build(products(), "--cpu sve512"), &[], ""), Some(lacks("SVE")));
}

/// Windows, Android and Apple's systems each keep something of their own there.
#[test]
fn no_code_touches_x18() {
    if !has("aarch64-linux-gnu-objdump") {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder
        .run("olc compile model.onnx -o model.o --target aarch64-linux-android --cpu sve256,neon")
        .succeeds();
    let listing = folder.run("aarch64-linux-gnu-objdump -d --no-show-raw-insn model.o").succeeds().out;
    // Constants follow a function's last return, and may look like any instruction.
    let functions = listing.split("\n\n").filter_map(|function| function.rsplit_once("\tret"));
    let words: Vec<_> = functions.flat_map(|(code, _)| code.split(|c: char| !c.is_alphanumeric())).collect();
    assert!(words.contains(&"x19") && !words.contains(&"x18") && !words.contains(&"w18"));
}
