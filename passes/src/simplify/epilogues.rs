//! Moves each map into the reduction or contraction that feeds it, as its epilogue.
//!
//! Needs maps to be inlined, and attention to be recognised. May leave views behind, and inlining those may
//! uncover more epilogues.

use olc_ir::graph::Graph;

use crate::rewrite::as_view;
use crate::rewrite::epilogue::{Credit, move_maps};

/// Returns whether anything moved.
pub fn run(graph: &mut Graph) -> bool {
    move_maps(graph, |map| as_view(map).is_none(), Credit::Producer)
}
