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
        ("[target]\ncpus = ['avx2', 'avx3']", "", 1, "p.toml:7:17"),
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
