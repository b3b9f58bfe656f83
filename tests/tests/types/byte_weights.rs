//! Products of float rows with weights that stay narrow. Every number is a small integer or a power of two,
//! so every result is exact.

use olc::{CompileOptions, ElementType, Stage, Tensor};
use olc_tests::{Onnx, cpus};

use crate::{scalar, tensor};

/// The weights are just too large to be widened when compiling.
const DEPTH: usize = 136;
const COLUMNS: usize = 490;

fn levels(count: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.u8(..)).collect()
}

fn scales(count: usize) -> Vec<f32> {
    (0..count).map(|cell| 0.5_f32.powi(cell as i32 % 3)).collect()
}

fn rows() -> Onnx {
    Onnx::new(21).input("x", ElementType::F32, &format!("rows {DEPTH}"))
}

fn product(x: &[f32], weight: impl Fn(usize, usize) -> f32) -> Tensor {
    let sum = |row: &[f32], column| row.iter().enumerate().map(|(k, x)| x * weight(k, column)).sum();
    let sums = x.chunks(DEPTH).flat_map(|row| (0..COLUMNS).map(move |column| sum(row, column)));
    tensor(&[x.len() / DEPTH, COLUMNS], &sums.collect::<Vec<f32>>())
}

/// Checks that `y` is `x` times the matrix of `weight`s, for few rows and for many, in a single kernel.
#[track_caller]
fn check(model: Onnx, weight: impl Fn(usize, usize) -> f32) {
    let model = model.output("y").load();
    let cases = [1, 7, 31].map(|count| {
        let x: Vec<f32> =
            levels(count * DEPTH, 9).into_iter().map(|level| f32::from(level % 9) - 4.0).collect();
        (tensor(&[count, DEPTH], &x), product(&x, &weight))
    });
    for cpu in cpus() {
        let compiled = model.compile(&CompileOptions::new().cpu(cpu)).unwrap();
        let plan = compiled.emit(Stage::Plan).unwrap();
        assert_eq!(plan.matches("kernel ").count(), 1, "{plan}");
        let mut session = compiled.session(&Default::default()).unwrap();
        for (x, y) in &cases {
            assert!(session.run(std::slice::from_ref(x)).unwrap()[0] == *y, "{:?} on {cpu}", x.shape());
        }
    }
}

#[test]
fn a_transposed_table_has_one_scale() {
    let table = levels(COLUMNS * DEPTH, 1);
    let model = rows()
        .constant("table", &tensor(&[COLUMNS, DEPTH], &table))
        .constant("scale", &scalar(0.25_f32))
        .constant("zero", &scalar(121_u8))
        .node("Transpose", "table", "levels")
        .node("DequantizeLinear", "levels scale zero", "w")
        .node("MatMul", "x w", "y");
    check(model, |k, column| (f32::from(table[column * DEPTH + k]) - 121.0) * 0.25);
}

#[test]
fn parameters_may_lie_along_either_axis() {
    let signed = |count, seed| levels(count, seed).into_iter().map(u8::cast_signed).collect::<Vec<_>>();
    for (axis, count) in [DEPTH, COLUMNS].into_iter().enumerate() {
        let matrix = signed(DEPTH * COLUMNS, 1);
        let zeros = signed(count, 2);
        let scales = scales(count);
        let model = rows()
            .constant("levels", &tensor(&[DEPTH, COLUMNS], &matrix))
            .constant("scales", &tensor(&[count], &scales))
            .constant("zeros", &tensor(&[count], &zeros))
            .node("DequantizeLinear", "levels scales zeros", "w")
            .attribute("axis", axis as i64)
            .node("MatMul", "x w", "y");
        check(model, |k, column| {
            let cell = [k, column][axis];
            (f32::from(matrix[k * COLUMNS + column]) - f32::from(zeros[cell])) * scales[cell]
        });
    }
}

#[test]
fn a_cast_and_its_arithmetic_are_widened_together() {
    let table = levels(COLUMNS * DEPTH, 1);
    let scales = scales(COLUMNS);
    let model = rows()
        .constant("table", &tensor(&[COLUMNS, DEPTH], &table))
        .constant("scales", &tensor(&[COLUMNS, 1], &scales))
        .constant("zero", &scalar(127.5_f32))
        .node("Cast", "table", "levels")
        .attribute("to", 1)
        .node("Sub", "levels zero", "steps")
        .node("Div", "steps scales", "w")
        .node("Gemm", "x w", "y")
        .attribute("transB", 1);
    check(model, |k, column| (f32::from(table[column * DEPTH + k]) - 127.5) / scales[column]);
}

#[test]
fn weights_that_are_rounded_to_sixteen_bits_stay_so() {
    let matrix = levels(DEPTH * COLUMNS, 1);
    let model = rows()
        .constant("matrix", &tensor(&[DEPTH, COLUMNS], &matrix))
        .constant("offset", &scalar(256.0_f32))
        .node("Cast", "matrix", "levels")
        .attribute("to", 1)
        .node("Add", "levels offset", "exact")
        .node("Cast", "exact", "rounded")
        .attribute("to", 16)
        .node("CastLike", "rounded x", "w")
        .node("MatMul", "x w", "y");
    // From 256 to 512, bf16 has only the even numbers.
    check(model, |k, column| (f32::from(matrix[k * COLUMNS + column]) / 2.0).round_ties_even() * 2.0 + 256.0);
}

#[test]
fn a_table_that_is_also_looked_up_is_stored_once() {
    const WORDS: usize = 2000;
    let model = Onnx::new(21)
        .input("ids", ElementType::I64, "count")
        .constant("table", &tensor(&[WORDS, DEPTH], &levels(WORDS * DEPTH, 1)))
        .constant("scales", &tensor(&[WORDS, 1], &scales(WORDS)))
        .node("Cast", "table", "levels")
        .attribute("to", 1)
        .node("Mul", "levels scales", "w")
        .node("Gather", "w ids", "x")
        .node("Gemm", "x w", "y")
        .attribute("transB", 1)
        .output("y")
        .load();
    olc_tests::run_everywhere(&model, &[tensor(&[2], &[1999_i64, 70])], 0.0);
    let plan = olc_tests::plan_of(&model, &CompileOptions::new());
    let tables = plan.memory.weight_offsets.keys().filter(|&&buffer| plan.buffers[buffer].dtype.bytes() == 1);
    assert_eq!(tables.count(), 1, "{plan}");
}

#[test]
fn a_padded_convolution_shares_its_widened_panels() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "1 110 length")
        .constant("levels", &tensor(&[200, 110, 3], &levels(200 * 330, 1)))
        .constant("scales", &tensor(&[200], &scales(200)))
        .constant("zeros", &tensor(&[200], &levels(200, 2)))
        .node("DequantizeLinear", "levels scales zeros", "w")
        .attribute("axis", 0)
        .node("Conv", "x w", "y")
        .attribute("pads", [1, 1])
        .output("y")
        .load();
    let x: Vec<f32> = levels(110 * 20, 3).into_iter().map(|level| f32::from(level % 5)).collect();
    olc_tests::run_everywhere(&model, &[tensor(&[1, 110, 20], &x)], 0.0);
    let plan = olc_tests::plan_of(&model, &CompileOptions::new());
    assert!(
        plan.kernels().into_iter().flat_map(|kernel| kernel.nests()).any(|nest| nest.widened().is_some()),
        "{plan}"
    );
}
