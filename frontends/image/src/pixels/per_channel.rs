//! A number for each channel, which the file or a run gives.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::arithmetic::{Amount, Calculator};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct PerChannel {
    /// A vector. If it has one element, that is every channel's.
    table: Value,
    dtype: DType,
    length: Expr,
    known: Option<Vec<f64>>,
}

impl PerChannel {
    pub fn new(b: &Builder, table: Value) -> Self {
        let known = b.as_constant(table).map(|tensor| tensor.floats().collect());
        Self { table, dtype: b.dtype(table), length: b.count(table), known }
    }

    pub fn of_number(b: &mut Builder, number: f64) -> Result<Self> {
        let table = b.fill(DType::F64, &[Expr::ONE], number)?;
        Ok(Self::new(b, table))
    }

    /// Its numbers, unless a run gives them.
    pub fn known(&self) -> Option<&[f64]> {
        self.known.as_deref()
    }

    /// The one number that every channel is known to have.
    pub fn constant(&self) -> Option<f64> {
        let (first, others) = self.known()?.split_first()?;
        others.iter().all(|other| other.to_bits() == first.to_bits()).then_some(*first)
    }

    fn known_at(&self, channel: &Expr) -> Option<f64> {
        self.constant().or_else(|| self.known()?.get(channel.as_const()? as usize).copied())
    }

    pub fn at<'a>(&self, scope: Scope<'a>, channel: &Expr) -> Term<'a> {
        match self.known_at(channel) {
            Some(number) => scope.float(number, self.dtype),
            None if self.length == 1 => scope.read(self.table, &[Expr::ZERO]),
            None => scope.read(self.table, std::slice::from_ref(channel)),
        }
    }

    pub fn amount<'a>(&self, calculator: Calculator<'a>, channel: &Expr) -> Amount<'a> {
        match self.known_at(channel) {
            Some(number) => calculator.constant(number),
            None => calculator.of(self.at(calculator.scope, channel)),
        }
    }

    /// Applies a formula to the numbers of each channel.
    pub fn zip<const N: usize>(
        b: &mut Builder,
        operands: [&Self; N],
        formula: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
    ) -> Result<Self> {
        let longest = operands.iter().find(|operand| operand.length != 1).unwrap_or(&operands[0]);
        let table = b.compute(std::slice::from_ref(&longest.length), |scope, index| {
            formula(operands.map(|operand| operand.at(scope, &index[0])))
        })?;
        Ok(Self::new(b, table))
    }

    pub fn map(&self, b: &mut Builder, formula: impl for<'a> FnOnce(Term<'a>) -> Term<'a>) -> Result<Self> {
        Self::zip(b, [self], |[number]| formula(number))
    }

    /// The nearest values of `dtype`.
    pub fn convert(&self, b: &mut Builder, dtype: DType) -> Result<Self> {
        self.map(b, |number| Calculator { scope: number.scope(), real: DType::F64 }.of(number).store(dtype))
    }

    /// For arithmetic in `real`. Numbers that are known keep their precision, since they may be exact in integers.
    pub fn for_arithmetic(&self, b: &mut Builder, real: DType) -> Result<Self> {
        if self.constant().is_some() { Ok(self.clone()) } else { self.convert(b, real) }
    }
}
