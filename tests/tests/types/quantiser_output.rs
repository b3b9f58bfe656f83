//! The operators that ONNX Runtime's quantisers write, against their float forms or known results.

use olc::{ElementType, Tensor};
use olc_tests::{Onnx, assert_close, random, run_everywhere};

use crate::{assert_refused, scalar, tensor, vector};

fn bytes(shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    tensor(shape, &(0..shape.iter().product()).map(|_: usize| random.u8(..)).collect::<Vec<_>>())
}

/// Asserts that the outputs `y` and `expected` are close.
#[track_caller]
fn assert_agree(model: Onnx, inputs: &[Tensor], tolerance: f64) {
    let outputs = run_everywhere(&model.output("y").output("expected").load(), inputs, tolerance);
    assert_close(&outputs[0], &outputs[1], tolerance, "y");
}

#[test]
fn a_quantised_lstm_is_near_the_float_one() {
    let scales: Vec<f32> = (0..2 * 32).map(|unit| 0.001 + 0.001 * (unit % 3) as f32).collect();
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "time 2 6")
        .constant("w", &bytes(&[2, 6, 32], 1))
        .constant("w_scales", &tensor(&[2, 32], &scales))
        .constant("w_zeros", &bytes(&[2, 32], 2))
        .constant("r", &bytes(&[2, 8, 32], 3))
        .constant("r_scales", &vector(&[0.002_f32, 0.004]))
        .constant("r_zeros", &vector(&[120_u8, 140]))
        .constant("bias", &random(&[2, 64], 4))
        .constant("lengths", &vector(&[5, 3]))
        .node(
            "com.microsoft.DynamicQuantizeLSTM",
            "x w r bias lengths - - - w_scales w_zeros r_scales r_zeros",
            "y",
        )
        .attribute("direction", "bidirectional")
        .attribute("hidden_size", 8)
        .ints("middle", &[1])
        .node("Unsqueeze", "w_scales middle", "block_scales")
        .node("Unsqueeze", "w_zeros middle", "block_zeros")
        .node("DequantizeLinear", "w block_scales block_zeros", "real_w")
        .attribute("block_size", 6)
        .node("DequantizeLinear", "r r_scales r_zeros", "real_r")
        .attribute("axis", 0)
        .node("Transpose", "real_w", "turned_w")
        .attribute("perm", [0, 2, 1])
        .node("Transpose", "real_r", "turned_r")
        .attribute("perm", [0, 2, 1])
        .node("LSTM", "x turned_w turned_r bias lengths", "expected")
        .attribute("direction", "bidirectional")
        .attribute("hidden_size", 8);
    assert_agree(model, &[random(&[5, 2, 6], 5)], 3e-3);
}

#[test]
fn quantised_attention_is_attention_of_the_real_numbers() {
    let scales: Vec<f32> = (0..48).map(|column| 0.002 + 0.0001 * column as f32).collect();
    let model = Onnx::new(21)
        .input("x", ElementType::U8, "2 length 16")
        .constant("x_scale", &scalar(0.01_f32))
        .constant("x_zero", &scalar(120_u8))
        .constant("w", &bytes(&[16, 48], 1))
        .constant("w_scales", &vector(&scales))
        .constant("w_zeros", &bytes(&[48], 2))
        .constant("bias", &random(&[48], 3))
        .constant("ends", &vector(&[8, 6]))
        .constant("past", &random(&[2, 2, 2, 3, 8], 4))
        .node("com.microsoft.QAttention", "x w bias x_scale w_scales ends x_zero w_zeros past", "y")
        .attribute("num_heads", 2)
        .attribute("unidirectional", 1)
        .node("DequantizeLinear", "x x_scale x_zero", "real_x")
        .node("DequantizeLinear", "w w_scales w_zeros", "real_w")
        .node("com.microsoft.Attention", "real_x real_w bias ends past", "expected")
        .attribute("num_heads", 2)
        .attribute("unidirectional", 1);
    assert_agree(model, &[bytes(&[2, 5, 16], 5)], 1e-4);
}

