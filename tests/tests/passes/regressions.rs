//! The smallest graphs that show faults which random ones found, or would seldom find.

use olc::ElementType;
use olc_ir::DType::{self, *};
use olc_ir::graph::FoldKind;
use olc_ir::{Expr, Tensor};
use olc_tests::graphs::{Case, Sketch};
use olc_tests::{Onnx, random, run_everywhere};

/// Small whole numbers.
fn ramp(dtype: DType, shape: &[usize]) -> Tensor {
    Tensor::from_ints(dtype, shape, (0..).map(|n| n * 5 % 7))
}

#[test]
fn a_state_input_that_is_also_an_output_is_not_updated_in_place() {
    let mut b = Sketch::default();
    let x = b.input(F32, &[8]);
    let y = b.update(x, &[2.into()], |scope, y, at| scope.store(y, at, Vec::new(), scope.float(9.0, F32)));
    b.graph.state.push((0, 0));
    b.case(&[y.unwrap(), x], vec![vec![ramp(F32, &[8])]]).check();
}

#[test]
fn data_may_decide_the_size_of_scratch() {
    let mut b = Sketch::default();
    let x = b.input(F32, &[600, 100]);
    let length = b.input(I64, &[1]);
    let length = b.sizes(length).unwrap()[0].at_most(100);
    let rows = b.slice(x, 1, &Expr::ZERO, &length).unwrap();
    let y = b.softmax(rows, &[1]).unwrap();
    let runs =
        [0, 37, 100].map(|length| vec![ramp(F32, &[600, 100]), Tensor::from_ints(I64, &[1], [length])]);
    Case { tolerance: 1e-6, ..b.case(&[y], runs.into()) }.check();
}

#[test]
fn kernels_of_one_form_each_get_their_own_buffers_and_sizes() {
    let softmax = |model: Onnx, (name, shape)| {
        let output = format!("{name}{name}");
        model.input(name, ElementType::F32, shape).node("Softmax", name, &output).output(&output)
    };
    let model = [("a", "n m"), ("b", "m n"), ("c", "n n")].into_iter().fold(Onnx::new(20), softmax);
    let model = model.node("Sub", "a aa", "d").node("Sub", "aa a", "e").output("d").output("e");
    run_everywhere(&model.load(), &[random(&[5, 37], 0), random(&[37, 5], 1), random(&[5, 5], 2)], 1e-5);
}

#[test]
fn large_angles_among_small_ones_are_reduced_in_an_epilogue() {
    let scales: Vec<f32> = (0..70).map(|n| if n % 3 == 0 { 3f32.powi(n) } else { 0.37 * n as f32 }).collect();
    let model = Onnx::new(20)
        .input("x", ElementType::F32, "rows 1")
        .constant("w", &olc::Tensor::new(&[1, 70], &scales).unwrap())
        .node("MatMul", "x w", "angle");
    let model = model.node("Sin", "angle", "s").node("Cos", "angle", "c").output("s").output("c");
    let positions: Vec<f32> = (-3..10).map(|n| n as f32).collect();
    run_everywhere(&model.load(), &[olc::Tensor::new(&[13, 1], &positions).unwrap()], 1e-6);
}

/// `x`, with one axis running backwards.
fn reversed(model: Onnx, x: &str, axis: i64) -> Onnx {
    let model = model.ints("start", &[-1]).ints("end", &[i64::MIN]).ints("axis", &[axis]).ints("step", &[-1]);
    model.node("Slice", &format!("{x} start end axis step"), "reversed")
}

