//! Integer expressions, for both dimensions and indices.
//!
//! An [`Expr`] is a polynomial in canonical form, so equal polynomials compare equal. Division
//! rounds down, a divisor is never negative, and dividing by zero gives zero. Arithmetic wraps.
//! A factor that dividend and divisor share is cancelled even if it may be zero.

mod divide;
mod ranges;
mod reflect;
mod sizes;
mod symbol;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use cranelift_entity::entity_impl;
use smallvec::{SmallVec, smallvec};

pub use ranges::Ranges;
pub use symbol::{SizeRange, Sym};

/// A loop variable, which counts up from zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis(u32);
entity_impl!(Axis, "i");

/// A scalar of one [`Dag`](crate::scalar::Dag). Its operands come before it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scalar(u32);
entity_impl!(Scalar, "s");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Func {
    Div,
    Mod,
    Min,
    Max,
    /// `if a == 1 { b } else { a }`, for two sizes that are equal unless one of them is 1.
    Broadcast,
}

impl Func {
    pub fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Div => a.checked_div_euclid(b).unwrap_or(0),
            Self::Mod => a.checked_rem_euclid(b).unwrap_or(0),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Broadcast if a == 1 => b,
            Self::Broadcast => a,
        }
    }
}

/// What a polynomial is made of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Sym(Sym),
    Axis(Axis),
    /// An `i64` computed from data, in the same [`Dag`](crate::scalar::Dag).
    Scalar(Scalar),
    Call(Func, Arc<(Expr, Expr)>),
}

impl Atom {
    /// Whether `test` holds for this atom or any inside it.
    pub fn any(&self, test: &mut impl FnMut(&Atom) -> bool) -> bool {
        test(self) || matches!(self, Self::Call(_, args) if args.0.any(test) || args.1.any(test))
    }

    /// Whether it differs between the points of a loop nest.
    pub fn varies(&self) -> bool {
        self.any(&mut |atom| matches!(atom, Self::Axis(_) | Self::Scalar(_)))
    }

    /// How many atoms it is written with, itself included.
    pub fn size(&self) -> usize {
        if let Self::Call(_, args) = self { 1 + args.0.size() + args.1.size() } else { 1 }
    }

    /// Like [`Expr::rebuild`]. Ranges say nothing new of a call that does not vary.
    fn rebuild(&self, new: &mut impl FnMut(&Atom) -> Option<Expr>, ranges: &Ranges) -> Option<Expr> {
        let Self::Call(func, args) = self else { return new(self) };
        let first = args.0.rebuild(new, ranges);
        let second = args.1.rebuild(new, ranges);
        (first.is_some() || second.is_some() || self.varies()).then(|| {
            ranges.call(*func, first.as_ref().unwrap_or(&args.0), second.as_ref().unwrap_or(&args.1))
        })
    }
}

/// A coefficient times one or more sorted atoms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Monomial {
    pub atoms: SmallVec<[Atom; 2]>,
    pub coefficient: i64,
}

impl Monomial {
    /// The product of everything but the atom at `position`.
    pub fn without(&self, position: usize) -> Expr {
        let mut rest = self.clone();
        rest.atoms.remove(position);
        rest.into()
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    terms: Option<Arc<[Monomial]>>,
    constant: i64,
}

impl Expr {
    pub const ZERO: Self = Self { terms: None, constant: 0 };
    pub const ONE: Self = Self { terms: None, constant: 1 };

    /// The sum of `terms`, which may repeat or have no atoms.
    pub fn from_terms(mut terms: Vec<Monomial>, mut constant: i64) -> Self {
        terms.sort_by(|a, b| a.atoms.cmp(&b.atoms));
        terms.dedup_by(|next, kept| {
            let same = next.atoms == kept.atoms;
            if same {
                kept.coefficient = kept.coefficient.wrapping_add(next.coefficient);
            }
            same
        });
        if terms.first().is_some_and(|term| term.atoms.is_empty()) {
            constant = constant.wrapping_add(terms.remove(0).coefficient);
        }
        terms.retain(|term| term.coefficient != 0);
        Self { terms: (!terms.is_empty()).then(|| terms.into()), constant }
    }

