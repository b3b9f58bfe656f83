//! What the names of an ONNX graph stand for: tensors, sequences and optionals, held as tensors of the graph IR.

pub(crate) mod flow;
mod item;
pub(crate) mod packing;
mod selector;
pub(crate) mod sequence;
mod typed;

pub(crate) use item::{Case, Item, Variants};
pub(crate) use selector::Selector;
pub(crate) use sequence::Sequence;
pub(crate) use typed::Typed;

use crate::{Error, MAX_PORT_RANK, Result};

pub(crate) fn check_port_rank(rank: usize) -> Result<()> {
    if rank > MAX_PORT_RANK {
        return Err(Error::unsupported(format!(
            "has rank {rank}, and the limit for inputs and outputs is {MAX_PORT_RANK}"
        )));
    }
    Ok(())
}
