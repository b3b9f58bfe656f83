//! Attributes that nothing reads, and unusual forms of names, imports and initializers.

use olc::Model;
use olc_onnx::proto::{OperatorSetIdProto, TensorProto};

use super::*;

fn unary(operator: &str) -> Onnx {
    Onnx::new(21).input("x", F32, "2").node(operator, "x", "y").output("y")
}

#[test]
fn an_unread_attribute_is_refused_by_name() {
    let misspelt = || Onnx::new(21).node("LeakyRelu", "x", "bent").attribute("slope", 0.5).output("bent");
    let folded = misspelt().constant("x", &floats(&[-1.0]));
    let choice = Onnx::new(21).input("x", F32, "2").input("c", BOOL, "").node("If", "c", "y").output("y");
    let branched = choice
        .attribute("then_branch", misspelt())
        .attribute("else_branch", Onnx::new(21).node("Relu", "x", "z").output("z"));
    for model in [misspelt().input("x", F32, "2"), folded, branched] {
        let message = refusal(&model);
        assert!(message.contains("node \"bent\" (LeakyRelu) has the attribute \"slope\""), "{message}");
    }
    // An exemption holds only for its own operator.
    assert!(refusal(&unary("Relu").attribute("sorted", 1)).contains("\"sorted\""));
    let twice = unary("LeakyRelu").attribute("alpha", 0.5).attribute("alpha", 0.25);
    assert!(refusal(&twice).contains("two values for its attribute \"alpha\""));
    let constant =
        Onnx::new(21).node("Constant", "", "y").attribute("value_int", 1).attribute("value_float", 2.0);
    assert!(refusal(&constant.output("y")).contains("more than one value"));
}

#[test]
fn an_attribute_that_cannot_change_the_result_is_accepted() {
    let models = [
        unary("Relu").attribute("consumed_inputs", [0]).attribute("__origin", "a tool"),
        unary("Dropout").attribute("seed", 3),
        unary("Cast").attribute("to", 1).attribute("saturate", 0),
        unary("LeakyRelu").attribute("alpha", 0.5).attribute("alpha", 0.5),
    ];
    for model in models {
        assert_eq!(run(&model, &[floats(&[1.0, 2.0])]), [floats(&[1.0, 2.0])]);
    }
}

#[test]
fn an_initializer_named_twice_is_refused() {
    let model = Onnx::new(21).constant("w", &floats(&[1.0])).constant("w", &floats(&[2.0])).output("w");
    assert!(refusal(&model).contains("initializer \"w\" is defined twice"));
}

#[test]
fn the_highest_import_of_an_opset_binds() {
    for versions in [[11, 13], [13, 11]] {
        let mut model = Onnx::new(versions[0]).input("x", F32, "1 2 2").node("Softmax", "x", "y").output("y");
        model.opsets.push(OperatorSetIdProto { domain: "ai.onnx".into(), version: versions[1] });
        assert_eq!(run(&model, &[tensor(&[1, 2, 2], &[0.0_f32; 4])]), [tensor(&[1, 2, 2], &[0.5_f32; 4])]);
    }
}

#[test]
fn names_that_are_not_utf8_stay_distinct() {
    let spelt = r"in\xfe";
    let model = Onnx::new(21).input("in#", F32, "1").input("in%", F32, "1").input(spelt, F32, "1");
    let model = model.node("Sub", "in# in%", "gap").node("Div", &format!("gap {spelt}"), "y").output("y");
    assert_eq!(model.load().inputs()[2].name, spelt);

    let mut bytes = model.bytes();
    for at in 2..bytes.len() {
        match &bytes[at - 2..=at] {
            b"in#" => bytes[at] = 0xFE,
            b"in%" => bytes[at] = 0xFF,
            _ => {}
        }
    }
    let model = Model::from_bytes(bytes, &LoadOptions::new()).unwrap();
    let names: Vec<&str> = model.inputs().iter().map(|port| &*port.name).collect();
    assert_eq!(names, [r"in\xfe", r"in\xff", r"in\x5cxfe"]);
    let inputs = [7.0, 1.0, 2.0].map(|x| floats(&[x]));
    assert_eq!(model.interpret(&inputs, 0).unwrap(), [floats(&[3.0])]);
}

#[test]
fn floats_of_8_bits_are_classified() {
    const CODES: [u8; 5] = [0x00, 0x7C, 0x7F, 0x80, 0xFC];
    // E4M3FN, E4M3FNUZ, E5M2 and E5M2FNUZ, each with its codes for NaN and for infinity.
    let formats: [(i32, &[u8], &[u8]); 4] =
        [(17, &[0x7F], &[]), (18, &[0x80], &[]), (19, &[0x7F], &[0x7C, 0xFC]), (20, &[0x80], &[])];
    for (data_type, nans, infinities) in formats {
        let mut model =
            Onnx::new(21).node("IsNaN", "x", "nan").node("IsInf", "x", "inf").output("nan").output("inf");
        let raw_data = CODES.to_vec().into();
        model.graph.initializer.push(TensorProto {
            name: "x".into(),
            dims: vec![5],
            data_type,
            raw_data,
            ..Default::default()
        });
        let expected =
            [nans, infinities].map(|special| tensor(&[5], &CODES.map(|code| special.contains(&code))));
        assert_eq!(run(&model, &[]), expected);
    }
}
