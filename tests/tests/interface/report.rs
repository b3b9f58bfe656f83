//! What `olc inspect` says of missed fusions, and the page that it writes.

use olc::ElementType;
use olc_tests::{Onnx, random};
use serde_json::{Value, json};

use crate::folder::{Folder, has};
use crate::models;

/// `p = x @ w`, for steps to follow.
fn product() -> Onnx {
    Onnx::new(17)
        .input("x", ElementType::F32, "32 32")
        .constant("w", &random(&[32, 32], 0))
        .node("MatMul", "x w", "p")
}

/// Chooses between `tanh(p)` and `p @ w`.
fn choice() -> Onnx {
    let branch = |operator, inputs| Onnx::new(17).node(operator, inputs, "inner").output("inner");
    let model = product().input("flag", ElementType::BOOL, "").node("If", "flag", "y");
    model.attribute("then_branch", branch("Tanh", "p")).attribute("else_branch", branch("MatMul", "p w"))
}

/// The JSON that a page holds.
fn data(page: &str) -> Value {
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

fn page_data(model: Onnx, flags: &str) -> Value {
    let folder = Folder::with(&[("m.onnx", model)]);
    folder.run(&format!("olc inspect m.onnx --html m.html {flags}")).succeeds();
    data(&folder.text("m.html"))
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn each_missed_fusion_has_the_reason_that_the_pass_had() {
    let attention = product().node("Softmax", "p", "s").node("MatMul", "s x", "y");
    let half = product().ints("zero", &[0]).ints("half", &[16]).node("Slice", "p zero half", "s");
    let cases = [
        (product().node("Relu", "p", "y"), &[][..]),
        (product().node("Softmax", "p", "y"), &[]),
        (attention.clone(), &[]),
        (attention.output("s"), &["attention shared-scores"]),
        (product().node("Sinh", "p", "y"), &["epilogue calls-libm"]),
        (product().node("Cast", "p", "y").attribute("to", 7), &["epilogue lane-width"]),
        (product().node("Transpose", "p", "t").node("Add", "p t", "y"), &["epilogue read-twice"]),
        (half.node("Relu", "s", "y"), &["epilogue not-one-to-one"]),
        (product().node("Transpose", "p", "y"), &["epilogue rearranged"]),
        (product().node("Exp", "x", "e").node("MatMul", "e w", "y"), &["prologue operand"]),
        (product().node("Exp", "x", "e").node("Neg", "e", "y").output("e"), &["prologue shared"]),
        (choice(), &["epilogue control-flow"]),
    ];
    for (number, (model, expected)) in cases.into_iter().enumerate() {
        let folder = Folder::with(&[("m.onnx", model.output("y"))]);
        let report = folder.run("olc inspect m.onnx --cpu avx2 --json").json();
        let missed = report["missed_fusions"].as_array().unwrap();
        let word = |miss: &Value, key| miss[key].as_str().unwrap().to_owned();
        let found: Vec<_> =
            missed.iter().map(|miss| word(miss, "fusion") + " " + &word(miss, "reason")).collect();
        assert_eq!(found, expected, "case {number}");
        if let Some(miss) = missed.first() {
            assert!(miss["from"].as_u64() < miss["to"].as_u64() && miss["tensor"] == "f32[32, 32]", "{miss}");
            assert!(
                folder
                    .run("olc inspect m.onnx --cpu avx2")
                    .succeeds()
                    .out
                    .contains(&word(miss, "explanation"))
            );
        }
    }
}

#[test]
fn the_page_follows_data_through_branches() {
    let data = page_data(choice().output("y"), "--no-profile");
    let [then, otherwise] = [1, 2].map(|kernel| json!([{"kernel": kernel, "from": ["kernel-0"]}]));
    assert_eq!(
        data["flow"],
        json!([{"kernel": 0, "from": ["input-0"]}, {"branches": [then, otherwise], "from": ["input-1"]}])
    );
    assert_eq!(data["outputs"][0]["from"], json!(["kernel-1", "kernel-2"]));
    assert_eq!(
        data["slots"][0]["tenants"],
        json!([{"type": "f32[32, 32]", "bytes": 4096.0, "start": 0, "end": 3}])
    );
    assert_eq!(data["run"], Value::Null);
}

#[test]
fn the_page_has_times_or_says_why_not() {
    let data = page_data(models::dense(64), "");
    assert_eq!((&data["sizes"], &data["run"]["kernels"][0]["position"]), (&json!([["rows", 1]]), &json!(0)));
    assert!(data["run"]["kernels"][0]["share_of_limit"].as_f64().unwrap() > 0.0);

    let data = page_data(models::dense(64), "--target x86_64-pc-windows-msvc");
    assert!(data["run"].is_null() && data["failure"].as_str().unwrap().contains("windows"), "{data}");

    let pairs =
        Onnx::new(17).input("x", ElementType::F32, "n").ints("shape", &[2]).node("Reshape", "x shape", "y");
    let data = page_data(pairs.output("y"), "");
    assert!(data["run"].is_null() && data["failure"].as_str().unwrap().contains("Reshape"), "{data}");
}

#[test]
fn names_stay_text() {
    const NAME: &str = "</script><img src=x onerror=alert(1)><!--<script>\u{1b}[2J\u{202e}";
    let mut model = Onnx::new(17).input(NAME, ElementType::F32, "<b>").node("Relu", "x", "y").output("y");
    model.graph.node[0].name = NAME.into();
    model.graph.node[0].input[0] = NAME.into();
    let folder = Folder::with(&[("m.onnx", model)]);
    assert_eq!(folder.run("olc inspect m.onnx --json").json()["kernels"][0]["nodes"][0]["name"], NAME);
    for flags in ["", "--emit import", "--emit graph"] {
        let printed = folder.run(&format!("olc inspect m.onnx {flags}")).succeeds().out;
        assert!(printed.contains("<img") && !printed.contains(['\u{1b}', '\u{202e}']), "{printed:?}");
    }

    folder.run("olc inspect m.onnx --html m.html --no-profile").succeeds();
    let page = folder.text("m.html");
    assert!(data(&page)["inputs"][0]["name"] == NAME && !page.contains("<img") && !page.contains("<b>"));
    if !has("chromium") {
        return;
    }
    // Chromium's sandbox does not start under root.
    let sandbox = if folder.run("id -u").out.trim() == "0" { "--no-sandbox" } else { "" };
    let offline = "--disable-background-networking --disable-component-update --disable-sync --disable-quic";
    let browser = format!(
        "chromium --headless --disable-gpu --no-first-run --user-data-dir=profile {offline} {sandbox}"
    );
    let drawn = folder.run(&format!("{browser} --dump-dom m.html")).succeeds().out;
    let (_, detail) = drawn.split_once("<aside").unwrap();
    assert!(detail.contains("&lt;/script&gt;&lt;img src=x") && !drawn.contains("<img"), "{drawn}");
}
