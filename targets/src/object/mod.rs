//! The files that olc writes: objects, archives and weights.
//!
//! `cranelift-object` lays out an image's code, tables and relocations. What it leaves out is added to its
//! product: a section for the weights, unwind tables, and what each system's linker wants to be told.

pub(crate) mod archive;
mod coff_pages;
mod compact_unwind;
mod companions;
mod eh_frame;
mod linker_notes;
mod stream;
mod weights_file;
mod weights_section;
mod windows_unwind;

use std::io;

use cranelift_module::{Linkage, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use object::write::Object;
use olc_ir::kernel::Weights;

pub use self::companions::{archive_of, dll_exports};
pub use self::weights_file::write_weights;
use crate::error::Result;
use crate::image::Image;
use crate::module::Destination;
use crate::platform::no_machine_code;
use crate::{System, module};

/// Who can see a model's three functions, once its object is linked into a shared library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// The library exports them.
    #[default]
    Default,
    /// Only the library's own code does.
    Hidden,
}

/// A relocatable ELF, Mach-O or COFF object, which links into any program with the maths library.
pub struct ObjectFile<'a> {
    pub image: Image,
    pub weights: &'a dyn Weights,
    pub visibility: Visibility,
}

impl ObjectFile<'_> {
    pub fn write(self, out: &mut dyn io::Write) -> Result<()> {
        self.write_after(&|_| Ok(Vec::new()), out).map(drop)
    }

    /// Writes it as the only member of a static library.
    pub fn write_archive(self, out: &mut dyn io::Write) -> Result<()> {
        let system = self.image.platform.system;
        let names: Vec<String> = self.image.exported_names().map(String::from).collect();
        let size = self.write_after(&|size| archive::preamble(system, &names, size), out)?;
        Ok(out.write_all(archive::padding(size))?)
    }

    /// Writes what `preamble` makes of the object's size, then the object. Returns that size.
    fn write_after(self, preamble: stream::Preamble, out: &mut dyn io::Write) -> Result<usize> {
        weights_section::check_size(self.weights.size(), self.image.platform)?;
        stream::write_around(self.weights, |placeholder| self.lay_out(placeholder), preamble, out)
    }

    /// The object has its own copy of the code, so the image is freed before the weights are produced.
    fn lay_out<'w>(self, weights: &'w [u8]) -> Result<Object<'w>> {
        /// Linkers name this as the source of local symbols. It is fixed, so that no path affects the bytes.
        const SOURCE_NAME: &str = "olc";
        let image = &self.image;
        let platform = image.platform;
        let builder = ObjectBuilder::new(module::isa(platform)?, SOURCE_NAME, default_libcall_names())?;
        let mut module = ObjectModule::new(builder);
        let exports = match self.visibility {
            Visibility::Default => Linkage::Export,
            Visibility::Hidden => Linkage::Hidden,
        };
        let destination = Destination::Linker { withheld: coff_pages::kinds(platform) };
        let handles = module::define_for(destination, &mut module, image, exports)?;
        let mut product = module.finish();
        coff_pages::add(&mut product, &handles.withheld)?;
        for &import in &handles.weak {
            let symbol = product.function_symbol(import);
            product.object.symbol_mut(symbol).weak = true;
        }
        let functions: Vec<_> = handles.functions.iter().map(|&id| product.function_symbol(id)).collect();
        let weights_symbol = handles.weights.map(|id| product.data_symbol(id));

        let mut object = product.object;
        match platform.system {
            System::Linux | System::BareMetal => eh_frame::add(&mut object, image, &functions)?,
            System::MacOs | System::Ios => {
                compact_unwind::add(&mut object, image, &functions)?;
                eh_frame::add(&mut object, image, &functions)?;
            }
            System::Windows => windows_unwind::add(&mut object, image, &functions)?,
            System::AnyHost | System::Wasi => no_machine_code(),
        }
        linker_notes::add(&mut object, image, self.visibility);
        if let Some(symbol) = weights_symbol {
            weights_section::add(&mut object, platform, symbol, weights);
        }
        Ok(object)
    }
}
