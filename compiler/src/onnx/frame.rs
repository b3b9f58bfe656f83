//! Imports the nodes of one graph or function body, and keeps the names that they define.

use std::ops::ControlFlow;

use olc_ir::Expr;
use olc_ir::graph::Builder;
use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{self, Callee, Model};
use super::order::{self, Order};
use super::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto};
use super::{Error, Item, Node, Output, Result, TensorData, Typed};

/// How deep subgraphs and function calls may lie in each other. It bounds the importer's recursion, and
/// is about as many subgraphs as fit in the decoder's own limit.
const MAX_DEPTH: usize = 30;

/// How often the rest of a graph may be imported once for each branch of an If, each time doubling the work.
const MAX_FORKS: usize = 4;

pub(super) fn too_deep() -> Error {
    Error::unsupported(format!("subgraphs and function calls are nested more than {MAX_DEPTH} deep")).whole()
}

pub(super) type Attributes<'m> = Vec<(&'m str, &'m AttributeProto)>;

/// The nodes of a graph from some point on, and the names of its outputs.
#[derive(Clone, Copy)]
pub(super) struct Rest<'a> {
    nodes: &'a [&'a NodeProto],
    outputs: &'a [&'a str],
}

/// What a node gives: its own outputs, or those of [`Node::finish_graph`].
type Flow = ControlFlow<Vec<Item>, Vec<Item>>;

pub(super) struct Frame<'m> {
    pub model: &'m Model<'m>,
    /// The graph around a subgraph. A function's body sees no other.
    parent: Option<&'m Frame<'m>>,
    opsets: &'m [OperatorSetIdProto],
    /// Those of the call that this lies in.
    attributes: &'m [(&'m str, &'m AttributeProto)],
    /// The number of the iteration of each loop around it, outermost first.
    pub iterations: Vec<Expr>,
    depth: usize,
    pub forks: usize,
    /// The If that this is the one branch of, where its condition is known. A fork goes on after it.
    pub owner: Option<&'m Node<'m>>,
    names: FxHashMap<&'m str, Item>,
    pub used: FxHashSet<&'m str>,
}

impl<'m> Frame<'m> {
    pub fn root(model: &'m Model<'m>) -> Self {
        Self {
            model,
            parent: None,
            opsets: &model.proto.opset_import,
            attributes: &[],
            iterations: Vec::new(),
            depth: 0,
            forks: 0,
            owner: None,
            names: FxHashMap::default(),
            used: FxHashSet::default(),
        }
    }

