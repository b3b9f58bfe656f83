//! Tensors in `.npy` and `.pb` files.

use std::fs;
use std::path::Path;

use super::{Tensor, npy};
use crate::output::Staging;
use crate::{Error, Result, onnx};

impl Tensor {
    /// Reads a NumPy `.npy` file, or a `.pb` file that holds an ONNX `TensorProto`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_named(path.as_ref()).map(|(_, tensor)| tensor)
    }

    /// Also returns the name that a `.pb` file gives the tensor.
    pub(crate) fn load_named(path: &Path) -> Result<(String, Self)> {
        let invalid = |why: String| Error::InvalidTensor(format!("{}: {why}", path.display()));
        if path.extension().is_some_and(|extension| extension == "pb") {
            let data = onnx::read_tensor(path).map_err(|error| Error::InvalidTensor(error.to_string()))?;
            let tensor = Self::from_data(&data).map_err(|error| invalid(error.to_string()))?;
            return Ok((data.name, tensor));
        }
        let file = fs::read(path).map_err(Error::at(path))?;
        let tensor = match &file[..] {
            file if file.starts_with(npy::MAGIC) => npy::decode(file),
            [b'P', b'K', 3, 4, ..] => {
                Err("it is an archive, such as .npz\n  help: save each array with numpy.save".into())
            }
            _ => Err("it is not a .npy file, and its name does not end in .pb".into()),
        };
        Ok((String::new(), tensor.map_err(invalid)?))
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
