//! What each command does when all goes well.

use olc::{ElementType, Tensor};
use olc_tests::{Onnx, tensor_proto};
use prost::Message;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::models::{self, floats};

fn protobuf(name: &str, tensor: &Tensor) -> Vec<u8> {
    tensor_proto(name, tensor).encode_to_vec()
}

#[test]
fn run_reads_both_formats_and_writes_npy() {
    let folder = Folder::with(&[("add.onnx", models::add())]);
    floats(&[1, 2], &[1.0, 2.0]).save(folder.path("a=b.npy")).unwrap();
    folder.write("right.pb", protobuf("", &floats(&[1, 2], &[10.0, 20.5])));
    for (number, way) in ["", "--interpret", "--check", "--threads 2 --spin 0 --pin"].iter().enumerate() {
        folder
            .run(&format!(
                "olc run add.onnx --input right=right.pb --input left=a=b.npy --output-dir out/{number} {way}"
            ))
            .succeeds();
        assert_eq!(
            Tensor::load(folder.path(&format!("out/{number}/sum.npy"))).unwrap(),
            floats(&[1, 2], &[11.0, 22.5])
        );
    }
    let printed = folder.run("olc run add.onnx --const left=a=b.npy --input right.pb").succeeds().out;
    assert!(printed.contains("float32[1, 2]  [11.0, 22.5]"), "{printed}");
}

