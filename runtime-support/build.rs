//! Compiles the thread pool to one small object, and an archive of it, for C programs to link.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const EXPORTS: [&str; 3] = ["olc_pool_create", "olc_pool_create_with", "olc_pool_destroy"];

fn main() {
    for source in ["build.rs", "c-library", "src/abi.rs", "src/pool"] {
        println!("cargo::rerun-if-changed={source}");
    }
    if env::var_os("CARGO_FEATURE_C_LIBRARY").is_none() {
        return;
    }
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let out = PathBuf::from(variable("OUT_DIR"));
    // Only a link runs the whole-program optimisation that leaves the object with no need of `core`.
    let status = Command::new(variable("RUSTC"))
        .args(["c-library/lib.rs", "--edition=2024", "--crate-name=olc_pool", "--crate-type=staticlib"])
        .args(["--emit=link,obj", "-Clto=fat", "-Cpanic=abort", "-Ccodegen-units=1", "-Copt-level=2"])
        .args(["-Crelocation-model=pic", "--target"])
        .arg(variable("TARGET"))
        .arg("--out-dir")
        .arg(&out)
        .status()
        .expect("rustc starts");
    assert!(status.success(), "the thread pool's C library does not compile");
    fs::remove_file(out.join("libolc_pool.a")).expect("rustc wrote an archive");
    let object = fs::read(out.join("olc_pool.o")).expect("rustc wrote an object");
    fs::write(out.join("libolc_runtime.a"), archive(&object)).expect("the output folder is writable");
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
