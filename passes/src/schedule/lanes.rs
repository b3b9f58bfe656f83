//! Which axes a compute can be vectorised along, and what that would cost.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{Binary, Compute, FoldKind, Graph, Scalar, ScalarOp};
use olc_ir::{Atom, Axis, DType, Expr};

use super::{Problem, Setting, spread};
use crate::estimate;

/// The range of each integer scalar that surely fits in an `i32`. Such an `i64` takes a 32-bit lane.
pub fn narrow_ranges(compute: &Compute) -> SecondaryMap<Scalar, Option<(i64, i64)>> {
    let (mut found, ranges) = (SecondaryMap::<Scalar, Option<(i64, i64)>>::new(), compute.ranges());
    for (scalar, (op, dtype)) in compute.scalars.iter().filter(|(_, (_, dtype))| !dtype.is_float()) {
        let both = |a: Scalar, b: Scalar| found[a].zip(found[b]);
        let range = match *op {
            _ if dtype.bytes() < 8 => Some((dtype.range().0 as i64, dtype.range().1 as i64)),
            _ if *dtype == DType::U64 => None,
            ScalarOp::Const(number) => Some((number.int(), number.int())),
            ScalarOp::Index(ref expr) => Some(ranges.interval(expr)),
            ScalarOp::Cast(a) => found[a],
            ScalarOp::Checked { index, .. } => found[index].map(|(_, high)| (0, high.max(0))),
            ScalarOp::Binary(Binary::Add, a, b) => both(a, b).map(|(a, b)| (a.0 + b.0, a.1 + b.1)),
            ScalarOp::Binary(Binary::Sub, a, b) => both(a, b).map(|(a, b)| (a.0 - b.1, a.1 - b.0)),
            ScalarOp::Select(_, a, b)
            | ScalarOp::Binary(Binary::Min | Binary::Max, a, b)
            | ScalarOp::When { then: a, otherwise: b, .. } => {
                both(a, b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)))
            }
            _ => None,
        };
        found[scalar] =
            range.filter(|&(low, high)| i32::try_from(low).is_ok() && i32::try_from(high).is_ok());
    }
    found
}

/// Whether a constant can be stored again in the order that `read` goes through it, without growing much.
pub fn is_packable(graph: &Graph, compute: &Compute, read: Scalar) -> bool {
    let ScalarOp::Read(value, index) = compute.op(read) else { return false };
    let plain = !index[0].any(&mut |atom| matches!(atom, Atom::Sym(_) | Atom::Scalar(_)));
    let mut axes = Vec::new();
    index[0].visit(|atom| {
        axes.extend(if let Atom::Axis(axis) = atom {
            Some(*axis).filter(|axis| !axes.contains(axis))
        } else {
            None
        })
    });
    let volume = compute.volume(axes).as_const();
    graph.is_constant(*value)
        && plain
        && volume.is_some_and(|volume| volume <= (2 * graph.values[*value].count().offset()).max(4096))
}

