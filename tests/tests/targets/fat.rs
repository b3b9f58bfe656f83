//! Objects with code for several processors.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::{Onnx, assert_close, cpus, random};

use crate::driver::{HOST, Tools};
use crate::folder::Folder;
use crate::{assert_right, inputs, network};

const ALL: &str = "avx512,avx2,sse4.2";

const HASWELL: Tools = Tools { emulator: "qemu-x86_64 -cpu Haswell", ..HOST };
const NEHALEM: Tools = Tools { emulator: "qemu-x86_64 -cpu Nehalem", ..HOST };
const CORE_2: Tools = Tools { emulator: "qemu-x86_64 -cpu core2duo", ..HOST };

fn linked(cpu: &str) -> Folder {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.run(&format!("olc compile model.onnx -o model.o --cpu {cpu}")).succeeds();
    HOST.link(&folder, "model.o");
    folder
}

#[test]
fn each_processor_runs_the_best_variant_that_it_can() {
    if !HASWELL.are_installed() {
        return;
    }
    let folder = linked("sse4.2,avx512,avx2");
    let [here, fused, unfused] = [HOST, HASWELL, NEHALEM].map(|tools| {
        let outputs = tools.run(&folder, &inputs(5), "").unwrap();
        assert_right(&outputs, &network(1), &inputs(5), tools.emulator);
        let message = tools.run(&folder, &inputs(48), "").unwrap_err();
        assert!(message.contains("picked") && message.contains("range"), "{message}");
        let message = tools.run(&folder, &[random(&[1], 0), random(&[1], 0)], "").unwrap_err();
        assert!(message.starts_with("input \"image\" has the wrong rank"), "{message}");
        outputs
    });
    assert!(fused != unfused, "only the variant for AVX2 rounds a multiply-add once");
    let compiled = network(1).load().compile(&CompileOptions::new().cpu("sse4.2,avx512,avx2")).unwrap();
    assert!(compiled.session(&SessionOptions::new()).unwrap().run(&inputs(5)).unwrap() == here);
}

#[test]
fn a_processor_that_can_run_nothing_is_told_what_it_lacks() {
    if !HASWELL.are_installed() {
        return;
    }
    for (cpu, tools, feature) in [
        (ALL, CORE_2, "SSE4.1"),
        ("avx2,avx512", NEHALEM, "AVX"),
        ("avx512,avx2-vnni", HASWELL, "AVX-VNNI"),
        ("avx512", HASWELL, "AVX-512F"),
    ] {
        let message = tools.run(&linked(cpu), &inputs(5), "").unwrap_err();
        assert_eq!(message, format!("this processor lacks {feature}, which the model was compiled for"));
    }
}

/// Products of floats and of bytes, with 4-bit weights, and a look-up in a table that a product packs.
fn products() -> (Onnx, [Tensor; 3]) {
    let bytes = |shape: &[usize], seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let values: Vec<u8> = (0..shape.iter().product()).map(|_: usize| random.u8(..)).collect();
        Tensor::new(shape, &values).unwrap()
    };
    let signed = Tensor::from_bytes(ElementType::I8, &[256, 328], bytes(&[256, 328], 1).bytes()).unwrap();
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "rows 256")
        .input("levels", ElementType::U8, "rows 256")
        .input("tokens", ElementType::I64, "2")
        .constant("table", &random(&[256, 328], 2))
        .constant("signed", &signed)
        .constant("nibbles", &bytes(&[328, 8, 16], 3))
        .constant("scales", &random(&[328 * 8], 4))
        .node("MatMul", "x table", "floats")
        .node("Gather", "table tokens", "embedded")
        .node("MatMulInteger", "levels signed", "integers")
        .node("com.microsoft.MatMulNBits", "x nibbles scales", "narrow")
        .attribute("K", 256)
        .attribute("N", 328)
        .attribute("block_size", 32);
    let model = ["floats", "embedded", "integers", "narrow"].into_iter().fold(model, Onnx::output);
    (model, [random(&[9, 256], 5), bytes(&[9, 256], 6), Tensor::new(&[2], &[255_i64, 7]).unwrap()])
}

#[test]
fn variants_read_one_copy_of_the_weights() {
    let folder = Folder::with(&[("network.onnx", network(1)), ("products.onnx", products().0)]);
    for model in ["network.onnx", "products.onnx"] {
        let size = |cpu: &str| {
            let report = folder.run(&format!("olc inspect {model} --json --cpu {cpu}")).json();
            report["weights_bytes"].as_f64().unwrap()
        };
        for (first, list) in [("avx512", ALL), ("avx2", "avx2,sse4.2,avx512-vnni")] {
            let alone = size(first);
            let fat = size(list);
            assert!(fat < 1.25 * alone, "{model}: {fat} bytes for {list}, and {alone} for {first}");
        }
    }
}

#[test]
fn a_variant_can_read_the_formats_of_any_other() {
    let (model, inputs) = products();
    for runs in cpus() {
        // The best that the host has is what runs, so that must not be the first.
        let can_lead = |cpu: &&str| {
            let target = olc_targets::Target::named(cpu).unwrap();
            !target.runs_here() || target.rank() < olc_targets::Target::named(runs).unwrap().rank()
        };
        for first in ["sse4.2", "avx2", "avx2-vnni", "avx512-bf16"].into_iter().filter(can_lead) {
            let list = format!("{first},{runs}");
            let compiled = model.load().compile(&CompileOptions::new().cpu(&list)).unwrap();
            let outputs = compiled.session(&SessionOptions::new()).unwrap().run(&inputs).unwrap();
            assert_right(&outputs, &model, &inputs, &list);
        }
    }
}

#[test]
fn commands_take_a_list() {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    let Some(best) = cpus().pop() else { return };
    let flags = "model.onnx --cpu sse4.2,avx512,avx2,sse4.2";
    let report = folder.run(&format!("olc inspect {flags} --json")).json();
    assert_eq!(report["cpu"], best);
    assert_eq!(report["cpus"], serde_json::json!(["avx512", "avx2", "sse4.2"]));
    let plan = folder.run(&format!("olc inspect {flags} --emit plan")).succeeds().out;
    assert!(plan.starts_with("# for avx512:\n") && plan.contains("\n# for sse4.2:\n"), "{plan}");
    folder.run(&format!("olc run {flags} --check")).succeeds();

    let outcome = folder.run("olc compile model.onnx -o model.o --cpu avx2,pentium");
    assert!(outcome.code == Some(2) && outcome.err.contains("unknown CPU \"pentium\""), "{outcome:?}");
}

#[test]
fn variants_tell_two_packings_of_one_constant_apart() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "8 48")
        .input("z", ElementType::F32, "80 48")
        .constant("w", &random(&[48, 80], 1))
        .node("MatMul", "x w", "y")
        .node("Transpose", "w", "turned")
        .node("Add", "z turned", "u")
        .output("y")
        .output("u")
        .load();
    let inputs = [random(&[8, 48], 2), random(&[80, 48], 3)];
    let expected = model.interpret(&inputs, 0).unwrap();
    for list in ["avx2,avx512", "sse4.2,avx2"] {
        let compiled = model.compile(&CompileOptions::new().cpu(list));
        let Ok(mut session) = compiled.unwrap().session(&SessionOptions::new()) else {
            eprintln!("skipping {list}: this processor cannot run it");
            continue;
        };
        for (got, expected) in session.run(&inputs).unwrap().iter().zip(&expected) {
            assert_close(got, expected, 1e-5, list);
        }
    }
}