    /// A frame for a subgraph of one of this frame's nodes.
    pub fn child(&'m self) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(Self {
            parent: Some(self),
            owner: None,
            iterations: self.iterations.clone(),
            depth: self.depth + 1,
            names: FxHashMap::default(),
            used: FxHashSet::default(),
            ..*self
        })
    }

    pub fn define(&mut self, name: &'m str, item: Item) {
        self.names.insert(name, item);
    }

    fn get(&self, name: &str) -> Option<Item> {
        std::iter::successors(Some(self), |frame| frame.parent)
            .find_map(|frame| frame.names.get(name))
            .cloned()
    }

    /// Imports a graph whose inputs have been defined, and returns its outputs.
    pub fn graph(mut self, b: &mut Builder, graph: &'m GraphProto) -> Result<Vec<Item>> {
        let outputs: Vec<&str> = graph.output.iter().map(|output| &*output.name).collect();
        let order = order::order(&graph.node, &outputs)?;
        let files = &self.model.files;
        let needed = |name: &String| order.used.contains(name.as_str());
        let dense = graph
            .initializer
            .iter()
            .filter(|t| needed(&t.name))
            .map(|t| (&t.name, TensorData::decode(t, files)));
        let sparse = graph.sparse_initializer.iter().filter_map(|sparse| {
            let name = Some(&sparse.values.as_ref()?.name).filter(|name| needed(name))?;
            Some((name, TensorData::decode_sparse(sparse, files)))
        });
        for (name, data) in dense.chain(sparse) {
            if !self.names.contains_key(name.as_str()) {
                let tensor = data.and_then(|data| data.define(b));
                self.define(
                    name,
                    Item::Tensor(tensor.map_err(|e| e.about(format!("initializer \"{name}\"")))?),
                );
            }
        }
        self.body(b, order, &outputs)
    }

    fn body(self, b: &mut Builder, order: Order<'m>, outputs: &[&str]) -> Result<Vec<Item>> {
        Frame { used: order.used, ..self }.run(b, Rest { nodes: &order.nodes, outputs })
    }

    fn run(mut self, b: &mut Builder, mut rest: Rest<'m>) -> Result<Vec<Item>> {
        while let Some(&node) = rest.nodes.split_off_first() {
            match self.node(b, node, rest).map_err(|error| error.about(order::describe(node)))? {
                Flow::Continue(items) => self.names.extend(node.output.iter().map(String::as_str).zip(items)),
                Flow::Break(outputs) => return Ok(outputs),
            }
        }
        let missing = |name| Error::invalid(format!("output \"{name}\" is not made by any node")).whole();
        let outputs = rest.outputs.iter().map(|name| self.get(name).ok_or_else(|| missing(name)));
        let outputs = outputs.collect::<Result<_>>()?;
        match self.owner {
            Some(owner) if self.forks > owner.frame.forks => Self::fork(b, owner, outputs, self.forks),
            _ => Ok(outputs),
        }
    }

    pub fn can_fork(&self) -> bool {
        self.forks < MAX_FORKS
    }

    /// Imports the nodes after `node`, which gives `items`, and leaves its frame as it is.
    pub fn fork(b: &mut Builder, node: &Node, items: Vec<Item>, forks: usize) -> Result<Vec<Item>> {
        let (frame, names) = (node.frame, node.proto.output.iter().map(String::as_str).zip(items).collect());
        node.has_finished_graph.set(true);
        Frame { names, used: frame.used.clone(), forks, owner: frame.owner, ..frame.child()? }
            .run(b, node.rest)
    }

    fn node(&self, b: &mut Builder, proto: &'m NodeProto, rest: Rest) -> Result<Flow> {
        self.model.count_visit()?;
        let callee = self.model.callee(proto).ok_or_else(|| self.model.unsupported_operators())?;
        let input = |name: &String| match name.as_str() {
            "" => Ok(Item::Absent),
            name => self
                .get(name)
                .ok_or_else(|| Error::invalid(format!("reads \"{name}\", which nothing defines"))),
        };
        let inputs = proto.input.iter().map(input).collect::<Result<Vec<_>>>()?;
        let attributes = proto.attribute.iter().filter_map(|attribute| match &*attribute.ref_attr_name {
            "" => Some((&*attribute.name, attribute)),
            outer => self
                .attributes
                .iter()
                .find(|(name, _)| *name == outer)
                .map(|(_, value)| (&*attribute.name, *value)),
        });
        let operator = match callee {
            Callee::Function(function) => {
                return self.call(b, function, inputs, attributes.collect()).map(Flow::Continue);
            }
            Callee::Operator(operator) => operator,
        };
        // Files often leave out the import of a domain other than the default one.
        let opset = model::opset(self.opsets, operator.domain)
            .or_else(|| model::opset(&self.model.proto.opset_import, operator.domain))
            .or((!operator.domain.is_empty()).then_some(1))
            .ok_or_else(|| {
                Error::invalid("has no opset, as the model imports none for the default domain")
            })?;
        operator.check(opset, &inputs)?;
        let source = b.add_source(order::node_name(proto), &proto.op_type);
        let node = Node {
            frame: self,
            has_finished_graph: false.into(),
            proto,
            rest,
            opset,
            source,
            inputs,
            attributes: attributes.collect(),
        };
        let outputs = (operator.import)(&node, b).map_err(Error::of_operator)?;
        let typed = |value| {
            let inherited = node.elem(0).ok().filter(|elem| elem.storage() == b.dtype(value));
            Typed { value, elem: inherited.unwrap_or_else(|| b.dtype(value).into()) }
        };
        let item = |output| match output {
            Output::Inferred(value) => Item::Tensor(typed(value)),
            Output::Exact(item) => item,
        };
        let items: Vec<Item> = outputs.0.into_iter().map(item).collect();
        if node.has_finished_graph.get() {
            return Ok(Flow::Break(items));
        }
        match (items.len()..proto.output.len()).find(|&position| node.wants(position)) {
            Some(position) => Err(Error::invalid(format!("has no output {position}"))),
            None => Ok(Flow::Continue(items)),
        }
    }

    fn call(
        &self,
        b: &mut Builder,
        function: &'m FunctionProto,
        inputs: Vec<Item>,
        mut attributes: Attributes<'m>,
    ) -> Result<Vec<Item>> {
        model::check_opsets(&function.opset_import)?;
        if inputs.len() > function.input.len() {
            return Err(Error::invalid(format!(
                "has {} inputs, and takes {}",
                inputs.len(),
                function.input.len()
            )));
        }
        attributes.extend(function.attribute_proto.iter().map(|default| (&*default.name, default)));
        let mut frame =
            Frame { parent: None, opsets: &function.opset_import, attributes: &attributes, ..self.child()? };
        let arguments = inputs.into_iter().chain(std::iter::repeat(Item::Absent));
        frame.names.extend(function.input.iter().map(String::as_str).zip(arguments));
        let outputs: Vec<&str> = function.output.iter().map(String::as_str).collect();
        frame.body(b, order::order(&function.node, &outputs)?, &outputs)
    }
}
