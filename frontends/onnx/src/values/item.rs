//! What a name in an ONNX graph can stand for.

use std::rc::Rc;

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use super::selector::Selector;
use super::sequence::Sequence;
use super::typed::Typed;
use crate::{Error, Result};

/// An optional that has an element is that element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Tensor(Typed),
    Sequence(Sequence),
    /// An input that is left out, or an empty optional.
    Absent,
    /// One of several, as a run decides. An operator may give one, and is never given one.
    Variants(Rc<Variants>),
}

impl Item {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Absent => "an empty optional",
            Self::Variants(_) => "one of several kinds, as a run decides",
        }
    }

    pub fn tensor(&self) -> Result<Typed> {
        match self {
            Self::Tensor(tensor) => Ok(*tensor),
            other => Err(Error::invalid(format!("needs a tensor, not {}", other.kind()))),
        }
    }
}

/// One variant. Its tensors exist in every run, but mean something only in those that select it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Case {
    pub item: Item,
    /// The shape that a tensor's elements have in those runs, if that is not its own.
    pub shape: Option<Vec<Expr>>,
}

impl Case {
    pub fn reshaped(tensor: Typed, shape: Vec<Expr>) -> Self {
        Self { item: Item::Tensor(tensor), shape: Some(shape) }
    }

    /// The item, in a region that runs only if this case is selected.
    pub fn enter(&self, b: &mut Builder) -> Result<Item> {
        let (Item::Tensor(tensor), Some(shape)) = (&self.item, &self.shape) else {
            return Ok(self.item.clone());
        };
        let value = match b.rank(tensor.value) == shape.len() {
            true => restate(b, tensor.value, shape)?,
            false => b.reshape(tensor.value, shape)?,
        };
        Ok(Item::Tensor(tensor.with(value)))
    }

    /// The shape of its tensor.
    pub fn sizes(&self, b: &Builder) -> Result<Vec<Expr>> {
        let own = b.shape(self.item.tensor()?.value);
        Ok(self.shape.clone().unwrap_or(own))
    }
}

/// `x` with other expressions for its sizes, which the caller knows to have the same values.
pub(crate) fn restate(b: &mut Builder, x: Value, shape: &[Expr]) -> Result<Value> {
    Ok(if b.shape(x) == shape { x } else { b.compute(shape, |scope, index| scope.read(x, index))? })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Variants {
    pub selector: Selector,
    /// One for each number. None holds variants itself.
    pub cases: Vec<Case>,
}

impl Variants {
    pub fn item(selector: Selector, cases: Vec<Case>) -> Item {
        Item::Variants(Rc::new(Self { selector, cases }))
    }

    /// The cases, each with its number, less those that no run can select here.
    pub fn possible<'a>(&'a self, b: &'a Builder) -> impl Iterator<Item = (usize, &'a Case)> {
        self.cases
            .iter()
            .enumerate()
            .filter(|(number, _)| !b.is_nonnegative(&(self.selector.distance(*number) - 1)))
    }
}
