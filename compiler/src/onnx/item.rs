//! What a name in an ONNX graph can stand for, and what an operator gives.

use olc_ir::graph::Value;

use super::{ElemType, Error, Result};

/// A tensor with its ONNX type, which the IR's own type does not always tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Typed {
    pub value: Value,
    pub elem: ElemType,
}

impl Typed {
    /// Another tensor of the same type.
    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Sequence {
    /// Its length is known when compiling, and each tensor has a shape of its own.
    List(Vec<Typed>),
    /// Only a run decides its length. Its tensors have one shape, and lie along the first axis.
    Stack(Typed),
}

/// An optional that has an element is that element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Tensor(Typed),
    Sequence(Sequence),
    /// An input that is left out, or an empty optional.
    Absent,
}

impl Item {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Absent => "an empty optional",
        }
    }

    pub fn tensor(&self) -> Result<Typed> {
        match self {
            Self::Tensor(tensor) => Ok(*tensor),
            other => Err(Error::invalid(format!("needs a tensor, not {}", other.kind()))),
        }
    }
}

/// One result of an operator.
pub(crate) enum Output {
    /// It has input 0's ONNX type if it has that input's storage type, and else the IR's own.
    Inferred(Value),
    Exact(Item),
}

/// The results of an operator, in order. Those that the node does not want may be `None` or left off the end.
pub(crate) struct Outputs(pub Vec<Output>);

macro_rules! outputs {
    ($($from:ty => |$x:ident| $make:expr;)*) => {$(
        impl From<$from> for Output {
            fn from($x: $from) -> Self {
                $make
            }
        }

        impl From<$from> for Outputs {
            fn from(only: $from) -> Self {
                Self(vec![only.into()])
            }
        }
    )*};
}

outputs! {
    Value => |value| Self::Inferred(value);
    Typed => |tensor| Self::Exact(Item::Tensor(tensor));
    Sequence => |sequence| Self::Exact(Item::Sequence(sequence));
    Item => |item| Self::Exact(item);
}

impl<T: Into<Output>> From<Option<T>> for Output {
    fn from(output: Option<T>) -> Self {
        output.map_or(Self::Exact(Item::Absent), T::into)
    }
}

impl<T: Into<Output>> From<Vec<T>> for Outputs {
    fn from(outputs: Vec<T>) -> Self {
        Self(outputs.into_iter().map(T::into).collect())
    }
}

impl<T: Into<Output>, const N: usize> From<[T; N]> for Outputs {
    fn from(outputs: [T; N]) -> Self {
        Vec::from(outputs).into()
    }
}
