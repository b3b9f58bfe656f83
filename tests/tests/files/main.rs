//! The text forms of the IRs, and the file tests in `tests/files` that are written in them.
//!
//! `OLC_BLESS=1` rewrites what the files expect, and `OLC_FILES=WORD` runs only those whose paths hold a word.

mod file;
mod listing;
mod reference;
mod results;
mod round_trip;

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use file::TestFile;
use olc_passes::{Excerpt, Occurrence};

/// Every file under a folder of `tests/files`, in order.
fn files_in(folder: &str) -> Vec<PathBuf> {
    fn within(path: PathBuf) -> Vec<PathBuf> {
        if path.is_file() {
            return vec![path];
        }
        path.read_dir().unwrap().flat_map(|entry| within(entry.unwrap().path())).collect()
    }
    let mut files = within(Path::new(env!("CARGO_MANIFEST_DIR")).join("files").join(folder));
    files.sort();
    files
}

fn run_folder(folder: &str) {
    let word = std::env::var("OLC_FILES").unwrap_or_default();
    let mut problems = Vec::new();
    for path in files_in(folder).iter().filter(|path| path.to_string_lossy().contains(&word)) {
        let outcome = catch_unwind(|| TestFile::read(path)?.run()).unwrap_or(Err("it panics".into()));
        problems.extend(outcome.err().map(|problem| format!("{}: {problem}", path.display())));
    }
    assert!(problems.is_empty(), "\n{}", problems.join("\n\n"));
}

macro_rules! folders {
    ($($folder:ident),+) => {
        const FOLDERS: &[&str] = &[$(stringify!($folder)),+];

        $(#[test]
        fn $folder() {
            run_folder(stringify!($folder));
        })+
    };
}

folders!(simplify, specialise, plan, verify, ceilings, generate, legalise, targets);

#[test]
fn every_file_is_run() {
    assert_eq!(FOLDERS.iter().map(|folder| files_in(folder).len()).sum::<usize>(), files_in("").len());
}

/// A pass counts only where a file names it alone, and not in a stretch of the pipeline.
#[test]
fn every_pass_has_a_file() {
    let excerpts = files_in("").into_iter().flat_map(|path| TestFile::read(&path).unwrap().excerpts);
    let tested: BTreeSet<&str> = excerpts
        .filter_map(|excerpt| if let Excerpt::Pass(place) = excerpt { Some(place.pass()) } else { None })
        .collect();
    let untested: BTreeSet<&str> =
        Occurrence::all().map(Occurrence::pass).filter(|pass| !tested.contains(pass)).collect();
    assert!(untested.is_empty(), "no file in tests/files names these passes: {untested:?}");
}
