//! Planning: from a graph to a [`Plan`](olc_ir::plan::Plan) for one machine.
//!
//! The passes run in this order. The first two finish the graph, and the rest leave it as it is.
//!
//! 1. [`outputs`] gives each output a node that can write it where it must go.
//! 2. [`layout`] chooses where each element of each tensor lies.
//! 3. [`lower`] makes kernels of loop nests over buffers.
//! 4. [`schedule`] chooses each nest's loops.
//! 5. [`pack`] stores operands in the order that those loops read them.
//! 6. [`prefetch`] chooses what is fetched ahead.
//! 7. [`memory`] gives each buffer a home.

mod block_starts;
mod borders;
pub mod gather;
pub mod layout;
pub mod lower;
pub mod memory;
pub mod order;
pub mod outputs;
pub mod pack;
pub mod prefetch;
pub mod schedule;
pub mod vectors;
