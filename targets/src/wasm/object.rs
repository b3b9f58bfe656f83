//! A relocatable object, by the conventions of `wasm-ld`, which is alone or the one member of an archive.
//!
//! It has one segment of data, with the constants and then the weights, and one local symbol for that.

use std::io;

use cranelift_entity::PrimaryMap;
use olc_ir::Machine;
use olc_ir::kernel::{DataId, Program, Weights};
use wasm_encoder::{
    CustomSection, DataSymbolDefinition, Encode, GlobalType, ImportSection, MemoryType, Module, RawSection,
    Section, SectionId, SymbolTable, ValType,
};

use super::body::Reference;
use super::sections::{self, Constants, PAGE_BYTES};
use super::unit::{Destination, Unit};
use crate::error::{Error, Result};
use crate::object::{Visibility, archive};
use crate::platform::System;
use crate::target::Target;
use crate::weights;

/// `wasm-ld` puts no data in the first KiB, where a stack comes only as it overflows.
const DESTINATION: Destination = Destination { lowest_address: 1 << 10, has_pool: false };

/// The symbols that come before those of the functions.
const STACK_POINTER_SYMBOL: u32 = 0;
const DATA_SYMBOL: u32 = 1;
const FIRST_FUNCTION_SYMBOL: u32 = 2;

/// The types, the imports, the functions and the elements come before the code.
const CODE_SECTION_INDEX: u32 = 4;
const LINKING_VERSION: u32 = 2;
const SEGMENT_INFO: u8 = 5;
/// A relocated number has the length of the greatest, so that the linker can write any over it.
const PADDED_BYTES: usize = 5;

#[derive(Clone, Copy)]
enum RelocationKind {
    FunctionIndex = 0,
    TableIndex = 1,
    MemoryAddress = 4,
    TypeIndex = 6,
    GlobalIndex = 7,
}

struct Relocation {
    kind: RelocationKind,
    /// From the start of the code section's contents.
    offset: usize,
    /// A symbol, or a type.
    index: u32,
    addend: Option<i32>,
}

impl Encode for Relocation {
    fn encode(&self, sink: &mut Vec<u8>) {
        sink.push(self.kind as u8);
        self.offset.encode(sink);
        self.index.encode(sink);
        self.addend.iter().for_each(|addend| addend.encode(sink));
    }
}

fn padded(number: u32) -> [u8; PADDED_BYTES] {
    std::array::from_fn(|byte| (number >> (7 * byte)) as u8 & 0x7f | u8::from(byte + 1 < PADDED_BYTES) << 7)
}

/// A program of one variant, for a linker.
pub struct WasmObject {
    unit: Unit,
    tables: PrimaryMap<DataId, Vec<u8>>,
}

/// An object, less the weights that come between its two parts.
struct Parts {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl WasmObject {
    /// Tells `compiled` how many of the functions are done.
    pub fn new(program: &Program, target: &Target, compiled: &dyn Fn(usize)) -> Result<Self> {
        let mut done = 0;
        let mut count = || {
            done += 1;
            compiled(done);
        };
        let unit = Unit::new(program, std::slice::from_ref(target), 0, DESTINATION, &mut count)?;
        Ok(Self { unit, tables: program.data.clone() })
    }

    /// The most stack that a call of any function takes, not counting functions outside the program.
    pub fn stack_bytes(&self) -> usize {
        self.unit.stack_bytes()
    }

    /// Gives one of the program's tables other contents.
    pub fn replace_table(&mut self, table: DataId, bytes: Vec<u8>) {
        self.tables[table] = bytes;
    }

    pub fn write(self, weights: &dyn Weights, visibility: Visibility, out: &mut dyn io::Write) -> Result<()> {
        Ok(self.lay_out(weights.size(), visibility)?.write(weights, out)?)
    }

    /// Writes it as the only member of a static library.
    pub fn write_archive(
        self,
        weights: &dyn Weights,
        visibility: Visibility,
        out: &mut dyn io::Write,
    ) -> Result<()> {
        let exported = self.unit.bodies.iter().filter(|body| body.exported);
        let names: Vec<String> = exported.map(|body| body.name.clone()).collect();
        let parts = self.lay_out(weights.size(), visibility)?;
        let size = parts.before.len() + weights.size() + parts.after.len();
        out.write_all(&archive::preamble(System::Wasi, &names, size)?)?;
        parts.write(weights, out)?;
        Ok(out.write_all(archive::padding(size))?)
    }

    fn lay_out(self, weight_bytes: usize, visibility: Visibility) -> Result<Parts> {
        let unit = &self.unit;
        let constants = Constants::new(std::slice::from_ref(unit), &self.tables);
        let data_bytes = constants.bytes.len() + weight_bytes;
        if i32::try_from(data_bytes).is_err() {
            return Err(Error::Unsupported(
                "a WebAssembly object cannot hold 2 GiB of weights\n  help: put them in a file, with --weights".into(),
            ));
        }
        let (code, relocations) = self.code(&constants)?;
        let mut module = Module::new();
        module
            .section(&unit.type_section())
            .section(&self.imports(data_bytes))
            .section(&unit.function_section())
            .section(&unit.element_section())
            .section(&RawSection { id: SectionId::Code.into(), data: &code });
        let mut before = module.finish();
        unit.validate(&before)?;
        before.extend(sections::data_header(0, data_bytes)?);
        before.extend(constants.bytes);

        let mut after = Vec::new();
        self.linking(data_bytes, visibility).append_to(&mut after);
        let mut contents = Vec::new();
        CODE_SECTION_INDEX.encode(&mut contents);
        relocations.encode(&mut contents);
        CustomSection { name: "reloc.CODE".into(), data: contents.into() }.append_to(&mut after);
        self.target_features().append_to(&mut after);
        Ok(Parts { before, after })
    }

