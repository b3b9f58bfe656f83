//! Evaluates a [`Compute`], a row of points at a time, which is quick enough to transform weights with.
//!
//! Sums are kept in f64, so that the result is at least as accurate as any order of f32 additions.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use super::Memory;
use super::product::{self, Operand};
use super::rearrange::rearranged;
use crate::graph::arithmetic::carried;
use crate::graph::{AxisSet, Binary, Compute, Dependence, Failure, Fold, FoldKind, Scalar, ScalarOp, Value};
use crate::{Atom, Axis, DType, Expr, Number, Tensor};

const ROW: i64 = 512;

/// A number for each point of the row, or just one if they are all the same.
type Row = Rc<[Number]>;

/// An integer for each point of the row.
#[derive(Clone)]
enum Positions {
    /// The first, and the step to each next one.
    Linear(i64, i64),
    Listed(Row),
}

#[inline(always)]
fn at(row: &[Number], point: usize) -> Number {
    row[if row.len() == 1 { 0 } else { point }]
}

/// Compiles a loop once for each listed pattern and once for the rest, so that it is specialised.
macro_rules! specialised {
    ($value:expr, $name:ident in [$($case:expr),*] => $body:expr) => {
        match $value {
            $(value if value == $case => { let $name = $case; $body })*
            $name => $body,
        }
    };
}

fn pairwise(a: &[Number], b: &[Number], f: impl Fn(Number, Number) -> Number) -> Row {
    match (a, b) {
        (&[a], _) => b.iter().map(|&b| f(a, b)).collect(),
        (_, &[b]) => a.iter().map(|&a| f(a, b)).collect(),
        _ => a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect(),
    }
}

impl Positions {
    #[inline(always)]
    fn at(&self, point: usize) -> i64 {
        match self {
            Self::Linear(first, step) => first.wrapping_add(step.wrapping_mul(point as i64)),
            Self::Listed(row) => at(row, point).int(),
        }
    }

    fn combine(&self, other: &Self, points: usize, f: impl Fn(i64, i64) -> i64) -> Self {
        match (self, other) {
            (&Self::Linear(a, 0), &Self::Linear(b, 0)) => Self::Linear(f(a, b), 0),
            _ => Self::Listed(
                (0..points).map(|point| Number::from_int(f(self.at(point), other.at(point)))).collect(),
            ),
        }
    }

    fn plus(&self, other: &Self, points: usize) -> Self {
        match (self, other) {
            (Self::Linear(a, s), Self::Linear(b, t)) => Self::Linear(a.wrapping_add(*b), s.wrapping_add(*t)),
            _ => self.combine(other, points, i64::wrapping_add),
        }
    }

    fn times(&self, other: &Self, points: usize) -> Self {
        match (self, other) {
            (&Self::Linear(a, step), &Self::Linear(by, 0))
            | (&Self::Linear(by, 0), &Self::Linear(a, step)) => {
                Self::Linear(a.wrapping_mul(by), step.wrapping_mul(by))
            }
            _ => self.combine(other, points, i64::wrapping_mul),
        }
    }

    /// Whether `test`, which must hold on an interval, holds at every point.
    fn all(&self, points: usize, test: impl Fn(i64) -> bool) -> bool {
        match self {
            Self::Linear(..) => test(self.at(0)) && test(self.at(points - 1)),
            Self::Listed(row) => row.iter().all(|number| test(number.int())),
        }
    }
}

struct Target {
    value: Value,
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

struct Evaluator<'a> {
    compute: &'a Compute,
    memory: &'a Memory,
    dependence: Dependence,
    targets: Vec<Target>,
    points: usize,
    axes: SecondaryMap<Axis, (i64, i64)>,
    states: SecondaryMap<Axis, Option<Row>>,
    /// The points that guards leave, if they leave out any.
    active: Option<Rc<[bool]>>,
    rows: SecondaryMap<Scalar, Option<Row>>,
    /// The scalars that have a row, oldest first.
    evaluated: Vec<Scalar>,
    failure: Option<Failure>,
}

