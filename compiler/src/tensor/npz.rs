//! NumPy's `.npz` files: zip archives of `.npy` files.

use std::io::{Cursor, Read};

use zip::ZipArchive;

pub(super) const MAGIC: &[u8] = b"PK";
const SUFFIX: &str = ".npy";

pub(super) struct Archive(ZipArchive<Cursor<Vec<u8>>>);

fn damaged(error: impl std::fmt::Display) -> String {
    format!("it cannot be read as a .npz file: {error}")
}

impl Archive {
    pub fn new(file: Vec<u8>) -> Result<Self, String> {
        ZipArchive::new(Cursor::new(file)).map(Self).map_err(damaged)
    }

    /// Those of its arrays, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(SUFFIX)?.to_owned())).collect()
    }

    /// The `.npy` file of one array.
    pub fn member(&mut self, name: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        self.0
            .by_name(&format!("{name}{SUFFIX}"))
            .map_err(damaged)?
            .read_to_end(&mut bytes)
            .map_err(damaged)?;
        Ok(bytes)
    }
}
