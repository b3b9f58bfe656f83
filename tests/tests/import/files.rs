//! Files as they really come: in odd forms, damaged, or not ONNX at all.

use std::fs;

use olc::Model;
use olc_onnx::proto::{SparseTensorProto, StringStringEntryProto, TensorProto};
use olc_tests::tensor_proto;

use super::*;

fn sum() -> Onnx {
    Onnx::new(21).input("x", F32, "2").constant("w", &floats(&[1.0, 2.0])).node("Add", "x w", "y").output("y")
}

/// A model that gives its one initializer.
fn giving(tensor: TensorProto) -> Onnx {
    let mut model = Onnx::new(29).output("w");
    model.graph.initializer.push(TensorProto { name: "w".into(), ..tensor });
    model
}

#[test]
fn other_formats_are_named() {
    let whole = sum().bytes();
    let files: [(&[u8], &str); 6] = [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html>", "HTML page"),
        (b"PK\x03\x04\0\0archive/data.pkl", "PyTorch checkpoint"),
        (b"\x08\0\0\0\0\0\0\0{\"w\":{}}", "safetensors"),
        (&whole[..whole.len() / 2], "damaged"),
    ];
    for (bytes, fact) in files {
        let message =
            Model::from_bytes(bytes.to_vec(), &LoadOptions::new()).map(drop).unwrap_err().to_string();
        assert!(message.contains(fact), "{message}");
    }
}

#[test]
fn faults_in_a_graph_name_their_place() {
    let model = || Onnx::new(21).input("x", F32, "n 4").output("y");
    let cases = [
        (model().node("Add", "x ghost", "y"), "node \"y\" (Add) reads \"ghost\", which nothing defines"),
        (model().node("MatMul", "x", "y"), "node \"y\" (MatMul) lacks its input 1"),
        (model().node("Neg", "x", "other"), "output \"y\" is not made by any node"),
        (
            model().node("Neg", "x", "y").node("Abs", "x", "y"),
            "node \"y\" (Abs) makes \"y\", which is already made",
        ),
        (
            model().node("Neg", "t", "y").node("Abs", "y", "t"),
            "node \"y\" (Neg) depends on its own output, so the graph has a cycle",
        ),
        (
            model().node("ArgMax", "x", "y").attribute("axis", 7),
            "node \"y\" (ArgMax) has axis 7, which a tensor of rank 2 lacks",
        ),
        (
            model().node("Elu", "x", "y").attribute("alpha", "big"),
            "node \"y\" (Elu) needs a float as its attribute \"alpha\"",
        ),
        (
            model().input("w", F32, "5 3").node("MatMul", "x w", "y"),
            "node \"y\" (MatMul) cannot multiply [n, 4] by [5, 3]: the inner sizes, 4 and 5, must be equal",
        ),
        (
            model().node("SequenceConstruct", "x", "y"),
            "output \"y\" is a sequence, and a compiled model gives only tensors",
        ),
    ];
    for (model, message) in cases {
        assert_eq!(refusal(&model), message);
    }
    assert!(refusal(&sum().opset("", 999)).starts_with("opset 999 is unknown"));
}

#[test]
fn all_unsupported_operators_are_listed_at_once() {
    let model = Onnx::new(21)
        .input("x", F32, "1")
        .node("a.Foo", "x", "p")
        .node("Bar", "p", "q")
        .node("a.Foo", "q", "y");
    let message = refusal(&model.output("y"));
    assert!(
        message.starts_with("unsupported operators: Bar (node \"q\"), a.Foo (node \"p\" and 1 more)\n"),
        "{message}"
    );
}

