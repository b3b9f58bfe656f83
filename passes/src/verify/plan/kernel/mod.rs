//! One kernel: that it does what its nodes do, within its own memory. What memory holds is the steps' matter.

pub mod attention;
pub mod forest;
pub mod group;
pub mod routines;
pub mod scratch;
pub mod signature;

use olc_ir::plan::{Body, Buffer, Grid, Kernel, Nest, Op, Store};
use olc_ir::{Axis, Expr};

use super::claims::{Judge, Verdict, reject};
use super::nest::{self, Shares};

/// Goes inside one tile of the kernel's grid, and returns its position on each axis.
fn enter_grid(judge: &mut Judge, kernel: &Kernel) -> Verdict<Vec<Axis>> {
    let counts: Vec<Expr> = kernel.grid.iter().map(|axis| axis.count.clone()).collect();
    if counts.iter().flat_map(Expr::symbols).any(|sym| kernel.grid.iter().any(|axis| axis.sym == sym)) {
        reject!(Coverage, "its grid is no box");
    }
    let enter = |(axis, count): (&Grid, Expr)| {
        let position = judge.points.add_axis(count);
        judge.points.enter(position);
        judge.points.bind(axis.sym, position);
        position
    };
    Ok(kernel.grid.iter().zip(counts).map(enter).collect())
}

pub fn lone_nest(kernel: &Kernel) -> Verdict<&Nest> {
    let Some(nest) = kernel.lone_nest() else { reject!(Coverage, "it is not one nest") };
    Ok(nest)
}

/// Claims that the kernel is one nest, which does all of `form`.
pub fn is_whole(judge: &mut Judge, kernel: &Kernel, form: &Body) -> Verdict {
    nest::carries_out(judge, lone_nest(kernel)?, form, &Shares::new())
}

/// The unscheduled form of a copy of the first `count` elements.
pub fn copy(judge: &Judge, source: Buffer, target: Buffer, count: Expr) -> Body {
    copy_between(judge, [source, target], [&Expr::ZERO; 2], count)
}

/// The same for a copy within one buffer, from one address to another.
fn shifted_copy(judge: &Judge, buffer: Buffer, addresses: [&Expr; 2], count: Expr) -> Body {
    copy_between(judge, [buffer; 2], addresses, count)
}

fn copy_between(judge: &Judge, [source, target]: [Buffer; 2], [from, to]: [&Expr; 2], count: Expr) -> Body {
    let mut body = Body::default();
    let axis = body.extents.push(count);
    body.axes.push(axis);
    let value = body.scalars.push((Op::Read(source, from + axis), judge.plan.buffers[source].dtype));
    body.stores.push(Store { target, index: to + axis, guards: Vec::new(), value });
    body
}
