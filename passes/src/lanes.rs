//! The width of the lanes in which vectors can hold the scalars of a DAG.
//!
//! All vectors of a loop have the same number of lanes, so one width must serve every scalar that takes a vector.
//! Fusion asks this of a compute, so as not to cost it its vectors, and the scheduler asks it of a nest.

use cranelift_entity::SecondaryMap;
use olc_ir::scalar::{Binary, Dag, Dependence, Fold, FoldKind, Op, Place, Scalar};
use olc_ir::{Atom, Axis, DType, Expr};

use crate::estimate;

/// The bytes of the wider of the two *narrow* lanes, which hold only integers of no more bits than they have.
pub const HALF: usize = 2;
/// The bytes of a lane that holds any type of up to 32 bits, and an `i64` that is known to fit.
pub const WORD: usize = 4;
/// The bytes of a lane that holds an `f64`, or passes a 64-bit integer on.
pub const WIDE: usize = 8;

/// The most channels that lie side by side in a pixel.
const MOST_CHANNELS: i64 = 4;

/// How vectors hold a DAG's scalars.
#[derive(Clone, Copy, PartialEq)]
pub struct Lanes {
    pub bytes: usize,
    /// Whether they are words only because the range of an `i64` that varies between them allows it.
    pub short_indices: bool,
}

/// The least and the greatest value of an integer.
#[derive(Clone, Copy)]
pub struct Range {
    low: i64,
    high: i64,
}

/// The range of each integer scalar that surely fits in an `i32`, and so in a word.
pub fn word_ranges<P: Place>(dag: &Dag<P>) -> SecondaryMap<Scalar, Option<Range>> {
    let mut found = SecondaryMap::<Scalar, Option<Range>>::new();
    let ranges = dag.ranges();
    for (scalar, (op, dtype)) in dag.scalars.iter().filter(|(_, (_, dtype))| !dtype.is_float()) {
        let both = |a: Scalar, b: Scalar| found[a].zip(found[b]);
        let range = match *op {
            _ if dtype.bytes() < WIDE => {
                Some(Range { low: dtype.range().0 as i64, high: dtype.range().1 as i64 })
            }
            _ if *dtype == DType::U64 => None,
            Op::Const(number) => Some(Range { low: number.int(), high: number.int() }),
            Op::Index(ref expr) => {
                let (low, high) = ranges.interval(expr);
                Some(Range { low, high })
            }
            Op::Cast(a) => found[a],
            Op::Checked { index, .. } => found[index].map(|index| Range { low: 0, high: index.high.max(0) }),
            Op::Binary(Binary::Add, a, b) => {
                both(a, b).map(|(a, b)| Range { low: a.low + b.low, high: a.high + b.high })
            }
            Op::Binary(Binary::Sub, a, b) => {
                both(a, b).map(|(a, b)| Range { low: a.low - b.high, high: a.high - b.low })
            }
            Op::Select(_, a, b)
            | Op::Binary(Binary::Min | Binary::Max, a, b)
            | Op::When { then: a, otherwise: b, .. } => {
                both(a, b).map(|(a, b)| Range { low: a.low.min(b.low), high: a.high.max(b.high) })
            }
            _ => None,
        };
        found[scalar] =
            range.filter(|range| i32::try_from(range.low).is_ok() && i32::try_from(range.high).is_ok());
    }
    found
}

/// Whether any scalar calls the C maths library, which takes one element at a time.
pub fn calls_libm<P: Place>(dag: &Dag<P>) -> bool {
    dag.scalars.keys().any(|scalar| estimate::calls_libm(dag, scalar))
}

/// The width of the lanes that a fold's terms take, unless vectors cannot combine them.
pub fn of_fold<P: Place>(dag: &Dag<P>, fold: &Fold) -> Option<usize> {
    match dag.dtype(fold.terms[0]) {
        DType::I64 | DType::U64 => None,
        dtype => Some(dtype.bytes().max(WORD)),
    }
}

