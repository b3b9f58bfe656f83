//! What an operator's function gives.

use olc_ir::graph::Value;

use crate::{Item, Sequence, Typed};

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
