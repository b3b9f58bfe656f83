//! WebAssembly: the loader in Node, which `NODE` may name, objects in a C program, and what is refused.

#[allow(dead_code, reason = "the interface's tests use the rest")]
#[path = "../../interface/models.rs"]
mod models;

use olc::ElementType;
use olc_tests::Onnx;

use self::models::{dense, lookup};
use crate::folder::{Folder, has};
use crate::network;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/targets/wasm");

fn node() -> Option<String> {
    Some(std::env::var("NODE").unwrap_or("node".into())).filter(|node| has(node))
}

/// Runs the test of this name in `loader.mjs`.
fn run_test(folder: &Folder, name: &str) {
    let Some(node) = node() else { return };
    folder.run_words(&[&node, &format!("{SCRIPTS}/loader.mjs"), name]).succeeds();
}

fn compile_and_test(model: Onnx, name: &str) {
    let folder = Folder::with(&[("model.onnx", model)]);
    folder.run("olc compile model.onnx -o model.wasm").succeeds();
    run_test(&folder, name);
}

/// Two squares, each of the sums of all pairs of one input's elements.
fn squares() -> Onnx {
    Onnx::new(17)
        .input("x", ElementType::F32, "m 1")
        .input("y", ElementType::F32, "n 1")
        .node("Transpose", "x", "x_row")
        .node("Transpose", "y", "y_row")
        .node("Add", "x x_row", "a")
        .node("Add", "y y_row", "b")
        .output("a")
        .output("b")
}

#[test]
fn a_session_takes_and_gives_tensors() {
    compile_and_test(lookup(), "tensors");
}

#[test]
fn a_bad_call_throws_its_cause_and_the_session_goes_on() {
    compile_and_test(lookup(), "refusals");
}

#[test]
fn a_run_that_cannot_grow_the_memory_throws_and_the_session_goes_on() {
    compile_and_test(squares(), "memory");
}

#[test]
#[ignore = "it fills 2 GiB"]
fn addresses_past_2_gib_are_not_negative() {
    compile_and_test(squares(), "addresses");
}

#[test]
fn a_file_streams_from_any_source_and_a_bad_one_is_named() {
    compile_and_test(dense(67), "sources");
}

#[test]
fn the_file_is_a_whole_module_that_imports_only_its_memory() {
    compile_and_test(
        dense(67).node("Cast", "y", "z").attribute("to", 11).node("Sin", "z", "s").output("s"),
        "standalone",
    );
}

#[test]
fn workers_give_the_same_bits() {
    compile_and_test(network(1), "threads");
}

#[test]
fn a_seed_decides_random_operators() {
    compile_and_test(
        Onnx::new(17).node("RandomUniform", "", "noise").attribute("shape", [9]).output("noise"),
        "seeds",
    );
}

#[test]
fn the_loader_finds_a_weights_file() {
    let folder = Folder::with(&[("code/model.onnx", dense(203))]);
    folder.write("data/other", "");
    let words =
        ["olc", "compile", "code/model.onnx", "-o", "code/model.wasm", "--weights", "data/my #1.weights"];
    folder.run_words(&words).succeeds();
    assert!(folder.read("code/model.wasm").len() < 203 * 203);
    run_test(&folder, "weights");
}

