//! Quantised contractions that run in integers. Scales are powers of two, so every result is exact.

use olc::{ElementType, Stage, Tensor};
use olc_ir::DType;
use olc_ir::graph::{Graph, Node};
use olc_tests::{Onnx, assert_close, for_x86, random, run_everywhere};

use crate::{scalar, tensor, vector};

fn bytes(count: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.u8(..)).collect()
}

pub fn levels(signed: bool, shape: &[usize], seed: u64) -> Tensor {
    let bytes = bytes(shape.iter().product(), seed);
    match signed {
        true => tensor(shape, &bytes.iter().map(|&byte| byte as i8).collect::<Vec<_>>()),
        false => tensor(shape, &bytes),
    }
}

pub fn byte_type(signed: bool) -> ElementType {
    if signed { ElementType::I8 } else { ElementType::U8 }
}

/// The types of what the layers of a model pass on. Its code must use the dot product of bytes.
fn fusion(model: &Onnx) -> Vec<DType> {
    let compiled = model.load().compile(&for_x86("avx512-vnni")).unwrap();
    assert!(compiled.emit(Stage::Asm).unwrap().contains("vpdpbusd"));
    let graph = Graph::parse(&compiled.emit(Stage::Graph).unwrap()).unwrap();
    graph.nodes.iter().flat_map(Node::outputs).map(|value| graph.values[value].dtype).collect()
}

#[test]
fn a_product_takes_any_signs_and_depth() {
    for (left, right, depth) in [(false, true, 64), (true, true, 7), (false, false, 33), (true, false, 8)] {
        let model = Onnx::new(21)
            .input("x", byte_type(left), &format!("rows {depth}"))
            .input("x_zero", byte_type(left), "")
            .input("v", byte_type(right), &format!("{depth} 3"))
            .constant("w", &levels(right, &[depth, 37], 1))
            .constant("w_zero", &levels(right, &[37], 2))
            .node("MatMulInteger", "x w x_zero w_zero", "y")
            .node("MatMulInteger", "x v", "z")
            .output("y")
            .output("z");
        let inputs = [levels(left, &[9, depth], 3), levels(left, &[], 4), levels(right, &[depth, 3], 5)];
        run_everywhere(&model.load(), &inputs, 0.0);
    }
}

#[test]
fn a_convolution_takes_any_groups_and_padding() {
    for (signed, channels, groups, stride) in
        [(false, 3, 1, 2), (true, 8, 1, 1), (false, 12, 2, 1), (false, 18, 18, 2)]
    {
        let model = Onnx::new(21)
            .input("x", byte_type(signed), &format!("1 {channels} height 9"))
            .constant("x_zero", &levels(signed, &[], 1))
            .constant("w", &levels(!signed, &[18, channels / groups, 3, 3], 2))
            .constant("w_zero", &levels(!signed, &[18], 3))
            .node("ConvInteger", "x w x_zero w_zero", "y")
            .attribute("pads", [1, 2, 0, 1])
            .attribute("strides", [stride, stride])
            .attribute("group", groups as i64)
            .output("y");
        run_everywhere(&model.load(), &[levels(signed, &[1, channels, 6, 9], 4)], 0.0);
    }
}

#[test]
fn the_largest_products_do_not_saturate() {
    // Weights within ±64 take a shorter sequence on processors without a dot product of bytes.
    for weight in [64_i8, -64, 65, -65, 127, -128] {
        for depth in [4, 64] {
            // One column differs, since a tensor of equal elements is compiled as a number.
            let row: Vec<i8> = (0..40).map(|column| if column == 0 { 1 } else { weight }).collect();
            let sums: Vec<i32> = row.iter().map(|&weight| 255 * i32::from(weight) * depth as i32).collect();
            let model = Onnx::new(21)
                .input("x", ElementType::U8, &format!("7 {depth}"))
                .constant("w", &tensor(&[depth, 40], &row.repeat(depth)))
                .node("MatMulInteger", "x w", "y")
                .output("y");
            let y = run_everywhere(&model.load(), &[tensor(&[7, depth], &vec![255_u8; 7 * depth])], 0.0);
            assert_eq!(y[0].as_slice::<i32>().unwrap(), sums.repeat(7));
            fusion(&model);
        }
    }
}

