//! What the printer and the parser of a [`Dag`] must agree on: the names of operations, and what a text leaves out.

use cranelift_entity::SecondaryMap;

use super::op::scalars_in;
use super::{
    AxisRoles, AxisSet, Binary, ByteTerm, Bytes, Dag, DotForm, Failure, FoldKind, Op, Place, Scalar, Unary,
};
use crate::kernel::Libm;
use crate::text::{Keyword, Numbered, Parser, Printer, Result, Syntax, keywords, numbered, records};
use crate::{Axis, DType, Expr};

/// A place that a text can name, as in `t3[i0, i1]`.
pub(crate) trait NamedPlace: Place + Numbered {
    /// The index with these positions, if it can have so many.
    fn index_at(positions: Vec<Expr>) -> Option<Self::Index>;
}

numbered!(Failure, "failure", "a failure");

records! {
    AxisRoles { fields, contiguous }
}

keywords!(Binary, "an operation":
    Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", Min "min", Max "max", Pow "pow",
    And "and", Or "or", Xor "xor", Shl "shl", Shr "shr", Eq "eq", Lt "lt", Le "le",
    AddSat "add_sat", SubSat "sub_sat", Average "average", MulHigh "mul_high", MulHighRound "mul_high_round",
);

impl Keyword for Unary {
    fn keyword(self) -> &'static str {
        match self {
            Self::Neg => "neg",
            Self::Abs => "abs",
            Self::Not => "not",
            Self::Sqrt => "sqrt",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Trunc => "trunc",
            Self::RoundEven => "round_even",
            Self::ExpOfNonpositive => "exp_of_nonpositive",
            Self::Sigmoid => "sigmoid",
            Self::Gelu => "gelu",
            Self::Math(function) => function.keyword(),
        }
    }

    fn from_keyword(word: &str) -> Option<Self> {
        use Unary::*;
        let own = [Neg, Abs, Not, Sqrt, Floor, Ceil, Trunc, RoundEven, ExpOfNonpositive, Sigmoid, Gelu];
        let math = Libm::from_keyword(word).filter(|function| function.arity() == 1).map(Math);
        own.into_iter().find(|op| op.keyword() == word).or(math)
    }
}

impl FoldKind {
    fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Max => "max",
            Self::Min => "min",
            Self::FastMax => "fast_max",
            Self::Arg { max: true, last: false } => "argmax",
            Self::Arg { max: false, last: false } => "argmin",
            Self::Arg { max: true, last: true } => "last_argmax",
            Self::Arg { max: false, last: true } => "last_argmin",
            Self::Dot(DotForm::Scalars) => "dot",
            Self::Dot(DotForm::Widened { term: 0 }) => "dot_widening_first",
            Self::Dot(DotForm::Widened { .. }) => "dot_widening_second",
            Self::Dot(DotForm::Bytes(_)) => "dot_bytes",
            Self::Dot(DotForm::BFloatPairs) => "dot_bf16_pairs",
            Self::Dot(DotForm::IntegerPairs) => "dot_i16_pairs",
            Self::Attention { zero_if_nan: false } => "attention",
            Self::Attention { zero_if_nan: true } => "attention_or_zero",
            Self::Iterate => "iterate",
        }
    }

    pub(super) fn term_count(self) -> usize {
        if matches!(self, Self::Dot(_) | Self::Attention { .. } | Self::Iterate) { 2 } else { 1 }
    }
}

/// A contraction of bytes gives the sign and the greatest magnitude of each term: `dot_bytes<unsigned 255, signed 64>`.
impl Syntax for FoldKind {
    fn print(&self, _: &Printer) -> String {
        let Self::Dot(DotForm::Bytes(bytes)) = self else { return self.name().into() };
        let [first, second] = bytes.0.map(|term| format!("{} {}", sign(term.is_signed), term.greatest));
        format!("{}<{first}, {second}>", self.name())
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        if parser.eat("dot_bytes") {
            return Ok(Self::Dot(DotForm::Bytes(parser.enclosed("<>", parse_bytes)?)));
        }
        let simple = [Self::Sum, Self::Product, Self::Max, Self::Min, Self::FastMax, Self::Iterate];
        let with_flag = |flag: bool| {
            [
                Self::Arg { max: flag, last: false },
                Self::Arg { max: flag, last: true },
                Self::Attention { zero_if_nan: flag },
            ]
        };
        let forms = [
            DotForm::Scalars,
            DotForm::Widened { term: 0 },
            DotForm::Widened { term: 1 },
            DotForm::BFloatPairs,
            DotForm::IntegerPairs,
        ];
        let mut all =
            simple.into_iter().chain(forms.map(Self::Dot)).chain(with_flag(false)).chain(with_flag(true));
        parser.word("a fold, such as `sum`", |word| all.find(|kind| kind.name() == word))
    }
}

