//! Emits expressions that differ between the lanes of a vector.

use olc_ir::kernel::{Binary, Cond, Elem, Op, Type, Value};
use olc_ir::{Atom, DType, Expr, Func};

use super::tile::Tile;
use crate::generate::index::Code;

/// What a number is clamped to, so that it fits a lane and still outweighs any distance between lanes.
const LIMIT: i64 = 1 << 30;

impl Tile<'_, '_> {
    fn is_vector(&self, atom: &Atom) -> bool {
        *atom == Atom::Axis(Code::lane())
            || self.cx.code.leaf(atom).is_some_and(|value| self.cx.code.b.ty(value).is_vector())
    }

    /// Whether a placed expression differs between lanes.
    pub fn differs_by_lane(&self, placed: &Expr) -> bool {
        placed.any(&mut |atom| self.is_vector(atom))
    }

    /// A placed expression's value in lane 0 and its step from lane to lane, if it has one.
    pub fn as_linear(&self, placed: &Expr) -> Option<(Expr, Expr)> {
        let first = placed.at(Code::lane(), &Expr::ZERO);
        let step = placed.stride(Code::lane())?;
        (!self.differs_by_lane(&first) && !self.differs_by_lane(&step)).then_some((first, step))
    }

    pub fn in_lane(&mut self, placed: &Expr, lane: u8) -> Expr {
        let code = &mut self.cx.code;
        placed.substitute(&mut |atom| match code.leaf(atom).filter(|&value| code.b.ty(value).is_vector()) {
            Some(vector) => {
                let element = code.b.extract(vector, lane);
                let wide = code.b.convert(element, Elem::I64);
                Some(code.symbol(wide, true))
            }
            None => (*atom == Atom::Axis(Code::lane())).then(|| i64::from(lane).into()),
        })
    }

    fn spread(&mut self, uniform: &Expr) -> Value {
        let code = &mut self.cx.code;
        let value = code.value(uniform);
        let value = code.b.convert(value, Elem::I32);
        code.b.splat(value, self.lanes)
    }

    /// A placed expression in each `I32` lane, wrapped to fit.
    pub fn lanes_of(&mut self, placed: &Expr) -> Value {
        let ty = Type::I32.with_lanes(self.lanes);
        let mut uniform = Expr::from(placed.offset());
        let mut sum = self.cx.code.b.int(ty, 0);
        for term in placed.terms() {
            let whole = Expr::from(term.clone());
            let vector = term
                .atoms
                .iter()
                .position(|atom| self.is_vector(atom))
                .filter(|&n| !self.differs_by_lane(&term.without(n)));
            let mut numbers =
                (0..self.lanes).map(|lane| whole.at(Code::lane(), &i64::from(lane).into()).as_const());
            let part = if !self.differs_by_lane(&whole) {
                uniform = uniform + whole;
                continue;
            } else if let Some(numbers) = numbers.by_ref().collect::<Option<Vec<i64>>>() {
                self.cx.code.b.lanes(ty, numbers.into_iter().map(|number| u64::from(number as u32)))
            } else if let Some(n) = vector {
                let known = self.cx.code.leaf(&term.atoms[n]);
                let vector = known.unwrap_or_else(|| self.lanes_of(&Code::lane().into()));
                let factor = self.spread(&term.without(n));
                self.cx.code.b.mul(vector, factor)
            } else {
                self.by_lanes(ty, |this, lane| {
                    let one = this.in_lane(&whole, lane);
                    let value = this.cx.code.value(&one);
                    this.cx.code.b.convert(value, Elem::I32)
                })
            };
            sum = self.cx.code.b.add(sum, part);
        }
        let uniform = self.spread(&uniform);
        self.cx.code.b.add(uniform, sum)
    }

    /// The most that a placed expression changes from lane to lane, if it is made of sums, minima and maxima.
    pub fn greatest_step(&self, placed: &Expr) -> Option<i64> {
        let varying = placed.terms().iter().filter(|&term| self.differs_by_lane(&term.clone().into()));
        varying.into_iter().try_fold(0_i64, |sum, term| {
            let step = match &term.atoms[..] {
                [Atom::Axis(_)] => 1,
                [Atom::Call(Func::Min | Func::Max, args)] => {
                    self.greatest_step(&args.0)?.max(self.greatest_step(&args.1)?)
                }
                _ => return None,
            };
            sum.checked_add(step.checked_mul(term.coefficient.checked_abs()?)?)
        })
    }

