//! Maps a file, and says what it is when it is not ONNX.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use bytes::Bytes;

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

/// A kind of file that is often mistaken for a model.
pub(super) struct Mistaken {
    /// The words that follow "the file is".
    pub what: &'static str,
    pub help: &'static str,
}

pub(super) fn recognise(bytes: &[u8]) -> Option<Mistaken> {
    const AGAIN: &str = "download the file itself again";
    const EXPORT: &str = "export the model to ONNX first";
    const TORCH: &str = "load it in PyTorch and export it with torch.onnx.export";
    let head = &bytes[..bytes.len().min(512)];
    let text = head.trim_ascii_start().to_ascii_lowercase();
    let at = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let holds = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
    let (what, help) = match () {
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
    };
    Some(Mistaken { what, help })
}
