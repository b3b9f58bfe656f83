//! Picks the pool's system layer. For olc itself, it also compiles the pool to one small object for C programs
//! to link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const OBJECT: &str = "olc_pool.o";

fn main() {
    for source in ["build.rs", "c-library", "src/abi.rs", "src/c_exports.rs", "src/pool"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let layer = system_layer();
    let is_portable = env::var_os("CARGO_FEATURE_PORTABLE_POOL").is_some();
    println!(r#"cargo::rustc-check-cfg=cfg(olc_pool, values("linux", "macos", "windows", "portable"))"#);
    println!(r#"cargo::rustc-cfg=olc_pool="{}""#, layer.filter(|_| !is_portable).unwrap_or("portable"));
    if env::var_os("CARGO_FEATURE_C_LIBRARY").is_some() {
        let out = PathBuf::from(variable("OUT_DIR"));
        match layer {
            Some(layer) => write_object(&out, layer),
            None => fs::write(out.join(OBJECT), []).expect("the output folder is writable"),
        }
    }
}

/// The layer whose calls of the system are written out for the target, if there is one.
fn system_layer() -> Option<&'static str> {
    let is_known = variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64"
        && matches!(variable("CARGO_CFG_TARGET_ARCH").to_str(), Some("x86_64" | "aarch64"));
    ["linux", "macos", "windows"]
        .into_iter()
        .find(|&layer| is_known && variable("CARGO_CFG_TARGET_OS") == layer)
}

fn variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"))
}

/// Stable Rust has no flag for Intel's CET, so these ask LLVM for `endbr64` wherever an indirect call may
/// land, and for no jump tables. The last one adds the note that says so.
const CET_FLAGS: [&str; 3] = [
    "-Cllvm-args=-x86-indirect-branch-tracking",
    "-Cllvm-args=-min-jump-table-entries=1000000",
    "--cfg=olc_cet",
];

fn write_object(out: &Path, layer: &str) {
    // Another version of LLVM may refuse those flags. The pool then has no note, and works all the same.
    let wants_cet = layer == "linux" && variable("CARGO_CFG_TARGET_ARCH") == "x86_64";
    let has_cet = wants_cet && compile(out, layer, &CET_FLAGS);
    assert!(has_cet || compile(out, layer, &[]), "the thread pool's C library does not compile");
}

/// Returns whether it succeeded.
fn compile(out: &Path, layer: &str, flags: &[&str]) -> bool {
    // Only a link runs the whole-program optimisation that leaves the object with no need of `core`.
    let status = Command::new(variable("RUSTC"))
        .args(["c-library/lib.rs", "--edition=2024", "--crate-name=olc_pool", "--crate-type=staticlib"])
        .args(["--emit=link,obj", "-Clto=fat", "-Cpanic=abort", "-Ccodegen-units=1", "-Copt-level=2"])
        .args(flags)
        .arg(format!(r#"--cfg=olc_pool="{layer}""#))
        .args(["-Crelocation-model=pic", "-Cforce-unwind-tables=yes", "--target"])
        .arg(variable("TARGET"))
        .arg("--out-dir")
        .arg(out)
        .status();
    status.expect("rustc starts").success()
}