#[test]
fn a_stride_that_may_be_negative_is_not_a_broadcast() {
    let ramp = |shape: &[usize]| {
        let values: Vec<f32> = (0..shape.iter().product()).map(|n: usize| n as f32).collect();
        olc::Tensor::new(shape, &values).unwrap()
    };
    let start = Onnx::new(20).input("x", ElementType::F32, "n m").input("z", ElementType::F32, "k");

    let turned = reversed(start.clone(), "x", 0).node("Transpose", "reversed", "y").output("y");
    let y = run_everywhere(&turned.load(), &[ramp(&[37, 2]), ramp(&[1])], 0.0);
    assert_eq!(y[0].as_slice::<f32>().unwrap()[..3], [72.0, 70.0, 68.0]);

    let added = reversed(start, "x", 1).node("Add", "reversed z", "y").output("y").load();
    for (columns, others, expected) in [(37, 37, [36.0, 36.0]), (37, 1, [36.0, 35.0]), (1, 37, [0.0, 1.0])] {
        let y = run_everywhere(&added, &[ramp(&[2, columns]), ramp(&[others])], 0.0);
        assert_eq!(y[0].as_slice::<f32>().unwrap()[..2], expected);
    }
}

#[test]
fn a_kernel_may_have_masks_and_no_other_vector() {
    let mut b = Sketch::default();
    let x = b.input(Bool, &[9]);
    let shuffled = b.compute(&[9.into(), 15.into()], |scope, at| {
        scope.read(x, &[at[0].modulo(3) * 3 + at[0].div_floor(3)])
    });
    let y = b.reduce(shuffled.unwrap(), &[1], FoldKind::Min, |x| x).unwrap();
    b.case(&[y], vec![vec![Tensor::from_ints(Bool, &[9], [1, 0, 0, 1, 1, 0, 1, 0, 0])]]).check();
}

#[test]
fn a_reflected_axis_of_one_element_stays_in_range_under_a_stride() {
    let model = Onnx::new(20)
        .input("x", ElementType::F32, "n")
        .ints("pads", &[1, 1])
        .node("Pad", "x pads", "padded")
        .attribute("mode", "reflect")
        .ints("start", &[0])
        .ints("end", &[i64::MAX])
        .ints("axis", &[0])
        .ints("step", &[2])
        .node("Slice", "padded start end axis step", "y")
        .output("y")
        .load();
    for (x, expected) in [(&[5.0_f32][..], &[5.0, 5.0][..]), (&[1.0, 2.0, 3.0], &[2.0, 2.0, 2.0])] {
        let y = run_everywhere(&model, &[olc::Tensor::new(&[x.len()], x).unwrap()], 0.0);
        assert_eq!(y[0].as_slice::<f32>().unwrap(), expected);
    }
}

#[test]
fn data_may_pick_from_a_tensor_whose_open_axes_are_interleaved() {
    let model = Onnx::new(20)
        .input("x", ElementType::F32, "1 4 h w")
        .input("keep", ElementType::BOOL, "k")
        .node("DepthToSpace", "x", "image")
        .attribute("blocksize", 2)
        .node("Compress", "image keep", "y")
        .attribute("axis", 3)
        .output("y");
    let x = olc::Tensor::new(&[1, 4, 1, 2], &[0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]).unwrap();
    let keep = olc::Tensor::new(&[4], &[false, true, true, false]).unwrap();
    let y = run_everywhere(&model.load(), &[x, keep], 0.0);
    assert_eq!(y[0].as_slice::<f32>().unwrap(), [2.0, 1.0, 6.0, 5.0]);
}

#[test]
fn a_product_of_narrow_integers_wraps_before_its_epilogue() {
    let model = Onnx::new(20)
        .input("a", ElementType::U8, "1 2")
        .input("b", ElementType::U8, "2 1")
        .node("Einsum", "a b", "product")
        .attribute("equation", "ik,kj->ij")
        .node("Cast", "product", "y")
        .attribute("to", 6)
        .output("y");
    let a = olc::Tensor::new(&[1, 2], &[200_u8, 100]).unwrap();
    let b = olc::Tensor::new(&[2, 1], &[2_u8, 3]).unwrap();
    let y = run_everywhere(&model.load(), &[a, b], 0.0);
    assert_eq!(y[0].as_slice::<i32>().unwrap(), [700 % 256]);
}
