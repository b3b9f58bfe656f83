//! The stack that compiled code takes does not grow with the model.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::{Onnx, random};

use crate::c_programs::{link_and_run, with_program};
use crate::folder::has;

/// What the manual promises for any model.
const BOUND: usize = 32 << 10;
/// Each model has so many parts that one address for each would show.
const FEW: usize = 100;
const MANY: usize = 400;

fn products(count: usize, shape: &str) -> Onnx {
    (0..count).fold(Onnx::new(17).input("x", ElementType::F32, shape), |model, n| {
        let model = model.constant(&format!("w{n}"), &random(&[16, 16], n as u64));
        model.node("MatMul", &format!("x w{n}"), &format!("p{n}"))
    })
}

fn sum_of(model: Onnx, count: usize) -> Onnx {
    let terms: String = (0..count).map(|n| format!("p{n} ")).collect();
    model.node("Sum", &terms, "y").output("y")
}

fn each_an_output(count: usize) -> Onnx {
    (0..count).fold(products(count, "rows 16"), |model, n| model.output(&format!("p{n}")))
}

/// Data decides the size of each part, and all are alive together.
fn selections(count: usize) -> Onnx {
    let model = Onnx::new(17).input("x", ElementType::F32, "8 16");
    (0..count).fold(model, |model, n| {
        model
            .constant(&format!("limit{n}"), &Tensor::new(&[], &[n as f32 / 64.0]).unwrap())
            .node("Greater", &format!("x limit{n}"), &format!("above{n}"))
            .node("NonZero", &format!("above{n}"), &format!("p{n}"))
            .output(&format!("p{n}"))
    })
}

const MODULUS: i64 = 1009;

/// As many copies of the input's sum as so many steps of `size = (size² + rows) % MODULUS` give.
fn squarings(steps: usize) -> Onnx {
    let model = Onnx::new(17).input("x", ElementType::F32, "rows 16").ints("modulus", &[MODULUS]);
    let step = |model: Onnx, n: usize| {
        model
            .node("Mul", &format!("size{n} size{n}"), &format!("square{n}"))
            .node("Add", &format!("square{n} size0"), &format!("sum{n}"))
            .node("Mod", &format!("sum{n} modulus"), &format!("size{}", n + 1))
    };
    (0..steps)
        .fold(model.node("Shape", "x", "size0").attribute("end", 1), step)
        .node("ReduceSum", "x", "total")
        .attribute("keepdims", 0)
        .node("Expand", &format!("total size{steps}"), "y")
        .output("y")
}

fn stack_bytes(model: Onnx) -> usize {
    let folder = with_program(include_str!("stack.c"), &[("model.onnx", model)]);
    folder.run("olc compile model.onnx -o model.o").succeeds();
    // The lazy binding of a symbol saves every register on the stack.
    link_and_run(&folder, "model.o -pthread -Wl,-z,now").parse().unwrap()
}

#[track_caller]
fn check_bounded(model: impl Fn(usize) -> Onnx) {
    if has("cc") {
        let [few, many] = [FEW, MANY].map(|count| stack_bytes(model(count)));
        assert!(many <= BOUND && many < few + 4 * (MANY - FEW), "{few} bytes grew to {many}");
    }
}

#[test]
fn buffers_take_no_stack() {
    check_bounded(|count| sum_of(products(count, "8 16"), count));
    check_bounded(|count| sum_of(products(count, "rows 16"), count));
}

#[test]
fn outputs_take_no_stack() {
    check_bounded(each_an_output);
}

#[test]
fn sizes_from_data_take_no_stack() {
    check_bounded(selections);
}

#[test]
fn thousands_of_sizes_from_shapes_lie_in_the_workspace() {
    const STEPS: usize = 2400;
    assert!(!has("cc") || stack_bytes(squarings(STEPS)) < 4 << 10);
    let compiled = squarings(STEPS).load().compile(&CompileOptions::new()).unwrap();
    let mut session = compiled.session(&SessionOptions::new()).unwrap();
    for rows in [8, 1, 300] {
        let size = (0..STEPS).fold(rows, |size, _| (size * size + rows) % MODULUS as usize);
        let ones = Tensor::new(&[rows, 16], &vec![1.0_f32; rows * 16]).unwrap();
        let expected = Tensor::new(&[size], &vec![16.0 * rows as f32; size]).unwrap();
        assert_eq!(session.run(&[ones]).unwrap(), [expected]);
    }
}

/// Scores with relative positions, as VITS has them: each row of a table is moved by one against the last.
#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn a_product_with_a_skewed_bias_takes_little_stack() {
    let model = Onnx::new(17)
        .input("q", ElementType::F32, "n 96")
        .input("k", ElementType::F32, "96 n")
        .input("table", ElementType::F32, "n wide")
        .ints("pads", &[0, 0, 0, 1])
        .ints("flat", &[-1])
        .node("MatMul", "q k", "scores")
        .node("Shape", "scores", "shape")
        .node("Size", "scores", "count")
        .node("Reshape", "count flat", "end")
        .node("Pad", "table pads", "padded")
        .node("Reshape", "padded flat", "row")
        .ints("zero", &[0])
        .node("Slice", "row zero end", "cut")
        .node("Reshape", "cut shape", "bias")
        .node("Add", "scores bias", "y")
        .output("y");
    let folder = crate::folder::Folder::with(&[("m.onnx", model)]);
    let report = folder.run("olc inspect m.onnx --cpu avx512 --json").json();
    assert!(report["missed_fusions"].to_string().contains("scattered"), "{}", report["missed_fusions"]);
    let lines = folder.run("olc inspect m.onnx --cpu avx512 --emit asm").succeeds().out.lines().count();
    assert!(lines < 20_000, "{lines} lines");
}
