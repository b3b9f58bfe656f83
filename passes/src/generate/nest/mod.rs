//! The one generator of loop nests.
//!
//! A nest's schedule and its folds make it GEMM, direct or depthwise convolution, pooling, a reduction, a
//! transpose or an elementwise loop. [`loops`] emits the loops down to a register tile. All the points of that
//! are then emitted together, by a [`Tile`](tile::Tile), to which each of the other files adds one ability.

mod blocks;
mod by_lane;
mod byte_tables;
mod extremes;
mod fold_loops;
mod folds;
mod guards;
mod lane_loops;
mod lanes;
mod loads;
mod loops;
mod matrices;
mod microkernel;
mod packed_stores;
mod prefetch;
mod records;
mod scalars;
mod stores;
mod tile;
mod widen;

pub use loops::emit_block;
