//! A model's inputs and outputs, as its callers see them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use olc_image::{Pipeline, PortImage};
use olc_ir::graph::{self, Graph, Labels};
use olc_ir::{Atom, Expr, SizeRange, Sym};
use olc_onnx::{Capacity, Declared, Role};
use serde_json::{Value, json};

use crate::{ElementType, Error, Result, Tensor, declared};

/// The size of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// The same in every run.
    Fixed(usize),
    /// Decided by each run: a name such as `batch`, or for an output a formula of such names.
    Open(String),
}

/// An input or output of a model. It prints as in `pixels: float32[batch, 64]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the model's file.
    pub name: String,
    /// The type of its elements.
    pub dtype: ElementType,
    /// The size of each axis.
    pub shape: Vec<Dim>,
    pub(crate) labels: Option<Labels>,
    /// For an image of a pipeline, as in `planar rgb`.
    pub(crate) format: Option<String>,
}

impl Dim {
    pub(crate) fn of(graph: &Graph, size: &Expr) -> Self {
        match size.as_const().and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Self::Fixed(size),
            None => Self::Open(graph.describe(size)),
        }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Fixed(size) => json!(size),
            Self::Open(name) => json!(name),
        }
    }
}

/// The key `image` of a description.
pub(crate) fn image_json(graph: &Graph, image: &PortImage) -> Value {
    let size = |size: &Expr| Dim::of(graph, size).to_json();
    json!({
        "format": image.format.name(),
        "width": size(&image.width),
        "height": size(&image.height),
        "channels": size(&image.channels),
        "white": image.white,
    })
}

impl Port {
    fn new(graph: &Graph, port: &graph::Port) -> Self {
        let dtype = ElementType::from_code(port.code).expect("the importer knows each port's type");
        Self {
            name: port.name.clone(),
            dtype,
            shape: port.shape.iter().map(|size| Dim::of(graph, size)).collect(),
            labels: port.labels.clone(),
            format: None,
        }
    }

    /// Its shape, if no dimension is open.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(|dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None }).collect()
    }

    /// As in `float32[batch, 64]`.
    pub(crate) fn signature(&self) -> String {
        let sizes: Vec<_> = self.shape.iter().map(Dim::to_string).collect();
        format!("{}[{}]", self.dtype, sizes.join(", "))
    }

    /// Its signature, and after that the format of an image, as in `uint8[rows, width], nv12`.
    pub(crate) fn contents(&self) -> String {
        self.format.iter().fold(self.signature(), |signature, format| format!("{signature}, {format}"))
    }

    fn to_json(&self) -> Value {
        let shape = Value::from_iter(self.shape.iter().map(Dim::to_json));
        let mut port = json!({"name": self.name, "dtype": self.dtype.code(), "shape": shape});
        match &self.labels {
            Some(Labels::Integers(labels)) => port["labels"] = json!(labels),
            Some(Labels::Strings(labels)) => port["labels"] = json!(labels),
            None => {}
        }
        port
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Open(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.signature())
    }
}

/// All that a caller must know to call a model.
#[derive(Clone, Debug)]
pub(crate) struct Interface {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What `NAME_describe` returns.
    pub description: Value,
    /// The range of each dimension that has one, by its name.
    pub ranges: BTreeMap<String, SizeRange>,
    /// Those of the inputs, with those of the file's that the chosen outputs do not need in their places.
    pub input_names: Vec<String>,
    /// For each axis of each input, the symbol that it defines. Two symbols may share a name.
    symbols: Vec<Vec<Option<Sym>>>,
    /// See [`Graph::derived`].
    derived: BTreeMap<Sym, Expr>,
}

