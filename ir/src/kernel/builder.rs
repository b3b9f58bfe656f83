//! Builds a [`Function`], folding, sharing and hoisting operations as they are added.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{Access, Binary, Block, Carried, Cond, Elem, Function, Op, Stmt, Type, Unary, Value};

/// A block that is still being written.
#[derive(Default)]
struct Scope {
    stmts: Vec<Stmt>,
    known: FxHashMap<(Op, Type), Value>,
}

/// Writes one function from top to bottom.
///
/// Equal operations give the same value. Constants, index arithmetic and tail masks go to the
/// outermost block that has their operands, so an integer division must be safe wherever its
/// operands are. Everything else stays where it is added, in order.
pub struct Builder {
    function: Function,
    scopes: Vec<Scope>,
    depths: SecondaryMap<Value, u32>,
    constants: SecondaryMap<Value, Option<u64>>,
}

/// A loop whose body is being written: see [`Builder::begin_for`].
pub struct OpenLoop {
    range: Option<(Value, Value, Value, i32)>,
    inits: Vec<Value>,
    /// The carried values, as the body sees them.
    pub params: Vec<Value>,
}

impl Builder {
    pub fn new(name: impl Into<String>, params: &[Type], result: Option<Type>) -> Self {
        let mut types = PrimaryMap::new();
        let params = params.iter().map(|&ty| types.push(ty)).collect();
        let function = Function {
            name: name.into(),
            exported: false,
            vector_bits: 0,
            variant: 0,
            params,
            result,
            types,
            stack: PrimaryMap::new(),
            body: Block::default(),
        };
        let (depths, constants) = Default::default();
        Self { function, scopes: vec![Scope::default()], depths, constants }
    }

    pub fn finish(mut self) -> Function {
        self.function.body = self.end_block(Vec::new());
        assert!(self.scopes.is_empty(), "a block is still open");
        let data = self.function.types.values().filter(|ty| ty.is_vector() && ty.elem != Elem::Bool);
        let bits = data.map(|ty| ty.elem.dtype().bits() as u16 * u16::from(ty.lanes)).max();
        self.function.vector_bits = bits.unwrap_or(0);
        self.function
    }

    pub fn param(&self, index: usize) -> Value {
        self.function.params[index]
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.types[value]
    }

    /// How many blocks lie between the function's body and the one that defines `value`.
    pub fn depth(&self, value: Value) -> u32 {
        self.depths[value]
    }

