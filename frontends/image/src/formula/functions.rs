//! The functions and the operators of formulas.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::RangeInclusive;

use olc_ir::graph::{Binary, Term, Unary};
use olc_ir::kernel::Libm;
use olc_ir::{DType, Expr};

use crate::arithmetic::{Amount, Bounds, Calculator};

/// The most atoms of a position that is kept as an index.
const MOST_ATOMS: usize = 24;
/// The greatest number in one. As each of its parts also fits an `i32`, it cannot wrap.
const MOST_POSITION: u64 = 1 << 20;

/// The value of a part of a formula.
#[derive(Clone)]
pub struct Number<'a> {
    pub amount: Amount<'a>,
    /// The same as a `Bool`, if it is the 0 or 1 of a condition.
    truth: Option<Term<'a>>,
    /// The same as an index, if it follows from the pixel's position and the sizes.
    pub position: Option<Expr>,
}

impl<'a> From<Amount<'a>> for Number<'a> {
    fn from(amount: Amount<'a>) -> Self {
        let whole = amount
            .as_constant()
            .filter(|number| number.fract() == 0.0 && number.abs() <= MOST_POSITION as f64);
        Self { amount, truth: None, position: whole.map(|number| Expr::from(number as i64)) }
    }
}

impl<'a> Number<'a> {
    pub fn at(amount: Amount<'a>, position: Option<Expr>) -> Self {
        let is_small = |position: &Expr| {
            let numbers = position.terms().iter().map(|term| term.coefficient).chain([position.offset()]);
            let is_linear = position.terms().iter().all(|term| term.atoms.len() == 1);
            is_linear
                && position.size() <= MOST_ATOMS
                && numbers.map(i64::unsigned_abs).all(|n| n <= MOST_POSITION)
        };
        Self { amount, truth: None, position: position.filter(|own| amount.is_exact() && is_small(own)) }
    }

    fn of_truth(truth: Term<'a>, calculator: Calculator<'a>) -> Self {
        Self {
            amount: calculator.within(truth, Some(Bounds::whole(0, 1))),
            truth: Some(truth),
            position: None,
        }
    }

    /// Whether it is not zero.
    fn truth(&self) -> Term<'a> {
        self.truth.unwrap_or_else(|| !self.amount.compare(Binary::Eq, self.amount.like(0.0)))
    }
}

/// An error is the words that follow "needs".
type Outcome<'a> = Result<Number<'a>, &'static str>;
pub type Apply = for<'a> fn(Calculator<'a>, &[Number<'a>]) -> Outcome<'a>;

pub struct Function {
    pub name: &'static str,
    /// As the manual shows them.
    pub arguments: &'static str,
    pub about: &'static str,
    pub(super) apply: Apply,
}

impl Function {
    pub(super) fn arity(&self) -> RangeInclusive<usize> {
        let count = self.arguments.split(',').count();
        if self.arguments.ends_with("...") { count - 1..=usize::MAX } else { count..=count }
    }
}

const fn row(name: &'static str, arguments: &'static str, about: &'static str, apply: Apply) -> Function {
    Function { name, arguments, about, apply }
}

/// An operation on two numbers that positions have too.
fn on_both<'a>(
    x: &[Number<'a>],
    amounts: fn(Amount<'a>, Amount<'a>) -> Amount<'a>,
    positions: fn(&Expr, &Expr) -> Option<Expr>,
) -> Outcome<'a> {
    let pair = |a: Number<'a>, b: &Number<'a>| {
        let amount = amounts(a.amount, b.amount);
        match amount.as_constant() {
            Some(_) => amount.into(),
            None => Number::at(
                amount,
                a.position.as_ref().zip(b.position.as_ref()).and_then(|(a, b)| positions(a, b)),
            ),
        }
    };
    Ok(x[1..].iter().fold(x[0].clone(), pair))
}

fn divisor(position: &Expr) -> Option<i64> {
    position.as_const().filter(|&divisor| divisor > 0)
}

fn least<'a>(x: &[Number<'a>]) -> Outcome<'a> {
    on_both(x, Amount::min, |a, b| Some(a.at_most(b)))
}

