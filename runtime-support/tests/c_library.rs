//! Links the embedded thread pool into a C program and a shared library.

use std::fs;
use std::path::Path;
use std::process::Command;

use olc_runtime::{abi, c_library};

fn output(folder: &Path, command: &str) -> String {
    let mut words = command.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn c_programs_link_the_pool() {
    assert!(c_library::OBJECT.len() < 100_000);
    if ["cc", "nm"].iter().any(|tool| Command::new(tool).arg("--version").output().is_err()) {
        return println!("skipped: needs cc and nm");
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("olc_abi.h"), abi::HEADER).unwrap();
    fs::write(folder.join("main.c"), include_str!("c_library.c")).unwrap();
    fs::write(folder.join("pool.o"), c_library::OBJECT).unwrap();

    if cfg!(target_os = "linux") {
        let exports = output(folder, "nm --extern-only --defined-only --format=just-symbols pool.o");
        assert_eq!(exports.lines().collect::<Vec<_>>(), c_library::EXPORTS);
        output(folder, "cc -shared -pthread -Wl,--no-undefined -Wl,-z,text pool.o -o libpool.so");
    }

    output(folder, "cc -Wall -Wextra -Werror -pthread main.c pool.o -o main");
    let sizes = [
        size_of::<abi::Buffer>(),
        size_of::<abi::Tensor>(),
        size_of::<abi::Executor>(),
        size_of::<abi::Context>(),
        size_of::<abi::PoolOptions>(),
    ];
    assert_eq!(output(folder, folder.join("main").to_str().unwrap()).trim_end(), format!("{sizes:?}"));
}
