//! Builds a [`Function`], folding, sharing and hoisting operations as they are added.

mod control;
mod fold;
mod operations;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

pub use control::OpenLoop;

use super::{Block, Elem, Function, Op, StackSlot, Stmt, Type, Value};
use crate::Machine;

/// The most scalars that one block takes from those inside it. Each may need a place in the frame, whose size is limited.
const MAX_HOISTED: usize = 512;

/// A block that is still being written.
#[derive(Default)]
struct Scope {
    stmts: Vec<Stmt>,
    known: FxHashMap<(Op, Type), Value>,
    /// How many values the function had when the block was opened.
    start: usize,
    /// How many operations on scalars have come to it from the blocks inside.
    hoisted: usize,
}

/// Writes one function from top to bottom.
///
/// Equal operations give the same value. Constants, index arithmetic and tail masks go to the
/// outermost block that has their operands and room for them, so an integer division must be safe wherever its
/// operands are. Everything else stays where it is added, in order.
pub struct Builder {
    function: Function,
    scopes: Vec<Scope>,
    depths: SecondaryMap<Value, u32>,
    constants: SecondaryMap<Value, Option<u64>>,
    /// The bits of each [`Op::Lanes`].
    lane_constants: FxHashMap<Value, Box<[u64]>>,
    shared_slots: FxHashMap<&'static str, StackSlot>,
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
        Self {
            function,
            scopes: vec![Scope::default()],
            depths: SecondaryMap::new(),
            constants: SecondaryMap::new(),
            lane_constants: FxHashMap::default(),
            shared_slots: FxHashMap::default(),
        }
    }

    pub fn finish(mut self) -> Function {
        self.function.body = self.end_block(Vec::new());
        assert!(self.scopes.is_empty(), "a block is still open");
        let vectors = || self.function.types.values().filter(|ty| ty.is_vector());
        let data = vectors().filter(|ty| ty.elem != Elem::Bool);
        // A mask fits lanes of any size, so it sets the width only in a function that has no other vector.
        let usual_bits = |mask: &Type| match u16::from(mask.lanes) {
            lanes @ ..=16 => (32 * lanes).max(Machine::MIN_VECTOR_BITS),
            lanes => 8 * lanes,
        };
        let bits = data.map(|ty| 8 * ty.bytes() as u16).max().or_else(|| vectors().map(usual_bits).max());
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

    /// Whether the block that defines `value` is still open.
    pub fn is_in_scope(&self, value: Value) -> bool {
        self.scopes
            .get(self.depths[value] as usize)
            .is_some_and(|scope| scope.start <= value.as_u32() as usize)
    }

    /// The bits in every lane of `value`, if it is an [`Op::Const`].
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        self.constants[value]
    }

    /// The bits in each lane of a constant vector.
    pub fn as_lanes(&self, value: Value) -> Option<Vec<u64>> {
        let uniform = self.as_bits(value).map(|bits| vec![bits; self.ty(value).lanes.into()]);
        uniform.or_else(|| self.lane_constants.get(&value).map(|bits| bits.to_vec()))
    }

    /// The signed number in every lane of a constant integer or `Bool`, or 0 for a null pointer.
    pub fn as_int(&self, value: Value) -> Option<i64> {
        let bits = self.as_bits(value)?;
        let elem = self.ty(value).elem;
        (!elem.is_float()).then(|| elem.signed(bits))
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
        let innermost = self.scopes.len() - 1;
        let outermost = key.0.operands().iter().map(|&value| self.depths[value] as usize).max().unwrap_or(0);
        let depth = match key.0 {
            Op::Const(_) | Op::Lanes(_) | Op::FirstLanes(_) => outermost,
            _ if key.0.reads_memory() || ty.is_vector() || ty.elem.is_float() => innermost,
            _ if key.0.operands().is_empty() => outermost,
            _ => {
                let with_room =
                    (outermost..innermost).find(|&depth| self.scopes[depth].hoisted < MAX_HOISTED);
                with_room.inspect(|&depth| self.scopes[depth].hoisted += 1).unwrap_or(innermost)
            }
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
        match op {
            Op::Const(bits) => self.constants[value] = Some(bits),
            Op::Lanes(ref bits) => _ = self.lane_constants.insert(value, bits.clone()),
            _ => {}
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

    pub fn push(&mut self, stmt: Stmt) {
        self.scopes.last_mut().expect("the body is open").stmts.push(stmt);
    }

    /// An integer or `Bool` constant, wrapped to fit.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.shared(Op::Const(ty.elem.truncate(value as u64)), ty)
    }

    /// An `I64` scalar constant.
    pub fn index(&mut self, value: i64) -> Value {
        self.int(Type::I64, value)
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        let bits = if ty.elem == Elem::F32 { u64::from((value as f32).to_bits()) } else { value.to_bits() };
        self.shared(Op::Const(bits), ty)
    }

    /// A vector constant from the bits of each lane, truncated to fit.
    pub fn lanes(&mut self, ty: Type, bits: impl IntoIterator<Item = u64>) -> Value {
        let bits: Box<[u64]> = bits.into_iter().map(|bits| ty.elem.truncate(bits)).collect();
        let uniform = bits.iter().all(|&lane| lane == bits[0]);
        self.shared(if uniform { Op::Const(bits[0]) } else { Op::Lanes(bits) }, ty)
    }

    /// The address of `bytes` new bytes in the frame.
    pub fn stack(&mut self, bytes: u32) -> Value {
        let slot = self.function.stack.push(bytes);
        self.op(Op::StackAddress(slot), Type::PTR)
    }

    /// The address of at least `bytes` in the frame, which all code that names this `purpose` shares.
    pub fn shared_stack(&mut self, purpose: &'static str, bytes: u32) -> Value {
        let slot = *self.shared_slots.entry(purpose).or_insert_with(|| self.function.stack.push(0));
        self.function.stack[slot] = self.function.stack[slot].max(bytes);
        self.op(Op::StackAddress(slot), Type::PTR)
    }
}