    /// How far an expression that has a small [step](Self::greatest_step) is in each lane from what it is in the
    /// first. That fits the lanes, even where the expression does not.
    pub fn distances_from_first(&mut self, placed: &Expr) -> Value {
        let ty = Type::I32.with_lanes(self.lanes);
        let mut sum = self.cx.code.b.int(ty, 0);
        for term in placed.terms() {
            let whole = Expr::from(term.clone());
            let part = match &term.atoms[..] {
                _ if !self.differs_by_lane(&whole) => continue,
                [Atom::Call(func, args)] => {
                    let distances = self.distances_of_extreme(*func, args);
                    self.cx.code.b.binary_imm(Binary::Mul, distances, term.coefficient)
                }
                _ => self.lanes_of(&whole),
            };
            sum = self.cx.code.b.add(sum, part);
        }
        sum
    }

    fn distances_of_extreme(&mut self, func: Func, (a, b): &(Expr, Expr)) -> Value {
        let op = if func == Func::Min { Binary::Min } else { Binary::Max };
        let gap = self.spread(&(a - b).at(Code::lane(), &Expr::ZERO).at_most(LIMIT).at_least(-LIMIT));
        let [a, b] = [a, b].map(|side| self.distances_from_first(side));
        let builder = &mut self.cx.code.b;
        let zero = builder.int(builder.ty(gap), 0);
        let raised = builder.add(a, gap);
        let in_each = builder.binary(op, raised, b);
        let in_first = builder.binary(op, gap, zero);
        builder.sub(in_each, in_first)
    }

    /// The mask of the lanes in which a placed expression is at least zero.
    pub fn lanes_where(&mut self, placed: &Expr) -> Value {
        let numbers: Option<Vec<i64>> =
            (0..self.lanes).map(|lane| placed.at(Code::lane(), &i64::from(lane).into()).as_const()).collect();
        if let Some(numbers) = numbers {
            return self.cx.code.b.lanes(
                Type::BOOL.with_lanes(self.lanes),
                numbers.into_iter().map(|number| u64::from(number >= 0)),
            );
        }
        let values = match self
            .as_linear(placed)
            .filter(|(_, step)| step.as_const().is_some_and(|step| step.abs() < LIMIT / 64))
        {
            _ if self.has_narrow_lanes() => {
                self.collect_lanes(None, placed, self.ty(DType::I8, true), |this, one| this.sign_of(&one))
            }
            Some((first, step)) => {
                self.lanes_of(&(first.at_most(LIMIT).at_least(-LIMIT) + step * Code::lane()))
            }
            None => self.by_lanes(Type::I32.with_lanes(self.lanes), |this, lane| {
                let one = this.in_lane(placed, lane);
                this.sign_of(&one)
            }),
        };
        let b = &mut self.cx.code.b;
        let below = b.int(b.ty(values), -1);
        b.compare(Cond::Lt, below, values)
    }

    /// An `I32` that is -1 if an expression is negative, and else 0.
    fn sign_of(&mut self, uniform: &Expr) -> Value {
        let value = self.cx.code.value(&uniform.at_most(0).at_least(-1));
        self.cx.code.b.convert(value, Elem::I32)
    }

    pub fn by_lanes(&mut self, ty: Type, mut element: impl FnMut(&mut Self, u8) -> Value) -> Value {
        (0..ty.lanes).fold(self.cx.code.b.shared(Op::Const(0), ty), |vector, lane| {
            let element = element(self, lane);
            self.cx.code.b.op(Op::Insert(vector, element, lane), ty)
        })
    }

    pub fn is_on(&mut self, mask: Option<Value>, lane: u8) -> Value {
        let b = &mut self.cx.code.b;
        let Some(mask) = mask else { return b.int(Type::BOOL, 1) };
        let bits = b.shared(Op::MaskBits(mask), Type::I32);
        let bit = b.binary_imm(Binary::And, bits, 1 << lane);
        b.compare_imm(Cond::Ne, bit, 0)
    }
}
