//! The number that says which of an item's variants a run has.

use olc_ir::{Atom, Expr};

/// A number below `count`, which a run decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Selector {
    pub number: Expr,
    pub count: usize,
    /// If there are any, the number is how many of these are 1.
    pub sizes: Vec<Expr>,
}

impl Selector {
    pub fn new(number: Expr, count: usize) -> Self {
        Self { number, count, sizes: Vec::new() }
    }

    /// How many of `sizes` are 1.
    pub fn counting_ones(sizes: Vec<Expr>) -> Self {
        Self { number: sizes.iter().map(|size| size.equals(1)).sum(), count: sizes.len() + 1, sizes }
    }

    /// For a condition, which is 0 or 1.
    pub fn of_condition(condition: Expr) -> Self {
        let mut tested = None;
        condition.visit(|atom| {
            if let Atom::Sym(sym) = atom {
                tested = Some(Expr::from(*sym));
            }
        });
        let counting = Self::counting_ones(Vec::from_iter(tested));
        if counting.number == condition { counting } else { Self::new(condition, 2) }
    }

    /// 0 where the number is `case`, and else more.
    pub fn distance(&self, case: usize) -> Expr {
        match case {
            0 => self.number.clone(),
            _ if case == self.count - 1 => -&self.number + case,
            _ => (&self.number - case).at_least(-&self.number + case),
        }
    }

    /// The sizes that are known to be 1 where the number is `case`.
    pub fn ones(&self, case: usize) -> &[Expr] {
        if case == self.sizes.len() { &self.sizes } else { &[] }
    }
}
