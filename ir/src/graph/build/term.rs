//! Scalar arithmetic that reads like a formula, for use inside [`Builder::compute`](super::Builder::compute).

use std::cell::RefCell;
use std::ops;

use crate::graph::{Binary, Failure, Fold, FoldKind, Graph, Scalar, ScalarOp, Store, Unary, Value, Writer};
use crate::kernel::Libm;
use crate::scalar::{ByteTerm, Bytes, DotForm};
use crate::{Axis, DType, Expr, Number};

/// A compute under construction.
pub(super) struct Draft {
    pub writer: Writer,
    /// The first type error. Work goes on after it, so that formulas need no error handling.
    pub error: Option<String>,
    /// Their failures follow the graph's.
    pub checks: Vec<IndexCheck>,
}

/// See [`Term::checked`].
pub(super) struct IndexCheck {
    pub limit: Expr,
    pub message: String,
}

/// Makes the scalars of one compute.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub(super) graph: &'a Graph,
    pub(super) draft: &'a RefCell<Draft>,
}

/// A scalar, with operators. Both sides have one type, and a plain number takes the other side's.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    scope: Scope<'a>,
    pub(super) scalar: Scalar,
}

pub trait IntoTerm<'a> {
    fn into_term(self, like: Term<'a>) -> Term<'a>;
}

