//! What the flags can be tested for.

/// By the number that encodes it. Each is next to its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const EQUAL: Self = Self(0);
    pub const NOT_EQUAL: Self = Self(1);
    pub const LOWER: Self = Self(3);
    /// After a comparison of floats, this and `LOWER_OR_SAME` are false for NaN.
    pub const MINUS: Self = Self(4);
    pub const LOWER_OR_SAME: Self = Self(9);
    pub const LESS: Self = Self(11);
    pub const GREATER: Self = Self(12);
    pub const LESS_OR_EQUAL: Self = Self(13);

    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub fn name(self) -> &'static str {
        const NAMES: [&str; 14] =
            ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
        NAMES[usize::from(self.0)]
    }
}

impl From<Condition> for i64 {
    fn from(condition: Condition) -> Self {
        condition.0.into()
    }
}
