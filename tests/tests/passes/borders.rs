//! Padding of every mode is folded into its readers, whose loops are peeled at the borders.

use olc::{CompileOptions, ElementType, Model, SessionOptions, Stage, Tensor};
use olc_ir::plan::kernels;
use olc_tests::{Onnx, assert_close, cpus, for_x86, plan_of, random};

use super::inner_loops::innermost_loops;

const MODES: [&str; 5] = ["reflect", "edge", "wrap", "zero", "half"];

/// A model whose image `x` has been padded into `padded`, by `reach` on each side.
fn padded(shape: &str, mode: &str, reach: i64) -> Onnx {
    let model = Onnx::new(20)
        .input("x", ElementType::F32, shape)
        .ints("pads", &[0, 0, reach, reach, 0, 0, reach, reach]);
    match mode {
        "zero" => model.node("Pad", "x pads", "padded"),
        "half" => {
            let half = Tensor::new(&[], &[0.5_f32]).unwrap();
            model.constant("half", &half).node("Pad", "x pads half", "padded")
        }
        _ => model.node("Pad", "x pads", "padded").attribute("mode", mode),
    }
}

fn convolved(model: Onnx, weights: [usize; 4], groups: i64, stride: i64) -> Model {
    let model = model.constant("w", &random(&weights, 1)).node("Conv", "padded w", "y");
    model.attribute("group", groups).attribute("strides", [stride; 2]).output("y").load()
}

/// Compares the widest code that runs here with the interpreter, for images of each of `sizes`.
#[track_caller]
fn check(model: &Model, channels: usize, sizes: impl IntoIterator<Item = [usize; 2]>, context: &str) {
    let compiled = model.compile(&CompileOptions::new().cpu(*cpus().last().unwrap())).unwrap();
    let mut session = compiled.session(&SessionOptions::new()).unwrap();
    for [height, width] in sizes {
        let inputs = [random(&[1, channels, height, width], 2)];
        let context = format!("{context}, {height} by {width}");
        match (session.run(&inputs), model.interpret(&inputs, 0)) {
            (Ok(got), Ok(expected)) => assert_close(&got[0], &expected[0], 1e-4, &context),
            (got, expected) => assert_eq!(got.is_ok(), expected.is_ok(), "{context}"),
        }
    }
}

/// Every width up to `widest`, with heights that go through the short ones.
fn sizes(widest: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..=widest).map(|width| [width % 11, width]).chain([[1, 1], [2, 1], [1, 2], [19, 3]])
}

#[test]
fn a_reflection_goes_back_and_forth_on_an_axis_shorter_than_its_border() {
    for reach in 1..=5 {
        let model = Onnx::new(20).input("x", ElementType::I32, "n").ints("pads", &[reach, reach]);
        let model = model.node("Pad", "x pads", "y").attribute("mode", "reflect").output("y").load();
        let compiled = model.compile(&CompileOptions::new()).unwrap();
        let mut session = compiled.session(&SessionOptions::new()).unwrap();
        for size in 1..40 {
            let x: Vec<i32> = (0..size).collect();
            let round: Vec<i32> = (0..size).chain((1..size - 1).rev()).collect();
            let source = |position: i64| round[position.rem_euclid(round.len() as i64) as usize];
            let expected: Vec<i32> = (-reach..i64::from(size) + reach).map(source).collect();
            let y = session.run(&[Tensor::new(&[x.len()], &x).unwrap()]).unwrap();
            assert_eq!(y[0].as_slice::<i32>().unwrap(), expected, "{size} elements, {reach} beyond");
        }
    }
}

#[test]
fn borders_across_vectors_are_right_at_every_width() {
    for mode in MODES {
        check(&convolved(padded("1 1 h w", mode, 2), [1, 1, 5, 5], 1, 1), 1, sizes(100), mode);
        check(&convolved(padded("1 2 h w", mode, 1), [2, 1, 3, 3], 2, 2), 2, sizes(70), mode);
    }
}

#[test]
fn borders_across_rows_of_a_tile_are_right_at_every_width() {
    for mode in MODES {
        check(&convolved(padded("1 2 h w", mode, 1), [16, 2, 3, 3], 1, 2), 2, sizes(50), mode);
        check(&convolved(padded("1 1 h w", mode, 3), [16, 1, 7, 7], 1, 1), 1, sizes(30), mode);
    }
}

#[test]
fn borders_are_right_in_winograd_and_in_pools() {
    for mode in MODES {
        check(&convolved(padded("1 32 h w", mode, 1), [32, 32, 3, 3], 1, 1), 32, sizes(10), mode);
        let pool =
            padded("1 2 h w", mode, 1).node("MaxPool", "padded", "y").attribute("kernel_shape", [3, 3]);
        check(&pool.output("y").load(), 2, sizes(40), mode);
    }
}

#[test]
fn borders_are_right_at_pinned_sizes() {
    for mode in MODES {
        for [height, width] in [[1, 1], [2, 3], [9, 16], [5, 83]] {
            let model = padded(&format!("1 1 {height} {width}"), mode, 2);
            check(&convolved(model, [1, 1, 5, 5], 1, 1), 1, [[height, width]], mode);
        }
    }
}

#[test]
fn no_border_makes_a_copy_or_a_gather_in_the_steady_loop() {
    let options = for_x86("avx2");
    for (mode, shape) in MODES.into_iter().flat_map(|mode| [(mode, "1 1 h w"), (mode, "1 1 64 300")]) {
        let model = convolved(padded(shape, mode, 2), [1, 1, 5, 5], 1, 1);
        let plan = plan_of(&model, &options);
        assert_eq!(kernels(&plan.steps).len(), 1, "{plan}");
        let assembly = model.compile(&options).unwrap().emit(Stage::Asm).unwrap();
        let is_steady = |body: &Vec<&str>| {
            let count = |word: &str| body.iter().filter(|line| line.contains(word)).count();
            count("vfmadd") >= 20 && ["gather", "mask", "insert", "cmov"].map(count) == [0; 4]
        };
        assert!(shape.contains('w') || !assembly.contains("gather"), "{mode}, {shape}:\n{assembly}");
        assert!(innermost_loops(&assembly).iter().any(is_steady), "{mode}, {shape}:\n{assembly}");
    }
}
