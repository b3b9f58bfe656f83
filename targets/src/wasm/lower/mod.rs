//! Translates a function of the kernel IR into WebAssembly's stack code.
//!
//! An engine allocates the registers, mostly in the order that it is given. So operations keep the order of the IR,
//! which was chosen to hold few values at once.

mod control;
mod locals;
mod memory;
mod scalar;
mod shuffle;
mod trees;
mod vector;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use olc_ir::Machine;
use olc_ir::kernel::{self, Elem, FuncId, Function, Op, Program, StackSlot, Stmt, Type, Value};
use wasm_encoder::Instruction::*;
use wasm_encoder::{BlockType, FuncType, ValType};

use self::locals::{Local, Locals};
use self::trees::Trees;
use super::body::{Body, Data, Indirect, Item, Reference, Vector};
use crate::error::{Error, Result};
use crate::wasm32::WasmLevel;

/// What holds for all the functions of one unit.
pub struct Setting<'a> {
    pub program: &'a Program,
    pub level: &'static WasmLevel,
    /// How many variants the program has, and the one that is for this level.
    pub variants: usize,
    pub variant: u8,
    /// No buffer starts below this address.
    pub lowest_address: u32,
    /// The functions that are handed to an executor. As C's `size_t`, their integers have 32 bits.
    pub tasks: &'a EntitySet<FuncId>,
}

/// What every engine takes, by the limits of WebAssembly's JavaScript interface.
const MAX_LOCALS: usize = 50_000;

pub fn lower(function: &Function, is_task: bool, setting: &Setting) -> Result<Body> {
    if cfg!(debug_assertions) {
        kernel::verify_legal(function, &setting.level.machine).map_err(Error::Internal)?;
    }
    let signature = if is_task {
        Indirect::Task.signature()
    } else {
        FuncType::new(function.param_types().into_iter().map(value_type), function.result.map(value_type))
    };
    let trees = Trees::of(function);
    let mut lowering = Lowering {
        function,
        setting,
        locals: Locals::new(signature.params(), trees.uses.clone()),
        trees,
        ops: SecondaryMap::new(),
        items: Vec::new(),
        labels: 0,
        frame: None,
    };
    lowering.take_params(is_task);
    lowering.open_frame();
    lowering.body().map_err(|error| error.within(&function.name))?;
    let Lowering { locals, items, frame, .. } = lowering;
    let items = load_constants(&locals).chain(items).collect();
    let locals = locals.declared();
    if locals.len() > MAX_LOCALS {
        return Err(Error::Unsupported(format!(
            "the function {} holds more than {MAX_LOCALS} values at once, which no WebAssembly engine takes",
            function.name
        )));
    }
    Ok(Body {
        name: function.name.clone(),
        exported: function.exported,
        signature,
        locals,
        items,
        frame_bytes: frame.map_or(0, |frame| frame.bytes + Machine::CACHE_LINE),
    })
}

/// Fills the locals of the vector constants, which start as zero. Engines build a `v128.const` from its halves wherever
/// it is used, even in a loop. One that was loaded stays in a register, or at worst is loaded again.
fn load_constants(locals: &Locals) -> impl Iterator<Item = Item> {
    locals.constants().filter(|&(bytes, _)| bytes != Vector::default()).flat_map(|(bytes, local)| {
        let address = Reference::Address(Data::Vector(bytes));
        [address.into(), V128Load(memory::at(0)).into(), LocalSet(local.as_u32()).into()]
    })
}

/// A mask is a vector whose lanes are all ones or zero, and a scalar `Bool` is 0 or 1.
fn value_type(ty: Type) -> ValType {
    match ty.elem {
        _ if ty.is_vector() => ValType::V128,
        Elem::I64 => ValType::I64,
        Elem::F32 => ValType::F32,
        Elem::F64 => ValType::F64,
        Elem::Bool | Elem::I8 | Elem::I16 | Elem::I32 | Elem::Ptr => ValType::I32,
    }
}

/// The function's stack slots, which lie in memory below the stack pointer.
struct Frame {
    start: Local,
    /// The caller's stack pointer. A function that calls nothing leaves the pointer alone.
    saved: Option<Local>,
    offsets: PrimaryMap<StackSlot, usize>,
    bytes: usize,
}

struct Lowering<'a> {
    function: &'a Function,
    setting: &'a Setting<'a>,
    trees: Trees,
    locals: Locals,
    /// What defines each value so far. One that has no local is worked out from this where it is used.
    ops: SecondaryMap<Value, Option<&'a Op>>,
    items: Vec<Item>,
    /// How many blocks, loops and conditions are open.
    labels: u32,
    frame: Option<Frame>,
}

impl<'a> Lowering<'a> {
    fn ty(&self, value: Value) -> Type {
        self.function.types[value]
    }

    fn emit(&mut self, item: impl Into<Item>) {
        self.items.push(item.into());
    }

    fn emit_all(&mut self, instructions: impl IntoIterator<Item = wasm_encoder::Instruction<'static>>) {
        self.items.extend(instructions.into_iter().map(Item::Plain));
    }

