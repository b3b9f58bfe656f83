//! The toolkit that the passes from graph to graph share. It holds no pass.

pub mod epilogue;
pub mod loop_state;
mod maps;
mod obstacle;
pub mod quantised;
mod regions;
mod tables;
mod uses;
pub mod vectors;

pub use maps::{MAX_SCALARS, as_reshape, as_view, is_map, is_simple, substituted, substituted_within};
pub use obstacle::Obstacle;
pub use regions::{for_each_region, merge_sources, replace_computes};
pub use tables::{Tables, constant_of, reads_inside};
pub use uses::Uses;
