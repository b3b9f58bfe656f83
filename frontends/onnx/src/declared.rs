//! What a file says of itself. The compiler has no use for it, but a model's callers read it.

use bytes::Bytes;
use rustc_hash::FxHashSet;

use crate::file::order;
use crate::proto::{Dimension, GraphProto, ModelProto, NodeProto, TypeProto, ValueInfoProto};
use crate::{ImportOptions, Result};

/// Before this version, every initializer is listed as an input, and none can be given another value.
const OVERRIDABLE_FROM_IR_VERSION: i64 = 4;

#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub metadata: Metadata,
    pub inputs: Vec<DeclaredPort>,
    pub outputs: Vec<DeclaredPort>,
}

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    pub producer_name: String,
    pub graph_name: String,
    pub domain: String,
    pub description: String,
    pub graph_description: String,
    pub version: Option<i64>,
    pub custom: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct DeclaredPort {
    pub name: String,
    pub container: Container,
    pub is_optional: bool,
    /// The `TensorProto.DataType` of its tensors, or 0.
    pub code: i32,
    /// That of its tensors, if it has a rank.
    pub shape: Option<Vec<DeclaredSize>>,
    pub role: Role,
    /// Whether it is an input that no node reads, and that is no output.
    pub is_unread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Tensor,
    Sequence,
    /// It has no type, or is a map or a sequence of maps.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum DeclaredSize {
    Fixed(usize),
    Named(String),
    Unknown,
}

/// Where an input's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// From each run. Every output has this role.
    Given,
    /// From its initializer, unless a [feed](crate::Feed) overrides that.
    Initialized,
    /// From the options.
    Constant,
}

/// A node, as far as it takes to follow the flow of tensors.
pub struct NodeOutline {
    pub name: String,
    pub operator: String,
    /// With those that its subgraphs read.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

impl NodeOutline {
    pub(crate) fn of(graph: &GraphProto) -> Result<Vec<Self>> {
        let outputs: Vec<&str> = graph.output.iter().map(|output| output.name.as_str()).collect();
        let outline = |node: &NodeProto| Self {
            name: order::node_name(node).into(),
            operator: node.op_type.clone(),
            inputs: order::reads(node).into_iter().map(String::from).collect(),
            outputs: node.output.clone(),
        };
        Ok(order::order(&graph.node, &outputs)?.nodes.into_iter().map(outline).collect())
    }
}

fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl DeclaredPort {
    fn new(port: &ValueInfoProto, role: Role) -> Self {
        let inner = port.r#type.as_ref().map(TypeProto::unwrapped);
        let tensor = inner.and_then(|inner| inner.tensor_type.as_ref());
        let each = inner.and_then(TypeProto::sequence_of);
        let container = match (tensor, each) {
            (Some(_), _) => Container::Tensor,
            (None, Some(_)) => Container::Sequence,
            (None, None) => Container::Unknown,
        };
        let size = |dim: &Dimension| {
            let name = dim.dim_param.clone().filter(|name| !name.is_empty());
            let open = name.map_or(DeclaredSize::Unknown, DeclaredSize::Named);
            dim.fixed_size().map_or(open, DeclaredSize::Fixed)
        };
        let tensors = tensor.or(each);
        Self {
            name: port.name.clone(),
            container,
            is_optional: port.r#type.as_ref().is_some_and(|outer| outer.optional_type.is_some()),
            code: tensors.map_or(0, |tensors| tensors.elem_type),
            shape: tensors.and_then(|tensors| Some(tensors.shape.as_ref()?.dim.iter().map(size).collect())),
            role,
            is_unread: false,
        }
    }
}

impl Declared {
    pub(crate) fn of(model: &ModelProto, options: &ImportOptions) -> Self {
        let nothing = GraphProto::default();
        let graph = model.graph.as_ref().unwrap_or(&nothing);
        let initialized: FxHashSet<&String> = order::initializer_names(graph).collect();
        let role = |input: &ValueInfoProto| match initialized.contains(&input.name) {
            _ if options.constants.contains_key(&input.name) => Some(Role::Constant),
            true => (model.ir_version >= OVERRIDABLE_FROM_IR_VERSION).then_some(Role::Initialized),
            false => Some(Role::Given),
        };
        let mut seen = FxHashSet::default();
        let inputs = graph.input.iter().filter(|input| seen.insert(&input.name));
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        let read: FxHashSet<&str> = graph.node.iter().flat_map(order::reads).chain(outputs).collect();
        let input = |input: &ValueInfoProto| {
            let is_unread = !read.contains(input.name.as_str());
            Some(DeclaredPort { is_unread, ..DeclaredPort::new(input, role(input)?) })
        };
        let metadata = Metadata {
            producer_name: text(&model.producer_name),
            graph_name: graph.name.clone(),
            domain: text(&model.domain),
            description: text(&model.doc_string),
            graph_description: text(&graph.doc_string),
            version: model.model_version,
            custom: model.metadata_props.iter().map(|entry| (text(&entry.key), text(&entry.value))).collect(),
        };
        Self {
            metadata,
            inputs: inputs.filter_map(input).collect(),
            outputs: graph.output.iter().map(|output| DeclaredPort::new(output, Role::Given)).collect(),
        }
    }
}
