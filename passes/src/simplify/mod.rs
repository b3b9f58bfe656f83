//! Rewrites that suit any machine. They know nothing of those that specialise.

pub mod algebra;
pub mod attention;
pub mod dead_channels;
pub mod dead_code;
pub mod epilogues;
pub mod fold_constants;
pub mod fold_scales;
pub mod inline;
pub mod inline_directed;
pub mod join_directed;
pub mod loop_state;
pub mod share;
pub mod siblings;
pub mod softmax;
pub mod tie_tables;
mod unfold;
pub mod unmerge;
