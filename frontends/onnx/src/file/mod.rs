//! Reads ONNX's files: their messages, their tensors, and the order of their nodes.

mod contents;
mod elem;
mod external;
mod names;
pub(crate) mod order;
pub mod proto;
mod tensor;

use std::path::Path;

use bytes::Bytes;
pub use elem::ElemType;
pub(crate) use external::ExternalFiles;
pub use tensor::TensorData;

use self::contents::{Mistaken, recognise};
use self::proto::ModelProto;
use crate::{Error, Result};

/// How deep subgraphs and function calls may lie in each other. It bounds the importer's recursion, and
/// is about as many subgraphs as fit in the decoder's own limit.
pub(crate) const MAX_DEPTH: usize = 30;

pub(crate) fn too_deep() -> Error {
    Error::unsupported(format!("subgraphs and function calls are nested more than {MAX_DEPTH} deep")).whole()
}

pub(crate) fn read(path: &Path) -> Result<Bytes> {
    contents::map(path).map_err(|error| Error::unreadable("cannot be read", &error))
}

pub(crate) fn decode_model(bytes: Bytes) -> Result<ModelProto> {
    let cause = match names::decode::<ModelProto>(&bytes) {
        Ok(model) if model.graph.is_some() => return Ok(model),
        Ok(_) => "it holds no graph".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(match recognise(&bytes) {
        Some(Mistaken { what, help }) => {
            Error::invalid(format!("not an ONNX model: the file is {what}")).help(help)
        }
        None if cause.contains("recursion limit") => too_deep(),
        None => {
            let cause = cause.rsplit(": ").next().unwrap_or_default();
            Error::invalid(format!("not an ONNX model, or a damaged one ({cause})"))
                .help("check that the file was copied or downloaded whole")
        }
    })
}

/// Reads a `.pb` file that holds one `TensorProto`.
pub fn read_tensor(path: &Path) -> Result<TensorData> {
    let decode = |bytes| {
        let proto = names::decode(&bytes).map_err(|_| Error::invalid("not an ONNX tensor"))?;
        TensorData::decode(&proto, &ExternalFiles::new(path.parent()))
            .map_err(|error| error.about("the tensor"))
    };
    read(path).and_then(decode).map_err(|error| error.in_file(path))
}
