//! Code for other systems than the one that compiles.

use olc::{CompileOptions, ElementType, Tensor};
use olc_targets::{Architecture, Environment, Platform, System};
use olc_tests::forests::{FEATURES, Forest, Growth};

use crate::driver::{AARCH64, HOST, Tools};
use crate::folder::{Folder, has};
use crate::unwinding::assert_unwinds;
use crate::{ARM, assert_right, inputs, network};

#[test]
fn aarch64_code_links_and_runs() {
    if !AARCH64.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    let pie = Tools {
        cc: "aarch64-linux-gnu-gcc -pie",
        emulator: "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        ..AARCH64
    };
    for (tools, code, flags, weights) in [(pie, "model.o", "", ""), (AARCH64, "model.a", "--weights w", "w")]
    {
        folder.run(&format!("olc compile model.onnx -o {code} --target {ARM} {flags}")).succeeds();
        tools.link(&folder, code);
        assert_right(&tools.run(&folder, &inputs(5), weights).unwrap(), &network(1), &inputs(5), code);
        let message = tools.run(&folder, &inputs(48), weights).unwrap_err();
        assert!(message.contains("picked"), "{message}");
    }
}

#[test]
fn aarch64_code_takes_bytes_through_a_forest() {
    if !AARCH64.are_installed() {
        return;
    }
    let growth = Growth { sizes: &[5, 40, 200], targets: 2, ..Growth::USUAL };
    let mut rng = fastrand::Rng::with_seed(7);
    let forest = Forest::new(growth, &mut rng);
    let model = || forest.onnx(ElementType::F32, growth.targets, 1);
    let numbers: Vec<f32> = (0..150 * FEATURES).map(|_| growth.number(&mut rng) as f32).collect();
    let rows = [Tensor::new(&[150, FEATURES], &numbers).unwrap()];
    let folder = Folder::with(&[("model.onnx", model())]);
    folder.run(&format!("olc compile model.onnx -o model.o --target {ARM} --dim n=150")).succeeds();
    AARCH64.link(&folder, "model.o");
    assert_right(&AARCH64.run(&folder, &rows, "").unwrap(), &model(), &rows, "a forest");
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn musl_code_links_and_runs() {
    let tools = Tools { cc: "musl-gcc -static", ..HOST };
    if !tools.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.run("olc compile model.onnx -o model.o --target x86_64-unknown-linux-musl").succeeds();
    tools.link(&folder, "model.o");
    assert_right(&tools.run(&folder, &inputs(5), "").unwrap(), &network(1), &inputs(5), "musl");
}

#[test]
fn windows_code_runs_and_unwinds_under_wine() {
    // Wine gets a folder of its own, and does not offer to install its browser and .NET.
    let settings = &[
        concat!("WINEPREFIX=", env!("CARGO_TARGET_TMPDIR"), "/wine"),
        "WINEDLLOVERRIDES=mscoree,mshtml=d",
        "WINEDEBUG=-all",
    ];
    let c = Tools { cc: "x86_64-w64-mingw32-gcc", emulator: "wine", settings, suffix: ".exe" };
    let cpp = Tools { cc: "x86_64-w64-mingw32-g++ -static", ..c };
    if !c.are_installed() || !cpp.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    for (code, flags) in [
        ("model.o", "--target x86_64-pc-windows-gnu"),
        ("model.lib", "--target x86_64-pc-windows-msvc --cpu sse4.2"),
    ] {
        folder.run(&format!("olc compile model.onnx -o {code} {flags}")).succeeds();
        c.link(&folder, code);
        assert_right(&c.run(&folder, &inputs(5), "").unwrap(), &network(1), &inputs(5), code);
        assert_unwinds(&folder, cpp, code);
    }
}

/// The linker's arguments for a shared library that needs the three functions of the model `code`.
/// On bare metal it is a program.
fn link_line(platform: Platform, code: &str) -> String {
    let names =
        |before: &str| ["run", "message", "describe"].map(|name| format!("{before}model_{name}")).join(" ");
    let is_arm = platform.architecture == Architecture::Aarch64;
    let either = |arm, x86| if is_arm { arm } else { x86 };
    let elf = format!("gnu -m {} --fatal-warnings {}", either("aarch64linux", "elf_x86_64"), names("-u "));
    let apple = |system: &str| {
        let imports = "-U _sin -U _sysctlbyname -U dyld_stub_binder";
        let machine = format!("-arch {} -platform_version {system} 14.0 14.0", either("arm64", "x86_64"));
        format!("darwin -fatal_warnings -dylib {machine} {imports} {} {code} -o linked", names("-u _"))
    };
    let machine = either("arm64", "x64");
    match (platform.system, platform.environment) {
        (System::Linux, Environment::Android) => {
            format!("{elf} -shared -z text -z max-page-size=16384 --pack-dyn-relocs=android {code} -o linked")
        }
        (System::Linux, _) => format!("{elf} -shared -z text {code} -o linked"),
        (System::BareMetal, _) => format!("{elf} -static -e model_run --defsym=sin=0 {code} -o linked"),
        (System::AnyHost | System::Wasi, _) => {
            format!("wasm --fatal-warnings --no-entry {} {code} -o linked", names("--export="))
        }
        (System::MacOs, _) => apple("macos"),
        (System::Ios, Environment::Unknown) if is_arm => apple("ios"),
        (System::Ios, _) => apple("ios-simulator"),
        (System::Windows, Environment::Gnu) => format!(
            "gnu -m {} --shared -e model_describe {} {code} {machine}.lib -o linked",
            either("arm64pe", "i386pep"),
            names("-u "),
        ),
        (System::Windows, _) => {
            format!(
                "link /WX /dll /noentry /machine:{machine} {} {code} {machine}.lib /out:linked",
                names("/export:")
            )
        }
    }
}

#[test]
fn lld_links_an_object_and_an_archive_for_every_target() {
    if !has("ld.lld") {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.write("system.def", "LIBRARY system.dll\nEXPORTS\nsin\nIsProcessorFeaturePresent\n");
    for machine in ["x64", "arm64"] {
        folder
            .run(&format!("lld -flavor link /def:system.def /machine:{machine} /out:{machine}.lib"))
            .succeeds();
    }
    for platform in Platform::ALL.into_iter().filter(|platform| platform.environment != Environment::Musl) {
        let mut options = CompileOptions::new().name("model").target(platform.to_string());
        // These are the levels for which Apple's systems are asked.
        if platform.system == System::MacOs {
            options = options.cpu(if platform.architecture == Architecture::Aarch64 {
                "neon-i8mm"
            } else {
                "avx512"
            });
        }
        let compiled = network(1).load().compile(&options).unwrap();
        for code in if platform.environment == Environment::Msvc {
            ["model.obj", "model.lib"]
        } else {
            ["model.o", "model.a"]
        } {
            compiled.write(folder.path(code)).unwrap();
            let outcome = folder.run(&format!("lld -flavor {}", link_line(platform, code))).succeeds();
            assert_eq!(outcome.err, "", "{platform}");
            assert!(folder.read("linked").len() > 144 * 200 * 4, "{platform}: the weights are missing");
        }
    }
}

#[test]
fn what_a_foreign_target_cannot_have_is_refused() {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    let before = folder.contents();
    for (line, expected) in [
        (
            "compile model.onnx -o m.o --target riscv64gc-unknown-linux-gnu",
            "choose one of x86_64-unknown-linux-gnu, ",
        ),
        ("compile model.onnx -o m.so --target x86_64-unknown-linux-musl", "cannot link a shared library"),
        ("compile model.onnx -o m.so --target x86_64-apple-darwin", "staticlib --target x86_64-apple-darwin"),
        (
            "compile model.onnx -o m.o --target x86_64-pc-windows-gnu --cpu native",
            "\"native\" is this machine's",
        ),
        (
            "compile model.onnx -o m.o --target aarch64-apple-darwin --cpu avx2",
            "choose one of neon, neon-dot, neon-i8mm, sve256, sve512, for aarch64",
        ),
        ("run model.onnx --target x86_64-linux-android", "cannot run on this machine"),
        ("compile model.onnx -o m.so --target x86_64-unknown-none", "cannot link a shared library"),
        ("runtime --target aarch64-unknown-none", "takes an executor from its program"),
        (
            "run model.onnx --target x86_64-pc-windows-msvc",
            "code for x86_64-pc-windows-msvc cannot run on this machine",
        ),
    ] {
        let outcome = folder.run(&format!("olc {line}"));
        assert!(outcome.code == Some(2) && outcome.err.contains(expected), "{line}: {outcome:?}");
    }
    assert!(folder.contents() == before);
}
