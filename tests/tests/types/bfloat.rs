//! `--precision bf16`, on numbers whose rounding is known.

use olc::{CompileOptions, ElementType, Precision, SessionOptions};
use olc_tests::Onnx;

use crate::tensor;

#[test]
fn only_the_operands_are_rounded_and_only_on_request() {
    // 1 + 2^-9 rounds to 1 in bf16, and the sum and the bias need more bits than bf16 has.
    let x = tensor(&[3, 32], &[1.0 + 2_f32.powi(-9); 96]);
    let weights: Vec<f32> = (0..32 * 20).map(|n| (n / 20 + n % 20) as f32).collect();
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "n 32")
        .constant("w", &tensor(&[32, 20], &weights))
        .constant("b", &tensor(&[], &[0.25_f32]))
        .node("MatMul", "x w", "p")
        .node("Add", "p b", "y")
        .output("y")
        .load();
    for (precision, factor) in [(Precision::Bf16, 1.0), (Precision::Exact, 1.0 + 2_f32.powi(-9))] {
        let expected: Vec<f32> = (0..60).map(|n| (496 + 32 * (n % 20)) as f32 * factor + 0.25).collect();
        for cpu in ["native", olc_tests::cpus()[0]] {
            let compiled = model.compile(&CompileOptions::new().cpu(cpu).precision(precision)).unwrap();
            let outputs =
                compiled.session(&SessionOptions::new()).unwrap().run(std::slice::from_ref(&x)).unwrap();
            assert_eq!(outputs[0], tensor(&[3, 20], &expected), "{precision:?} on {cpu}");
        }
    }
}
