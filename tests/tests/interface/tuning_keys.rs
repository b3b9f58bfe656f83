//! The entries of a tuning file from olc 0.1.0 still apply.
//!
//! That release gave the keys in `version_1.tuning.json` for [`model`], and used every entry. Each schedule differs
//! from its cost model's. Never rewrite the file: if this fails, users' files have gone stale too.

use std::collections::BTreeMap;

use olc::{ElementType, Tensor};
use olc_onnx::{ModelSource, import};
use olc_passes::Options;
use olc_targets::Target;
use olc_tests::{Onnx, random};
use serde_json::Value;

use crate::folder::Folder;

const FILE: &str = include_str!("version_1.tuning.json");

/// The entries of kernels that olc no longer makes for this model. Its product of bytes is a crossed sum, and its
/// attention's two products with the keys read a transposed copy of them.
const REPLACED: [&str; 3] = ["366e73e0d7243b1d", "4e553fa8b7e34401", "b11f694060874e4d"];

/// Kernels and stages of many kinds, most of them over open sizes.
fn model() -> Onnx {
    let bytes = |count: usize| (0..count).map(|position| (position * 37) as u8);
    let levels: Vec<i8> = bytes(64 * 32).map(u8::cast_signed).collect();
    let four_bits = |model: Onnx, output: &str| {
        let model = model.node("com.microsoft.MatMulNBits", "x codes scales", output);
        model.attribute("K", 64).attribute("N", 32).attribute("bits", 4).attribute("block_size", 32)
    };
    let model = Onnx::new(17)
        .input("image", ElementType::F32, "1 32 16 16")
        .input("x", ElementType::F32, "rows 64")
        .input("bytes", ElementType::U8, "rows 64")
        .input("places", ElementType::I64, "count")
        .input("q", ElementType::F32, "length 16")
        .input("k", ElementType::F32, "16 length")
        .constant("filters", &random(&[32, 32, 3, 3], 1))
        .constant("narrow", &random(&[24, 32, 3, 3], 2))
        .constant("w", &random(&[64, 48], 3))
        .constant("levels", &Tensor::new(&[64, 32], &levels).unwrap())
        .constant("codes", &Tensor::new(&[32, 2, 16], &bytes(32 * 32).collect::<Vec<_>>()).unwrap())
        .constant("scales", &random(&[64], 4))
        .constant("axis", &Tensor::new(&[], &[1_i64]).unwrap())
        .node("Conv", "image filters", "convolved")
        .attribute("pads", [1; 4])
        .node("MaxPool", "image", "pooled")
        .attribute("kernel_shape", [2, 2])
        .node("MatMul", "x w", "logits")
        .node("Softmax", "logits", "classes")
        .node("MatMulInteger", "bytes levels", "sums");
    let model = four_bits(four_bits(model, "exact"), "rounded")
        .attribute("accuracy_level", 4)
        .node("CumSum", "x axis", "scanned")
        .node("Gather", "w places", "picked")
        .node("ArgMax", "x", "best")
        .attribute("axis", 1)
        .node("MatMul", "q k", "scores")
        .node("Softmax", "scores", "weights")
        .node("MatMul", "weights q", "attended")
        .node("Conv", "image narrow", "other");
    let outputs = "convolved pooled classes sums exact rounded scanned picked best attended other";
    outputs.split(' ').fold(model, Onnx::output)
}

fn entries(file: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(file).unwrap()["entries"].as_array().unwrap().clone()
}

#[test]
fn each_entry_of_version_1_is_applied_to_its_kernel() {
    let text = |entry: &Value, field: &str| entry[field].as_str().unwrap().to_owned();
    let schedules: BTreeMap<String, String> =
        entries(FILE).iter().map(|entry| (text(entry, "kernel"), text(entry, "schedule"))).collect();
    let source = ModelSource::Bytes { bytes: model().bytes().into(), folder: None };
    let options = Options { schedules, ..Options::new(Target::named("avx2").unwrap().machine()) };
    let lowered = olc_passes::lower(import(&source, &Default::default()).unwrap(), &options).unwrap();
    let algorithms = lowered.algorithms.iter().map(|(knob, _)| knob);
    let knobs: Vec<_> =
        algorithms.chain(lowered.kernels.iter().flat_map(|kernel| &kernel.schedules)).collect();
    let is_applied = |entry: &Value| {
        knobs.iter().any(|knob| entry["kernel"] == knob.key && entry["schedule"] == knob.value)
    };
    let stale: Vec<Value> = entries(FILE).into_iter().filter(|entry| !is_applied(entry)).collect();
    assert_eq!(stale.iter().map(|entry| text(entry, "kernel")).collect::<Vec<_>>(), REPLACED, "{stale:#?}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn a_file_of_version_1_loads_and_keeps_its_entries_through_a_search() {
    let folder = Folder::with(&[("m.onnx", model()), ("dense.onnx", crate::models::dense(32))]);
    folder.write("t.json", FILE);
    folder.run("olc tune dense.onnx --cpu sse4.2 --tuning t.json --budget 0.1").succeeds();
    let kept = entries(&folder.text("t.json"));
    assert!(entries(FILE).iter().all(|entry| kept.contains(entry)));
    let note = folder.run("olc inspect m.onnx --cpu avx2 --tuning t.json").succeeds().err;
    let all = entries(FILE).len();
    assert!(note.contains(&format!("used {} of the {all} entries", all - REPLACED.len())), "{note}");
}