    pub fn terms(&self) -> &[Monomial] {
        self.terms.as_deref().unwrap_or_default()
    }

    /// The constant term.
    pub fn offset(&self) -> i64 {
        self.constant
    }

    pub fn as_const(&self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Monomial { atoms, coefficient: 1 }] if atoms.len() == 1 && self.constant == 0 => Some(&atoms[0]),
            _ => None,
        }
    }

    pub fn as_axis(&self) -> Option<Axis> {
        if let Some(&Atom::Axis(axis)) = self.as_atom() { Some(axis) } else { None }
    }

    pub fn as_sym(&self) -> Option<Sym> {
        if let Some(&Atom::Sym(sym)) = self.as_atom() { Some(sym) } else { None }
    }

    /// Whether `test` holds for an atom at any depth.
    pub fn any(&self, test: &mut impl FnMut(&Atom) -> bool) -> bool {
        self.terms().iter().flat_map(|term| &term.atoms).any(|atom| atom.any(test))
    }

    /// Visits every atom at any depth.
    pub fn visit(&self, mut visit: impl FnMut(&Atom)) {
        self.any(&mut |atom| {
            visit(atom);
            false
        });
    }

    /// The symbols at any depth, each once and in order.
    pub fn symbols(&self) -> Vec<Sym> {
        let mut symbols = Vec::new();
        self.visit(|atom| {
            if let Atom::Sym(sym) = atom {
                symbols.push(*sym);
            }
        });
        symbols.sort_unstable();
        symbols.dedup();
        symbols
    }

    /// Whether it uses a signed symbol: one read from data, which may hold anything.
    pub fn is_signed(&self) -> bool {
        self.any(&mut |atom| matches!(atom, Atom::Sym(sym) if sym.signed))
    }

    /// Whether it uses a symbol that has a range.
    pub fn is_ranged(&self) -> bool {
        self.any(&mut |atom| matches!(atom, Atom::Sym(sym) if sym.has_range()))
    }

    pub fn uses(&self, axis: Axis) -> bool {
        self.any(&mut |atom| *atom == Atom::Axis(axis))
    }

    /// Whether it differs between the points of a loop nest.
    pub fn varies(&self) -> bool {
        self.terms().iter().flat_map(|term| &term.atoms).any(Atom::varies)
    }

    /// How many atoms it is written with.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.visit(|_| size += 1);
        size
    }

    /// The change per step of `axis`, if the expression is linear in it.
    pub fn stride(&self, axis: Axis) -> Option<Expr> {
        let mut stride = Self::ZERO;
        let wanted = Atom::Axis(axis);
        for term in self.terms() {
            let mut uses = term.atoms.iter().enumerate().filter(|(_, a)| a.any(&mut |atom| *atom == wanted));
            match (uses.next(), uses.next()) {
                (None, _) => {}
                (Some((position, atom)), None) if *atom == wanted => stride = stride + term.without(position),
                _ => return None,
            }
        }
        Some(stride)
    }

    /// Replaces each symbol, axis and scalar for which `new` has an expression.
    pub fn substitute(&self, new: &mut impl FnMut(&Atom) -> Option<Expr>) -> Expr {
        self.rebuild(new, &Ranges::default()).unwrap_or_else(|| self.clone())
    }

    /// Replaces one axis.
    pub fn at(&self, axis: Axis, position: &Expr) -> Expr {
        self.substitute(&mut |atom| (*atom == Atom::Axis(axis)).then(|| position.clone()))
    }

    /// Replaces leaves and simplifies the calls around them. `None` means that nothing changes.
    fn rebuild(&self, new: &mut impl FnMut(&Atom) -> Option<Expr>, ranges: &Ranges) -> Option<Expr> {
        self.map_factors(|atom| atom.rebuild(new, ranges))
    }

    /// Replaces each atom outside any call for which `new` has an expression, unless there is none.
    pub fn map_factors(&self, new: impl FnMut(&Atom) -> Option<Expr>) -> Option<Expr> {
        let factors: SmallVec<[Option<Expr>; 8]> =
            self.terms().iter().flat_map(|term| &term.atoms).map(new).collect();
        if factors.iter().all(Option::is_none) {
            return None;
        }
        let mut factors = factors.into_iter();
        let mut terms = Vec::new();
        let mut constant = self.constant;
        for term in self.terms() {
            let mut kept = Monomial { atoms: smallvec![], coefficient: term.coefficient };
            let mut product = Self::ONE;
            for (atom, factor) in term.atoms.iter().zip(&mut factors) {
                match factor {
                    Some(factor) => product = product * factor,
                    None => kept.atoms.push(atom.clone()),
                }
            }
            let product = product * kept;
            terms.extend_from_slice(product.terms());
            constant = constant.wrapping_add(product.constant);
        }
        Some(Self::from_terms(terms, constant))
    }

    /// The value, given that of each symbol, axis and scalar.
    pub fn evaluate(&self, leaf: &mut impl FnMut(&Atom) -> i64) -> i64 {
        self.terms().iter().fold(self.constant, |sum, term| {
            sum.wrapping_add(term.atoms.iter().fold(term.coefficient, |product, atom| {
                product.wrapping_mul(match atom {
                    Atom::Call(func, args) => func.apply(args.0.evaluate(leaf), args.1.evaluate(leaf)),
                    _ => leaf(atom),
                })
            }))
        })
    }

    pub fn div_floor(&self, divisor: impl Into<Expr>) -> Expr {
        Ranges::default().call(Func::Div, self, &divisor.into())
    }

    pub fn div_ceil(&self, divisor: impl Into<Expr>) -> Expr {
        let divisor = divisor.into();
        (self + &divisor - 1).div_floor(divisor)
    }

    /// The remainder, which is never negative.
    pub fn modulo(&self, divisor: impl Into<Expr>) -> Expr {
        Ranges::default().call(Func::Mod, self, &divisor.into())
    }

    /// The lesser of the two.
    pub fn at_most(&self, other: impl Into<Expr>) -> Expr {
        Ranges::default().call(Func::Min, self, &other.into())
    }

    /// The greater of the two.
    pub fn at_least(&self, other: impl Into<Expr>) -> Expr {
        Ranges::default().call(Func::Max, self, &other.into())
    }

    /// See [`Func::Broadcast`].
    pub fn broadcast(&self, other: &Expr) -> Expr {
        Ranges::default().call(Func::Broadcast, self, other)
    }

    /// Whether it can be proved never to be negative.
    pub fn is_nonnegative(&self) -> bool {
        Ranges::default().nonnegative(self)
    }

    /// 1 where the expression is zero or more, and 0 elsewhere.
    pub fn step(&self) -> Expr {
        (self.at_most(0) + 1).at_least(0)
    }

    /// 1 where the two are equal, and 0 elsewhere.
    pub fn equals(&self, other: impl Into<Expr>) -> Expr {
        let difference = self - other.into();
        difference.step() * (-difference).step()
    }

    /// `then` where this is 1, and `otherwise` where it is 0.
    pub fn choose(&self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        let otherwise = otherwise.into();
        self * (then.into() - &otherwise) + otherwise
    }

    /// Prints with the given text for each symbol.
    pub fn named(&self, name: &dyn Fn(Sym) -> String) -> String {
        let operand = |e: &Expr| match e.as_const().is_some() || e.as_atom().is_some() {
            true => e.named(name),
            false => format!("({})", e.named(name)),
        };
        let atom = |atom: &Atom| match atom {
            Atom::Sym(sym) => name(*sym),
            Atom::Axis(axis) => axis.to_string(),
            Atom::Scalar(scalar) => scalar.to_string(),
            Atom::Call(Func::Div, args) => format!("({}/{})", operand(&args.0), operand(&args.1)),
            Atom::Call(Func::Mod, args) => format!("({}%{})", operand(&args.0), operand(&args.1)),
            Atom::Call(func, args) => {
                format!(
                    "{}({}, {})",
                    format!("{func:?}").to_lowercase(),
                    args.0.named(name),
                    args.1.named(name)
                )
            }
        };
        let constant = Monomial { atoms: smallvec![], coefficient: self.constant };
        let mut text = String::new();
        for term in
            self.terms().iter().chain((self.constant != 0 || self.terms.is_none()).then_some(&constant))
        {
            let size = term.coefficient.unsigned_abs();
            let number = (size != 1 || term.atoms.is_empty()).then(|| size.to_string());
            text += match (term.coefficient < 0, text.is_empty()) {
                (true, true) => "-",
                (true, false) => " - ",
                (false, true) => "",
                (false, false) => " + ",
            };
            text += &number.into_iter().chain(term.atoms.iter().map(atom)).collect::<Vec<_>>().join("*");
        }
        text
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.named(&|sym| format!("n{}", sym.id)))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! conversions {
    ($($from:ty => |$x:ident| $make:expr;)*) => {$(
        impl From<$from> for Expr {
            fn from($x: $from) -> Self {
                $make
            }
        }
    )*};
}

