//! What a nest carries out, and which of its points stands for which.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use crate::graph::Value;
use crate::{Axis, Expr};

/// A node of the plan's graph, by its position in [`walk`](crate::graph::walk).
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);
entity_impl!(NodeId, "node");

/// The unscheduled form of a nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A compute of the graph, or a tile's share of it.
    Compute(NodeId),
    /// A copy of a row-major tensor, which an update or a loop then changes. Its one axis is the position.
    Copy { source: Value, target: Value },
    /// Moves the last `rows` that a [sliding](super::Group::slides) tile held of a tensor to their places in the next.
    Keep { tensor: Value, rows: i64 },
    /// The body that [packs](super::Encoding::Packed) the buffer that it stores to.
    Pack,
    /// A stage of the kernel's [attention](super::Work::Attention).
    Attention,
}

/// Relates the axes of a body to those of its unscheduled form, folds' axes included.
///
/// Planning splits axes, and then reorders and merges them. So both sets of axes are made of the same *digits*,
/// and the two bodies can be compared as functions of those, with no division.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub role: Role,
    /// The extent of each digit. In `positions`, an axis means one of these.
    pub digits: PrimaryMap<Axis, Expr>,
    /// The digits of each axis of the body, most significant first. One of extent 1 may be in no list.
    pub axes: SecondaryMap<Axis, Vec<Axis>>,
    /// Where each axis of the unscheduled form is, in digits and the kernel's symbols. One that the body does
    /// not run over has `None`.
    pub positions: SecondaryMap<Axis, Option<Expr>>,
}
