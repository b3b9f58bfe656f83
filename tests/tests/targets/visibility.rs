//! `--visibility hidden` keeps a model's symbols out of the exports of a shared library.

use olc::{CompileOptions, Error, Visibility};

use crate::driver::HOST;
use crate::folder::{Folder, has};
use crate::{assert_right, inputs, network};

/// A library's own function, which calls the model.
const WRAPPER: &str = "#include \"model.h\"\nconst char *wrapper(void) { return model_describe(); }\n";

/// Compiles `code` with each visibility. What `list_exports` then prints must name the model only by default.
fn assert_hides(code: &str, flags: &str, link: &str, list_exports: &str) {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.write("wrapper.c", WRAPPER);
    for (visibility, expected) in [("default", 3), ("hidden", 0)] {
        folder.run(&format!("olc compile model.onnx -o {code} --visibility {visibility} {flags}")).succeeds();
        folder.run(link).succeeds();
        let exports = folder.run(list_exports).succeeds().out;
        let names = ["model_run", "model_message", "model_describe"];
        let exported = names.iter().filter(|name| exports.contains(*name));
        assert_eq!(exported.count(), expected, "{code}, {visibility}: {exports}");
    }
}

#[test]
fn an_elf_library_does_not_export_a_hidden_model() {
    if has("cc") && has("nm") {
        for code in ["model.o", "model.a"] {
            let link = format!("cc -shared -fPIC wrapper.c {code} -lm -Wl,--no-undefined -o linked");
            assert_hides(code, "", &link, "nm -D linked");
        }
    }
}

#[test]
fn a_mach_o_library_does_not_export_a_hidden_model() {
    if has("ld.lld") && has("llvm-objdump") {
        let link = "lld -flavor darwin -dylib -arch arm64 -platform_version macos 11.0 11.0 -U _sin model.o -o linked";
        assert_hides(
            "model.o",
            "--target aarch64-apple-darwin",
            link,
            "llvm-objdump --macho --exports-trie linked",
        );
    }
}

#[test]
fn a_mingw_library_does_not_export_a_hidden_model() {
    if has("x86_64-w64-mingw32-gcc") && has("llvm-readobj") {
        let link = "x86_64-w64-mingw32-gcc -shared wrapper.c model.o -Wl,--fatal-warnings -o linked.dll";
        assert_hides(
            "model.o",
            "--target x86_64-pc-windows-gnu",
            link,
            "llvm-readobj --coff-exports linked.dll",
        );
    }
}

#[test]
fn a_program_can_call_a_hidden_model() {
    if !HOST.are_installed() {
        return;
    }
    let folder = Folder::with(&[]);
    let options = CompileOptions::new().name("model").visibility(Visibility::Hidden);
    network(1).load().compile(&options).unwrap().write(folder.path("model.a")).unwrap();
    HOST.link(&folder, "model.a");
    assert_right(&HOST.run(&folder, &inputs(5), "").unwrap(), &network(1), &inputs(5), "hidden");
}

#[test]
fn a_shared_library_of_nothing_but_hidden_symbols_is_refused() {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    let before = folder.contents();
    let outcome = folder.run("olc compile model.onnx -o model.so --visibility hidden");
    assert!(outcome.code == Some(2) && outcome.err.contains("nothing could call the model"), "{outcome:?}");
    let compiled = network(1).load().compile(&CompileOptions::new().visibility(Visibility::Hidden)).unwrap();
    assert!(matches!(compiled.write(folder.path("model.so")), Err(Error::InvalidOption(_))));
    assert!(folder.contents() == before);
}
