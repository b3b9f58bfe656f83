//! The models of the package.

use std::fs;
use std::path::Path;

use olc::{ElementType, Tensor};
use olc_onnx::proto::{StringStringEntryProto, TensorProto};
use olc_tests::Onnx;

/// Fills the dense model's matrix, which lies in a file of its own.
pub fn write_dense_weights(folder: &Path, weight: f32) {
    fs::write(folder.join("dense.data"), weight.to_le_bytes().repeat(160 * 160)).unwrap();
}

pub fn write_all(folder: &Path) {
    let models = [
        ("dense", dense()),
        ("awkward", awkward()),
        ("types", types()),
        ("classifier", classifier()),
        ("constant", Onnx::new(17).constant("y", &Tensor::new(&[2], &[7_u8, 8]).unwrap()).output("y")),
        ("counter", counter()),
        ("decoder", decoder()),
    ];
    models.iter().for_each(|(name, model)| model.save(folder.join(format!("{name}.onnx"))));
    write_dense_weights(folder, 0.5);
}

fn dense() -> Onnx {
    let mut model =
        Onnx::new(17).input("x", ElementType::F32, "rows 160").node("MatMul", "x w", "y").output("y");
    model.graph.initializer.push(TensorProto {
        name: "w".into(),
        dims: vec![160, 160],
        data_type: ElementType::F32.code(),
        external_data: vec![StringStringEntryProto { key: "location".into(), value: "dense.data".into() }],
        data_location: TensorProto::EXTERNAL,
        ..Default::default()
    });
    model
}

/// Names that clash, are keywords, or would end a comment, a string or a span of code.
fn awkward() -> Onnx {
    const HOSTILE: &str = "\"*/\\`\n```\n[\u{202e}]<}";
    let inputs = ["a.b", "a_b", "type", HOSTILE, "0"];
    let mut model =
        (inputs.iter().fold(Onnx::new(17), |model, name| model.input(name, ElementType::I32, "")))
            .node("Sub", "a_b a.b", "aB")
            .node("Mul", "type", "product");
    model.graph.node[1].input.push(HOSTILE.into());
    model.node("Sub", "product 0", "Self").output("aB").output("Self")
}

fn types() -> Onnx {
    Onnx::new(21)
        .input("halves", ElementType::F16, "2")
        .input("words", ElementType::STRING, "count")
        .input("nibbles", ElementType::from_code(22).unwrap(), "3")
        .node("Cast", "halves", "bfloats")
        .attribute("to", 16)
        .node("Relu", "halves", "positive")
        .node("Cast", "positive", "signs")
        .attribute("to", 9)
        .node("Cast", "nibbles", "bytes")
        .attribute("to", 3)
        .node("Identity", "words", "echo")
        .output("bfloats")
        .output("signs")
        .output("bytes")
        .output("echo")
}

fn classifier() -> Onnx {
    Onnx::new(17)
        .input("x", ElementType::F32, "1 2")
        .node("ai.onnx.ml.ZipMap", "x", "chances")
        .attribute("classlabels_strings", ["\"no\"", "sí"])
        .output("chances")
}

fn counter() -> Onnx {
    Onnx::new(17)
        .input("total", ElementType::I64, "width")
        .input("step", ElementType::I64, "width")
        .node("Add", "total step", "sum")
        .node("Neg", "sum", "negated")
        .output("sum")
        .output("negated")
}

/// One head, which takes one token at a time.
fn decoder() -> Onnx {
    Onnx::new(21)
        .input("qkv", ElementType::F32, "1 1 24")
        .input("past.key", ElementType::F32, "1 1 past 8")
        .input("past.value", ElementType::F32, "1 1 past 8")
        .input("mask", ElementType::I64, "1 total")
        .constant("one", &Tensor::new(&[1], &[1_i32]).unwrap())
        .node("Shape", "mask", "wide_total")
        .attribute("start", 1)
        .node("Cast", "wide_total", "total")
        .attribute("to", 6)
        .node("Sub", "total one", "last")
        .node("com.microsoft.GroupQueryAttention", "qkv - - past.key past.value last total", "y key value")
        .attribute("num_heads", 1)
        .attribute("kv_num_heads", 1)
        .output("key")
        .output("y")
        .output("value")
}
