//! Emits the scalars of a compute for the points of one register tile.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{self, Binary as GraphBinary, Compute, Dependence, Scalar, ScalarOp};
use olc_ir::kernel::{Access, Binary, Block, Cond, Elem, Op, Type, Value};
use olc_ir::{Atom, Axis, DType, Expr, Machine};
use rustc_hash::FxHashMap;

use super::arithmetic::{self, elem};
use super::index::Code;
use super::prefetch::{Near, Stream};
use super::{status, strings};
use crate::plan::Nest;

/// What the stages of one kernel share.
pub struct Context<'a> {
    pub code: Code,
    pub machine: &'a Machine,
    pub graph: &'a graph::Graph,
    pub buffers: FxHashMap<graph::Value, Value>,
    /// The buffers that live for one tile.
    pub scratch: Vec<graph::Value>,
    /// Where a failed check leaves its status.
    pub status: Value,
}

/// One position in the index space, or one vector of neighbouring positions.
#[derive(Clone, Default)]
pub struct Point {
    /// The position along each axis so far, in loop variables and the lane.
    pub at: SecondaryMap<Axis, Expr>,
    /// The lanes that exist and that guards leave. Never empty where memory is touched.
    pub mask: Option<Value>,
    /// Each scalar's value, as a scalar and as a vector.
    pub values: SecondaryMap<Scalar, [Option<Value>; 2]>,
    /// Where the tile's accumulators have it.
    pub slot: usize,
}

/// Where some guards hold, for one point.
#[derive(Clone, Copy, PartialEq)]
pub struct Condition {
    pub uniform: Value,
    pub lanes: Option<Value>,
}

pub struct Tile<'a, 'b> {
    pub cx: &'b mut Context<'a>,
    pub nest: &'b Nest,
    pub compute: &'b Compute,
    pub dependence: Dependence,
    pub lanes: u8,
    /// Guards that hold in the tiles being emitted.
    pub assumed: Vec<Expr>,
    pub ahead: Vec<Stream>,
    pub near: Option<Near>,
    uses: SecondaryMap<Scalar, u32>,
    /// Expressions already placed, by the positions of the axes in them.
    placed: FxHashMap<(Expr, Vec<Expr>), Expr>,
}

impl Point {
    pub fn set(&mut self, scalar: Scalar, vector: bool, value: Value) {
        self.values[scalar][usize::from(vector)] = Some(value);
    }

    pub fn has(&self, scalar: Scalar) -> bool {
        self.values[scalar] != [None, None]
    }

    pub fn get(&self, scalar: Scalar) -> Option<Value> {
        self.values[scalar][1].or(self.values[scalar][0])
    }
}

impl<'a, 'b> Tile<'a, 'b> {
    pub fn new(cx: &'b mut Context<'a>, nest: &'b Nest) -> Self {
        let (compute, mut uses) = (&nest.compute, SecondaryMap::new());
        let operands = compute.ops().flat_map(|(_, op)| op.operands());
        operands.chain(compute.stores.iter().map(|store| store.value)).for_each(|scalar| uses[scalar] += 1);
        let lanes = nest.schedule.vector.map_or(1, |vector| vector.lanes);
        cx.code.ranges.set_extent(Code::lane(), &i64::from(lanes).into());
        let (assumed, ahead, near, placed) = Default::default();
        Self {
            cx,
            nest,
            compute,
            dependence: compute.dependence(),
            lanes,
            assumed,
            ahead,
            near,
            uses,
            placed,
        }
    }

    /// Whether a scalar differs between lanes.
    pub fn varies(&self, scalar: Scalar) -> bool {
        self.nest.schedule.vector.is_some_and(|vector| self.dependence.of(scalar).contains(vector.axis))
    }

    /// The type that holds `dtype`. In lanes of 32 bits, every `i64` is known to fit.
    pub fn ty(&self, dtype: DType, vector: bool) -> Type {
        let narrow = vector && dtype == DType::I64 && self.lane_bits() == 32;
        Type {
            elem: if narrow { Elem::I32 } else { elem(dtype) },
            lanes: if vector { self.lanes } else { 1 },
        }
    }