/// Adds the targets of `compute`, whose types `type_of` gives, to `memory`, which holds its inputs.
pub(crate) fn run_compute(
    compute: &Compute,
    memory: &mut Memory,
    type_of: impl Fn(Value) -> (DType, Vec<usize>),
) -> Result<(), Failure> {
    if let [store] = &compute.stores[..]
        && let (dtype, shape) = type_of(store.target)
        && let Some(bytes) = rearranged(compute, memory, &shape)
    {
        memory.tensors.insert(store.target, Tensor { dtype, shape, bytes: bytes.into() });
        return Ok(());
    }
    let target = |value: Value| {
        let (dtype, shape) = type_of(value);
        let seeded = compute.seed.map(|seed| memory.tensors[&seed].bytes.to_vec());
        let bytes = seeded.unwrap_or_else(|| vec![0; shape.iter().product::<usize>() * dtype.bytes()]);
        Target { value, dtype, shape, bytes }
    };
    let mut evaluator = Evaluator {
        compute,
        memory,
        dependence: compute.dependence(),
        targets: compute.outputs().map(target).collect(),
        points: 1,
        axes: SecondaryMap::new(),
        states: SecondaryMap::new(),
        active: None,
        rows: SecondaryMap::new(),
        evaluated: Vec::new(),
        failure: None,
    };
    evaluator.run();
    let Evaluator { targets, failure, .. } = evaluator;
    for Target { value, dtype, shape, bytes } in targets {
        memory.tensors.insert(value, Tensor { dtype, shape, bytes: bytes.into() });
    }
    failure.map_or(Ok(()), Err)
}

