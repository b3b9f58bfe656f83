//! What the passes make of a model, and that the code which they generate is right.

mod constant_products;
mod dead_channels;
mod dense_blocks;
mod extremes;
mod groups;
mod inner_loops;
mod narrow_groups;
mod regressions;
mod scalar_operations;
mod score_terms;
mod scratch;
mod snapshots;
