//! Evaluates a [`Compute`], a row of points at a time, which is quick enough to transform weights with.

mod folds;
mod product;
mod rearrange;
mod row;

use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use self::rearrange::rearranged;
use self::row::{Positions, Row, at, pairwise};
use super::Memory;
use crate::graph::{AxisSet, Binary, Compute, Dependence, Failure, Scalar, ScalarOp, Value, text_hash};
use crate::{Atom, Axis, DType, Expr, Number, Tensor, allocation};

const ROW: i64 = 512;

/// Compiles a loop once for each listed pattern and once for the rest, so that it is specialised.
macro_rules! specialised {
    ($value:expr, $name:ident in [$($case:expr),*] => $body:expr) => {
        match $value {
            $(value if value == $case => { let $name = $case; $body })*
            $name => $body,
        }
    };
}

/// The positions of the points of the row along one axis.
#[derive(Clone, Copy, Default)]
struct AxisRun {
    first: i64,
    step: i64,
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
    axes: SecondaryMap<Axis, AxisRun>,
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
        let started = compute.initial.map(|initial| allocation::copy_of(&memory.tensors[&initial].bytes));
        let bytes =
            started.unwrap_or_else(|| allocation::zeros(shape.iter().product::<usize>() * dtype.bytes()));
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
            self.axes[axis] = AxisRun { first: position, step: 0 };
            self.for_each_point(inner, visit);
        }
    }

    fn run(&mut self) {
        let mut outer = self.compute.axes.clone();
        if outer.iter().any(|&axis| self.extent(axis) == 0) {
            return;
        }
        let longest = outer.iter().copied().max_by_key(|&axis| self.extent(axis).min(64));
        let Some(along) = longest.filter(|_| self.compute.initial.is_none()) else {
            return self.for_each_point(&outer, &mut Self::store_row);
        };
        outer.retain(|&axis| axis != along);
        let length = self.extent(along);
        self.for_each_point(&outer, &mut |this| {
            for first in (0..length).step_by(ROW as usize) {
                this.axes[along] = AxisRun { first, step: 1 };
                this.points = ROW.min(length - first) as usize;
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
            let outer = self.active.replace(active);
            let kept = self.evaluated.len();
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
                    Atom::Axis(axis) => Positions::Linear(self.axes[*axis].first, self.axes[*axis].step),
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
                let x = self.scalar(*a);
                let y = self.scalar(*b);
                specialised!((*op, compute.dtype(*a)), case in [(Binary::Add, DType::F32), (Binary::Sub, DType::F32), (Binary::Mul, DType::F32), (Binary::Add, DType::I32), (Binary::Sub, DType::I32), (Binary::And, DType::I32), (Binary::Xor, DType::I32), (Binary::Shl, DType::I32), (Binary::Shr, DType::I32)] => {
                    pairwise(&x, &y, |x, y| case.0.apply(case.1, x, y))
                })
            }
            ScalarOp::Select(cond, a, b) => {
                let cond = self.scalar(*cond);
                let a = self.scalar(*a);
                let b = self.scalar(*b);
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
            ScalarOp::TextLength(a) => {
                let addresses = self.scalar(*a);
                let length = |address: &Number| self.memory.string(address.0).len() as i64;
                addresses.iter().map(length).map(Number::from_int).collect()
            }
            ScalarOp::TextHash(a) => {
                let addresses = self.scalar(*a);
                addresses.iter().map(|address| Number(text_hash(self.memory.string(address.0)))).collect()
            }
            ScalarOp::TextByte(a) => {
                let addresses = self.scalar(*a);
                let byte = |address: &Number| {
                    self.memory.text.get(address.0 as usize).map_or(0, |&byte| byte.into())
                };
                addresses.iter().map(byte).map(Number::from_int).collect()
            }
            ScalarOp::CompareText(a, b) => {
                let a = self.scalar(*a);
                let b = self.scalar(*b);
                let memory = self.memory;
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
                let index = self.scalar(*index);
                let limit = self.expr(limit);
                let valid = |point: usize| (0..limit.at(point)).contains(&at(&index, point).int());
                if (0..self.points).any(|point| self.is_active(point) && !valid(point)) {
                    self.failure.get_or_insert(*failure);
                }
                self.each(|point| if valid(point) { at(&index, point) } else { Number(0) })
            }
            ScalarOp::Fold(fold) if fold.sums_pairs() => self.sum_pairs(fold),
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
}
