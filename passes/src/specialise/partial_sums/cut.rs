//! Decides whether a fold is to be cut, along which axes, and into parts of what length.

use olc_ir::graph::{Graph, ScalarOp, Value};
use olc_ir::{Axis, Expr, Machine};

use super::LongFold;
use super::innermost::Innermost;
use crate::{estimate, lanes};

/// About how many vectors of results a register tile has, or how many results where vectors run along the fold.
const TILE_VECTORS: f64 = 8.0;
const TILE_ROWS: f64 = 4.0;
/// With this share of enough tasks, a fold is left whole.
const NEARLY_ENOUGH: f64 = 0.75;
/// The parts are to give this many times enough tasks.
const SURPLUS: f64 = 4.0;
/// A part must repay storing its result, so it has at least one term for so many cycles of the least task. If vectors
/// run along the fold, their lanes must be joined too.
const CYCLES_FOR_A_TERM: f64 = 16.0;
const CYCLES_FOR_A_VECTOR: f64 = 4.0;
/// The most lengths that are tried, in search of one that leaves nothing over.
const MOST_TRIES: i64 = 64;
/// A product with near operands must take this many times as long as waking threads.
const NEAR_PRODUCT: f64 = 4.0;
/// An operand of a contraction that so many rows use is packed, however it lies.
const PACKED_FOR: f64 = 8.0;
/// A row of more than this share of the second-level cache does not stay there for the next compute of a group.
const EVICTED: f64 = 0.5;

/// Each part has `length` positions of `axes`, which count as one.
pub struct Cut {
    pub axes: Vec<Axis>,
    pub length: i64,
}

struct Chooser<'a> {
    graph: &'a Graph,
    survey: &'a Survey,
    long: LongFold<'a>,
    machine: &'a Machine,
}

/// How a fold would run if it were left whole.
struct Shape {
    /// The register tiles, or the share of one, that its results fill.
    tiles: f64,
    /// The cycles for each position of its axes, over all results.
    each_term: f64,
    least_terms: f64,
}

/// What is known of a whole graph.
pub struct Survey {
    innermost: Innermost,
    /// Whether its weights come from memory.
    are_weights_far: bool,
}

impl Survey {
    pub fn of(graph: &Graph, machine: &Machine) -> Self {
        let are_weights_far = estimate::come_from_memory(estimate::weight_bytes(graph), machine);
        Self { innermost: Innermost::find(graph), are_weights_far }
    }
}

/// `None` if the fold gives threads enough to share as it is, or has too little.
pub fn choose(graph: &Graph, survey: &Survey, long: LongFold, machine: &Machine) -> Option<Cut> {
    let chooser = Chooser { graph, survey, long, machine };
    let shape = chooser.shape()?;
    if shape.tiles >= NEARLY_ENOUGH * f64::from(machine.costs.enough_tasks) {
        return None;
    }
    match chooser.terms().as_const() {
        Some(terms) => chooser.fixed_cut(&shape, terms as f64),
        None => chooser.open_cut(&shape),
    }
}

