//! One node of a model, as an operator's function sees it.

pub(crate) mod attributes;
mod cache;
mod exemptions;
mod outputs;
mod read;

use olc_ir::Expr;
use olc_ir::graph::{Builder, Labels, Source, Value};
pub(crate) use outputs::{Output, Outputs};

use self::attributes::Attributes;
use crate::model::{Model, Room};
use crate::proto::{GraphProto, NodeProto};
use crate::{ElemType, Error, Item, Result, StatePair, Typed};

/// The graph or function body that a node lies in, whose names the node's subgraphs can see.
pub(crate) trait Enclosing {
    /// See [`Node::iterations`].
    fn iterations(&self) -> &[Expr];

    /// Whether a node or an output reads `name`.
    fn is_read(&self, name: &str) -> bool;

    /// See [`Node::inline`].
    fn inline(&self, b: &mut Builder, graph: &GraphProto) -> Result<Vec<Item>>;

    /// See [`Node::expand`].
    fn expand(
        &self,
        b: &mut Builder,
        graph: &GraphProto,
        arguments: Vec<Item>,
        iteration: Option<&Expr>,
    ) -> Result<Vec<Item>>;
}

pub(crate) struct Node<'a> {
    pub(crate) model: &'a Model<'a>,
    pub(crate) enclosing: &'a dyn Enclosing,
    pub(crate) proto: &'a NodeProto,
    pub(crate) opset: i64,
    pub(crate) source: Source,
    pub(crate) inputs: Vec<Item>,
    pub(crate) attributes: Attributes<'a>,
}

/// An axis of a tensor of `rank`, where a negative one counts from the end.
pub(crate) fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    let valid = usize::try_from(position).ok().filter(|&position| position < rank);
    valid.ok_or_else(|| Error::invalid(format!("has axis {axis}, which a tensor of rank {rank} lacks")))
}

/// [`normalize_axis`] for a list, in which no axis may come twice.
pub(crate) fn normalize_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut normal = Vec::new();
    for &axis in axes {
        let axis = normalize_axis(axis, rank)?;
        if normal.contains(&axis) {
            return Err(Error::invalid(format!("lists axis {axis} twice in {axes:?}")));
        }
        normal.push(axis);
    }
    Ok(normal)
}

impl<'a> Node<'a> {
    /// The version of the operator's own domain.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// Differs for each node, and for each call of the function that it lies in.
    pub fn source(&self) -> Source {
        self.source
    }

    /// The number of the iteration of each loop around the node, outermost first.
    pub fn iterations(&self) -> &[Expr] {
        self.enclosing.iterations()
    }

    /// Lets the caller give `past` and `present` one buffer, if they are an input and an output of the model.
    pub fn pair_state(&self, past: Value, present: Value) {
        self.model.state.borrow_mut().push(StatePair { past, present });
    }

    /// Tells the caller that a state may be any longer along `axis` than a run needs, at no cost but memory.
    pub fn offer_room(&self, past: Value, axis: usize, needed: Expr) {
        self.model.rooms.borrow_mut().push(Room { past, axis, needed });
    }

    /// Names the columns of `scores` for the caller, if it is an output of the model.
    pub fn label_columns(&self, scores: Value, labels: Labels) {
        self.model.labels.borrow_mut().insert(scores, labels);
    }

    /// Every input, those that are left out included.
    pub fn items(&self) -> &[Item] {
        &self.inputs
    }

    pub fn item(&self, position: usize) -> &Item {
        self.inputs.get(position).unwrap_or(&Item::Absent)
    }

    pub fn typed(&self, position: usize) -> Result<Typed> {
        match self.item(position) {
            Item::Absent => Err(Error::invalid(format!("lacks its input {position}"))),
            item => item.tensor(),
        }
    }

    pub fn input(&self, position: usize) -> Result<Value> {
        Ok(self.typed(position)?.value)
    }

    /// An input to do arithmetic on, so not one of a type that the IR only carries.
    pub fn numeric(&self, position: usize) -> Result<Value> {
        match self.typed(position)? {
            Typed { value, elem } if elem.is_native() => Ok(value),
            Typed { elem, .. } => {
                Err(Error::unsupported(format!("cannot compute with elements of type {elem}")))
            }
        }
    }

    pub fn optional(&self, position: usize) -> Option<Value> {
        if let Item::Tensor(tensor) = self.item(position) { Some(tensor.value) } else { None }
    }

    /// The inputs of a variadic operator: one or more.
    pub fn inputs(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// An input's ONNX type.
    pub fn elem(&self, position: usize) -> Result<ElemType> {
        Ok(self.typed(position)?.elem)
    }

    /// How many outputs the node lists, whether or not anything reads them.
    pub fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    /// Whether anything reads an output.
    pub fn wants(&self, position: usize) -> bool {
        self.proto.output.get(position).is_some_and(|name| self.enclosing.is_read(name))
    }

    /// Integers that are the attribute `name` in old opsets, and an input in new ones.
    pub fn list(&self, b: &mut Builder, name: &str, position: usize) -> Result<Option<Vec<Expr>>> {
        match self.optional(position) {
            Some(input) => Ok(Some(b.elements(input)?)),
            None => Ok(self.ints(name)?.map(|list| list.iter().map(|&x| x.into()).collect())),
        }
    }

    /// Imports the branch that a known condition picks.
    pub fn inline(&self, b: &mut Builder, graph: &'a GraphProto) -> Result<Vec<Item>> {
        self.enclosing.inline(b, graph)
    }

    /// Imports a subgraph into the open region, as a branch or as one `iteration` of a loop.
    pub fn expand(
        &self,
        b: &mut Builder,
        graph: &'a GraphProto,
        arguments: Vec<Item>,
        iteration: Option<&Expr>,
    ) -> Result<Vec<Item>> {
        let outputs = self.enclosing.expand(b, graph, arguments, iteration);
        b.set_source(self.source);
        outputs
    }
}
