//! The smallest graphs that show faults which random ones found, or would seldom find.

use olc::ElementType;
use olc_ir::DType::{self, *};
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
    let (x, length) = (b.input(F32, &[600, 100]), b.input(I64, &[1]));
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
