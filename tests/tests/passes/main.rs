//! What the passes make of a model, and that the code which they generate is right.

mod borders;
mod constant_products;
mod dead_channels;
mod dense_blocks;
mod extremes;
mod groups;
mod inner_loops;
mod loop_state;
mod narrow_groups;
mod partial_sums;
mod regressions;
mod row_blocks;
mod scalar_operations;
mod score_terms;
mod selection;
mod spelled_softmax;
mod tied_tables;
mod verifier;
