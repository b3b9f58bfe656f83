//! A command that fails says why, exits with the right code, and changes no file.

use olc::{ElementType, Tensor};
use olc_tests::Onnx;

use crate::folder::Folder;
use crate::models;

fn folder() -> Folder {
    let unknown = Onnx::new(17)
        .input("x", ElementType::F32, "1")
        .node("org.example.Frobnicate", "x", "t")
        .node("org.example.Quuxify", "t", "y")
        .output("y");
    let misfit = Onnx::new(17)
        .input("x", ElementType::F32, "batch 384")
        .input("w", ElementType::F32, "512 3")
        .node("MatMul", "x w", "project")
        .output("project");
    let good = [("add.onnx", models::add()), ("lookup.onnx", models::lookup())];
    let folder = Folder::with(&[&good[..], &[("unknown.onnx", unknown), ("misfit.onnx", misfit)]].concat());
    for earlier in ["out.o", "out.so", "out.h", "taken.h/file", "taken.o", "results/sum.npy"] {
        folder.write(earlier, "from an earlier run");
    }
    folder.write("page.onnx", "<!DOCTYPE html>\n<html></html>");
    for (name, tensor) in [
        ("one.npy", Tensor::new(&[1, 2], &[0.0_f32; 2])),
        ("two.npy", Tensor::new(&[2, 2], &[0.0_f32; 4])),
        ("three.npy", Tensor::new(&[3, 2], &[0.0_f32; 6])),
        ("doubles.npy", Tensor::new(&[1, 2], &[0.0_f64; 2])),
        ("table.npy", Tensor::new(&[5], &[0_i32; 5])),
        ("far.npy", Tensor::new(&[1], &[5_i64])),
    ] {
        tensor.unwrap().save(folder.path(name)).unwrap();
    }
    folder
}

#[track_caller]
fn all_fail(code: i32, cases: &[(&str, &[&str])]) {
    let folder = folder();
    let before = folder.contents();
    for (line, facts) in cases {
        let outcome = folder.run(line);
        assert_eq!((outcome.code, &*outcome.out), (Some(code), ""), "{line}: {}", outcome.err);
        for fact in facts.iter().chain(&["error: "]) {
            assert!(outcome.err.contains(fact), "{line} does not say {fact}: {}", outcome.err);
        }
        assert!(folder.contents() == before, "{line} changed a file");
    }
}

#[test]
#[cfg_attr(windows, ignore = "expects the messages and the programs of Unix")]
fn a_bad_model_exits_with_1() {
    all_fail(
        1,
        &[
            ("olc compile absent.onnx -o out.o", &["absent.onnx", "No such file"]),
            ("olc compile page.onnx -o out.o", &["page.onnx", "HTML"]),
            ("olc compile unknown.onnx -o out.so", &["unknown.onnx", "Frobnicate", "Quuxify"]),
            (
                "olc compile misfit.onnx -o out.o",
                &["misfit.onnx", "\"project\"", "MatMul", "[batch, 384]", "[512, 3]"],
            ),
            ("olc inspect unknown.onnx", &["Frobnicate"]),
            ("olc test results", &["results", "model.onnx"]),
        ],
    );
}

#[test]
#[cfg_attr(windows, ignore = "expects the messages and the programs of Unix")]
fn an_output_that_cannot_be_written_exits_with_1() {
    all_fail(
        1,
        &[
            ("olc compile add.onnx -o absent/out.o", &["absent/out.o"]),
            ("olc compile add.onnx -o taken.o", &["taken.h", "directory"]),
            ("olc compile add.onnx -o out.o --depfile absent/out.d", &["absent/out.d"]),
            ("olc compile add.onnx -o taken.o --depfile out.d", &["taken.h"]),
            ("olc inspect add.onnx --no-profile --html absent/out.html", &["absent/out.html"]),
            ("CC=no-such-linker olc compile add.onnx -o out.so", &["no-such-linker", "CC"]),
            ("CC=false olc compile add.onnx -o out.so", &["out.so", "`false` failed"]),
        ],
    );
}

#[test]
fn an_input_that_does_not_fit_exits_with_1() {
    all_fail(
        1,
        &[
            (
                "olc run add.onnx -o results -i left=one.npy -i right=doubles.npy",
                &["\"right\"", "float64[1, 2]", "float32[rows, 2]"],
            ),
            (
                "olc run add.onnx -o results -i left=three.npy -i right=two.npy",
                &["(Add) cannot broadcast [rows, 2] with [right.rows, 2]"],
            ),
            ("olc run add.onnx -o results -i left=one.npy -i right=out.h", &["out.h", "not a .npy"]),
            ("olc run lookup.onnx -o fresh -i table=table.npy -i places=far.npy", &["\"picked\"", "Gather"]),
        ],
    );
}

#[test]
fn bad_usage_exits_with_2() {
    all_fail(
        2,
        &[
            ("olc compile add.onnx -o out.exe", &["out.exe", ".o, .a or .so"]),
            ("olc compile add.onnx -o out.o --turbo", &["--turbo"]),
            ("olc compile add.onnx -o out.o --cpu abacus", &["abacus", olc_tests::cpus()[0]]),
            ("olc compile add.onnx -o out.o --name my-net", &["my-net", "my_net"]),
            ("olc compile add.onnx -o out.o --dim rows=many", &["many"]),
            ("olc compile add.onnx -o out.o --dim rows=18446744073709551615", &["not a size"]),
            ("olc compile add.onnx -o out.o --dim tokens=8", &["tokens", "rows"]),
            ("olc compile add.onnx -o out.o --input-shape left=1,2,3", &["left", "[rows, 2]"]),
            ("olc compile add.onnx -o out.o --const left=soon", &["soon"]),
            ("olc compile add.onnx -o out.o --state left=total", &["total", "sum"]),
            ("olc run add.onnx -i left=one.npy", &["right: float32[rows, 2]"]),
            ("olc run add.onnx -i middle=one.npy", &["middle", "\"left\", \"right\""]),
            ("olc compile add.onnx -o out.o --depfile ./add.onnx", &["--depfile", "overwrite add.onnx"]),
            ("olc compile add.onnx -o new.o --depfile new.h", &["--depfile", "overwrite new.h"]),
            ("olc inspect add.onnx --html add.onnx", &["--html", "overwrite add.onnx"]),
            ("olc inspect add.onnx -i left=one.npy", &["--html"]),
            ("olc inspect add.onnx -i left=one.npy --html one.npy", &["--html", "overwrite one.npy"]),
            ("olc bench add.onnx --trace add.onnx", &["--trace", "overwrite add.onnx"]),
            ("olc bench add.onnx -i left=one.npy --trace one.npy", &["--trace", "overwrite one.npy"]),
            ("olc completions cmd", &["cmd", "bash"]),
            ("olc bench add.onnx --runs 0", &["--runs"]),
            ("olc runtime -o out.so", &["out.so", ".a"]),
        ],
    );
}
