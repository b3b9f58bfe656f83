//! Control flow and sequences, whose operators take sequences as well as tensors.

mod branch;
mod repeat;
mod sequence;

use olc_ir::Expr;
use olc_ir::graph::Builder;

use super::common::axes::integer;
use crate::ops::Operator;
use crate::{ElemType, Result, Typed};

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[OPERATORS, sequence::OPERATORS];

const OPERATORS: &[Operator] = operators! { "";
    "If" => branch::branch,
    "Loop" => repeat::repeat,
    "Scan" => repeat::scan,
};

/// The most iterations that are written out, for a loop that carries a sequence or an optional.
const MAX_UNROLLED: i64 = 64;

fn condition(b: &mut Builder, cond: Typed) -> Result<Expr> {
    ensure!(cond.elem == ElemType::Bool, "needs a condition of type bool, not {}", cond.elem);
    integer(b, cond.value)
}
