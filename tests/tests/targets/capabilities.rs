//! Passes go by what a `Machine` says of itself, whichever back end stands behind it.

use std::collections::BTreeSet;

use olc::{CompileOptions, ElementType, Stage, Tensor};
use olc_ir::Machine;
use olc_ir::kernel::{self, Op, Stmt};
use olc_onnx::{ModelSource, import};
use olc_tests::{Onnx, random, run_everywhere};

/// Where the entry point that joins two vectors reads its array of inputs: pointers, and then numbers.
fn reads_of_inputs(pointer_bytes: u8) -> [BTreeSet<i32>; 2] {
    let model = Onnx::new(17).input("a", ElementType::F32, "n").input("b", ElementType::F32, "4");
    let model = model.node("Concat", "a b", "y").attribute("axis", 0).output("y");
    let source = ModelSource::Bytes { bytes: model.bytes().into(), folder: None };
    let graph = import(&source, &Default::default()).unwrap();
    let options = olc_passes::Options::new(&Machine { pointer_bytes, ..Machine::BASELINE });
    let program = olc_passes::lower(graph, &options).unwrap().program;
    assert_eq!(kernel::verify(&program), Ok(()));
    let run = program.functions.values().find(|function| function.name.ends_with("_run")).unwrap();
    let inputs = run.params[0];
    let mut pointers = BTreeSet::new();
    let mut numbers = BTreeSet::new();
    run.body.walk(&mut |stmt| match *stmt {
        Stmt::Let(_, Op::LoadPointer { address, offset }) if address == inputs => _ = pointers.insert(offset),
        Stmt::Let(_, Op::Load(access)) if access.address == inputs => _ = numbers.insert(access.offset),
        _ => {}
    });
    [pointers, numbers]
}

#[test]
fn the_entry_point_finds_fields_by_the_size_of_a_pointer() {
    // The numbers of each tensor are its capacity, its element type, its rank and its first size.
    assert_eq!(reads_of_inputs(8), [[0, 96].into(), [8, 24, 28, 32, 104, 120, 124, 128].into()]);
    assert_eq!(reads_of_inputs(4), [[0, 88].into(), [4, 12, 16, 24, 92, 100, 104, 112].into()]);
}

#[test]
fn attention_that_calls_the_maths_library_has_vectors_where_those_may_call() {
    let model = ["q", "k", "v"]
        .into_iter()
        .fold(Onnx::new(20), |model, name| model.input(name, ElementType::F64, "2 70 16"))
        .node("Transpose", "k", "keys")
        .attribute("perm", [0, 2, 1])
        .node("MatMul", "q keys", "scores")
        .node("Softmax", "scores", "weights")
        .node("MatMul", "weights v", "y")
        .output("y")
        .load();
    let doubles = |seed| {
        let floats = random(&[2, 70, 16], seed);
        let values: Vec<f64> = floats.as_slice::<f32>().unwrap().iter().map(|&x| x.into()).collect();
        Tensor::new(&[2, 70, 16], &values).unwrap()
    };
    run_everywhere(&model, &[1, 2, 3].map(doubles), 1e-12);
    for (cpu, has_vectors) in [("sse4.2", true), ("avx2", false)] {
        let compiled = model.compile(&CompileOptions::new().cpu(cpu)).unwrap();
        let code = compiled.emit(Stage::Kernel).unwrap();
        assert!(code.contains("_attention") && code.contains("libm.exp"), "{code}");
        assert_eq!(code.contains("f64x"), has_vectors, "{cpu}");
    }
}
