//! What the stages of one kernel share as they are emitted.

use olc_ir::Machine;
use olc_ir::kernel::Value;
use olc_ir::plan::{Buffer, Buffers};
use rustc_hash::FxHashMap;

use super::index::Code;

pub struct Context<'a> {
    pub code: Code,
    pub machine: &'a Machine,
    pub infos: &'a Buffers,
    /// Where each buffer starts.
    pub buffers: FxHashMap<Buffer, Value>,
    /// Where a failed check leaves its status, if the kernel has any.
    pub status: Option<Value>,
}