    /// The bits in every lane of `value`, if it is an [`Op::Const`].
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        self.constants[value]
    }

    /// The bits in each lane of a constant vector.
    pub fn as_lanes(&self, value: Value) -> Option<Vec<u64>> {
        let uniform = self.as_bits(value).map(|bits| vec![bits; self.ty(value).lanes.into()]);
        uniform.or_else(|| {
            self.scopes[0].stmts.iter().find_map(|stmt| match stmt {
                Stmt::Let(own, Op::Lanes(bits)) if *own == value => Some(bits.to_vec()),
                _ => None,
            })
        })
    }

    /// The signed number in every lane of a constant integer or `Bool`.
    pub fn as_int(&self, value: Value) -> Option<i64> {
        let bits = self.as_bits(value)?;
        match self.ty(value).elem {
            Elem::I32 => Some(i64::from(bits as i32)),
            Elem::I64 | Elem::Bool => Some(bits as i64),
            Elem::F32 | Elem::F64 => None,
        }
    }

    /// Adds any operation. A load is made anew each time.
    pub fn op(&mut self, op: Op, ty: Type) -> Value {
        if op.reads_memory() {
            return self.define(op, ty, self.scopes.len() - 1);
        }
        self.fold(&op, ty).unwrap_or_else(|| self.shared(op, ty))
    }

    /// Adds an operation unless an equal one is in scope. For a load, the caller vouches that the
    /// memory has not changed since the last [`Self::forget_loads`].
    pub fn shared(&mut self, op: Op, ty: Type) -> Value {
        let key = (op, ty);
        if let Some(&value) = self.scopes.iter().rev().find_map(|scope| scope.known.get(&key)) {
            return value;
        }
        let hoists = match key.0 {
            Op::Const(_) | Op::Lanes(_) | Op::FirstLanes(_) => true,
            _ => !key.0.reads_memory() && !ty.is_vector() && !ty.elem.is_float(),
        };
        let depth = match hoists {
            true => key.0.operands().iter().map(|&value| self.depths[value] as usize).max().unwrap_or(0),
            false => self.scopes.len() - 1,
        };
        let value = self.define(key.0.clone(), ty, depth);
        self.scopes[depth].known.insert(key, value);
        value
    }

    pub fn forget_loads(&mut self) {
        for scope in &mut self.scopes {
            scope.known.retain(|(op, _), _| !op.reads_memory());
        }
    }

    fn define(&mut self, op: Op, ty: Type, depth: usize) -> Value {
        let value = self.function.types.push(ty);
        self.depths[value] = depth as u32;
        if let Op::Const(bits) = op {
            self.constants[value] = Some(bits);
        }
        self.scopes[depth].stmts.push(Stmt::Let(value, op));
        value
    }

    /// A value of the current block that a statement, not an operation, defines.
    pub fn fresh(&mut self, ty: Type) -> Value {
        let value = self.function.types.push(ty);
        self.depths[value] = self.scopes.len() as u32 - 1;
        value
    }

    fn fresh_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.fresh(self.ty(value))).collect()
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.scopes.last_mut().expect("the body is open").stmts.push(stmt);
    }

    fn fold(&mut self, op: &Op, ty: Type) -> Option<Value> {
        match *op {
            Op::Splat(a) => self.as_bits(a).map(|bits| self.shared(Op::Const(bits), ty)),
            Op::Extract(a, _) => self.as_bits(a).map(|bits| self.shared(Op::Const(bits), ty)),
            Op::Select(_, a, b) if a == b => Some(a),
            Op::Select(cond, a, b) => self.as_int(cond).map(|cond| if cond != 0 { a } else { b }),
            Op::Convert(a) | Op::Bitcast(a) if self.ty(a) == ty => Some(a),
            Op::Convert(a) if ty.elem.is_int() => self.as_int(a).map(|a| self.int(ty, a)),
            Op::Unary(Unary::Not, a) => self.as_int(a).map(|a| self.int(ty, !a)),
            Op::FirstLanes(count) => {
                let count = self.as_int(count)?;
                Some(self.lanes(ty, (0..i64::from(ty.lanes)).map(|lane| u64::from(lane < count))))
            }
            Op::Compare(cond, a, b) => {
                let (a, b) = (self.as_int(a)?, self.as_int(b)?);
                let holds = match cond {
                    Cond::Eq => a == b,
                    Cond::Ne => a != b,
                    Cond::Lt => a < b,
                    Cond::Le => a <= b,
                    Cond::ULt => (a as u64) < b as u64,
                    Cond::ULe => a as u64 <= b as u64,
                };
                Some(self.int(ty, i64::from(holds)))
            }
            Op::Binary(op, a, b) if !ty.elem.is_float() => self.fold_binary(op, a, b, ty),
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Binary, a: Value, b: Value, ty: Type) -> Option<Value> {
        use Binary::*;
        let all = if ty.elem == Elem::Bool { 1 } else { -1 };
        let folded = match (op, self.as_int(a), self.as_int(b)) {
            (Add | Sub | Or | Xor | Shl | Shr | UShr, _, Some(0)) | (Mul | Div, _, Some(1)) => {
                return Some(a);
            }
            (Add | Or | Xor, Some(0), _) | (Mul, Some(1), _) => return Some(b),
            (And, _, Some(y)) if y == all => return Some(a),
            (And, Some(x), _) if x == all => return Some(b),
            (Mul | And, Some(0), _) | (Mul | And, _, Some(0)) => 0,
            (Add, Some(x), Some(y)) => x.wrapping_add(y),
            (Sub, Some(x), Some(y)) => x.wrapping_sub(y),
            (Mul, Some(x), Some(y)) => x.wrapping_mul(y),
            (Min, Some(x), Some(y)) => x.min(y),
            (Max, Some(x), Some(y)) => x.max(y),
            (And, Some(x), Some(y)) => x & y,
            (Or, Some(x), Some(y)) => x | y,
            _ => return None,
        };
        Some(self.int(ty, folded))
    }

    /// An integer or `Bool` constant, wrapped to fit.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        let bits = match ty.elem {
            Elem::Bool => value as u64 & 1,
            Elem::I32 => u64::from(value as u32),
            _ => value as u64,
        };
        self.shared(Op::Const(bits), ty)
    }

    /// An `I64` scalar constant.
    pub fn index(&mut self, value: i64) -> Value {
        self.int(Type::I64, value)
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        let bits = if ty.elem == Elem::F32 { u64::from((value as f32).to_bits()) } else { value.to_bits() };
        self.shared(Op::Const(bits), ty)
    }

    /// A vector constant from the bits of each lane.
    pub fn lanes(&mut self, ty: Type, bits: impl IntoIterator<Item = u64>) -> Value {
        let bits: Box<[u64]> = bits.into_iter().collect();
        let uniform = bits.iter().all(|&lane| lane == bits[0]);
        self.shared(if uniform { Op::Const(bits[0]) } else { Op::Lanes(bits) }, ty)
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.op(Op::Unary(op, a), self.ty(a))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(Op::Binary(op, a, b), self.ty(a))
    }

    /// An integer operation with a constant on the right.
    pub fn binary_imm(&mut self, op: Binary, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a), b);
        self.binary(op, a, b)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Mul, a, b)
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.op(Op::Fma(a, b, c), self.ty(a))
    }

    pub fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Value {
        self.op(Op::Compare(cond, a, b), self.ty(a).of(Elem::Bool))
    }

    /// An integer comparison with a constant on the right.
    pub fn compare_imm(&mut self, cond: Cond, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a), b);
        self.compare(cond, a, b)
    }

    pub fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.op(Op::Select(cond, a, b), self.ty(a))
    }

    pub fn convert(&mut self, a: Value, to: Elem) -> Value {
        self.op(Op::Convert(a), self.ty(a).of(to))
    }

    pub fn bitcast(&mut self, a: Value, to: Elem) -> Value {
        self.op(Op::Bitcast(a), self.ty(a).of(to))
    }

    /// `a` with `lanes` lanes: itself if it has them already, or else a scalar repeated.
    pub fn splat(&mut self, a: Value, lanes: u8) -> Value {
        let ty = self.ty(a);
        if ty.lanes == lanes { a } else { self.op(Op::Splat(a), ty.with_lanes(lanes)) }
    }

    pub fn extract(&mut self, a: Value, lane: u8) -> Value {
        self.op(Op::Extract(a, lane), self.ty(a).with_lanes(1))
    }

    pub fn shuffle(&mut self, a: Value, b: Value, lanes: impl IntoIterator<Item = u8>) -> Value {
        self.op(Op::Shuffle(a, b, lanes.into_iter().collect()), self.ty(a))
    }

    pub fn load(&mut self, access: Access, lanes: u8) -> Value {
        self.op(Op::Load(access), Type { elem: Elem::holding(access.format), lanes })
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.push(Stmt::Store(access, value));
    }

    /// The address of `bytes` new bytes in the frame.
    pub fn stack(&mut self, bytes: u32) -> Value {
        let slot = self.function.stack.push(bytes);
        self.op(Op::StackAddress(slot), Type::I64)
    }

    /// Opens a block, for a statement that the caller will [`push`](Self::push).
    pub fn begin_block(&mut self) {
        self.scopes.push(Scope::default());
    }

    pub fn end_block(&mut self, yields: Vec<Value>) -> Block {
        Block { stmts: self.scopes.pop().expect("a block is open").stmts, yields }
    }

    /// Adds a [`Stmt::If`] of two finished blocks, and returns its results.
    pub fn join(&mut self, cond: Value, then: Block, otherwise: Block) -> Vec<Value> {
        let results = self.fresh_like(if then.returns() { &otherwise.yields } else { &then.yields });
        self.push(Stmt::If { cond, then, otherwise, results: results.clone() });
        results
    }

    /// Opens the body of a [`Stmt::For`], and returns its index. [`Self::end_for`] closes it.
    pub fn begin_for(&mut self, start: Value, end: Value, step: i32, inits: &[Value]) -> (Value, OpenLoop) {
        let open = self.begin_repeat(inits);
        let index = self.fresh(Type::I64);
        (index, OpenLoop { range: Some((index, start, end, step)), ..open })
    }

    pub fn end_for(&mut self, open: OpenLoop, next: Vec<Value>) -> Vec<Value> {
        let (index, start, end, step) = open.range.expect("the loop is a `For`");
        self.end_loop(open, next, |carried, body| Stmt::For { index, start, end, step, carried, body })
    }

    /// Opens the body of a [`Stmt::Repeat`]. [`Self::end_repeat`] closes it.
    pub fn begin_repeat(&mut self, inits: &[Value]) -> OpenLoop {
        self.begin_block();
        OpenLoop { range: None, inits: inits.to_vec(), params: self.fresh_like(inits) }
    }

    pub fn end_repeat(&mut self, open: OpenLoop, next: Vec<Value>, again: Value) -> Vec<Value> {
        self.end_loop(open, next, |carried, body| Stmt::Repeat { carried, body, again })
    }

    fn end_loop(
        &mut self,
        open: OpenLoop,
        next: Vec<Value>,
        stmt: impl FnOnce(Carried, Block) -> Stmt,
    ) -> Vec<Value> {
        let body = self.end_block(next);
        let results = self.fresh_like(&open.inits);
        self.push(stmt(Carried { inits: open.inits, params: open.params, results: results.clone() }, body));
        results
    }

    /// A loop in steps of one, whose body maps the index and the carried values to their next values.
    pub fn for_each(
        &mut self,
        start: Value,
        end: Value,
        inits: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (index, open) = self.begin_for(start, end, 1, inits);
        let next = body(self, index, &open.params);
        self.end_for(open, next)
    }

    /// A two-way branch. With a constant condition, only the side taken is written.
    pub fn if_else(
        &mut self,
        cond: Value,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match self.as_int(cond) {
            Some(0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                self.join(cond, then, otherwise)
            }
        }
    }

    /// A branch with no results. Its body may end in a `Return`, so it stays a block of its own.
    pub fn when(&mut self, cond: Value, then: impl FnOnce(&mut Self)) {
        if self.as_int(cond) != Some(0) {
            self.begin_block();
            then(self);
            let then = self.end_block(Vec::new());
            self.join(cond, then, Block::default());
        }
    }

    fn block(&mut self, body: impl FnOnce(&mut Self) -> Vec<Value>) -> Block {
        self.begin_block();
        let yields = body(self);
        self.end_block(yields)
    }
}
