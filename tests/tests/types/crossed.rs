//! Products of bytes on processors that cannot sum them in one instruction. Every result must be exact.

use olc::{ElementType, Stage, Tensor};
use olc_tests::{Onnx, for_x86, run_everywhere};

use crate::integer::{byte_type, levels};
use crate::tensor;

/// How the products of a model are written for `cpus`.
#[derive(Debug, PartialEq)]
enum Form {
    Bytes,
    /// Crossed, with the operands in different bytes.
    Apart,
    /// Crossed, with the operands added.
    Added,
    /// Winograd's, with so many matrices.
    Winograd(usize),
}

fn form(model: &Onnx, cpus: &str) -> Form {
    let compiled = model.load().compile(&for_x86(cpus)).unwrap();
    let graph = compiled.emit(Stage::Graph).unwrap();
    let matrices =
        graph.lines().filter(|line| line.contains("= add(") && line.contains("911095374_i32")).count() / 2;
    match () {
        _ if matrices > 0 => Form::Winograd(matrices),
        _ if graph.contains("](or(") => Form::Apart,
        _ if graph.contains("dot_i16_pairs") => Form::Added,
        _ => Form::Bytes,
    }
}

fn product(rows: &str, weights: &Tensor) -> Onnx {
    Onnx::new(21)
        .input("x", ElementType::U8, &format!("{rows} {}", weights.shape()[0]))
        .constant("w", weights)
        .node("MatMulInteger", "x w", "y")
        .output("y")
}

fn convolution(image: &str, weights: &Tensor) -> Onnx {
    Onnx::new(21)
        .input("x", ElementType::U8, image)
        .constant("w", weights)
        .node("ConvInteger", "x w", "y")
        .attribute("pads", [1; 4])
        .output("y")
}

#[test]
fn a_product_takes_any_signs_zero_points_and_sizes() {
    // The last has weights that stay bytes, and are widened into a panel or, for a few rows, in registers.
    for (left, right, depth, columns) in
        [(false, true, 64, 37), (true, false, 37, 16), (false, true, 520, 270)]
    {
        let model = Onnx::new(21)
            .input("x", byte_type(left), &format!("rows {depth}"))
            .input("x_zero", byte_type(left), "")
            .constant("w", &levels(right, &[depth, columns], 1))
            .constant("w_zero", &levels(right, &[columns], 2))
            .node("MatMulInteger", "x w x_zero w_zero", "y")
            .output("y");
        assert_eq!(form(&model, "avx2"), Form::Apart);
        for rows in [0, 1, 23] {
            run_everywhere(&model.load(), &[levels(left, &[rows, depth], 3), levels(left, &[], 4)], 0.0);
        }
    }
}

#[test]
fn a_convolution_takes_any_strides_dilations_and_padding() {
    for (signed, channels, taps, stride, dilation) in [
        (false, 3, 7, 2, 1),
        (true, 16, 3, 2, 1),
        (false, 20, 3, 1, 2),
        (false, 8, 3, 2, 3),
        (false, 32, 1, 2, 1),
    ] {
        let model = Onnx::new(21)
            .input("x", byte_type(signed), &format!("2 {channels} height 9"))
            .constant("w", &levels(true, &[18, channels, taps, taps], 2))
            .node("ConvInteger", "x w", "y")
            .attribute("pads", [1, 2, 0, 1])
            .attribute("strides", [stride, stride])
            .attribute("dilations", [dilation, dilation])
            .output("y");
        assert_eq!(form(&model, "avx2"), Form::Apart);
        run_everywhere(&model.load(), &[levels(signed, &[2, channels, 8, 9], 4)], 0.0);
    }
}

