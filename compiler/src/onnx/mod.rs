//! Reads an ONNX model into the graph IR. Nothing after this knows an ONNX operator.

mod cache;
mod elem;
mod error;
mod file;
mod frame;
mod item;
mod model;
mod node;
mod ops;
mod order;
mod packing;
mod ports;
pub mod proto;
mod tensor;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use olc_ir::graph::{Builder, Graph};
use prost::Message;

pub use cache::CacheFormat;
pub use elem::ElemType;
pub(crate) use error::{Error, Result};
pub use error::{ErrorKind, ImportError};
use file::ExternalFiles;
pub(crate) use item::{Item, Output, Outputs, Sequence, Typed};
pub use model::MAX_OPSET;
pub(crate) use node::{Node, normalize_axes, normalize_axis};
pub use ops::operator_names;
pub use tensor::TensorData;

#[derive(Clone, Debug)]
pub enum ModelSource {
    Path(PathBuf),
    /// External data is looked for in `folder`.
    Bytes {
        bytes: Bytes,
        folder: Option<PathBuf>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Sizes for open dimensions, by name.
    pub dims: BTreeMap<String, usize>,
    /// Whole shapes for inputs. They pin the named dimensions that they cover, in other inputs too.
    pub input_shapes: BTreeMap<String, Vec<usize>>,
    /// Inputs that become constants. Each is cast to its input's type, and a scalar takes its rank.
    pub constants: BTreeMap<String, TensorData>,
    /// Inputs and outputs that the caller may give one buffer.
    pub state: Vec<(String, String)>,
    pub cache: CacheFormat,
}

fn read(path: &Path) -> Result<Bytes> {
    file::map(path).map_err(|error| Error::invalid(format!("cannot be read: {error}")))
}

/// Imports a model. An error's message starts with the model's path, if it has one.
pub fn import(model: &ModelSource, options: &ImportOptions) -> std::result::Result<Graph, ImportError> {
    import_with_files(model, options).map(|(graph, _)| graph)
}

/// Like [`import`], and also lists the files that were read, the model's own first.
pub(crate) fn import_with_files(
    model: &ModelSource,
    options: &ImportOptions,
) -> Result<(Graph, Vec<PathBuf>)> {
    match model {
        ModelSource::Path(path) => read(path)
            .and_then(|bytes| build(bytes, path.parent(), options))
            .map(|(graph, external)| (graph, [path.clone()].into_iter().chain(external).collect()))
            .map_err(|error| error.in_file(path)),
        ModelSource::Bytes { bytes, folder } => build(bytes.clone(), folder.as_deref(), options),
    }
}

/// The graph, and the files of external data that it was read from.
fn build(bytes: Bytes, folder: Option<&Path>, options: &ImportOptions) -> Result<(Graph, Vec<PathBuf>)> {
    let proto = file::decode_model(bytes)?;
    model::check_opsets(&proto.opset_import)?;
    let graph = proto.graph.as_ref().filter(|graph| !graph.output.is_empty());
    let graph = graph.ok_or_else(|| Error::invalid("the model has no outputs"))?;
    let model = model::Model::new(&proto, ExternalFiles::new(folder));
    options.cache.check()?;
    model.cache.borrow_mut().format = options.cache;
    let (mut builder, mut frame) = (Builder::default(), frame::Frame::root(&model));
    ports::define_inputs(&mut builder, &mut frame, graph, options)?;
    let outputs = frame.graph(&mut builder, graph)?;
    ports::define_outputs(&mut builder, graph, outputs)?;
    builder
        .graph
        .outputs
        .iter_mut()
        .for_each(|port| port.labels = model.labels.borrow().get(&port.value).cloned());
    model.cache.take().finish(&mut builder.graph)?;
    ports::pair_state(&mut builder.graph, &options.state, &model.state.borrow())?;
    Ok((builder.finish(), model.files.paths()))
}

/// Reads a `.pb` file that holds one `TensorProto`.
pub fn read_tensor(path: &Path) -> std::result::Result<TensorData, ImportError> {
    let decode = |bytes| {
        let proto = proto::TensorProto::decode(bytes).map_err(|_| Error::invalid("not an ONNX tensor"))?;
        TensorData::decode(&proto, &ExternalFiles::new(path.parent()))
            .map_err(|error| error.about("the tensor"))
    };
    read(path).and_then(decode).map_err(|error| error.in_file(path))
}