#[test]
fn blocks_with_scales_of_their_own_are_summed_in_integers() {
    let scales = |shape: &[usize]| {
        let powers = (0..shape.iter().product()).map(|cell: usize| 0.5_f32.powi(cell as i32 % 3));
        tensor(shape, &powers.collect::<Vec<_>>())
    };
    for (operator, x, weights, cells, axis) in [
        ("MatMul", &[5, 48][..], &[48, 35][..], &[3, 35][..], 0),
        ("Conv", &[1, 32, 4, 5], &[20, 32, 3, 3], &[20, 2, 1, 1], 1),
    ] {
        let shape: Vec<String> = x.iter().map(usize::to_string).collect();
        let model = Onnx::new(21)
            .input("x", ElementType::U8, &shape.join(" "))
            .constant("step", &scalar(0.25_f32))
            .constant("zero", &scalar(120_u8))
            .constant("levels", &levels(true, weights, 1))
            .constant("scales", &scales(cells))
            .constant("zeros", &levels(true, cells, 2))
            .node("DequantizeLinear", "levels scales zeros", "w")
            .attribute("axis", axis)
            .attribute("block_size", 16)
            .node("DequantizeLinear", "x step zero", "real")
            .node(operator, "real w", "y");
        let model = if operator == "Conv" { model.attribute("pads", [1; 4]) } else { model }.output("y");
        run_everywhere(&model.load(), &[levels(false, x, 3)], 1e-6);
        fusion(&model);
    }
}

#[test]
fn a_scale_for_each_row_is_not_read_in_the_padding() {
    let model = Onnx::new(21)
        .input("x", ElementType::U8, "1 16 2 1")
        .input("steps", ElementType::F32, "2")
        .constant("levels", &tensor(&[8, 16, 1, 1], &[1_i8, 2].repeat(64)))
        .constant("unit", &scalar(1.0_f32))
        .node("DequantizeLinear", "levels unit", "w")
        .node("DequantizeLinear", "x steps", "real")
        .attribute("axis", 2)
        .node("Conv", "real w", "y")
        .attribute("pads", [3, 0, 0, 0])
        .output("y");
    let y =
        run_everywhere(&model.load(), &[tensor(&[1, 16, 2, 1], &[1_u8; 32]), vector(&[2.0_f32, 4.0])], 0.0);
    assert_eq!(y[0].as_slice::<f32>().unwrap(), [0.0, 0.0, 0.0, 48.0, 96.0].repeat(8));
}

/// Two layers of `operator` between quantise and dequantise pairs, with a residual sum.
fn residual_block(operator: &str, input: &str, weights: &[usize], axis: i64) -> Onnx {
    let scales: Vec<f32> = (0..16).map(|channel| 0.5_f32.powi(7 + channel % 2)).collect();
    let layer = |model: Onnx, from: &str, to: &str| {
        let model = model.node(operator, &format!("{from} w"), to);
        if operator == "Conv" { model.attribute("pads", [1, 1, 1, 1]) } else { model }
    };
    let model = Onnx::new(21)
        .input("x", ElementType::U8, input)
        .constant("step", &scalar(0.25_f32))
        .constant("zero", &scalar(0_u8))
        .constant("middle", &scalar(120_u8))
        .constant("levels", &levels(true, weights, 1))
        .constant("scales", &vector(&scales))
        .constant("bias", &tensor(&[16, 1, 1][..weights.len() - 1], &[1.5_f32, -2.0].repeat(8)))
        .node("DequantizeLinear", "levels scales", "w")
        .attribute("axis", axis)
        .node("DequantizeLinear", "x step zero", "real");
    let model = layer(model, "real", "first")
        .node("Add", "first bias", "biased")
        .node("Relu", "biased", "positive")
        .node("QuantizeLinear", "positive step zero", "hidden")
        .node("DequantizeLinear", "hidden step zero", "again");
    layer(model, "again", "second")
        .node("QuantizeLinear", "second step middle", "branch")
        .node("DequantizeLinear", "branch step middle", "residual")
        .node("Add", "residual real", "sum")
        .node("QuantizeLinear", "sum step zero", "y")
        .output("y")
}