fn greatest<'a>(x: &[Number<'a>]) -> Outcome<'a> {
    on_both(x, Amount::max, |a, b| Some(a.at_least(b)))
}

fn math<'a>(x: &[Number<'a>], function: Libm) -> Outcome<'a> {
    Ok(x[0].amount.apply(Unary::Math(function)).into())
}

fn cast<'a>(x: &[Number<'a>], dtype: DType) -> Outcome<'a> {
    Ok(x[0].amount.cast(dtype).into())
}

fn select<'a>(_: Calculator<'a>, x: &[Number<'a>]) -> Outcome<'a> {
    Ok(x[1].amount.or_else(x[0].truth(), x[2].amount).into())
}

fn truncate<'a>(_: Calculator<'a>, x: &[Number<'a>]) -> Outcome<'a> {
    let a = x[0].amount;
    Ok((-(-a).floor()).or_else(a.compare(Binary::Lt, a.like(0.0)), a.floor()).into())
}

fn angle<'a>(calculator: Calculator<'a>, x: &[Number<'a>]) -> Outcome<'a> {
    let [rise, run] = [x[0].amount, x[1].amount];
    let zero = calculator.constant(0.0);
    let is_negative = |a: Amount<'a>| a.compare(Binary::Lt, zero);
    let is_zero = |a: Amount<'a>| a.compare(Binary::Eq, zero);
    let signed =
        |angle: f64| zero.like(-angle).inexact().or_else(is_negative(rise), zero.like(angle).inexact());
    let slope = (rise.inexact() / run).apply(Unary::Math(Libm::Atan));
    let upright = zero.or_else(is_zero(rise), signed(FRAC_PI_2));
    Ok(upright.or_else(is_zero(run), (slope + signed(PI)).or_else(is_negative(run), slope)).into())
}

fn compare<'a>(calculator: Calculator<'a>, op: Binary, a: &Number<'a>, b: &Number<'a>) -> Outcome<'a> {
    Ok(Number::of_truth(a.amount.compare(op, b.amount), calculator))
}

fn bitwise<'a>(calculator: Calculator<'a>, op: Binary, x: &[Number<'a>]) -> Outcome<'a> {
    if let Some((a, b)) = x[0].truth.zip(x[1].truth) {
        return Ok(Number::of_truth(a.binary(op, b), calculator));
    }
    x[0].amount.bitwise(op, x[1].amount).map(Number::from).ok_or("whole numbers, such as int32(a) gives,")
}

/// What a shift multiplies or divides by.
fn power_of_two<'a>(count: &Number<'a>) -> Outcome<'a> {
    let bits = count.amount.as_constant().filter(|bits| bits.fract() == 0.0 && (0.0..32.0).contains(bits));
    Ok(count.amount.like(bits.ok_or("a constant count from 0 to 31")?.exp2()).into())
}

fn product<'a>(x: &[Number<'a>]) -> Outcome<'a> {
    on_both(x, |a, b| a * b, |a, b| Some(a * b))
}

fn quotient<'a>(x: &[Number<'a>]) -> Outcome<'a> {
    on_both(x, Amount::div_floor, |a, b| Some(a.div_floor(divisor(b)?)))
}