    fn lane_bits(&self) -> u32 {
        let wide = self.compute.scalars.keys().any(|s| self.varies(s) && self.compute.dtype(s) == DType::F64)
            || self
                .compute
                .reads()
                .any(|(read, ..)| self.varies(read) && self.compute.dtype(read).bytes() == 8);
        let stored = self.nest.schedule.vector.is_some_and(|vector| self.compute.axes.contains(&vector.axis))
            && self.compute.dtype(self.compute.stores[0].value).bytes() == 8;
        if wide || stored { 64 } else { 32 }
    }

    /// An expression of the compute, in loop variables, the lane and symbols.
    pub fn place(&mut self, point: &mut Point, expr: &Expr) -> Expr {
        let mut leaves = Vec::new();
        expr.visit(|atom| {
            leaves.extend(matches!(atom, Atom::Axis(_) | Atom::Scalar(_)).then(|| atom.clone()))
        });
        let position = |leaf: &Atom| match *leaf {
            Atom::Scalar(scalar) => {
                let value = self.value(point, scalar, self.varies(scalar));
                self.cx.code.symbol(value, true)
            }
            Atom::Axis(axis) if axis < Code::lane() => point.at[axis].clone(),
            _ => leaf.clone().into(),
        };
        let positions: Vec<Expr> = leaves.iter().map(position).collect();
        let ranges = &self.cx.code.ranges;
        let placed = self.placed.entry((expr.clone(), positions)).or_insert_with_key(|(_, positions)| {
            ranges.substitute(expr, &mut |atom| {
                leaves.iter().position(|leaf| leaf == atom).map(|n| positions[n].clone())
            })
        });
        placed.clone()
    }

    /// Evaluates guards. `None` means that they hold nowhere.
    pub fn condition(&mut self, point: &mut Point, guards: &[Expr]) -> Option<Condition> {
        let (mut uniform, mut lanes) = (Vec::new(), None);
        for guard in guards {
            if self.assumed.contains(guard) {
                continue;
            }
            let placed = self.place(point, guard);
            if self.cx.code.ranges.negative(&placed) {
                return None;
            } else if self.cx.code.ranges.nonnegative(&placed) {
                continue;
            } else if self.differs_by_lane(&placed) {
                let holds = self.lanes_where(&placed);
                lanes = Some(self.intersect(lanes, holds));
            } else {
                uniform.push(placed);
            }
        }
        Some(Condition { uniform: self.cx.code.all_hold(&uniform), lanes })
    }

    pub fn intersect(&mut self, outer: Option<Value>, inner: Value) -> Value {
        outer.map_or(inner, |outer| self.cx.code.b.binary(Binary::And, outer, inner))
    }

    /// Whether any lane of a mask is on.
    pub fn any(&mut self, mask: Value) -> Value {
        let b = &mut self.cx.code.b;
        let bits = b.op(Op::MaskBits(mask), Type::I32);
        b.compare_imm(Cond::Ne, bits, 0)
    }

    /// Narrows a point's mask to `condition`, and returns whether any of it is left.
    pub fn restrict(&mut self, point: &mut Point, condition: Condition) -> Value {
        let Some(lanes) = condition.lanes else { return condition.uniform };
        let mask = self.intersect(point.mask, lanes);
        point.mask = Some(mask);
        let any = self.any(mask);
        self.cx.code.b.binary(Binary::And, condition.uniform, any)
    }

    /// Runs `then` only if `cond` holds, in which case it gives the results instead of `otherwise`.
    pub fn branch(
        &mut self,
        cond: Value,
        otherwise: &[Value],
        then: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match self.cx.code.b.as_int(cond) {
            Some(0) => otherwise.to_vec(),
            Some(_) => then(self),
            None => {
                self.cx.code.b.begin_block();
                let results = then(self);
                let then = self.cx.code.b.end_block(results);
                self.cx.code.b.join(cond, then, Block { stmts: Vec::new(), yields: otherwise.to_vec() })
            }
        }
    }

