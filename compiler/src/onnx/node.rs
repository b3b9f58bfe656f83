//! One node of a model, as an operator's function sees it.

use std::cell::Cell;

use olc_ir::Expr;
use olc_ir::graph::{Builder, Labels, Source, Value};

use super::frame::{Attributes, Frame, Rest};
use super::proto::{AttributeProto, GraphProto, NodeProto};
use super::{ElemType, Error, Item, Result, TensorData, Typed};

pub(crate) struct Node<'a> {
    pub(super) frame: &'a Frame<'a>,
    pub(super) proto: &'a NodeProto,
    pub(super) rest: Rest<'a>,
    pub(super) has_finished_graph: Cell<bool>,
    pub(super) opset: i64,
    pub(super) source: Source,
    pub(super) inputs: Vec<Item>,
    /// With references to a function's attributes resolved.
    pub(super) attributes: Attributes<'a>,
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

fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("needs the attribute \"{name}\"")))
}

fn text<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid(format!("has text that is not UTF-8 in \"{name}\"")))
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
        &self.frame.iterations
    }

    /// Lets the caller give `past` and `present` one buffer, if they are an input and an output of the model.
    pub fn pair_state(&self, past: Value, present: Value) {
        self.frame.model.state.borrow_mut().push((past, present));
    }

    /// Names the columns of `scores` for the caller, if it is an output of the model.
    pub fn label_columns(&self, scores: Value, labels: Labels) {
        self.frame.model.labels.borrow_mut().insert(scores, labels);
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
        self.proto.output.get(position).is_some_and(|name| self.frame.used.contains(name.as_str()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.attributes.iter().any(|(own, _)| *own == name)
    }

    fn attribute(&self, name: &str, kind: i32, description: &str) -> Result<Option<&'a AttributeProto>> {
        match self.attributes.iter().find(|(own, _)| *own == name) {
            Some((_, found)) if found.r#type != kind && found.r#type != 0 => {
                Err(Error::invalid(format!("needs {description} as its attribute \"{name}\"")))
            }
            found => Ok(found.map(|(_, found)| *found)),
        }
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeProto::INT, "an integer")?.map(AttributeProto::i))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        required(name, self.optional_int(name)?)
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    /// An integer attribute that is true unless it is zero.
    pub fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int_or(name, default.into())? != 0)
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.attribute(name, AttributeProto::FLOAT, "a float")?.map(|found| found.f().into()))
    }

    pub fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&'a [i64]>> {
        Ok(self.attribute(name, AttributeProto::INTS, "a list of integers")?.map(|found| &found.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Result<Option<&'a [f32]>> {
        Ok(self.attribute(name, AttributeProto::FLOATS, "a list of floats")?.map(|found| &found.floats[..]))
    }

    pub fn optional_string(&self, name: &str) -> Result<Option<&'a str>> {
        self.attribute(name, AttributeProto::STRING, "a string")?
            .map(|found| text(name, found.s()))
            .transpose()
    }

    pub fn string(&self, name: &str) -> Result<&'a str> {
        required(name, self.optional_string(name)?)
    }

    pub fn string_or(&self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.optional_string(name)?.unwrap_or(default))
    }

    pub fn strings(&self, name: &str) -> Result<Option<Vec<&'a str>>> {
        let found = self.attribute(name, AttributeProto::STRINGS, "a list of strings")?;
        found.map(|found| found.strings.iter().map(|bytes| text(name, bytes)).collect()).transpose()
    }

    /// What a string attribute selects from `options`, the first of which is the default.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&'a str, T)]) -> Result<T> {
        let given = self.string_or(name, options[0].0)?;
        options.iter().find(|(option, _)| *option == given).map(|(_, value)| *value).ok_or_else(|| {
            let known: Vec<&str> = options.iter().map(|(option, _)| *option).collect();
            Error::invalid(format!("has the unknown {name} \"{given}\""))
                .help(format!("it must be one of {}", known.join(", ")))
        })
    }

    pub fn tensor(&self, name: &str) -> Result<Option<TensorData>> {
        let found =
            self.attribute(name, AttributeProto::TENSOR, "a tensor")?.and_then(|found| found.t.as_deref());
        found.map(|proto| TensorData::decode(proto, &self.frame.model.files)).transpose()
    }

    pub fn sparse_tensor(&self, name: &str) -> Result<Option<TensorData>> {
        let found = self.attribute(name, AttributeProto::SPARSE_TENSOR, "a sparse tensor")?;
        let found = found.and_then(|found| found.sparse_tensor.as_deref());
        found.map(|proto| TensorData::decode_sparse(proto, &self.frame.model.files)).transpose()
    }

    /// An attribute that holds a `TensorProto.DataType`.
    pub fn elem_attribute(&self, name: &str) -> Result<Option<ElemType>> {
        self.optional_int(name)?.map(ElemType::supported).transpose()
    }

    /// An attribute that is an axis of a tensor of `rank`.
    pub fn axis_or(&self, name: &str, default: i64, rank: usize) -> Result<usize> {
        normalize_axis(self.int_or(name, default)?, rank)
    }

    /// Integers that are the attribute `name` in old opsets, and an input in new ones.
    pub fn list(&self, b: &mut Builder, name: &str, position: usize) -> Result<Option<Vec<Expr>>> {
        match self.optional(position) {
            Some(input) => Ok(Some(b.elements(input)?)),
            None => Ok(self.ints(name)?.map(|list| list.iter().map(|&x| x.into()).collect())),
        }
    }

    pub fn subgraph(&self, name: &str) -> Result<&'a GraphProto> {
        required(
            name,
            self.attribute(name, AttributeProto::GRAPH, "a graph")?.and_then(|found| found.g.as_deref()),
        )
    }

    /// Whether [`Self::finish_graph`] may be used.
    pub fn can_finish_graph(&self) -> bool {
        self.frame.can_fork()
    }

    /// Imports the nodes after this one as if it gave `items`, and returns the outputs of its graph.
    /// Its operator must then give those in place of its own.
    pub fn finish_graph(&self, b: &mut Builder, items: Vec<Item>) -> Result<Vec<Item>> {
        let outputs = Frame::fork(b, self, items, self.frame.forks + 1);
        b.set_source(self.source);
        outputs
    }

    /// Imports the branch that a known condition picks. Its operator must give what this returns.
    pub fn inline(&self, b: &mut Builder, graph: &'a GraphProto) -> Result<Vec<Item>> {
        let mut frame = self.frame.child()?;
        frame.owner = Some(self);
        frame.graph(b, graph)
    }

    /// Imports a subgraph into the open region, as a branch or as one `iteration` of a loop.
    pub fn expand(
        &self,
        b: &mut Builder,
        graph: &'a GraphProto,
        arguments: Vec<Item>,
        iteration: Option<&Expr>,
    ) -> Result<Vec<Item>> {
        if arguments.len() != graph.input.len() {
            let (given, taken) = (arguments.len(), graph.input.len());
            return Err(Error::invalid(format!("gives {given} inputs to a subgraph that takes {taken}")));
        }
        let mut frame = self.frame.child()?;
        frame.iterations.extend(iteration.cloned());
        graph.input.iter().zip(arguments).for_each(|(input, item)| frame.define(&input.name, item));
        let outputs = frame.graph(b, graph);
        b.set_source(self.source);
        outputs
    }
}