fn sign(is_signed: bool) -> &'static str {
    if is_signed { "signed" } else { "unsigned" }
}

fn parse_byte_term(parser: &mut Parser) -> Result<ByteTerm> {
    let is_signed = !parser.sees(sign(false));
    Ok(ByteTerm { is_signed, greatest: parser.read_after(sign(is_signed))? })
}

fn parse_bytes(parser: &mut Parser) -> Result<Bytes> {
    let first = parse_byte_term(parser)?;
    parser.expect(",")?;
    Ok(Bytes([first, parse_byte_term(parser)?]))
}

impl Syntax for AxisSet {
    fn print(&self, printer: &Printer) -> String {
        self.iter().collect::<Vec<_>>().print(printer)
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        parser.read::<Vec<Axis>>().map(Self::of)
    }

    fn print_field(&self, name: &str, printer: &Printer) -> Option<String> {
        self.iter().collect::<Vec<_>>().print_field(name, printer)
    }

    fn absent() -> Option<Self> {
        Some(Self::default())
    }
}

/// The type in whose bits a constant is written. 16-bit floats are carried as `f32`.
pub(super) fn literal_format(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

impl<P: Place> Dag<P> {
    /// The type that the operands of `op` imply, if they do. A scalar of another type is written with it.
    pub(super) fn implied_type(&self, op: &Op<P>) -> Option<DType> {
        Some(match op {
            Op::Const(_) | Op::Read(..) | Op::Cast(_) | Op::Bitcast(_) | Op::Word(_) | Op::State(_) => {
                return None;
            }
            Op::Binary(op, ..) if op.compares() => DType::Bool,
            Op::Unary(_, a) | Op::Binary(_, a, _) | Op::Select(_, a, _) | Op::When { then: a, .. } => {
                self.dtype(*a)
            }
            Op::Index(_) | Op::Checked { .. } | Op::TextLength(_) => DType::I64,
            Op::CompareText(..) => DType::I32,
            Op::TextHash(_) => DType::U64,
            Op::TextByte(_) => DType::U8,
            Op::Fold(fold) => match fold.kind {
                FoldKind::Arg { .. } => DType::I64,
                FoldKind::Dot(DotForm::Bytes(_)) => DType::I32,
                FoldKind::Dot(DotForm::BFloatPairs) => DType::F32,
                _ => self.dtype(fold.terms[0]),
            },
        })
    }

    /// The scalars that the stores need, in the order in which a [`Copier`](super::Copier) numbers them. That is how
    /// nearly every DAG is numbered, so a text need not say it.
    pub(super) fn order_of_use(&self) -> Vec<Scalar> {
        enum Visit {
            Enter(Scalar),
            Leave(Scalar),
        }
        let mut order = Vec::new();
        let mut entered = SecondaryMap::<Scalar, bool>::new();
        let roots = self.stores.iter().flat_map(super::Store::operands);
        let mut pending: Vec<Visit> = roots.rev().map(Visit::Enter).collect();
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Leave(scalar) => order.push(scalar),
                Visit::Enter(scalar) if entered[scalar] => {}
                Visit::Enter(scalar) => {
                    entered[scalar] = true;
                    pending.push(Visit::Leave(scalar));
                    let op = self.op(scalar);
                    pending.extend(
                        scalars_in(op.exprs()).into_iter().chain(op.operands()).rev().map(Visit::Enter),
                    );
                }
            }
        }
        order
    }
}
