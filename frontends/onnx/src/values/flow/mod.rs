//! Items whose rank or kind only a run decides, and how items pass through branches and loops.
//!
//! A tensor of the graph IR has one rank. Where a run chooses between ranks, the item is a set of
//! [`Variants`](super::Variants), and what reads it is built once for each, on the paths of a [`Fork`]. The paths rejoin as soon
//! as they agree again, so no node is built more often than its own inputs have variants.

mod fork;
mod form;
mod padded;
mod rejoin;
mod schema;

pub(crate) use fork::{Fork, MAX_PATHS, Path, selectors};
pub(crate) use form::{Grain, Inside};
pub(crate) use padded::Padded;
pub(crate) use rejoin::apply;
pub(crate) use schema::Schema;