    fn imports(&self, data_bytes: usize) -> ImportSection {
        let memory = MemoryType {
            minimum: (data_bytes as u64).div_ceil(PAGE_BYTES),
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        };
        let mut imports = ImportSection::new();
        imports.import("env", "__linear_memory", memory);
        imports.import(
            "env",
            "__stack_pointer",
            GlobalType { val_type: ValType::I32, mutable: true, shared: false },
        );
        imports.import("env", "__indirect_function_table", self.unit.table_type());
        imports
    }

    /// The contents of the code section, and their relocations.
    fn code(&self, constants: &Constants) -> Result<(Vec<u8>, Vec<Relocation>)> {
        let mut code = Vec::new();
        let mut relocations = Vec::new();
        self.unit.bodies.len().encode(&mut code);
        for body in &self.unit.bodies {
            let first = relocations.len();
            let function = sections::encode(body, |function, reference| {
                // Each of these instructions is one byte, the number, and then any other immediates.
                let mut bytes = Vec::new();
                sections::instruction(reference, 0).encode(&mut bytes);
                bytes.splice(1..2, padded(self.unit.resolve(reference, constants, 0)));
                relocations.push(self.relocation(reference, function.byte_len() + 1, constants));
                function.raw(bytes);
            })?;
            function.encode(&mut code);
            let start = code.len() - function.byte_len();
            relocations[first..].iter_mut().for_each(|relocation| relocation.offset += start);
        }
        Ok((code, relocations))
    }

    fn relocation(&self, reference: Reference, offset: usize, constants: &Constants) -> Relocation {
        let symbol = |callee| FIRST_FUNCTION_SYMBOL + self.unit.functions.number(&callee);
        let plain = |kind, index| Relocation { kind, offset, index, addend: None };
        match reference {
            Reference::Call(callee) => plain(RelocationKind::FunctionIndex, symbol(callee)),
            Reference::FunctionPointer(callee) => plain(RelocationKind::TableIndex, symbol(callee)),
            Reference::CallIndirect(kind) => {
                plain(RelocationKind::TypeIndex, self.unit.signatures.number(&kind.signature()))
            }
            Reference::Address(data) => Relocation {
                addend: Some(constants.offset(data) as i32),
                ..plain(RelocationKind::MemoryAddress, DATA_SYMBOL)
            },
            Reference::GetStackPointer | Reference::SetStackPointer => {
                plain(RelocationKind::GlobalIndex, STACK_POINTER_SYMBOL)
            }
        }
    }

    fn linking(&self, data_bytes: usize, visibility: Visibility) -> CustomSection<'static> {
        let exported = match visibility {
            Visibility::Default => 0,
            Visibility::Hidden => SymbolTable::WASM_SYM_VISIBILITY_HIDDEN,
        };
        let data = DataSymbolDefinition { index: 0, offset: 0, size: data_bytes as u32 };
        let mut symbols = SymbolTable::new();
        symbols.global(SymbolTable::WASM_SYM_UNDEFINED, 0, None);
        symbols.data(SymbolTable::WASM_SYM_BINDING_LOCAL, "olc_data", Some(data));
        for (number, body) in (0..).zip(&self.unit.bodies) {
            let flags = if body.exported { exported } else { SymbolTable::WASM_SYM_BINDING_LOCAL };
            symbols.function(flags, number, Some(&body.name));
        }

        // The segment's name, alignment and flags, for which `wasm-encoder` has no subsection.
        let mut segments = Vec::new();
        1_u32.encode(&mut segments);
        ".rodata.olc".encode(&mut segments);
        Machine::CACHE_LINE.ilog2().encode(&mut segments);
        0_u32.encode(&mut segments);

        let mut contents = Vec::new();
        LINKING_VERSION.encode(&mut contents);
        symbols.encode(&mut contents);
        contents.push(SEGMENT_INFO);
        segments.encode(&mut contents);
        CustomSection { name: "linking".into(), data: contents.into() }
    }

    /// Tells the linker, and the tools after it, which proposals the code uses.
    fn target_features(&self) -> CustomSection<'static> {
        let relaxed = self.unit.level.is_relaxed().then_some("relaxed-simd");
        let features: Vec<_> = ["nontrapping-fptoint", "simd128"].into_iter().chain(relaxed).collect();
        let mut contents = Vec::new();
        features.len().encode(&mut contents);
        for feature in features {
            contents.push(b'+');
            feature.encode(&mut contents);
        }
        CustomSection { name: "target_features".into(), data: contents.into() }
    }
}

impl Parts {
    fn write(&self, weights: &dyn Weights, out: &mut dyn io::Write) -> io::Result<()> {
        out.write_all(&self.before)?;
        weights::stream(weights, out)?;
        out.write_all(&self.after)
    }
}
