//! Tuning files, and the search's moves. Nothing here depends on how fast anything runs.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use olc::{CompileOptions, ElementType, SessionOptions, Stage, Tensor, TuneOptions};
use olc_ir::graph::{ConstantCache, Graph};
use olc_onnx::{ModelSource, import};
use olc_passes::Lowered;
use olc_targets::{Target, Weights as _};
use olc_tests::Onnx;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::models::dense;

/// The key of `dense(32)` with 8 rows. If it changes, users' tuning files stop applying.
const DENSE: &str = "cfe608d1b871de71";
const SLOW: &str = "vector i1 4x1; order i1 i0";
const COMPILE: &str = "olc compile m.onnx -o m.o --dim rows=8 --cpu sse4.2 --tuning t.json";
const TUNE: &str = "olc tune m.onnx --dim rows=8 --cpu sse4.2 --tuning t.json";

fn entry(kernel: &str, cpu: &str, threads: usize, schedule: &str) -> Value {
    json!({"kernel": kernel, "cpu": cpu, "threads": threads, "schedule": schedule})
}

fn file(entries: impl IntoIterator<Item = Value>) -> String {
    format!("{:#}", json!({"format": "olc-tuning", "version": 1, "entries": Value::from_iter(entries)}))
}

fn folder(contents: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::with(&[("m.onnx", dense(32))]);
    folder.write("t.json", contents);
    folder
}

