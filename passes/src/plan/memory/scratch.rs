//! Places a kernel's buffers in a worker's scratch.
//!
//! A load waits for a recent store at the same place in any page, so a loop is slow if it stores a few
//! lines ahead of where it loads. Large tensors tend to start at one place in their pages. To keep the
//! scratch in step with them, the largest buffers come first, and a total above a page is whole pages.

use std::cmp::Reverse;

use olc_ir::plan::{Buffers, Memory, Scratch};
use olc_ir::{Expr, Machine};

use crate::estimate;

pub fn place(scratch: &mut Scratch, buffers: &Buffers, machine: &Machine) {
    let page = i64::from(machine.costs.set_distance);
    let mut all: Vec<_> = scratch.buffers.iter_mut().collect();
    all.sort_by_cached_key(|own| Reverse(estimate::size(&buffers[own.buffer].bytes()) as i64));
    let mut total = Expr::ZERO;
    for own in all {
        own.offset = total.clone();
        total = total + Memory::whole_lines(&buffers[own.buffer].bytes());
    }
    let is_large = total.as_const().is_some_and(|total| total > page);
    scratch.bytes = if is_large { total.div_ceil(page) * page } else { total };
}
