//! The words by which kernels are named.

use crate::scalar::{Dag, FoldKind, Place};

/// A word for what a compute or a routine does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Copy,
    Map,
    Update,
    Reduction,
    Contraction,
    Convolution,
    Attention,
    Pack,
    Sort,
    Suppression,
    Roots,
    Transform,
    Forest,
}

impl Kind {
    pub fn of<P: Place>(compute: &Dag<P>) -> Self {
        match compute.main_fold() {
            _ if compute.is_update() => Self::Update,
            None if compute.scalars.len() == 1 => Self::Copy,
            None => Self::Map,
            Some(fold) => match fold.kind {
                FoldKind::Attention { .. } => Self::Attention,
                FoldKind::Dot(_) if fold.axes.len() > 1 => Self::Convolution,
                FoldKind::Dot(_) => Self::Contraction,
                _ => Self::Reduction,
            },
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Map => "map",
            Self::Update => "update",
            Self::Reduction => "reduction",
            Self::Contraction => "contraction",
            Self::Convolution => "convolution",
            Self::Attention => "attention",
            Self::Pack => "pack",
            Self::Sort => "sort",
            Self::Suppression => "suppression",
            Self::Roots => "roots",
            Self::Transform => "transform",
            Self::Forest => "forest",
        }
    }
}
