//! Has contractions and look-ups read integer weights as they are stored, and widen them in registers.
//!
//! Needs constants to be folded, so that the widenings which are left are those too large to store.
//! Leaves each such term of a contraction marked as [widened](DotForm::Widened), with the scales that are the same
//! for all its terms after the sum.

use olc_ir::DType;
use olc_ir::graph::{
    AxisSet, Binary, Compute, Copier, Fold, FoldKind, Graph, Node, Op, Scalar, ScalarOp, Source, Value,
    Writer, keep_reads, walk,
};
use olc_ir::scalar::DotForm;
use rustc_hash::FxHashMap;

use crate::rewrite::{Tables, for_each_region, is_map, merge_sources, substituted};

/// Enough for a zero point, two scales and the casts between them.
const MAX_SCALARS: usize = 16;

/// With this many rows, widening all the weights beforehand costs nothing that shows, and leaves the
/// contraction free to broadcast them.
const MANY_ROWS: i64 = 1024;

/// A map from constants to more bytes than they have, with the nodes that it came from.
struct Widening {
    map: Compute,
    sources: Vec<Source>,
}

/// The widenings of all regions, by their targets. They read only constants, so they hold anywhere.
type Widenings = FxHashMap<Value, Widening>;

pub fn run(graph: &mut Graph) {
    let mut widenings = Widenings::default();
    walk(&graph.nodes, &mut |node| {
        if let Some(widening) = Widening::of(graph, node, &widenings) {
            widenings.insert(widening.map.stores[0].target, widening);
        }
    });
    if widenings.is_empty() {
        return;
    }
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in nodes {
            let inputs = node.inputs();
            for (value, widening) in inputs.iter().filter_map(|input| widenings.get_key_value(input)) {
                let rewritten = node.compute().filter(|reader| reader.initial.is_none()).and_then(|reader| {
                    widening.in_product(graph, reader).or_else(|| widening.in_look_up(reader, *value))
                });
                if let Some(compute) = rewritten {
                    node.op = Op::Compute(compute);
                    merge_sources(&mut node.sources, &widening.sources);
                }
            }
        }
    });
}

fn is_single_or_less(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

impl Widening {
    /// What `node` does, with the `earlier` widenings that it reads moved into it.
    fn of(graph: &Graph, node: &Node, earlier: &Widenings) -> Option<Self> {
        let own = node.compute().filter(|map| is_map(map) && map.is_fixed())?;
        if !own.inputs().all(|input| graph.is_constant(input) || earlier.contains_key(&input)) {
            return None;
        }
        let mut map = own.clone();
        let mut sources = node.sources.clone();
        for inner in own.inputs().filter_map(|input| earlier.get(&input)) {
            map = substituted(&map, &inner.map)?;
            merge_sources(&mut sources, &inner.sources);
        }
        let is_light = |(op, dtype): &(ScalarOp, DType)| {
            let light = match op {
                ScalarOp::Read(..) => op.operands().is_empty(),
                ScalarOp::Binary(op, ..) => {
                    matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)
                }
                _ => matches!(op, ScalarOp::Const(_) | ScalarOp::Cast(_)),
            };
            light && dtype.bytes() <= 4
        };
        let count = map.volume(map.axes.iter().copied()).as_const()?;
        let holds_levels = |input: Value| {
            let info = &graph.values[input];
            info.dtype.is_integer() && info.dtype.bytes() <= 2 && info.count().offset() >= count
        };
        let widens = map.scalars.len() <= MAX_SCALARS
            && map.scalars.values().all(is_light)
            && map.inputs().any(holds_levels);
        widens.then_some(Self { map, sources })
    }

    /// `reader` with the widening inside it, if data picks the elements that it reads of `table`.
    fn in_look_up(&self, reader: &Compute, table: Value) -> Option<Compute> {
        let mut reads = reader.reads().filter(|(_, value, _)| *value == table);
        if reads.any(|(read, ..)| reader.op(read).operands().is_empty()) {
            return None;
        }
        substituted(reader, &self.map)
    }

    /// `reader` with the widening inside it, if that is an operand of its contraction.
    fn in_product(&self, graph: &mut Graph, reader: &Compute) -> Option<Compute> {
        let (_, fold) = reader.only_fold().filter(|(_, fold)| fold.kind.is_dot())?;
        let is_widened = |&term: &Scalar| {
            let read = if let ScalarOp::Cast(from) = *reader.op(term) { from } else { term };
            is_single_or_less(reader.dtype(term))
                && matches!(reader.op(read), ScalarOp::Read(value, _) if *value == self.map.stores[0].target)
        };
        let side = fold.terms.iter().position(is_widened)?;
        let columns = reader.dependence().of(fold.terms[side]);
        let rows = reader.volume(reader.axes.iter().copied().filter(|&axis| !columns.contains(axis)));
        if rows.as_const().is_some_and(|rows| rows >= MANY_ROWS) {
            return None;
        }
        with_scales_outside(graph, &substituted(reader, &self.map)?, side)
    }
}

