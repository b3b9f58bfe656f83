//! Loads a shared library that olc wrote, with its weights file.

use std::ffi::CStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::{BinaryFormat, Object};
use olc_runtime::{Model, abi};
use pyo3::PyResult;
use serde_json::Value;
use tempfile::TempDir;

use crate::errors::{InvalidArgument, InvalidGraph, Unsupported, at};
use crate::loader;

fn map(path: &Path) -> PyResult<Mmap> {
    // SAFETY: it is only read, and olc replaces the files that it writes rather than changing them.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(at(path))
}

/// Keeps a model's code and weights in memory.
pub struct Library {
    pub model: Model,
    pub description: Value,
    _code: libloading::Library,
    /// The files as they were when it was loaded.
    pub file: Mmap,
    pub weights: Option<Mmap>,
    /// Files that only this uses. Windows can remove them only after the fields above are dropped.
    _folder: Option<TempDir>,
}

impl Library {
    /// `weights` is by default the file that the library names, in the library's folder.
    pub fn open(path: &Path, weights: Option<PathBuf>) -> PyResult<Self> {
        let about = |problem: &str| format!("{}: {problem}", path.display());
        let file = map(path)?;
        let name = model_name(&file).map_err(|problem| InvalidGraph::new_err(about(&problem)))?;
        let failed = |error| loader::failure(path, error);
        // SAFETY: the file has the symbols of a library from olc. Whoever asks to load it trusts its code.
        let (code, run, message, describe) = unsafe {
            let code = loader::load(path)?;
            let run = *code.get::<abi::RunFn>(format!("{name}_run")).map_err(failed)?;
            let message = *code.get::<abi::MessageFn>(format!("{name}_message")).map_err(failed)?;
            let describe = *code.get::<abi::DescribeFn>(format!("{name}_describe")).map_err(failed)?;
            (code, run, message, describe)
        };
        // SAFETY: the description is static text.
        let description = serde_json::from_slice(unsafe { CStr::from_ptr(describe()) }.to_bytes());
        let description: Value = description.unwrap_or_default();
        if description["abi"] != abi::VERSION {
            let problem =
                format!("has version {} of olc's interface, not {}", description["abi"], abi::VERSION);
            return Err(Unsupported::new_err(about(&problem)));
        }
        let weights = match (description["weights"]["file"].as_str(), weights) {
            (Some(file), given) => Some(map(&given.unwrap_or_else(|| path.with_file_name(file)))?),
            (None, Some(_)) => {
                return Err(InvalidArgument::new_err(about("holds its weights, and takes no file")));
            }
            (None, None) => None,
        };
        let count = |ports: &str| description[ports].as_array().map_or(0, Vec::len);
        // SAFETY: the functions and counts are one model's, and `Self` keeps it and its weights in memory.
        // The model checks only their size and header: their contents are trusted, as its code is.
        let model = unsafe {
            let model =
                Model::from_raw(run, message, count("inputs"), count("outputs")).with_description(describe);
            weights.iter().fold(model, |model, weights| model.with_weights(weights))
        };
        Ok(Self { model, description, _code: code, file, weights, _folder: None })
    }

    /// Loads a library, and its weights if they are apart, from the contents of their files.
    pub fn from_contents(library: &[u8], weights: Option<&[u8]>) -> PyResult<Self> {
        let folder = tempfile::Builder::new().prefix("olc").tempdir()?;
        let write = |name: &str, contents: &[u8]| {
            let path = folder.path().join(name);
            fs::write(&path, contents).map_err(at(&path))?;
            PyResult::Ok(path)
        };
        let weights = weights.map(|contents| write("weights", contents)).transpose()?;
        let loaded = Self::open(&write("library", library)?, weights)?;
        Ok(Self { _folder: cfg!(windows).then_some(folder), ..loaded })
    }
}

/// The `NAME` of the one model that a library exports.
fn model_name(file: &[u8]) -> Result<String, String> {
    let invalid = |error| format!("is not a shared library: {error}");
    let file = object::File::parse(file).map_err(invalid)?;
    let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
    let exports = file.exports().map_err(invalid)?;
    let symbols =
        exports.iter().filter_map(|export| str::from_utf8(export.name()).ok()?.strip_prefix(prefix));
    let symbols: Vec<_> = symbols.collect();
    let is_model =
        |name: &&str| ["run", "message"].iter().all(|end| symbols.contains(&&*format!("{name}_{end}")));
    match symbols
        .iter()
        .filter_map(|symbol| symbol.strip_suffix("_describe"))
        .filter(is_model)
        .collect::<Vec<_>>()[..]
    {
        [name] => Ok(name.into()),
        [] => {
            Err("exports no model\n  help: load a library that `olc compile` wrote, or the .onnx file".into())
        }
        ref names => {
            Err(format!("exports several models, {names:?}\n  help: compile each to a library of its own"))
        }
    }
}
