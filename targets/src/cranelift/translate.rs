//! Translates a function's statements and control flow to CLIF.

use std::ops::Range;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self as clif, AbiParam, BlockArg, ExtFuncData, ExternalName, FuncRef, GlobalValueData, InstBuilder,
    MemFlagsData, Signature, StackSlotData, StackSlotKind, UserExternalName, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, FunctionBuilderContext};
use olc_ir::DType;
use olc_ir::kernel::{
    Access, Block, CALLBACK_PARAMS, Carried, Elem, FuncId, Function, Libm, Op, Program, StackSlot, Stmt,
    Type, Value,
};
use olc_runtime::layout::Layout;
use rustc_hash::FxHashMap;

use crate::code::ALIGNMENT;
use crate::error::{Error, Result};
use crate::relocation::Symbol;

/// How a pointer lies in memory, on each architecture that Cranelift is used for.
pub const POINTER: DType = DType::U64;

pub struct Translation {
    pub function: clif::Function,
    /// What its external names index.
    pub symbols: Vec<Symbol>,
}

pub fn translate(program: &Program, function: &Function, isa: &dyn TargetIsa) -> Result<Translation> {
    let convention = isa.default_call_conv();
    let mut output =
        clif::Function::with_name_signature(Default::default(), signature_of(function, convention));
    let mut context = FunctionBuilderContext::new();
    let mut translator = Translator {
        program,
        function,
        convention,
        builder: FunctionBuilder::new(&mut output, &mut context),
        values: SecondaryMap::new(),
        slots: PrimaryMap::new(),
        symbols: Vec::new(),
        callees: FxHashMap::default(),
    };
    translator.body()?;
    let Translator { mut builder, symbols, .. } = translator;
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    Ok(Translation { function: output, symbols })
}

/// A scalar `Bool` is a byte that holds 0 or 1. A mask has all bits of a lane equal.
pub fn clif_type(ty: Type) -> clif::Type {
    let lane = match (ty.elem, ty.lanes) {
        (Elem::Bool, 1 | 16) | (Elem::I8, _) => types::I8,
        (Elem::Bool, 8) | (Elem::I16, _) => types::I16,
        (Elem::Bool, 2) | (Elem::I64 | Elem::Ptr, _) => types::I64,
        (Elem::Bool | Elem::I32, _) => types::I32,
        (Elem::F32, _) => types::F32,
        (Elem::F64, _) => types::F64,
    };
    lane.by(ty.lanes.into()).unwrap_or(types::INVALID)
}

fn signature(params: &[Type], result: Option<Type>, call_conv: CallConv) -> Signature {
    let abi = |&ty| AbiParam::new(clif_type(ty));
    Signature {
        params: params.iter().map(abi).collect(),
        returns: result.iter().map(abi).collect(),
        call_conv,
    }
}

fn signature_of(function: &Function, convention: CallConv) -> Signature {
    signature(&function.param_types(), function.result, convention)
}

#[derive(Clone, Copy, Default)]
pub enum Binding<'a> {
    #[default]
    Unknown,
    Computed(clif::Value),
    /// Is kept in the frame, and loaded at each use.
    Parked(clif::StackSlot),
    /// A constant, which is made again at each use so that it holds no register between them.
    Constant(&'a Op),
}

pub struct Translator<'a> {
    program: &'a Program,
    pub function: &'a Function,
    convention: CallConv,
    pub builder: FunctionBuilder<'a>,
    pub values: SecondaryMap<Value, Binding<'a>>,
    slots: PrimaryMap<StackSlot, clif::StackSlot>,
    symbols: Vec<Symbol>,
    callees: FxHashMap<Symbol, FuncRef>,
}

/// What a block yields, or `None` if control never reaches its end.
type Yields = Option<Vec<BlockArg>>;

