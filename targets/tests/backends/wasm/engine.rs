//! Runs programs of functions `f0(input, output)`, `f1` and so on in Node, which `NODE` may name.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::Command;

use olc_ir::DType;
use olc_ir::kernel::{Access, Builder, Op, Program, Type};
use olc_targets::{Platform, Target, Visibility, WasmBundle, WasmObject};
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/backends/wasm/engine.mjs");

/// V8's two compilers.
pub const BASELINE: &[&str] = &["--liftoff", "--no-wasm-tier-up"];
pub const OPTIMISING: &[&str] = &["--no-liftoff"];

fn node() -> Command {
    Command::new(std::env::var_os("NODE").unwrap_or(OsString::from("node")))
}

/// A module, in a folder of its own.
pub struct Module(TempDir);

impl Module {
    pub fn linked_by_olc(program: &Program, target: &Target) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut file = File::create(folder.path().join("module.wasm")).unwrap();
        let bundle = WasmBundle::new(program, std::slice::from_ref(target), &|_| ()).unwrap();
        bundle.write("f", &Vec::new(), None, &mut file).unwrap();
        Self(folder)
    }

    pub fn linked_by_lld(program: &Program, target: &Target) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let mut file = File::create(folder.path().join("module.o")).unwrap();
        let object = WasmObject::new(program, target, &|_| ()).unwrap();
        object.write(&Vec::new(), Visibility::Default, &mut file).unwrap();
        let flags = ["--no-entry", "--export-dynamic", "--import-memory", "--fatal-warnings"];
        let mut link = Command::new("wasm-ld");
        let Ok(status) =
            link.args(flags).args(["module.o", "-o", "module.wasm"]).current_dir(&folder).status()
        else {
            println!("skipping: there is no wasm-ld");
            return None;
        };
        assert!(status.success());
        Some(Self(folder))
    }

    /// The outputs, which have these sizes, or else the engine's complaint.
    fn try_run(&self, flags: &[&str], input: &[u8], sizes: &[usize]) -> Result<Vec<Vec<u8>>, String> {
        fs::write(self.0.path().join("input"), input).unwrap();
        let mut command = node();
        command.args(flags).args([SCRIPT, "module.wasm", "input"]).args(sizes.iter().map(usize::to_string));
        let outcome = command.current_dir(&self.0).output().map_err(|error| error.to_string())?;
        if !outcome.status.success() {
            return Err(String::from_utf8_lossy(&outcome.stderr).into());
        }
        let mut rest = &outcome.stdout[..];
        Ok(sizes.iter().map(|&size| rest.split_off(..size).unwrap().to_vec()).collect())
    }

    pub fn run(&self, flags: &[&str], input: &[u8], sizes: &[usize]) -> Vec<Vec<u8>> {
        self.try_run(flags, input, sizes).unwrap_or_else(|complaint| panic!("{complaint}"))
    }
}

/// The level of this name, if there is a Node that can run it.
pub fn target(name: &str) -> Option<Target> {
    if node().arg("--version").output().is_err() {
        println!("skipping: there is no node");
        return None;
    }
    let target = Target::on(Platform::named(WasmBundle::TRIPLE).unwrap(), name).unwrap();
    let mut b = Builder::new("f0", &[Type::PTR; 2], None);
    let missing = b.op(Op::MissingFeature(0), Type::I32);
    b.store(Access::new(DType::U8, b.param(1), 0), missing);
    let program = crate::program_of(b.finish(), target.machine());
    let answer = Module::linked_by_olc(&program, &target).try_run(OPTIMISING, &[], &[1]);
    if answer != Ok(vec![vec![0]]) {
        assert!(!target.features().is_empty(), "every engine has {name}, but this one says {answer:?}");
        println!("skipping {name}: this Node lacks it, and NODE can name another");
        return None;
    }
    Some(target)
}
