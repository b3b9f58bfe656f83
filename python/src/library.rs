//! Loads a shared library that olc wrote, with its weights file.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::Mmap;
use object::{Object, ObjectSymbol};
use olc_runtime::{Model, abi};
use pyo3::PyResult;
use serde_json::Value;

use crate::errors::{Fail, InvalidArgument, InvalidGraph, Unsupported, at};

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
}

impl Library {
    /// `weights` is by default the file that the library names, in the library's folder.
    pub fn open(path: &Path, weights: Option<PathBuf>) -> PyResult<Self> {
        let about = |problem: &str| format!("{}: {problem}", path.display());
        let file = map(path)?;
        let name = model_name(&file).map_err(|problem| InvalidGraph::new_err(about(&problem)))?;
        let failed = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Fail::new_err(about(&format!(
                "cannot be loaded: {}",
                cause.rsplit(": ").next().unwrap_or_default()
            )))
        };
        // SAFETY: the file has the symbols of a library from olc. Whoever asks to load it trusts its code.
        let (code, run, message, describe) = unsafe {
            let code = libloading::Library::new(fresh_spelling(path)?).map_err(failed)?;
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
        Ok(Self { model, description, _code: code, file, weights })
    }
}

/// The `NAME` of the one model that a library exports.
fn model_name(file: &[u8]) -> Result<String, String> {
    let file = object::File::parse(file).map_err(|error| format!("is not a shared library: {error}"))?;
    let defined = file.dynamic_symbols().filter(ObjectSymbol::is_definition);
    let symbols: Vec<_> = defined.filter_map(|symbol| symbol.name().ok()).collect();
    let is_model =
        |name: &&str| ["run", "message"].iter().all(|end| symbols.contains(&&*format!("{name}_{end}")));
    match symbols
        .iter()
        .filter_map(|symbol| symbol.strip_suffix("_describe"))
        .filter(is_model)
        .collect::<Vec<_>>()[..]
    {
        [name] => Ok(name.into()),
        [] => Err("exports no model\n  help: load a .so that `olc compile` wrote, or the .onnx file".into()),
        ref names => {
            Err(format!("exports several models, {names:?}\n  help: compile each to a .so of its own"))
        }
    }
}

/// A way to write `path` that this process has not used before.
///
/// The system's loader takes a name that it has seen for the library that it loaded then, so a model that
/// was compiled again would silently be the old one.
fn fresh_spelling(path: &Path) -> PyResult<OsString> {
    static LOADS: AtomicU32 = AtomicU32::new(0);
    let bits = format!("{:b}", LOADS.fetch_add(1, Ordering::Relaxed));
    let mut spelling = OsString::from(bits.replace('0', "//.").replace('1', "/."));
    spelling.push(path::absolute(path).map_err(at(path))?);
    Ok(spelling)
}
