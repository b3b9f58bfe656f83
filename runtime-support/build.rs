//! Picks the pool's system layer. For olc itself, it also compiles the pool to one small object, and an
//! archive of it, for C programs to link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const EXPORTS: [&str; 3] = ["olc_pool_create", "olc_pool_create_with", "olc_pool_destroy"];

fn main() {
    for source in ["build.rs", "c-library", "src/abi.rs", "src/c_exports.rs", "src/pool"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let is_linux = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64"
        && matches!(variable("CARGO_CFG_TARGET_ARCH").to_str(), Some("x86_64" | "aarch64"));
    println!("cargo::rustc-check-cfg=cfg(olc_linux_pool)");
    if is_linux && env::var_os("CARGO_FEATURE_PORTABLE_POOL").is_none() {
        println!("cargo::rustc-cfg=olc_linux_pool");
    }
    if env::var_os("CARGO_FEATURE_C_LIBRARY").is_some() {
        let out = PathBuf::from(variable("OUT_DIR"));
        let object = if is_linux { object(&out) } else { Vec::new() };
        let archive = if is_linux { archive(&object) } else { Vec::new() };
        for (name, contents) in [("olc_pool.o", object), ("libolc_runtime.a", archive)] {
            fs::write(out.join(name), contents).expect("the output folder is writable");
        }
    }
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

fn object(out: &Path) -> Vec<u8> {
    // Another version of LLVM may refuse those flags. The pool then has no note, and works all the same.
    let has_cet = variable("CARGO_CFG_TARGET_ARCH") == "x86_64" && compile(out, &CET_FLAGS);
    assert!(has_cet || compile(out, &[]), "the thread pool's C library does not compile");
    fs::remove_file(out.join("libolc_pool.a")).expect("rustc wrote an archive");
    fs::read(out.join("olc_pool.o")).expect("rustc wrote an object")
}

/// Returns whether it succeeded.
fn compile(out: &Path, flags: &[&str]) -> bool {
    // Only a link runs the whole-program optimisation that leaves the object with no need of `core`.
    let status = Command::new(variable("RUSTC"))
        .args(["c-library/lib.rs", "--edition=2024", "--crate-name=olc_pool", "--crate-type=staticlib"])
        .args(["--emit=link,obj", "-Clto=fat", "-Cpanic=abort", "-Ccodegen-units=1", "-Copt-level=2"])
        .args(flags)
        .args(["-Crelocation-model=pic", "-Cforce-unwind-tables=yes", "--cfg=olc_linux_pool", "--target"])
        .arg(variable("TARGET"))
        .arg("--out-dir")
        .arg(out)
        .status();
    status.expect("rustc starts").success()
}

/// A System V archive of one object, with an index.
fn archive(object: &[u8]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    let member = |name: &str, contents: &[u8]| {
        let header = format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, contents.len());
        [header.as_bytes(), contents, &b"\n"[..contents.len() % 2]].concat()
    };
    let index = |offset: usize| {
        let mut index = (EXPORTS.len() as u32).to_be_bytes().to_vec();
        index.extend((offset as u32).to_be_bytes().repeat(EXPORTS.len()));
        index.extend(EXPORTS.iter().flat_map(|name| name.bytes().chain([0])));
        member("/", &index)
    };
    [MAGIC, &index(MAGIC.len() + index(0).len()), &member("olc_pool.o/", object)].concat()
}
