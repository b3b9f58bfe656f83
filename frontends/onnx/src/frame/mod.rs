//! Imports the nodes of one graph or function body, and keeps the names that they define.

mod bad_numbers;
mod callees;
mod stretch;

use std::rc::Rc;

use olc_ir::Expr;
use olc_ir::graph::Builder;
use rustc_hash::{FxHashMap, FxHashSet};

use self::callees::Callee;
pub(crate) use self::callees::Callees;
use crate::file::order::{self, Order};
use crate::file::{MAX_DEPTH, too_deep};
use crate::model::{self, Model};
use crate::node::Enclosing;
use crate::node::attributes::{Attribute, Attributes, require_declared};
use crate::ops::Operator;
use crate::proto::{FunctionProto, GraphProto, NodeProto, OperatorSetIdProto};
use crate::values::flow::{self, Grain};
use crate::{Error, Item, Node, Output, Result, TensorData, Typed};

pub(crate) struct Frame<'m> {
    pub model: &'m Model<'m>,
    callees: &'m Callees<'m>,
    /// The graph around a subgraph. A function's body sees no other.
    parent: Option<&'m Frame<'m>>,
    opsets: &'m [OperatorSetIdProto],
    /// Those of the call that this lies in.
    attributes: &'m [Attribute<'m>],
    /// The number of the iteration of each loop around it, outermost first.
    iterations: Vec<Expr>,
    depth: usize,
    names: FxHashMap<&'m str, Item>,
    /// Whether any of those has stood for variants.
    has_variants: bool,
    used: Rc<FxHashSet<&'m str>>,
}

impl<'m> Frame<'m> {
    pub fn root(model: &'m Model<'m>, callees: &'m Callees<'m>) -> Self {
        Self {
            model,
            callees,
            parent: None,
            opsets: &model.proto.opset_import,
            attributes: &[],
            iterations: Vec::new(),
            depth: 0,
            names: FxHashMap::default(),
            has_variants: false,
            used: Rc::default(),
        }
    }

    /// A frame for a subgraph of one of this frame's nodes.
    fn child(&'m self) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(Self { parent: Some(self), depth: self.depth + 1, ..self.beside() })
    }

    /// A frame for some of this frame's own nodes, which sees only the names that it is given.
    fn beside(&self) -> Self {
        Self {
            parent: None,
            iterations: self.iterations.clone(),
            names: FxHashMap::default(),
            has_variants: false,
            used: self.used.clone(),
            ..*self
        }
    }

    pub fn define(&mut self, name: &'m str, item: Item) {
        self.has_variants |= matches!(item, Item::Variants(_));
        self.names.insert(name, item);
    }

    fn get(&self, name: &str) -> Option<&Item> {
        std::iter::successors(Some(self), |frame| frame.parent).find_map(|frame| frame.names.get(name))
    }

    /// Imports a graph whose inputs have been defined, and returns its outputs.
    pub fn graph(mut self, b: &mut Builder, graph: &'m GraphProto) -> Result<Vec<Item>> {
        let outputs: Vec<&str> = graph.output.iter().map(|output| &*output.name).collect();
        let order = order::order(&graph.node, &outputs)?;
        order::require_distinct_initializers(graph)?;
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

    fn body(mut self, b: &mut Builder, order: Order<'m>, outputs: &[&'m str]) -> Result<Vec<Item>> {
        self.used = Rc::new(order.used);
        let mut nodes = &order.nodes[..];
        while !self.has_variants
            && let Some(&node) = nodes.split_off_first()
        {
            self.import(b, node).map_err(|error| error.about(order::describe(node)))?;
        }
        if !nodes.is_empty() {
            stretch::import(b, &mut self, nodes, outputs)?;
        }
        let missing = |name| Error::invalid(format!("output \"{name}\" is not made by any node")).whole();
        outputs.iter().map(|name| self.get(name).cloned().ok_or_else(|| missing(name))).collect()
    }

    /// Imports a node that reads no variants, and defines its outputs.
    fn import(&mut self, b: &mut Builder, node: &'m NodeProto) -> Result<()> {
        let items = self.node(b, node)?;
        node.output.iter().zip(items).for_each(|(name, item)| self.define(name, item));
        Ok(())
    }

