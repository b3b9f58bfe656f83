//! A subnormal bias goes only where no result can show it.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::Onnx;

const TINY: f32 = 1e-40;

/// Two layers with two channels between them. The first channel is alive, and the second as given.
fn layers(before: f32, after: f32) -> Onnx {
    Onnx::new(20)
        .input("x", ElementType::F32, "1 2")
        .constant("w", &Tensor::new(&[2, 2], &[1.0, before, 1.0, 0.0]).unwrap())
        .constant("bias", &Tensor::new(&[2], &[0.0, TINY]).unwrap())
        .constant("v", &Tensor::new(&[2, 2], &[1.0, 0.0, 0.0, after]).unwrap())
        .node("Gemm", "x w bias", "sum")
        .node("Relu", "sum", "hidden")
        .node("MatMul", "hidden v", "y")
        .output("y")
}

/// Its last output for `x`, and whether its object holds the bias.
fn outcome(model: Onnx, x: [f32; 2]) -> (Vec<f32>, bool) {
    let compiled = model.load().compile(&CompileOptions::new()).unwrap();
    let x = Tensor::new(&[1, 2], &x).unwrap();
    let outputs = compiled.session(&SessionOptions::new()).unwrap().run(&[x]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    compiled.write(folder.path().join("m.o")).unwrap();
    let object = std::fs::read(folder.path().join("m.o")).unwrap();
    let holds = object.windows(4).any(|bytes| bytes == TINY.to_le_bytes());
    (outputs.last().unwrap().as_slice().unwrap().to_vec(), holds)
}

#[test]
fn a_channel_whose_products_all_underflow_loses_its_bias() {
    assert_eq!(outcome(layers(0.0, 3e-40), [1.0, 2.0]), (vec![3.0, 0.0], false));
    assert!(outcome(layers(0.0, 3e-40), [f32::INFINITY, 2.0]).0.iter().all(|y| y.is_nan()));
}

#[test]
fn a_bias_that_can_reach_an_output_stays() {
    assert_eq!(outcome(layers(0.0, 1.0), [1.0, 2.0]), (vec![3.0, TINY], true));
    assert_eq!(outcome(layers(0.0, 2e-5), [1.0, 2.0]), (vec![3.0, f32::from_bits(1)], true));
    assert_eq!(outcome(layers(1.0, 3e-40), [1.0, 2.0]), (vec![3.0, 3e-40], true));
    assert_eq!(outcome(layers(0.0, 3e-40).output("hidden"), [1.0, 2.0]), (vec![3.0, TINY], true));
}
