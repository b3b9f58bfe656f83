//! Tensors in `.npy`, `.npz` and `.pb` files.

use std::fs;
use std::path::Path;

use super::npz::{self, Archive};
use super::{Tensor, npy};
use crate::staging::Staging;
use crate::{ElementType, Error, Result};

/// A file of one tensor, or of several with names.
pub(crate) struct TensorFile<'a> {
    path: &'a Path,
    contents: Contents,
}

enum Contents {
    Proto { name: String, tensor: Tensor },
    Array(Vec<u8>),
    Archive(Archive),
    Other(Vec<u8>),
}

impl<'a> TensorFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let invalid = |why: String| Error::InvalidTensor(format!("{}: {why}", path.display()));
        if path.extension().is_some_and(|extension| extension == "pb") {
            let data =
                olc_onnx::read_tensor(path).map_err(|error| Error::InvalidTensor(error.to_string()))?;
            let tensor = Tensor::from_data(&data).map_err(|error| invalid(error.to_string()))?;
            return Ok(Self { path, contents: Contents::Proto { name: data.name, tensor } });
        }
        let contents = match fs::read(path).map_err(Error::at(path))? {
            file if file.starts_with(npy::MAGIC) => Contents::Array(file),
            file if file.starts_with(npz::MAGIC) => Contents::Archive(Archive::new(file).map_err(invalid)?),
            file => Contents::Other(file),
        };
        Ok(Self { path, contents })
    }

    /// Its bytes, if it is in none of these formats.
    pub fn other(&self) -> Option<&[u8]> {
        if let Contents::Other(bytes) = &self.contents { Some(bytes) } else { None }
    }

    /// The names of its arrays, if it is an archive.
    pub fn names(&self) -> Option<Vec<String>> {
        if let Contents::Archive(archive) = &self.contents { Some(archive.names()) } else { None }
    }

    /// Its only tensor, or else its array of this `name`. Elements with no type are taken as of `dtype`.
    fn tensor(&mut self, name: Option<&str>, dtype: Option<ElementType>) -> Result<Tensor> {
        let tensor = match &mut self.contents {
            Contents::Proto { tensor, .. } => Ok(tensor.clone()),
            Contents::Array(file) => npy::decode(file, dtype),
            Contents::Other(_) => {
                Err("it is not a .npy or .npz file, and its name does not end in .pb".into())
            }
            Contents::Archive(archive) => match (&archive.names()[..], name) {
                ([only], _) => archive.member(only),
                (names, Some(name)) if names.iter().any(|own| own == name) => archive.member(name),
                (names, Some(name)) => Err(format!("it has no array \"{name}\"\n  help: it has {names:?}")),
                (names, None) => Err(format!("it must hold one array, and holds {names:?}")),
            }
            .and_then(|file| npy::decode(&file, dtype)),
        };
        tensor.map_err(|why| Error::InvalidTensor(format!("{}: {why}", self.path.display())))
    }

    /// Its only tensor, or else its array of this `name`, for an input of `dtype`.
    ///
    /// If NumPy lacks that type, the file may have the one that [`Tensor::save`] widens it to.
    pub fn input(&mut self, name: &str, dtype: ElementType) -> Result<Tensor> {
        let tensor = self.tensor(Some(name), Some(dtype))?;
        if tensor.dtype() == dtype || tensor.dtype() != dtype.in_numpy() {
            return Ok(tensor);
        }
        let narrow = tensor.cast(dtype)?;
        if !dtype.is_float() && *narrow.widened()? != tensor {
            let problem = format!("{}: it has values that {} cannot hold", self.path.display(), dtype);
            return Err(Error::InvalidTensor(problem));
        }
        Ok(narrow)
    }
}

impl Tensor {
    /// Reads a NumPy `.npy` file, a `.npz` file of one array, or a `.pb` file that holds an ONNX `TensorProto`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_named(path.as_ref()).map(|(_, tensor)| tensor)
    }

    /// Also returns the name that a `.pb` file gives the tensor.
    pub(crate) fn load_named(path: &Path) -> Result<(String, Self)> {
        match TensorFile::open(path)? {
            TensorFile { contents: Contents::Proto { name, tensor }, .. } => Ok((name, tensor)),
            mut file => Ok((String::new(), file.tensor(None, None)?)),
        }
    }

    /// Writes a NumPy `.npy` file. A type that NumPy lacks is widened, exactly, to `float32`, `int8`
    /// or `uint8`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Staging::write(path.as_ref(), &self.to_npy()?)
    }

    pub(crate) fn to_npy(&self) -> Result<Vec<u8>> {
        Ok(npy::encode(&*self.widened()?))
    }
}