impl Problem<'_> {
    /// The size of a lane if vectors run along `axis`, unless they cannot.
    pub(super) fn lane_bytes(&self, axis: Axis) -> Option<usize> {
        let (compute, dependence) = (self.compute, self.compute.dependence());
        let summed = compute.folds().any(|(scalar, fold)| {
            fold.axes.last() == Some(&axis)
                && match fold.kind {
                    FoldKind::Iterate | FoldKind::Attention { .. } => false,
                    // Terms and their positions lie in lanes of 32 bits.
                    FoldKind::Arg { .. } => {
                        let term = compute.dtype(fold.terms[0]);
                        let most = estimate::upper_bound(&compute.extents[axis]);
                        term != DType::Bool
                            && term.bytes() <= 4
                            && most.is_some_and(|most| most <= i32::MAX.into())
                    }
                    // Vectors of 64-bit integers have no arithmetic to combine partial results with.
                    _ => !matches!(compute.dtype(scalar), DType::I64 | DType::U64),
                }
        });
        let free = compute.axes.contains(&axis) && !self.sequential.contains(axis);
        if !(summed || free)
            || self.setting == Setting::ScalarStage
            || compute.scalars.keys().any(|s| estimate::calls_libm(compute, s))
        {
            return None;
        }
        // Each scalar that takes a vector: those that vary, what they are made of directly, and what is stored or summed.
        let varies = |scalar: Scalar| dependence.of(scalar).contains(axis);
        let varying = || compute.ops().filter(|(scalar, _)| varies(*scalar));
        let mut arguments: Vec<Scalar> = varying()
            .flat_map(|(_, op)| op.clone().arguments_mut().into_iter().map(|a| *a).collect::<Vec<_>>())
            .collect();
        arguments.extend(
            compute
                .folds()
                .filter(|(_, fold)| fold.axes.contains(&axis))
                .flat_map(|(_, fold)| fold.terms.clone()),
        );
        let stored = || compute.stores.iter().filter(|_| free).map(|store| store.value);
        let vectors = || varying().map(|(scalar, _)| scalar).chain(arguments.iter().copied()).chain(stored());
        if varying()
            .any(|(_, op)| matches!(op, ScalarOp::Fold(fold) if matches!(fold.kind, FoldKind::Arg { .. })))
        {
            return None;
        }
        let narrow = narrow_ranges(compute);
        let unsigned_division = |scalar: Scalar| {
            compute.dtype(scalar) == DType::U32
                && matches!(compute.op(scalar), ScalarOp::Binary(Binary::Div | Binary::Rem, ..))
        };
        let small = |scalar: Scalar| compute.dtype(scalar).bytes() <= 4;
        if vectors().all(|s| (small(s) || narrow[s].is_some()) && !(varies(s) && unsigned_division(s)))
            && stored().all(small)
        {
            return Some(4);
        }
        let wide = |scalar: Scalar| match (compute.op(scalar), compute.dtype(scalar)) {
            (ScalarOp::Cast(_) | ScalarOp::Bitcast(_), _) if varies(scalar) => false,
            (ScalarOp::Binary(op, a, _), DType::Bool) if op.compares() && varies(scalar) => {
                compute.dtype(*a) == DType::F64
            }
            (ScalarOp::Read(..), DType::Bool) => !varies(scalar),
            (_, DType::F64 | DType::Bool) => true,
            (op, dtype) => {
                dtype.bytes() == 8
                    && (!varies(scalar) || matches!(op, ScalarOp::Read(..) | ScalarOp::Select(..)))
            }
        };
        let unguarded =
            !compute.ops().any(|(_, op)| {
                matches!(op, ScalarOp::When { .. } | ScalarOp::Fold(_))
                    && dependence.of_exprs(op.exprs()).contains(axis)
            }) && compute.stores.iter().all(|store| !dependence.of_exprs(&store.guards).contains(axis));
        let direct = !compute
            .exprs()
            .any(|expr| expr.any(&mut |atom| matches!(atom, Atom::Scalar(scalar) if varies(*scalar))));
        (vectors().all(wide) && unguarded && direct && stored().all(|s| compute.dtype(s).bytes() == 8))
            .then_some(8)
    }

    /// An axis along which a read that is strided along `axis` is contiguous, so that square tiles can be transposed in registers.
    pub(super) fn transposes_with(&self, read: Scalar, axis: Axis) -> Option<Axis> {
        let ScalarOp::Read(_, index) = self.compute.op(read) else { return None };
        let plain = self.compute.dtype(read).bytes() <= 4
            && self.compute.dtype(read) != DType::Bool
            && self.compute.folds().next().is_none();
        let strided =
            index[0].stride(axis).is_some_and(|stride| stride != 0 && stride != 1) && !self.is_free(read);
        let contiguous = |&other: &Axis| {
            index[0].stride(other).is_some_and(|stride| stride == 1)
                && estimate::size(&self.compute.extents[other]) >= 3.0
        };
        self.compute
            .axes
            .iter()
            .copied()
            .filter(|&other| !self.sequential.contains(other))
            .find(contiguous)
            .filter(|_| plain && strided)
    }

    /// Whether a read's layout is the schedule's to choose.
    pub(super) fn is_free(&self, read: Scalar) -> bool {
        is_packable(self.graph, self.compute, read)
    }

    /// Cycles for the whole compute, with vectors along `axis`, or with none.
    pub(super) fn cycles(&self, along: Option<(Axis, usize)>) -> f64 {
        let (compute, dependence, counts) =
            (self.compute, self.compute.dependence(), estimate::evaluations(self.compute));
        let enclosing = estimate::enclosing_axes(compute);
        // How many evaluations one vector instruction does.
        let saving = |inside: bool| {
            along.filter(|_| inside).map_or(1.0, |(axis, lanes)| {
                let extent = estimate::size(&compute.extents[axis]).max(1.0);
                extent / (extent / lanes as f64).ceil()
            })
        };
        let outer = along.is_some_and(|(axis, _)| compute.axes.contains(&axis));
        let access = |address: &Expr, packed: bool, transposed: bool| match along {
            Some((axis, lanes)) if dependence.of_exprs([address]).contains(axis) && !packed => {
                let hidden = dependence.of_exprs([&address.at(axis, &Expr::ZERO)]).contains(axis);
                match address.stride(axis).filter(|_| !hidden) {
                    Some(stride)
                        if stride == 1 || (stride.as_const().is_none() && estimate::size(&stride) == 1.0) =>
                    {
                        0.5
                    }
                    Some(stride) if stride == 2 => 2.0,
                    _ if transposed => 3.0,
                    None if !hidden && spread::spreads(address, axis, lanes) => 1.0,
                    _ => 1.2 * lanes as f64,
                }
            }
            _ => 0.5,
        };
        let mut cycles = 0.0;
        for (scalar, op) in compute.ops() {
            let folded = |axis| {
                enclosing[scalar].contains(axis)
                    || matches!(op, ScalarOp::Fold(fold) if fold.axes.contains(&axis))
            };
            let inside = outer || along.is_some_and(|(axis, _)| folded(axis));
            let each = match op {
                ScalarOp::Read(_, index) => access(
                    &index[0],
                    self.is_free(scalar),
                    along.is_some_and(|(axis, _)| self.transposes_with(scalar, axis).is_some()),
                ),
                ScalarOp::Fold(fold) => {
                    let (step, joining) =
                        if matches!(fold.kind, FoldKind::Arg { .. }) { (3.0, 40.0) } else { (0.5, 8.0) };
                    let steps = estimate::size(&compute.volume(fold.axes.clone())).max(1.0) / saving(true);
                    if inside && !outer { step + joining / steps } else { step }
                }
                _ => 0.4 * estimate::instructions(compute, scalar),
            };
            cycles += estimate::size(&counts[scalar]) * each / saving(inside);
        }
        let points = estimate::size(&compute.volume(compute.axes.iter().copied()));
        let store = |address: &Expr| if outer { 2.0 * access(address, false, false) } else { 1.0 };
        cycles + compute.stores.iter().map(|each| points * store(&each.index[0]) / saving(outer)).sum::<f64>()
    }
}
