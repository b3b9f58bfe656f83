//! References from a function's code to what lies outside it.

use cranelift_codegen::binemit::Reloc;
use olc_ir::kernel::{DataId, FuncId, Libm, Program};

use crate::system::SystemFunction;

/// Code reaches each of these relative to its own address. What may lie further away than that allows is
/// reached through a word that holds its address, so the same code serves an object and the JIT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Function(FuncId),
    /// The function behind `Op::MissingFeature` for one variant.
    FeatureCheck(u8),
    /// Four writable bytes for that function, which start as zero.
    FeatureCache(u8),
    Data(DataId),
    /// A word with the address of the weights.
    WeightsPointer,
    /// A word with the address of a function of the C maths library.
    Libm(Libm),
    /// A word with the address of one of the operating system's functions.
    System(SystemFunction),
}

impl Symbol {
    /// What listings call it.
    pub fn name(self, program: &Program) -> String {
        match self {
            Self::Function(id) => program.functions[id].name.clone(),
            Self::FeatureCheck(variant) => format!("olc_missing_feature{variant}"),
            Self::Data(id) => id.to_string(),
            Self::Libm(function) => function.symbol(),
            Self::System(function) => function.symbol().into(),
            Self::FeatureCache(_) | Self::WeightsPointer => format!("{self:?}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    /// From the start of the function.
    pub offset: usize,
    pub kind: Reloc,
    pub symbol: Symbol,
    pub addend: i64,
}
