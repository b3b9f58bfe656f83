//! Operators that take positions need one for each token.

use olc::{CompileOptions, SessionOptions};
use olc_tests::random;

use super::*;

/// Models of three tokens, each with positions of `shape` as its only input.
fn models(shape: &str) -> [Onnx; 4] {
    let int32 = |shape: &[usize], value: i32| tensor(shape, &vec![value; shape.iter().product()]);
    let with = |dtype, constants: &[(&str, &[usize])]| {
        let model = Onnx::new(23).input("positions", dtype, shape).output("y");
        constants.iter().fold(model, |model, (name, shape)| model.constant(name, &random(shape, 1)))
    };
    let rotary = with(I64, &[("x", &[1, 2, 3, 4]), ("table", &[9, 2])]);
    let attention = with(I64, &[("q", &[1, 3, 16]), ("table", &[9, 8])])
        .constant("lengths", &int32(&[1], 2))
        .constant("total", &int32(&[], 3))
        .node("com.microsoft.GroupQueryAttention", "q q q - - lengths total table table positions", "y k v")
        .attribute("num_heads", 1)
        .attribute("kv_num_heads", 1)
        .attribute("do_rotary", 1);
    let embedding = with(ElementType::I32, &[("table", &[9, 4]), ("gain", &[4])])
        .constant("ids", &int32(&[1, 3], 1))
        .node("com.microsoft.EmbedLayerNormalization", "ids - table table - gain gain - positions", "y");
    [
        rotary.clone().node("RotaryEmbedding", "x table table positions", "y"),
        rotary.node("com.microsoft.RotaryEmbedding", "x positions table table", "y"),
        attention,
        embedding,
    ]
}

#[test]
fn one_position_for_a_longer_sequence_is_refused() {
    for model in models("1 1") {
        let message = refusal(&model);
        assert!(
            message.contains("needs a position for each token, and has 1 for a sequence of 3"),
            "{message}"
        );
    }
}

#[test]
fn a_run_with_one_position_for_a_longer_sequence_fails() {
    for model in models("1 count").map(|model| model.load()) {
        let positions = |count: usize| match model.inputs()[0].dtype {
            I64 => [tensor(&[1, count], &vec![1_i64; count])],
            _ => [tensor(&[1, count], &vec![1_i32; count])],
        };
        let mut session =
            model.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
        session.run(&positions(3)).unwrap();
        let message = session.run(&positions(1)).unwrap_err().to_string();
        assert!(message.contains("needs a position for each token"), "{message}");
    }
}
