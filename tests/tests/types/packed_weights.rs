//! Products with quantised matrices. The interpreter works each out from its definition, and compiled code from words.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::{Onnx, random, run_everywhere};

use crate::{assert_refused, tensor, vector};

const DEPTH: usize = 72;
const COLUMNS: usize = 21;
const BLOCK: usize = 16;
const BLOCKS: usize = DEPTH.div_ceil(BLOCK);

fn bytes(count: usize, seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    vector(&(0..count).map(|_| random.u8(..)).collect::<Vec<_>>())
}

fn codes(bits: usize) -> Tensor {
    bytes(COLUMNS * BLOCKS * BLOCK * bits / 8, 1)
}

/// A model with rows `x` and `scales`, but no product yet.
fn start() -> Onnx {
    Onnx::new(21)
        .opset("com.microsoft", 1)
        .input("x", ElementType::F32, &format!("rows {DEPTH}"))
        .constant("scales", &random(&[COLUMNS * BLOCKS], 2))
}

fn product(model: Onnx, inputs: &str, bits: usize, accuracy_level: usize) -> Onnx {
    let attributes = [
        ("K", DEPTH),
        ("N", COLUMNS),
        ("bits", bits),
        ("block_size", BLOCK),
        ("accuracy_level", accuracy_level),
    ];
    let model = model.node("com.microsoft.MatMulNBits", inputs, "y");
    attributes.into_iter().fold(model, |model, (name, value)| model.attribute(name, value as i64)).output("y")
}

#[test]
fn zero_points_may_be_real() {
    for (bits, accuracy_level) in [(2, 4), (4, 0), (8, 4)] {
        let model = start().constant("w", &codes(bits)).constant("zeros", &random(&[COLUMNS * BLOCKS], 3));
        let model = product(model, "x w scales zeros", bits, accuracy_level).load();
        run_everywhere(&model, &[random(&[3, DEPTH], 4)], 1e-3);
    }
}

#[test]
fn weights_may_be_an_input() {
    for accuracy_level in [0, 4] {
        let model = start().input("w", ElementType::U8, "bytes");
        let model = product(model, "x w scales", 4, accuracy_level).load();
        run_everywhere(&model, &[random(&[2, DEPTH], 4), codes(4)], 1e-4);
    }
}

#[test]
fn a_rounded_block_may_be_zero_or_not_finite() {
    let mut x = random(&[4, DEPTH], 4).as_slice::<f32>().unwrap().to_vec();
    x[..BLOCK].fill(0.0);
    x[DEPTH + 3] = f32::NAN;
    x[2 * DEPTH + 40] = f32::INFINITY;
    let model = product(start().constant("w", &codes(4)), "x w scales", 4, 4).load();
    let y = run_everywhere(&model, &[tensor(&[4, DEPTH], &x)], 1e-4);
    let rows = y[0].as_slice::<f32>().unwrap().chunks(COLUMNS);
    let nans: Vec<usize> = rows.map(|row| row.iter().filter(|y| y.is_nan()).count()).collect();
    assert_eq!(nans, [0, COLUMNS, COLUMNS, 0]);
}

#[test]
fn groups_pick_the_parameters_of_each_row_and_are_checked() {
    let model = start()
        .constant("w", &codes(4))
        .constant("zeros", &bytes(COLUMNS * BLOCKS.div_ceil(2), 3))
        .input("groups", ElementType::I32, &DEPTH.to_string());
    let model = product(model, "x w scales zeros groups", 4, 4).load();
    let mut groups: Vec<i32> = (0..DEPTH).map(|row| (row * 3 % BLOCKS) as i32).collect();
    run_everywhere(&model, &[random(&[2, DEPTH], 4), vector(&groups)], 1e-4);

    groups[DEPTH - 1] = BLOCKS as i32;
    let inputs = [random(&[2, DEPTH], 4), vector(&groups)];
    let compiled = model.compile(&CompileOptions::new()).unwrap();
    let failed_run = compiled.session(&SessionOptions::new()).unwrap().run(&inputs).unwrap_err();
    for error in [failed_run, model.interpret(&inputs, 0).unwrap_err()] {
        assert!(error.to_string().contains("has a group index out of range"), "{error}");
    }
}

#[test]
fn operands_of_the_wrong_size_or_type_are_refused() {
    let short = start().constant("w", &bytes(800, 1));
    assert_refused(&product(short, "x w scales", 4, 0), "needs 840 bytes of weights, not 800");
    let model = start().constant("w", &codes(8)).constant("zeros", &vector(&[0_i32; COLUMNS * BLOCKS]));
    assert_refused(&product(model, "x w scales zeros", 8, 0), "needs zero points that are uint8 or floats");
}