#[test]
fn a_residual_block_passes_only_bytes_between_its_layers() {
    let products = residual_block("MatMul", "5 16", &[16, 16], 1);
    run_everywhere(&products.load(), &[levels(false, &[5, 16], 2)], 0.0);
    assert_eq!(fusion(&products), [DType::U8; 2]);
    let convolutions = residual_block("Conv", "1 16 5 5", &[16, 16, 3, 3], 0);
    run_everywhere(&convolutions.load(), &[levels(false, &[1, 16, 5, 5], 2)], 0.0);
    // A third node gives the output its planar layout.
    assert_eq!(fusion(&convolutions), [DType::U8; 3]);
}

#[test]
fn a_pool_finds_the_greatest_byte() {
    let model = Onnx::new(21)
        .input("x", ElementType::I8, "1 3 7 7")
        .constant("step", &scalar(0.3_f32))
        .constant("zero", &scalar(-5_i8))
        .node("DequantizeLinear", "x step zero", "real")
        .node("MaxPool", "real", "pooled")
        .attribute("kernel_shape", [3, 3])
        .attribute("pads", [1, 1, 1, 1])
        .node("QuantizeLinear", "pooled step zero", "y")
        .output("y");
    run_everywhere(&model.load(), &[levels(true, &[1, 3, 7, 7], 1)], 0.0);
}

/// The `position`th number of `bits` bits.
fn field(bytes: &[u8], position: usize, bits: usize) -> f32 {
    f32::from(bytes[position * bits / 8] >> (position * bits % 8) & (u8::MAX >> (8 - bits)))
}

#[test]
fn blocked_weights_give_the_product_that_they_stand_for() {
    let cases = [(4, 32, 96, false, 4), (4, 16, 40, true, 4), (8, 256, 300, true, 4), (2, 32, 64, false, 4)];
    let widened = [(4, 32, 70, true, 0), (8, 16, 32, false, 1)];
    for (bits, size, depth, has_zeros, level) in cases.into_iter().chain(widened) {
        let rows = 7;
        let columns = 35;
        let blocks = usize::div_ceil(depth, size);
        let zero_bytes = (blocks * bits).div_ceil(8);
        let weights = bytes(columns * blocks * size * bits / 8, 1);
        let zeros = bytes(columns * zero_bytes, 2);
        let scales: Vec<f32> = (0..columns * blocks).map(|cell| 0.5_f32.powi(cell as i32 % 3)).collect();
        // Each block holds whole numbers up to 127, so rounding to bytes loses nothing.
        let whole =
            |(n, byte): (usize, u8)| if n % depth % size == 0 { 127.0 } else { f32::from(byte % 64) - 40.0 };
        let x: Vec<f32> = bytes(rows * depth, 3).into_iter().enumerate().map(whole).collect();
        let weight = |k: usize, n: usize| {
            let given = field(&zeros[n * zero_bytes..], k / size, bits);
            let zero = if has_zeros { given } else { (1 << (bits - 1)) as f32 };
            (field(&weights, n * blocks * size + k, bits) - zero) * scales[n * blocks + k / size]
        };
        let product =
            |at: usize| (0..depth).map(|k| x[at / columns * depth + k] * weight(k, at % columns)).sum();
        let expected: Vec<f32> = (0..rows * columns).map(product).collect();
        let model = Onnx::new(21)
            .opset("com.microsoft", 1)
            .input("x", ElementType::F32, &format!("rows {depth}"))
            .constant("w", &tensor(&[columns, blocks, size * bits / 8], &weights))
            .constant("scales", &vector(&scales))
            .constant("zeros", &vector(&zeros))
            .node(
                "com.microsoft.MatMulNBits",
                if has_zeros { "x w scales zeros" } else { "x w scales" },
                "y",
            );
        let attributes =
            [("K", depth), ("N", columns), ("bits", bits), ("block_size", size), ("accuracy_level", level)];
        let model =
            attributes.into_iter().fold(model, |model, (name, value)| model.attribute(name, value as i64));
        let y = run_everywhere(&model.output("y").load(), &[tensor(&[rows, depth], &x)], 1e-5);
        assert_close(&y[0], &tensor(&[rows, columns], &expected), 1e-5, &format!("{attributes:?}"));
    }
}