impl Evaluator<'_> {
    fn extent(&self, axis: Axis) -> i64 {
        self.memory.size(&self.compute.extents[axis])
    }

    fn for_each_point(&mut self, axes: &[Axis], visit: &mut dyn FnMut(&mut Self)) {
        let Some((&axis, inner)) = axes.split_first() else { return visit(self) };
        for position in 0..self.extent(axis) {
            self.axes[axis] = (position, 0);
            self.for_each_point(inner, visit);
        }
    }

    fn run(&mut self) {
        let mut outer = self.compute.axes.clone();
        if outer.iter().any(|&axis| self.extent(axis) == 0) {
            return;
        }
        let longest = outer.iter().copied().max_by_key(|&axis| self.extent(axis).min(64));
        let Some(along) = longest.filter(|_| self.compute.seed.is_none()) else {
            return self.for_each_point(&outer, &mut Self::store_row);
        };
        outer.retain(|&axis| axis != along);
        let length = self.extent(along);
        self.for_each_point(&outer, &mut |this| {
            for first in (0..length).step_by(ROW as usize) {
                (this.axes[along], this.points) = ((first, 1), ROW.min(length - first) as usize);
                this.store_row();
            }
        });
    }

    fn store_row(&mut self) {
        let mut pending = Vec::new();
        for store in &self.compute.stores {
            let number =
                self.targets.iter().position(|target| target.value == store.target).expect("it is a target");
            pending.extend(self.guarded(&store.guards, |this| {
                let index: Vec<_> = store.index.iter().map(|position| this.expr(position)).collect();
                (
                    number,
                    this.address(&index, &this.targets[number].shape),
                    this.scalar(store.value),
                    this.active.clone(),
                )
            }));
        }
        for (number, address, row, active) in pending {
            let target = &mut self.targets[number];
            specialised!(target.dtype, dtype in [DType::F32, DType::U8, DType::I8, DType::I32, DType::U32] => {
                for point in (0..self.points).filter(|&point| active.as_ref().is_none_or(|active| active[point])) {
                    at(&row, point).write(dtype, &mut target.bytes, address.at(point) as usize);
                }
            });
        }
        self.forget(0, |_| true);
    }

    /// Drops the rows of those scalars after the first `kept` that `stale` picks.
    fn forget(&mut self, kept: usize, stale: impl Fn(AxisSet) -> bool) {
        let dropped = self.evaluated.extract_if(kept.., |scalar| stale(self.dependence.of(*scalar)));
        dropped.for_each(|scalar| self.rows[scalar] = None);
    }

    fn is_active(&self, point: usize) -> bool {
        self.active.as_ref().is_none_or(|active| active[point])
    }

    /// Runs `inside` for the points where the guards hold, unless there are none.
    fn guarded<T>(&mut self, guards: &[Expr], inside: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let mut values: Vec<Positions> = guards.iter().map(|guard| self.expr(guard)).collect();
        values.retain(|value| !value.all(self.points, |value| value >= 0));
        if values.is_empty() {
            return Some(inside(self));
        }
        let holds = |point| self.is_active(point) && values.iter().all(|value| value.at(point) >= 0);
        let active: Rc<[bool]> = (0..self.points).map(holds).collect();
        active.contains(&true).then(|| {
            let (outer, kept) = (self.active.replace(active), self.evaluated.len());
            let result = inside(self);
            self.active = outer;
            self.forget(kept, |_| true);
            result
        })
    }

    fn expr(&mut self, expr: &Expr) -> Positions {
        let mut sum = Positions::Linear(expr.offset(), 0);
        for term in expr.terms() {
            let mut product = Positions::Linear(term.coefficient, 0);
            for atom in &term.atoms {
                let factor = match atom {
                    Atom::Sym(sym) => Positions::Linear(self.memory.symbols[sym], 0),
                    Atom::Axis(axis) => Positions::Linear(self.axes[*axis].0, self.axes[*axis].1),
                    Atom::Scalar(scalar) => match self.scalar(*scalar) {
                        row if row.len() == 1 => Positions::Linear(row[0].int(), 0),
                        row => Positions::Listed(row),
                    },
                    Atom::Call(func, args) => {
                        self.expr(&args.0).combine(&self.expr(&args.1), self.points, |a, b| func.apply(a, b))
                    }
                };
                product = product.times(&factor, self.points);
            }
            sum = sum.plus(&product, self.points);
        }
        sum
    }

    fn address(&self, index: &[Positions], shape: &[usize]) -> Positions {
        let count = [shape.iter().product()];
        let shape = if index.len() == 1 { &count } else { shape };
        index.iter().zip(shape).fold(Positions::Linear(0, 0), |flat, (position, &size)| {
            let inside = |position: i64| (0..size as i64).contains(&position);
            let valid = position.all(self.points, inside)
                || (0..self.points).all(|point| !self.is_active(point) || inside(position.at(point)));
            assert!(valid, "an index lies outside {shape:?}");
            flat.times(&Positions::Linear(size as i64, 0), self.points).plus(position, self.points)
        })
    }

    fn each(&self, number: impl Fn(usize) -> Number) -> Row {
        (0..self.points).map(number).collect()
    }

    fn read(&mut self, value: Value, index: &[Expr], dtype: DType) -> Row {
        let index: Vec<_> = index.iter().map(|position| self.expr(position)).collect();
        let (shape, bytes): (&[usize], &[u8]) = match self.targets.iter().find(|target| target.value == value)
        {
            Some(target) => (&target.shape, &target.bytes),
            None => (&self.memory.tensors[&value].shape, &self.memory.tensors[&value].bytes),
        };
        specialised!(dtype, dtype in [DType::F32, DType::U8, DType::I8, DType::I32, DType::U32] => {
            let element = |position: i64| Number::read(dtype, bytes, position as usize);
            match (self.address(&index, shape), &self.active) {
                (Positions::Linear(first, 0), _) => [element(first)].into(),
                (Positions::Linear(first, step), None) => self.each(|point| element(first + step * point as i64)),
                (address, _) => self.each(|point| if self.is_active(point) { element(address.at(point)) } else { Number(0) }),
            }
        })
    }

    fn scalar(&mut self, scalar: Scalar) -> Row {
        if let Some(row) = &self.rows[scalar] {
            return row.clone();
        }
        let compute = self.compute;
        let dtype = compute.dtype(scalar);
        let row: Row = match compute.op(scalar) {
            ScalarOp::Const(number) => [*number].into(),
            ScalarOp::Index(expr) => match self.expr(expr) {
                Positions::Linear(first, 0) => [Number::from_int(first)].into(),
                positions => self.each(|point| Number::from_int(positions.at(point))),
            },
            ScalarOp::Read(value, index) => self.read(*value, index, dtype),
            ScalarOp::Unary(op, a) => self.scalar(*a).iter().map(|&a| op.apply(dtype, a)).collect(),
            ScalarOp::Binary(op, a, b) => {
                let (x, y) = (self.scalar(*a), self.scalar(*b));
                specialised!((*op, compute.dtype(*a)), case in [(Binary::Add, DType::F32), (Binary::Sub, DType::F32), (Binary::Mul, DType::F32)] => {
                    pairwise(&x, &y, |x, y| case.0.apply(case.1, x, y))
                })
            }
            ScalarOp::Select(cond, a, b) => {
                let (cond, a, b) = (self.scalar(*cond), self.scalar(*a), self.scalar(*b));
                self.each(|point| at(if at(&cond, point).0 != 0 { &a } else { &b }, point))
            }
            ScalarOp::Cast(a) => self.scalar(*a).iter().map(|x| x.cast(compute.dtype(*a), dtype)).collect(),
            ScalarOp::Bitcast(a) => {
                self.scalar(*a).iter().map(|x| x.bitcast(compute.dtype(*a), dtype)).collect()
            }
            ScalarOp::Word(bytes) => {
                let rows = bytes.map(|byte| self.scalar(byte));
                let word = |point| u32::from_le_bytes(rows.each_ref().map(|row| at(row, point).0 as u8));
                self.each(|point| Number::decode(dtype, word(point).into()))
            }
            ScalarOp::CompareText(a, b) => {
                let (a, b, memory) = (self.scalar(*a), self.scalar(*b), self.memory);
                pairwise(&a, &b, |a, b| Number::from_int(memory.string(a.0).cmp(memory.string(b.0)) as i64))
            }
            ScalarOp::When { guards, then, otherwise } => {
                let otherwise = self.scalar(*otherwise);
                let merged = self.guarded(guards, |this| {
                    let then = this.scalar(*then);
                    this.each(|point| at(if this.is_active(point) { &then } else { &otherwise }, point))
                });
                merged.unwrap_or(otherwise)
            }
            ScalarOp::Checked { index, limit, failure } => {
                let (index, limit) = (self.scalar(*index), self.expr(limit));
                let valid = |point: usize| (0..limit.at(point)).contains(&at(&index, point).int());
                if (0..self.points).any(|point| self.is_active(point) && !valid(point)) {
                    self.failure.get_or_insert(*failure);
                }
                self.each(|point| if valid(point) { at(&index, point) } else { Number(0) })
            }
            ScalarOp::Fold(fold) if compute.sums_pairs(scalar) => self.sum_pairs(fold),
            ScalarOp::Fold(fold) if compute.is_plain_product(fold) && self.active.is_none() => {
                self.plain_product(fold)
            }
            ScalarOp::Fold(fold) => self.fold(fold),
            ScalarOp::State(axis) => self.states[*axis].clone().expect("it lies inside its recurrence"),
        };
        self.rows[scalar] = Some(row.clone());
        self.evaluated.push(scalar);
        row
    }

    /// Calls `visit` with the point, the first and last terms and the position on the first axis, for
    /// each step of the fold and each point that takes part.
    fn for_each_term(&mut self, fold: &Fold, mut visit: impl FnMut(usize, Number, Number, i64)) {
        let (own, kept) = (AxisSet::of(fold.axes.iter().copied()), self.evaluated.len());
        self.for_each_point(&fold.axes, &mut |this| {
            this.guarded(&fold.guards, |this| {
                let (first, last) =
                    (this.scalar(fold.terms[0]), this.scalar(fold.terms[fold.terms.len() - 1]));
                let step = fold.axes.first().map_or(0, |&axis| this.axes[axis].0);
                for point in (0..this.points).filter(|&point| this.is_active(point)) {
                    visit(point, at(&first, point), at(&last, point), step);
                }
            });
            this.forget(kept, |axes| axes.meets(own));
        });
    }

    fn plain_product(&mut self, fold: &Fold) -> Row {
        let (compute, memory, axis) = (self.compute, self.memory, fold.axes[0]);
        let steps = self.extent(axis);
        if steps == 0 {
            return self.fold(fold);
        }
        let operands = [0, 1].map(|side| {
            let ScalarOp::Read(value, index) = compute.op(fold.terms[side]) else {
                unreachable!("it is plain")
            };
            let Tensor { shape, bytes, .. } = &memory.tensors[value];
            let [start, end] = [0, steps - 1].map(|step| {
                self.axes[axis] = (step, 0);
                let index: Vec<_> = index.iter().map(|position| self.expr(position)).collect();
                self.address(&index, shape)
            });
            let first = start.at(0);
            let (per_point, per_step) = (start.at(1) - first, (end.at(0) - first) / (steps - 1).max(1));
            Operand { bytes, first, per_point, per_step }
        });
        product::sums(&operands, self.points, steps).into_iter().map(|sum| carried(DType::F32, sum)).collect()
    }

    fn sum_pairs(&mut self, fold: &Fold) -> Row {
        let mut totals = vec![0.0; self.points];
        let half = |word: Number, shift: u32| Number::decode(DType::BF16, word.0 >> shift).float();
        self.for_each_term(fold, |point, a, b, _| {
            totals[point] += half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16)
        });
        totals.into_iter().map(|total| carried(DType::F32, total)).collect()
    }

    fn fold(&mut self, fold: &Fold) -> Row {
        let dtype = self.compute.dtype(fold.terms[0]);
        let wide = if dtype.is_float() { DType::F64 } else { dtype };
        let mut totals = vec![fold.kind.identity(dtype); self.points];
        match fold.kind {
            FoldKind::Dot if dtype.is_float() => self.for_each_term(fold, |point, a, b, _| {
                totals[point] = Number::from_float(totals[point].float() + a.float() * b.float());
            }),
            FoldKind::Dot if let Some([unsigned, signed]) = self.compute.byte_terms(fold) => self
                .for_each_term(fold, |point, a, b, _| {
                    let [x, y] = [unsigned, signed].map(|side| ([a, b][side].0 as u32).to_le_bytes());
                    let sum: i64 = x.into_iter().zip(y).map(|(x, y)| i64::from(x) * i64::from(y as i8)).sum();
                    totals[point] = Number::decode(DType::I32, (totals[point].int() + sum) as u64);
                }),
            FoldKind::Dot => self.for_each_term(fold, |point, a, b, _| {
                totals[point] = Binary::Add.apply(dtype, totals[point], Binary::Mul.apply(dtype, a, b));
            }),
            FoldKind::Arg { max, last } => {
                let mut best: Vec<Option<Number>> = vec![None; self.points];
                let holds = |op: Binary, a: Number, b: Number| op.apply(dtype, a, b).0 != 0;
                let beats = |a: Number, b: Number| {
                    (!holds(Binary::Eq, a, a) && holds(Binary::Eq, b, b))
                        || if max { holds(Binary::Lt, b, a) } else { holds(Binary::Lt, a, b) }
                };
                self.for_each_term(fold, |point, term, _, step| {
                    if best[point]
                        .is_none_or(|best| if last { !beats(best, term) } else { beats(term, best) })
                    {
                        (best[point], totals[point]) = (Some(term), Number::from_int(step));
                    }
                });
                return totals.into();
            }
            FoldKind::Attention { zero_if_nan } => {
                let mut terms = vec![Vec::new(); self.points];
                self.for_each_term(fold, |point, score, value, _| {
                    terms[point].push((score.float(), value.float()))
                });
                for (total, terms) in totals.iter_mut().zip(terms) {
                    let peak = terms.iter().fold(f64::NEG_INFINITY, |peak, term| peak.max(term.0));
                    let weighted = terms.iter().map(|&(score, value)| (libm::exp(score - peak), value));
                    let (weight, sum) =
                        weighted.fold((0.0, 0.0), |(weight, sum), (w, value)| (weight + w, sum + w * value));
                    *total =
                        Number::from_float(if weight > 0.0 || !zero_if_nan { sum / weight } else { 0.0 });
                }
            }
            FoldKind::Iterate => {
                let (axis, mut state) = (fold.axes[0], self.scalar(fold.terms[0]));
                let kept = self.evaluated.len();
                self.for_each_point(&[axis], &mut |this| {
                    this.states[axis] = Some(state.clone());
                    state = this.scalar(fold.terms[1]);
                    this.forget(kept, |axes| axes.contains(axis));
                });
                return state;
            }
            _ => {
                let op = fold.kind.combiner();
                self.for_each_term(fold, |point, term, _, _| {
                    totals[point] = op.apply(wide, totals[point], term)
                });
            }
        }
        totals
            .into_iter()
            .map(|total| if dtype.is_float() { carried(dtype, total.float()) } else { total })
            .collect()
    }
}
