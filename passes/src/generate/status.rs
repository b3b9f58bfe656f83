//! The statuses that a run can return.

use olc_ir::graph::Failure;
use olc_runtime::abi;

pub const OK: i64 = abi::OK as i64;
pub const GROW: i64 = abi::GROW as i64;
/// Stands for any number that is not a status of the model.
pub const UNKNOWN: i64 = GROW + 1;

/// The graph's failures follow the fixed statuses, so that a kernel can name one by itself.
pub fn of_failure(failure: Failure) -> i64 {
    UNKNOWN + 1 + i64::from(failure.as_u32())
}
