//! Finding a bad number: `--output`, `--find-nan`, and what `--check` says of NaNs.

use olc::ElementType;
use olc_tests::Onnx;

use crate::folder::Folder;
use crate::models::floats;

/// `y = softmax(where(keep, log(sqrt(x)), -inf))`, whose mask is meant to make infinities.
fn masked() -> Folder {
    let model = Onnx::new(17)
        .input("x", ElementType::F32, "n")
        .input("limit", ElementType::F32, "")
        .constant("never", &floats(&[], &[f32::NEG_INFINITY]))
        .node("Sqrt", "x", "root")
        .node("Log", "root", "log")
        .node("Less", "x limit", "keep")
        .node("Where", "keep log never", "scores")
        .node("Softmax", "scores", "y")
        .output("y");
    let folder = Folder::with(&[("m.onnx", model)]);
    floats(&[], &[10.0]).save(folder.path("limit.npy")).unwrap();
    folder
}

fn run(folder: &Folder, x: &[f32], flags: &str) -> crate::folder::Outcome {
    floats(&[x.len()], x).save(folder.path("x.npy")).unwrap();
    folder.run(&format!("olc run m.onnx -i x=x.npy -i limit=limit.npy {flags}"))
}

#[test]
fn any_tensor_can_be_an_output() {
    let folder = masked();
    let printed = run(&folder, &[4.0, 9.0], "--output root").succeeds().out;
    assert!(printed.contains("[2.0, 3.0]") && printed.lines().count() == 2, "{printed}");
    let report = folder.run("olc inspect m.onnx --output root --output x --dim n=2 --json").json();
    assert_eq!((report["inputs"].as_array().unwrap().len(), &report["outputs"][1]["name"]), (1, &"x".into()));
    let unknown = run(&folder, &[1.0], "--output roo");
    assert!(unknown.code == Some(2) && unknown.err.contains("[\"root\"]"), "{unknown:?}");
}

#[test]
fn compile_tells_its_file_from_tensors() {
    let folder = masked();
    for (flags, header, output) in [
        ("--output a.o", "a.h", "M_Y"),
        ("-o b.o --output root", "b.h", "M_ROOT"),
        ("--output c.o --output log", "c.h", "M_LOG"),
    ] {
        folder.run(&format!("olc compile m.onnx --dim n=2 {flags}")).succeeds();
        assert!(folder.text(header).contains(&format!("{output}_COUNT")), "{flags}");
    }
    assert!(folder.run("olc compile m.onnx --output root").err.contains("must end in"));
}

#[test]
fn the_first_node_that_makes_a_bad_number_is_named() {
    let folder = masked();
    for way in ["--find-nan", "--find-nan --interpret"] {
        assert!(run(&folder, &[1.0, 20.0], way).succeeds().err.contains("no node makes a NaN"));
        for (x, message) in [
            (&[1.0, -1.0][..], "\"root\" (Sqrt) makes a NaN"),
            (&[1.0, 0.0], "\"log\" (Log) makes an infinity"),
            (&[20.0, 30.0], "\"y\" (Softmax) makes a NaN"),
        ] {
            let found = run(&folder, x, way);
            assert!(found.code == Some(1) && found.err.contains(message), "{found:?}");
        }
        let given = run(&folder, &[1.0, f32::NAN], way).succeeds().err;
        assert!(given.contains("input \"x\" is NaN in 1 of 2"), "{given}");
    }
}

#[test]
fn weights_that_hold_a_nan_are_named() {
    for weights in [floats(&[2], &[1.0, f32::NAN]), floats(&[], &[f32::NAN])] {
        let model = Onnx::new(17)
            .input("x", ElementType::F32, "2")
            .constant("w", &weights)
            .node("Mul", "x w", "y")
            .output("y");
        let found = Folder::with(&[("m.onnx", model)]).run("olc run m.onnx --find-nan");
        assert!(found.err.contains("\"y\" (Mul) takes a NaN from the constant \"w\""), "{found:?}");
    }
}

#[test]
fn a_check_says_when_outputs_agree_by_being_nan() {
    let folder = masked();
    let sound = run(&folder, &[1.0, 2.0], "--check").succeeds().err;
    assert!(sound.contains("agrees") && !sound.contains("NaN"), "{sound}");
    let hollow = run(&folder, &[20.0, 30.0], "--check").succeeds().err;
    assert!(hollow.contains("output \"y\" is NaN in 2 of 2") && hollow.contains("--find-nan"), "{hollow}");
}
