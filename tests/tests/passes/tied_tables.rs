//! A table of embeddings that is also the output layer is stored once, however the file holds it.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::{Onnx, random};

const WORDS: usize = 1000;
const WIDTH: usize = 96;

/// The bytes of the object for a model whose output layer is the table transposed, with `change` added to its last weight.
fn object_bytes(change: f32) -> usize {
    let table = random(&[WORDS, WIDTH], 1);
    let rows: &[f32] = table.as_slice().unwrap();
    let mut columns = Vec::from_iter((0..rows.len()).map(|at| rows[at % WORDS * WIDTH + at / WORDS]));
    columns[rows.len() - 1] += change;
    let model = Onnx::new(17)
        .input("ids", ElementType::I64, "tokens")
        .constant("table", &table)
        .constant("head", &Tensor::new(&[WIDTH, WORDS], &columns).unwrap())
        .node("Gather", "table ids", "rows")
        .node("Tanh", "rows", "hidden")
        .node("MatMul", "hidden head", "logits")
        .output("logits")
        .load();
    let compiled = model.compile(&CompileOptions::new()).unwrap();
    let ids = [Tensor::new(&[3], &[0_i64, 999, 77]).unwrap()];
    let found = compiled.session(&SessionOptions::new()).unwrap().run(&ids).unwrap();
    let expected = model.interpret(&ids, 0).unwrap();
    let pairs = found[0].as_slice::<f32>().unwrap().iter().zip(expected[0].as_slice::<f32>().unwrap());
    pairs.for_each(|(found, expected)| assert!((found - expected).abs() < 1e-4, "{found} {expected}"));

    let folder = tempfile::tempdir().unwrap();
    compiled.write(folder.path().join("m.o")).unwrap();
    std::fs::read(folder.path().join("m.o")).unwrap().len()
}

#[test]
fn a_transposed_copy_is_dropped_unless_it_differs() {
    let table_bytes = 4 * WORDS * WIDTH;
    assert!(object_bytes(0.0) < table_bytes * 3 / 2);
    assert!(object_bytes(1.0) > table_bytes * 2);
}
