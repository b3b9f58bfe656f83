//! Elementwise operators of two or more tensors, which are broadcast together.

use olc_ir::DType;
use olc_ir::graph::{Binary, Builder, Term, Value};

use crate::ops::Operator;
use crate::{ElemType, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Add" => |node, b| binary(node, b, Binary::Add),
    "And" => |node, b| binary(node, b, Binary::And),
    "BitShift" => bit_shift,
    "BitwiseAnd" => |node, b| binary(node, b, Binary::And),
    "BitwiseOr" => |node, b| binary(node, b, Binary::Or),
    "BitwiseXor" => |node, b| binary(node, b, Binary::Xor),
    "Div" => |node, b| binary(node, b, Binary::Div),
    "Equal" => equal,
    "Greater" => |node, b| zip(node, b, |[x, y]| x.gt(y)),
    "GreaterOrEqual" => |node, b| zip(node, b, |[x, y]| x.ge(y)),
    "Less" => |node, b| binary(node, b, Binary::Lt),
    "LessOrEqual" => |node, b| binary(node, b, Binary::Le),
    "Max" => |node, b| variadic(node, b, Binary::Max),
    "Mean" => mean,
    "Min" => |node, b| variadic(node, b, Binary::Min),
    "Mod" => modulo,
    "Mul" => |node, b| binary(node, b, Binary::Mul),
    "Or" => |node, b| binary(node, b, Binary::Or),
    "Pow" => pow,
    "Sub" => |node, b| binary(node, b, Binary::Sub),
    "Sum" => |node, b| variadic(node, b, Binary::Add),
    "Where" => select,
    "Xor" => |node, b| binary(node, b, Binary::Xor),
};

fn zip(
    node: &Node,
    b: &mut Builder,
    formula: impl for<'a> FnOnce([Term<'a>; 2]) -> Term<'a>,
) -> Result<Value> {
    Ok(b.zip([node.numeric(0)?, node.numeric(1)?], formula)?)
}

fn binary(node: &Node, b: &mut Builder, op: Binary) -> Result<Value> {
    zip(node, b, |[x, y]| x.binary(op, y))
}

fn equal(node: &Node, b: &mut Builder) -> Result<Value> {
    if [node.elem(0)?, node.elem(1)?] == [ElemType::String; 2] {
        return Ok(b.zip([node.input(0)?, node.input(1)?], |[x, y]| x.compare_text(y).eq(0))?);
    }
    binary(node, b, Binary::Eq)
}

fn variadic(node: &Node, b: &mut Builder, op: Binary) -> Result<Value> {
    (1..node.items().len()).try_fold(node.numeric(0)?, |total, position| {
        Ok(b.zip([total, node.numeric(position)?], |[x, y]| x.binary(op, y))?)
    })
}

fn mean(node: &Node, b: &mut Builder) -> Result<Value> {
    let sum = variadic(node, b, Binary::Add)?;
    Ok(b.map(sum, |sum| sum / node.items().len() as i64)?)
}

fn bit_shift(node: &Node, b: &mut Builder) -> Result<Value> {
    node.string("direction")?;
    binary(node, b, node.choice("direction", &[("LEFT", Binary::Shl), ("RIGHT", Binary::Shr)])?)
}

/// The remainder that has the divisor's sign.
pub fn floored_remainder<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let rest = x % y;
    if x.dtype().is_unsigned() {
        return rest;
    }
    let moved = (rest.ne(0) & (rest.lt(0) ^ y.lt(0))).select(rest + y, rest);
    if x.dtype().is_float() { rest.eq(0).select(y.lt(0).select(x.like(-0.0), 0.0), moved) } else { moved }
}

fn modulo(node: &Node, b: &mut Builder) -> Result<Value> {
    let truncated = node.flag_or("fmod", false)?;
    zip(node, b, |[x, y]| if truncated { x % y } else { floored_remainder(x, y) })
}

fn select(node: &Node, b: &mut Builder) -> Result<Typed> {
    let then = node.typed(1)?;
    let otherwise = node.typed(2)?;
    ensure!(then.elem == otherwise.elem, "mixes elements of types {} and {}", then.elem, otherwise.elem);
    Ok(then.with(b.zip([node.input(0)?, then.value, otherwise.value], |[cond, x, y]| cond.select(x, y))?))
}

/// `x` to a power of at least 1, by squaring.
fn multiply_out(x: Term, power: u32) -> Term {
    match power {
        1 => x,
        _ if power.is_multiple_of(2) => multiply_out(x * x, power / 2),
        _ => multiply_out(x, power - 1) * x,
    }
}

/// The powers that need no call of `pow`, and so vectorise. Each has its result for every `x`.
fn fixed_power(x: Term, power: f64) -> Option<Term> {
    let whole = (power.fract() == 0.0 && (1.0..=8.0).contains(&power)).then(|| multiply_out(x, power as u32));
    let root = || x.eq(f64::NEG_INFINITY).select(x.like(f64::INFINITY), x.sqrt().abs());
    whole.or_else(|| match power {
        _ if !x.dtype().is_float() => None,
        0.5 => Some(root()),
        -0.5 => Some(root().recip()),
        -1.0 => Some(x.recip()),
        _ => None,
    })
}

fn power<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let base = x.dtype();
    let exponent = y.dtype();
    // An f32 would round a large odd exponent to an even one, and lose the result's sign.
    let wide =
        if base.is_float() && exponent.is_float() { base.max(exponent).max(DType::F32) } else { DType::F64 };
    let real = x.cast(wide).pow(y.cast(wide)).cast(base);
    if base.is_float() || exponent.is_float() {
        return real;
    }
    // An f64 cannot hold every i64. An exponent of over six bits overflows, unless the base is -1, 0 or 1.
    let step = |(product, square): (Term<'a>, Term<'a>), bit: i32| {
        ((y & (1 << bit)).ne(0).select(product * square, product), square * square)
    };
    (y.ge(0) & y.lt(64)).select((0..6).fold((x.like(1), x), step).0, real)
}

fn pow(node: &Node, b: &mut Builder) -> Result<Value> {
    let exponent = node.numeric(1)?;
    let fixed = (b.count(exponent) == 1).then(|| b.as_constant(exponent)?.floats().next()).flatten();
    zip(node, b, |[x, y]| fixed.and_then(|fixed| fixed_power(x, fixed)).unwrap_or_else(|| power(x, y)))
}
