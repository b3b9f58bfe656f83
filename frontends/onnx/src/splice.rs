//! Builds a model into a graph that another front end has begun.

use std::path::{Path, PathBuf};

use olc_ir::graph::{Builder, Port, Value};

use crate::file::{self, ExternalFiles, order};
use crate::frame::{Callees, Frame};
use crate::model::named_dims::NamedDims;
use crate::model::{self, Model};
use crate::proto::{GraphProto, ModelProto};
use crate::{
    Container, Declared, DeclaredPort, ElemType, Error, ImportOptions, Item, Result, Role, Typed, adapt,
    ports,
};

/// A decoded model that waits for its inputs.
pub struct Splice {
    path: PathBuf,
    proto: ModelProto,
    options: ImportOptions,
    inputs: Vec<DeclaredPort>,
}

pub struct Spliced {
    /// They are not among the graph's own.
    pub outputs: Vec<Port>,
    /// The files that were read, the model's own first.
    pub files: Vec<PathBuf>,
}

impl Splice {
    /// `outputs` and `finds_nan` are as in [`ImportOptions`].
    pub fn open(path: &Path, outputs: &[String], finds_nan: bool) -> Result<Self> {
        let options = ImportOptions { outputs: outputs.into(), finds_nan, ..ImportOptions::default() };
        let open = || {
            let mut proto = file::decode_model(file::read(path)?)?;
            model::check_opsets(&proto.opset_import)?;
            adapt::choose_outputs(&mut proto, outputs)?;
            let inputs = given_inputs(&proto, &options)?;
            Ok(Self { path: path.into(), proto, options, inputs })
        };
        open().map_err(|error: Error| error.in_file(path))
    }

    /// The tensors that a run must give it. Each has a type that the IR has.
    pub fn inputs(&self) -> &[DeclaredPort] {
        &self.inputs
    }

    /// Adds its nodes. `inputs` has a tensor of the declared type and shape for each of [`Self::inputs`].
    pub fn build(&self, b: &mut Builder, inputs: &[Value]) -> Result<Spliced> {
        self.add_nodes(b, inputs).map_err(|error| error.in_file(&self.path))
    }

    fn add_nodes(&self, b: &mut Builder, inputs: &[Value]) -> Result<Spliced> {
        let graph = main_graph(&self.proto)?;
        let files = ExternalFiles::new(self.path.parent());
        let model = Model::new(&self.proto, graph, files, &self.options, NamedDims::default());
        let callees = Callees::new(&self.proto);
        let mut frame = Frame::root(&model, &callees);
        for (port, &value) in self.inputs.iter().zip(inputs) {
            frame.define(&port.name, Item::Tensor(Typed { value, elem: b.dtype(value).into() }));
        }
        let results = frame.graph(b, graph)?;
        let others = b.graph.outputs.len();
        ports::define_outputs(b, &model, graph, results)?;
        let mut outputs = b.graph.outputs.split_off(others);
        for port in &mut outputs {
            port.labels = model.labels.borrow().get(&port.value).cloned();
        }
        Ok(Spliced { outputs, files: [vec![self.path.clone()], model.files.paths()].concat() })
    }
}

fn main_graph(proto: &ModelProto) -> Result<&GraphProto> {
    let graph = proto.graph.as_ref().filter(|graph| !graph.output.is_empty());
    graph.ok_or_else(|| Error::invalid("the model has no outputs"))
}

/// The inputs that have no initializer, less those that the chosen outputs do not need.
fn given_inputs(proto: &ModelProto, options: &ImportOptions) -> Result<Vec<DeclaredPort>> {
    let graph = main_graph(proto)?;
    let outputs: Vec<&str> = graph.output.iter().map(|output| output.name.as_str()).collect();
    let used = order::order(&graph.node, &outputs)?.used;
    let mut inputs = Declared::of(proto, options).inputs;
    inputs.retain(|input| {
        input.role == Role::Given && (options.outputs.is_empty() || used.contains(input.name.as_str()))
    });
    let is_plain = |input: &DeclaredPort| {
        input.container == Container::Tensor
            && ElemType::from_code(input.code).is_some_and(ElemType::is_native)
    };
    match inputs.iter().find(|input| !is_plain(input)) {
        Some(input) => {
            Err(Error::unsupported(format!("input \"{}\" is not a tensor of plain numbers", input.name)))
        }
        None => Ok(inputs),
    }
}
