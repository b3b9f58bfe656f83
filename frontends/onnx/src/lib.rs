//! Reads an ONNX model into the graph IR. It knows no machine, and nothing after it knows an ONNX operator.
//!
//! Each of these folders uses only those above it.
//!
//! | Folder | Job |
//! |---|---|
//! | `file` | Decodes a model, its tensors and its external data |
//! | `adapt`, `declared` | Change the decoded file as the options ask, and read what it says of itself |
//! | `values` | Holds what a name stands for: a tensor, a sequence, or one of several as a run decides |
//! | `model` | Keeps what all the graphs of a model share |
//! | `node` | Shows one node to its operator |
//! | `ops` | Composes each operator from the IR's primitives |
//! | `frame` | Imports the nodes of a graph, a subgraph or a function, and keeps their names |
//! | `ports` | Makes the model's inputs and outputs |
//! | `splice` | Builds a model into a graph that another front end has begun |
//!
//! Where an operator has several decompositions, as a transposed convolution or a Fourier transform has, it picks
//! one by the shapes alone. What depends on a machine stays a primitive, such as a forest, for a pass to expand.
//!
//! **Internal:** use the `olc` crate, which is stable.

mod adapt;
mod declared;
mod error;
mod file;
mod frame;
mod model;
mod node;
mod ops;
mod options;
mod ports;
mod splice;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
pub use declared::{Container, Declared, DeclaredPort, DeclaredSize, Metadata, NodeOutline, Role};
pub(crate) use error::{Error, Result};
pub use error::{ErrorKind, ImportError};
use file::ExternalFiles;
pub use file::{ElemType, TensorData, proto, read_tensor};
use frame::{Callees, Frame};
pub use model::{Capacity, InputAxis, MAX_OPSET};
use model::{Model, named_dims};
pub(crate) use node::{Node, Output, Outputs, normalize_axes, normalize_axis};
use olc_ir::graph::{Builder, Graph};
pub use ops::{OperatorName, operator_names};
pub use options::{CacheFormat, DimRange, Feed, ImportOptions, ModelSource, StatePair};
pub use ports::pair_state;
pub use splice::{Splice, Spliced};
pub(crate) use values::{Item, Sequence, Typed};

/// The most axes of an input or an output, for which the C interface has room.
pub const MAX_PORT_RANK: usize = 8;

pub struct Imported {
    pub graph: Graph,
    /// The files that were read, the model's own first.
    pub files: Vec<PathBuf>,
    pub declared: Declared,
    pub capacities: Vec<Capacity>,
}

/// Imports a model. An error's message starts with the model's path, if it has one.
pub fn import(model: &ModelSource, options: &ImportOptions) -> Result<Graph> {
    import_with_files(model, options).map(|imported| imported.graph)
}

/// Like [`import`], for a caller that must know when to import again.
pub fn import_with_files(model: &ModelSource, options: &ImportOptions) -> Result<Imported> {
    match model {
        ModelSource::Path(path) => {
            let imported = file::read(path).and_then(|bytes| build(bytes, path.parent(), options));
            let mut imported = imported.map_err(|error| error.in_file(path))?;
            imported.files.insert(0, path.clone());
            Ok(imported)
        }
        ModelSource::Bytes { bytes, folder } => build(bytes.clone(), folder.as_deref(), options),
    }
}

/// What a model's file says of itself, even if it cannot be imported.
pub fn declared(model: &ModelSource, options: &ImportOptions) -> Result<Declared> {
    let mut proto = decode(model)?;
    adapt::choose_outputs(&mut proto, &options.outputs)?;
    Ok(Declared::of(&proto, options))
}

/// Every file of external data that a model names. An import reads no other.
pub fn external_files(model: &ModelSource) -> Result<Vec<PathBuf>> {
    let folder = match model {
        ModelSource::Path(path) => path.parent(),
        ModelSource::Bytes { folder, .. } => folder.as_deref(),
    };
    ExternalFiles::new(folder).named_by(&decode(model)?)
}