#[test]
fn a_table_that_is_looked_up_and_multiplied_is_stored_once() {
    let words = 4100;
    let depth = 128;
    let model = Onnx::new(21)
        .opset("com.microsoft", 1)
        .input("ids", ElementType::I64, "n")
        .constant("table", &levels(false, &[words, depth / 32, 16], 1))
        .constant("scales", &random(&[words, depth / 32], 2))
        .ints("rows", &[words as i64, -1])
        .node("Reshape", "table rows", "flat")
        .node("com.microsoft.GatherBlockQuantized", "flat ids scales", "x")
        .attribute("block_size", 32)
        .node("com.microsoft.MatMulNBits", "x table scales", "y")
        .attribute("K", depth as i64)
        .attribute("N", words as i64)
        .attribute("block_size", 32)
        .output("x")
        .output("y")
        .load();
    run_everywhere(&model, &[vector(&[0_i64, 4099, 77])], 1e-3);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tied.o");
    model.compile(&for_x86("avx2")).unwrap().write(&path).unwrap();
    assert!(std::fs::metadata(path).unwrap().len() < (words * depth) as u64);
}

#[test]
fn a_product_reads_its_bytes_through_a_view_along_the_sum() {
    const ROWS: usize = 5;
    const COLUMNS: usize = 19;
    for (heads, width, backwards) in
        [(2, 16, false), (4, 8, false), (3, 5, false), (1, 7, true), (2, 9, true)]
    {
        let depth = heads * width;
        let x = bytes(ROWS * depth, 1);
        let w = bytes(depth * COLUMNS, 2);
        let model = Onnx::new(21)
            .input("x", ElementType::U8, &format!("{heads} {ROWS} {width}"))
            .constant("w", &tensor(&[depth, COLUMNS], &w))
            .ints("shape", &[ROWS as i64, depth as i64])
            .ints("start", &[if backwards { -1 } else { 0 }])
            .ints("end", &[if backwards { i64::MIN } else { i64::MAX }])
            .ints("axis", &[1])
            .ints("step", &[if backwards { -1 } else { 1 }])
            .node("Transpose", "x", "rows")
            .attribute("perm", [1, 0, 2])
            .node("Reshape", "rows shape", "joined")
            .node("Slice", "joined start end axis step", "viewed")
            .node("MatMulInteger", "viewed w", "y")
            .output("y");
        let y = run_everywhere(&model.load(), &[tensor(&[heads, ROWS, width], &x)], 0.0);
        let first_row = |k: usize| {
            let k = if backwards { depth - 1 - k } else { k };
            i32::from(x[k / width * ROWS * width + k % width])
        };
        let expected: i32 = (0..depth).map(|k| first_row(k) * i32::from(w[k * COLUMNS])).sum();
        assert_eq!(y[0].as_slice::<i32>().unwrap()[0], expected);
    }
}
