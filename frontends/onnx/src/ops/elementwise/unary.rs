//! Functions of one element.

use olc_ir::graph::{Builder, Term, Unary, Value};
use olc_ir::kernel::Libm;

use super::cast::decode;
use super::minifloat::Minifloat;
use crate::ops::Operator;
use crate::{ElemType, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Abs" => |node, b| map(node, b, |x| x.abs()),
    "Acos" => |node, b| math(node, b, Libm::Acos),
    "Acosh" => |node, b| math(node, b, Libm::Acosh),
    "Asin" => |node, b| math(node, b, Libm::Asin),
    "Asinh" => |node, b| math(node, b, Libm::Asinh),
    "Atan" => |node, b| math(node, b, Libm::Atan),
    "Atanh" => |node, b| math(node, b, Libm::Atanh),
    "BitwiseNot" => |node, b| map(node, b, |x| !x),
    "Ceil" => |node, b| map(node, b, |x| x.ceil()),
    "Cos" => |node, b| math(node, b, Libm::Cos),
    "Cosh" => |node, b| math(node, b, Libm::Cosh),
    "Erf" => |node, b| map(node, b, |x| on_reals(x, Term::erf)),
    "Exp" => |node, b| math(node, b, Libm::Exp),
    "Expm1" => |node, b| map(node, b, expm1),
    "Floor" => |node, b| map(node, b, |x| x.floor()),
    "IsInf" => is_inf,
    "IsNaN" => |node, b| classify(node, b, |x| x.is_nan()),
    "Log" => |node, b| math(node, b, Libm::Log),
    "Log1p" => |node, b| map(node, b, log1p),
    "Neg" => |node, b| map(node, b, |x| -x),
    "Not" => |node, b| map(node, b, |x| !x),
    "Reciprocal" => |node, b| map(node, b, |x| x.recip()),
    "Round" => |node, b| map(node, b, |x| x.round_even()),
    "Sign" => |node, b| map(node, b, sign),
    "Sin" => |node, b| math(node, b, Libm::Sin),
    "Sinh" => |node, b| math(node, b, Libm::Sinh),
    "Sqrt" => |node, b| map(node, b, |x| x.sqrt()),
    "Tan" => |node, b| math(node, b, Libm::Tan),
    "Tanh" => |node, b| math(node, b, Libm::Tanh),
};

/// Applies a formula to each element of the node's first input.
pub fn map(
    node: &Node,
    b: &mut Builder,
    formula: impl for<'a> FnOnce(Term<'a>) -> Term<'a>,
) -> Result<Value> {
    Ok(b.map(node.numeric(0)?, formula)?)
}

fn math(node: &Node, b: &mut Builder, function: Libm) -> Result<Value> {
    map(node, b, |x| x.unary(Unary::Math(function)))
}

/// Applies a formula for floats. An integer goes through it as an `f64`, and is then truncated.
pub fn on_reals<'a>(x: Term<'a>, formula: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
    if x.dtype().is_float() { formula(x) } else { formula(x.cast(olc_ir::DType::F64)).cast(x.dtype()) }
}

/// `log(1 + x)`, accurate near zero: the quotient undoes the rounding of the sum.
pub fn log1p(x: Term) -> Term {
    let sum = x + 1.0;
    let exact = sum.eq(1.0) | x.eq(f64::INFINITY);
    exact.select(x, sum.log() * (x / (sum - 1.0)))
}

/// `exp(x) - 1`. Near zero, where that cancels, it is `tanh(x / 2) * (exp(x) + 1)`.
pub fn expm1(x: Term) -> Term {
    x.abs().lt(0.5).select((x * 0.5).tanh() * (x.exp() + 1.0), x.exp() - 1.0)
}

/// Zero and NaN stay as they are.
fn sign(x: Term) -> Term {
    x.gt(0).select(x.like(1), x.lt(0).select(x.like(-1), x))
}

/// Applies a test to the number that each element stands for, which may be a float of 8 bits or fewer.
fn classify(node: &Node, b: &mut Builder, test: impl for<'a> FnOnce(Term<'a>) -> Term<'a>) -> Result<Value> {
    let elem = node.elem(0)?;
    let is_small_float = Minifloat::of(elem).is_some() || elem == ElemType::F8E8M0;
    let x = if is_small_float { node.input(0)? } else { node.numeric(0)? };
    Ok(b.map(x, |x| test(decode(x, elem)))?)
}

fn is_inf(node: &Node, b: &mut Builder) -> Result<Value> {
    let positive = node.flag_or("detect_positive", true)?;
    let negative = node.flag_or("detect_negative", true)?;
    classify(node, b, |x| {
        (x.eq(f64::INFINITY) & i32::from(positive)) | (x.eq(f64::NEG_INFINITY) & i32::from(negative))
    })
}
