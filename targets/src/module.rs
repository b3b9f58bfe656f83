//! Gives an image to one of Cranelift's modules, which lays it out as an object or in memory.
//!
//! A module gets code and small tables only. It would hold the weights whole and copy them, so they are
//! an import, which the object writer and the JIT each resolve in their own way.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings;
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module, ModuleReloc, ModuleRelocTarget};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Platform;
use crate::code::ALIGNMENT;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::relocation::{Relocation, Symbol};
use crate::system::SystemFunction;

/// The name under which the weights are imported.
pub const WEIGHTS: &str = "olc_weights";

/// What a module calls the parts of an image.
pub struct Handles {
    /// In the image's order.
    pub functions: Vec<FuncId>,
    /// There is none if no code reads the weights.
    pub weights: Option<DataId>,
    /// The imports that a program may be linked without, which a module cannot mark.
    pub weak: Vec<FuncId>,
    pub withheld: Vec<Withheld>,
}

/// A relocation that the module has not been told of.
pub struct Withheld {
    pub function: FuncId,
    pub relocation: ModuleReloc,
}

/// Where a module's code is going.
#[derive(Clone, Copy)]
pub enum Destination {
    ThisProcess,
    /// An object, whose writer adds the relocations of the kinds that are `withheld`.
    Linker {
        withheld: &'static [Reloc],
    },
}

/// What a module needs to know of a platform. It compiles nothing, so no other setting matters.
pub fn isa(platform: Platform) -> Result<OwnedTargetIsa> {
    platform.isa_builder()?.finish(settings::Flags::new(settings::builder())).map_err(Error::internal)
}

/// [`define_for`] this process.
pub fn define(module: &mut dyn Module, image: &Image, exports: Linkage) -> Result<Handles> {
    define_for(Destination::ThisProcess, module, image, exports)
}

/// Defines every function, and all data that they refer to. The exported ones get the linkage `exports`.
pub fn define_for(
    destination: Destination,
    module: &mut dyn Module,
    image: &Image,
    exports: Linkage,
) -> Result<Handles> {
    let functions = declare_functions(module, image, exports)?;
    let mut definer = Definer {
        destination,
        module,
        image,
        handles: Handles { functions, weights: None, weak: Vec::new(), withheld: Vec::new() },
        data: FxHashMap::default(),
        undefined: Vec::new(),
    };
    definer.define_functions()?;
    for (id, description) in definer.undefined {
        definer.module.define_data(id, &description)?;
    }
    Ok(definer.handles)
}

/// A module takes two declarations of one name for one function, so a namesake gets a number after a dot.
fn declare_functions(module: &mut dyn Module, image: &Image, exports: Linkage) -> Result<Vec<FuncId>> {
    // The code is already compiled, so nothing reads its signatures.
    let signature = module.make_signature();
    let mut taken: FxHashSet<&str> = image.exported_names().collect();
    let mut ids = Vec::new();
    for (number, function) in image.functions.iter().enumerate() {
        let name = &function.name;
        ids.push(if function.exported {
            module.declare_function(name, exports, &signature)?
        } else if taken.insert(name) {
            module.declare_function(name, Linkage::Local, &signature)?
        } else {
            module.declare_function(&format!("{name}.{number}"), Linkage::Local, &signature)?
        });
    }
    Ok(ids)
}

struct Definer<'a> {
    destination: Destination,
    module: &'a mut dyn Module,
    image: &'a Image,
    handles: Handles,
    data: FxHashMap<Symbol, DataId>,
    /// Data is declared at its first use, and defined after all the code, which then lies in one piece.
    undefined: Vec<(DataId, DataDescription)>,
}

