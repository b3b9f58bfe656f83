//! Polynomials over numbered variables. An operation whose result does not fit gives `None`, and never wraps.

use std::num::NonZeroU8;

/// No coefficient is greater, so that the product of two fits.
const MAX_COEFFICIENT: u128 = 1 << 90;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable(NonZeroU8);

impl Variable {
    pub fn new(index: usize) -> Option<Self> {
        Some(Self(NonZeroU8::new(u8::try_from(index + 1).ok()?)?))
    }

    pub fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }
}

/// A product of up to eight variables: a byte for each, with the greatest in the lowest byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Product(u64);

impl Product {
    const ONE: Self = Self(0);

    pub fn factors(self) -> impl Iterator<Item = Variable> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let factor = NonZeroU8::new(rest as u8)?;
            rest >>= 8;
            Some(Variable(factor))
        })
    }

    pub fn as_variable(self) -> Option<Variable> {
        NonZeroU8::new(u8::try_from(self.0).ok()?).map(Variable)
    }

    pub fn has(self, variable: Variable) -> bool {
        if self.0 <= 0xff {
            self.0 as u8 == variable.0.get()
        } else {
            self.factors().any(|factor| factor == variable)
        }
    }

    /// The product of the other factors, if `variable` is one.
    pub fn without(self, variable: Variable) -> Option<Self> {
        let below = (1u64 << (8 * self.factors().position(|factor| factor == variable)?)) - 1;
        Some(Self(self.0 & below | (self.0 >> 8) & !below))
    }

    fn times(self, other: Self) -> Option<Self> {
        other.factors().try_fold(self, |product, variable| {
            if product.0 >> 56 != 0 {
                return None;
            }
            let shift = 8 * product.factors().take_while(|&factor| factor > variable).count();
            let below = (1u64 << shift) - 1;
            Some(Self(product.0 & below | u64::from(variable.0.get()) << shift | (product.0 & !below) << 8))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub product: Product,
    pub coefficient: i128,
}

/// Its terms are sorted, and each has a variable and a coefficient that is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Polynomial {
    pub terms: Vec<Term>,
    pub constant: i128,
}

/// A polynomial as `slope * x + rest`, where `rest` has no `x`.
pub struct Split {
    pub slope: Polynomial,
    pub rest: Polynomial,
}

pub fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl From<i128> for Polynomial {
    fn from(constant: i128) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl From<Variable> for Polynomial {
    fn from(variable: Variable) -> Self {
        Self { terms: vec![Term { product: Product(variable.0.get().into()), coefficient: 1 }], constant: 0 }
    }
}

impl Polynomial {
    /// The sum of `terms`, which may repeat or have no variable.
    fn collect(mut terms: Vec<Term>) -> Self {
        terms.sort_unstable_by_key(|term| term.product);
        terms.dedup_by(|next, kept| {
            let same = next.product == kept.product;
            if same {
                kept.coefficient += next.coefficient;
            }
            same
        });
        let constant =
            terms.first().filter(|term| term.product == Product::ONE).map_or(0, |term| term.coefficient);
        terms.retain(|term| term.coefficient != 0 && term.product != Product::ONE);
        Self { terms, constant }
    }

    fn all_terms(&self) -> impl Iterator<Item = Term> {
        let constant = Term { product: Product::ONE, coefficient: self.constant };
        self.terms.iter().copied().chain((self.constant != 0).then_some(constant))
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn has(&self, variable: Variable) -> bool {
        self.terms.iter().any(|term| term.product.has(variable))
    }

    /// The sum of the products of some pairs.
    pub fn sum_of_products(pairs: &[[&Self; 2]]) -> Option<Self> {
        let mut terms = Vec::new();
        for [a, b] in pairs {
            for x in a.all_terms() {
                for y in b.all_terms() {
                    let coefficient = x.coefficient.checked_mul(y.coefficient)?;
                    if coefficient.unsigned_abs() > MAX_COEFFICIENT {
                        return None;
                    }
                    terms.push(Term { product: x.product.times(y.product)?, coefficient });
                }
            }
        }
        Some(Self::collect(terms))
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        Self::sum_of_products(&[[self, other]])
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::collect(self.all_terms().chain(other.all_terms()).collect())
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.negated())
    }

    pub fn shifted(mut self, by: i128) -> Self {
        self.constant += by;
        self
    }

    pub fn negated(&self) -> Self {
        let terms = self.terms.iter().map(|term| Term { coefficient: -term.coefficient, ..*term }).collect();
        Self { terms, constant: -self.constant }
    }

    /// The greatest number that divides the coefficients of all variables.
    pub fn content(&self) -> i128 {
        self.terms
            .iter()
            .fold(0, |divisor, term| if divisor == 1 { 1 } else { gcd(term.coefficient, divisor) })
    }

    /// Divides by a positive factor of the [content](Self::content), and rounds the constant down.
    pub fn divide(&mut self, by: i128) {
        if by > 1 {
            self.terms.iter_mut().for_each(|term| term.coefficient /= by);
            self.constant = self.constant.div_euclid(by);
        }
    }

    pub fn split(&self, variable: Variable) -> Split {
        let mut slope = Vec::new();
        let mut rest = Self::from(self.constant);
        for term in &self.terms {
            match term.product.without(variable) {
                Some(product) => slope.push(Term { product, ..*term }),
                None => rest.terms.push(*term),
            }
        }
        Split { slope: Self::collect(slope), rest }
    }

    pub fn substitute(&self, variable: Variable, value: &Self) -> Option<Self> {
        let Split { mut slope, rest } = self.split(variable);
        if slope.has(variable) {
            slope = slope.substitute(variable, value)?;
        }
        Some(slope.times(value)?.plus(&rest))
    }
}
