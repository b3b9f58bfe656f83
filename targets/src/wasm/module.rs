//! Links a unit into a module that imports only its memory. The data section is left to the caller.

use wasm_encoder::{
    CodeSection, ConstExpr, ExportKind, ExportSection, Function, FunctionSection, GlobalSection, GlobalType,
    ImportSection, Instruction, MemoryType, Module, NameMap, NameSection, TableSection, TypeSection, ValType,
};

use super::sections::{self, Constants, PAGE_BYTES};
use super::unit::{Destination, Unit};
use crate::error::Result;
use crate::wasm32::first_missing;

/// The constants start here, above the main thread's stack. Nothing else lies below, and the pages that are never
/// touched cost nothing. As the lowest address, it is also what an access's immediate may reach.
const LOWEST_ADDRESS: u32 = 1 << 20;
const STACK_BYTES: u32 = 1 << 16;
pub const DATA_START: u32 = LOWEST_ADDRESS + STACK_BYTES;
pub const MEMORY_BYTES: u64 = 1 << 32;

pub const DESTINATION: Destination = Destination { lowest_address: LOWEST_ADDRESS, has_pool: true };

pub struct Linked {
    pub bytes: Vec<u8>,
    /// The position of the flags of the memory's type, one of which says whether it is shared.
    pub memory_flags: usize,
    /// The position of the last section, which names the functions. Data must come before it.
    pub names: usize,
}

fn address_constant(address: u32) -> ConstExpr {
    ConstExpr::i32_const(address as i32)
}

/// The memory from `heap_start` on is the host's to use.
pub fn link(unit: &Unit, constants: &Constants, heap_start: u32) -> Result<Linked> {
    let memory = MemoryType {
        minimum: u64::from(heap_start).div_ceil(PAGE_BYTES),
        maximum: Some(MEMORY_BYTES / PAGE_BYTES),
        memory64: false,
        shared: false,
        page_size_log2: None,
    };
    let mut memory_type = Vec::new();
    wasm_encoder::Encode::encode(&memory, &mut memory_type);
    let mut module = Module::new();
    module.section(&unit.type_section()).section(ImportSection::new().import("env", "memory", memory));
    let memory_flags = module.as_slice().len() - memory_type.len();

    let mut globals = GlobalSection::new();
    let mut exports = ExportSection::new();
    for (name, mutable, address) in
        [("__stack_pointer", true, DATA_START), ("__heap_base", false, heap_start)]
    {
        exports.export(name, ExportKind::Global, globals.len());
        globals.global(
            GlobalType { val_type: ValType::I32, mutable, shared: false },
            &address_constant(address),
        );
    }
    let mut code = CodeSection::new();
    let mut names = NameMap::new();
    for (number, body) in (0..).zip(&unit.bodies) {
        code.function(&sections::encode(body, |function, reference| {
            function.instruction(&sections::instruction(
                reference,
                unit.resolve(reference, constants, DATA_START),
            ));
        })?);
        names.append(number, &body.name);
        if body.exported {
            exports.export(&body.name, ExportKind::Func, number);
        }
    }
    let mut name_section = NameSection::new();
    name_section.functions(&names);
    module
        .section(&unit.function_section())
        .section(TableSection::new().table(unit.table_type()))
        .section(&globals)
        .section(&exports)
        .section(&unit.element_section())
        .section(&code);
    let names = module.as_slice().len();
    module.section(&name_section);
    let bytes = module.finish();
    unit.validate(&bytes)?;
    Ok(Linked { bytes, memory_flags, names })
}

/// A module that is valid only where a unit's code is. It exports `missing`, which gives 0 if that code can run.
pub fn probe(unit: &Unit) -> Vec<u8> {
    let mut types = TypeSection::new();
    types.ty().function([], [ValType::I32]);
    // An unused vector, so that it needs SIMD even if it has no feature to test.
    let mut function = Function::new_with_locals_types([ValType::V128]);
    for instruction in first_missing(unit.level.features) {
        function.instruction(&instruction);
    }
    function.instruction(&Instruction::End);
    let mut module = Module::new();
    module
        .section(&types)
        .section(FunctionSection::new().function(0))
        .section(ExportSection::new().export("missing", ExportKind::Func, 0))
        .section(CodeSection::new().function(&function));
    module.finish()
}