#[test]
fn const_takes_numbers_and_booleans() {
    let model = Onnx::new(17)
        .input("flag", ElementType::BOOL, "")
        .input("many", ElementType::F32, "n")
        .input("one", ElementType::F32, "1")
        .node("Where", "flag many one", "y")
        .output("y");
    let folder = Folder::with(&[("m.onnx", model)]);
    for (flag, expected) in [("true", "[1.5, -2.0]"), ("false", "[7.0, 7.0]")] {
        let printed = folder
            .run(&format!("olc run m.onnx --const flag={flag} --const many=1.5,-2 --const one=7"))
            .succeeds()
            .out;
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn run_without_inputs_seeds_them_and_says_so() {
    let folder = Folder::with(&[("add.onnx", models::add())]);
    let [first, again, other] =
        [1, 1, 2].map(|seed| folder.run(&format!("olc run add.onnx --seed {seed}")).succeeds());
    assert!(first.err.contains("seed 1") && first.err.contains("rows"), "{}", first.err);
    assert!(first.out == again.out && first.out != other.out);
}

#[test]
fn output_files_are_distinct_and_stay_in_their_folder() {
    let mut model = Onnx::new(17).input("x", ElementType::F32, "1");
    for name in ["../up", "a/b", "a:b", ".."] {
        model = model.node("Neg", "x", name).output(name);
    }
    let folder = Folder::with(&[("m.onnx", model)]);
    let report = folder.run("olc run m.onnx -o out --json").json();
    let files: Vec<_> = report["outputs"].as_array().unwrap().iter().map(|output| &output["file"]).collect();
    assert_eq!(files, ["out/_up.npy", "out/a_b.npy", "out/a_b_2.npy", "out/output.npy"]);
    assert_eq!(folder.contents().len(), 6);
}

#[test]
fn test_gives_a_line_to_each_failure() {
    let unknown = Onnx::new(17).input("x", ElementType::F32, "1").node("Quuxify", "x", "y").output("y");
    let folder = Folder::with(&[("all/c/model.onnx", unknown)]);
    for (case, last) in [("a", 4.0), ("b", 4.1), ("c", 4.0), ("d", 4.1)] {
        let write = |file, name, values: [f32; 2]| {
            folder.write(
                &format!("all/{case}/test_data_set_0/{file}.pb"),
                protobuf(name, &floats(&[1, 2], &values)),
            );
        };
        write("input_0", "left", [1.0, 2.0]);
        write("input_1", "right", [1.0, 2.0]);
        write("output_0", "sum", [2.0, last]);
        if case != "c" {
            folder.write(&format!("all/{case}/model.onnx"), models::add().bytes());
        }
    }
    folder.write("all/d/case.json", r#"{"rtol": 0.1, "atol": 0}"#);
    for way in ["", "--interpret"] {
        let outcome = folder.run(&format!("olc test all {way}"));
        let lines: Vec<_> = outcome.out.lines().collect();
        assert_eq!(
            lines[0],
            "wrong   all/b: data set 0: output \"sum\": 1 of 2 values differ, first at [0, 1]: 4.0, expected 4.1"
        );
        assert!(lines[1].starts_with("refused all/c: ") && lines[1].contains("Quuxify"), "{}", lines[1]);
        assert_eq!((&lines[2..], outcome.code), (&["2 passed, 2 failed"][..], Some(1)));
        assert_eq!(folder.run(&format!("olc test all/a all/d {way}")).succeeds().out, "2 passed, 0 failed\n");
    }
}

fn operators(kernel: &Value) -> Vec<&Value> {
    kernel["nodes"].as_array().unwrap().iter().map(|node| &node["operator"]).collect()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn inspect_shows_ports_fusions_and_memory() {
    let folder = Folder::with(&[("dense.onnx", models::dense(64))]);
    let report = folder.run("olc inspect dense.onnx --dim rows=8 --cpu avx2 --state x=y --json").json();
    assert_eq!(report["inputs"], json!([{"name": "x", "dtype": 1, "shape": [8, 64]}]));
    assert_eq!(report["state"], json!([{"input": "x", "output": "y"}]));
    assert_eq!(report["operators"], json!({"MatMul": 1, "Relu": 1}));
    assert!(
        report["kernels"].as_array().unwrap().iter().any(|kernel| operators(kernel) == ["MatMul", "Relu"])
    );
    assert!(report["weights_bytes"].as_u64().unwrap() >= 64 * 64 * 4 && report["workspace_bytes"].is_u64());

    for (flags, fact) in [
        ("", "float32[rows, 64]"),
        ("--emit import", "product"),
        ("--emit graph", "rows"),
        ("--emit plan", "schedule"),
        ("--emit dead-code:2", "@1 Relu"),
        ("--emit epilogues", "max(s2, 0.0)"),
        ("--emit pack", "packed by"),
        ("--emit generate", "dense_run"),
        ("--emit kernel", "dense_run"),
        ("--emit clif", "block0"),
        ("--emit asm", "ymm"),
    ] {
        let printed = folder.run(&format!("olc inspect dense.onnx --cpu avx2 {flags}")).succeeds().out;
        assert!(printed.contains(fact), "{flags}: {printed}");
    }
}

#[test]
fn bench_counts_each_kernels_work_and_traces_its_tasks() {
    let folder = Folder::with(&[("dense.onnx", models::dense(160))]);
    olc_tests::random(&[500, 160], 0).save(folder.path("x.npy")).unwrap();
    let report =
        folder.run("olc bench dense.onnx -i x.npy --runs 3 --threads 2 --trace trace.json --json").json();
    assert_eq!((&report["runs"], &report["threads"]), (&json!(3), &json!(2)));
    assert!(report["median_ms"].as_f64().unwrap() <= report["p90_ms"].as_f64().unwrap());
    let kernels = report["kernels"].as_array().unwrap();
    let product = kernels.iter().find(|kernel| operators(kernel) == ["MatMul", "Relu"]).unwrap();
    let per_multiply_add = product["operations"].as_f64().unwrap() / (500.0 * 160.0 * 160.0);
    assert!(
        (2.0..2.1).contains(&per_multiply_add) && product["least_ms"].as_f64().unwrap() > 0.0,
        "{product}"
    );

    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    let is_task = |event: &&Value| event["name"] == product["symbol"] && event["tid"] != 1;
    assert_eq!(product["tasks"], trace["traceEvents"].as_array().unwrap().iter().filter(is_task).count());
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn bench_sets_products_of_bytes_against_their_own_peak() {
    let weights = Tensor::new(&[256, 256], &Vec::from_iter((0..256 * 256).map(|n| (n % 7) as i8))).unwrap();
    let model = Onnx::new(17).input("x", ElementType::U8, "256 256").constant("w", &weights);
    let folder = Folder::with(&[("m.onnx", model.node("MatMulInteger", "x w", "y").output("y"))]);
    let report = folder.run("olc bench m.onnx --cpu sse4.2 --runs 2 --json").json();
    let is_product = |kernel: &&Value| kernel["kind"].as_str().unwrap().contains("contraction");
    let kernel = report["kernels"].as_array().unwrap().iter().find(is_product).unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    let least_ms = number(&kernel["operations"]) / number(&report["processor"]["int8_gops"]) / 1e6;
    let ratio = number(&kernel["least_ms"]) / least_ms;
    assert!(kernel["limit"] == "int8" && (0.9..1.1).contains(&ratio), "{report}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn bench_sets_f64_against_half_of_the_peak() {
    let model = Onnx::new(18).input("x", ElementType::F64, "256 256").node("MatMul", "x x", "y").output("y");
    let report = Folder::with(&[("m.onnx", model)])
        .run("olc bench m.onnx --cpu sse4.2 --threads 1 --runs 1 --json")
        .json();
    let kernel = report["kernels"].as_array().unwrap().last().unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    let single_ms = number(&kernel["operations"]) / number(&report["processor"]["gflops"]) / 1e6;
    let ratio = number(&kernel["least_ms"]) / single_ms;
    assert!(kernel["limit"] == "FMA" && (1.99..2.01).contains(&ratio), "{report}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn bench_counts_a_weight_as_widened_once_and_an_update_by_what_it_writes() {
    let model = Onnx::new(18)
        .input("x", ElementType::F16, "64 64")
        .constant("single", &olc_tests::random(&[64, 64], 0))
        .node("Cast", "single", "w")
        .attribute("to", 10)
        .node("MatMul", "x w", "y")
        .input("table", ElementType::F32, "1000 8")
        .input("row", ElementType::F32, "1 8")
        .constant("at", &Tensor::new(&[1, 1], &[5_i64]).unwrap())
        .node("ScatterND", "table at row", "z");
    let folder = Folder::with(&[("m.onnx", model.output("y").output("z"))]);
    let report = folder.run("olc bench m.onnx --cpu sse4.2 --runs 2 --json").json();
    let figure = |kind: &str, key: &str| {
        let mut kernels = report["kernels"].as_array().unwrap().iter();
        kernels.find(|kernel| kernel["kind"].as_str().unwrap().contains(kind)).unwrap()[key].as_f64().unwrap()
    };
    assert!((2.0..2.1).contains(&(figure("contraction", "operations") / 64_f64.powi(3))), "{report}");
    assert!((64.0..256.0).contains(&figure("update", "bytes")), "{report}");
}

/// The kernel of a benchmark's report that has an operator.
fn kernel_with<'a>(report: &'a Value, operator: &str) -> &'a Value {
    let mut kernels = report["kernels"].as_array().unwrap().iter();
    kernels.rfind(|kernel| operators(kernel).iter().any(|own| *own == operator)).unwrap()
}

#[test]
fn bench_counts_work_at_the_sizes_that_data_gave() {
    let model = Onnx::new(18)
        .input("x", ElementType::F32, "1000 64")
        .input("count", ElementType::I64, "1")
        .ints("zero", &[0])
        .constant("w", &olc_tests::random(&[64, 32], 0))
        .node("Slice", "x zero count", "rows")
        .node("MatMul", "rows w", "y");
    let folder = Folder::with(&[("m.onnx", model.output("y"))]);
    olc_tests::random(&[1000, 64], 0).save(folder.path("x.npy")).unwrap();
    for rows in [30, 700] {
        Tensor::new(&[1], &[rows]).unwrap().save(folder.path("count.npy")).unwrap();
        let report = folder.run("olc bench m.onnx -i x=x.npy -i count=count.npy --runs 1 --json").json();
        let mut kernels = report["kernels"].as_array().unwrap().iter();
        let product = kernels.find(|kernel| kernel["kind"] == "contraction").unwrap();
        assert_eq!(product["operations"], (2_i64 * rows * 64 * 32) as f64, "{report}");
        assert_eq!(product["bytes"], (4 * (rows * 64 + 64 * 32 + rows * 32)) as f64, "{report}");
    }
}

#[test]
fn bench_counts_only_the_keys_that_causal_attention_reaches() {
    let operations = |causal: i64| {
        let model = Onnx::new(23).input("x", ElementType::F32, "1 2 960 16").node("Attention", "x x x", "y");
        let folder = Folder::with(&[("m.onnx", model.attribute("is_causal", causal).output("y"))]);
        let report = folder.run("olc bench m.onnx --runs 1 --json").json();
        kernel_with(&report, "Attention")["operations"].as_f64().unwrap()
    };
    let share = operations(1) / operations(0);
    assert!((0.5..0.6).contains(&share), "{share}");
}

#[test]
fn bench_sets_no_limit_for_work_that_values_decide() {
    let model = Onnx::new(18)
        .input("boxes", ElementType::F32, "1 500 4")
        .input("scores", ElementType::F32, "1 3 500")
        .ints("most", &[10])
        .node("NonMaxSuppression", "boxes scores most", "y");
    let report =
        Folder::with(&[("m.onnx", model.output("y"))]).run("olc bench m.onnx --runs 1 --json").json();
    let mut kernels = report["kernels"].as_array().unwrap().iter();
    let suppression = kernels.find(|kernel| kernel["kind"] == "suppression").unwrap();
    assert!(
        ["operations", "limit", "share_of_limit"].iter().all(|key| suppression[key].is_null()),
        "{suppression}"
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn cpu_measures_every_level() {
    let report = Folder::with(&[]).run("olc cpu --cpu sse4.2 --json").json();
    let levels = report["memory"].as_array().unwrap();
    assert_eq!(levels.iter().map(|level| &level["name"]).collect::<Vec<_>>(), ["L1", "L2", "L3", "RAM"]);
    let figures = levels.iter().flat_map(|level| [&level["gigabytes_per_second"], &level["latency_ns"]]);
    assert!(
        figures.chain([&report["gflops"], &report["int8_gops"]]).all(|figure| figure.as_f64().unwrap() > 0.0)
    );
}

#[test]
fn verify_lists_proofs_and_the_checks_of_each_run() {
    let model = Onnx::new(17)
        .input("table", ElementType::F32, "rows 4")
        .input("picks", ElementType::I64, "n")
        .node("Gather", "table picks", "y")
        .output("y");
    let folder = Folder::with(&[("gather.onnx", model), ("add.onnx", models::add())]);
    let report = |name: &str| -> Value {
        serde_json::from_str(&folder.run(&format!("olc verify {name} --json")).succeeds().out).unwrap()
    };
    let add = report("add.onnx");
    assert_eq!(add["checks"], json!([]));
    assert_eq!(add["properties"][1]["name"], "bounds");
    assert!(add["properties"][1]["proved"].as_u64() >= Some(3), "{add}");
    let gather = report("gather.onnx");
    assert_eq!(gather["properties"][1]["checked"], 1);
    assert_eq!(gather["checks"][0]["reason"], "index from data");
    assert_eq!(gather["checks"][0]["nodes"].as_array().map(Vec::len), Some(1));
    let printed = folder.run("olc verify gather.onnx --timings").succeeds();
    assert!(
        printed.out.contains("index from data") && printed.err.contains("verify-graph"),
        "{}",
        printed.out
    );
}

#[test]
fn an_unknown_listing_is_refused_with_those_that_there_are() {
    let folder = Folder::with(&[("dense.onnx", crate::models::dense(4))]);
    for (name, help) in [("fuse", "asm, and the passes are sorts, dead-code"), ("lower:2", "lower runs once")]
    {
        let outcome = folder.run(&format!("olc inspect dense.onnx --emit {name}"));
        assert!(outcome.code == Some(2) && outcome.err.contains(help), "{outcome:?}");
    }
}
