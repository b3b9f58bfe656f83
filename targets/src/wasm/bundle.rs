//! The `.wasm` file that olc's loader reads: the code of every variant, and one copy of the data.
//!
//! An engine refuses a whole module for one instruction that it lacks. So the file is the plainest variant's module,
//! and its first section, which engines skip, holds the others. The data comes last, so that the loader can compile
//! while it streams that into memory. `docs/webassembly.md` gives the format.

use std::io::{self, Write};

use cranelift_entity::PrimaryMap;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use olc_ir::Machine;
use olc_ir::kernel::{DataId, Program, Weights};
use serde::Serialize;
use wasm_encoder::{CustomSection, Encode, Module};

use super::module::{self, DATA_START, Linked, MEMORY_BYTES};
use super::sections::{self, Constants};
use super::unit::Unit;
use crate::error::{Error, Result};
use crate::isa::Level;
use crate::target::Target;
use crate::weights;

const SECTION: &str = "olc";
const FORMAT_VERSION: u32 = 1;

/// What the loader must know before it has the module.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest<'a> {
    version: u32,
    /// The prefix of the model's exports.
    name: &'a str,
    /// The most capable first. The last is the file's own module.
    variants: Vec<Variant>,
    /// The sizes of what follows the first section, in order.
    code_bytes: usize,
    data_header_bytes: usize,
    data_bytes: usize,
    data_address: u32,
    heap_start: u32,
    /// `None` if the weights are part of the data.
    weights_file: Option<WeightsFile>,
    /// Whether any kernel has tasks to share with other threads.
    parallel: bool,
}

/// A file of weights that lies beside a bundle.
#[derive(Serialize)]
pub struct WeightsFile {
    pub bytes: usize,
    /// Its first bytes, which tell it from any other.
    pub header: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Variant {
    cpu: &'static str,
    probe_bytes: usize,
    deflated_bytes: usize,
    module_bytes: usize,
    memory_flags: usize,
}

/// A program's code for each of its variants.
pub struct WasmBundle {
    units: Vec<Unit>,
    tables: PrimaryMap<DataId, Vec<u8>>,
}

impl WasmBundle {
    /// The triple, and the CPUs, of a file for all engines.
    pub const TRIPLE: &str = "wasm32-unknown-unknown";
    pub const CPUS: &str = "relaxed-vnni,relaxed-simd,simd128";
    /// What is left of a module's memory for its weights and tensors.
    pub const ROOM: u64 = MEMORY_BYTES - DATA_START as u64;

    /// Takes a target for each variant, the most capable first. Tells `compiled` how many of the functions are done.
    /// A variant is left out if it uses nothing that the next one lacks.
    pub fn new(program: &Program, targets: &[Target], compiled: &dyn Fn(usize)) -> Result<Self> {
        let mut done = 0;
        let mut count = || {
            // Variants share some functions, and each lowers those again.
            done = program.functions.len().min(done + 1);
            compiled(done);
        };
        let unit = |variant| Unit::new(program, targets, variant, module::DESTINATION, &mut count);
        let mut units: Vec<Unit> = (0..targets.len()).map(unit).collect::<Result<_>>()?;
        if let [best, next, ..] = &units[..]
            && best
                .level
                .features
                .iter()
                .all(|&feature| next.level.features.contains(&feature) || !best.uses(feature))
            && next.level.is_relaxed()
        {
            units.remove(0);
        }
        Ok(Self { units, tables: program.data.clone() })
    }

    /// The most stack that a call of any function takes.
    pub fn stack_bytes(&self) -> usize {
        self.units.iter().map(Unit::stack_bytes).max().unwrap_or(0)
    }

    /// Gives one of the program's tables other contents.
    pub fn replace_table(&mut self, table: DataId, bytes: Vec<u8>) {
        self.tables[table] = bytes;
    }

    /// Each variant's module in WebAssembly's text format, without the data.
    pub fn listing(&self) -> Result<String> {
        let constants = Constants::new(&self.units, &self.tables);
        let list = |unit: &Unit| {
            let linked = module::link(unit, &constants, DATA_START + constants.bytes.len() as u32)?;
            let text = wasmprinter::print_bytes(linked.bytes).map_err(Error::internal)?;
            Ok(format!(";; for {}\n{text}", unit.level.name()))
        };
        Ok(self.units.iter().map(list).collect::<Result<Vec<_>>>()?.join("\n"))
    }

    /// `name` is the prefix of the program's exports.
    pub fn write(
        self,
        name: &str,
        weights: &dyn Weights,
        weights_file: Option<WeightsFile>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let constants = Constants::new(&self.units, &self.tables);
        let data_bytes = constants.bytes.len() + weights.size();
        let heap_start = u32::try_from(
            (DATA_START as usize + data_bytes).next_multiple_of(Machine::CACHE_LINE),
        )
        .map_err(|_| Error::Unsupported("the model's weights do not fit in 4 GiB of memory".into()))?;
        let mut variants = Vec::new();
        let mut attachments = Vec::new();
        let mut own = Vec::new();
        let mut own_names = Vec::new();
        for (position, unit) in self.units.iter().enumerate() {
            let Linked { mut bytes, memory_flags, names } = module::link(unit, &constants, heap_start)?;
            let probe = module::probe(unit);
            let mut deflated = Vec::new();
            if position + 1 < self.units.len() {
                deflated = deflate(&bytes)?;
            } else {
                own_names = bytes.split_off(names);
            }
            variants.push(Variant {
                cpu: unit.level.name(),
                probe_bytes: probe.len(),
                deflated_bytes: deflated.len(),
                module_bytes: bytes.len(),
                memory_flags,
            });
            attachments.extend(probe.into_iter().chain(deflated));
            own = bytes;
        }
        let parallel = self.units.iter().any(Unit::has_tasks);
        drop(self);

        let code = &own[Module::HEADER.len()..];
        let data_header = sections::data_header(DATA_START, data_bytes)?;
        let manifest = Manifest {
            version: FORMAT_VERSION,
            name,
            variants,
            code_bytes: code.len(),
            data_header_bytes: data_header.len(),
            data_bytes,
            data_address: DATA_START,
            heap_start,
            weights_file,
            parallel,
        };
        let mut contents = Vec::new();
        serde_json::to_string(&manifest).map_err(Error::internal)?.encode(&mut contents);
        contents.extend(attachments);
        let mut start = Module::new();
        start.section(&CustomSection { name: SECTION.into(), data: contents.into() });
        for part in [start.as_slice(), code, &data_header, &constants.bytes] {
            out.write_all(part)?;
        }
        weights::stream(weights, out)?;
        Ok(out.write_all(&own_names)?)
    }
}

fn deflate(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}
