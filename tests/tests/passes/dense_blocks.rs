//! Concatenations that each extend the one before share a buffer.

use olc::{CompileOptions, ElementType, Model, Stage, Tensor};
use olc_tests::{Onnx, random, run_everywhere};

/// Five layers, each of which reads all those before it.
fn dense_block(shape: &str, outputs: &str) -> Model {
    let mut model = Onnx::new(20).input("x", ElementType::F32, shape).node("Identity", "x", "joined0");
    model = model.constant("scale", &Tensor::new(&[], &[0.1_f32]).unwrap());
    let mut layers = String::new();
    for n in 0..5 {
        layers += &format!(" layer{n}");
        model = model
            .constant(&format!("w{n}"), &random(&[8, 8 * n.max(1), 3, 3], n as u64))
            .node("Mul", &format!("joined{n} scale"), &format!("active{n}"))
            .node("Conv", &format!("active{n} w{n}"), &format!("layer{n}"))
            .attribute("pads", [1; 4])
            .node("Concat", &layers, &format!("joined{}", n + 1))
            .attribute("axis", 1);
    }
    outputs.split(' ').fold(model.node("GlobalMaxPool", "joined5", "y"), Onnx::output).load()
}

#[test]
fn no_layer_is_copied() {
    let compiled = dense_block("1 8 6 7", "y").compile(&CompileOptions::new()).unwrap();
    let plan = compiled.emit(Stage::Plan).unwrap();
    assert!(!plan.contains("kernel copy"), "{plan}");
}

#[test]
fn any_of_them_may_be_an_output() {
    for shape in ["2 8 6 7", "batch 8 height 7"] {
        for outputs in ["y", "joined5", "y joined3 layer1", "joined2 joined3 joined4"] {
            run_everywhere(&dense_block(shape, outputs), &[random(&[2, 8, 6, 7], 9)], 1e-5);
        }
    }
}
