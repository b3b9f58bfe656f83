//! Ranges of dimensions, and the ceilings that they give a program with no allocator.

use olc::{CompileOptions, ElementType, Error, LoadOptions, SessionOptions, Tensor};
use olc_tests::{Onnx, cpus};
use serde_json::json;

use crate::c_programs::{link_and_run, with_program};
use crate::folder::{Folder, has};
use crate::models::{self, floats};

fn matrix() -> Onnx {
    Onnx::new(18).input("x", ElementType::F32, "rows columns").ints("zero", &[0]).ints("one", &[1])
}

fn scalar(value: i64) -> Tensor {
    Tensor::new(&[], &[value]).unwrap()
}

/// Each row has a box and a score for each class. The result is the rows that are kept, up to 3 for each class.
fn detector() -> Onnx {
    matrix()
        .ints("two", &[2])
        .ints("four", &[4])
        .ints("end", &[i64::MAX])
        .ints("most", &[3])
        .constant("last", &scalar(2))
        .constant("overlap", &floats(&[1], &[0.5]))
        .constant("least", &floats(&[1], &[0.1]))
        .node("Unsqueeze", "x zero", "image")
        .node("Slice", "image zero four two", "boxes")
        .node("Slice", "image four end two", "by_box")
        .node("Transpose", "by_box", "scores")
        .attribute("perm", [0, 2, 1])
        .node("NonMaxSuppression", "boxes scores most overlap least", "kept")
        .node("Gather", "kept last", "positions")
        .attribute("axis", 1)
        .node("Gather", "x positions", "y")
        .output("y")
}

/// `mask` says which rows start with a positive number.
fn masked() -> Onnx {
    matrix()
        .constant("first", &scalar(0))
        .constant("nothing", &floats(&[], &[0.0]))
        .node("Gather", "x first", "column")
        .attribute("axis", 1)
        .node("Greater", "column nothing", "mask")
}

/// A softmax and a product over the rows that are picked, which need scratch and slots that grow.
fn picked_rows() -> Onnx {
    masked()
        .node("Compress", "x mask", "picked")
        .attribute("axis", 0)
        .node("Transpose", "picked", "across")
        .node("Softmax", "across", "weights")
        .node("MatMul", "weights picked", "mixed")
        .node("MatMul", "picked mixed", "y")
        .output("y")
}

/// Only the assertion of TopK limits `k`, which may be anything.
fn top_k() -> Onnx {
    matrix()
        .node("ReduceMax", "x one", "greatest")
        .attribute("keepdims", 0)
        .node("Slice", "greatest zero one", "wanted")
        .node("Cast", "wanted", "k")
        .attribute("to", 7)
        .node("TopK", "x k", "y order")
        .output("y")
}

/// A loop of `trips` iterations at most, which appends the positions of the elements that are not zero in each.
fn appending_loop(trips: &str) -> Onnx {
    let body = Onnx::new(18)
        .input("number", ElementType::I64, "")
        .input("going", ElementType::BOOL, "")
        .input("so_far", ElementType::I64, "2 length")
        .node("NonZero", "x", "found")
        .node("Concat", "found so_far", "longer")
        .attribute("axis", 1)
        .output("going")
        .output("longer");
    matrix()
        .constant("three", &scalar(3))
        .constant("start", &Tensor::new::<i64>(&[2, 0], &[]).unwrap())
        .node("Loop", &format!("{trips} - start"), "y")
        .attribute("body", body)
        .output("y")
}

fn branch() -> Onnx {
    let side = |operator: &str, inputs: &str| Onnx::new(18).node(operator, inputs, operator).output(operator);
    masked()
        .node("Gather", "mask first", "is_positive")
        .node("If", "is_positive", "y")
        .attribute("then_branch", side("Compress", "x mask").attribute("axis", 0))
        .attribute("else_branch", side("Concat", "x x").attribute("axis", 0))
        .output("y")
}

/// The result has `[12 - rows, columns - columns % 4]` elements, so it is largest inside the range of neither.
fn not_monotone() -> Onnx {
    matrix()
        .ints("base", &[12, 0])
        .ints("signs", &[-1, 1])
        .ints("moduli", &[1, 4])
        .node("Shape", "x", "shape")
        .node("Mod", "shape moduli", "excess")
        .node("Sub", "shape excess", "rounded")
        .node("Mul", "rounded signs", "signed")
        .node("Add", "signed base", "wanted")
        .node("ReduceSum", "x", "sum")
        .node("Expand", "sum wanted", "spread")
        .node("CumSum", "spread zero", "running")
        .node("Softmax", "running", "y")
        .output("y")
}

/// The bytes of a model's output.
#[derive(Debug, PartialEq)]
struct OutputBytes {
    /// The most of any run.
    reached: usize,
    promised: usize,
}