#[test]
fn each_quantised_embedding_has_parameters_of_its_own() {
    let shapes =
        [("word", &[9, 8][..]), ("place", &[4, 8]), ("part", &[2, 8]), ("gain", &[8]), ("shift", &[8])];
    let mut model =
        Onnx::new(21).input("ids", ElementType::I32, "1 3").constant("parts", &tensor(&[1, 3], &[0, 1, 1]));
    for ((name, shape), number) in shapes.into_iter().zip(1_u8..) {
        model = model
            .constant(name, &bytes(shape, number.into()))
            .constant(&format!("{name}_scale"), &scalar(0.01 * f32::from(number)))
            .constant(&format!("{name}_zero"), &scalar(40 * number))
            .node("DequantizeLinear", &format!("{name} {name}_scale {name}_zero"), &format!("{name}_real"));
    }
    let all = |suffix: &str| shapes.map(|(name, _)| format!("{name}{suffix}")).join(" ");
    let inputs = format!("ids parts {} - {} {}", all(""), all("_scale"), all("_zero"));
    let model = model.node("com.microsoft.QEmbedLayerNormalization", &inputs, "y lengths").node(
        "com.microsoft.EmbedLayerNormalization",
        &format!("ids parts {}", all("_real")),
        "expected",
    );
    assert_agree(model, &[tensor(&[1, 3], &[8, 0, 5])], 1e-5);
}

/// `x` is the identity, so that `y` shows the weights.
fn bnb4(depth: usize, columns: usize, kind: i64, transposed: bool) -> Vec<f32> {
    let count = depth * columns;
    let code = |position: usize| (position * 7 % 16) as u8;
    let packed: Vec<u8> =
        (0..count.div_ceil(2)).map(|byte| code(2 * byte) << 4 | code(2 * byte + 1)).collect();
    let scales: Vec<f32> = (1..=count.div_ceil(16)).map(|block| block as f32).collect();
    let width = if transposed { depth } else { columns };
    let model = Onnx::new(21)
        .input("x", ElementType::F32, &format!("rows {width}"))
        .constant("w", &vector(&packed))
        .constant("scales", &vector(&scales))
        .node("com.microsoft.MatMulBnb4", "x w scales", "y")
        .attribute("K", depth as i64)
        .attribute("N", columns as i64)
        .attribute("block_size", 16)
        .attribute("quant_type", kind)
        .attribute("transB", i64::from(transposed))
        .output("y");
    let identity: Vec<f32> = (0..width * width).map(|at| f32::from(at % (width + 1) == 0)).collect();
    let y = run_everywhere(&model.load(), &[tensor(&[width, width], &identity)], 0.0).remove(0);
    y.as_slice::<f32>().unwrap().to_vec()
}

#[test]
fn four_bit_codes_pick_their_levels() {
    let fp4 = [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25_f32];
    let weight = |position: usize| {
        let code = position * 7 % 16;
        fp4[code % 8] * if code < 8 { 1.0 } else { -1.0 } * (position / 16 + 1) as f32
    };
    // Whole blocks in each column, blocks that span two columns, and bytes that do.
    for (depth, columns) in [(32, 70), (24, 19), (7, 3)] {
        let turned = (0..depth * columns).map(|at| weight(at % columns * depth + at / columns));
        assert_eq!(bnb4(depth, columns, 0, true), turned.collect::<Vec<_>>());
    }
    assert_eq!(bnb4(8, 5, 0, false), (0..40).map(weight).collect::<Vec<_>>());
    assert_eq!(bnb4(16, 1, 1, true)[..3], [-1.0, 0.0, 0.722_956_84]);
}

#[test]
fn a_pool_may_have_its_channels_last() {
    let model = Onnx::new(21)
        .input("x", ElementType::I8, "1 2 width 2")
        .node("com.microsoft.NhwcMaxPool", "x", "y")
        .attribute("kernel_shape", [2, 2])
        .attribute("strides", [2, 2])
        .attribute("ceil_mode", 1)
        .output("y");
    let x = tensor(&[1, 2, 3, 2], &[1_i8, -9, 2, -8, -3, 7, 0, -5, 4, -6, -128, 3]);
    assert_eq!(run_everywhere(&model.load(), &[x], 0.0)[0], tensor(&[1, 1, 2, 2], &[4_i8, -5, -3, 7]));
}

#[test]
fn a_file_in_one_processors_layout_is_refused_with_how_to_save_it() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "1 16 4 4")
        .node("com.microsoft.nchwc.ReorderInput", "x", "y")
        .output("y");
    assert_refused(&model, "ORT_ENABLE_EXTENDED");
}
