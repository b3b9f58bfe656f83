//! What a linked module and an object have in common: their types, functions, table and code, and how data lies.

use std::io;

use cranelift_entity::PrimaryMap;
use olc_ir::Machine;
use olc_ir::kernel::DataId;
use rustc_hash::FxHashMap;
use wasm_encoder::{
    ConstExpr, ElementSection, Elements, Encode, Function, FunctionSection, Instruction, RefType, SectionId,
    TableType, TypeSection,
};
use wasmparser::{Validator, WasmFeatures};

use super::body::{Body, Data, Item, Reference, Vector};
use super::unit::Unit;
use crate::error::{Error, Result};

/// The table's first entry stays empty, so that no function's pointer is null.
pub const FIRST_POINTER: u32 = 1;
pub const PAGE_BYTES: u64 = 1 << 16;
/// The longest function that every engine takes, by the limits of WebAssembly's JavaScript interface.
const MAX_FUNCTION_BYTES: usize = 7_654_321;

/// Tables and vector constants, as they lie in memory from a multiple of 64 bytes on. The weights follow them.
pub struct Constants {
    pub bytes: Vec<u8>,
    offsets: FxHashMap<Data, u32>,
}

impl Constants {
    pub fn new(units: &[Unit], tables: &PrimaryMap<DataId, Vec<u8>>) -> Self {
        let mut bytes = Vec::new();
        let mut offsets = FxHashMap::default();
        let mut place = |data: Data, contents: &[u8], alignment: usize| {
            offsets.entry(data).or_insert_with(|| {
                let start = bytes.len().next_multiple_of(alignment);
                bytes.resize(start, 0);
                bytes.extend(contents);
                start as u32
            });
        };
        for &data in units.iter().flat_map(|unit| &unit.data.all) {
            match data {
                Data::Table(table) => place(data, &tables[table], Machine::CACHE_LINE),
                Data::Vector(vector) => place(data, &vector, size_of::<Vector>()),
                Data::Weights => {}
            }
        }
        place(Data::Weights, &[], Machine::CACHE_LINE);
        Self { bytes, offsets }
    }

    pub fn offset(&self, data: Data) -> u32 {
        self.offsets[&data]
    }
}

impl Unit {
    pub fn type_section(&self) -> TypeSection {
        let mut section = TypeSection::new();
        self.signatures.all.iter().for_each(|signature| section.ty().func_type(signature));
        section
    }

    pub fn function_section(&self) -> FunctionSection {
        let mut section = FunctionSection::new();
        for body in &self.bodies {
            section.function(self.signatures.number(&body.signature));
        }
        section
    }

    pub fn table_type(&self) -> TableType {
        let minimum = u64::from(FIRST_POINTER) + self.pointed_to.all.len() as u64;
        TableType { element_type: RefType::FUNCREF, table64: false, minimum, maximum: None, shared: false }
    }

    pub fn element_section(&self) -> ElementSection {
        let functions = self.pointed_to.all.iter().map(|callee| self.functions.number(callee));
        let mut section = ElementSection::new();
        section.active(
            None,
            &ConstExpr::i32_const(FIRST_POINTER as i32),
            Elements::Functions(functions.collect()),
        );
        section
    }

    /// The number that a reference stands for, if the constants start at the address `data_start`.
    pub fn resolve(&self, reference: Reference, constants: &Constants, data_start: u32) -> u32 {
        match reference {
            Reference::Call(callee) => self.functions.number(&callee),
            Reference::CallIndirect(kind) => self.signatures.number(&kind.signature()),
            Reference::FunctionPointer(callee) => FIRST_POINTER + self.pointed_to.number(&callee),
            Reference::Address(data) => data_start + constants.offset(data),
            Reference::GetStackPointer | Reference::SetStackPointer => 0,
        }
    }

    /// Checks a module or an object with this unit's code, less its data, by the features that its level allows.
    pub fn validate(&self, bytes: &[u8]) -> Result<()> {
        let mut features = WasmFeatures::WASM1
            | WasmFeatures::SIMD
            | WasmFeatures::SATURATING_FLOAT_TO_INT
            | WasmFeatures::THREADS;
        features.set(WasmFeatures::RELAXED_SIMD, self.level.is_relaxed());
        Validator::new_with_features(features).validate_all(bytes).map(drop).map_err(Error::internal)
    }
}

/// The instruction for a reference that stands for `number`.
pub fn instruction(reference: Reference, number: u32) -> Instruction<'static> {
    match reference {
        Reference::Call(_) => Instruction::Call(number),
        Reference::CallIndirect(_) => Instruction::CallIndirect { type_index: number, table_index: 0 },
        Reference::FunctionPointer(_) | Reference::Address(_) => Instruction::I32Const(number as i32),
        Reference::GetStackPointer => Instruction::GlobalGet(number),
        Reference::SetStackPointer => Instruction::GlobalSet(number),
    }
}

/// Encodes a body, in which `refer` adds the instruction of each reference.
pub fn encode(body: &Body, mut refer: impl FnMut(&mut Function, Reference)) -> Result<Function> {
    let mut function = Function::new_with_locals_types(body.locals.iter().copied());
    for item in &body.items {
        match item {
            Item::Plain(instruction) => _ = function.instruction(instruction),
            Item::Reference(reference) => refer(&mut function, *reference),
        }
    }
    function.instruction(&Instruction::End);
    if function.byte_len() > MAX_FUNCTION_BYTES {
        return Err(Error::Unsupported(format!(
            "the function {} has {} bytes of code, and WebAssembly engines take at most {MAX_FUNCTION_BYTES}\n  \
             help: pin the model's open dimensions with --dim, or split it",
            body.name,
            function.byte_len()
        )));
    }
    Ok(function)
}

/// All of a data section but the `bytes` of its one segment, which go to `address`. `wasm-encoder` would hold those
/// whole, and the weights are streamed.
pub fn data_header(address: u32, bytes: usize) -> Result<Vec<u8>> {
    const SEGMENTS: u32 = 1;
    const ACTIVE: u32 = 0;
    let too_large = || io::Error::other("a WebAssembly file cannot hold 4 GiB of data");
    let mut start = Vec::new();
    SEGMENTS.encode(&mut start);
    ACTIVE.encode(&mut start);
    ConstExpr::i32_const(address as i32).encode(&mut start);
    u32::try_from(bytes).map_err(|_| too_large())?.encode(&mut start);
    let mut header = vec![SectionId::Data.into()];
    u32::try_from(start.len() + bytes).map_err(|_| too_large())?.encode(&mut header);
    header.extend(start);
    Ok(header)
}
