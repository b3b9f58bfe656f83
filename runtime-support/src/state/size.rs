//! The sizes that a session reads from the inputs of a run.

use super::refusal;
use crate::json::Value;
use crate::{Error, abi};

#[derive(Clone, Copy, Debug)]
pub(super) enum Size {
    Fixed(usize),
    Axis { input: usize, axis: usize },
}

impl Size {
    /// `size` as the description writes it, if it is a number or a dimension of an input that `is_given`.
    pub fn find(inputs: &[Value], size: &Value, is_given: impl Fn(usize) -> bool) -> Result<Self, Error> {
        let axis = |input: usize| inputs[input]["shape"].list().iter().position(|own| own == size);
        let mut axes = (0..inputs.len()).filter(|&input| is_given(input));
        size.number()
            .map(Self::Fixed)
            .or_else(|| axes.find_map(|input| Some(Self::Axis { input, axis: axis(input)? })))
            .ok_or_else(|| refusal(format!("no input gives the size {size}")))
    }

    /// An input with too few bytes for its shape, which the model will refuse, asks for no memory.
    pub fn of(self, inputs: &[abi::Tensor]) -> usize {
        /// The most that share a byte.
        const ELEMENTS_IN_A_BYTE: usize = 4;
        match self {
            Self::Fixed(size) => size,
            Self::Axis { input, axis } => {
                let most = inputs[input].buffer.capacity.saturating_mul(ELEMENTS_IN_A_BYTE);
                (inputs[input].shape[axis] as usize).min(most)
            }
        }
    }
}
