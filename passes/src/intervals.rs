//! The least and the greatest value of each integer in a DAG.

use cranelift_entity::SecondaryMap;
use olc_ir::scalar::{Binary, Dag, Fold, FoldKind, Op, Place, Scalar, Unary};
use olc_ir::{DType, Ranges};

/// Both ends are included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub fn point(value: i128) -> Self {
        Self { low: value, high: value }
    }

    /// All that an integer type or `Bool` holds.
    pub fn of(dtype: DType) -> Self {
        let (low, high) = dtype.range();
        Self { low, high }
    }

    /// The least that holds all of `values`, if there are any.
    pub fn around(values: impl IntoIterator<Item = i128>) -> Option<Self> {
        values.into_iter().map(Self::point).reduce(Self::hull)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn fits(self, dtype: DType) -> bool {
        self.hull(Self::of(dtype)) == Self::of(dtype)
    }

    /// That of a function which is monotonic in each argument, and so has its extremes at the corners.
    fn corners(self, other: Self, function: impl Fn(i128, i128) -> i128) -> Self {
        let ends = |own: Self| [own.low, own.high];
        let values = ends(self).map(|a| ends(other).map(|b| function(a, b)));
        Self::around(values.concat()).expect("there are four corners")
    }

    fn magnitude(self) -> i128 {
        self.high.max(-self.low)
    }
}

/// The intervals of a DAG's scalars. That of a float means nothing.
pub struct Intervals {
    found: SecondaryMap<Scalar, Interval>,
    /// Whether the result over unbounded integers is the scalar's value.
    is_exact: SecondaryMap<Scalar, bool>,
}

impl Intervals {
    /// `stored` gives what is known of the elements of a place, beyond their type.
    pub fn new<P: Place>(dag: &Dag<P>, stored: impl Fn(P) -> Option<Interval>) -> Self {
        let mut all = Self { found: SecondaryMap::new(), is_exact: SecondaryMap::new() };
        let ranges = dag.ranges();
        for (scalar, (op, dtype)) in dag.scalars.iter().filter(|(_, (_, dtype))| !dtype.is_float()) {
            let unwrapped = match op {
                Op::Read(place, _) => stored(*place),
                Op::Const(number) if *dtype == DType::U64 => Some(Interval::point(number.0.into())),
                Op::Const(number) => Some(Interval::point(number.int().into())),
                _ if *dtype == DType::Bool => None,
                _ => all.unwrapped(dag, &ranges, op, *dtype),
            };
            let exact = unwrapped.filter(|interval| interval.fits(*dtype));
            all.found[scalar] = exact.unwrap_or(Interval::of(*dtype));
            all.is_exact[scalar] = exact.is_some();
        }
        all
    }

    pub fn of(&self, scalar: Scalar) -> Interval {
        self.found[scalar]
    }

    /// Whether an operation surely gives what it would over unbounded integers.
    pub fn is_exact(&self, scalar: Scalar) -> bool {
        self.is_exact[scalar]
    }

    fn unwrapped<P: Place>(
        &self,
        dag: &Dag<P>,
        ranges: &Ranges,
        op: &Op<P>,
        dtype: DType,
    ) -> Option<Interval> {
        match *op {
            Op::Index(ref expr) => {
                let (low, high) = ranges.interval(expr);
                Some(Interval { low: low.into(), high: high.into() })
            }
            Op::Cast(a) if !dag.dtype(a).is_float() => Some(self.of(a)),
            Op::Unary(Unary::Neg, a) => Some(Interval { low: -self.of(a).high, high: -self.of(a).low }),
            Op::Unary(Unary::Abs, a) => Some(Interval { low: 0, high: self.of(a).magnitude() }),
            Op::Binary(op, a, b) => binary(op, dtype, self.of(a), self.of(b)),
            Op::Select(_, a, b) | Op::When { then: a, otherwise: b, .. } => Some(self.of(a).hull(self.of(b))),
            Op::Fold(ref fold) => self.fold(dag, ranges, fold, dtype),
            _ => None,
        }
    }

    fn fold<P: Place>(&self, dag: &Dag<P>, ranges: &Ranges, fold: &Fold, dtype: DType) -> Option<Interval> {
        let term = self.of(fold.terms[0]);
        let (least, most) = ranges.interval(&dag.volume(fold.axes.iter().copied()));
        let least = if fold.guards.is_empty() { least.max(0) } else { 0 };
        match fold.kind {
            FoldKind::Sum => {
                Some(term.corners(Interval { low: least.into(), high: most.into() }, i128::saturating_mul))
            }
            FoldKind::Min | FoldKind::Max if least > 0 => Some(term),
            FoldKind::Min => Some(Interval { low: term.low, ..Interval::of(dtype) }),
            FoldKind::Max => Some(Interval { high: term.high, ..Interval::of(dtype) }),
            _ => None,
        }
    }
}

/// The least number that is all ones in binary, and is at least `value`.
fn all_ones(value: i128) -> i128 {
    (value.unsigned_abs() + 1).next_power_of_two() as i128 - 1
}

fn binary(op: Binary, dtype: DType, a: Interval, b: Interval) -> Option<Interval> {
    let are_natural = a.low >= 0 && b.low >= 0;
    let is_count = b.low >= 0 && b.high < dtype.bits().into();
    Some(match op {
        Binary::Add => a.corners(b, |a, b| a + b),
        Binary::Sub => a.corners(b, |a, b| a - b),
        Binary::Mul => a.corners(b, i128::saturating_mul),
        Binary::Min => a.corners(b, i128::min),
        Binary::Max => a.corners(b, i128::max),
        Binary::Div if b.low > 0 => a.corners(b, |a, b| a / b),
        Binary::Rem if are_natural => Interval { low: 0, high: a.high.min((b.high - 1).max(0)) },
        Binary::And if are_natural => Interval { low: 0, high: a.high.min(b.high) },
        Binary::And if a.low >= 0 || b.low >= 0 => {
            Interval { low: 0, high: if a.low >= 0 { a.high } else { b.high } }
        }
        Binary::Or | Binary::Xor if are_natural => Interval { low: 0, high: all_ones(a.high.max(b.high)) },
        Binary::Shl if is_count => a.corners(b, |a, count| a << count),
        Binary::Shr if is_count => a.corners(b, |a, count| a >> count),
        Binary::Average => a.corners(b, |a, b| (a + b + 1) >> 1),
        Binary::MulHigh => a.corners(b, |a, b| (a * b) >> dtype.bits()),
        _ => return None,
    })
}
