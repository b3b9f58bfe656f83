//! Sizes that pass through many layers stay short, exact, and known before the run.

use olc::{CompileOptions, Stage};
use olc_tests::{assert_close, random, run_everywhere};

use super::*;

/// `length` stages after `model`, each from a tensor `x{n}` to the next. `stage` is given their numbers.
fn chain(model: Onnx, length: usize, stage: impl Fn(Onnx, usize, usize) -> Onnx) -> Onnx {
    (0..length).fold(model, |model, n| stage(model, n, n + 1)).output(&format!("x{length}"))
}

/// Checks the open model against the same with its shapes pinned, and that no size waits for the run.
#[track_caller]
fn check(model: &Onnx, runs: &[Vec<Vec<usize>>]) {
    let open = model.load();
    let plan = open.compile(&CompileOptions::new()).unwrap().emit(Stage::Plan).unwrap();
    let (steps, _) = plan.split_once("\nbuffers\n").unwrap();
    assert!(!steps.contains('?'), "data decides a size in\n{plan}");
    for shapes in runs {
        let inputs: Vec<Tensor> = shapes.iter().zip(1..).map(|(shape, seed)| random(shape, seed)).collect();
        let pins = open.inputs().iter().zip(shapes);
        let pinned =
            pins.fold(LoadOptions::new(), |options, (port, shape)| options.input_shape(&port.name, shape));
        let expected = model.try_load(&pinned).unwrap().interpret(&inputs, 0).unwrap();
        assert_close(&run_everywhere(&open, &inputs, 1e-5)[0], &expected[0], 1e-5, "open against pinned");
    }
}

fn pool(model: Onnx, names: [&str; 2], kernel: i64, stride: i64, pads: [i64; 2]) -> Onnx {
    let model = model.node("MaxPool", names[0], names[1]).attribute("kernel_shape", [kernel]);
    model.attribute("strides", [stride]).attribute("pads", pads).attribute("ceil_mode", 1)
}

#[test]
fn a_pool_that_rounds_up_drops_a_last_window_in_the_padding() {
    for (kernel, stride, before, after) in
        [(2, 2, 0, 0), (3, 2, 1, 1), (2, 2, 1, 1), (1, 3, 0, 0), (3, 4, 0, 2)]
    {
        let model = Onnx::new(22).input("x", F32, "1 1 n");
        let model = pool(model, ["x", "y"], kernel, stride, [before, after]).output("y").load();
        for size in kernel..kernel + 9 {
            let last = (size + before + after - kernel + stride - 1) / stride;
            let windows = last + i64::from(last * stride < size + before);
            let got = model.interpret(&[random(&[1, 1, size as usize], 1)], 0).unwrap();
            assert_eq!(got[0].shape(), [1, 1, windows as usize], "{size} by {kernel}, {stride}");
        }
    }
}

#[test]
fn pools_that_round_up_leave_one_quotient() {
    let model = chain(Onnx::new(22).input("x0", F32, "1 2 n"), 10, |model, old, new| {
        pool(model, [&format!("x{old}"), &format!("x{new}")], 2, 2, [0, 0])
    });
    assert_eq!(model.load().outputs()[0].to_string(), "x10: float32[1, 2, ((n + 1023)/1024)]");
    check(&model, &[vec![vec![1, 2, 1025]]]);
}

#[test]
fn a_long_sum_of_unnamed_batches_broadcasts_each() {
    const TERMS: usize = 40;
    let model = (0..=TERMS).fold(Onnx::new(22), |model, n| model.input(&format!("t{n}"), F32, "? 3"));
    let model = chain(model.node("Identity", "t0", "x0"), TERMS, |model, old, new| {
        model.node("Add", &format!("x{old} t{new}"), &format!("x{new}"))
    });
    let mixed = (0..=TERMS).map(|n| vec![if n % 7 == 6 { 5 } else { 1 }, 3]).collect();
    check(&model, &[mixed]);
    let misfit: Vec<Tensor> = (0..=TERMS).map(|n| random(&[if n == 33 { 2 } else { 5 }, 3], 1)).collect();
    assert!(failure(&model, &misfit).starts_with("node \"x33\" (Add) cannot broadcast"));
}

/// Puts the part of `x{old}` from 5 before its end up to 9 in front of it, which reads its size three times.
fn repeat_tail(model: Onnx, old: usize, new: usize) -> Onnx {
    let model = model.node("Slice", &format!("x{old} start end"), &format!("tail{old}"));
    model.node("Concat", &format!("tail{old} x{old}"), &format!("x{new}")).attribute("axis", 0)
}

#[test]
fn sizes_that_no_rule_shortens_are_named() {
    let model = Onnx::new(22).input("x0", F32, "n 2").ints("start", &[-5]).ints("end", &[9]);
    check(&chain(model, 24, repeat_tail), &[vec![vec![1, 2]], vec![vec![0, 2]]]);
}

#[test]
fn long_arithmetic_on_a_shape_stays_known() {
    let model =
        Onnx::new(22).input("x", F32, "n").ints("seven", &[7]).ints("zero", &[0]).node("Shape", "x", "s0");
    let model = (0..30).fold(model, |model, n| {
        let model = model.node("Mod", &format!("s{n} seven"), &format!("r{n}"));
        model.node("Add", &format!("s{n} r{n}"), &format!("s{}", n + 1))
    });
    let model = model.node("Concat", "zero s30", "pads").attribute("axis", 0).node("Pad", "x pads", "y");
    check(&model.output("y"), &[vec![vec![3]]]);
}

#[test]
fn sizes_from_data_are_named_too() {
    let model =
        Onnx::new(22).input("x", I64, "n").input("kept", BOOL, "n").ints("start", &[-5]).ints("end", &[9]);
    let model = chain(model.node("Compress", "x kept", "x0"), 16, repeat_tail).load();
    let mut expected = vec![0, 2];
    for _ in 0..16 {
        let tail = expected.get(expected.len().saturating_sub(5)..expected.len().min(9)).unwrap_or_default();
        expected = [tail, &expected].concat();
    }
    assert_eq!(
        run_everywhere(&model, &[iota(&[3]), tensor(&[3], &[true, false, true])], 0.0),
        [ints(&expected)]
    );
}

#[test]
fn many_parts_of_open_sizes_are_joined_in_order() {
    const PARTS: usize = 40;
    let names: Vec<String> = (0..PARTS).map(|n| format!("t{n}")).collect();
    let model = names.iter().fold(Onnx::new(22), |model, name| model.input(name, F32, "2 ?"));
    let at_once = model.clone().node("Concat", &names.join(" "), "y").attribute("axis", 1).output("y");
    let each_in_front = chain(model.node("Neg", "t0", "x0"), PARTS - 1, |model, old, new| {
        model.node("Concat", &format!("t{new} x{old}"), &format!("x{new}")).attribute("axis", 1)
    });
    let shapes = [(0..PARTS).map(|n| vec![2, n % 4]).collect()];
    check(&at_once, &shapes);
    check(&each_in_front, &shapes);
}
