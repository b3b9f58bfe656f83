//! Emits the stages whose loops depend on data, or change shape as they go, and so are not computes.

mod complex;
mod forest;
mod fourier;
mod ranking;
mod sort;
mod suppress;

use olc_ir::kernel::{Access, Binary, Builder, Value};
use olc_ir::plan::{Buffer, Routine};
use olc_ir::{DType, Expr};

use super::context::Context;

pub fn emit(cx: &mut Context, routine: &Routine) {
    match routine {
        Routine::Sort(sort) => sort::emit_row(cx, sort),
        Routine::SortAbreast(sort) => sort::emit_abreast(cx, sort),
        Routine::Suppress(suppress) => suppress::emit(cx, suppress),
        Routine::FourierTables(plan) => fourier::emit_tables(cx, plan),
        Routine::Fourier { plan, row } => fourier::emit_row(cx, plan, row),
        Routine::Forest(block) => forest::emit(cx, block),
    }
}

/// The element at `position` of a buffer.
fn locate(cx: &mut Context, buffer: Buffer, position: &Expr) -> Access {
    let dtype = cx.infos[buffer].dtype;
    let format = if dtype == DType::Bool { DType::U8 } else { dtype };
    cx.code.access(cx.buffers[&buffer], position, format)
}

/// The element that lies `index` past `first`.
fn element(b: &mut Builder, first: Access, index: Value) -> Access {
    let offset = b.binary_imm(Binary::Shl, index, first.format.bytes().ilog2().into());
    Access { address: b.offset(first.address, offset), ..first }
}

/// The element that lies a fixed number past `first`.
fn ahead(first: Access, elements: i64) -> Access {
    Access { offset: first.offset + (elements * first.format.bytes() as i64) as i32, ..first }
}

/// Passes `state` through `body` for as long as `condition`, which is tested first, holds.
fn repeat_while<const N: usize>(
    b: &mut Builder,
    state: [Value; N],
    condition: impl Fn(&mut Builder, [Value; N]) -> Value,
    body: impl FnOnce(&mut Builder, [Value; N]) -> [Value; N],
) -> [Value; N] {
    let entered = condition(b, state);
    let repeat = |b: &mut Builder| {
        let open = b.begin_repeat(&state);
        let next = body(b, array(&open.params));
        let again = condition(b, next);
        array(&b.end_repeat(open, next.to_vec(), again))
    };
    choose(b, entered, repeat, |_| state)
}

/// [`Builder::if_else`], with a fixed number of results.
fn choose<const N: usize>(
    b: &mut Builder,
    condition: Value,
    then: impl FnOnce(&mut Builder) -> [Value; N],
    otherwise: impl FnOnce(&mut Builder) -> [Value; N],
) -> [Value; N] {
    array(&b.if_else(condition, |b| then(b).to_vec(), |b| otherwise(b).to_vec()))
}

/// Runs `body` at `start`, and at each `step` from there that is below `end`.
fn each(b: &mut Builder, start: Value, end: Value, step: u8, body: impl FnOnce(&mut Builder, Value)) {
    let (index, open) = b.begin_for(start, end, step.into(), &[]);
    body(b, index);
    b.end_for(open, Vec::new());
}

fn array<const N: usize>(values: &[Value]) -> [Value; N] {
    std::array::from_fn(|n| values[n])
}