/// Runs `model` at every size in range, in a C program whose buffers are static.
fn sweep(model: Onnx, flags: &str, [rows, columns]: [&str; 2]) -> OutputBytes {
    let folder = with_program(include_str!("static_buffers.c"), &[("m.onnx", model)]);
    let cpus = cpus().into_iter().rev().collect::<Vec<_>>().join(",");
    folder.run(&format!("olc compile m.onnx {flags} --cpu {cpus} -o m.o")).succeeds();
    let ends = ["MIN", "MAX"]
        .map(|end| format!("-DROWS_{end}=M_DIM_{rows}_{end} -DCOLUMNS_{end}=M_DIM_{columns}_{end}"));
    let printed = link_and_run(&folder, &format!("m.o {}", ends.join(" ")));
    let (reached, promised) = printed.split_once(' ').unwrap();
    OutputBytes { reached: reached.parse().unwrap(), promised: promised.parse().unwrap() }
}

#[test]
fn a_program_with_static_buffers_runs_at_every_size_in_range() {
    if !has("cc") {
        return;
    }
    let tight = |bytes| OutputBytes { reached: bytes, promised: bytes };
    let sweep = |model| sweep(model, "--dim rows=1..9 --dim columns=5..7", ["ROWS", "COLUMNS"]);
    assert_eq!(sweep(detector()), tight(3 * 3 * 7 * 4));
    assert_eq!(sweep(matrix().node("NonZero", "x", "y").output("y")), tight(2 * 63 * 8));
    assert_eq!(sweep(matrix().node("Unique", "x", "y").output("y")), tight(63 * 4));
    assert_eq!(sweep(matrix().node("Unique", "x", "y").attribute("axis", 0).output("y")), tight(63 * 4));
    assert_eq!(sweep(picked_rows()), tight(63 * 4));
    assert_eq!(sweep(top_k()), tight(63 * 4));
    assert_eq!(sweep(appending_loop("three")), tight(3 * 2 * 63 * 8));
    assert_eq!(sweep(branch()), tight(2 * 63 * 4));
    assert_eq!(sweep(not_monotone()), tight(11 * 4 * 4));
}

