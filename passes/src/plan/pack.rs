//! Stores operands in the order that a scheduled nest reads them.
//!
//! The packed form is blocked: a panel as wide as the register tile, for each step of the fold,
//! with the last panel padded. Constants are packed as they are written out. Other operands get a
//! compute that packs them, where the tile reads them often enough or could not read them otherwise.
//!
//! The variants of a fat object share one packed copy of each constant. The first to pack it sets the
//! panels' width, and the tiles of the others cover part of a panel, or several.

use olc_ir::graph::{
    AxisSet, Compute, Constant, Copier, Graph, Scalar, ScalarOp, Store, Value, Writer, keep_reads,
};
use olc_ir::{Atom, Axis, Expr, Machine, Number};
use rustc_hash::FxHashMap;

use super::tied::PackedTable;
use super::{Nest, Panels};
use crate::estimate;
use crate::schedule::{Contraction, is_packable};

/// A tile must read an operand this often for a copy to be faster than reading it where it lies.
const WORTH_COPYING: f64 = 4.0;

/// The packed constants so far, by their recipes, so that layers which share weights share them packed.
#[derive(Default)]
pub struct Packer {
    constants: FxHashMap<Compute, Value>,
    pub tables: Vec<PackedTable>,
    /// The widest vectors that will read the constants, if several machines share them.
    shared_bits: Option<u16>,
    /// Each shared constant and the width of its panels, by [`Blocking::order`]: those of earlier
    /// variants, and those of this one.
    fixed: FxHashMap<Order, (Value, i64)>,
    fresh: FxHashMap<Order, (Value, i64)>,
}

/// A packed layout, but for the width of its panels.
#[derive(PartialEq, Eq, Hash)]
struct Order {
    /// For panels of one element, which do not show the axis that they lie along.
    recipe: Compute,
    /// How many axes come before that one.
    outer_axes: usize,
}

/// How a read's axes lie in its packed buffer.
#[derive(Clone)]
struct Blocking {
    /// Those outside a panel and those inside it, outermost first.
    outer: Vec<Axis>,
    inner: Vec<Axis>,
    vector: Axis,
    width: i64,
}

impl Blocking {
    fn shape(&self, compute: &Compute) -> Vec<Expr> {
        let extents =
            |axes: &[Axis]| axes.iter().map(|&axis| compute.extents[axis].clone()).collect::<Vec<_>>();
        [
            extents(&self.outer),
            vec![compute.extents[self.vector].div_ceil(self.width)],
            extents(&self.inner),
            vec![self.width.into()],
        ]
        .concat()
    }

    fn add_buffer(&self, graph: &mut Graph, compute: &Compute, read: Scalar) -> Value {
        graph.add_value(compute.dtype(read), vec![self.shape(compute).iter().product()])
    }

    fn address(&self, compute: &Compute) -> Expr {
        let (along, positions) = (Expr::from(self.vector), |axes: &[Axis]| {
            axes.iter().map(|&axis| Expr::from(axis)).collect::<Vec<_>>()
        });
        let index = [
            positions(&self.outer),
            vec![along.div_floor(self.width)],
            positions(&self.inner),
            vec![along.modulo(self.width)],
        ];
        olc_ir::expr::flatten(&index.concat(), &self.shape(compute))
    }

    /// Where the panels of a tile that is `width` wide would start, were they as wide as that. Tiles
    /// that fetch ahead from there sweep the buffer once between them, a whole panel in advance.
    fn panels(&self, compute: &Compute, buffer: Value, width: i64) -> Panels {
        let along = Expr::from(self.vector);
        let steps = compute.volume(self.inner.iter().copied());
        let first = self.inner.iter().chain([&self.vector]);
        let first = first.fold(self.address(compute), |start, &axis| start.at(axis, &Expr::ZERO));
        let column = along.div_floor(width) * width + (self.width - width).max(0);
        Panels { buffer, start: first + column * steps + along.modulo(width), width }
    }

    /// What is packed and in which order, whatever the width.
    fn order(&self, graph: &Graph, compute: &Compute, read: Scalar, source: Value) -> Order {
        let mut recipe = Self { width: 1, ..self.clone() }.recipe(graph, compute, read, source);
        recipe.stores[0].guards.clear();
        Order { recipe, outer_axes: self.outer.len() }
    }

    /// The compute that fills `target`, which is one-dimensional, from `read`. The padding is zero,
    /// since a stray subnormal number there would slow every multiplication by it.
    fn recipe(&self, graph: &Graph, compute: &Compute, read: Scalar, target: Value) -> Compute {
        let shape = self.shape(compute);
        let (mut writer, index) = Writer::over(shape.clone());
        let mut copier = Copier::at(compute, &[]);
        let (outer, rest) = index.split_at(self.outer.len());
        self.outer
            .iter()
            .zip(outer)
            .chain(self.inner.iter().zip(&rest[1..]))
            .for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        let along = &rest[0] * self.width + &index[index.len() - 1];
        let mut guards = vec![&compute.extents[self.vector] - 1 - &along];
        copier.bind(self.vector, along);
        let mut value = copier.scalar(&mut writer, read, &mut keep_reads);
        // A constant may be read out of its range at the points that guards leave out.
        if let ScalarOp::Read(source, address) = writer.compute().op(value)
            && graph.is_constant(*source)
            && compute.ops().any(|(_, op)| {
                matches!(op, ScalarOp::When { .. } | ScalarOp::Fold(_)) && !op.exprs().is_empty()
            }) | compute.stores.iter().any(|store| !store.guards.is_empty())
        {
            guards.extend([address[0].clone(), graph.values[*source].count() - 1 - &address[0]]);
        }
        // A constant starts as zeros.
        if !writer.compute().inputs().all(|input| graph.is_constant(input)) {
            let (guards, dtype) = (std::mem::take(&mut guards), compute.dtype(read));
            let otherwise = writer.push(ScalarOp::Const(Number(0)), dtype);
            value = writer.push(ScalarOp::When { guards, then: value, otherwise }, dtype);
        }
        writer.store(Store { target, index: vec![olc_ir::expr::flatten(&index, &shape)], guards, value });
        writer.finish(None)
    }
}