/// The nodes of the main graph that its outputs need, in an order in which they can run.
pub fn outline(model: &ModelSource) -> Result<Vec<NodeOutline>> {
    NodeOutline::of(&decode(model)?.graph.unwrap_or_default())
}

fn decode(model: &ModelSource) -> Result<proto::ModelProto> {
    match model {
        ModelSource::Path(path) => file::read(path).and_then(file::decode_model).map_err(|e| e.in_file(path)),
        ModelSource::Bytes { bytes, .. } => file::decode_model(bytes.clone()),
    }
}

fn build(bytes: Bytes, folder: Option<&Path>, options: &ImportOptions) -> Result<Imported> {
    let mut proto = file::decode_model(bytes)?;
    model::check_opsets(&proto.opset_import)?;
    adapt::choose_outputs(&mut proto, &options.outputs)?;
    let declared = Declared::of(&proto, options);
    options.feed.iter().try_for_each(|feed| adapt::fit_to_feed(&mut proto, feed))?;
    match build_forms(&proto, folder, options, &declared) {
        Err(error) if error.kind == ErrorKind::Invalid && !options.ranges.is_empty() => {
            let unbounded = ImportOptions { ranges: BTreeMap::new(), ..options.clone() };
            build_forms(&proto, folder, &unbounded, &declared)?;
            Err(contradiction(&error, options)?)
        }
        imported => imported,
    }
}

/// The error for a model that is sound, but fails with `error` within the ranges of `options`.
fn contradiction(error: &Error, options: &ImportOptions) -> Result<Error> {
    let describe = |name: &String| Ok(format!("{name} is {}", options.range(name)?.in_words()));
    let ranges = options.ranges.keys().map(describe).collect::<Result<Vec<_>>>()?;
    let message = format!("no run can succeed while {}: {}", ranges.join(" and "), error.message);
    Ok(Error::usage(message).help("give ranges that have the sizes which the model needs"))
}

fn build_forms(
    proto: &proto::ModelProto,
    folder: Option<&Path>,
    options: &ImportOptions,
    declared: &Declared,
) -> Result<Imported> {
    let graph = proto.graph.as_ref().filter(|graph| !graph.output.is_empty());
    let graph = graph.ok_or_else(|| Error::invalid("the model has no outputs"))?;
    options.cache.check()?;
    let mut files = Vec::new();
    let mut capacities = Vec::new();
    // A cache of another format replaces inputs, and is sized by the names of their dimensions.
    let trusts_names = options.cache != CacheFormat::default() || model::appends_in_place(graph, options);
    let graph = named_dims::resolve(trusts_names, |dims, builder| {
        let model = Model::new(proto, graph, ExternalFiles::new(folder), options, std::mem::take(dims));
        let built = build_graph(builder, &model, graph, options);
        *dims = model.dims.take();
        let mut read = model.files.paths();
        read.retain(|path| !files.contains(path));
        files.extend(read);
        if let Ok(graph) = &built {
            capacities = model.rooms.take().iter().filter_map(|room| room.in_inputs_of(graph)).collect();
        }
        built
    })?;
    Ok(Imported { graph, files, declared: declared.clone(), capacities })
}

fn build_graph(
    mut builder: Builder,
    model: &Model,
    graph: &proto::GraphProto,
    options: &ImportOptions,
) -> Result<Graph> {
    let callees = Callees::new(model.proto);
    let mut frame = Frame::root(model, &callees);
    ports::define_inputs(&mut builder, &mut frame, graph, options)?;
    let outputs = frame.graph(&mut builder, graph)?;
    ports::define_outputs(&mut builder, model, graph, outputs)?;
    for port in &mut builder.graph.outputs {
        port.labels = model.labels.borrow().get(&port.value).cloned();
    }
    model.cache.take().finish(&mut builder.graph)?;
    let lengths = model.appended.borrow().add_length_outputs(&mut builder)?;
    model.state.borrow_mut().extend(lengths);
    ports::pair_state(&mut builder.graph, &options.state, &model.state.borrow())?;
    model.dims.borrow_mut().leave(&mut builder);
    Ok(builder.finish())
}
