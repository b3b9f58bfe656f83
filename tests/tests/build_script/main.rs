//! `olc::Build`, in a package that Cargo builds and runs.
//!
//! So that olc is not compiled again, the package's build script only starts `package/build.rs`, which is
//! a program of this crate.

mod models;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const SCRIPT: &str = env!("CARGO_BIN_EXE_fixture-build-script");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const NO_TUNING: &str = r#"{"format": "olc-tuning", "version": 1, "entries": []}"#;

struct Package(PathBuf);

impl Package {
    /// Its folder is kept, with the dependencies that Cargo compiles there.
    fn write() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build-script");
        fs::create_dir_all(folder.join("models")).unwrap();
        let [runtime, program] = ["runtime-support", "tests/tests/build_script/package/program.rs"]
            .map(|path| format!("{:?}", format!("{ROOT}/{path}")));
        let manifest = format!(
            r#"package = {{ name = "fixture", edition = "2021" }}
            workspace = {{}}
            bin = [{{ name = "fixture", path = {program} }}]
            dependencies.olc-runtime = {{ path = {runtime}, features = ["half", "rayon"] }}
            profile.dev.debug = false"#
        );
        let script = format!(
            "fn main() {{ assert!(std::process::Command::new({SCRIPT:?}).status().unwrap().success()); }}"
        );
        for (name, text) in
            [("Cargo.toml", &*manifest), ("build.rs", &script), ("models/tuning.json", NO_TUNING)]
        {
            fs::write(folder.join(name), text).unwrap();
        }
        fs::copy(format!("{ROOT}/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
        models::write_all(&folder.join("models"));
        Self(folder)
    }

    fn cargo(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO"));
        command.args(arguments.split(' ')).current_dir(&self.0).env("CARGO_TERM_COLOR", "never");
        command.env("CARGO_TARGET_DIR", self.0.join("target")).output().unwrap()
    }

    /// What the program prints, and whether Cargo built it first.
    #[track_caller]
    fn run(&self) -> (String, bool) {
        let output = self.cargo("run --offline");
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !log.contains("warning"), "{log}");
        (String::from_utf8(output.stdout).unwrap(), log.contains("Compiling fixture"))
    }

    #[track_caller]
    fn fails_with(&self, message: &str) {
        let output = self.cargo("build --offline");
        let log = String::from_utf8_lossy(&output.stderr);
        let is_reported =
            log.lines().any(|line| line.starts_with("error: fixture") && line.contains(message));
        assert!(!output.status.success() && is_reported, "{log}");
    }
}

#[test]
fn a_package_builds_its_models_and_follows_their_files() {
    let package = Package::write();
    let models = package.0.join("models");
    assert_eq!(package.run(), ("80\n".into(), true));
    assert_eq!(package.run(), ("80\n".into(), false));

    // Each failure follows a success, since Cargo always runs a script again after it has failed.
    fs::write(models.join("tuning.json"), "{").unwrap();
    package.fails_with("models/tuning.json");
    fs::write(models.join("tuning.json"), NO_TUNING).unwrap();
    package.run();

    models::write_dense_weights(&models, 0.25);
    assert_eq!(package.run(), ("40\n".into(), true));

    if package.cargo("clippy --version").status.success() {
        let lints = package.cargo("clippy --offline -- -D warnings");
        assert!(lints.status.success(), "{}", String::from_utf8_lossy(&lints.stderr));
    } else {
        println!("skipped the lints: needs clippy");
    }

    fs::write(models.join("dense.onnx"), "<html>").unwrap();
    package.fails_with("models/dense.onnx: not an ONNX model");
}

#[test]
fn outside_a_build_script_it_says_so() {
    let output = Command::new(SCRIPT).env_remove("OUT_DIR").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).starts_with("cargo::error=`olc::Build` works only in"));
}
