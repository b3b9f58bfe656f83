//! Stores operands in the order that a scheduled nest reads them.
//!
//! Constants are packed as they are written out. Other operands get a kernel that packs them, where the
//! tile reads them often enough or could not read them otherwise. Where a symbol picks one part of a
//! constant, every part is packed, and it picks among the packed ones.

mod blocking;
mod constants;
mod streams;
mod tables;
mod widen;

use olc_ir::plan::{
    Body, Buffer, Buffers, Encoding, Kernel, Nest, Op, PackedRead, Panels, Plan, ScratchBuffer, Step,
    Vectors, Work,
};
use olc_ir::scalar::{AxisSet, Scalar};
use olc_ir::{Atom, Axis, Expr, Sym};

use self::blocking::Blocking;
pub use self::constants::Packer;
use self::constants::{Packed, add_packed};
use self::streams::Streams;
use self::tables::PackedTable;
use super::lower::kernels;
use super::schedule;
use super::vectors::{Selector, is_packable};
use crate::directed::Directed;
use crate::plan::schedule::Knobs;
use crate::{Error, Options, estimate};

/// A tile must read an operand this often for a copy to be faster than reading it where it lies.
const WORTH_COPYING: f64 = 4.0;

/// The form that a tile would like an operand to have.
#[derive(Clone, Copy)]
struct Panel {
    width: i64,
    paired: bool,
}

struct Packing<'a> {
    buffers: &'a mut Buffers,
    packer: &'a mut Packer,
    options: &'a Options,
    knobs: &'a mut Knobs,
    streams: Streams,
}

/// The kernels that it adds are scheduled too.
pub fn run(plan: &mut Plan, packer: &mut Packer, options: &Options, knobs: &mut Knobs) -> Result<(), Error> {
    let streams = Streams::new(plan, &options.machine);
    Packing { buffers: &mut plan.buffers, packer, options, knobs, streams }.steps(&mut plan.steps)?;
    tables::share(plan, &packer.tables);
    packer.fix_formats();
    Ok(())
}

/// A body in which one read has a further axis in place of its [`Selector`], and so reads every part.
struct Parts {
    body: Body,
    axis: Axis,
    sym: Sym,
}

impl Parts {
    fn new(body: &Body, read: Scalar, Selector { sym, parts }: Selector) -> Self {
        let mut body = body.clone();
        let axis = body.extents.push(parts.into());
        if let Op::Read(_, address) = &mut body.scalars[read].0 {
            *address = address.substitute(&mut |atom| (*atom == Atom::Sym(sym)).then(|| axis.into()));
        }
        Self { body, axis, sym }
    }
}

