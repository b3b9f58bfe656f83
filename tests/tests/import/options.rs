//! Pinned dimensions and shapes, bound inputs, and state pairs.

use super::*;

fn model() -> Onnx {
    let model = Onnx::new(21).input("x", F32, "batch 2").input("mask", F32, "batch 1").input(
        "gain",
        ElementType::I32,
        "1",
    );
    let model = model.node("CastLike", "gain x", "scale").node("Mul", "x scale", "scaled");
    model.node("Mul", "scaled mask", "y").output("y")
}

#[test]
fn pinning_one_input_pins_the_dimensions_that_it_shares() {
    for options in [LoadOptions::new().dim("batch", 3), LoadOptions::new().input_shape("mask", &[3, 1])] {
        let described = model().try_load(&options).unwrap().inputs()[0].to_string();
        assert!(described.ends_with("[3, 2]"), "{described}");
    }
}

#[test]
fn a_bound_input_takes_its_declared_type_and_rank() {
    let bound = model().try_load(&LoadOptions::new().constant("gain", scalar(3_i64))).unwrap();
    let inputs = [tensor(&[1, 2], &[1.0_f32, 2.0]), tensor(&[1, 1], &[1.0_f32])];
    assert_eq!(bound.interpret(&inputs, 0).unwrap(), [tensor(&[1, 2], &[3.0_f32, 6.0])]);
}

#[test]
fn a_bound_input_overrides_its_initializer() {
    let model = Onnx::new(21).input("x", I64, "1").ints("x", &[1]).node("Neg", "x", "y").output("y");
    assert_eq!(run(&model, &[]), [ints(&[-1])]);
    let bound = model.try_load(&LoadOptions::new().constant("x", ints(&[5]))).unwrap();
    assert_eq!(bound.interpret(&[], 0).unwrap(), [ints(&[-5])]);
}

#[test]
fn options_that_do_not_fit_say_what_would() {
    let new = LoadOptions::new;
    for (options, expected) in [
        (new().dim("tokens", 8), "the model has no open dimension \"tokens\"\n  help: it has \"batch\""),
        (new().input_shape("x", &[1, 3]), "input \"x\" has shape [batch, 2], and cannot be given [1, 3]"),
        (new().dim("batch", 2).input_shape("x", &[1, 2]), "\"batch\" is already pinned to 2"),
        (new().constant("gain", scalar(0.5_f64)), "input \"gain\" has type int32, which cannot hold"),
        (new().state("gain", "y"), "they differ in type or rank"),
        (new().state("x", "z"), "the model has no output \"z\""),
    ] {
        let Err(olc::Error::InvalidOption(message)) = model().try_load(&options) else {
            panic!("{expected}")
        };
        assert!(message.contains(expected), "{message}");
    }
}