impl Interface {
    pub fn of(graph: &Graph) -> Self {
        let ports =
            |ports: &[graph::Port]| ports.iter().map(|port| Port::new(graph, port)).collect::<Vec<_>>();
        let inputs = ports(&graph.inputs);
        let outputs = ports(&graph.outputs);
        let pair = |&(input, output): &(usize, usize)| json!({"input": inputs[input].name, "output": outputs[output].name});
        let mut description = json!({
            "abi": olc_runtime::abi::VERSION,
            "inputs": Value::from_iter(inputs.iter().map(Port::to_json)),
            "outputs": Value::from_iter(outputs.iter().map(Port::to_json)),
            "state": Value::from_iter(graph.state.iter().map(pair)),
        });
        if let Some(paging) = &graph.paging {
            let length =
                paging.length.as_const().map_or_else(|| json!(graph.describe(&paging.length)), Value::from);
            let table = &inputs[paging.table].name;
            let count = graph.describe(&paging.count.into());
            description["pages"] =
                json!({"table": table, "size": paging.size, "count": count, "length": length});
        }
        let sizes = graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym);
        let ranges: BTreeMap<String, SizeRange> =
            sizes.filter(|sym| sym.has_range()).map(|sym| (graph.describe(&sym.into()), sym.range)).collect();
        for (name, range) in &ranges {
            description["ranges"][name] = json!({"min": range.least(), "max": range.most()});
        }
        let input_names = inputs.iter().map(|port| port.name.clone()).collect();
        let symbols = |port: &graph::Port| port.shape.iter().map(Expr::as_sym).collect();
        let symbols = graph.general.as_deref().unwrap_or(graph).inputs.iter().map(symbols).collect();
        Self { inputs, outputs, description, ranges, input_names, symbols, derived: graph.derived.clone() }
    }

    /// Adds what the importer has found beside the graph.
    pub fn with_declared(mut self, declared: &Declared, capacities: &[Capacity]) -> Self {
        if !capacities.is_empty() {
            self.description["capacities"] = capacities.iter().map(declared::capacity).collect();
        }
        for (key, value) in declared::to_json(declared) {
            self.description[key] = value;
        }
        let given = declared.inputs.iter().filter(|input| input.role == Role::Given);
        let mut names: Vec<String> = given.map(|input| input.name.clone()).collect();
        let known: HashSet<String> = names.iter().cloned().collect();
        names.extend(self.input_names.into_iter().filter(|name| !known.contains(name)));
        self.input_names = names;
        self
    }

    /// Says which of a pipeline's ports are images, and how they lie.
    pub fn add_images(&mut self, graph: &Graph, pipeline: &Pipeline) {
        for (side, ports, described) in [
            ("inputs", &mut self.inputs, &pipeline.inputs),
            ("outputs", &mut self.outputs, &pipeline.outputs),
        ] {
            for (position, port) in described.iter().enumerate() {
                if let Some(image) = &port.image {
                    ports[position].format = Some(image.format.name());
                    self.description[side][position]["image"] = image_json(graph, image);
                }
            }
        }
    }

    /// The open sizes of a pipeline's images as `tensors` have them, which its static messages can only name.
    pub fn image_sizes(&self, tensors: &[Tensor]) -> Option<String> {
        let images = self.inputs.iter().zip(tensors).filter(|(port, _)| port.format.is_some());
        let sizes = images.flat_map(|(port, tensor)| port.shape.iter().zip(tensor.shape()));
        let open = sizes.filter(|(dim, _)| matches!(dim, Dim::Open(_)));
        let words: Vec<String> = open.map(|(dim, size)| format!("{dim} is {size}")).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }

    /// Leaves out the inputs that a session fills in when it keeps the state.
    pub fn drop_state_inputs(&mut self) {
        let pairs = self.description["state"].as_array().into_iter().flatten();
        let kept: Vec<_> =
            pairs.map(|pair| &pair["input"]).chain([&self.description["pages"]["table"]]).collect();
        let is_given = |port: &Port| kept.iter().all(|name| **name != port.name);
        let mut ports = self.inputs.iter();
        self.symbols.retain(|_| ports.next().is_some_and(is_given));
        self.inputs.retain(is_given);
    }

    /// Checks `tensors` against the inputs, and returns the size that they give each symbol.
    ///
    /// Compiled code checks the same, but its static messages cannot say what was given.
    pub fn bind(&self, tensors: &[Tensor]) -> Result<HashMap<u32, usize>> {
        if tensors.len() != self.inputs.len() {
            let names: Vec<_> = self.inputs.iter().map(|port| &port.name).collect();
            return Err(Error::Run(format!(
                "the model takes the inputs {names:?}, but is given {}",
                tensors.len()
            )));
        }
        let mut sizes = HashMap::new();
        for ((port, tensor), symbols) in self.inputs.iter().zip(tensors).zip(&self.symbols) {
            let misfit = |help: String| {
                let name = &port.name;
                let given = tensor.signature();
                let wanted = port.signature();
                Err(Error::Run(format!("input \"{name}\" is {given}, but must be {wanted}\n  help: {help}")))
            };
            if tensor.dtype() != port.dtype {
                return misfit(format!("convert it to {}", port.dtype));
            }
            if tensor.shape().len() != port.shape.len() {
                return misfit(format!("its rank must be {}", port.shape.len()));
            }
            for (axis, (dim, &size)) in port.shape.iter().zip(tensor.shape()).enumerate() {
                if let Some(sym) = symbols[axis].filter(|sym| !sym.range.contains(size as i64)) {
                    return misfit(format!("{dim} must be {}, not {size}", sym.range.in_words()));
                }
                match (dim, symbols[axis].map(|sym| *sizes.entry(sym.id).or_insert((size, &port.name)))) {
                    (Dim::Fixed(fixed), _) if *fixed != size => {
                        return misfit(format!("axis {axis} must be {fixed}"));
                    }
                    (_, Some((first, by))) if first != size => {
                        return misfit(format!("input \"{by}\" makes {dim} {first}"));
                    }
                    _ => {}
                }
            }
        }
        let mut sizes: HashMap<u32, usize> =
            sizes.into_iter().map(|(symbol, (size, _))| (symbol, size)).collect();
        for (sym, definition) in &self.derived {
            let known = |atom: &Atom| if let Atom::Sym(sym) = atom { sizes.get(&sym.id) } else { None };
            let size = definition.substitute(&mut |atom| known(atom).map(|&size| size.into())).as_const();
            sizes.extend(size.map(|size| (sym.id, size as usize)));
        }
        Ok(sizes)
    }
}
