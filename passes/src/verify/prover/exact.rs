//! Builds expressions as they are written. The constructors of [`Expr`] simplify with [`olc_ir::Ranges`], which is
//! the passes' reasoning and so must not be the verifier's. Sums and products are safe: they only expand.

use std::sync::Arc;

use olc_ir::{Atom, Expr, Func};

pub fn call(func: Func, a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    let a = a.into();
    let b = b.into();
    match (func, a.as_const(), b.as_const()) {
        (_, Some(a), Some(b)) => func.apply(a, b).into(),
        (Func::Div, _, Some(1)) => a,
        (Func::Mod, _, Some(1)) => Expr::ZERO,
        _ => Atom::Call(func, Arc::new((a, b))).into(),
    }
}

pub fn div(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    call(Func::Div, a, b)
}

pub fn modulo(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    call(Func::Mod, a, b)
}

pub fn min(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    call(Func::Min, a, b)
}

pub fn max(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    call(Func::Max, a, b)
}

/// At least zero exactly where `expr` is zero.
pub fn is_zero(expr: &Expr) -> Expr {
    min(expr, -expr)
}

/// At least zero exactly where all of `exprs` are.
pub fn all(exprs: impl IntoIterator<Item = Expr>) -> Expr {
    let open = exprs.into_iter().filter(|expr| expr.as_const().is_none_or(|value| value < 0));
    open.reduce(min).unwrap_or(Expr::ZERO)
}

/// At least zero exactly where any of `exprs` is.
pub fn any(exprs: impl IntoIterator<Item = Expr>) -> Expr {
    let open = exprs.into_iter().filter(|expr| expr.as_const().is_none_or(|value| value >= 0));
    open.reduce(max).unwrap_or((-1).into())
}

/// Replaces each symbol, axis and scalar for which `new` has an expression.
pub fn substitute(expr: &Expr, new: &mut impl FnMut(&Atom) -> Option<Expr>) -> Expr {
    replace(expr, new).unwrap_or_else(|| expr.clone())
}

/// `None` means that nothing changes.
fn replace(expr: &Expr, new: &mut impl FnMut(&Atom) -> Option<Expr>) -> Option<Expr> {
    expr.map_factors(|atom| {
        let Atom::Call(func, args) = atom else { return new(atom) };
        match (replace(&args.0, new), replace(&args.1, new)) {
            (None, None) => None,
            (a, b) => Some(call(*func, a.as_ref().unwrap_or(&args.0), b.as_ref().unwrap_or(&args.1))),
        }
    })
}
