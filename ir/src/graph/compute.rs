//! The main primitive: a DAG of scalar operations, evaluated at each point of an index space.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;

use super::{Binary, Failure, Unary, Value};
use crate::{Atom, Axis, DType, Expr, Number, Ranges};

/// A scalar of one [`Compute`]. Its operands come before it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scalar(u32);
entity_impl!(Scalar, "s");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FoldKind {
    Sum,
    Product,
    /// NaN wins. With no points, the result is the type's lowest value, or minus infinity.
    Max,
    Min,
    /// Like `Max`, but it may pass over NaN.
    Peak,
    /// The `i64` position of the first or last extreme on the fold's one axis. NaN is the most extreme.
    Arg {
        max: bool,
        last: bool,
    },
    /// A contraction: the sum of the products of two terms. If one is `U32` and the other `I32`,
    /// each holds four bytes of its own signedness, and the `I32` result sums the products of those.
    /// If both are `U32` and the result is `F32`, each holds two bf16. A sum of `F32` terms may also
    /// have a 16-bit float type, to which it is not rounded until it is cast or stored.
    Dot,
    /// The mean of the second term, weighted by the softmax of the first along the fold's one axis.
    /// Where the weights are NaN, as they are if every score is minus infinity, the result is NaN,
    /// or zero with `zero_if_nan`. Like a `Dot`, it may have a 16-bit float type and `F32` terms.
    Attention {
        zero_if_nan: bool,
    },
    /// A recurrence along the fold's one axis. The first term is the initial state, and the second
    /// the next state, in which [`ScalarOp::State`] is the current one. It has no guards.
    Iterate,
}

impl FoldKind {
    /// How two partial results of a sum, product, contraction or extreme combine.
    pub fn combiner(self) -> Binary {
        match self {
            Self::Product => Binary::Mul,
            Self::Max | Self::Peak => Binary::Max,
            Self::Min => Binary::Min,
            _ => Binary::Add,
        }
    }

    /// The result with no points, for terms of `dtype`.
    pub fn identity(self, dtype: DType) -> Number {
        let value = match self {
            Self::Product => 1.0,
            Self::Max | Self::Peak if dtype != DType::Bool => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
            _ => 0.0,
        };
        Number::from_float(value).cast(DType::F64, dtype)
    }
}

/// Combines terms over axes of its own, in any order unless the kind says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub kind: FoldKind,
    pub axes: Vec<Axis>,
    /// Only points where all of these are at least zero are evaluated and take part.
    pub guards: Vec<Expr>,
    pub terms: SmallVec<[Scalar; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ScalarOp {
    Const(Number),
    /// An expression's value, as `i64`.
    Index(Expr),
    /// An element. The index is in range wherever the read is evaluated.
    Read(Value, Vec<Expr>),
    Unary(Unary, Scalar),
    Binary(Binary, Scalar, Scalar),
    /// Evaluates both sides.
    Select(Scalar, Scalar, Scalar),
    /// See [`Number::cast`].
    Cast(Scalar),
    Bitcast(Scalar),
    /// Four bytes as one 32-bit integer, the first lowest.
    Word([Scalar; 4]),
    /// Orders the NUL-terminated strings at two `u64` addresses by their bytes: an `i32` that is
    /// negative, zero or positive. Address 0 stands for the empty string.
    CompareText(Scalar, Scalar),
    /// Evaluates `then` only where all guards are at least zero, and `otherwise` anywhere.
    When {
        guards: Vec<Expr>,
        then: Scalar,
        otherwise: Scalar,
    },
    /// An `i64` that must lie in `0..limit`. If it does not, the run fails, and this is 0 until then.
    Checked {
        index: Scalar,
        limit: Expr,
        failure: Failure,
    },
    Fold(Fold),
    /// The state of the [`FoldKind::Iterate`] that has this axis.
    State(Axis),
}

impl ScalarOp {
    pub fn exprs(&self) -> &[Expr] {
        match self {
            Self::Index(expr) | Self::Checked { limit: expr, .. } => std::slice::from_ref(expr),
            Self::Read(_, exprs)
            | Self::When { guards: exprs, .. }
            | Self::Fold(Fold { guards: exprs, .. }) => exprs,
            _ => &[],
        }
    }

    pub fn exprs_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Index(expr) | Self::Checked { limit: expr, .. } => std::slice::from_mut(expr),
            Self::Read(_, exprs)
            | Self::When { guards: exprs, .. }
            | Self::Fold(Fold { guards: exprs, .. }) => exprs,
            _ => &mut [],
        }
    }

    /// The scalars that it takes directly, and not by way of an expression.
    pub fn arguments_mut(&mut self) -> SmallVec<[&mut Scalar; 3]> {
        match self {
            Self::Const(_) | Self::Index(_) | Self::Read(..) | Self::State(_) => SmallVec::new(),
            Self::Unary(_, a) | Self::Cast(a) | Self::Bitcast(a) | Self::Checked { index: a, .. } => {
                [a].into_iter().collect()
            }
            Self::Binary(_, a, b) | Self::CompareText(a, b) | Self::When { then: a, otherwise: b, .. } => {
                [a, b].into_iter().collect()
            }
            Self::Select(a, b, c) => [a, b, c].into(),
            Self::Word(bytes) => bytes.iter_mut().collect(),
            Self::Fold(fold) => fold.terms.iter_mut().collect(),
        }
    }

    /// Every scalar that it uses, those in its expressions included.
    pub fn operands(&self) -> SmallVec<[Scalar; 3]> {
        let mut operands = match *self {
            Self::Const(_) | Self::Index(_) | Self::Read(..) | Self::State(_) => SmallVec::new(),
            Self::Unary(_, a) | Self::Cast(a) | Self::Bitcast(a) | Self::Checked { index: a, .. } => {
                SmallVec::from_slice(&[a])
            }
            Self::Binary(_, a, b) | Self::CompareText(a, b) | Self::When { then: a, otherwise: b, .. } => {
                SmallVec::from_slice(&[a, b])
            }
            Self::Select(a, b, c) => [a, b, c].into(),
            Self::Word(ref bytes) => SmallVec::from_slice(bytes),
            Self::Fold(ref fold) => SmallVec::from_slice(&fold.terms),
        };
        operands.extend(scalars_in(self.exprs()));
        operands
    }
}