/// The lanes of vectors that run along `axis`, unless none can. The axis may be a fold's.
pub fn along<P: Place>(dag: &Dag<P>, axis: Axis) -> Option<Lanes> {
    let can_run = dag.axes.contains(&axis) || dag.folds().any(|(_, fold)| combines_lanes(dag, fold, axis));
    if !can_run || calls_libm(dag) {
        return None;
    }
    let vectors = Vectors { dag, axis, dependence: dag.dependence() };
    // Each lane would need a position of 64 bits beside its term.
    let finds_position = |scalar| matches!(dag.op(scalar), Op::Fold(Fold { kind: FoldKind::Arg { .. }, .. }));
    if vectors.varying().any(finds_position) {
        None
    } else if vectors.are_words() {
        let short_indices = vectors.varying().any(|scalar| dag.dtype(scalar) == DType::I64);
        Some(Lanes { bytes: WORD, short_indices })
    } else {
        vectors.are_wide().then_some(Lanes { bytes: WIDE, short_indices: false })
    }
}

/// The bytes of the narrowest lanes along `axis`, if they are narrow. Any wider ones up to a [`WORD`] serve too.
pub fn narrowest<P: Place>(dag: &Dag<P>, axis: Axis) -> Option<usize> {
    let is_small = |scalar: Scalar| !dag.dtype(scalar).is_float() && dag.dtype(scalar).bytes() <= HALF;
    if !dag.axes.contains(&axis) || !dag.stores.iter().all(|store| is_small(store.value)) || calls_libm(dag) {
        return None;
    }
    let vectors = Vectors { dag, axis, dependence: dag.dependence() };
    let is_literal = |scalar: Scalar| matches!(dag.op(scalar), Op::Const(_));
    let least_bytes = |scalar: Scalar| match *dag.op(scalar) {
        Op::Binary(Binary::Div | Binary::Rem, _, divisor) => is_literal(divisor).then_some(HALF),
        Op::Binary(Binary::Shl | Binary::Shr, _, count) => is_literal(count).then_some(1),
        Op::Fold(ref fold) => (!fold.kind.is_dot()).then_some(1),
        Op::Read(..) if byte_look_up(dag, scalar).is_some() => Some(1),
        Op::Read(..) => {
            dag.op(scalar).operands().into_iter().all(|index| !vectors.varies(index)).then_some(1)
        }
        Op::Bitcast(_) | Op::TextByte(_) => None,
        _ => Some(1),
    };
    // A look-up takes its byte as it is.
    let is_position = |scalar: Scalar| {
        let looks_up = |(read, op): (Scalar, &Op<P>)| {
            !op.operands().contains(&scalar) || byte_look_up(dag, read).is_some()
        };
        dag.dtype(scalar) == DType::I64 && vectors.varies(scalar) && dag.ops().all(looks_up)
    };
    let held = vectors
        .all()
        .filter(|&scalar| !is_position(scalar))
        .try_fold(1, |bytes, scalar| is_small(scalar).then(|| bytes.max(dag.dtype(scalar).bytes())))?;
    vectors.varying().try_fold(held, |bytes, scalar| Some(bytes.max(least_bytes(scalar)?)))
}

/// The byte that is the whole position of `read`, if that gives a byte. Shuffles can do such a look-up.
pub fn byte_look_up<P: Place>(dag: &Dag<P>, read: Scalar) -> Option<Scalar> {
    let (op @ Op::Read(..), DType::U8) = &dag.scalars[read] else { return None };
    let [position] = op.exprs() else { return None };
    let Atom::Scalar(index) = *position.as_atom()? else { return None };
    let Op::Cast(byte) = *dag.op(index) else { return None };
    (dag.dtype(byte) == DType::U8).then_some(byte)
}

/// Whether an axis of this extent is so short that it is best worked out whole, with vectors along another.
pub fn is_channels(extent: &Expr) -> bool {
    extent.as_const().is_some_and(|extent| (2..=MOST_CHANNELS).contains(&extent))
}

/// The axes that vectors are likely to take, before layouts are chosen: the last, and the one outside a few channels.
pub fn likely_axes<P: Place>(dag: &Dag<P>) -> impl Iterator<Item = Axis> {
    let mut long = dag.axes.iter().rev().copied().filter(|&axis| dag.extents[axis] != 1);
    let last = long.next();
    let outer = long.next().filter(|_| last.is_some_and(|last| is_channels(&dag.extents[last])));
    last.into_iter().chain(outer)
}

/// The narrowest lanes along any of the [`likely_axes`].
pub fn likely_bytes<P: Place>(dag: &Dag<P>) -> usize {
    likely_axes(dag).filter_map(|axis| narrowest(dag, axis)).min().unwrap_or(WORD)
}