/// An operand of a contraction, as what changes from term to term and the steps that scale it.
struct Factored {
    levels: Scalar,
    /// Outermost first.
    scales: Vec<Scaling>,
}

/// A product with a scale, or a quotient by it.
struct Scaling {
    op: Binary,
    scale: Scalar,
}

impl Factored {
    fn of(compute: &Compute, term: Scalar, is_fixed: impl Fn(Scalar) -> bool) -> Self {
        let mut levels = term;
        let mut scales = Vec::new();
        loop {
            levels = match *compute.op(levels) {
                ScalarOp::Cast(from) if may_go_unrounded(compute, from) => from,
                ScalarOp::Binary(op @ (Binary::Mul | Binary::Div), rest, scale)
                | ScalarOp::Binary(op @ Binary::Mul, scale, rest)
                    if is_fixed(scale) =>
                {
                    scales.push(Scaling { op, scale });
                    rest
                }
                _ => return Self { levels, scales },
            };
        }
    }
}

/// The contraction of `compute` in `f32`, less the scales of its operand on one `side`, which follow it.
fn with_scales_outside(graph: &mut Graph, compute: &Compute, side: usize) -> Option<Compute> {
    let (sum, fold) = compute.only_fold()?;
    let dependence = compute.dependence();
    // What leaves the fold also leaves the guards that keep its reads in range.
    let moving = AxisSet::of(fold.axes.iter().copied()).union(dependence.of_exprs(&fold.guards));
    let is_fixed = |scalar: Scalar| !dependence.of(scalar).meets(moving);
    let Factored { levels, scales } = Factored::of(compute, fold.terms[side], is_fixed);

    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let axes = copier.bind_fold(&mut writer, fold);
    // A zero point for each column is stored wide, which spares each step a conversion.
    let inside = compute.cone([levels]);
    for (cast, op) in compute.ops().filter(|&(scalar, _)| inside[scalar] && is_fixed(scalar)) {
        if let ScalarOp::Cast(narrow) = *op
            && let ScalarOp::Read(zeros, index) = compute.op(narrow)
        {
            let shape = graph.values[*zeros].shape.clone();
            let wide = Tables::new(graph).tensor(shape, |writer, at| {
                let zero = writer.push(ScalarOp::Read(*zeros, at.to_vec()), compute.dtype(narrow));
                writer.push(ScalarOp::Cast(zero), compute.dtype(cast))
            });
            let index = copier.exprs(&mut writer, index, &mut keep_reads);
            copier.replace(cast, writer.read(graph, wide, index));
        }
    }
    let mut terms = fold.terms.clone();
    terms[side] = unrounded(compute, levels, &mut writer, &mut copier);
    let rows = copier.scalar(&mut writer, fold.terms[1 - side], &mut keep_reads);
    terms[1 - side] = writer.push(ScalarOp::Cast(rows), DType::F32);
    let guards = copier.exprs(&mut writer, &fold.guards, &mut keep_reads);
    let kind = FoldKind::Dot(DotForm::Widened { term: side as u8 });
    let mut total = writer.push(ScalarOp::Fold(Fold { kind, axes, guards, terms }), DType::F32);
    for &Scaling { op, scale } in scales.iter().rev() {
        let scale = unrounded(compute, scale, &mut writer, &mut copier);
        total = writer.binary(op, total, scale);
    }
    copier.replace(sum, writer.push(ScalarOp::Cast(total), compute.dtype(sum)));
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}

/// Whether a step of a contraction may be taken in `f32`. A rounding to any type but the sum's would show in it.
fn may_go_unrounded(compute: &Compute, step: Scalar) -> bool {
    let dtype = compute.dtype(step);
    dtype == DType::F32 || compute.only_fold().is_some_and(|(sum, _)| compute.dtype(sum) == dtype)
}

/// A copy of a float as `f32`, in which nothing is rounded to the sum's 16 bits on the way.
fn unrounded(compute: &Compute, scalar: Scalar, writer: &mut Writer, copier: &mut Copier) -> Scalar {
    let whole = match *compute.op(scalar) {
        _ if !may_go_unrounded(compute, scalar) => scalar,
        ScalarOp::Binary(op, a, b) => {
            let [a, b] = [a, b].map(|operand| unrounded(compute, operand, writer, copier));
            return writer.binary(op, a, b);
        }
        ScalarOp::Cast(from) if compute.dtype(from).is_float() => {
            return unrounded(compute, from, writer, copier);
        }
        ScalarOp::Cast(from) if compute.dtype(scalar) != DType::F32 => from,
        _ => scalar,
    };
    let copy = copier.scalar(writer, whole, &mut keep_reads);
    writer.push(ScalarOp::Cast(copy), DType::F32)
}
