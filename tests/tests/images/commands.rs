//! Pipelines on the command line.

use std::fs;

use crate::folder::Folder;

const BLUR: &str = "version = 1\n[[inputs]]\n[[stages]]\nname = 'soft'\noperation = 'blur'\n";

#[test]
fn a_pipeline_is_compiled_as_a_model_is() {
    let folder = Folder::with(&[]);
    folder.write("Blur.TOML", BLUR);
    folder.run("olc compile Blur.TOML --name blur --dim width=..640 --dim height=480 -o blur.o").succeeds();
    assert!(folder.text("blur.h").contains("#define BLUR_SOFT_MAX_COUNT 921600"));
}

#[test]
fn a_fault_of_the_file_exits_with_1_and_one_of_the_flags_with_2() {
    let folder = Folder::with(&[]);
    for (more, flags, code, words) in [
        ("sigm = 1", "", 1, "error: stage \"soft\" (blur) has no key \"sigm\"\n --> p.toml:6:1\n"),
        ("[target]\ndevice = 'cuda'", "", 1, "the only device is \"cpu\""),
        ("[target]\ncpus = ['native', 'avx3']", "", 1, "p.toml:7:19"),
        ("[target]\ntriple = 'm68k-unknown-linux-gnu'", "", 1, "p.toml:7:10"),
        ("", "--dim widht=3", 2, "did you mean \"width\"?"),
        ("", "--input-shape image=3,3", 2, "[height, width, channels]"),
        ("", "--last-token", 2, "only a language model"),
    ] {
        folder.write("p.toml", format!("{BLUR}{more}"));
        let outcome = folder.run(&format!("olc compile p.toml -o p.o {flags}"));
        assert!(outcome.code == Some(code) && outcome.err.contains(words), "{outcome:?}");
    }
    assert_eq!(folder.contents().len(), 1);
}

#[test]
fn all_of_each_example_is_proved() {
    let folder = Folder::with(&[]);
    let paths = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/images")).unwrap();
    for path in paths.map(|entry| entry.unwrap().path()).filter(|path| olc_image::is_pipeline(path)) {
        let report = folder.run_words(&["olc", "verify", "--json", path.to_str().unwrap()]).json();
        assert_eq!(report["checks"], serde_json::json!([]), "{}", path.display());
    }
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "takes AArch64 for a foreign target")]
fn the_target_table_counts_unless_a_flag_does_or_the_code_must_run_here() {
    let folder = Folder::with(&[]);
    folder.write("p.toml", format!("{BLUR}[target]\ntriple = 'aarch64-unknown-linux-gnu'\ncpus = 'neon'"));
    let machine = |flags: &str| {
        const ELF_MACHINE: usize = 18;
        folder.run(&format!("olc compile p.toml -o p.o {flags}")).succeeds();
        folder.read("p.o")[ELF_MACHINE]
    };
    assert_eq!([machine(""), machine("--target x86_64-unknown-linux-gnu")], [183, 62]);
    let run = folder.run("olc run p.toml --dim width=9 --dim height=4 --check").succeeds();
    assert!(run.err.contains("cannot run here"), "{run:?}");
}

#[test]
fn a_pipeline_is_a_case_of_olc_test() {
    let folder = Folder::with(&[]);
    folder.write("case/model.toml", BLUR);
    let grey = |level: u8| olc::Tensor::new(&[2, 2, 3], &[level; 12]).unwrap();
    folder.write("case/test_data_set_0/about.txt", "");
    grey(9).save(folder.path("case/test_data_set_0/input_0.npy")).unwrap();
    for (expected, code) in [(9, 0), (10, 0), (11, 1)] {
        grey(expected).save(folder.path("case/test_data_set_0/output_0.npy")).unwrap();
        assert_eq!(folder.run("olc test case").code, Some(code));
    }
}

#[test]
fn the_test_card_fits_a_fixed_pitch() {
    let folder = Folder::with(&[]);
    folder.write("p.toml", BLUR.replace("[[stages]]", "pitch = 100\nheight = 4\n[[stages]]"));
    assert_eq!(
        folder.run("olc run p.toml --json").json()["outputs"][0]["shape"],
        serde_json::json!([4, 33, 3])
    );
}

#[test]
fn a_run_that_fails_gives_the_sizes() {
    let folder = Folder::with(&[]);
    folder.write("p.toml", BLUR.replace("'blur'", "'crop'\nwidth = 9"));
    olc::Tensor::new(&[2, 5, 3], &[0_u8; 30]).unwrap().save(folder.path("x.npy")).unwrap();
    assert!(folder.run("olc run p.toml -i x.npy").err.contains("height is 2, width is 5"));
}

#[test]
fn beside_a_model_any_name_but_a_pictures_is_a_folder() {
    let model = olc_tests::Onnx::new(17).input("x", olc::ElementType::F32, "2").node("Neg", "x", "y");
    let folder = Folder::with(&[("m.onnx", model.output("y"))]);
    for name in ["v1.ff", "y=1", "out.npy"] {
        folder.run(&format!("olc run m.onnx -o {name}")).succeeds();
        assert!(folder.path(name).join("y.npy").exists(), "{name}");
    }
}