#[test]
fn nodes_may_be_unsorted_or_unused() {
    let model = Onnx::new(21)
        .input("x", F32, "-1")
        .node("Neg", "t", "y")
        .node("a.Foo", "x", "dead")
        .node("Abs", "x", "t");
    assert_eq!(run(&model.output("y"), &[floats(&[-2.0, 3.0])]), [floats(&[-2.0, -3.0])]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let link = |model: Onnx, n: usize| model.node("Identity", &format!("v{}", n + 1), &format!("v{n}"));
    let model = (0..20_000).fold(Onnx::new(21), link).input("v20000", F32, "1").output("v0");
    assert_eq!(run(&model, &[floats(&[5.0])]), [floats(&[5.0])]);
}

#[test]
fn an_initializer_must_fill_its_shape() {
    let shaped = |dims: &[i64]| {
        refusal(&giving(TensorProto { dims: dims.into(), ..tensor_proto("", &floats(&[0.0; 12])) }))
    };
    assert_eq!(shaped(&[13]), "initializer \"w\" has 48 bytes of data, and float32[13] needs 52");
    assert!(shaped(&[-4, -3]).contains("negative size"));
    assert!(shaped(&[(1 << 62) + 3, 4]).contains("too large"));
}

#[test]
fn typed_fields_hold_every_width() {
    let typed = |data_type, entries: &[i32]| TensorProto {
        dims: vec![3],
        data_type,
        int32_data: entries.into(),
        ..Default::default()
    };
    assert_eq!(run(&giving(typed(3, &[-128, 127, -1])), &[]), [tensor(&[3], &[-128_i8, 127, -1])]);
    assert_eq!(run(&giving(typed(9, &[0, 2, 1])), &[]), [tensor(&[3], &[false, true, true])]);
    // Packed types are unpacked in the graph and packed again on the way out.
    assert_eq!(run(&giving(typed(22, &[0x9f, 0x07])), &[])[0].bytes(), [0x9f, 0x07]);
    assert_eq!(run(&giving(typed(27, &[0x3f, 0x01, 0x2a])), &[])[0].bytes(), [0x7f, 0xa0, 0x02]);
    let signed = giving(typed(22, &[0x9f, 0x07])).node("Cast", "w", "y").attribute("to", 7).output("y");
    assert_eq!(run(&signed, &[])[1], ints(&[-1, -7, 7]));
}

#[test]
fn sparse_indices_are_flat_or_coordinates() {
    let sparse = |indices: Tensor| {
        let values = Some(tensor_proto("w", &ints(&[4, 7])));
        let indices = Some(tensor_proto("", &indices));
        let mut model = Onnx::new(21).output("w");
        model.graph.sparse_initializer.push(SparseTensorProto { values, indices, dims: vec![2, 2] });
        model
    };
    for indices in [ints(&[1, 2]), tensor(&[2, 2], &[0_i64, 1, 1, 0])] {
        assert_eq!(run(&sparse(indices), &[]), [tensor(&[2, 2], &[0_i64, 4, 7, 0])]);
    }
    assert!(refusal(&sparse(ints(&[1, -1]))).contains("index outside"));
}

#[test]
fn external_data_stays_in_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    let outside = root.path().join("outside.bin");
    fs::create_dir(&folder).unwrap();
    fs::write(&outside, [b"odd", floats(&[1.0, 2.0]).bytes()].concat()).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, folder.join("linked.bin")).unwrap();
    // Only an administrator can make a symbolic link on Windows.
    #[cfg(windows)]
    fs::hard_link(&outside, folder.join("linked.bin")).unwrap();
    let load = |location: &str, offset: &str| {
        let entry =
            |(key, value): (&str, &str)| StringStringEntryProto { key: key.into(), value: value.into() };
        let external_data = [("location", location), ("offset", offset)].map(entry).into();
        let data_location = TensorProto::EXTERNAL;
        giving(TensorProto {
            dims: vec![2],
            data_type: 1,
            external_data,
            data_location,
            ..Default::default()
        })
        .save(folder.join("m.onnx"));
        Model::load(folder.join("m.onnx"))
            .and_then(|model| model.interpret(&[], 0))
            .map_err(|error| error.to_string())
    };
    assert_eq!(load("./linked.bin", "3"), Ok(vec![floats(&[1.0, 2.0])]));
    for (location, offset, fact) in [
        ("../outside.bin", "3", "outside the model's folder"),
        (outside.to_str().unwrap(), "3", "outside the model's folder"),
        ("absent.bin", "0", "cannot be read"),
        ("linked.bin", "4", "which has only 11"),
        ("linked.bin", "18446744073709551615", "which has only 11"),
    ] {
        let message = load(location, offset).unwrap_err();
        assert!(
            message.contains(fact) && message.contains(location) && message.contains("m.onnx"),
            "{message}"
        );
    }
}
