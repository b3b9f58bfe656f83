//! Emits a kernel as a task function, `task(closure, index, worker)`.

use olc_ir::graph::{self, Graph};
use olc_ir::kernel::{Access, Builder, Function, Type};
use olc_ir::{Atom, DType, Expr, Machine, Sym};

use super::index::Code;
use super::tile::Context;
use super::{induction, nest, sort};
use crate::plan::{Kernel, Stage};

/// One `i64` of a kernel's closure. The first is the kernel's number, which only a profiler reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Argument {
    Number,
    Status,
    Scratch,
    Buffer(graph::Value),
    Symbol(Sym),
}

impl Kernel {
    /// How many positions each axis of the space of tiles or blocks has.
    fn space(&self) -> Vec<Expr> {
        self.lone_nest().map_or_else(
            || self.grid.iter().map(|(_, count)| count.clone()).collect(),
            |nest| nest.block_counts(),
        )
    }

    pub fn tasks(&self) -> Expr {
        if self.parallel { self.space().into_iter().product() } else { Expr::ONE }
    }

    pub fn checks(&self) -> bool {
        self.nests().any(|nest| nest.compute.checks())
    }

    pub fn arguments(&self) -> Vec<Argument> {
        let mut arguments = vec![Argument::Number];
        arguments.extend(self.checks().then_some(Argument::Status));
        arguments.extend((!self.scratch.is_empty()).then_some(Argument::Scratch));
        arguments.extend(self.buffers().into_iter().map(Argument::Buffer));
        let mut own: Vec<Sym> = self.grid.iter().map(|(sym, _)| *sym).collect();
        let mut exprs: Vec<&Expr> = self
            .grid
            .iter()
            .map(|(_, count)| count)
            .chain(self.scratch.iter().map(|(_, size)| size))
            .collect();
        for stage in self.all_stages() {
            match stage {
                Stage::Nest(nest) => exprs.extend(nest.compute.exprs().chain(nest.compute.extents.values())),
                Stage::Sort(sort) => exprs.extend([&sort.length, &sort.count]),
                Stage::Repeat { sym, count, .. } => {
                    own.push(*sym);
                    exprs.push(count);
                }
                Stage::Bind { sym, .. } => own.push(*sym),
            }
        }
        for expr in exprs {
            expr.visit(|atom| match *atom {
                Atom::Sym(sym) if !own.contains(&sym) && !arguments.contains(&Argument::Symbol(sym)) => {
                    arguments.push(Argument::Symbol(sym))
                }
                _ => {}
            });
        }
        arguments
    }
}

/// The function has no name yet, so that equal kernels give equal functions.
pub fn emit(graph: &Graph, machine: &Machine, kernel: &Kernel) -> Function {
    let b = Builder::new("", &[Type::I64; 3], None);
    let [closure, index, worker] = [0, 1, 2].map(|n| b.param(n));
    let mut cx = Context {
        code: Code::new(b),
        machine,
        graph,
        buffers: Default::default(),
        scratch: Vec::new(),
        status: closure,
    };
    let mut scratch = closure;
    for (argument, n) in kernel.arguments().into_iter().zip(0..) {
        let value = cx.code.b.load(Access::new(DType::I64, closure, 8 * n), 1);
        match argument {
            Argument::Number => {}
            Argument::Status => cx.status = value,
            Argument::Scratch => scratch = value,
            Argument::Buffer(buffer) => _ = cx.buffers.insert(buffer, value),
            Argument::Symbol(sym) => cx.code.bind(sym, value),
        }
    }
    let offsets = kernel.scratch_offsets(graph);
    let own = cx.code.symbol(worker, false) * &offsets[kernel.scratch.len()];
    for ((buffer, _), offset) in kernel.scratch.iter().zip(&offsets) {
        let offset = cx.code.value(&(&own + offset));
        cx.scratch.push(*buffer);
        cx.buffers.insert(*buffer, cx.code.b.add(scratch, offset));
    }
    let body = |cx: &mut Context, positions: &[Expr]| match kernel.lone_nest() {
        Some(nest) => nest::emit_block(cx, nest, positions),
        None => {
            for ((sym, _), position) in kernel.grid.iter().zip(positions) {
                let value = cx.code.value(position);
                cx.code.bind(*sym, value);
            }
            stages(cx, &kernel.stages);
        }
    };
    let space = kernel.space();
    if kernel.parallel {
        let task = cx.code.variable(index, &space.iter().product());
        let digits = olc_ir::expr::unflatten(&task, &space);
        let positions: Vec<Expr> =
            digits.iter().zip(&space).map(|(digit, count)| named(&mut cx.code, digit, count)).collect();
        body(&mut cx, &positions);
    } else {
        each_position(&mut cx, &space, &mut Vec::new(), &body);
    }
    let mut function = cx.code.b.finish();
    induction::carry_pointers(&mut function);
    function
}

/// A variable for a position below `count`, which keeps the expressions that use it short.
fn named(code: &mut Code, position: &Expr, count: &Expr) -> Expr {
    let value = code.value(position);
    if *count == 1 { Expr::ZERO } else { code.variable(value, count) }
}

fn each_position(
    cx: &mut Context,
    space: &[Expr],
    positions: &mut Vec<Expr>,
    body: &dyn Fn(&mut Context, &[Expr]),
) {
    let Some(count) = space.get(positions.len()) else { return body(cx, positions) };
    let (start, end) = (cx.code.b.index(0), cx.code.value(count));
    let open = (*count != 1).then(|| cx.code.b.begin_for(start, end, 1, &[]));
    positions.push(open.as_ref().map_or(Expr::ZERO, |(index, _)| cx.code.variable(*index, count)));
    each_position(cx, space, positions, body);
    positions.pop();
    open.map(|(_, open)| cx.code.b.end_for(open, Vec::new()));
}

fn stages(cx: &mut Context, list: &[Stage]) {
    for stage in list {
        match stage {
            Stage::Nest(nest) => {
                each_position(cx, &nest.block_counts(), &mut Vec::new(), &|cx, positions| {
                    nest::emit_block(cx, nest, positions)
                })
            }
            Stage::Sort(sort) => sort::emit(cx, sort),
            Stage::Repeat { sym, count, stages: inner } => {
                each_position(cx, std::slice::from_ref(count), &mut Vec::new(), &|cx, positions| {
                    let value = cx.code.value(&positions[0]);
                    cx.code.bind(*sym, value);
                    stages(cx, inner);
                })
            }
            Stage::Bind { sym, buffer, position } => {
                let value = cx.code.b.load(Access::new(DType::I64, cx.buffers[buffer], 8 * position), 1);
                cx.code.bind(*sym, value);
            }
        }
    }
}
