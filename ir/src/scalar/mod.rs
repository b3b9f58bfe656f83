//! A DAG of scalar operations over an index space, which the graph and the plan both use.
//!
//! They differ in what is read and stored. That is a [`Place`]: a tensor with a position for each dimension
//! in the graph, and a buffer with one address in the plan.

mod arithmetic;
mod axes;
mod byte;
mod dag;
mod fold;
mod op;
mod parse;
mod print;
mod syntax;
mod writer;

use std::borrow::Borrow;
use std::fmt::{Debug, Display};
use std::hash::Hash;

use cranelift_entity::entity_impl;

pub(crate) use arithmetic::carried;
pub use arithmetic::{Binary, Unary};
pub use axes::{AxisRoles, AxisSet};
pub use byte::{ByteOfFloat, SIGN_SHIFT};
pub use dag::{Dag, Dependence, Store};
pub use fold::{ByteTerm, Bytes, Crossed, DotForm, Fold, FoldKind};
pub use op::Op;
pub(crate) use syntax::NamedPlace;
pub use writer::{Copier, OnRead, Renaming, Writer, keep_reads};

use crate::Expr;
pub use crate::expr::Scalar;

/// What holds elements.
pub trait Place: Copy + Debug + Display + Ord + Hash + 'static {
    /// What picks one of them.
    type Index: Clone + Debug + Eq + Hash + Borrow<Self::IndexRef>;
    type IndexRef: ?Sized;

    fn exprs(index: &Self::IndexRef) -> &[Expr];
    fn exprs_mut(index: &mut Self::Index) -> &mut [Expr];
}

/// A reason for which a run can fail.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Failure(u32);
entity_impl!(Failure, "failure");

/// Each item once, where it first comes.
pub(crate) fn distinct<P: Place>(values: impl IntoIterator<Item = P>) -> impl Iterator<Item = P> {
    let mut seen = rustc_hash::FxHashSet::default();
    values.into_iter().filter(move |&value| seen.insert(value))
}
