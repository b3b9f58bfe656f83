//! Make, Ninja and CMake compile a model again just when one of its files changes.

use std::fs::File;
use std::time::SystemTime;

use olc::ElementType;
use olc_onnx::proto::{StringStringEntryProto, TensorProto};
use olc_tests::Onnx;

use crate::folder::{Folder, OLC, has};
use crate::models;

/// Names that Make would misread.
const MODEL: &str = "rate=0.1.onnx";
const DATA: &str = "a $b #c:d.bin";

/// `y = x + bias`, with the bias in a file of its own.
fn biased(location: &str) -> Onnx {
    let mut model = Onnx::new(17).input("x", ElementType::F32, "n").node("Add", "x bias", "y").output("y");
    model.graph.initializer.push(TensorProto {
        name: "bias".into(),
        data_type: ElementType::F32.code(),
        external_data: vec![StringStringEntryProto { key: "location".into(), value: location.into() }],
        data_location: TensorProto::EXTERNAL,
        ..Default::default()
    });
    model
}

/// Writes a file, and dates it by a clock that is finer than the file system's.
fn change(folder: &Folder, name: &str, contents: impl AsRef<[u8]>) {
    folder.write(name, contents);
    File::options().write(true).open(folder.path(name)).unwrap().set_modified(SystemTime::now()).unwrap();
}

#[test]
fn a_model_lists_each_of_its_files_once() {
    let mut model = biased("w.bin").node("Add", "y again", "z").output("z");
    let again = TensorProto { name: "again".into(), ..biased("./w.bin").graph.initializer.remove(0) };
    model.graph.initializer.push(again);
    let folder = Folder::with(&[("m.onnx", model)]);
    folder.write("w.bin", 1_f32.to_le_bytes());
    let model = olc::Model::load(folder.path("m.onnx")).unwrap();
    assert_eq!(model.files(), [folder.path("m.onnx"), folder.path("w.bin")]);
}

#[test]
fn make_and_ninja_follow_the_depfile() {
    const TUNING: &str = r#"{"format": "olc-tuning", "version": 1, "entries": []}"#;
    let command = format!("'{OLC}' compile {MODEL} --tuning t.json --depfile m.d -o m.o && echo compiled");
    let makefile = format!("m.o:\n\t@{command}\n-include m.d\n");
    let ninja = format!(
        "rule olc\n  command = {command}\n  description = olc\n  depfile = m.d\n  deps = gcc\nbuild m.o: olc\n"
    );
    for (tool, script, rules) in [("make", "Makefile", makefile), ("ninja", "build.ninja", ninja)] {
        if !has(tool) {
            continue;
        }
        let folder = Folder::with(&[(MODEL, biased(DATA))]);
        folder.write(script, rules);
        folder.write(DATA, 1_f32.to_le_bytes());
        folder.write("t.json", TUNING);
        let twice = || [(); 2].map(|()| folder.run(tool).succeeds().out.contains("compiled"));
        assert_eq!(twice(), [true, false], "{tool}");
        for name in [MODEL, DATA, "t.json"] {
            change(&folder, name, folder.read(name));
            assert_eq!(twice(), [true, false], "{tool}, after {name} changed");
        }
        std::fs::rename(folder.path(DATA), folder.path("other.bin")).unwrap();
        change(&folder, MODEL, biased("other.bin").bytes());
        assert_eq!(twice(), [true, false], "{tool}, after the data moved");
    }
}

#[test]
fn the_depfile_lists_the_file_of_a_constant() {
    let folder = Folder::with(&[("m.onnx", models::add())]);
    models::floats(&[1, 2], &[1.0, 2.0]).save(folder.path("left.npy")).unwrap();
    folder.run("olc compile m.onnx --const left=left.npy --depfile m.d -o m.a").succeeds();
    assert_eq!(folder.text("m.d"), "m.a: \\\n  m.onnx \\\n  left.npy\n\nm.onnx:\n\nleft.npy:\n");
}

#[test]
fn a_data_file_cannot_write_rules_of_its_own() {
    for name in ["w;touch x", "w\nx:", "w|x", "w\\", "!=touch x"] {
        let folder = Folder::with(&[("m.onnx", biased(name))]);
        folder.write(name, 1_f32.to_le_bytes());
        let outcome = folder.run("olc compile m.onnx --depfile m.d -o m.o");
        assert!(outcome.code == Some(2) && outcome.err.contains("Make cannot read"), "{outcome:?}");
        assert_eq!(folder.contents().len(), 2);
    }
    for name in [".IGNORE", "SHELL=x"] {
        let folder = Folder::with(&[("m.onnx", biased(name))]);
        folder.write(name, 1_f32.to_le_bytes());
        folder.run("olc compile m.onnx --depfile m.d -o m.o").succeeds();
        assert_eq!(folder.text("m.d"), format!("m.o: \\\n  m.onnx \\\n  {name}\n\nm.onnx:\n"));
    }
}

const CMAKE_LISTS: &str = r#"
cmake_minimum_required(VERSION 3.20)
project(app C)
include(olc.cmake)
olc_add_model(my-model MODEL "the models=1/m.onnx" CPU sse4.2 DIMS n=${N} VISIBILITY hidden THREADS)
add_executable(app main.c)
target_link_libraries(app PRIVATE my-model)
set_target_properties(app PROPERTIES ENABLE_EXPORTS TRUE)
"#;

const PROGRAM: &str = r#"
#include <stdio.h>
#include "my_model.h"
int main(void) {
  static char scratch[MY_MODEL_WORKSPACE_BYTES(2)];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  olc_context context = {.size = sizeof context, .executor = olc_pool_create(2)};
  float x[MY_MODEL_X_COUNT] = {10}, y[MY_MODEL_Y_COUNT];
  int status = my_model_infer(x, y, &workspace, &context);
  printf("%d %g", MY_MODEL_Y_COUNT, y[0]);
  return status;
}
"#;

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn cmake_builds_and_rebuilds_a_program_with_either_generator() {
    for (tool, generator) in [("make", "Unix Makefiles"), ("ninja", "Ninja")] {
        if !has("cmake") || !has("cc") || !has(tool) {
            continue;
        }
        let folder = Folder::with(&[("the models=1/m.onnx", biased("a b.bin"))]);
        let data = "the models=1/a b.bin";
        folder.write(data, 1_f32.to_le_bytes());
        folder.write("CMakeLists.txt", CMAKE_LISTS);
        folder.write("main.c", PROGRAM);
        folder.run("olc cmake -o olc.cmake").succeeds();
        let compiler = format!("-DOLC_EXECUTABLE={OLC}");
        let configure =
            |size| folder.run_words(&["cmake", "-B", "out=1", "-G", generator, &compiler, size]).succeeds();
        let build = || {
            let compiled = folder.run("cmake --build out=1").succeeds().out.contains("Compiling the model");
            (compiled, folder.run_words(&["sh", "-c", "./out=1/app"]).succeeds().out)
        };
        assert_eq!(configure("-DN=3").err, "", "CMake warns");
        assert_eq!([build(), build()], [(true, "3 11".into()), (false, "3 11".into())], "{generator}");
        let exports = folder.run_words(&["sh", "-c", "nm -D out=1/app"]).succeeds().out;
        assert!(exports.contains("olc_pool_create") && !exports.contains("my_model_run"), "{exports}");
        change(&folder, data, 2_f32.to_le_bytes());
        assert_eq!([build(), build()], [(true, "3 12".into()), (false, "3 12".into())], "{generator}");
        configure("-DN=5");
        assert_eq!(build(), (true, "5 12".into()), "{generator}");
    }
}
