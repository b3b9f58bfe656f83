//! Operators, each with its arguments as constants and as inputs, and its sizes fixed and open.

use olc_tests::Attribute;

use super::*;

/// A model of one node. Inputs from `fed` on are constants, and the first has open sizes if `open`.
fn single(
    operator: &str,
    attributes: Attributes,
    inputs: &[Tensor],
    outputs: usize,
    fed: usize,
    open: bool,
) -> Onnx {
    let names = |prefix: &str, count| (0..count).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>();
    let ins = names("x", inputs.len());
    let outs = names("y", outputs);
    let mut model = Onnx::new(29).node(operator, &ins.join(" "), &outs.join(" "));
    model = attributes().into_iter().fold(model, |model, (name, value)| model.attribute(name, value));
    for (n, (name, input)) in ins.iter().zip(inputs).enumerate() {
        let size = |(axis, size)| if open && n == 0 { format!("n{axis}") } else { format!("{size}") };
        let shape = input.shape().iter().enumerate().map(size).collect::<Vec<_>>().join(" ");
        model = if n < fed { model.input(name, input.dtype(), &shape) } else { model.constant(name, input) };
    }
    outs.iter().fold(model, |model, name| model.output(name))
}

type Attributes = fn() -> Vec<(&'static str, Attribute)>;

macro_rules! with {
    ($($name:ident = $value:expr),*) => { || vec![$((stringify!($name), Attribute::from($value))),*] };
}

#[track_caller]
fn check(operator: &str, attributes: Attributes, inputs: &[Tensor], expected: &[Tensor]) {
    for (fed, open) in [(0, false), (1, false), (1, true), (inputs.len(), false), (inputs.len(), true)] {
        let outputs = run(&single(operator, attributes, inputs, expected.len(), fed, open), &inputs[..fed]);
        for (got, expected) in outputs.iter().zip(expected) {
            olc_tests::assert_close(got, expected, 1e-6, &format!("{operator} with {fed} fed, open {open}"));
        }
    }
}

/// Checks that bad inputs are refused as constants, and fail the run otherwise.
#[track_caller]
fn check_fails(operator: &str, attributes: Attributes, inputs: &[Tensor], fact: &str) {
    let message = failure(&single(operator, attributes, inputs, 1, inputs.len(), true), inputs);
    assert!(message.contains(fact) && message.contains(&format!("node \"y0\" ({operator})")), "{message}");
    let message = refusal(&single(operator, attributes, inputs, 1, 1, false));
    assert!(message.contains(&format!("node \"y0\" ({operator})")), "{message}");
}

#[test]
fn slice_clamps_and_runs_backwards() {
    let slice = |[start, end, step]: [i64; 3], expected: &[i64]| {
        check(
            "Slice",
            with!(),
            &[iota(&[6]), ints(&[start]), ints(&[end]), ints(&[-1]), ints(&[step])],
            &[ints(expected)],
        );
    };
    slice([-4, i64::MAX, 2], &[2, 4]);
    slice([i64::MAX, i64::MIN, -2], &[5, 3, 1]);
    slice([11, 3, -1], &[5, 4]);
    slice([1, 1_000_000_000, i64::MAX], &[1]);
    slice([9, 20, 1], &[]);
    check_fails("Slice", with!(), &[iota(&[6]), ints(&[0]), ints(&[3]), ints(&[0]), ints(&[0])], "step of 0");
}

#[test]
fn pad_crops_before_it_pads() {
    let inputs = [iota(&[4]), ints(&[-1, 5])];
    check("Pad", with!(mode = "reflect"), &inputs, &[ints(&[1, 2, 3, 2, 1, 2, 3, 2])]);
    check("Pad", with!(mode = "wrap"), &inputs, &[ints(&[1, 2, 3, 1, 2, 3, 1, 2])]);
    check("Pad", with!(mode = "edge"), &[iota(&[3]), ints(&[2, -1])], &[ints(&[0, 0, 0, 1])]);
    check(
        "Pad",
        with!(),
        &[iota(&[1, 2]), ints(&[1, 0]), scalar(9_i64), ints(&[-1])],
        &[tensor(&[1, 3], &[9_i64, 0, 1])],
    );
    check_fails("Pad", with!(mode = "edge"), &[iota(&[0]), ints(&[1, 1])], "no element");
    check("CenterCropPad", with!(), &[iota(&[1, 5]), ints(&[2, 2])], &[tensor(&[2, 2], &[1_i64, 2, 0, 0])]);
}

#[test]
fn shapes_change_around_the_same_elements() {
    check("Reshape", with!(), &[iota(&[2, 3, 2]), ints(&[0, -1])], &[iota(&[2, 6])]);
    check("Reshape", with!(allowzero = 1), &[iota(&[0, 3]), ints(&[5, 0])], &[iota(&[5, 0])]);
    check("Squeeze", with!(), &[iota(&[1, 2, 1, 3]), ints(&[-2, 0])], &[iota(&[2, 3])]);
    check("Unsqueeze", with!(), &[iota(&[2, 3]), ints(&[3, -3])], &[iota(&[2, 1, 3, 1])]);
    check("Flatten", with!(axis = 2), &[iota(&[2, 3])], &[iota(&[6, 1])]);
    check_fails("Reshape", with!(), &[iota(&[2, 3]), ints(&[4, -1])], "cannot reshape");
    check_fails("Squeeze", with!(), &[iota(&[2, 3]), ints(&[0])], "size is not 1");
    check_fails("Unsqueeze", with!(), &[iota(&[2]), ints(&[0, -3])], "distinct axes");
}

#[test]
fn elements_are_repeated_and_moved() {
    check(
        "Tile",
        with!(),
        &[iota(&[1, 2]), ints(&[2, 2])],
        &[tensor(&[2, 4], &[0_i64, 1, 0, 1, 0, 1, 0, 1])],
    );
    check("Expand", with!(), &[iota(&[2, 1]), ints(&[1, 1, 2])], &[tensor(&[1, 2, 2], &[0_i64, 0, 1, 1])]);
    check("Split", with!(num_outputs = 2), &[iota(&[5])], &[ints(&[0, 1, 2]), ints(&[3, 4])]);
    let blocks = tensor(&[1, 2, 2, 2], &[0_i64, 2, 4, 6, 1, 3, 5, 7]);
    check("DepthToSpace", with!(blocksize = 2), &[iota(&[1, 8, 1, 1])], std::slice::from_ref(&blocks));
    check("SpaceToDepth", with!(blocksize = 2), &[blocks], &[iota(&[1, 8, 1, 1])]);
    check(
        "ReverseSequence",
        with!(),
        &[iota(&[3, 2]), ints(&[3, 2])],
        &[tensor(&[3, 2], &[4_i64, 3, 2, 1, 0, 5])],
    );
    check_fails("Tile", with!(), &[iota(&[4]), ints(&[1 << 62])], "too large");
    let unpooled =
        [olc_tests::random(&[1, 1, 1], 0), iota(&[1, 1, 1]), ints(&[(1 << 62) + 1, (1 << 62) + 1, 1 << 20])];
    let model = single("MaxUnpool", with!(kernel_shape = [1]), &unpooled, 1, 3, false);
    assert!(failure(&model, &unpooled).contains("too large"));
    check_fails("Expand", with!(), &[iota(&[1]), ints(&[-2])], "negative");
}

#[test]
fn indices_wrap_once_and_are_checked() {
    check("Gather", with!(), &[iota(&[5]), ints(&[-1, 0, 3])], &[ints(&[4, 0, 3])]);
    check("Gather", with!(), &[iota(&[5]), ints(&[-2, -1, 0])], &[ints(&[3, 4, 0])]);
    check("Gather", with!(axis = 1), &[iota(&[2, 3]), scalar(-1_i64)], &[ints(&[2, 5])]);
    check(
        "GatherElements",
        with!(axis = 1),
        &[iota(&[2, 3]), tensor(&[2, 1], &[-1, 1])],
        &[tensor(&[2, 1], &[2_i64, 4])],
    );
    check(
        "GatherND",
        with!(batch_dims = 1),
        &[iota(&[2, 3]), tensor(&[2, 1], &[-1_i64, 0])],
        &[ints(&[2, 3])],
    );
    for index in [5, -6, 1 << 32, i64::MIN] {
        check_fails("Gather", with!(), &[iota(&[5]), ints(&[index])], "out of range");
        check_fails(
            "ScatterND",
            with!(),
            &[iota(&[5]), tensor(&[1, 1], &[index]), ints(&[1])],
            "out of range",
        );
    }
}

#[test]
fn scatters_combine_repeated_indices() {
    let inputs = [iota(&[3]), ints(&[1, -2, 0]), ints(&[4, 6, -3])];
    check("ScatterElements", with!(reduction = "add"), &inputs, &[ints(&[-3, 11, 2])]);
    check("ScatterElements", with!(reduction = "mean"), &inputs, &[ints(&[-2, 3, 2])]);
    let cache = [iota(&[1, 3, 1]), tensor(&[1, 2, 1], &[7_i64, 8]), ints(&[2])];
    check("TensorScatter", with!(mode = "circular"), &cache, &[tensor(&[1, 3, 1], &[8_i64, 1, 7])]);
}

#[test]
fn reductions_take_any_axes() {
    check("ReduceSum", with!(keepdims = 0), &[iota(&[2, 2, 2]), ints(&[-1, 0])], &[ints(&[10, 18])]);
    check("ReduceMax", with!(), &[iota(&[2, 2]), ints(&[0])], &[tensor(&[1, 2], &[2_i64, 3])]);
    check("ReduceSumSquare", with!(noop_with_empty_axes = 1), &[iota(&[3])], &[ints(&[0, 1, 4])]);
    let extremes = tensor(&[2, 2], &[1000.0, 1000.0, f32::NEG_INFINITY, f32::NEG_INFINITY]);
    check(
        "ReduceLogSumExp",
        with!(keepdims = 0),
        &[extremes, ints(&[1])],
        &[floats(&[1000.6931, f32::NEG_INFINITY])],
    );
    check("ArgMax", with!(select_last_index = 1), &[ints(&[3, 1, 3])], &[ints(&[2])]);
    check("Hardmax", with!(), &[floats(&[3.0, 1.0, 3.0])], &[floats(&[1.0, 0.0, 0.0])]);
    let running = tensor(&[2, 3], &[3_i64, 2, 0, 9, 5, 0]);
    check("CumSum", with!(exclusive = 1, reverse = 1), &[iota(&[2, 3]), scalar(-1_i64)], &[running]);
}

#[test]
fn selections_have_sizes_that_data_decides() {
    check("NonZero", with!(), &[tensor(&[2, 2], &[0, 7, 7, 0])], &[tensor(&[2, 2], &[0_i64, 1, 1, 0])]);
    check("NonZero", with!(), &[ints(&[0, 0])], &[iota(&[1, 0])]);
    check("Compress", with!(), &[iota(&[2, 2]), tensor(&[3], &[false, true, true])], &[ints(&[1, 2])]);
    check("TopK", with!(), &[ints(&[5, 9, 5, 1]), ints(&[2])], &[ints(&[9, 5]), ints(&[1, 0])]);
    let arrival = [ints(&[7, 2, 5]), ints(&[0, 1, 3]), ints(&[0, 1, 0, 2]), ints(&[2, 1, 1])];
    check("Unique", with!(sorted = 0), &[ints(&[7, 2, 7, 5])], &arrival);
    let rows = [tensor(&[2, 2], &[1, 0, 1, 5]), ints(&[1, 0]), ints(&[1, 0, 1])];
    check("Unique", with!(axis = 0), &[tensor(&[3, 2], &[1, 5, 1, 0, 1, 5])], &rows);
}

#[test]
fn arithmetic_keeps_its_edge_cases() {
    check("Mod", with!(), &[ints(&[-7, 7, i64::MIN, 3]), ints(&[3, -3, -1, 0])], &[ints(&[2, -2, 0, 0])]);
    check("Pow", with!(), &[ints(&[3, -1, 2]), ints(&[39, 65, -1])], &[ints(&[3_i64.pow(39), -1, 0])]);
    check(
        "Pow",
        with!(),
        &[floats(&[4.0, f32::NEG_INFINITY]), scalar(0.5_f32)],
        &[floats(&[2.0, f32::INFINITY])],
    );
    check(
        "Clip",
        with!(),
        &[floats(&[0.0, f32::NAN]), scalar(2.0_f32), scalar(1.0_f32)],
        &[floats(&[1.0, f32::NAN])],
    );
    check("Softplus", with!(), &[floats(&[200.0, -200.0])], &[floats(&[200.0, 0.0])]);
    for operator in ["Log1p", "Expm1"] {
        let tiny = [floats(&[1e-20, f32::INFINITY])];
        assert_eq!(run(&single(operator, with!(), &tiny, 1, 1, false), &tiny), tiny);
    }
}

#[test]
fn linear_algebra() {
    check("Einsum", with!(equation = "...ii"), &[iota(&[2, 2, 2])], &[ints(&[3, 11])]);
    check(
        "Einsum",
        with!(equation = "ij,jk,k->i"),
        &[iota(&[2, 2]), iota(&[2, 2]), ints(&[1, 1])],
        &[ints(&[5, 17])],
    );
    let operands = [iota(&[2, 2]), tensor(&[2, 1], &[-2_i64, 1]), ints(&[20])];
    check("Gemm", with!(transA = 1, alpha = 2.0), &operands, &[tensor(&[2, 1], &[24_i64, 22])]);
    let matrices = tensor(&[2, 2, 2], &[0.0_f32, 2.0, 3.0, 4.0, 0.0, 1.0, 0.0, 2.0]);
    check("Det", with!(), &[matrices], &[floats(&[-6.0, 0.0])]);
}

#[test]
fn generators() {
    check("Range", with!(), &[scalar(10_i64), scalar(-3_i64), scalar(-4_i64)], &[ints(&[10, 6, 2, -2])]);
    check(
        "Range",
        with!(),
        &[scalar(1.0_f32), scalar(2.1_f32), scalar(0.5_f32)],
        &[floats(&[1.0, 1.5, 2.0])],
    );
    check(
        "OneHot",
        with!(axis = 0),
        &[ints(&[-1, 5]), scalar(2_i64), ints(&[3, 8])],
        &[tensor(&[2, 2], &[3_i64, 3, 8, 3])],
    );
    check("Trilu", with!(upper = 0), &[iota(&[2, 2]), scalar(-1_i64)], &[tensor(&[2, 2], &[0_i64, 0, 2, 0])]);
    check("EyeLike", with!(k = 1), &[iota(&[2, 2])], &[tensor(&[2, 2], &[0_i64, 1, 0, 0])]);
}

#[test]
fn codes_pack_across_words() {
    let codes = tensor(&[3], &[1_u8, 2, 3]);
    let words = tensor(&[2], &[65_u8, 12]);
    check("Pack", with!(bits = 5), std::slice::from_ref(&codes), std::slice::from_ref(&words));
    check("Unpack", with!(bits = 5), &[words, scalar(3_i64)], &[codes]);
    let digits = tensor(&[4], &[2_u8, 0, 1, 2]);
    let word = tensor(&[1], &[11_u32 + (2 << 5)]);
    check(
        "Pack",
        with!(radix = 3, group_size = 3, output_type = 12),
        std::slice::from_ref(&digits),
        std::slice::from_ref(&word),
    );
    check("Unpack", with!(radix = 3, group_size = 3), &[word, scalar(4_i64)], &[digits]);
}

#[test]
fn open_sizes_pass_through_shape_arithmetic() {
    let model = Onnx::new(21)
        .input("x", F32, "batch time 12")
        .ints("heads", &[3, -1])
        .node("Shape", "x", "front")
        .attribute("end", 2)
        .node("Concat", "front heads", "shape")
        .attribute("axis", 0)
        .node("Reshape", "x shape", "y")
        .output("y");
    let described = model.load().outputs()[0].to_string();
    assert!(described.ends_with("[batch, time, 3, 4]"), "{described}");
}
