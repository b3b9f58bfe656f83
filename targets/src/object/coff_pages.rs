//! Adds the relocations by which AArch64 code forms an address to a COFF object, which `cranelift-object` cannot.

use cranelift_codegen::binemit::Reloc;
use cranelift_module::{DataId, FuncId, ModuleRelocTarget};
use cranelift_object::ObjectProduct;
use object::write::Relocation;
use object::{RelocationFlags, pe};

use crate::error::{Error, Result};
use crate::module::Withheld;
use crate::{Architecture, Platform, System};

/// The kinds of relocation that must be withheld from the module.
pub fn kinds(platform: Platform) -> &'static [Reloc] {
    match (platform.architecture, platform.system) {
        (Architecture::Aarch64, System::Windows) => {
            &[Reloc::Aarch64AdrPrelPgHi21, Reloc::Aarch64AddAbsLo12Nc]
        }
        _ => &[],
    }
}

pub fn add(product: &mut ObjectProduct, withheld: &[Withheld]) -> Result<()> {
    for Withheld { function, relocation } in withheld {
        let typ = match relocation.kind {
            Reloc::Aarch64AdrPrelPgHi21 => pe::IMAGE_REL_ARM64_PAGEBASE_REL21,
            Reloc::Aarch64AddAbsLo12Nc => pe::IMAGE_REL_ARM64_PAGEOFFSET_12A,
            other => return Err(Error::not_legal(other)),
        };
        let symbol = match &relocation.name {
            name @ ModuleRelocTarget::User { namespace: 0, .. } => {
                product.function_symbol(FuncId::from_name(name))
            }
            name => product.data_symbol(DataId::from_name(name)),
        };
        let function = product.object.symbol(product.function_symbol(*function));
        let section = function.section.id().expect("it is defined");
        let offset = function.value + u64::from(relocation.offset);
        let relocation =
            Relocation { offset, symbol, addend: relocation.addend, flags: RelocationFlags::Coff { typ } };
        product.object.add_relocation(section, relocation).map_err(Error::internal)?;
    }
    Ok(())
}
