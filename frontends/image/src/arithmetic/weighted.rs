//! Sums with constant weights, written out term by term.

use olc_ir::DType;
use olc_ir::graph::{Scope, Term};

use super::bounds::Bounds;
use super::fixed::{FixedPoint, Spread};

/// How operands are multiplied by weights.
#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    /// In `i32`, with whole weights. The sum has these bounds.
    Exact(Bounds),
    Fixed(FixedPoint),
    Float(DType),
}

impl Arithmetic {
    pub fn dtype(self) -> DType {
        if let Self::Float(dtype) = self { dtype } else { DType::I32 }
    }

    /// The type of a table of weights.
    pub fn table_type(self) -> DType {
        if let Self::Fixed(_) = self { DType::I16 } else { self.dtype() }
    }

    /// Those of a sum.
    pub fn bounds(self) -> Option<Bounds> {
        match self {
            Self::Exact(bounds) => Some(bounds),
            Self::Fixed(fixed) => Some(fixed.result),
            Self::Float(_) => None,
        }
    }

    /// The number that stands for a weight.
    pub fn weight(self, weight: f64) -> f64 {
        if let Self::Fixed(fixed) = self { fixed.weight(weight) } else { weight }
    }

    pub fn product<'a>(self, operand: Term<'a>, weight: Term<'a>) -> Term<'a> {
        let [operand, weight] = [operand, weight].map(|term| term.cast(self.dtype()));
        if let Self::Fixed(fixed) = self { fixed.product(operand, weight) } else { operand * weight }
    }

    /// A sum whose weights come from a table. Its type and its limit say what no pass could work out from those.
    pub fn narrowed(self, sum: Term) -> Term {
        let sum = sum.cast(self.table_type());
        if let Self::Fixed(fixed) = self { sum.min(fixed.result.high) } else { sum }
    }
}

/// The `product` of a pixel and a weight, where a weight of zero leaves out even an infinite pixel.
pub fn unless_zero<'a>(weight: Term<'a>, product: Term<'a>) -> Term<'a> {
    weight.eq(0).select(product.like(0), product)
}

#[derive(Clone, Debug)]
pub struct Weighted {
    /// As [`Arithmetic::weight`] gives them.
    pub weights: Vec<f64>,
    pub arithmetic: Arithmetic,
    /// The most that a sum in integers is off, given exact operands.
    pub error: f64,
}

/// The operands whose weights have one size.
struct Group {
    size: f64,
    added: Vec<usize>,
    subtracted: Vec<usize>,
}

impl Weighted {
    /// `None` if the sum with these whole weights may not fit an `i32`.
    pub fn exact(weights: &[f64], input: Bounds) -> Option<Self> {
        let Spread { positive, negative, .. } = Spread::of(weights);
        let [low, high] = [input.low.min(0), input.high.max(0)].map(|end| end as f64);
        let bounds = Bounds::whole(
            (positive * low - negative * high) as i64,
            (positive * high - negative * low) as i64,
        );
        let bounds = Bounds { divisor: input.divisor, ..bounds }.checked()?;
        Some(Self { weights: weights.into(), arithmetic: Arithmetic::Exact(bounds), error: 0.0 })
    }

    /// `None` if the sum may not fit an `i16`.
    pub fn fixed(weights: &[f64], input: Bounds) -> Option<Self> {
        let repeats =
            |(position, weight): (usize, &f64)| *weight != 0.0 && weights[..position].contains(weight);
        let together = if weights.iter().enumerate().any(repeats) { 2 } else { 1 };
        let fixed = FixedPoint::new(Spread::of(weights), input, together)?;
        let whole: Vec<f64> = weights.iter().map(|&weight| fixed.weight(weight)).collect();
        Some(Self { weights: whole, arithmetic: Arithmetic::Fixed(fixed), error: fixed.error(weights) })
    }

    pub fn float(weights: &[f64], dtype: DType) -> Self {
        Self { weights: weights.into(), arithmetic: Arithmetic::Float(dtype), error: 0.0 }
    }

    fn groups(&self) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (position, &weight) in self.weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            let size = if let Arithmetic::Fixed(_) = self.arithmetic { weight } else { weight.abs() };
            let has_room = |group: &Group| match self.arithmetic {
                Arithmetic::Fixed(fixed) => group.added.len() < fixed.together(),
                _ => true,
            };
            let found =
                groups.iter().position(|group| group.size == size && has_room(group)).unwrap_or_else(|| {
                    groups.push(Group { size, added: Vec::new(), subtracted: Vec::new() });
                    groups.len() - 1
                });
            let group = &mut groups[found];
            if weight == size { &mut group.added } else { &mut group.subtracted }.push(position);
        }
        groups
    }

    /// The sum of each `operand` times its weight. Equal weights are factored out, and zeros are dropped.
    pub fn sum<'a>(&self, scope: Scope<'a>, operand: impl Fn(usize) -> Term<'a>) -> Term<'a> {
        let dtype = self.arithmetic.dtype();
        let total =
            |positions: &[usize]| positions.iter().map(|&n| operand(n).cast(dtype)).reduce(|a, b| a + b);
        let weighted = |sum: Term<'a>, weight: f64| self.arithmetic.product(sum, sum.like(weight));
        let mut groups = self.groups();
        // With those that only subtract at the end, no term is negated.
        groups.sort_by_key(|group| group.added.is_empty());
        let sum = groups.iter().fold(None, |sum: Option<Term<'a>>, group| {
            let term = match (total(&group.added), total(&group.subtracted), sum) {
                (Some(added), Some(subtracted), _) => weighted(added - subtracted, group.size),
                (Some(added), None, _) => weighted(added, group.size),
                (None, subtracted, Some(sum)) => return Some(sum - weighted(subtracted?, group.size)),
                (None, subtracted, None) => weighted(subtracted?, -group.size),
            };
            Some(sum.map_or(term, |sum| sum + term))
        });
        sum.unwrap_or_else(|| scope.int(0, dtype))
    }
}
