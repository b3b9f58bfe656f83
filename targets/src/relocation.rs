//! References from a function's code to what lies outside it.

use olc_ir::kernel::{DataId, FuncId, Libm};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Function(FuncId),
    /// The function behind `Op::MissingFeature` for one variant.
    FeatureCheck(u8),
    /// Four writable bytes for that function, which start as zero.
    FeatureCache(u8),
    Data(DataId),
    /// A word with the address of the weights, which may lie further than 2 GiB away.
    WeightsPointer,
    Libm(Libm),
}

/// The instruction that refers to a symbol. Each is relative to its own address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// The last four bytes of an x86-64 `call` of a function in another library.
    X86Import,
    /// Those of any other `call`, or of a `lea`.
    X86Local,
    /// AArch64's `bl`.
    ArmCall,
    /// `adrp`, and the `add` after it.
    ArmPage,
    ArmPageOffset,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: usize,
    pub reference: Reference,
    pub symbol: Symbol,
    pub addend: i64,
}

impl Relocation {
    /// Whether [`Self::apply`] can resolve it. The others depend on where in a page the code lies.
    pub fn needs_only_distance(&self) -> bool {
        !matches!(self.reference, Reference::ArmPage | Reference::ArmPageOffset)
    }

    /// Resolves it, given the symbol's offset from the start of `text`.
    pub fn apply(&self, text: &mut [u8], position: usize) -> Result<()> {
        let distance = position as i64 + self.addend - self.offset as i64;
        let field: &mut [u8; 4] = text[self.offset..].first_chunk_mut().expect("it lies in the code");
        let (bits, reach) = match self.reference {
            Reference::X86Import | Reference::X86Local => (distance as u32, 1 << 31),
            Reference::ArmCall => {
                (u32::from_le_bytes(*field) | (distance >> 2) as u32 & 0x03ff_ffff, 1 << 27)
            }
            Reference::ArmPage | Reference::ArmPageOffset => return Err(Error::not_legal(self)),
        };
        if !(-reach..reach).contains(&distance) {
            return Err(Error::Unsupported(format!(
                "the model's code and tables exceed {} MiB",
                reach >> 20
            )));
        }
        *field = bits.to_le_bytes();
        Ok(())
    }
}
