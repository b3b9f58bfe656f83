//! What is known of a fraction whose numerator is an `i32` of the graph.

use olc_ir::DType;

/// It stands for a numerator from `low` to `high`, over `divisor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: i64,
    pub high: i64,
    pub divisor: i64,
}

impl Bounds {
    pub fn whole(low: i64, high: i64) -> Self {
        Self { low, high, divisor: 1 }
    }

    /// Those of a type of integers that an `i32` can hold.
    pub fn of(dtype: DType) -> Option<Self> {
        let (low, high) = (!dtype.is_float()).then(|| dtype.range())?;
        Self::whole(low.try_into().ok()?, high.try_into().ok()?).checked()
    }

    /// Itself, if all its parts fit an `i32`.
    pub fn checked(self) -> Option<Self> {
        [self.low, self.high, self.divisor].iter().all(|&part| i32::try_from(part).is_ok()).then_some(self)
    }

    /// The greatest size of the numerator.
    pub fn magnitude(self) -> i64 {
        self.high.max(-self.low)
    }

    /// The greatest size of the fraction.
    pub fn greatest(self) -> f64 {
        self.magnitude() as f64 / self.divisor as f64
    }
}