fn schedule(folder: &Folder, flags: &str) -> Value {
    let summary = folder.run(&format!("olc inspect m.onnx --dim rows=8 --cpu sse4.2 --json {flags}")).json();
    summary["kernels"][0]["schedules"][0].clone()
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn only_the_entry_for_this_kernel_cpu_and_thread_count_applies() {
    let other = "vector i1 4x2; order i0 i1";
    let folder = folder(file([
        entry(DENSE, "sse4.2", 1, SLOW),
        entry(DENSE, "sse4.2", 2, other),
        entry(DENSE, "avx2", 3, "nonsense"),
        entry("0123456789abcdef", "sse4.2", 1, "nonsense"),
    ]));
    assert_eq!(schedule(&folder, "--tuning t.json --threads 1"), SLOW);
    assert_eq!(schedule(&folder, "--tuning t.json --threads 2"), other);
    assert_eq!(schedule(&folder, "--tuning t.json --threads 3"), schedule(&folder, ""));
    assert!(folder.run(&format!("{COMPILE} --threads 1")).succeeds().err.contains("used 1 of the 2 entries"));
    let unsure = folder.run(COMPILE);
    assert!(unsure.code == Some(2) && unsure.err.contains("--threads"), "{unsure:?}");
    folder.run("olc run m.onnx --dim rows=8 --cpu sse4.2 --tuning t.json --threads 2 --check").succeeds();
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn a_group_can_be_written_by_hand() {
    let model = Onnx::new(20).input("x", ElementType::F32, "40 64").node("Softmax", "x", "y").output("y");
    let folder = Folder::with(&[("m.onnx", model)]);
    let listed = folder.run("olc tune m.onnx --cpu sse4.2 --budget 0 --json").json();
    let site = &listed["groups"][0];
    assert!(site["description"].as_str().unwrap().starts_with("group from reduction+"), "{site}");
    let flags = "m.onnx --cpu sse4.2 --tuning t.json";
    let write = |schedule: &str| {
        folder.write("t.json", file([entry(site["kernel"].as_str().unwrap(), "sse4.2", 1, schedule)]))
    };
    let kinds = |schedule: &str| {
        write(schedule);
        folder.run(&format!("olc run {flags} --check")).succeeds();
        let summary = folder.run(&format!("olc inspect {flags} --json")).json();
        summary["kernels"][0]["kind"].as_str().unwrap().split('+').count()
    };
    assert_eq!(kinds("alone"), 1);
    assert_eq!(kinds("group 2; shared 1; rows 7"), 2);
    for (schedule, problem) in [
        ("grup 2", "must be"),
        ("group 7; shared 1; rows 7", "cannot group 7"),
        ("group 2; shared 1; rows 0", "from 1 to 65536"),
        ("group 2; shared 1; rows 2; columns 8", "needs two shared axes"),
    ] {
        write(schedule);
        let refused = folder.run(&format!("olc inspect {flags}"));
        assert!(refused.code != Some(0) && refused.err.contains(problem), "{refused:?}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn a_file_loads_as_editors_save_it() {
    let text = file([entry(DENSE, "sse4.2", 1, SLOW)]).replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let wide = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    for bytes in
        [text.into_bytes(), marked.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)]
    {
        assert_eq!(schedule(&folder(bytes), "--tuning t.json"), SLOW);
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn a_bad_file_is_refused_and_left_as_it_is() {
    let with = |schedule| file([entry(DENSE, "sse4.2", 1, schedule)]);
    for (contents, cause) in [
        (String::new(), "it is empty"),
        (with(SLOW)[..60].into(), "at line 5"),
        ("[1, 2]".into(), "lacks \"format\""),
        (r#"{"format": "olc-tuning", "version": 2}"#.into(), "version 2"),
        (with(SLOW).replace("\"schedule\"", "\"shedule\""), "missing field `schedule`"),
        (file([entry(DENSE, "sse4.2", 1, SLOW), entry(DENSE, "sse4.2", 1, "scalar")]), "two schedules"),
        (with("vector i1 16x1; order i0 i1"), "cannot run 1 vectors of 16 lanes along i1"),
        (with("scalar; order i0"), "must order each of i0 i1 once"),
        (with("scalar; blocks i2/4; order i0 i1; parallel"), "cannot cut i2"),
        (with("faster; order i0 i1"), "cannot be read: \"faster\""),
    ] {
        let folder = folder(&contents);
        let before = folder.contents();
        for command in [COMPILE, TUNE] {
            let outcome = folder.run(command);
            assert!(
                outcome.err.contains("error: t.json") && outcome.err.contains(cause),
                "{cause}: {outcome:?}"
            );
            assert_eq!((outcome.code, folder.contents()), (Some(1), before.clone()));
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn tuning_keeps_the_entries_that_do_not_apply() {
    let mut stale = entry("0123456789abcdef", "sse4.2", 1, "what no olc can read");
    stale["description"] = json!("of another model");
    stale["remark"] = json!("mine");
    let folder =
        folder(file([stale.clone(), entry(DENSE, "sse4.2", 1, SLOW), entry(DENSE, "sse4.2", 2, SLOW)]));
    let report = folder.run(&format!("{TUNE} --budget 0.3 --json")).json();
    assert_eq!((&report["kernels"][0]["kernel"], &report["rejected"]), (&json!(DENSE), &json!([])));
    assert_eq!(report["kernels"][0]["description"], "f32 contraction i0=8 i1=32 over i2=32");
    let saved: Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
    assert_eq!(saved["entries"][0], stale);
    assert_eq!(schedule(&folder, "--tuning t.json --threads 2"), SLOW);
    assert_eq!(schedule(&folder, "--tuning t.json --threads 1"), report["kernels"][0]["schedule"]);
}

fn noise(shape: &[usize], random: &mut fastrand::Rng) -> Tensor {
    let values: Vec<f32> = (0..shape.iter().product()).map(|_| random.f32() - 0.5).collect();
    Tensor::new(shape, &values).unwrap()
}

/// Layers of several kinds, at sizes that no tile divides, and an input.
fn network(random: &mut fastrand::Rng) -> (Onnx, [Tensor; 1]) {
    let model = Onnx::new(17)
        .input("x", ElementType::F32, "batch 5 9 7")
        .constant("filters", &noise(&[19, 5, 3, 3], random))
        .constant("depthwise", &noise(&[19, 1, 3, 3], random))
        .node("Conv", "x filters", "a")
        .attribute("pads", [1, 1, 1, 1])
        .node("Conv", "a depthwise", "b")
        .attribute("group", 19)
        .attribute("pads", [1, 1, 1, 1])
        .node("Transpose", "b", "c")
        .attribute("perm", [0, 1, 3, 2])
        .node("MatMul", "b c", "d")
        .node("Softmax", "d", "y")
        .output("y");
    (model, [noise(&[3, 5, 9, 7], random)])
}

#[test]
fn a_search_that_is_stopped_leaves_a_file_that_compiles() {
    let (onnx, inputs) = network(&mut fastrand::Rng::with_seed(1));
    let folder = Folder::with(&[]);
    let model = onnx.load();
    let options = CompileOptions::new().tuning(folder.path("new.json"));
    let mut calls = 0;
    let stop = |_: &_| {
        calls += 1;
        ControlFlow::Break(())
    };
    let tuned = model.tune(&inputs, &options, &TuneOptions::new().budget(Duration::MAX), stop).unwrap();
    assert_eq!((calls, tuned.candidates, tuned.rejected), (1, 1, Vec::new()));
    model.compile(&options).unwrap();
}

fn lower(graph: &Graph, target: &Target, schedules: BTreeMap<String, String>) -> Lowered {
    let options = olc_passes::Options { schedules, ..olc_passes::Options::new(target.machine()) };
    olc_passes::lower(graph.clone(), &options).unwrap()
}

#[test]
fn every_algorithm_and_any_walk_of_moves_gives_the_right_result() {
    let random = &mut fastrand::Rng::with_seed(2);
    let (onnx, inputs) = network(random);
    let folder = Folder::with(&[]);
    let model = onnx.load();
    let target = Target::named(Target::named("native").unwrap().name()).unwrap();
    let expected = model.interpret(&inputs, 0).unwrap();
    let source = ModelSource::Bytes { bytes: onnx.bytes().into(), folder: None };
    let graph = import(&source, &Default::default()).unwrap();
    let mut cache = ConstantCache::default();
    let layer = lower(&graph, &target, BTreeMap::new()).algorithms.remove(0).0;
    let mut plans = std::collections::BTreeSet::new();
    for algorithm in layer.moves("", 2) {
        let mut values = BTreeMap::from([(layer.key.clone(), algorithm.value)]);
        for knob in
            lower(&graph, &target, values.clone()).kernels.into_iter().flat_map(|kernel| kernel.schedules)
        {
            let step =
                |value: String, _| random.choice(knob.moves(&value, 2)).map_or(value, |step| step.value);
            values.insert(knob.key.clone(), (0..6).fold(knob.naive_value(), step));
        }
        folder.write("t.json", file(values.iter().map(|(key, value)| entry(key, target.name(), 2, value))));
        let compiled =
            model.compile(&CompileOptions::new().cpu(target.name()).tuning(folder.path("t.json"))).unwrap();
        let got = compiled.session(&SessionOptions::new().threads(2)).unwrap().run(&inputs).unwrap();
        let [got, expected] = [&got, &expected].map(|outputs| outputs[0].as_slice::<f32>().unwrap());
        assert!(got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{values:#?}");
        // Weights that are kept from other builds are the same bytes, and are not worked out again.
        let mut kept = || {
            let weights = lower(&graph, &target, values.clone()).weights;
            let mut fresh = Vec::new();
            let mut cached = Vec::new();
            let mut tensors = Vec::new();
            weights.write_to(&mut fresh).unwrap();
            weights
                .write_with(&mut cached, |constant| tensors.push_mut(cache.tensor(constant)).clone())
                .unwrap();
            assert!(cached == fresh);
            tensors.into_iter().max_by_key(|tensor| tensor.bytes.len()).unwrap().bytes
        };
        assert_eq!(kept().as_ptr(), kept().as_ptr());
        plans.insert(compiled.emit(Stage::Graph).unwrap());
    }
    assert_eq!(plans.len(), 5);
}

fn entries(folder: &Folder, name: &str) -> Vec<Value> {
    let contents: Value = serde_json::from_str(&folder.text(name)).unwrap();
    contents["entries"].as_array().unwrap().clone()
}

#[test]
fn files_are_merged() {
    let folder = folder(file([entry("a", "avx2", 1, "old"), entry("b", "avx2", 1, "same")]));
    let mut noted = entry("a", "neon", 4, "other machine");
    noted["note"] = json!("kept");
    folder.write(
        "1.json",
        file([entry("a", "avx2", 1, "first"), entry("b", "avx2", 1, "same"), noted.clone()]),
    );
    folder.write("2.json", file([entry("a", "avx2", 1, "last")]));
    folder.write("bad.json", "{");
    let before = folder.contents();
    assert!(folder.run("olc merge-tuning 1.json bad.json -o t.json").err.contains("bad.json"));
    assert_eq!(folder.contents(), before);

    let said = folder.run("olc merge-tuning 1.json 2.json -o t.json").succeeds().out;
    assert!(said.contains("3 schedules: 1 added, 1 replaced"), "{said}");
    let merged = entries(&folder, "t.json");
    assert_eq!(
        Vec::from_iter(merged.iter().map(|entry| &entry["schedule"])),
        ["last", "same", "other machine"]
    );
    assert_eq!(merged[2]["note"], "kept");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn processes_that_update_one_file_lose_no_entry() {
    const WRITERS: usize = 12;
    let folder = folder(file((0..2000).map(|kernel| entry(&kernel.to_string(), "neon", 1, "s"))));
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let folder = &folder;
            folder.write(&format!("{writer}.json"), file([entry("k", &format!("machine {writer}"), 1, "s")]));
            scope.spawn(move || folder.run(&format!("olc merge-tuning {writer}.json -o t.json")).succeeds());
        }
        scope.spawn(|| folder.run(&format!("{TUNE} --budget 0.2")).succeeds());
    });
    let others = entries(&folder, "t.json").into_iter().filter(|entry| entry["cpu"] != "sse4.2");
    assert_eq!(others.count(), 2000 + WRITERS);
}