fn scalars_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> SmallVec<[Scalar; 3]> {
    let mut scalars = SmallVec::new();
    for expr in exprs {
        expr.visit(|atom| {
            if let Atom::Scalar(scalar) = atom {
                scalars.push(*scalar);
            }
        });
    }
    scalars
}

/// Writes one element at each point where all guards are at least zero. Elsewhere, `value` is not evaluated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub target: Value,
    pub index: Vec<Expr>,
    pub guards: Vec<Expr>,
    pub value: Scalar,
}

impl Store {
    /// Every scalar that it uses.
    pub fn operands(&self) -> SmallVec<[Scalar; 3]> {
        let mut operands = scalars_in(self.index.iter().chain(&self.guards));
        operands.push(self.value);
        operands
    }
}

/// An elementwise map, a reduction, a contraction or attention, with whatever has been fused into it.
///
/// Points are independent, and write each element of each target once, unless there is a `seed`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Compute {
    /// The size of every axis, those of folds included.
    pub extents: PrimaryMap<Axis, Expr>,
    /// The index space.
    pub axes: Vec<Axis>,
    pub scalars: PrimaryMap<Scalar, (ScalarOp, DType)>,
    pub stores: Vec<Store>,
    /// Makes this an update, which covers scatters and scans. Its one target starts as a copy of
    /// the seed, points run in row-major order, and a read of the target sees the earlier points' stores.
    pub seed: Option<Value>,
}

/// A set of axes, for the few that one [`Compute`] has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AxisSet(u128);

impl AxisSet {
    pub const CAPACITY: usize = 128;

    pub fn of(axes: impl IntoIterator<Item = Axis>) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis.as_u32()))
    }

    pub fn contains(self, axis: Axis) -> bool {
        self.0 >> axis.as_u32() & 1 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Axis> {
        (0..128 - self.0.leading_zeros()).map(Axis::from_u32).filter(move |&axis| self.contains(axis))
    }
}

/// The axes that each scalar of a [`Compute`] varies with.
pub struct Dependence(SecondaryMap<Scalar, AxisSet>);

impl Dependence {
    pub fn of(&self, scalar: Scalar) -> AxisSet {
        self.0[scalar]
    }

    pub fn of_exprs<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> AxisSet {
        let mut set = AxisSet::default();
        for expr in exprs {
            expr.visit(|atom| match atom {
                Atom::Axis(axis) => set = set.union(AxisSet::of([*axis])),
                Atom::Scalar(scalar) => set = set.union(self.0[*scalar]),
                _ => {}
            });
        }
        set
    }
}

impl Compute {
    pub fn op(&self, scalar: Scalar) -> &ScalarOp {
        &self.scalars[scalar].0
    }

    pub fn dtype(&self, scalar: Scalar) -> DType {
        self.scalars[scalar].1
    }

    pub fn ops(&self) -> impl Iterator<Item = (Scalar, &ScalarOp)> {
        self.scalars.iter().map(|(scalar, (op, _))| (scalar, op))
    }

    pub fn reads(&self) -> impl Iterator<Item = (Scalar, Value, &[Expr])> {
        self.ops().filter_map(|(scalar, op)| match op {
            ScalarOp::Read(value, index) => Some((scalar, *value, &index[..])),
            _ => None,
        })
    }

    pub fn folds(&self) -> impl Iterator<Item = (Scalar, &Fold)> {
        self.ops().filter_map(
            |(scalar, op)| if let ScalarOp::Fold(fold) = op { Some((scalar, fold)) } else { None },
        )
    }

