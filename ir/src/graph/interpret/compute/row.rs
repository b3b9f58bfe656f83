//! The numbers and the positions of a row of points, which are evaluated together.

use std::rc::Rc;

use crate::Number;

/// A number for each point of the row, or just one if they are all the same.
pub(super) type Row = Rc<[Number]>;

/// An integer for each point of the row.
#[derive(Clone)]
pub(super) enum Positions {
    /// The first, and the step to each next one.
    Linear(i64, i64),
    Listed(Row),
}

#[inline(always)]
pub(super) fn at(row: &[Number], point: usize) -> Number {
    row[if row.len() == 1 { 0 } else { point }]
}

pub(super) fn pairwise(a: &[Number], b: &[Number], f: impl Fn(Number, Number) -> Number) -> Row {
    match (a, b) {
        (&[a], _) => b.iter().map(|&b| f(a, b)).collect(),
        (_, &[b]) => a.iter().map(|&a| f(a, b)).collect(),
        _ => a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect(),
    }
}

impl Positions {
    #[inline(always)]
    pub(super) fn at(&self, point: usize) -> i64 {
        match self {
            Self::Linear(first, step) => first.wrapping_add(step.wrapping_mul(point as i64)),
            Self::Listed(row) => at(row, point).int(),
        }
    }

    pub(super) fn combine(&self, other: &Self, points: usize, f: impl Fn(i64, i64) -> i64) -> Self {
        match (self, other) {
            (&Self::Linear(a, 0), &Self::Linear(b, 0)) => Self::Linear(f(a, b), 0),
            _ => Self::Listed(
                (0..points).map(|point| Number::from_int(f(self.at(point), other.at(point)))).collect(),
            ),
        }
    }

    pub(super) fn plus(&self, other: &Self, points: usize) -> Self {
        match (self, other) {
            (Self::Linear(a, s), Self::Linear(b, t)) => Self::Linear(a.wrapping_add(*b), s.wrapping_add(*t)),
            _ => self.combine(other, points, i64::wrapping_add),
        }
    }

    pub(super) fn times(&self, other: &Self, points: usize) -> Self {
        match (self, other) {
            (&Self::Linear(a, step), &Self::Linear(by, 0))
            | (&Self::Linear(by, 0), &Self::Linear(a, step)) => {
                Self::Linear(a.wrapping_mul(by), step.wrapping_mul(by))
            }
            _ => self.combine(other, points, i64::wrapping_mul),
        }
    }

    /// Whether `test`, which must hold on an interval, holds at every point.
    pub(super) fn all(&self, points: usize, test: impl Fn(i64) -> bool) -> bool {
        match self {
            Self::Linear(..) => test(self.at(0)) && test(self.at(points - 1)),
            Self::Listed(row) => row.iter().all(|number| test(number.int())),
        }
    }
}
