//! The speed-up that `olc inspect` finds in a model's tasks.

use olc::ElementType;
use olc_tests::Onnx;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::models;

fn scaling(model: Onnx, flags: &str) -> Value {
    let folder = Folder::with(&[("m.onnx", model)]);
    folder.run(&format!("olc inspect m.onnx --target x86_64-linux-gnu --cpu avx2 --json {flags}")).json()["scaling"].take()
}

fn speed_up(model: Onnx, flags: &str) -> f64 {
    scaling(model, flags)["speed_up"].as_f64().unwrap()
}

fn unary(operator: &str, shape: &str) -> Onnx {
    Onnx::new(11).input("x", ElementType::F32, shape).node(operator, "x", "y").output("y")
}

#[test]
fn products_of_any_shape_keep_sixteen_threads_busy() {
    for [rows, depth, columns] in
        [[128, 384, 384], [196, 240, 80], [49, 960, 160], [1, 1280, 1000], [1, 8192, 40]]
    {
        let model = Onnx::new(17)
            .input("x", ElementType::F32, &format!("{rows} {depth}"))
            .constant("w", &olc_tests::random(&[depth, columns], 0))
            .node("MatMul", "x w", "y");
        let found = speed_up(model.output("y"), "--threads 16");
        assert!((13.0..=16.01).contains(&found), "{rows} x {depth} x {columns}: {found}");
    }
}

#[test]
fn long_reductions_keep_sixteen_threads_busy() {
    for operator in ["ReduceSum", "ReduceMax", "ReduceL2", "Softmax"] {
        for (shape, flags) in [("1 4000037", ""), ("1 n", "--dim n=..4000037")] {
            let found = speed_up(unary(operator, shape), flags);
            assert!(found > 13.0, "{operator} of {shape}: {found}");
        }
    }
}

#[test]
fn a_serial_kernel_is_named() {
    let model = || {
        let model = Onnx::new(17).input("x", ElementType::F32, "1000000").ints("axis", &[0]);
        model.node("CumSum", "x axis", "y").node("Exp", "x", "z").output("y").output("z")
    };
    let report = scaling(model(), "--threads 8");
    let worst = &report["kernels"][report["limited_by"][0].as_u64().unwrap() as usize];
    assert_eq!(report["threads"], 8);
    assert_eq!(worst["tasks"], 1);
    assert!(report["speed_up"].as_f64().unwrap() < 1.0 / worst["work"].as_f64().unwrap(), "{report}");
    let text = Folder::with(&[("m.onnx", model())]).run("olc inspect m.onnx --threads 8").succeeds().out;
    let (_, limits) = text.split_once("on 8 threads, and these limit it:").unwrap();
    assert!(limits.contains("CumSum"), "{text}");
}

#[test]
fn uneven_tasks_count_as_the_longest() {
    // There are two tiles of queries, of which the second has one.
    let model = Onnx::new(23)
        .input("q", ElementType::F32, "1 1 49 64")
        .input("k", ElementType::F32, "1 1 4000 64")
        .node("Attention", "q k k", "y");
    let report = scaling(model.output("y"), "");
    assert_eq!(report["kernels"][0]["tasks"], 2);
    assert!(report["speed_up"].as_f64().unwrap() < 1.2, "{report}");
}

#[test]
fn one_thread_gains_nothing_and_guessed_sizes_are_stated() {
    let report = scaling(models::dense(64), "--threads 1");
    assert!((report["speed_up"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    assert_eq!(report["limited_by"], json!([]));
    assert_eq!(report["assumed"], json!({"rows": 1}));
}