#[test]
fn names_stay_text() {
    const OUTPUT: &str = r#"*/"'`${x}\"#;
    let model =
        Onnx::new(17).input("__proto__", ElementType::STRING, "*/n").node("Identity", "__proto__", OUTPUT);
    let folder = Folder::with(&[("model.onnx", model.output(OUTPUT))]);
    folder.run_words(&["olc", "compile", "model.onnx", "-o", "it's #1 é%41.wasm"]).succeeds();
    let declarations = folder.text("it's #1 é%41.d.ts");
    assert!(declarations.contains(r#"/** string[*\/n] */"#), "{declarations}");
    assert!(declarations.contains(r#"  "*/\"'`${x}\\": Tensor<"string", string[]>;"#), "{declarations}");
    run_test(&folder, "names");
}

#[test]
fn the_variants_share_their_weights() {
    let folder = Folder::with(&[("model.onnx", dense(512))]);
    folder.run("olc compile model.onnx -o model.wasm").succeeds();
    assert!(folder.read("model.wasm").len() < 512 * 512 * 4 * 21 / 20);
    let listing = "olc inspect model.onnx --target wasm32-unknown-unknown --emit asm --cpu";
    for (cpu, is_relaxed) in [("simd128", false), ("relaxed-simd", true)] {
        assert_eq!(
            folder.run(&format!("{listing} {cpu}")).succeeds().out.contains("f32x4.relaxed_madd"),
            is_relaxed
        );
    }
}

/// Winograd's transforms are the largest kernels, and would be copied for each corner and side of the image.
#[test]
fn a_padded_convolution_has_little_code() {
    let model = Onnx::new(17).input("x", ElementType::F32, "1 64 56 56").weights("filters", &[64, 64, 3, 3]);
    let model = model.node("Conv", "x filters", "y").attribute("pads", [1, 1, 1, 1]).output("y");
    let folder = Folder::with(&[("model.onnx", model)]);
    folder.run("olc compile model.onnx -o model.wasm --weights model.weights").succeeds();
    assert!(folder.read("model.weights").len() > 2 * 64 * 64 * 9 * 4, "it is not Winograd's");
    assert!(folder.read("model.wasm").len() < 24_000, "{}", folder.read("model.wasm").len());
}

#[test]
fn objects_link_into_a_c_program() {
    const CC: &str = "clang --target=wasm32-wasi -O1 -Wall -Wextra -Werror";
    let Some(node) = node().filter(|_| has("clang")) else { return };
    let text =
        Onnx::new(20).input("words", ElementType::STRING, "2").node("StringConcat", "words words", "doubled");
    let models =
        [("dense.onnx", dense(203)), ("lookup.onnx", lookup()), ("text.onnx", text.output("doubled"))];
    let folder = Folder::with(&models);
    folder.write("empty.c", "#include <stdlib.h>\nint main(void) { return 0; }");
    if folder.run(&format!("{CC} empty.c")).code != Some(0) {
        return eprintln!("skipping: clang has no C library for WASI");
    }
    folder.write("program.c", include_str!("program.c"));
    folder.run("olc compile dense.onnx -o dense.o --target wasm32-wasip1 --dim rows=64").succeeds();
    folder
        .run("olc compile lookup.onnx -o lookup.a --target wasm32-unknown-unknown --visibility hidden")
        .succeeds();
    folder.run("olc compile text.onnx -o text.o --target wasm32-wasi").succeeds();
    for layout in ["", "-Wl,--stack-first"] {
        folder
            .run(&format!("{CC} program.c dense.o lookup.a text.o -Wl,--fatal-warnings {layout} -o program"))
            .succeeds();
        folder.run_words(&[&node, &format!("{SCRIPTS}/wasi.mjs"), "program"]).succeeds();
    }
}

#[test]
fn a_model_that_cannot_fit_is_refused() {
    let folder = Folder::with(&[("model.onnx", dense(256))]);
    for flags in ["-o m.wasm --dim rows=2100000", "-o m.o --target wasm32-wasip1 --dim rows=2100000.."] {
        let outcome = folder.run(&format!("olc compile model.onnx {flags}"));
        let expected =
            "cannot fit in WebAssembly's 4 GiB of memory: a run needs 1 MiB of weights, 4102 MiB of inputs";
        assert!(outcome.code == Some(1) && outcome.err.contains(expected), "{outcome:?}");
    }
    assert_eq!(folder.contents().len(), 1);
    folder.run("olc compile model.onnx -o m.wasm --dim rows=2000000").succeeds();
    folder.run("olc compile model.onnx -o m.wasm --dim rows=..9000000").succeeds();
}

#[test]
fn what_webassembly_cannot_have_is_refused() {
    let folder = Folder::with(&[("model.onnx", dense(8))]);
    for (line, expected) in [
        ("compile model.onnx -o m.wasm --target aarch64-apple-darwin", "is no WebAssembly"),
        ("compile model.onnx -o m.wasm --cpu avx2", "choose one of simd128, relaxed-simd, relaxed-vnni"),
        ("compile model.onnx -o m.wasm --visibility hidden", "the loader could not call"),
        ("compile model.onnx -o m.wasm --weights m.mjs", "goes there too"),
        ("compile model.onnx -o m.wasm --depfile m.d.ts", "--depfile"),
        ("compile model.onnx -o m.so --target wasm32-wasip1", "write a .wasm, .o or .a"),
        (
            "compile model.onnx -o m.o --target wasm32-wasip1 --cpu relaxed-simd,simd128",
            "holds code for one CPU",
        ),
        ("compile model.onnx -o m.o --target wasm64-unknown-unknown", "cannot compile for"),
        ("run model.onnx --target wasm32-wasip1", "cannot run on this machine"),
        ("runtime --target wasm32-wasip1", "takes an executor from its program"),
    ] {
        let outcome = folder.run(&format!("olc {line}"));
        assert!(outcome.code == Some(2) && outcome.err.contains(expected), "{line}: {outcome:?}");
    }
    assert_eq!(folder.contents().len(), 1);
}
