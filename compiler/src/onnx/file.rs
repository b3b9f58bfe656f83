//! Maps model files and their external data, and says what a file is when it is not ONNX.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use prost::Message;

use super::proto::{ModelProto, TensorProto};
use super::{Error, Result};

/// The contents of a regular file, which are read as they are touched.
pub(super) fn map(path: &Path) -> io::Result<Bytes> {
    // Opening a pipe would wait for its writer, so the kind is checked first.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other(if metadata.is_dir() {
            "it is a folder"
        } else {
            "it is not a regular file"
        }));
    }
    // SAFETY: the mapping is only read. Like any compiler, olc needs its input not to change while it runs.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&File::open(path)?)? }))
}

/// What a file is and what to do about it, if it is one that is often mistaken for a model.
fn recognise(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    const AGAIN: &str = "download the file itself again";
    const EXPORT: &str = "export the model to ONNX first";
    const TORCH: &str = "load it in PyTorch and export it with torch.onnx.export";
    let head = &bytes[..bytes.len().min(512)];
    let text = head.trim_ascii_start().to_ascii_lowercase();
    let at = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let holds = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
    Some(match () {
        _ if bytes.is_empty() => ("empty", AGAIN),
        _ if at(0, b"version https://git-lfs") => {
            ("a Git LFS pointer", "run `git lfs pull` to fetch the real file")
        }
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => ("an HTML page", AGAIN),
        _ if at(0, b"PK\x03\x04") && holds(b"data.pkl") => ("a PyTorch checkpoint", TORCH),
        _ if at(0, b"PK\x03\x04") => {
            ("a zip archive", "unpack it, or export the model that it holds to ONNX")
        }
        _ if matches!(head, [0x80, 2..=5, ..]) => ("a Python pickle, such as a PyTorch checkpoint", TORCH),
        _ if at(4, b"\0\0\0\0{\"") => ("a safetensors file, which has weights but no graph", EXPORT),
        _ if at(0, b"GGUF") => ("a GGUF file", EXPORT),
        _ if at(4, b"TFL3") => ("a TensorFlow Lite model", EXPORT),
        _ if at(4, b"ORTM") => ("in ONNX Runtime's own format", "use the .onnx file that it was made from"),
        _ if at(0, b"\x89HDF") => ("an HDF5 file, such as a Keras model", EXPORT),
        _ if at(0, b"\x1f\x8b") => ("compressed with gzip", "unpack it first"),
        _ => return None,
    })
}

pub(super) fn decode_model(bytes: Bytes) -> Result<ModelProto> {
    let cause = match ModelProto::decode(bytes.clone()) {
        Ok(model) if model.graph.is_some() => return Ok(model),
        Ok(_) => "it holds no graph".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(match recognise(&bytes) {
        Some((what, help)) => Error::invalid(format!("not an ONNX model: the file is {what}")).help(help),
        None if cause.contains("recursion limit") => super::frame::too_deep(),
        None => {
            let cause = cause.rsplit(": ").next().unwrap_or_default();
            Error::invalid(format!("not an ONNX model, or a damaged one ({cause})"))
                .help("check that the file was copied or downloaded whole")
        }
    })
}

/// The files beside a model, each mapped once.
#[derive(Default)]
pub(super) struct ExternalFiles {
    folder: Option<PathBuf>,
    mapped: RefCell<BTreeMap<PathBuf, Bytes>>,
}

impl ExternalFiles {
    pub fn new(folder: Option<&Path>) -> Self {
        Self { folder: folder.map(Path::to_owned), ..Self::default() }
    }

    /// Those that have been read, in the order of their names.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.mapped.borrow().keys().cloned().collect()
    }

    /// The `size` bytes that `tensor` points to.
    pub fn read(&self, tensor: &TensorProto, size: usize) -> Result<Bytes> {
        let entry =
            |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key: &str, default: usize| {
            entry(key).map_or(Ok(default), |text| {
                text.parse().map_err(|_| Error::invalid(format!("has external data with the {key} {text:?}")))
            })
        };
        let location =
            entry("location").ok_or_else(|| Error::invalid("has external data with no location"))?;
        let (offset, length) = (number("offset", 0)?, number("length", size)?);
        // Some exporters write a length of 0 for "as much as is needed".
        if length != size && length != 0 {
            return Err(Error::invalid(format!(
                "has {length} bytes in {location:?}, and its shape needs {size}"
            )));
        }
        let file = self.open(location)?;
        match offset.checked_add(size).filter(|&end| end <= file.len()) {
            Some(end) => Ok(file.slice(offset..end)),
            None => {
                let error = Error::invalid(format!(
                    "needs {size} bytes at offset {offset} of {location:?}, which has only {}",
                    file.len()
                ));
                Err(match recognise(&file) {
                    Some((what, help)) => error.help(format!("that file is {what}: {help}")),
                    None => error,
                })
            }
        }
    }

    fn open(&self, location: &str) -> Result<Bytes> {
        // The path is judged as written: a symbolic link may lead anywhere, as those of download caches do.
        if !Path::new(location)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(Error::invalid(format!("has its data in {location:?}, outside the model's folder"))
                .help("an external data path must be relative, with no `..`"));
        }
        let folder = self.folder.as_ref().ok_or_else(|| {
            Error::usage(format!("has its data in {location:?}, and the model was given with no folder"))
        })?;
        let path = folder.join(location);
        if let Some(file) = self.mapped.borrow().get(&path) {
            return Ok(file.clone());
        }
        let file = map(&path).map_err(|error| {
            Error::invalid(format!("has its data in {location:?}, which cannot be read: {error}"))
                .help("keep that file beside the model")
        })?;
        self.mapped.borrow_mut().insert(path, file.clone());
        Ok(file)
    }
}
