//! Compiles a function that olc writes in CLIF itself, since the kernel IR cannot express it.

use cranelift_codegen::ir::{
    self as clif, AbiParam, ExternalName, GlobalValueData, InstBuilder, MemFlagsData, Signature, TrapCode,
    UserExternalName, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::translate::Translation;
use super::{Compiled, Cranelift};
use crate::code::Code;
use crate::error::Result;
use crate::relocation::Symbol;

/// Marks the load that stands for `rdvl`, in the way that [`prefetch`](super::prefetch) marks its own.
const VECTOR_LENGTH: TrapCode = TrapCode::unwrap_user(3);
/// `rdvl x0, #1`
const RDVL: u32 = 0x04bf_5020;
/// The bits that name the result's register, in both instructions.
const DESTINATION: u32 = 0b1_1111;

pub struct Writer<'a> {
    pub b: FunctionBuilder<'a>,
    convention: CallConv,
    symbols: Vec<Symbol>,
}

fn signature(params: impl Iterator<Item = clif::Type>, result: clif::Type, call_conv: CallConv) -> Signature {
    Signature { params: params.map(AbiParam::new).collect(), returns: vec![AbiParam::new(result)], call_conv }
}

impl Writer<'_> {
    /// The address that a symbol's word holds.
    pub fn load_pointer(&mut self, symbol: Symbol) -> clif::Value {
        let name = UserExternalName::new(0, self.symbols.len() as u32);
        self.symbols.push(symbol);
        let name = ExternalName::User(self.b.func.declare_imported_user_function(name));
        let data = GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
        let global = self.b.create_global_value(data);
        let word = self.b.ins().symbol_value(types::I64, global);
        self.b.ins().load(types::I64, MemFlagsData::trusted(), word, 0)
    }

    /// Calls the C function at `address`.
    pub fn call(&mut self, address: clif::Value, args: &[clif::Value], result: clif::Type) -> clif::Value {
        let params = args.iter().map(|&arg| self.b.func.dfg.value_type(arg));
        let signature = signature(params, result, self.convention);
        let signature = self.b.import_signature(signature);
        let call = self.b.ins().call_indirect(signature, address, args);
        self.b.inst_results(call)[0]
    }

    /// The bytes in this thread's SVE vectors. Only an AArch64 processor with SVE may reach it.
    pub fn sve_vector_bytes(&mut self) -> clif::Value {
        let unused = self.b.ins().iconst(types::I64, 0);
        self.b.ins().load(types::I64, MemFlagsData::new().with_trap_code(Some(VECTOR_LENGTH)), unused, 0)
    }
}

impl Cranelift {
    /// `body` is given the arguments, and must end every path with a return. Nothing is optimised or moved.
    pub fn compile_handwritten(
        &self,
        params: &[clif::Type],
        result: clif::Type,
        body: impl FnOnce(&mut Writer, &[clif::Value]),
    ) -> Result<Code> {
        let isa = &*self.literal;
        let convention = isa.default_call_conv();
        let signature = signature(params.iter().copied(), result, convention);
        let mut function = clif::Function::with_name_signature(Default::default(), signature);
        let mut context = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut function, &mut context);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let args = b.block_params(entry).to_vec();
        let mut writer = Writer { b, convention, symbols: Vec::new() };
        body(&mut writer, &args);
        let Writer { mut b, symbols, .. } = writer;
        b.seal_all_blocks();
        b.finalize(isa.frontend_config());

        let compiled = Compiled::new(Translation { function, symbols }, isa, false)?;
        let marks = compiled.compiled.buffer.traps().iter().filter(|trap| trap.code == VECTOR_LENGTH);
        let marks: Vec<usize> = marks.map(|trap| trap.offset as usize).collect();
        let mut code = self.finish(compiled)?;
        for offset in marks {
            let load = code.bytes[offset..].first_chunk_mut().expect("an instruction lies there");
            *load = (RDVL | u32::from_le_bytes(*load) & DESTINATION).to_le_bytes();
        }
        Ok(code)
    }
}
