//! Intervals of integers, whose ends may be missing.

use std::ops::{Add, Mul, Neg, Sub};

use olc_ir::{Atom, Expr, Func};

/// A high end this great, or a low end this far below zero, is missing.
pub const INFINITY: i128 = 1 << 100;

/// The prover's innermost loops end here, and `clamp` is slow in the builds that tests use.
#[inline(always)]
fn saturate(end: i128) -> i128 {
    match end {
        INFINITY.. => INFINITY,
        _ if end < -INFINITY => -INFINITY,
        _ => end,
    }
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub const ALL: Self = Self { low: -INFINITY, high: INFINITY };
    pub const NATURAL: Self = Self { low: 0, high: INFINITY };

    pub fn new(low: i128, high: i128) -> Self {
        Self { low: saturate(low), high: saturate(high) }
    }

    pub fn point(value: impl Into<i128>) -> Self {
        let value = value.into();
        Self::new(value, value)
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn as_point(self) -> Option<i128> {
        Some(self.low).filter(|&low| low == self.high && low.abs() < INFINITY)
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// The multiple of `divisor` that all its values round down to, if there is just one.
    fn period(self, divisor: Self) -> Option<i128> {
        let divisor = divisor.as_point().filter(|&divisor| divisor > 0)?;
        let start = self.low - self.low.rem_euclid(divisor);
        (-INFINITY < self.low && self.high < INFINITY && self.high - start < divisor).then_some(start)
    }

    pub fn call(func: Func, a: Self, b: Self) -> Self {
        match func {
            Func::Min => Self { low: a.low.min(b.low), high: a.high.min(b.high) },
            Func::Max => Self { low: a.low.max(b.low), high: a.high.max(b.high) },
            Func::Broadcast if !a.contains(Self::point(1)) => a,
            Func::Broadcast => a.hull(b),
            Func::Mod if let Some(start) = a.period(b) => Self { low: a.low - start, high: a.high - start },
            Func::Mod => {
                Self::new(0, if b.low < 0 || b.high == INFINITY { INFINITY } else { b.high.max(1) - 1 })
            }
            Func::Div if b.low < 0 => Self::ALL,
            Func::Div if b.low == 0 => a.hull(Self::point(0)),
            Func::Div => {
                let low = if a.low < 0 { a.low.div_euclid(b.low) } else { a.low / b.high.max(b.low) };
                let high = if a.high < 0 { -1 } else { a.high / b.low };
                Self {
                    low: match () {
                        _ if a.low == -INFINITY => -INFINITY,
                        _ if b.high == INFINITY => low.min(0),
                        _ => low,
                    },
                    high: if a.high == INFINITY { INFINITY } else { high },
                }
            }
        }
    }

    /// The values of `expr`, given those of each symbol, axis and scalar.
    pub fn of(expr: &Expr, leaf: &mut impl FnMut(&Atom) -> Self) -> Self {
        let mut sum = Self::point(expr.offset());
        for term in expr.terms() {
            let mut product = Self::point(term.coefficient);
            for atom in &term.atoms {
                product = product
                    * match atom {
                        Atom::Call(func, args) => {
                            Self::call(*func, Self::of(&args.0, leaf), Self::of(&args.1, leaf))
                        }
                        _ => leaf(atom),
                    };
            }
            sum = sum + product;
        }
        sum
    }

    /// What a symbol, an axis or a scalar itself says of its values.
    pub fn of_leaf(leaf: &Atom) -> Self {
        match leaf {
            Atom::Axis(_) => Self::NATURAL,
            Atom::Sym(sym) if !sym.signed => {
                Self { low: sym.range.least().into(), high: sym.range.most().map_or(INFINITY, i128::from) }
            }
            _ => Self::ALL,
        }
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let add =
            |a: i128, b: i128, missing: i128| if a == missing || b == missing { missing } else { a + b };
        Self::new(add(self.low, other.low, -INFINITY), add(self.high, other.high, INFINITY))
    }
}

impl Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }
}

impl Sub for Interval {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let a = self.low.saturating_mul(other.low);
        let b = self.low.saturating_mul(other.high);
        let c = self.high.saturating_mul(other.low);
        let d = self.high.saturating_mul(other.high);
        Self::new(a.min(b).min(c.min(d)), a.max(b).max(c.max(d)))
    }
}