#[test]
fn the_largest_sums_choose_a_form_that_holds_them() {
    // 255 times 128 times 257 is the last such sum below 2^23.
    for (weight, depth, expected) in [
        (-128_i8, 257, Form::Apart),
        (-128, 258, Form::Added),
        (127, 259, Form::Apart),
        (127, 260, Form::Added),
        (-128, 4100, Form::Added),
    ] {
        // One column differs, since a tensor of equal elements is compiled as a number.
        let row: Vec<i8> = (0..40).map(|column| if column == 0 { 1 } else { weight }).collect();
        let model = product("9", &tensor(&[depth, 40], &row.repeat(depth)));
        assert_eq!(form(&model, "avx2"), expected, "{depth} times {weight}");
        let y = run_everywhere(&model.load(), &[tensor(&[9, depth], &vec![255_u8; 9 * depth])], 0.0);
        let sums: Vec<i32> = row.iter().map(|&weight| 255 * i32::from(weight) * depth as i32).collect();
        assert_eq!(y[0].as_slice::<i32>().unwrap(), sums.repeat(9));
    }
}

#[test]
fn winograd_is_exact_for_any_size_of_image() {
    let weights = levels(true, &[35, 36, 3, 3], 1);
    let open = convolution("batch 36 height width", &weights);
    assert_eq!(form(&open, "avx2"), Form::Winograd(36));
    for shape in [[1, 36, 1, 1], [2, 36, 9, 6]] {
        run_everywhere(&open.load(), &[levels(false, &shape, 2)], 0.0);
    }
    let small = convolution("4 36 2 6", &weights);
    assert_eq!(form(&small, "avx2"), Form::Winograd(16));
    run_everywhere(&small.load(), &[levels(false, &[4, 36, 2, 6], 3)], 0.0);
}

#[test]
fn winograd_is_exact_at_a_stride_of_two() {
    let model = Onnx::new(21)
        .input("x", ElementType::U8, "1 128 height width")
        .constant("w", &levels(true, &[128, 128, 3, 3], 1))
        .node("ConvInteger", "x w", "y")
        .attribute("pads", [1, 0, 1, 1])
        .attribute("strides", [2, 2])
        .output("y");
    assert_eq!(form(&model, "avx2"), Form::Winograd(25));
    for shape in [[1, 128, 1, 2], [1, 128, 6, 9]] {
        run_everywhere(&model.load(), &[levels(false, &shape, 2)], 0.0);
    }
}

/// Stripes of the least and the greatest bytes take the transforms to the ends of their ranges.
#[test]
fn winograd_is_exact_for_the_most_extreme_bytes() {
    // With more channels, the sum of equal weights outgrows what 4 by 4 tiles can recover.
    for (channels, expected) in [(112, Form::Winograd(36)), (116, Form::Winograd(24))] {
        let weight = |filter: usize, tap: usize| {
            let stripes = filter >> (tap / 3) ^ filter >> (3 + tap % 3);
            if stripes & 1 == 0 { i8::MIN } else { i8::MAX }
        };
        let weights: Vec<i8> = (0..16 * channels * 9).map(|n| weight(n / (channels * 9), n % 9)).collect();
        let model = convolution(&format!("1 {channels} 12 12"), &tensor(&[16, channels, 3, 3], &weights));
        assert_eq!(form(&model, "avx2"), expected);
        for (stripes, flip) in [(0b0000, 1), (0b0011, 0), (0b0011, 1), (0b0101, 0), (0b0110, 1)] {
            let pixel = |n: usize| ((stripes >> (n / 12 % 4) ^ stripes >> (n % 4) ^ flip) & 1) * u8::MAX;
            let image: Vec<u8> = (0..channels * 144).map(pixel).collect();
            run_everywhere(&model.load(), &[tensor(&[1, channels, 12, 12], &image)], 0.0);
        }
    }
}

#[test]
fn bytes_stay_for_few_rows_for_small_weights_and_beside_vnni() {
    let weights = levels(true, &[64, 32], 1);
    assert_eq!(form(&product("64", &weights), "avx2,sse4.2"), Form::Apart);
    assert_eq!(form(&product("64", &weights), "avx2,avx512-vnni"), Form::Bytes);
    assert_eq!(form(&product("2", &weights), "avx2"), Form::Bytes);
    let halved: Vec<i8> = weights.as_slice::<i8>().unwrap().iter().map(|weight| weight / 2).collect();
    assert_eq!(form(&product("64", &tensor(&[64, 32], &halved)), "avx2"), Form::Bytes);
}
