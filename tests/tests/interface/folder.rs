//! A temporary folder in which to run `olc`, the C compiler and the programs that they make.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use olc_tests::Onnx;
use tempfile::TempDir;

/// The command under test.
pub const OLC: &str = env!("CARGO_BIN_EXE_olc-tests");

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.succeeds().out).unwrap()
    }
}

/// Whether a program is installed. A test that needs it returns early if not.
pub fn has(tool: &str) -> bool {
    if !cfg!(target_os = "linux") {
        eprintln!("skipping: it gives `{tool}` the flags of Linux");
        return false;
    }
    let found = Command::new(tool).arg("--version").output().is_ok();
    if !found {
        eprintln!("skipping: `{tool}` is not installed");
    }
    found
}

impl Folder {
    pub fn with(models: &[(&str, Onnx)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        models.iter().for_each(|(name, model)| folder.write(name, model.bytes()));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Everything inside, at any depth, with each file's contents.
    pub fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        fn visit(folder: &Path) -> Vec<PathBuf> {
            let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
            paths.flat_map(|path| visit(&path).into_iter().chain([path])).collect()
        }
        visit(self.0.path()).into_iter().map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// Runs words separated by spaces: `NAME=VALUE`s for the environment, a program, its arguments.
    pub fn run(&self, line: &str) -> Outcome {
        self.run_words(&Vec::from_iter(line.split_whitespace()))
    }

    /// Like [`Self::run`], for words that may hold spaces.
    pub fn run_words(&self, words: &[&str]) -> Outcome {
        let (settings, words) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
        let mut command = Command::new(match words[0] {
            "olc" => OLC.into(),
            local if local.starts_with("./") => self.path(local),
            installed => installed.into(),
        });
        command.envs(settings.iter().filter_map(|setting| setting.split_once('=')));
        let output = command.args(&words[1..]).current_dir(self.0.path()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}