pub const FUNCTIONS: &[Function] = &[
    row("abs", "a", "The size of `a`", |_, x| {
        Ok(Number::at(x[0].amount.abs(), x[0].position.as_ref().map(|a| a.at_least(-a))))
    }),
    row("min", "a, b, ...", "The least", |_, x| least(x)),
    row("max", "a, b, ...", "The greatest", |_, x| greatest(x)),
    row("clamp", "a, low, high", "`min(max(a, low), high)`", |_, x| {
        least(&[greatest(&x[..2])?, x[2].clone()])
    }),
    row("select", "condition, a, b", "`a` if the condition is not 0, and else `b`", select),
    row("lerp", "a, b, t", "`a + (b - a) * t`", |_, x| {
        Ok((x[0].amount + (x[1].amount - x[0].amount) * x[2].amount).into())
    }),
    row("floor", "a", "`a`, rounded down", |_, x| Ok(x[0].amount.floor().into())),
    row("ceil", "a", "`a`, rounded up", |_, x| Ok((-(-x[0].amount).floor()).into())),
    row("round", "a", "The nearest whole number. A half goes up.", |_, x| Ok(x[0].amount.round().into())),
    row("trunc", "a", "`a`, rounded towards 0", truncate),
    row("sqrt", "a", "The square root", |_, x| Ok(x[0].amount.apply(Unary::Sqrt).into())),
    row("hypot", "a, b", "`sqrt(a * a + b * b)`", |_, x| {
        Ok((x[0].amount * x[0].amount + x[1].amount * x[1].amount).apply(Unary::Sqrt).into())
    }),
    row("pow", "a, b", "`a ** b`", |_, x| Ok(x[0].amount.pow(x[1].amount).into())),
    row("exp", "a", "The exponential", |_, x| math(x, Libm::Exp)),
    row("log", "a", "The natural logarithm", |_, x| math(x, Libm::Log)),
    row("sin", "a", "The sine of radians", |_, x| math(x, Libm::Sin)),
    row("cos", "a", "The cosine", |_, x| math(x, Libm::Cos)),
    row("tan", "a", "The tangent", |_, x| math(x, Libm::Tan)),
    row("tanh", "a", "The hyperbolic tangent", |_, x| math(x, Libm::Tanh)),
    row("atan", "a", "The angle with that tangent", |_, x| math(x, Libm::Atan)),
    row("atan2", "b, a", "The angle of the point `(a, b)`, from `-pi` to `pi`", angle),
    row("xor", "a, b", "The bits in which two whole numbers differ", |c, x| bitwise(c, Binary::Xor, x)),
    row("uint8", "a", "`a`, rounded and saturated to that type", |_, x| cast(x, DType::U8)),
    row("uint16", "a", "The same", |_, x| cast(x, DType::U16)),
    row("int16", "a", "The same", |_, x| cast(x, DType::I16)),
    row("int32", "a", "The same", |_, x| cast(x, DType::I32)),
    row("float32", "a", "`a` as that type of float", |_, x| cast(x, DType::F32)),
    row("float64", "a", "The same. What is made of it is worked out in that type.", |_, x| {
        cast(x, DType::F64)
    }),
];

/// The operator with a sign that the parser knows.
pub fn operator(sign: &str) -> Apply {
    match sign {
        "+" => |_, x| on_both(x, |a, b| a + b, |a, b| Some(a + b)),
        "-" => |_, x| on_both(x, |a, b| a - b, |a, b| Some(a - b)),
        "*" => |_, x| product(x),
        "/" => |_, x| Ok((x[0].amount / x[1].amount).into()),
        "//" => |_, x| quotient(x),
        "%" => |_, x| on_both(x, Amount::modulo, |a, b| Some(a.modulo(divisor(b)?))),
        "**" => |_, x| Ok(x[0].amount.pow(x[1].amount).into()),
        "negative" => |_, x| Ok(Number::at(-x[0].amount, x[0].position.as_ref().map(|a| -a))),
        "<<" => |_, x| product(&[x[0].clone(), power_of_two(&x[1])?]),
        ">>" => |_, x| quotient(&[x[0].clone(), power_of_two(&x[1])?]),
        "&" => |c, x| bitwise(c, Binary::And, x),
        "|" => |c, x| bitwise(c, Binary::Or, x),
        "<" => |c, x| compare(c, Binary::Lt, &x[0], &x[1]),
        "<=" => |c, x| compare(c, Binary::Le, &x[0], &x[1]),
        ">" => |c, x| compare(c, Binary::Lt, &x[1], &x[0]),
        ">=" => |c, x| compare(c, Binary::Le, &x[1], &x[0]),
        "==" => |c, x| compare(c, Binary::Eq, &x[0], &x[1]),
        "!=" => |c, x| Ok(Number::of_truth(!x[0].amount.compare(Binary::Eq, x[1].amount), c)),
        "&&" => |c, x| Ok(Number::of_truth(x[0].truth() & x[1].truth(), c)),
        "||" => |c, x| Ok(Number::of_truth(x[0].truth() | x[1].truth(), c)),
        "!" => |c, x| Ok(Number::of_truth(!x[0].truth(), c)),
        "?" => select,
        _ => unreachable!("the parser has no operator {sign}"),
    }
}