impl Packer {
    /// A packer for several variants, none of which has wider vectors than `widest`.
    pub fn shared_with(widest: &Machine) -> Self {
        Self { shared_bits: Some(widest.vector_bits), ..Self::default() }
    }

    /// Makes the variants that follow read the constants as they have been packed so far.
    pub fn fix_formats(&mut self) {
        self.fixed.extend(self.fresh.drain());
    }

    /// The packed copy of a constant, with its blocking. No vector of any variant straddles two panels.
    fn constant(
        &mut self,
        graph: &mut Graph,
        compute: &Compute,
        (read, source): (Scalar, Value),
        mut blocking: Blocking,
    ) -> (Value, Blocking) {
        let shared = self.shared_bits.map(|bits| (blocking.order(graph, compute, read, source), bits));
        if let Some((order, bits)) = &shared {
            if let Some(&(packed, width)) = self.fixed.get(order) {
                return (packed, Blocking { width, ..blocking });
            }
            // No lane is narrower than 32 bits.
            let (tile, lanes) = (blocking.width, i64::from(bits / 32));
            while blocking.width % lanes != 0 {
                blocking.width += tile;
            }
        }
        let packed =
            *self.constants.entry(blocking.recipe(graph, compute, read, source)).or_insert_with(|| {
                let packed = blocking.add_buffer(graph, compute, read);
                graph.values[packed].constant =
                    Constant::derive(graph, blocking.recipe(graph, compute, read, packed));
                packed
            });
        if let Some((order, _)) = shared {
            self.fresh.entry(order).or_insert((packed, blocking.width));
        }
        (packed, blocking)
    }

    /// Makes `nest` read packed operands. With `may_copy`, it returns the computes that must pack some first.
    pub fn pack(&mut self, graph: &mut Graph, nest: &mut Nest, may_copy: bool) -> Vec<Compute> {
        let Some(vector) = nest.schedule.vector else { return Vec::new() };
        let (compute, dependence) = (nest.compute.clone(), nest.compute.dependence());
        let streamed = Contraction::along(&compute, vector.axis).map(|roles| compute.cone([roles.streamed]));
        let (folds, mut copies) = (compute.folds().collect::<Vec<_>>(), Vec::new());
        for (read, source, index) in
            compute.reads().filter(|(read, ..)| dependence.of(*read).contains(vector.axis))
        {
            let axes = dependence.of(read);
            let is_streamed = streamed.as_ref().is_some_and(|cone| cone[read]);
            let contiguous = index[0].stride(vector.axis).is_some_and(|stride| stride == 1);
            let wanted = match graph.is_constant(source) {
                true => is_packable(graph, &compute, read) && (is_streamed || !contiguous),
                false => {
                    may_copy
                        && is_streamed
                        && is_copyable(&compute, read)
                        && (!contiguous || reuse(nest, axes) >= WORTH_COPYING)
                }
            };
            if !wanted {
                continue;
            }
            let folded = folds.iter().rev().flat_map(|(_, fold)| fold.axes.iter().copied());
            let others = |axis: &Axis| axes.contains(*axis) && *axis != vector.axis;
            let width = i64::from(vector.lanes) * i64::from(vector.count);
            let blocking = Blocking {
                outer: compute.axes.iter().copied().filter(others).collect(),
                inner: folded.filter(others).collect(),
                vector: vector.axis,
                width,
            };
            let (target, blocking) = if graph.is_constant(source) {
                self.constant(graph, &compute, (read, source), blocking)
            } else {
                let target = blocking.add_buffer(graph, &compute, read);
                copies.push(blocking.recipe(graph, &compute, read, target));
                (target, blocking)
            };
            let address = blocking.address(&compute);
            self.tables.extend(PackedTable::new(graph, nest, (source, &index[0]), (target, &address)));
            if is_streamed && nest.panels.is_none() {
                nest.panels = Some(blocking.panels(&compute, target, width));
            }
            nest.compute.scalars[read].0 = ScalarOp::Read(target, vec![address]);
            nest.padded.push(target);
        }
        copies
    }
}

/// Whether a read is made at every point of the axes that it depends on, whatever the data.
fn is_copyable(compute: &Compute, read: Scalar) -> bool {
    let dependence = compute.dependence();
    let guarded = compute.ops().any(|(_, op)| match op {
        ScalarOp::When { .. } => true,
        ScalarOp::Fold(fold) => {
            fold.guards.iter().any(|guard| dependence.of_exprs([guard]).minus(dependence.of(read)).is_empty())
        }
        _ => false,
    });
    !guarded && !compute.op(read).exprs()[0].any(&mut |atom| matches!(atom, Atom::Scalar(_)))
}

/// How many register tiles read each element of an operand that depends on `axes`.
fn reuse(nest: &Nest, axes: AxisSet) -> f64 {
    let others = nest.compute.axes.iter().copied().filter(|&axis| !axes.contains(axis));
    estimate::size(&nest.compute.volume(others)) / f64::from(nest.schedule.jam.map_or(1, |jam| jam.count))
}
