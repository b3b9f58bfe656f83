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
    /// `product` is the manifest's line for what is built, in which `SOURCE` stands for the path of `source`.
    fn write(name: &str, source: &str, product: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(folder.join("models")).unwrap();
        let [runtime, program] = ["runtime-support", &format!("tests/tests/build_script/package/{source}")]
            .map(|path| format!("{:?}", format!("{ROOT}/{path}")));
        let product = product.replace("SOURCE", &program);
        let manifest = format!(
            r#"package = {{ name = "fixture", edition = "2021" }}
            workspace = {{}}
            {product}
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
    let package =
        Package::write("build-script", "program.rs", r#"bin = [{ name = "fixture", path = SOURCE }]"#);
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

/// `OLC_WASM_RUSTC` may name another compiler, which has the target's standard library.
#[test]
fn a_package_builds_for_webassembly() {
    const TARGET: &str = "wasm32-unknown-unknown";
    let [rustc, node] = [("OLC_WASM_RUSTC", "rustc"), ("NODE", "node")]
        .map(|(name, usual)| std::env::var(name).unwrap_or(usual.into()));
    let libraries = Command::new(&rustc).args(["--print", "target-libdir", "--target", TARGET]).output();
    let has_library =
        libraries.is_ok_and(|path| Path::new(String::from_utf8_lossy(&path.stdout).trim()).exists());
    if !has_library || Command::new(&node).arg("--version").output().is_err() {
        return println!("skipping: it needs Node, and Rust's standard library for {TARGET}");
    }
    let package =
        Package::write("build-script-wasm", "wasm.rs", r#"lib = { crate-type = ["cdylib"], path = SOURCE }"#);
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--offline", "--target", TARGET, "--target-dir", "target"]).env("RUSTC", rustc);
    let built = build.current_dir(&package.0).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let module = format!("new WebAssembly.Module(fs.readFileSync('target/{TARGET}/debug/fixture.wasm'))");
    let call = format!("String(new WebAssembly.Instance({module}).exports.first())");
    let run = Command::new(node).args(["-p", &call]).current_dir(&package.0).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&run.stdout).trim(), "80", "{}", String::from_utf8_lossy(&run.stderr));
}

#[test]
fn outside_a_build_script_it_says_so() {
    let output = Command::new(SCRIPT).env_remove("OUT_DIR").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).starts_with("cargo::error=`olc::Build` works only in"));
}