#[test]
fn the_ceilings_cover_the_general_form() {
    if !has("cc") {
        return;
    }
    let model = Onnx::new(18)
        .input("x", ElementType::F32, "n n")
        .node("Transpose", "x", "across")
        .node("Add", "x across", "sum")
        .node("NonZero", "sum", "y")
        .output("y");
    assert_eq!(
        sweep(model, "--dim n=..6", ["N", "N"]),
        OutputBytes { reached: 2 * 36 * 8, promised: 2 * 36 * 8 }
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn the_workspace_is_about_that_of_the_greatest_sizes() {
    let folder = Folder::with(&[("m.onnx", picked_rows()), ("soft.onnx", not_monotone())]);
    let bytes = |flags: &str| {
        let report = folder.run(&format!("olc inspect {flags} --cpu avx2 --json")).json();
        report["workspace_bytes"].as_u64().unwrap() + report["workspace_bytes_per_thread"].as_u64().unwrap()
    };
    let ranged = bytes("m.onnx --dim rows=..1000 --dim columns=..64");
    assert!(ranged <= bytes("m.onnx --dim rows=1000 --dim columns=64") * 11 / 10);
    assert!(ranged <= 5 * 1000 * 64 * 4, "{ranged} bytes are more than five matrices");
    assert!(bytes("soft.onnx --dim rows=1..9 --dim columns=..999") <= 3 * 11 * 996 * 4);
}

#[test]
fn a_missing_ceiling_is_explained() {
    let spread = matrix().input("shape", ElementType::I64, "2").node("Expand", "x shape", "wide");
    let folder = Folder::with(&[
        ("open.onnx", picked_rows()),
        ("data.onnx", spread.node("Softmax", "wide", "y").output("y")),
        ("loop.onnx", appending_loop("trips").input("trips", ElementType::I64, "")),
    ]);
    let ranges = "--dim rows=..9 --dim columns=..9";
    for (flags, reason) in [
        ("open.onnx".to_owned(), "rows and columns have no greatest size"),
        ("open.onnx --dim rows=2.. --dim columns=4".to_owned(), "rows has no greatest size"),
        (format!("data.onnx {ranges}"), "data decides a size at node \"wide\" (Expand)"),
        (format!("loop.onnx {ranges}"), "data decides a size at node \"y\" (Loop)"),
    ] {
        folder.run(&format!("olc compile {flags} --name m -o m.o")).succeeds();
        let header = folder.text("m.h");
        assert!(header.contains(&format!("There is no M_WORKSPACE_BYTES, because {reason}")), "{header}");
        assert!(!header.contains("#define M_WORKSPACE_BYTES") && !header.contains("#define M_Y_MAX"));
        assert!(folder.run(&format!("olc inspect {flags}")).succeeds().out.contains(reason));
        let report = folder.run(&format!("olc inspect {flags} --json")).json();
        assert_eq!([&report["workspace_bytes"], &report["outputs"][0]["max_bytes"]], [&json!(null); 2]);
        assert!(report["workspace_unbounded"].as_str().unwrap().starts_with(reason));
    }
}

#[test]
fn every_command_takes_a_range() {
    let folder = Folder::with(&[("dense.onnx", models::dense(4))]);
    let run = |line: &str| folder.run(&format!("olc {line} dense.onnx --dim rows=2..6")).succeeds();
    let ran = run("run --check --json");
    assert!(ran.err.contains("rows = 6"), "{}", ran.err);
    assert_eq!(ran.json()["outputs"][0]["shape"], json!([6, 4]));
    let report = run("inspect --json").json();
    assert_eq!(report["ranges"], json!({"rows": {"min": 2, "max": 6}}));
    assert_eq!(report["outputs"][0]["max_shape"], json!([6, 4]));
    assert!(run("inspect --emit graph").out.starts_with("symbols rows in 2..6\n"));
    for line in ["verify", "bench --runs 1", "tune --budget 0.1", "inspect --no-profile --html page.html"] {
        run(line);
    }
}

#[test]
fn inputs_are_made_up_at_the_greatest_sizes_that_fit() {
    let squares = Onnx::new(18)
        .input("x", ElementType::F32, "1 1 height width")
        .node("SpaceToDepth", "x", "y")
        .attribute("blocksize", 8)
        .output("y");
    let folder = Folder::with(&[("m.onnx", squares)]);
    let ran = folder.run("olc run m.onnx --dim height=..30 --dim width=9..47 --json").json();
    assert_eq!(ran["outputs"][0]["shape"], json!([1, 64, 3, 5]));
}

#[test]
fn a_bad_range_is_bad_usage() {
    let reshaped = matrix().ints("shape", &[100]).node("Reshape", "x shape", "y").output("y");
    let folder = Folder::with(&[("m.onnx", reshaped)]);
    for (flags, words) in [
        ("--dim rows=..", "has no end"),
        ("--dim rows=1..=4", "includes its ends"),
        ("--dim rows=-1..4", "`-1` is not a size"),
        ("--dim rows=9..4", "\"rows\" is empty: no size is at least 9 and at most 4"),
        ("--dim rows=..5000000000", "the limit is 4294967294"),
        ("--dim batch=1..4", "no open dimension \"batch\""),
        ("--dim rows=1..4 --input-shape x=5,20", "\"rows\" must be from 1 to 4"),
        (
            "--dim rows=..9 --dim columns=..9",
            "no run can succeed while columns is at most 9 and rows is at most 9",
        ),
    ] {
        let outcome = folder.run(&format!("olc compile m.onnx -o m.o {flags}"));
        assert!(outcome.code == Some(2) && outcome.err.contains(words), "{flags}: {outcome:?}");
    }
}

#[test]
fn the_library_takes_the_ranges_of_rust() {
    let file = Onnx::new(18).input("x", ElementType::F32, "rows ?").node("Relu", "x", "y").output("y");
    let options = LoadOptions::new().dim("rows", 9).dim_range("rows", 1..4).dim_range("x[1]", ..=2);
    let model = file.try_load(&options).unwrap();
    let mut session = model.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
    let zeros = |rows: usize, columns: usize| [floats(&[rows, columns], &vec![0.0; rows * columns])];
    assert_eq!(session.run(&zeros(3, 2)).unwrap()[0].shape(), [3, 2]);
    for (inputs, words) in
        [(zeros(4, 2), "rows must be from 1 to 3, not 4"), (zeros(1, 3), "x[1] must be at most 2, not 3")]
    {
        for outcome in [session.run(&inputs), model.interpret(&inputs, 0)] {
            assert!(matches!(&outcome, Err(Error::Run(why)) if why.contains(words)), "{outcome:?}");
        }
    }

    let package = olc::bindings::Package::new(&model.compile(&CompileOptions::new()).unwrap()).unwrap();
    // SAFETY: `package` outlives the calls.
    let mut bare = olc_runtime::Session::new(unsafe { package.model() });
    let refusal = bare.run(&[olc_runtime::Input::new(&[5, 1], &[0.0_f32; 5])], None).unwrap_err();
    assert_eq!(refusal.to_string(), "input \"x\" is out of range on axis 0: rows must be from 1 to 3, not 5");

    let pinned = file.try_load(&LoadOptions::new().dim_range("rows", 2..=2).dim("x[1]", 5)).unwrap();
    assert_eq!(pinned.outputs()[0].fixed_shape(), Some(vec![2, 5]));
    assert!(matches!(
        file.try_load(&LoadOptions::new().dim_range("rows", ..0)),
        Err(Error::InvalidOption(_))
    ));
}
