//! Rewrites that choose the forms in which a processor works best.
//!
//! Those that add transposes (`sorts`) or choose how numbers are stored (`packed_weights` and
//! `integer`) run before fusion, which they change. The others run after it, and
//! nothing is inlined after them.

pub mod bfloat;
pub mod crossed;
pub mod integer;
pub mod narrow;
pub mod narrow_weights;
pub mod packed_weights;
pub mod partial_sums;
pub mod requantise;
pub mod row_blocks;
pub mod sorts;
pub mod split_sums;
pub mod store_wide;
pub mod trees;
pub mod widen;
pub mod winograd;