    fn node(&self, b: &mut Builder, proto: &'m NodeProto) -> Result<Vec<Item>> {
        let callee = self.callees.visit(proto)?;
        let input = |name: &String| match name.as_str() {
            "" => Ok(Item::Absent),
            name => self
                .get(name)
                .cloned()
                .ok_or_else(|| Error::invalid(format!("reads \"{name}\", which nothing defines"))),
        };
        let inputs = proto.input.iter().map(input).collect::<Result<Vec<_>>>()?;
        let attributes = proto.attribute.iter().filter_map(|attribute| {
            let value = match &*attribute.ref_attr_name {
                "" => attribute,
                outer => self.attributes.iter().find(|given| given.name == outer)?.value,
            };
            Some(Attribute { name: &attribute.name, value })
        });
        let operator = match callee {
            Callee::Function(function) => {
                return self.call(b, function, inputs, attributes.collect());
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
        let tied = |item| match item {
            Item::Tensor(tensor) => Ok(Item::Tensor(tensor.with(b.with_tied_sizes(tensor.value)?))),
            other => Ok(other),
        };
        let mut inputs = inputs.into_iter().map(tied).collect::<Result<Vec<_>>>()?;
        operator.vary_lists(b, &mut inputs)?;
        flow::apply(b, inputs, Grain::Ranks, |b, inputs| {
            let inputs = self.model.last_token.of_inputs(b, proto, inputs)?;
            let node = Node {
                model: self.model,
                enclosing: self,
                proto,
                opset,
                source,
                inputs,
                attributes: Attributes::new(attributes.clone()),
            };
            Self::operate(b, operator, &node)
        })
    }

    fn operate(b: &mut Builder, operator: &Operator, node: &Node) -> Result<Vec<Item>> {
        let outputs = (operator.import)(node, b).map_err(Error::of_operator)?;
        node.attributes.require_read(operator.domain, operator.name)?;
        let typed = |value| {
            let inherited = node.elem(0).ok().filter(|elem| elem.storage() == b.dtype(value));
            Typed { value, elem: inherited.unwrap_or_else(|| b.dtype(value).into()) }
        };
        let item = |output| match output {
            Output::Inferred(value) => Item::Tensor(typed(value)),
            Output::Exact(item) => item,
        };
        let items: Vec<Item> = outputs.0.into_iter().map(item).collect();
        if node.model.options.finds_nan {
            bad_numbers::refuse_new(b, node, &items)?;
        }
        match (items.len()..node.output_count()).find(|&position| node.wants(position)) {
            Some(position) => Err(Error::invalid(format!("has no output {position}"))),
            None => Ok(items),
        }
    }

    fn call(
        &self,
        b: &mut Builder,
        function: &'m FunctionProto,
        inputs: Vec<Item>,
        mut attributes: Vec<Attribute<'m>>,
    ) -> Result<Vec<Item>> {
        model::check_opsets(&function.opset_import)?;
        if inputs.len() > function.input.len() {
            return Err(Error::invalid(format!(
                "has {} inputs, and takes {}",
                inputs.len(),
                function.input.len()
            )));
        }
        require_declared(function, &attributes)?;
        attributes
            .extend(function.attribute_proto.iter().map(|value| Attribute { name: &value.name, value }));
        let mut frame =
            Frame { parent: None, opsets: &function.opset_import, attributes: &attributes, ..self.child()? };
        let arguments = inputs.into_iter().chain(std::iter::repeat(Item::Absent));
        frame.names.extend(function.input.iter().map(String::as_str).zip(arguments));
        let outputs: Vec<&str> = function.output.iter().map(String::as_str).collect();
        frame.body(b, order::order(&function.node, &outputs)?, &outputs)
    }
}

impl Enclosing for Frame<'_> {
    fn iterations(&self) -> &[Expr] {
        &self.iterations
    }

    fn is_read(&self, name: &str) -> bool {
        self.used.contains(name)
    }

    fn inline(&self, b: &mut Builder, graph: &GraphProto) -> Result<Vec<Item>> {
        self.child()?.graph(b, graph)
    }

    fn expand(
        &self,
        b: &mut Builder,
        graph: &GraphProto,
        arguments: Vec<Item>,
        iteration: Option<&Expr>,
    ) -> Result<Vec<Item>> {
        // Up to IR version 3, each initializer is also listed as an input.
        let mut inputs: Vec<_> = graph.input.iter().collect();
        if arguments.len() < inputs.len() {
            let initialized: FxHashSet<&String> = order::initializer_names(graph).collect();
            inputs.retain(|input| !initialized.contains(&input.name));
        }
        if arguments.len() != inputs.len() {
            let given = arguments.len();
            let taken = inputs.len();
            return Err(Error::invalid(format!("gives {given} inputs to a subgraph that takes {taken}")));
        }
        let mut frame = self.child()?;
        frame.iterations.extend(iteration.cloned());
        inputs.into_iter().zip(arguments).for_each(|(input, item)| frame.define(&input.name, item));
        let dims = Some(&self.model.dims).filter(|_| iteration.is_none());
        dims.inspect(|dims| dims.borrow_mut().enter(b, graph));
        let outputs = frame.graph(b, graph);
        dims.inspect(|dims| dims.borrow_mut().leave(b));
        outputs
    }
}
