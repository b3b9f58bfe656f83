//! Small models whose results a C program can work out by itself.

use olc::{ElementType, Tensor};
use olc_tests::Onnx;

/// `y[r][c] = max(0, sum of x[r][k] * ((k + 2c) % 5 - 2))`, which is exact for small whole numbers.
pub fn dense(width: usize) -> Onnx {
    let weights: Vec<_> =
        (0..width * width).map(|at| ((at / width + 2 * (at % width)) % 5) as f32 - 2.0).collect();
    Onnx::new(17)
        .input("x", ElementType::F32, &format!("rows {width}"))
        .constant("weights", &Tensor::new(&[width, width], &weights).unwrap())
        .node("MatMul", "x weights", "product")
        .node("Relu", "product", "y")
        .output("y")
}

/// `picked = table[places]`, and `found`, the positions in `picked` that are not zero.
pub fn lookup() -> Onnx {
    Onnx::new(17)
        .input("table", ElementType::I32, "5")
        .input("places", ElementType::I64, "count")
        .node("Gather", "table places", "picked")
        .node("NonZero", "picked", "found")
        .output("picked")
        .output("found")
}

/// `sum = left + right`.
pub fn add() -> Onnx {
    Onnx::new(17)
        .input("left", ElementType::F32, "rows 2")
        .input("right", ElementType::F32, "rows 2")
        .node("Add", "left right", "sum")
        .output("sum")
}

pub fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}