impl Packing<'_> {
    fn steps(&mut self, steps: &mut Vec<Step>) -> Result<(), Error> {
        for mut step in std::mem::take(steps) {
            step.bodies_mut().iter_mut().try_for_each(|body| self.steps(body))?;
            if let Step::Kernel(kernel) = &mut step {
                steps.extend(self.kernel(kernel)?.into_iter().map(Step::from));
            }
            steps.push(step);
        }
        Ok(())
    }

    /// Makes `kernel` read packed operands, and returns the kernels that must pack some first.
    fn kernel(&mut self, kernel: &mut Kernel) -> Result<Vec<Kernel>, Error> {
        let may_copy = matches!(kernel.work, Work::Nest);
        let copies: Vec<Buffer> =
            kernel.nests_mut().into_iter().flat_map(|nest| self.nest(nest, may_copy)).collect();
        let widen = |nest| widen::add_panel(self.buffers, nest, &self.options.machine);
        let panels: Vec<Buffer> = kernel.nests_mut().into_iter().filter_map(widen).collect();
        kernel
            .scratch
            .buffers
            .extend(panels.into_iter().map(|buffer| ScratchBuffer { buffer, offset: Expr::ZERO }));
        let fill = |copy: Buffer| {
            let Encoding::Packed(body) = &self.buffers[copy].encoding else {
                unreachable!("a copy is packed")
            };
            let packing = kernels::packing(self.buffers, &self.options.machine, body);
            let mut packing = Kernel { sources: kernel.sources.clone(), ..packing };
            schedule::kernel(self.buffers, &mut packing, &Directed::default(), self.options, self.knobs)
                .map(|()| packing)
        };
        copies.into_iter().map(fill).collect()
    }

    /// Makes `nest` read packed operands. If it `may_copy`, it returns those that a run must fill.
    fn nest(&mut self, nest: &mut Nest, may_copy: bool) -> Vec<Buffer> {
        let vector = nest
            .schedule
            .vector
            .filter(|vector| !starts_late(&nest.body, vector.axis) && !has_foot(nest, *vector));
        let Some(vector) = vector else { return Vec::new() };
        let body = nest.body.clone();
        let dependence = body.dependence();
        let streamed = nest.contraction.as_ref().map(|roles| body.cone(roles.streamed.scalars()));
        let mut copies = Vec::new();
        for (read, source, address) in
            body.reads().filter(|(read, ..)| dependence.of(*read).contains(vector.axis))
        {
            let is_streamed = streamed.as_ref().is_some_and(|cone| cone[read]);
            let is_constant = self.buffers[source].is_constant();
            let steps_by_one = |address: &Expr| address.stride(vector.axis).is_some_and(|stride| stride == 1);
            let contiguous = steps_by_one(address);
            let wanted = if is_constant {
                is_packable(self.buffers, &body, read) && (is_streamed || !contiguous)
            } else {
                // A copy across a border would be made lane by lane.
                let has_border = !contiguous && steps_by_one(&nest.steady(address));
                may_copy
                    && is_streamed
                    && !has_border
                    && is_copyable(&body, read)
                    && (!contiguous || reuse(nest, dependence.of(read)) >= WORTH_COPYING)
            };
            if !wanted {
                continue;
            }
            let panel = match is_streamed {
                true => Panel {
                    width: self.streams.panel_width(nest, vector, &self.buffers[source]),
                    paired: nest.takes_matrices(),
                },
                false => Panel { width: vector.width(), paired: false },
            };
            let (panels, point, address) = self.operand(&body, read, dependence.of(read), vector, panel);
            copies.extend((!is_constant).then_some(panels.buffer));
            nest.body.scalars[read].0 = Op::Read(panels.buffer, address);
            nest.packed.push(PackedRead { read, point });
            if let Some(roles) = nest.contraction.as_mut().filter(|_| is_streamed) {
                match &mut roles.panels {
                    Some(first) if roles.streamed.partner == Some(read) => {
                        first.partner = Some(panels.buffer)
                    }
                    Some(_) => {}
                    None => roles.panels = Some(panels),
                }
            }
        }
        copies
    }

    /// Packs what `read` reads along `axes`, in panels like `panel`. Returns those, and the read's point and address
    /// in the copy.
    fn operand(
        &mut self,
        body: &Body,
        read: Scalar,
        axes: AxisSet,
        vector: Vectors,
        panel: Panel,
    ) -> (Panels, Vec<Expr>, Expr) {
        let Op::Read(source, address) = body.op(read) else { unreachable!("only reads are packed") };
        let info = &self.buffers[*source];
        let is_constant = info.is_constant();
        let selector = Selector::of(info, address).filter(|_| is_constant);
        let parts = selector.map(|selector| Parts::new(body, read, selector));
        let others = |axis: &Axis| axes.contains(*axis) && *axis != vector.axis;
        let folds: Vec<_> = body.folds().collect();
        let mut blocking = Blocking {
            body: parts.as_ref().map_or(body, |parts| &parts.body),
            read,
            source: *source,
            outer: parts
                .iter()
                .map(|parts| parts.axis)
                .chain(body.axes.iter().copied().filter(others))
                .collect(),
            inner: folds
                .iter()
                .rev()
                .flat_map(|(_, fold)| fold.axes.iter().copied())
                .filter(others)
                .collect(),
            vector: vector.axis,
            width: panel.width,
            paired: panel.paired,
        };
        let packed = if is_constant {
            self.packer.constant(self.buffers, &blocking, vector.lanes.into())
        } else {
            Packed { buffer: add_packed(self.buffers, &blocking), width: panel.width, paired: panel.paired }
        };
        blocking.width = packed.width;
        blocking.paired = packed.paired;
        if parts.is_none() {
            self.packer.tables.extend(PackedTable::new(self.buffers, &blocking, packed.buffer));
        }
        let select =
            |expr: Expr| parts.iter().fold(expr, |expr, parts| expr.at(parts.axis, &parts.sym.into()));
        let panels = blocking.panels(packed.buffer, vector.width());
        let point = blocking.point().into_iter().map(select).collect();
        (Panels { start: select(panels.start), ..panels }, point, select(blocking.address()))
    }
}

/// Whether a guard can put off the first step of a fold along `axis`. Its vectors then start anywhere, and the
/// lanes that no mask turns off would pass the end of the last panel.
fn starts_late(body: &Body, axis: Axis) -> bool {
    let delays =
        |guard: &Expr| guard.stride(axis).and_then(|slope| slope.as_const()).is_some_and(|slope| slope > 0);
    body.folds().any(|(_, fold)| fold.axes.contains(&axis) && fold.guards.iter().any(delays))
}

/// Whether a vector lies at a fixed distance from the end of its axis, and so starts anywhere in a panel.
fn has_foot(nest: &Nest, vector: Vectors) -> bool {
    let along = nest.loops.iter().filter(|each| each.axis == vector.axis);
    along.flat_map(|each| &each.runs).any(|run| run.start.modulo(i64::from(vector.lanes)) != 0)
}

/// Whether a read is made at every point of the axes that it depends on, whatever the data.
fn is_copyable(body: &Body, read: Scalar) -> bool {
    let dependence = body.dependence();
    let guarded = body.ops().any(|(_, op)| match op {
        Op::When { .. } => true,
        Op::Fold(fold) => {
            fold.guards.iter().any(|guard| dependence.of_exprs([guard]).minus(dependence.of(read)).is_empty())
        }
        _ => false,
    });
    !guarded && body.op(read).operands().is_empty()
}

/// How many register tiles read each element of an operand that depends on `axes`.
fn reuse(nest: &Nest, axes: AxisSet) -> f64 {
    let others = nest.body.axes.iter().copied().filter(|&axis| !axes.contains(axis));
    estimate::size(&nest.body.volume(others)) / f64::from(nest.schedule.jam.map_or(1, |jam| jam.count))
}