/// Whether `fold` can keep a partial result in each lane along `axis`, and combine them at its end.
fn combines_lanes<P: Place>(dag: &Dag<P>, fold: &Fold, axis: Axis) -> bool {
    fold.axes.last() == Some(&axis)
        && match fold.kind {
            FoldKind::Iterate | FoldKind::Attention { .. } => false,
            // Terms and their positions lie in words.
            FoldKind::Arg { .. } => {
                let term = dag.dtype(fold.terms[0]);
                let most = estimate::upper_bound(&dag.extents[axis]);
                term != DType::Bool
                    && term.bytes() <= WORD
                    && most.is_some_and(|most| most <= i32::MAX.into())
            }
            _ => of_fold(dag, fold).is_some(),
        }
}

/// The scalars that take a vector, when vectors run along an axis.
struct Vectors<'a, P: Place> {
    dag: &'a Dag<P>,
    axis: Axis,
    dependence: Dependence,
}

impl<P: Place> Vectors<'_, P> {
    fn varies(&self, scalar: Scalar) -> bool {
        self.dependence.of(scalar).contains(self.axis)
    }

    fn varying(&self) -> impl Iterator<Item = Scalar> {
        self.dag.scalars.keys().filter(|&scalar| self.varies(scalar))
    }

    /// What is stored a vector at a time.
    fn stored(&self) -> impl Iterator<Item = Scalar> {
        let is_outer = self.dag.axes.contains(&self.axis);
        self.dag.stores.iter().filter(move |_| is_outer).map(|store| store.value)
    }

    /// Those that vary, what they are made of directly, and what is stored or summed.
    fn all(&self) -> impl Iterator<Item = Scalar> {
        let arguments = |scalar| {
            let mut op = self.dag.op(scalar).clone();
            op.arguments_mut().into_iter().map(|argument| *argument).collect::<Vec<_>>()
        };
        let folds = self.dag.folds().filter(|(_, fold)| fold.axes.contains(&self.axis));
        let terms = folds.flat_map(|(_, fold)| fold.terms.iter().copied());
        self.varying().chain(self.varying().flat_map(arguments)).chain(terms).chain(self.stored())
    }

    fn are_words(&self) -> bool {
        let dag = self.dag;
        let ranges = word_ranges(dag);
        let is_small = |scalar: Scalar| dag.dtype(scalar).bytes() <= WORD;
        let divides_unsigned = |scalar: Scalar| {
            matches!(dag.scalars[scalar], (Op::Binary(Binary::Div | Binary::Rem, _, divisor), DType::U32)
                if !matches!(dag.op(divisor), Op::Const(_)))
        };
        self.all().all(|scalar| is_small(scalar) || ranges[scalar].is_some())
            && self.stored().all(is_small)
            && !self.varying().any(divides_unsigned)
    }

    /// Wide lanes have no conversions, no arithmetic on integers, no guards and no gathers.
    fn are_wide(&self) -> bool {
        let dag = self.dag;
        let is_wide = |scalar: Scalar| match (dag.op(scalar), dag.dtype(scalar)) {
            (Op::Cast(_) | Op::Bitcast(_), _) if self.varies(scalar) => false,
            (Op::Binary(op, a, _), DType::Bool) if op.compares() && self.varies(scalar) => {
                dag.dtype(*a) == DType::F64
            }
            (Op::Read(..), DType::Bool) => !self.varies(scalar),
            (_, DType::F64 | DType::Bool) => true,
            (Op::Read(..) | Op::Select(..), dtype) => dtype.bytes() == WIDE,
            (_, dtype) => dtype.bytes() == WIDE && !self.varies(scalar),
        };
        let guarded = dag.ops().filter(|(_, op)| matches!(op, Op::When { .. } | Op::Fold(_)));
        let guards =
            guarded.flat_map(|(_, op)| op.exprs()).chain(dag.stores.iter().flat_map(|store| &store.guards));
        let gathers = dag
            .exprs()
            .any(|expr| expr.any(&mut |atom| matches!(atom, Atom::Scalar(scalar) if self.varies(*scalar))));
        self.all().all(is_wide)
            && self.stored().all(|scalar| dag.dtype(scalar).bytes() == WIDE)
            && !self.dependence.of_exprs(guards).contains(self.axis)
            && !gathers
    }
}