    fn get(&mut self, local: Local) {
        match self.items.last_mut() {
            Some(Item::Plain(last)) if matches!(*last, LocalSet(set) if set == local.as_u32()) => {
                *last = LocalTee(local.as_u32());
            }
            _ => self.emit(LocalGet(local.as_u32())),
        }
    }

    fn set(&mut self, local: Local) {
        self.emit(LocalSet(local.as_u32()));
    }

    /// Puts a value on the stack.
    fn push(&mut self, value: Value) -> Result<()> {
        match (self.locals.of(value), self.ops[value]) {
            (Some(local), _) => self.get(local),
            (None, Some(op)) => self.op(op, self.ty(value))?,
            (None, None) => return Err(Error::internal("a value is used before it is defined")),
        }
        Ok(())
    }

    fn push_all(&mut self, values: impl IntoIterator<Item = Value>) -> Result<()> {
        values.into_iter().try_for_each(|value| self.push(value))
    }

    /// Pushes the operands, and then runs one instruction.
    fn apply<const N: usize>(&mut self, operands: [Value; N], instruction: impl Into<Item>) -> Result<()> {
        self.push_all(operands)?;
        self.emit(instruction);
        Ok(())
    }

    /// The signed number in every lane of `value`, if it is a constant.
    fn constant(&self, value: Value) -> Option<i64> {
        match *self.ops[value]? {
            Op::Const(bits) => Some(self.ty(value).elem.signed(bits)),
            _ => None,
        }
    }

    fn vector_constant(&mut self, bytes: Vector) {
        let local = self.locals.constant(bytes);
        self.get(local);
    }

    fn op(&mut self, op: &'a Op, ty: Type) -> Result<()> {
        match *op {
            Op::Load(access) => self.load(access, ty),
            Op::LoadSplat(access) => self.load_splat(access),
            Op::LoadBlocks(ref blocks) => self.load_block(blocks),
            Op::LoadPointer { address, offset } => self.access(address, offset, I32Load),
            Op::StackAddress(slot) => {
                let offset = self.frame_start(slot);
                self.add_constant(offset);
                Ok(())
            }
            Op::DataAddress(table) => self.apply([], Reference::Address(Data::Table(table))),
            Op::WeightsAddress => self.apply([], Reference::Address(Data::Weights)),
            _ if ty.is_vector() => self.vector_op(op, ty),
            _ => self.scalar_op(op, ty),
        }
    }

    /// Pushes the frame's address, and returns the offset of a slot from that.
    fn frame_start(&mut self, slot: StackSlot) -> i32 {
        let frame = self.frame.as_ref().expect("a function with slots has a frame");
        let offset = frame.offsets[slot] as i32;
        self.get(frame.start);
        offset
    }

    /// Adds to the `i32` on the stack.
    fn add_constant(&mut self, number: i32) {
        if number != 0 {
            self.emit_all([I32Const(number), I32Add]);
        }
    }

    fn take_params(&mut self, is_task: bool) {
        for (position, &param) in (0..).zip(&self.function.params) {
            let given = Local::from_u32(position);
            if is_task && self.ty(param) == Type::I64 {
                let wide = self.locals.take(ValType::I64);
                self.get(given);
                self.emit(I64ExtendI32U);
                self.set(wide);
                self.locals.bind(param, wide);
            } else {
                self.locals.bind(param, given);
            }
        }
    }

    fn open_frame(&mut self) {
        if self.function.stack.is_empty() {
            return;
        }
        let mut offsets = PrimaryMap::new();
        let mut bytes = 0;
        for &size in self.function.stack.values() {
            offsets.push(bytes);
            bytes += (size as usize).next_multiple_of(Machine::CACHE_LINE);
        }
        let mut calls = false;
        self.function.body.walk(&mut |stmt| {
            calls |= matches!(
                stmt,
                Stmt::Call { .. }
                    | Stmt::Callback { .. }
                    | Stmt::Parallel { .. }
                    | Stmt::Let(_, Op::Libm(..))
            );
        });
        let start = self.locals.take(ValType::I32);
        let saved = calls.then(|| self.locals.take(ValType::I32));
        self.emit(Reference::GetStackPointer);
        self.emit_all(saved.map(|saved| LocalTee(saved.as_u32())));
        self.emit_all([I32Const(bytes as i32), I32Sub, I32Const(-(Machine::CACHE_LINE as i32)), I32And]);
        self.set(start);
        if calls {
            self.get(start);
            self.emit(Reference::SetStackPointer);
        }
        self.frame = Some(Frame { start, saved, offsets, bytes });
    }

    /// A return leaves the outermost label. If the stack pointer must be restored, that is a block before the end.
    fn body(&mut self) -> Result<()> {
        let function = self.function;
        let Some(saved) = self.frame.as_ref().and_then(|frame| frame.saved) else {
            return self.statements(&function.body).map(drop);
        };
        self.emit(Block(function.result.map_or(BlockType::Empty, |ty| BlockType::Result(value_type(ty)))));
        self.statements(&function.body)?;
        self.emit(End);
        self.get(saved);
        self.emit(Reference::SetStackPointer);
        Ok(())
    }
}