    /// A scalar's value at a point: a vector if asked for, which it must be if it varies.
    pub fn value(&mut self, point: &mut Point, scalar: Scalar, vector: bool) -> Value {
        let vector = vector && self.lanes > 1;
        if let Some(value) = point.values[scalar][usize::from(vector)] {
            return value;
        }
        let (op, dtype) = &self.compute.scalars[scalar];
        let ty = self.ty(*dtype, vector);
        // Vector code is no slower than scalar code and a broadcast, if its operands fit the same lanes.
        let whole = |operand: Scalar| self.compute.dtype(operand) == *dtype;
        let spreads = match op {
            ScalarOp::Const(_) | ScalarOp::Word(_) => true,
            ScalarOp::Read(..) => (dtype.is_float() || dtype.bytes() == 4) && !point.has(scalar),
            ScalarOp::Unary(..) | ScalarOp::Binary(..) => {
                dtype.is_float() && op.operands().into_iter().all(whole) && !point.has(scalar)
            }
            _ => false,
        };
        let value = if vector && !self.varies(scalar) && !spreads {
            let uniform = self.value(point, scalar, false);
            let fitted =
                if *dtype == DType::I64 { self.cx.code.b.convert(uniform, ty.elem) } else { uniform };
            self.cx.code.b.splat(fitted, self.lanes)
        } else {
            self.operation(point, scalar, ty)
        };
        point.set(scalar, vector, value);
        value
    }

    fn operation(&mut self, point: &mut Point, scalar: Scalar, ty: Type) -> Value {
        let (compute, vector, machine) = (self.compute, ty.is_vector(), self.cx.machine);
        let dtype = compute.dtype(scalar);
        match *compute.op(scalar) {
            ScalarOp::Const(number) => arithmetic::constant(&mut self.cx.code.b, ty, number),
            ScalarOp::Index(ref expr) => {
                let placed = self.place(point, expr);
                if vector { self.lanes_of(&placed) } else { self.cx.code.value(&placed) }
            }
            ScalarOp::Read(buffer, ref index) => self.load(point, buffer, &index[0], ty),
            ScalarOp::Unary(op, a) => {
                let a = self.value(point, a, vector);
                arithmetic::unary(&mut self.cx.code.b, machine, op, dtype, a)
            }
            ScalarOp::Binary(op, a, b) => self.multiply_add(point, op, [a, b], vector).unwrap_or_else(|| {
                let [x, y] = [a, b].map(|operand| self.value(point, operand, vector));
                arithmetic::binary(&mut self.cx.code.b, machine, op, compute.dtype(a), x, y)
            }),
            ScalarOp::Select(cond, a, b) => {
                let [cond, a, b] = [cond, a, b].map(|operand| self.value(point, operand, vector));
                self.cx.code.b.select(cond, a, b)
            }
            ScalarOp::Cast(a) => {
                let x = self.value(point, a, vector);
                arithmetic::cast(&mut self.cx.code.b, compute.dtype(a), dtype, ty.elem, x)
            }
            ScalarOp::Bitcast(a) => {
                let x = self.value(point, a, vector);
                arithmetic::bitcast(&mut self.cx.code.b, compute.dtype(a), dtype, x)
            }
            ScalarOp::Word(bytes) => self.word(point, bytes, ty),
            ScalarOp::CompareText(a, b) => {
                let addresses = [a, b].map(|operand| self.value(point, operand, false));
                strings::compare(&mut self.cx.code.b, addresses)
            }
            ScalarOp::When { ref guards, then, otherwise } => {
                self.when(point, guards, [then, otherwise], vector)
            }
            ScalarOp::Checked { index, ref limit, failure } => {
                let (index, limit) = (self.value(point, index, vector), self.place(point, limit));
                self.checked(point, index, &limit, status::of_failure(failure))
            }
            ScalarOp::Fold(_) => {
                self.fold(std::slice::from_mut(point), scalar);
                point.get(scalar).expect("it has just been set")
            }
            ScalarOp::State(_) => unreachable!("its recurrence sets it"),
        }
    }

