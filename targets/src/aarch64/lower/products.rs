//! Lowers dot products, products of matrices, and the multiplications that take one lane of a register as a factor.

use cranelift_entity::{EntitySet, SecondaryMap};
use olc_ir::kernel::{Binary, Dot, Function, Op, Stmt, Value};
use rustc_hash::FxHashSet;

use super::{Lowering, Unit};
use crate::aarch64::forms::{Form, Size, neon, sve};
use crate::backend::Usage;
use crate::error::{Error, Result};
use crate::regalloc::VReg;

/// A 1 in each 16-bit half of a lane.
const ONES: i64 = 0x0001_0001;

/// An operation as one instruction, in which `factor` is a lane.
struct ByLane {
    form: Form,
    sum: Option<Value>,
    vector: Value,
    factor: Value,
}

impl ByLane {
    fn of(op: &Op, unit: Unit, is_factor: impl Fn(Value) -> bool) -> Option<Self> {
        // The first form is for a lane of `b`, and the second for one of `a`.
        let (forms, sum, a, b) = match *op {
            Op::Fma(a, b, sum) => ([neon::FMLA_LANE; 2], Some(sum), a, b),
            Op::Binary(Binary::Mul, a, b) => ([neon::FMUL_LANE; 2], None, a, b),
            Op::Dot(Dot::I8_I8, sum, a, b) if unit.has_dot_product => ([neon::SDOT_LANE; 2], Some(sum), a, b),
            Op::Dot(Dot::U8_I8, sum, a, b) => ([neon::USDOT_LANE, neon::SUDOT_LANE], Some(sum), a, b),
            Op::Dot(Dot::BF16_BF16, sum, a, b) => ([neon::BFDOT_LANE; 2], Some(sum), a, b),
            _ => return None,
        };
        let choices = [
            Self { form: forms[0], sum, vector: a, factor: b },
            Self { form: forms[1], sum, vector: b, factor: a },
        ];
        choices.into_iter().find(|choice| is_factor(choice.factor))
    }
}

/// The vectors with equal lanes that are only ever multiplied by, and so need not be made.
pub struct Factors(FxHashSet<Value>);

impl Factors {
    pub fn of(function: &Function, usage: &Usage, unit: Unit) -> Self {
        let mut splats = EntitySet::new();
        let mut uses = SecondaryMap::<Value, u32>::new();
        function.body.walk(&mut |stmt| {
            let &Stmt::Let(value, ref op) = stmt else { return };
            let ty = function.types[value];
            let is_splat = match op {
                Op::LoadSplat(_) => true,
                Op::Splat(_) => ty.elem.is_float(),
                Op::Shuffle(.., picks) => picks.iter().all(|&pick| pick == picks[0]),
                _ => false,
            };
            if is_splat && !unit.is_sve {
                splats.insert(value);
            }
            let multiplies_integers = matches!(op, Op::Binary(..)) && !ty.elem.is_float();
            if let Some(product) = ByLane::of(op, unit, |operand| splats.contains(operand)) {
                uses[product.factor] += u32::from(!multiplies_integers);
            }
        });
        Self(splats.iter().filter(|&value| uses[value] == usage.count(value)).collect())
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0.contains(&value)
    }
}

impl Lowering<'_> {
    pub(super) fn product_by_lane(&mut self, op: &Op) -> Option<VReg> {
        let ByLane { form, sum, vector, factor } =
            ByLane::of(op, self.unit, |operand| self.factors.contains(operand))?;
        let (source, lane) = match *self.values[factor].op? {
            Op::Shuffle(a, b, ref picks) => {
                let lanes = picks.len() as u8;
                (if picks[0] < lanes { a } else { b }, picks[0] % lanes)
            }
            Op::Splat(scalar) => (scalar, 0),
            _ => (factor, 0),
        };
        let inputs: Vec<VReg> =
            sum.into_iter().chain([vector, source]).map(|operand| self.reg(operand)).collect();
        Some(self.compute_with(form, self.size_of(vector), &inputs, lane))
    }

    pub(super) fn dot(&mut self, kind: Dot, sum: Value, a: Value, b: Value) -> Result<VReg> {
        let form = match kind {
            Dot::I8_I8 if self.unit.has_dot_product => self.pick(neon::SDOT, sve::SDOT),
            Dot::U8_I8 => self.pick(neon::USDOT, sve::USDOT),
            Dot::BF16_BF16 => self.pick(neon::BFDOT, sve::BFDOT),
            Dot::I16_I16 if self.unit.is_sve => return Ok(self.dot_of_halves(sum, a, b)),
            Dot::I16_I16 if self.values.known(b) == Some(ONES) => {
                let inputs = [sum, a].map(|operand| self.reg(operand));
                return Ok(self.compute(neon::SADALP, Size::H, &inputs));
            }
            Dot::I16_I16 => {
                let products = self.widening_products(a, b, Size::H);
                return Ok(self.add_pairs(sum, products, Size::S));
            }
            Dot::I8_I8_INTO_I16 => {
                let products = self.widening_products(a, b, Size::B);
                return Ok(self.add_pairs(sum, products, Size::H));
            }
            Dot::I8_I8 => {
                let products = self.widening_products(a, b, Size::B);
                let pairs = products.map(|products| self.compute(neon::SADDLP, Size::H, &[products]));
                return Ok(self.add_pairs(sum, pairs, Size::S));
            }
            _ => return Err(Error::not_legal(kind)),
        };
        Ok(self.apply(form, [sum, a, b]))
    }

    /// Those of the first half of the lanes of `size`, and of the second.
    fn widening_products(&mut self, a: Value, b: Value, size: Size) -> [VReg; 2] {
        let inputs = [a, b].map(|operand| self.reg(operand));
        [neon::SMULL, neon::SMULL2].map(|form| self.compute(form, size, &inputs))
    }

    /// Adds to each lane of `sum` two neighbours among those of `terms`.
    fn add_pairs(&mut self, sum: Value, terms: [VReg; 2], size: Size) -> VReg {
        let pairs = self.compute(neon::ADDP, size, &terms);
        if self.values.known(sum) == Some(0) {
            return pairs;
        }
        let total = self.reg(sum);
        self.compute(neon::ADD, size, &[total, pairs])
    }

    fn dot_of_halves(&mut self, sum: Value, a: Value, b: Value) -> VReg {
        let total = self.reg(sum);
        let [x, y] = [a, b].map(|operand| self.apply(sve::SXTH, [operand]));
        let total = self.compute(sve::MLA, Size::S, &[total, x, y]);
        let [x, y] = [a, b].map(|operand| self.reg(operand));
        let [x, y] = [x, y].map(|pair| self.shift_by(Binary::Shr, pair, Size::H.bits().into(), Size::S));
        self.compute(sve::MLA, Size::S, &[total, x, y])
    }

    pub(super) fn matrix(&mut self, kind: Dot, sum: Value, a: Value, b: Value) -> Result<VReg> {
        let form = match kind {
            Dot::I8_I8 => self.pick(neon::SMMLA, sve::SMMLA),
            Dot::U8_I8 => self.pick(neon::USMMLA, sve::USMMLA),
            Dot::BF16_BF16 => self.pick(neon::BFMMLA, sve::BFMMLA),
            _ => return Err(Error::not_legal(kind)),
        };
        Ok(self.apply(form, [sum, a, b]))
    }
}
