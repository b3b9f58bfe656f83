//! Builds arithmetic on `F32` scalars or vectors, with constants written as numbers.

use olc_ir::Machine;
use olc_ir::kernel::Binary::{Max, Min, Sub};
use olc_ir::kernel::{Binary, Builder, Cond, Elem, Type, Value};

/// Added to a small number, this rounds it to a whole one, which the sum's low bits then hold.
const ROUNDER: f32 = (3 << 22) as f32;

/// A value, or a number that becomes a constant.
pub trait IntoValue {
    fn value(self, m: &mut Math) -> Value;
}

impl IntoValue for Value {
    fn value(self, _: &mut Math) -> Value {
        self
    }
}

impl IntoValue for f32 {
    fn value(self, m: &mut Math) -> Value {
        m.b.float(m.ty, self.into())
    }
}

/// A whole number in two forms.
#[derive(Clone, Copy)]
pub struct Whole {
    pub float: Value,
    /// A float whose low bits hold the number plus a bias.
    pub biased: Value,
}

/// Builds arithmetic on one float type.
pub struct Math<'a> {
    pub b: &'a mut Builder,
    pub ty: Type,
    /// Whether `Fma` is sure to round once.
    pub fused: bool,
    /// Whether `Scale` is sure to be one instruction.
    pub scale: bool,
}

impl<'a> Math<'a> {
    pub fn new(b: &'a mut Builder, machine: &Machine, like: Value) -> Self {
        let ty = b.ty(like);
        assert_eq!(ty.elem, Elem::F32);
        // The function may have no wider values than these.
        let machine = machine.for_vectors(if ty.is_vector() { 32 * u16::from(ty.lanes) } else { 0 });
        Self { b, ty, fused: machine.fma, scale: machine.scale }
    }

    pub fn binary(&mut self, op: Binary, a: impl IntoValue, b: impl IntoValue) -> Value {
        let a = a.value(self);
        let b = b.value(self);
        self.b.binary(op, a, b)
    }

    pub fn fma(&mut self, a: Value, b: impl IntoValue, c: impl IntoValue) -> Value {
        let b = b.value(self);
        let c = c.value(self);
        self.b.fma(a, b, c)
    }

    pub fn compare(&mut self, cond: Cond, a: impl IntoValue, b: impl IntoValue) -> Value {
        let a = a.value(self);
        let b = b.value(self);
        self.b.compare(cond, a, b)
    }

    pub fn select(&mut self, cond: Value, a: impl IntoValue, b: impl IntoValue) -> Value {
        let a = a.value(self);
        let b = b.value(self);
        self.b.select(cond, a, b)
    }

    /// The float whose bits are the result of an integer operation on those of `x`.
    pub fn on_bits(&mut self, op: Binary, x: Value, operand: i64) -> Value {
        let bits = self.b.bitcast(x, Elem::I32);
        let bits = self.b.binary_imm(op, bits, operand);
        self.b.bitcast(bits, Elem::F32)
    }

    /// Keeps NaN.
    pub fn clamp(&mut self, x: Value, least: f32, greatest: f32) -> Value {
        let x = self.binary(Max, least, x);
        self.binary(Min, greatest, x)
    }

    pub fn polynomial(&mut self, x: Value, coefficients: &[f32]) -> Value {
        let (leading, rest) = coefficients.split_last().expect("a polynomial has a term");
        let leading = leading.value(self);
        rest.iter().rfold(leading, |sum, &coefficient| self.fma(x, sum, coefficient))
    }

    pub fn nearest_whole(&mut self, x: Value, factor: f32, bias: f32) -> Whole {
        let biased = self.fma(x, factor, ROUNDER + bias);
        Whole { float: self.binary(Sub, biased, ROUNDER + bias), biased }
    }

    /// `x - n * sum(parts)`.
    pub fn reduce(&mut self, x: Value, n: Whole, parts: &[f32]) -> Value {
        parts.iter().fold(x, |rest, part| self.fma(n.float, -part, rest))
    }
}
