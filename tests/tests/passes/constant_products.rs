//! Products of constants are worked out when compiling.

use olc::{CompileOptions, ElementType, Stage, Tensor};
use olc_tests::{Onnx, assert_close, random, run_everywhere};

#[test]
fn a_projection_of_a_table_takes_no_time_in_a_run() {
    let model = Onnx::new(20)
        .input("x", ElementType::F32, "256 256")
        .constant("table", &random(&[256, 512], 1))
        .constant("w", &random(&[512, 256], 2))
        .node("MatMul", "table w", "projected")
        .node("Add", "x projected", "y")
        .output("y")
        .load();
    let plan = model.compile(&CompileOptions::new()).unwrap().emit(Stage::Plan).unwrap();
    assert!(!plan.contains("dot["), "{plan}");
}

#[test]
fn each_transposition_and_size_is_summed_in_f64() {
    for (rows, depth, columns) in [(1, 1, 1), (3, 5, 37), (70, 9, 2), (2, 0, 3), (2, 33, 530)] {
        for turned in [[false, false], [false, true], [true, false], [true, true]] {
            let shape = |sizes: [usize; 2], turned| if turned { [sizes[1], sizes[0]] } else { sizes };
            let a = random(&shape([rows, depth], turned[0]), 1);
            let b = random(&shape([depth, columns], turned[1]), 2);
            let at = |matrix: &Tensor, index: [usize; 2], turned| {
                let [row, column] = shape(index, turned);
                f64::from(matrix.as_slice::<f32>().unwrap()[row * matrix.shape()[1] + column])
            };
            let sum = |n: usize| {
                let term = |k| at(&a, [n / columns, k], turned[0]) * at(&b, [k, n % columns], turned[1]);
                (0..depth).map(term).sum::<f64>() as f32
            };
            let expected: Vec<f32> = (0..rows * columns).map(sum).collect();
            let model = Onnx::new(20)
                .constant("a", &a)
                .constant("b", &b)
                .node("Gemm", "a b", "y")
                .attribute("transA", i64::from(turned[0]))
                .attribute("transB", i64::from(turned[1]));
            let outputs = run_everywhere(&model.output("y").load(), &[], 0.0);
            assert_close(&outputs[0], &Tensor::new(&[rows, columns], &expected).unwrap(), 0.0, "the product");
        }
    }
}