impl<'a> IntoTerm<'a> for Term<'a> {
    fn into_term(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

macro_rules! literals {
    ($($from:ty => $make:ident;)*) => {$(
        impl<'a> IntoTerm<'a> for $from {
            fn into_term(self, like: Term<'a>) -> Term<'a> {
                like.scope.$make(self.into(), like.dtype())
            }
        }
    )*};
}

literals! { f64 => float; f32 => float; i64 => int; i32 => int; }

impl<'a> Scope<'a> {
    fn push(self, op: ScalarOp, dtype: DType) -> Term<'a> {
        Term { scope: self, scalar: self.draft.borrow_mut().writer.push(op, dtype) }
    }

    fn checked_push(
        self,
        valid: bool,
        op: ScalarOp,
        dtype: DType,
        problem: impl FnOnce() -> String,
    ) -> Term<'a> {
        if valid {
            return self.push(op, dtype);
        }
        self.draft.borrow_mut().error.get_or_insert_with(problem);
        self.int(0, dtype)
    }

    pub fn shape(self, value: Value) -> &'a [Expr] {
        &self.graph.values[value].shape
    }

    pub fn float(self, value: f64, dtype: DType) -> Term<'a> {
        Term { scope: self, scalar: self.draft.borrow_mut().writer.float(value, dtype) }
    }

    pub fn int(self, value: i64, dtype: DType) -> Term<'a> {
        self.push(ScalarOp::Const(Number::from_int(value).cast(DType::I64, dtype)), dtype)
    }

    /// An index or a size, as an `i64`.
    pub fn index(self, expr: impl Into<Expr>) -> Term<'a> {
        self.push(ScalarOp::Index(expr.into()), DType::I64)
    }

    /// An element. The caller keeps `index` in range, by construction, by a guard or by [`Term::checked`].
    pub fn read(self, value: Value, index: &[Expr]) -> Term<'a> {
        let info = &self.graph.values[value];
        self.checked_push(
            info.shape.len() == index.len(),
            ScalarOp::Read(value, index.to_vec()),
            info.dtype,
            || {
                format!(
                    "needs a tensor of rank {}, not one of shape {}",
                    index.len(),
                    self.graph.describe_shape(&info.shape)
                )
            },
        )
    }

    /// The element that broadcasting `value` to `shape` puts at `index`.
    /// [`Builder::broadcast`](super::Builder::broadcast) checks that it can be.
    pub fn read_broadcast(self, value: Value, index: &[Expr], shape: &[Expr]) -> Term<'a> {
        let own = self.shape(value);
        let skipped = index.len().saturating_sub(own.len());
        let positions =
            own.iter().zip(&index[skipped..]).zip(&shape[skipped..]).map(|((size, position), full)| {
                if super::shapes::is_whole(size, full) {
                    position.clone()
                } else {
                    position * (size - 1).at_least(0).at_most(1)
                }
            });
        self.read(value, &positions.collect::<Vec<_>>())
    }

    /// Guards that hold where `index` lies inside `value`.
    pub fn inside(self, value: Value, index: &[Expr]) -> Vec<Expr> {
        index
            .iter()
            .zip(self.shape(value))
            .flat_map(|(position, size)| [position.clone(), size - 1 - position])
            .collect()
    }

    /// `then` where all guards are at least zero. It is not evaluated elsewhere.
    pub fn when(self, guards: Vec<Expr>, then: Term<'a>, otherwise: impl IntoTerm<'a>) -> Term<'a> {
        let otherwise = otherwise.into_term(then);
        then.pair(otherwise, ScalarOp::When { guards, then: then.scalar, otherwise: otherwise.scalar })
    }

    /// New axes for one fold. Each call gives axes for a single use.
    pub fn axes(self, extents: &[Expr]) -> Vec<Expr> {
        extents.iter().map(|extent| self.draft.borrow_mut().writer.axis(extent.clone()).into()).collect()
    }

    /// Which of a word's `count` fields is at `position`, as an `i64` times `step`. This gives the position's axis
    /// its [role](crate::scalar::AxisRoles::fields).
    pub fn field(self, position: &Expr, count: i64, step: i64) -> Term<'a> {
        self.draft.borrow_mut().writer.roles_mut().pick_fields(position);
        self.index(position.modulo(count) * step)
    }

    /// See [`ScalarOp::Word`].
    pub fn word(self, bytes: [Term<'a>; 4], dtype: DType) -> Term<'a> {
        self.push(ScalarOp::Word(bytes.map(|byte| byte.scalar)), dtype)
    }

    /// The `i32` sum over `axes` of the products of the bytes of two words. None of `unsigned` exceeds `greatest`.
    pub fn dot_bytes(self, axes: &[Expr], signed: Term<'a>, unsigned: Term<'a>, greatest: u8) -> Term<'a> {
        let bytes =
            Bytes([ByteTerm { is_signed: true, greatest: 128 }, ByteTerm { is_signed: false, greatest }]);
        let fold = Fold {
            kind: FoldKind::Dot(DotForm::Bytes(bytes)),
            axes: axes.iter().filter_map(Expr::as_axis).collect(),
            guards: Vec::new(),
            terms: [signed.scalar, unsigned.scalar].into(),
        };
        self.push(ScalarOp::Fold(fold), DType::I32)
    }

    /// Combines `terms` over `axes`, from [`Self::axes`], at the points where all guards are at least zero.
    pub fn fold(self, kind: FoldKind, axes: &[Expr], guards: Vec<Expr>, terms: &[Term<'a>]) -> Term<'a> {
        let dtype = terms[0].dtype();
        let last = terms[terms.len() - 1].dtype();
        let valid = dtype == last
            && match kind {
                FoldKind::Sum | FoldKind::Product | FoldKind::Dot(_) => dtype != DType::Bool,
                FoldKind::Attention { .. } | FoldKind::FastMax => dtype.is_float(),
                _ => true,
            };
        let axes: Vec<Axis> = axes.iter().filter_map(Expr::as_axis).collect();
        let fold = Fold { kind, axes, guards, terms: terms.iter().map(|term| term.scalar).collect() };
        let result = if matches!(kind, FoldKind::Arg { .. }) { DType::I64 } else { dtype };
        self.checked_push(valid, ScalarOp::Fold(fold), result, || match dtype == last {
            true => format!("cannot reduce elements of type {dtype}"),
            false => format!("mixes elements of types {dtype} and {last}"),
        })
    }

    /// Applies `next` to `init` for each step below `steps`, which it is also given.
    pub fn iterate(
        self,
        steps: &Expr,
        init: Term<'a>,
        next: impl FnOnce(Term<'a>, &Expr) -> Term<'a>,
    ) -> Term<'a> {
        let axis = self.draft.borrow_mut().writer.axis(steps.clone());
        let next = next(self.push(ScalarOp::State(axis), init.dtype()), &axis.into());
        self.fold(FoldKind::Iterate, &[axis.into()], Vec::new(), &[init, next])
    }

    /// The `i32` position of the first entry of a `sorted` constant that is not below what is sought,
    /// or else of its last entry. It is a binary search with no branch.
    pub fn lower_bound(self, sorted: Value, is_below: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
        let last = self.shape(sorted)[0].offset() - 1;
        let start = self.int(0, DType::I32);
        let Some(highest_bit) = last.checked_ilog2() else { return start };
        self.iterate(&(i64::from(highest_bit) + 1).into(), start, |passed, step| {
            let stride = passed.like(1i64 << highest_bit) >> self.index(step).cast(DType::I32);
            let further = (passed + stride).min(last);
            is_below(self.read(sorted, &[(further - 1).as_index()])).select(further, passed)
        })
    }

    /// Writes an element of the target of [`Builder::update`](super::Builder::update), where all guards are at least zero.
    pub fn store(self, target: Value, index: &[Expr], guards: Vec<Expr>, value: Term<'a>) {
        let old = self.read(target, index);
        old.pair(value, ScalarOp::Const(Number(0)));
        self.draft.borrow_mut().writer.store(Store {
            target,
            index: index.to_vec(),
            guards,
            value: value.scalar,
        });
    }
}

macro_rules! unary_methods {
    ($($name:ident => $op:expr;)*) => {$(
        pub fn $name(self) -> Self {
            self.unary($op)
        }
    )*};
}

macro_rules! binary_methods {
    ($($name:ident => $op:ident;)*) => {$(
        pub fn $name(self, other: impl IntoTerm<'a>) -> Self {
            self.binary(Binary::$op, other)
        }
    )*};
}

impl<'a> Term<'a> {
    pub fn scope(self) -> Scope<'a> {
        self.scope
    }

    pub fn dtype(self) -> DType {
        self.scope.draft.borrow().writer.compute().dtype(self.scalar)
    }

    /// A number of the same type.
    pub fn like(self, value: impl IntoTerm<'a>) -> Self {
        value.into_term(self)
    }

    /// Adds `op`, whose type is the one that this and `other` must share.
    fn pair(self, other: Self, op: ScalarOp) -> Self {
        let a = self.dtype();
        let b = other.dtype();
        self.scope.checked_push(a == b, op, a, || format!("mixes elements of types {a} and {b}"))
    }

    pub fn unary(self, op: Unary) -> Self {
        let dtype = self.dtype();
        let problem = || format!("is not defined for elements of type {dtype}");
        self.scope.checked_push(op.accepts(dtype), ScalarOp::Unary(op, self.scalar), dtype, problem)
    }

    pub fn binary(self, op: Binary, other: impl IntoTerm<'a>) -> Self {
        let other = other.into_term(self);
        let a = self.dtype();
        let b = other.dtype();
        let result = if op.compares() { DType::Bool } else { a };
        self.scope.checked_push(
            a == b && op.accepts(a),
            ScalarOp::Binary(op, self.scalar, other.scalar),
            result,
            || {
                if a == b {
                    format!("is not defined for elements of type {a}")
                } else {
                    format!("mixes elements of types {a} and {b}")
                }
            },
        )
    }

    unary_methods! {
        abs => Unary::Abs; sqrt => Unary::Sqrt; floor => Unary::Floor; ceil => Unary::Ceil; trunc => Unary::Trunc;
        round_even => Unary::RoundEven; sigmoid => Unary::Sigmoid; gelu => Unary::Gelu;
        exp => Unary::Math(Libm::Exp); log => Unary::Math(Libm::Log);
        tanh => Unary::Math(Libm::Tanh); erf => Unary::Math(Libm::Erf);
    }

    binary_methods! { min => Min; max => Max; pow => Pow; eq => Eq; lt => Lt; le => Le; }

    pub fn ne(self, other: impl IntoTerm<'a>) -> Self {
        !self.eq(other)
    }

    pub fn gt(self, other: impl IntoTerm<'a>) -> Self {
        self.like(other).lt(self)
    }

    pub fn ge(self, other: impl IntoTerm<'a>) -> Self {
        self.like(other).le(self)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn recip(self) -> Self {
        self.like(1.0) / self
    }

    pub fn clamp(self, low: impl IntoTerm<'a>, high: impl IntoTerm<'a>) -> Self {
        self.max(low).min(high)
    }

    /// `then` where this `Bool` is true. Both sides are evaluated.
    pub fn select(self, then: Self, otherwise: impl IntoTerm<'a>) -> Self {
        let otherwise = otherwise.into_term(then);
        let own = self.dtype();
        let cond =
            self.scope.checked_push(own == DType::Bool, ScalarOp::Cast(self.scalar), DType::Bool, || {
                format!("needs a condition of type bool, not {own}")
            });
        then.pair(otherwise, ScalarOp::Select(cond.scalar, then.scalar, otherwise.scalar))
    }

    /// See [`Number::cast`].
    pub fn cast(self, dtype: DType) -> Self {
        self.scope.push(ScalarOp::Cast(self.scalar), dtype)
    }

    pub fn bitcast(self, dtype: DType) -> Self {
        let own = self.dtype();
        let valid = own.bytes() == dtype.bytes() && (own == dtype || ![own, dtype].contains(&DType::Bool));
        self.scope.checked_push(valid, ScalarOp::Bitcast(self.scalar), dtype, || {
            format!("cannot reinterpret {own} as {dtype}")
        })
    }

    /// See [`ScalarOp::CompareText`].
    pub fn compare_text(self, other: Self) -> Self {
        let valid = [self.dtype(), other.dtype()] == [DType::U64; 2];
        let op = ScalarOp::CompareText(self.scalar, other.scalar);
        self.scope.checked_push(valid, op, DType::I32, || "needs two strings to compare".into())
    }

    /// See [`ScalarOp::TextLength`].
    pub fn text_length(self) -> Self {
        self.read_text(ScalarOp::TextLength(self.scalar), DType::I64)
    }

    /// See [`ScalarOp::TextHash`].
    pub fn text_hash(self) -> Self {
        self.read_text(ScalarOp::TextHash(self.scalar), DType::U64)
    }

    /// See [`ScalarOp::TextByte`].
    pub fn text_byte(self) -> Self {
        self.read_text(ScalarOp::TextByte(self.scalar), DType::U8)
    }

    fn read_text(self, op: ScalarOp, dtype: DType) -> Self {
        self.scope.checked_push(self.dtype() == DType::U64, op, dtype, || "needs a string to read".into())
    }

    /// The value as an index that the caller knows to be in range, or guards.
    pub fn as_index(self) -> Expr {
        let wide = self.cast(DType::I64).scalar;
        self.scope.draft.borrow().writer.as_expr(wide)
    }

    /// The value as an index. The run fails with `message` unless it lies in `0..limit`.
    pub fn checked(self, limit: &Expr, message: &str) -> Expr {
        let failure = {
            let checks = &mut self.scope.draft.borrow_mut().checks;
            checks.push(IndexCheck { limit: limit.clone(), message: message.to_owned() });
            Failure::from_u32((self.scope.graph.failures.len() + checks.len() - 1) as u32)
        };
        self.checked_as(limit, failure)
    }

    /// Like [`Self::checked`], with a failure that the graph has already. `limit` is at least 1.
    pub fn checked_as(self, limit: &Expr, failure: Failure) -> Expr {
        let op = ScalarOp::Checked { index: self.cast(DType::I64).scalar, limit: limit.clone(), failure };
        self.scope.push(op, DType::I64).as_index()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<'a, T: IntoTerm<'a>> ops::$trait<T> for Term<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add; Sub sub Sub; Mul mul Mul; Div div Div; Rem rem Rem;
    BitAnd bitand And; BitOr bitor Or; BitXor bitxor Xor; Shl shl Shl; Shr shr Shr;
}

impl ops::Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