conversions! {
    i64 => |constant| Self { terms: None, constant };
    i32 => |constant| i64::from(constant).into();
    usize => |constant| (constant as i64).into();
    &Expr => |expr| expr.clone();
    Monomial => |term| Self::from_terms(vec![term], 0);
    Atom => |atom| Self { terms: Some([Monomial { atoms: smallvec![atom], coefficient: 1 }].into()), constant: 0 };
    Sym => |sym| Atom::Sym(sym).into();
    Axis => |axis| Atom::Axis(axis).into();
}

impl PartialEq<i64> for Expr {
    fn eq(&self, other: &i64) -> bool {
        self.as_const() == Some(*other)
    }
}

fn sum(a: &Expr, b: &Expr) -> Expr {
    let constant = a.constant.wrapping_add(b.constant);
    match (&a.terms, &b.terms) {
        (terms, None) | (None, terms) => Expr { terms: terms.clone(), constant },
        _ => Expr::from_terms([a.terms(), b.terms()].concat(), constant),
    }
}

fn difference(a: &Expr, b: &Expr) -> Expr {
    sum(a, &-b)
}

fn product(a: &Expr, b: &Expr) -> Expr {
    if *a == 1 || *b == 1 {
        return if *a == 1 { b.clone() } else { a.clone() };
    }
    let scaled = |term: &Monomial, by: i64| Monomial {
        coefficient: term.coefficient.wrapping_mul(by),
        ..term.clone()
    };
    let mut terms = Vec::new();
    for (expr, by) in [(a, b.constant), (b, a.constant)] {
        if by != 0 {
            terms.extend(expr.terms().iter().map(|term| scaled(term, by)));
        }
    }
    for x in a.terms() {
        for y in b.terms() {
            let mut term = scaled(x, y.coefficient);
            term.atoms.extend(y.atoms.iter().cloned());
            term.atoms.sort();
            terms.push(term);
        }
    }
    Expr::from_terms(terms, a.constant.wrapping_mul(b.constant))
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident;)*) => {$(
        impl<T: Into<Expr>> $trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                $function(&self, &other.into())
            }
        }
        impl<T: Into<Expr>> $trait<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                $function(self, &other.into())
            }
        }
    )*};
}

operators! { Add add sum; Sub sub difference; Mul mul product; }

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self * -1
    }
}

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self * -1
    }
}

impl<T: Into<Expr>> std::iter::Sum<T> for Expr {
    fn sum<I: Iterator<Item = T>>(items: I) -> Self {
        items.fold(Self::ZERO, |sum, item| sum + item)
    }
}

impl<T: Into<Expr>> std::iter::Product<T> for Expr {
    fn product<I: Iterator<Item = T>>(items: I) -> Self {
        items.fold(Self::ONE, |product, item| product * item)
    }
}

/// The row-major position of `index` in `shape`.
pub fn flatten(index: &[Expr], shape: &[Expr]) -> Expr {
    index.iter().zip(shape).fold(Expr::ZERO, |flat, (position, size)| flat * size + position)
}

/// The index in `shape` of a row-major position.
pub fn unflatten(flat: &Expr, shape: &[Expr]) -> Vec<Expr> {
    let digit = |axis: usize| {
        let above = flat.div_floor(shape[axis + 1..].iter().product::<Expr>());
        if axis == 0 { above } else { above.modulo(&shape[axis]) }
    };
    (0..shape.len()).map(digit).collect()
}
