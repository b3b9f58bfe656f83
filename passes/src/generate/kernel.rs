//! Emits a kernel as a task function, `task(closure, index, worker)`.

use olc_ir::kernel::{Access, Builder, Function, TASK_PARAMS};
use olc_ir::plan::{Buffer, Buffers, Cost, Kernel, Stage};
use olc_ir::{Atom, DType, Expr, Machine, Sym};
use rustc_hash::FxHashMap;

use super::context::Context;
use super::index::Code;
use super::{induction, nest, routines};

/// Eight bytes of a kernel's closure, for a pointer or an `I64`. The first is the kernel's number, which only a profiler reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Argument {
    Number,
    Status,
    Scratch,
    /// How many tasks share the tiles of a group that slides.
    Runs,
    Buffer(Buffer),
    Symbol(Sym),
}

impl Argument {
    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Status | Self::Scratch | Self::Buffer(_))
    }
}

/// What a kernel's closure holds, in order.
pub fn arguments(buffers: &Buffers, kernel: &Kernel) -> Vec<Argument> {
    let mut arguments = vec![Argument::Number];
    arguments.extend(kernel.checks().then_some(Argument::Status));
    arguments.extend((!kernel.scratch.buffers.is_empty()).then_some(Argument::Scratch));
    arguments.extend((kernel.parallel && kernel.slides().is_some()).then_some(Argument::Runs));
    arguments.extend(kernel.buffers().into_iter().map(Argument::Buffer));
    let mut own: Vec<Sym> = kernel.grid.iter().map(|axis| axis.sym).chain(kernel.slides()).collect();
    let sizes = kernel.scratch.buffers.iter().map(|own| &buffers[own.buffer].elements);
    let mut exprs: Vec<Expr> = kernel.grid.iter().map(|axis| &axis.count).chain(sizes).cloned().collect();
    for stage in kernel.all_stages() {
        match stage {
            Stage::Nest(nest) => exprs.extend(nest.body.exprs().chain(nest.body.extents.values()).cloned()),
            Stage::Routine(routine) => exprs.extend(routine.exprs()),
            Stage::Repeat { sym, count, .. } => {
                own.push(*sym);
                exprs.push(count.clone());
            }
            Stage::Let { sym, value } => {
                own.push(*sym);
                exprs.push(value.clone());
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

/// What the closure holds for a profiler: the [`arguments`], and then the other symbols that its cost depends on.
pub fn profiled_arguments(buffers: &Buffers, kernel: &Kernel) -> Vec<Argument> {
    let Cost { operations, byte_operations, double_operations, bytes } = &kernel.cost;
    let mut arguments = arguments(buffers, kernel);
    for sym in [operations, byte_operations, double_operations, bytes].into_iter().flat_map(Expr::symbols) {
        if !arguments.contains(&Argument::Symbol(sym)) {
            arguments.push(Argument::Symbol(sym));
        }
    }
    arguments
}

/// For each cell of that closure, the symbol that it holds, if any.
pub fn profiled_symbols(buffers: &Buffers, kernel: &Kernel) -> Vec<Option<Sym>> {
    let symbol = |argument| if let Argument::Symbol(sym) = argument { Some(sym) } else { None };
    profiled_arguments(buffers, kernel).into_iter().map(symbol).collect()
}

/// The function has no name yet, so that equal kernels give equal functions.
pub fn emit(infos: &Buffers, machine: &Machine, kernel: &Kernel) -> Function {
    let b = Builder::new("", &TASK_PARAMS, None);
    let [closure, index, worker] = [0, 1, 2].map(|n| b.param(n));
    let mut cx = Context { code: Code::new(b), machine, infos, buffers: FxHashMap::default(), status: None };
    let mut scratch = None;
    let mut runs = None;
    for (argument, n) in arguments(infos, kernel).into_iter().zip(0..) {
        let value = match argument.is_pointer() {
            true => cx.code.b.load_pointer(closure, 8 * n),
            false => cx.code.b.load(Access::new(DType::I64, closure, 8 * n), 1),
        };
        match argument {
            Argument::Number => {}
            Argument::Status => cx.status = Some(value),
            Argument::Scratch => scratch = Some(value),
            Argument::Runs => runs = Some(cx.code.symbol(value, false)),
            Argument::Buffer(buffer) => _ = cx.buffers.insert(buffer, value),
            Argument::Symbol(sym) => cx.code.bind(sym, value),
        }
    }
    let own = cx.code.symbol(worker, false) * &kernel.scratch.bytes;
    if let Some(scratch) = scratch {
        for each in &kernel.scratch.buffers {
            let offset = cx.code.value(&(&own + &each.offset));
            cx.buffers.insert(each.buffer, cx.code.b.offset(scratch, offset));
        }
    }
    let body = |cx: &mut Context, positions: &[Expr]| match kernel.lone_nest() {
        Some(nest) => nest::emit_block(cx, nest, positions),
        None => {
            for (axis, position) in kernel.grid.iter().zip(positions) {
                let value = cx.code.value(position);
                cx.code.bind(axis.sym, value);
            }
            stages(cx, &kernel.stages);
        }
    };
    let space = kernel.space();
    let tile = |cx: &mut Context, number: &Expr| {
        let digits = olc_ir::expr::unflatten(number, &space);
        digits
            .iter()
            .zip(&space)
            .map(|(digit, count)| named(&mut cx.code, digit, count))
            .collect::<Vec<Expr>>()
    };
    if let Some(slid) = kernel.slides() {
        let tiles: Expr = space.iter().product();
        let task = cx.code.symbol(index, false);
        let [first, end] = match runs {
            Some(runs) => [&task, &(&task + 1)].map(|task| (task * &tiles).div_floor(&runs)),
            None => [Expr::ZERO, tiles.clone()],
        };
        let [start, stop] = [&first, &end].map(|number| cx.code.value(number));
        let (number, open) = cx.code.b.begin_for(start, stop, 1, &[]);
        let number = cx.code.variable(number, &tiles);
        let positions = tile(&mut cx, &number);
        let before = (&number - cx.code.symbol(start, false)).at_most(&positions[positions.len() - 1]);
        let has_slid = cx.code.value(&before.at_most(1));
        cx.code.bind(slid, has_slid);
        body(&mut cx, &positions);
        cx.code.b.end_for(open, Vec::new());
    } else if kernel.parallel {
        let task = cx.code.variable(index, &space.iter().product());
        let positions = tile(&mut cx, &task);
        body(&mut cx, &positions);
    } else {
        each_position(&mut cx, &space, &mut Vec::new(), &body);
    }
    let mut function = cx.code.b.finish();
    induction::carry_pointers(&mut function, machine);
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
    let start = cx.code.b.index(0);
    let end = cx.code.value(count);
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
            Stage::Routine(routine) => routines::emit(cx, routine),
            Stage::Repeat { sym, count, stages: inner } => {
                each_position(cx, std::slice::from_ref(count), &mut Vec::new(), &|cx, positions| {
                    let value = cx.code.value(&positions[0]);
                    cx.code.bind(*sym, value);
                    stages(cx, inner);
                })
            }
            Stage::Let { sym, value } => {
                let value = cx.code.value(value);
                cx.code.bind(*sym, value);
            }
            Stage::Bind { sym, buffer, position } => {
                let value = cx.code.b.load(Access::new(DType::I64, cx.buffers[buffer], 8 * position), 1);
                cx.code.bind(*sym, value);
            }
        }
    }
}
