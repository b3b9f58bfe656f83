//! Quantised operators, on numbers whose results are exact.

use olc::{ElementType, Tensor};
use olc_tests::{Onnx, run_everywhere};

use crate::{assert_refused, scalar, tensor, vector};

fn run(model: Onnx, x: Tensor) -> Tensor {
    run_everywhere(&model.output("y").load(), &[x], 0.0).remove(0)
}

#[test]
fn ties_go_to_even_before_the_zero_point_is_added() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "n")
        .constant("scale", &scalar(0.5_f32))
        .constant("zero", &scalar(3_i8))
        .node("QuantizeLinear", "x scale zero", "y");
    assert_eq!(run(model, vector(&[0.25_f32, 0.75, -0.75, 3e9, -3e9])), vector(&[3_i8, 5, 1, 127, -128]));
}

#[test]
fn the_last_block_may_be_short() {
    let model = |scales: &[f32]| {
        Onnx::new(21)
            .input("x", ElementType::U8, "1 5")
            .constant("scale", &tensor(&[1, scales.len()], scales))
            .node("DequantizeLinear", "x scale", "y")
            .attribute("block_size", 2)
    };
    let y = run(model(&[1.0, 10.0, 100.0]), tensor(&[1, 5], &[1_u8, 2, 3, 4, 5]));
    assert_eq!(y, tensor(&[1, 5], &[1.0_f32, 2.0, 30.0, 40.0, 500.0]));
    assert_refused(&model(&[1.0, 10.0]).output("y"), "cannot broadcast [1, 2] to [1, 3]");
}

#[test]
fn a_product_has_a_zero_point_for_each_row_and_column() {
    let model = Onnx::new(21)
        .input("x", ElementType::U8, "2 2")
        .constant("w", &tensor(&[2, 2], &[127_i8, 1, 127, 2]))
        .constant("rows", &vector(&[0_u8, 10]))
        .constant("columns", &vector(&[0_i8, -1]))
        .node("MatMulInteger", "x w rows columns", "y");
    assert_eq!(run(model, tensor(&[2, 2], &[255_u8, 255, 11, 8])), tensor(&[2, 2], &[64770, 1275, -127, -4]));
}

#[test]
fn a_convolution_pads_with_the_zero_point() {
    let model = Onnx::new(21)
        .input("x", ElementType::U8, "1 1 2")
        .constant("w", &tensor(&[1, 1, 3], &[1_i8, 2, 3]))
        .constant("one", &scalar(1.0_f32))
        .constant("two", &scalar(2.0_f32))
        .constant("zero", &scalar(100_u8))
        .constant("centre", &scalar(0_i8))
        .constant("bias", &vector(&[4]))
        .node("QLinearConv", "x one zero w one centre two zero bias", "y")
        .attribute("pads", [1, 1]);
    assert_eq!(run(model, tensor(&[1, 1, 2], &[102_u8, 104])), tensor(&[1, 1, 2], &[110_u8, 107]));
}

#[test]
fn four_bit_weights_start_in_the_low_half_of_a_byte() {
    let weights = |model: Onnx| {
        model
            .constant("w", &tensor(&[1, 16], &[[0x9A_u8; 8], [0x31; 8]].concat()))
            .constant("scales", &tensor(&[1, 2], &[1.0_f32, 0.5]))
            .constant("zeros", &tensor(&[1, 1], &[0x28_u8]))
    };
    let row: Vec<f32> = [[2.0, 1.0].repeat(8), [-0.5, 0.5].repeat(8)].concat();
    let gather = weights(Onnx::new(21).input("x", ElementType::I64, "2"))
        .node("com.microsoft.GatherBlockQuantized", "w x scales zeros", "y")
        .attribute("block_size", 16);
    assert_eq!(run(gather, vector(&[-1_i64, 1])), tensor(&[2, 32], &[row.clone(), vec![0.0; 32]].concat()));

    let product = weights(Onnx::new(21).input("x", ElementType::F32, "1 32"))
        .node("com.microsoft.MatMulNBits", "x w scales zeros", "y")
        .attribute("K", 32)
        .attribute("N", 1)
        .attribute("block_size", 16);
    assert_eq!(run(product, tensor(&[1, 32], &row)), tensor(&[1, 1], &[44.0_f32]));
}

#[test]
fn a_gguf_block_holds_its_low_halves_first() {
    let model = |format| {
        Onnx::new(29)
            .input("x", ElementType::U8, "18")
            .node("DequantizePacked", "x", "y")
            .attribute("format", format)
            .attribute("shape", [32])
    };
    let two = [0x00, 0x40];
    let y = run(model("gguf:q4_0"), vector(&[&two[..], &[0xF1_u8; 16]].concat()));
    assert_eq!(y, vector(&[[-14.0_f32; 16], [14.0; 16]].concat()));
    assert_refused(&model("gguf:iq1_s").output("y"), "has the format \"gguf:iq1_s\", which olc lacks");
}