impl Chooser<'_> {
    fn extent(&self, axis: Axis) -> &Expr {
        &self.long.compute.extents[axis]
    }

    fn terms(&self) -> Expr {
        self.long.compute.volume(self.long.fold.axes.iter().copied())
    }

    /// The reads that its terms make.
    fn reads(&self) -> impl Iterator<Item = (Value, &[Expr])> {
        let terms = self.long.compute.cone([self.long.result]);
        let reads = self.long.compute.reads().filter(move |(read, ..)| terms[*read]);
        let moves = |index: &[Expr]| self.long.fold.axes.iter().any(|&axis| uses(index, axis));
        reads.map(|(_, tensor, index)| (tensor, index)).filter(move |(_, index)| moves(index))
    }

    /// The positions of an axis of the results. An open one that comes first in a reduction is a batch, which is
    /// often of one. `None` if it may have many.
    fn results_along(&self, axis: Axis) -> Option<f64> {
        let is_batch = self.long.compute.axes[0] == axis && !self.long.fold.kind.is_dot();
        let most = estimate::upper_bound(self.extent(axis));
        match self.extent(axis).as_const() {
            None if is_batch => Some(1.0),
            _ => most.map(|most| most as f64),
        }
    }

    /// How many results the axes have that are `counted`.
    fn results(&self, counted: impl Fn(Axis) -> bool) -> Option<f64> {
        self.long
            .compute
            .axes
            .iter()
            .filter(|&&axis| counted(axis))
            .map(|&axis| self.results_along(axis))
            .product()
    }

    /// The axis of the results that vectors will run along, unless they will run along the fold.
    fn columns(&self) -> Option<Axis> {
        let can_load = |axis: Axis, tensor: Value, index: &[Expr]| {
            let rows = self.results(|row| !uses(index, row)).unwrap_or(f64::INFINITY);
            let is_packed =
                self.long.fold.kind.is_dot() && (self.graph.is_constant(tensor) || rows >= PACKED_FOR);
            uses(index, axis)
                && (is_packed || self.survey.innermost.runs_along(self.graph, tensor, index, axis))
        };
        let axes = self.long.compute.axes.iter().copied();
        axes.filter(|&axis| *self.extent(axis) != 1)
            .rfind(|&axis| self.reads().any(|(tensor, index)| can_load(axis, tensor, index)))
    }

    /// `None` if it may have many results, or is better left to a group.
    fn shape(&self) -> Option<Shape> {
        let LongFold { compute, result, fold } = self.long;
        let costs = &self.machine.costs;
        let least_task = f64::from(costs.least_task);
        let results = self.results(|_| true).filter(|&results| results > 0.0)?;
        let lanes = lanes::of_fold(compute, fold).map_or(1, |bytes| self.machine.lanes(bytes)) as f64;
        let size = |(tensor, index): (Value, &[Expr])| {
            self.results(|axis| uses(index, axis)).unwrap_or(1.0)
                * self.graph.values[tensor].dtype.bytes() as f64
        };
        let bytes: f64 = self.reads().map(size).sum();
        let terms = compute.cone([result]);
        let steps = compute.scalars.keys().filter(|&scalar| terms[scalar]);
        let instructions: f64 = steps.map(|scalar| estimate::instructions(compute, scalar)).sum();
        let arithmetic = results / lanes * (costs.loops.sum.step + instructions * costs.loops.instruction);
        let each_term = arithmetic.max(bytes / f64::from(costs.far_bandwidth));

        if let Some(columns) = self.columns() {
            let width =
                estimate::upper_bound(self.extent(columns)).filter(|_| !self.long.is_search())? as f64;
            let vectors = self.results(|axis| axis != columns)? * (width / lanes).ceil();
            return Some(Shape {
                tiles: vectors / TILE_VECTORS,
                each_term,
                least_terms: (least_task / CYCLES_FOR_A_TERM).max(2.0),
            });
        }
        // Groups take several rows that fit the cache one by one, which gives each a task and keeps it near.
        let row = estimate::size(&self.terms()) * bytes / results;
        let most_rows = if self.terms().as_const().is_some() { 1.0 } else { TILE_ROWS };
        let is_few = estimate::size(&compute.volume(compute.axes.iter().copied())) <= most_rows;
        if !is_few && row <= EVICTED * self.machine.l2 as f64 {
            return None;
        }
        Some(Shape {
            tiles: results / TILE_ROWS,
            each_term,
            least_terms: (least_task / CYCLES_FOR_A_VECTOR * lanes).max(2.0),
        })
    }

    /// Whether an axis of the fold runs along the innermost dimension of something that it reads.
    fn is_innermost(&self, axis: Axis) -> bool {
        let mut reads = self.reads().filter(|(tensor, _)| !self.graph.is_constant(*tensor));
        reads.any(|(tensor, index)| self.survey.innermost.runs_along(self.graph, tensor, index, axis))
    }

    fn fixed_cut(&self, shape: &Shape, terms: f64) -> Option<Cut> {
        let costs = &self.machine.costs;
        let cycles = terms * shape.each_term;
        let tasks = (cycles / f64::from(costs.least_task)).min(SURPLUS * f64::from(costs.enough_tasks));
        let wanted = ((tasks / shape.tiles) as u64).next_power_of_two();
        let affordable = 1 << ((terms / shape.least_terms) as u64).checked_ilog2()?;
        let parts = wanted.min(affordable) as i64;
        // The parts of a product cross between cores, which takes about as long as a small one with near weights.
        let has_far_weights =
            self.survey.are_weights_far && self.reads().any(|(tensor, _)| self.graph.is_constant(tensor));
        let margin = if self.long.fold.kind.is_dot() && !has_far_weights { NEAR_PRODUCT } else { 1.0 };
        if !costs.worth_sharing(cycles / margin) || tasks < 2.0 * shape.tiles.max(1.0) || parts < 2 {
            return None;
        }
        // An outer axis leaves the inner loops as they are.
        let axes = || self.long.fold.axes.iter().copied();
        let outer = axes().find(|&axis| self.extent(axis).offset() >= parts && !self.is_innermost(axis));
        let axis = outer.or_else(|| axes().max_by_key(|&axis| self.extent(axis).offset()))?;
        let extent = self.extent(axis).offset();
        // What is left over is summed by one thread. Of nearly equal lengths, the best leaves none.
        let even = (extent / parts).max(1);
        let mut near =
            (0..=(even / 3).min(MOST_TRIES)).flat_map(|distance| [even - distance, even + distance]);
        let divisor = near.find(|length| extent % length == 0);
        Some(Cut { axes: vec![axis], length: divisor.unwrap_or(even) })
    }

    /// Parts of one length, and as many as each run needs.
    fn open_cut(&self, shape: &Shape) -> Option<Cut> {
        let all = &self.long.fold.axes;
        let first = all.iter().position(|&axis| self.extent(axis).as_const().is_none())?;
        let joined = all[first..].windows(2).take_while(|pair| self.joins(pair[0], pair[1])).count();
        let axes = all[first..=first + joined].to_vec();
        let others = self.long.compute.volume(all.iter().copied().filter(|axis| !axes.contains(axis)));

        let each_task = f64::from(self.machine.costs.open_task) * shape.tiles.min(1.0);
        let terms = (each_task / shape.each_term).max(shape.least_terms);
        let length = ((terms / estimate::size(&others).max(1.0)) as u64).next_power_of_two() as i64;
        let whole = self.long.compute.volume(axes.iter().copied());
        if estimate::upper_bound(&whole).is_some_and(|most| most < 2 * length) {
            return None;
        }
        Some(Cut { axes, length })
    }

    /// Whether two axes of the fold go through memory as one would. A fixed `inner` one may be padded, and is
    /// better left whole.
    fn joins(&self, outer: Axis, inner: Axis) -> bool {
        let LongFold { compute, fold, .. } = self.long;
        let uses_either = |expr: &Expr| expr.uses(outer) || expr.uses(inner);
        let is_stretch = |tensor: Value, index: &[Expr]| {
            let Some(dim) = index.iter().position(uses_either) else { return true };
            index[dim].as_axis() == Some(outer)
                && index.get(dim + 1).and_then(Expr::as_axis) == Some(inner)
                && !index[dim + 2..].iter().any(uses_either)
                && self.graph.values[tensor].shape[dim + 1] == *self.extent(inner)
                && self.survey.innermost.dimension(self.graph, tensor) != Some(dim)
        };
        self.extent(inner).as_const().is_none()
            && !fold.guards.iter().any(uses_either)
            && compute.ops().all(|(_, op)| match op {
                ScalarOp::Read(tensor, index) => is_stretch(*tensor, index),
                _ => !op.exprs().iter().any(uses_either),
            })
    }
}

fn uses(index: &[Expr], axis: Axis) -> bool {
    index.iter().any(|at| at.uses(axis))
}
