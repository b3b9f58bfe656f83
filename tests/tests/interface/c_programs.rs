//! Links compiled models into C programs, and runs them.

use olc::ElementType;
use olc_tests::{Onnx, cpus};
use serde_json::json;

use crate::folder::{Folder, has};
use crate::models;

const STRICT: &str = "-Wall -Wextra -pedantic -Werror";

pub fn with_program(source: &str, models: &[(&str, Onnx)]) -> Folder {
    let folder = Folder::with(models);
    folder.write("main.c", source);
    folder.write("support.h", include_str!("support.h"));
    folder
}

pub fn link_and_run(folder: &Folder, arguments: &str) -> String {
    let linked = folder.run(&format!("cc -std=c99 {STRICT} main.c {arguments} -lm -o main")).succeeds();
    assert_eq!(linked.err, "", "the linker warns");
    folder.run("./main").succeeds().out
}

#[test]
fn every_format_links_into_every_kind_of_executable() {
    if !has("cc") {
        return;
    }
    let folder = with_program(include_str!("link.c"), &[("dense.onnx", models::dense(19))]);
    let port = |name| json!([{"name": name, "dtype": 1, "shape": ["rows", 19]}]);
    for format in ["o", "a", "so"] {
        folder.run(&format!("olc compile dense.onnx -o dense.{format}")).succeeds();
        for kind in ["-fPIE -pie", "-fno-PIE -no-pie"] {
            let description = link_and_run(&folder, &format!("{kind} ./dense.{format}"));
            let mut description: serde_json::Value = serde_json::from_str(&description).unwrap();
            assert_eq!(description["declared"]["inputs"][0]["shape"], json!(["rows", 19]));
            description.as_object_mut().unwrap().retain(|key, _| key != "declared" && key != "metadata");
            assert_eq!(
                description,
                json!({"abi": 1, "inputs": port("x"), "outputs": port("y"), "state": []})
            );
        }
    }
}

#[test]
fn two_models_run_from_several_threads_of_one_program() {
    if !has("cc") {
        return;
    }
    let models = [("narrow.onnx", models::dense(7)), ("wide.onnx", models::dense(160))];
    let folder = with_program(include_str!("threads.c"), &models);
    folder.run("olc runtime -o libolc_runtime.a").succeeds();
    assert!(folder.read("libolc_runtime.a").len() < 100_000);
    for (format, pool) in [("o", "-L. -lolc_runtime"), ("so", "")] {
        for name in ["narrow", "wide"] {
            folder.run(&format!("olc compile {name}.onnx -o {name}.{format}")).succeeds();
        }
        link_and_run(&folder, &format!("./narrow.{format} ./wide.{format} {pool} -pthread"));
    }
}

#[test]
fn the_c_interface_keeps_its_contract() {
    if !has("cc") {
        return;
    }
    let models =
        [("add.onnx", models::add()), ("dense.onnx", models::dense(160)), ("lookup.onnx", models::lookup())];
    let folder = with_program(include_str!("contract.c"), &models);
    for cpu in cpus() {
        for name in ["add", "dense", "lookup"] {
            folder.run(&format!("olc compile {name}.onnx --cpu {cpu} -o {name}.o")).succeeds();
        }
        link_and_run(&folder, "add.o dense.o lookup.o");
    }
}

#[test]
fn the_example_gives_the_probability_that_scikit_learn_does() {
    if !has("cc") {
        return;
    }
    let folder = with_program(include_str!("../../../examples/digits/main.c"), &[]);
    folder.write("digits.onnx", include_bytes!("../../../examples/digits/digits.onnx"));
    for cpu in cpus() {
        folder.run(&format!("olc compile digits.onnx --dim batch=1 --cpu {cpu} -o digits.o")).succeeds();
        assert_eq!(link_and_run(&folder, "digits.o").lines().last(), Some("prediction: 7 (95.9%)"));
    }
}

#[test]
fn the_header_is_clean_c_and_cpp_for_any_tensor_names() {
    if !has("cc") || !has("c++") {
        return;
    }
    let names = [
        "int",
        "class",
        "NULL",
        "errno",
        "size_t",
        "olc_inputs",
        "workspace",
        "model_2_odd_run",
        "a.b",
        "a/b",
        "A_B",
        "0",
        "*/",
        "/*",
        "??/",
        "back\\",
        "line\nbreak",
        "\"",
        "画像",
        "\u{202e}",
        "__x",
    ];
    let mut model = Onnx::new(17).node("Sum", "", "return").output("return");
    for name in names {
        model = model.input(name, ElementType::F32, "");
        model.graph.node[0].input.push(name.into());
    }
    let no_inputs = Onnx::new(17).ints("k", &[-4]).node("Abs", "k", "y").output("y");
    let arguments: String = (0..names.len()).map(|position| format!("x + {position}, ")).collect();
    let values: String = (1..=names.len()).map(|value| format!("{value}, ")).collect();
    let source = format!(
        r#"#include <errno.h>
        #include <stdio.h>
        #include "odd.h"
        #include "odd.h"
        #include "fixed.h"
        int main(void) {{
          static char scratch[MODEL_2_ODD_WORKSPACE_BYTES(1) + FIXED_WORKSPACE_BYTES(1)];
          olc_buffer workspace = {{scratch, sizeof scratch, 0}};
          float x[] = {{{values}}}, sum = 0;
          int64_t y[FIXED_Y_COUNT] = {{0}};
          int status = model_2_odd_infer({arguments} &sum, &workspace, NULL) | fixed_infer(y, &workspace, NULL);
          printf("%g %d", sum, (int)y[0]);
          return status;
        }}
        "#
    );
    let folder = with_program(&source, &[("2-odd.onnx", model), ("fixed.onnx", no_inputs)]);
    folder.run("olc compile 2-odd.onnx -o odd.o").succeeds();
    folder.run("olc compile fixed.onnx -o fixed.o").succeeds();
    let expected = format!("{} 4", names.len() * (names.len() + 1) / 2);
    assert_eq!(link_and_run(&folder, "odd.o fixed.o"), expected);
    folder.run(&format!("c++ -std=c++17 {STRICT} odd.o fixed.o -x c++ main.c -o main")).succeeds();
    assert_eq!(folder.run("./main").succeeds().out, expected);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn compiling_twice_gives_the_same_bytes() {
    let folders =
        [(); 2].map(|()| Folder::with(&[("a.onnx", models::dense(40)), ("b.onnx", models::lookup())]));
    for format in ["o", "a"].into_iter().chain(has("cc").then_some("so")) {
        for (name, cpu) in [("a", "sse4.2"), ("a", "avx512"), ("b", "avx2")] {
            let [first, second] = folders.each_ref().map(|folder| {
                folder.run(&format!("olc compile {name}.onnx --cpu {cpu} -o out.{format}")).succeeds();
                (folder.read(&format!("out.{format}")), folder.read("out.h"))
            });
            assert!(first == second, "{name}.{format} for {cpu}");
        }
    }
}

#[test]
fn text_is_made_in_the_workspace_and_must_be_utf_8() {
    if !has("cc") {
        return;
    }
    let model = Onnx::new(21)
        .input("x", ElementType::STRING, "n")
        .ints("flat", &[-1])
        .node("StringSplit", "x", "rows counts")
        .attribute("delimiter", ",")
        .node("Reshape", "rows flat", "words")
        .node("StringNormalizer", "words", "y")
        .attribute("case_change_action", "UPPER")
        .output("y");
    let folder = with_program(include_str!("text.c"), &[("words.onnx", model)]);
    folder.run("olc compile words.onnx -o words.o").succeeds();
    link_and_run(&folder, "words.o");
}