    /// A sum of which one side is a product that nothing else uses, with one rounding.
    fn multiply_add(
        &mut self,
        point: &mut Point,
        op: GraphBinary,
        sides: [Scalar; 2],
        vector: bool,
    ) -> Option<Value> {
        (op == GraphBinary::Add && self.compute.dtype(sides[0]).is_float() && self.cx.machine.fma)
            .then_some(())?;
        let (a, b, addend) = [(sides[0], sides[1]), (sides[1], sides[0])].into_iter().find_map(
            |(product, addend)| match *self.compute.op(product) {
                ScalarOp::Binary(GraphBinary::Mul, a, b) if self.uses[product] == 1 => Some((a, b, addend)),
                _ => None,
            },
        )?;
        let [a, b, c] = [a, b, addend].map(|operand| self.value(point, operand, vector));
        Some(self.cx.code.b.fma(a, b, c))
    }

    fn when(
        &mut self,
        point: &mut Point,
        guards: &[Expr],
        [then, otherwise]: [Scalar; 2],
        vector: bool,
    ) -> Value {
        let Some(condition) = self.condition(point, guards) else {
            return self.value(point, otherwise, vector);
        };
        if condition.lanes.is_none() && self.cx.code.b.as_int(condition.uniform) == Some(1) {
            return self.value(point, then, vector);
        }
        let (otherwise, mut inner) = (self.value(point, otherwise, vector), point.clone());
        let harmless = point.has(then) || matches!(self.compute.op(then), ScalarOp::Const(_));
        let taken = if harmless { condition.uniform } else { self.restrict(&mut inner, condition) };
        self.branch(taken, &[otherwise], |this| {
            let then = this.value(&mut inner, then, vector);
            vec![condition.lanes.map_or(then, |lanes| this.cx.code.b.select(lanes, then, otherwise))]
        })[0]
    }

    fn checked(&mut self, point: &Point, index: Value, limit: &Expr, status: i64) -> Value {
        let ty = self.cx.code.b.ty(index);
        let limit =
            if ty.is_vector() { self.lanes_of(&limit.at_most(i32::MAX)) } else { self.cx.code.value(limit) };
        let mut bad = self.cx.code.b.compare(Cond::ULe, limit, index);
        let zero = self.cx.code.b.int(ty, 0);
        let safe = self.cx.code.b.select(bad, zero, index);
        if ty.is_vector() {
            bad = self.intersect(point.mask, bad);
            bad = self.any(bad);
        }
        let address = self.cx.status;
        self.cx.code.b.when(bad, |b| {
            let status = b.int(Type::I32, status);
            b.store(Access::new(DType::I32, address, 0), status);
        });
        safe
    }

    /// Works out, for all points together, the folds that `roots` need whatever the guards say.
    pub fn prepare(&mut self, points: &mut [Point], roots: impl IntoIterator<Item = Scalar>) -> Vec<Scalar> {
        let needed = self.unconditional(roots);
        let folds: Vec<Scalar> = self
            .compute
            .folds()
            .map(|(scalar, _)| scalar)
            .filter(|&scalar| needed[scalar] && !points[0].has(scalar))
            .collect();
        folds.iter().for_each(|&fold| self.fold(points, fold));
        folds
    }

    /// Marks the scalars that `roots` evaluate outside any fold or guard.
    pub fn unconditional(&self, roots: impl IntoIterator<Item = Scalar>) -> SecondaryMap<Scalar, bool> {
        let mut needed = SecondaryMap::new();
        roots.into_iter().for_each(|root| needed[root] = true);
        for (scalar, (op, _)) in self.compute.scalars.iter().rev() {
            match op {
                _ if !needed[scalar] => {}
                ScalarOp::Fold(_) => {}
                ScalarOp::When { guards, otherwise, .. }
                    if !guards.iter().all(|guard| self.assumed.contains(guard)) =>
                {
                    needed[*otherwise] = true
                }
                _ => op.operands().into_iter().for_each(|operand| needed[operand] = true),
            }
        }
        needed
    }
}