impl Definer<'_> {
    fn define_functions(&mut self) -> Result<()> {
        for (position, function) in self.image.functions.iter().enumerate() {
            let code = &function.code;
            let relocations = code.relocations.iter().map(|relocation| self.translate(relocation));
            let mut relocations = relocations.collect::<Result<Vec<_>>>()?;
            let id = self.handles.functions[position];
            if let Destination::Linker { withheld } = self.destination {
                let taken = relocations.extract_if(.., |relocation| withheld.contains(&relocation.kind));
                self.handles.withheld.extend(taken.map(|relocation| Withheld { function: id, relocation }));
            }
            self.module.define_function_bytes(id, ALIGNMENT as u64, &code.bytes, &relocations)?;
        }
        Ok(())
    }

    fn translate(&mut self, relocation: &Relocation) -> Result<ModuleReloc> {
        let &Relocation { offset, kind, symbol, addend } = relocation;
        Ok(ModuleReloc { offset: offset as u32, kind, name: self.target(symbol)?, addend })
    }

    fn target(&mut self, symbol: Symbol) -> Result<ModuleRelocTarget> {
        if let Some(position) = self.image.position_of(symbol) {
            return Ok(self.handles.functions[position].into());
        }
        if let Some(&id) = self.data.get(&symbol) {
            return Ok(id.into());
        }
        let id = self.declare_data(symbol)?;
        self.data.insert(symbol, id);
        Ok(id.into())
    }

    fn declare_data(&mut self, symbol: Symbol) -> Result<DataId> {
        let mut description = DataDescription::new();
        let name = match symbol {
            Symbol::Function(_) | Symbol::FeatureCheck(_) => return Err(Error::not_legal(symbol)),
            Symbol::Data(table) => {
                description.define(self.image.tables[table].as_slice().into());
                description.set_align(ALIGNMENT as u64);
                format!("olc_{table}")
            }
            Symbol::FeatureCache(variant) => {
                description.define_zeroinit(size_of::<u32>());
                description.set_align(size_of::<u32>() as u64);
                format!("olc_feature_cache{variant}")
            }
            Symbol::WeightsPointer => {
                let weights = self.module.declare_data(WEIGHTS, Linkage::Import, false, false)?;
                self.handles.weights = Some(weights);
                self.make_pointer(&mut description);
                let weights = self.module.declare_data_in_data(weights, &mut description);
                description.write_data_addr(0, weights, 0);
                format!("{WEIGHTS}_pointer")
            }
            Symbol::Libm(function) => {
                let name = function.symbol();
                self.point_to_import(&mut description, &name)?;
                format!("olc_{name}_pointer")
            }
            Symbol::System(function) => {
                self.point_to_system(&mut description, function)?;
                format!("olc_{}_pointer", function.symbol())
            }
        };
        let is_writable = matches!(symbol, Symbol::FeatureCache(_));
        let id = self.module.declare_data(&name, Linkage::Local, is_writable, false)?;
        self.undefined.push((id, description));
        Ok(id)
    }

    fn point_to_import(&mut self, description: &mut DataDescription, name: &str) -> Result<FuncId> {
        let signature = self.module.make_signature();
        let import = self.module.declare_function(name, Linkage::Import, &signature)?;
        self.make_pointer(description);
        let reference = self.module.declare_func_in_data(import, description);
        description.write_function_addr(0, reference);
        Ok(import)
    }

    fn point_to_system(&mut self, description: &mut DataDescription, function: SystemFunction) -> Result<()> {
        let name = function.symbol();
        match self.destination {
            Destination::Linker { .. } => {
                let import = self.point_to_import(description, name)?;
                self.handles.weak.extend(function.is_weak(self.image.platform).then_some(import));
            }
            // The JIT's own search for a name finds nothing in a static program, nor in Windows' kernel.
            Destination::ThisProcess => {
                let absent = || Error::Unsupported(format!("this host lacks `{name}`, which the code calls"));
                description.define(function.address_on_host().ok_or_else(absent)?.to_ne_bytes().into());
                description.set_align(align_of::<usize>() as u64);
            }
        }
        Ok(())
    }

    fn make_pointer(&self, description: &mut DataDescription) {
        let bytes = self.module.isa().pointer_bytes();
        description.define(vec![0; bytes.into()].into());
        description.set_align(bytes.into());
    }
}