    /// Its fold, if it has exactly one.
    pub fn only_fold(&self) -> Option<(Scalar, &Fold)> {
        let mut folds = self.folds();
        folds.next().filter(|_| folds.next().is_none())
    }

    /// The fold that decides what kind of compute it is: the last, or the contraction that this sums by blocks.
    pub fn main_fold(&self) -> Option<&Fold> {
        let mut folds: Vec<&Fold> = self.folds().map(|(_, fold)| fold).collect();
        let last = folds.pop()?;
        folds
            .into_iter()
            .rfind(|&inner| last.kind == FoldKind::Sum && self.byte_terms(inner).is_some())
            .or(Some(last))
    }

    /// Whether `fold` multiplies two inputs of `f32` along one axis, with no guard and with fixed strides.
    pub fn is_plain_product(&self, fold: &Fold) -> bool {
        let linear =
            |position: &Expr| position.terms().iter().all(|term| matches!(term.atoms[..], [Atom::Axis(_)]));
        let plain = |&term: &Scalar| matches!(&self.scalars[term], (ScalarOp::Read(_, index), DType::F32) if index.iter().all(linear));
        (fold.kind, fold.axes.len(), self.seed) == (FoldKind::Dot, 1, None)
            && fold.guards.is_empty()
            && fold.terms.iter().all(plain)
    }

    /// The unsigned and the signed term of a [`FoldKind::Dot`] over words of four bytes.
    pub fn byte_terms(&self, fold: &Fold) -> Option<[usize; 2]> {
        let (FoldKind::Dot, &[a, b]) = (fold.kind, &fold.terms[..]) else { return None };
        match (self.dtype(a), self.dtype(b)) {
            (DType::U32, DType::I32) => Some([0, 1]),
            (DType::I32, DType::U32) => Some([1, 0]),
            _ => None,
        }
    }

    /// Every expression but the extents.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let stored = self.stores.iter().flat_map(|store| store.index.iter().chain(&store.guards));
        self.ops().flat_map(|(_, op)| op.exprs()).chain(stored)
    }

    /// How many points `axes` span.
    pub fn volume(&self, axes: impl IntoIterator<Item = Axis>) -> Expr {
        axes.into_iter().map(|axis| &self.extents[axis]).product()
    }

    pub fn ranges(&self) -> Ranges {
        let mut ranges = Ranges::default();
        self.extents.iter().for_each(|(axis, extent)| ranges.set_extent(axis, extent));
        ranges
    }

    pub fn dependence(&self) -> Dependence {
        let mut found = Dependence(SecondaryMap::new());
        // A state varies with all that its recurrence does, which is known only once that has been seen.
        let mut recurrences = SecondaryMap::<Axis, AxisSet>::new();
        let mut settled = false;
        while !std::mem::replace(&mut settled, true) {
            for (scalar, op) in self.ops() {
                let used = found.of_exprs(op.exprs());
                let all = op.operands().iter().fold(used, |set, &operand| set.union(found.of(operand)));
                found.0[scalar] = match op {
                    ScalarOp::Fold(fold) => all.minus(AxisSet::of(fold.axes.iter().copied())),
                    ScalarOp::State(axis) => AxisSet::of([*axis]).union(recurrences[*axis]),
                    _ => all,
                };
                if let ScalarOp::Fold(Fold { kind: FoldKind::Iterate, axes, .. }) = op {
                    settled &=
                        std::mem::replace(&mut recurrences[axes[0]], found.of(scalar)) == found.of(scalar);
                }
            }
        }
        found
    }

    /// Whether a scalar is a contraction of words that hold two bf16 each.
    pub fn sums_pairs(&self, scalar: Scalar) -> bool {
        matches!(self.op(scalar), ScalarOp::Fold(fold) if self.dtype(scalar) == DType::F32 && self.dtype(fold.terms[0]) == DType::U32)
    }

    /// Marks `roots` and every scalar that they use.
    pub fn cone(&self, roots: impl IntoIterator<Item = Scalar>) -> SecondaryMap<Scalar, bool> {
        let mut used = SecondaryMap::new();
        roots.into_iter().for_each(|root| used[root] = true);
        for (scalar, (op, _)) in self.scalars.iter().rev() {
            if used[scalar] {
                op.operands().into_iter().for_each(|operand| used[operand] = true);
            }
        }
        used
    }

    /// Whether `store` writes the element that has the point's own index.
    pub fn is_plain(&self, store: &Store) -> bool {
        let own = |(position, &axis): (&Expr, &Axis)| {
            position.as_axis() == Some(axis) || (*position == 0 && self.extents[axis] == 1)
        };
        self.seed.is_none()
            && store.guards.is_empty()
            && store.index.len() == self.axes.len()
            && store.index.iter().zip(&self.axes).all(own)
    }
}