impl<'a> Translator<'a> {
    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }

    pub fn get(&mut self, value: Value) -> Result<clif::Value> {
        match self.values[value] {
            Binding::Computed(computed) => match self.park_if_distant(computed) {
                Some(slot) => {
                    self.values[value] = Binding::Parked(slot);
                    self.get(value)
                }
                None => Ok(computed),
            },
            Binding::Parked(slot) => {
                let ty = self.function.types[value];
                let address = self.ins().stack_addr(types::I64, slot, 0);
                Ok(self.ins().load(clif_type(ty), MemFlagsData::trusted(), address, 0))
            }
            Binding::Constant(op) => self.op(op, self.function.types[value]),
            Binding::Unknown => Err(Error::Internal(format!("{value} is used before it is defined"))),
        }
    }

    /// Stores a value right after its definition, if that lies far back in an entry point. Register
    /// allocation takes time for each block that a value lives through, which would be quadratic.
    fn park_if_distant(&mut self, value: clif::Value) -> Option<clif::StackSlot> {
        const DISTANT: usize = 1000;
        let dfg = &self.builder.func.dfg;
        let definition = dfg.value_def(value).inst()?;
        let ty = dfg.value_type(value);
        if self.function.vector_bits > 0 || dfg.num_insts() - definition.index() < DISTANT {
            return None;
        }
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes(), ty.bytes().ilog2() as u8);
        let slot = self.builder.create_sized_stack_slot(slot);
        let mut cursor = FuncCursor::new(self.builder.func).after_inst(definition);
        let address = cursor.ins().stack_addr(types::I64, slot, 0);
        cursor.ins().store(MemFlagsData::trusted(), value, address, 0);
        Some(slot)
    }

    pub fn get_all<T: From<clif::Value>>(&mut self, values: &[Value]) -> Result<Vec<T>> {
        values.iter().map(|&value| self.get(value).map(T::from)).collect()
    }

    fn body(&mut self) -> Result<()> {
        // Cranelift aligns frames to 16 bytes only, so each slot has room to be aligned further.
        for &bytes in self.function.stack.values() {
            let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes + ALIGNMENT as u32, 4);
            self.slots.push(self.builder.create_sized_stack_slot(slot));
        }
        let entry = self.block_with(&self.function.params);
        self.builder.switch_to_block(entry);
        if self.block(&self.function.body)?.is_some() {
            self.ins().return_(&[]);
        }
        Ok(())
    }

    pub fn stack_address(&mut self, slot: StackSlot) -> clif::Value {
        let slot = self.slots[slot];
        let beyond = self.ins().stack_addr(types::I64, slot, ALIGNMENT as i32 - 1);
        self.ins().band_imm_s(beyond, -(ALIGNMENT as i64))
    }

    fn name(&mut self, symbol: Symbol) -> ExternalName {
        let name = UserExternalName::new(0, self.symbols.len() as u32);
        self.symbols.push(symbol);
        ExternalName::User(self.builder.func.declare_imported_user_function(name))
    }

    pub fn address_of(&mut self, symbol: Symbol) -> clif::Value {
        let name = self.name(symbol);
        let data = GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
        let global = self.builder.create_global_value(data);
        self.ins().symbol_value(types::I64, global)
    }

    /// The address that a symbol's word holds.
    pub fn load_pointer(&mut self, symbol: Symbol) -> clif::Value {
        let word = self.address_of(symbol);
        self.ins().load(types::I64, MemFlagsData::trusted().with_readonly(), word, 0)
    }

    pub fn call_libm(&mut self, function: Libm, args: &[clif::Value], result: Type) -> clif::Value {
        let signature = signature(&vec![Type::F64; args.len()], Some(result), self.convention);
        let signature = self.builder.import_signature(signature);
        let address = self.load_pointer(Symbol::Libm(function));
        let call = self.ins().call_indirect(signature, address, args);
        self.builder.inst_results(call)[0]
    }

    fn callee(&mut self, symbol: Symbol, signature: Signature) -> FuncRef {
        if let Some(&callee) = self.callees.get(&symbol) {
            return callee;
        }
        let name = self.name(symbol);
        let signature = self.builder.import_signature(signature);
        let data = ExtFuncData { name, signature, colocated: true, patchable: false };
        let callee = self.builder.import_function(data);
        self.callees.insert(symbol, callee);
        callee
    }

    /// Calls a function that is not part of the program, and whose parameters all have one type.
    pub fn call_out(
        &mut self,
        symbol: Symbol,
        args: &[clif::Value],
        param: Type,
        result: Type,
    ) -> clif::Value {
        let signature = signature(&vec![param; args.len()], Some(result), self.convention);
        let callee = self.callee(symbol, signature);
        let call = self.ins().call(callee, args);
        self.builder.inst_results(call)[0]
    }

    /// Calls a function of the caller's, which returns nothing.
    fn call_address(&mut self, address: clif::Value, params: &[Type], args: &[clif::Value]) {
        let signature = signature(params, None, self.convention);
        let signature = self.builder.import_signature(signature);
        self.ins().call_indirect(signature, address, args);
    }

    fn function_ref(&mut self, id: FuncId) -> FuncRef {
        self.callee(Symbol::Function(id), signature_of(&self.program.functions[id], self.convention))
    }

    /// A new block whose parameters are the given values.
    fn block_with(&mut self, params: &[Value]) -> clif::Block {
        let block = self.builder.create_block();
        for &param in params {
            let ty = clif_type(self.function.types[param]);
            self.values[param] = Binding::Computed(self.builder.append_block_param(block, ty));
        }
        block
    }

    fn block(&mut self, block: &'a Block) -> Result<Yields> {
        for stmt in &block.stmts {
            if !self.stmt(stmt)? {
                return Ok(None);
            }
        }
        self.get_all(&block.yields).map(Some)
    }

    /// Returns whether control can reach the next statement.
    fn stmt(&mut self, stmt: &'a Stmt) -> Result<bool> {
        match *stmt {
            Stmt::Let(value, ref op @ (Op::Const(_) | Op::Lanes(_) | Op::DataAddress(_))) => {
                self.values[value] = Binding::Constant(op);
            }
            Stmt::Let(value, ref op) => {
                self.values[value] = Binding::Computed(self.op(op, self.function.types[value])?);
            }
            Stmt::Store(access, value) => self.store(access, value)?,
            Stmt::StoreBlocks(ref blocks, value) => self.store_block(blocks, value)?,
            Stmt::StoreChannels(..) => return Err(Error::not_legal(stmt)),
            Stmt::StorePointer { address, offset, value } => {
                self.store(Access::new(POINTER, address, offset), value)?
            }
            Stmt::Prefetch { address, offset, level } => self.prefetch(address, offset, level)?,
            Stmt::For { index, start, end, step, ref carried, ref body } => {
                self.for_loop(index, start..end, step, carried, body)?;
            }
            Stmt::Repeat { ref carried, ref body, again } => return self.repeat(carried, body, again),
            Stmt::If { cond, ref then, ref otherwise, ref results } => {
                return self.branch(cond, [then, otherwise], results);
            }
            Stmt::Call { callee, ref args, result } => {
                let callee = self.function_ref(callee);
                let args = self.get_all(args)?;
                let call = self.ins().call(callee, &args);
                if let Some(result) = result {
                    self.values[result] = Binding::Computed(self.builder.inst_results(call)[0]);
                }
            }
            Stmt::Callback { address, args } => {
                let address = self.get(address)?;
                let args = self.get_all(&args)?;
                self.call_address(address, &CALLBACK_PARAMS, &args);
            }
            Stmt::Parallel { executor, tasks, task, closure } => {
                let task = self.function_ref(task);
                let task = self.ins().func_addr(types::I64, task);
                let args = [self.get(executor)?, self.get(tasks)?, task, self.get(closure)?];
                let offset = Layout::new(POINTER.bytes()).executor.run.offset as i32;
                let run = self.ins().load(types::I64, MemFlagsData::trusted(), args[0], offset);
                self.call_address(run, &[Type::PTR, Type::I64, Type::PTR, Type::PTR], &args);
            }
            Stmt::Return(value) => {
                let values = self.get_all(value.as_slice())?;
                self.ins().return_(&values);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn for_loop(
        &mut self,
        index: Value,
        Range { start, end }: Range<Value>,
        step: i32,
        carried: &Carried,
        body: &'a Block,
    ) -> Result<()> {
        let header = self.block_with(&[&carried.params[..], &[index]].concat());
        let after = self.block_with(&carried.results);
        let inits = self.get_all(&carried.inits)?;
        let start = self.get(start)?;
        let test = |this: &mut Self, index: clif::Value, carried: Vec<BlockArg>| {
            let end = this.get(end)?;
            let enters = this.ins().icmp(IntCC::SignedLessThan, index, end);
            this.ins().brif(enters, header, carried.iter().chain(&[index.into()]), after, &carried);
            Ok::<_, Error>(())
        };
        test(self, start, inits)?;
        self.builder.switch_to_block(header);
        if let Some(yields) = self.block(body)? {
            let index = self.get(index)?;
            let next = self.ins().iadd_imm_s(index, i64::from(step));
            test(self, next, yields)?;
        }
        self.builder.switch_to_block(after);
        Ok(())
    }

    fn repeat(&mut self, carried: &Carried, body: &'a Block, again: Value) -> Result<bool> {
        let header = self.block_with(&carried.params);
        let inits = self.get_all(&carried.inits)?;
        self.ins().jump(header, &inits);
        self.builder.switch_to_block(header);
        let Some(yields) = self.block(body)? else { return Ok(false) };
        let after = self.block_with(&carried.results);
        let again = self.get(again)?;
        self.ins().brif(again, header, &yields, after, &yields);
        self.builder.switch_to_block(after);
        Ok(true)
    }

    fn branch(&mut self, cond: Value, arms: [&'a Block; 2], results: &[Value]) -> Result<bool> {
        let after = self.block_with(results);
        let is_empty = |arm: &Block| arm.stmts.is_empty() && arm.yields.is_empty();
        let entries = arms.map(|arm| if is_empty(arm) { after } else { self.builder.create_block() });
        let cond = self.get(cond)?;
        self.ins().brif(cond, entries[0], &[], entries[1], &[]);
        let mut continues = entries.contains(&after);
        for (arm, entry) in arms.into_iter().zip(entries).filter(|&(_, entry)| entry != after) {
            self.builder.switch_to_block(entry);
            if arm.returns() && arm.stmts.iter().all(|stmt| stmt.blocks().next().is_none()) {
                self.builder.set_cold_block(entry);
            }
            if let Some(yields) = self.block(arm)? {
                self.ins().jump(after, &yields);
                continues = true;
            }
        }
        if continues {
            self.builder.switch_to_block(after);
        }
        Ok(continues)
    }
}
