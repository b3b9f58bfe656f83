//! An image as bytes, from which another process can load it with no compiling.
//!
//! Users keep these bytes. Postcard knows fields and variants by their positions, so the types and lists here, and
//! [`Unwind`], may only gain entries at their ends. Any other change needs a new version of the file around them.

use cranelift_codegen::binemit::Reloc;
use cranelift_entity::EntityRef;
use olc_ir::kernel::{DataId, FuncId, Libm};
use serde::{Deserialize, Serialize};

use crate::Platform;
use crate::code::Code;
use crate::error::{Error, Result};
use crate::image::{Image, NamedCode};
use crate::relocation::{Relocation, Symbol};
use crate::system::SystemFunction;
use crate::unwind::Unwind;

const KINDS: [Reloc; 5] = {
    use Reloc::*;
    [X86PCRel4, X86CallPCRel4, Arm64Call, Aarch64AdrPrelPgHi21, Aarch64AddAbsLo12Nc]
};

const C_FUNCTIONS: [Libm; 17] = {
    use Libm::*;
    [Exp, Log, Tanh, Erf, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Pow, Fmod]
};

#[derive(Serialize, Deserialize)]
struct StoredImage<'a> {
    triple: &'a str,
    functions: Vec<StoredFunction<'a>>,
    first_feature_check: usize,
    tables: Vec<&'a [u8]>,
    stack_bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct StoredFunction<'a> {
    name: &'a str,
    exported: bool,
    bytes: &'a [u8],
    instructions: usize,
    frame_bytes: usize,
    relocations: Vec<StoredRelocation>,
    unwind: Unwind,
}

#[derive(Serialize, Deserialize)]
struct StoredRelocation {
    offset: usize,
    /// Its position in [`KINDS`].
    kind: usize,
    symbol: StoredSymbol,
    addend: i64,
}

#[derive(Serialize, Deserialize)]
enum StoredSymbol {
    Function(usize),
    FeatureCheck(u8),
    FeatureCache(u8),
    Data(usize),
    WeightsPointer,
    /// Its position in [`C_FUNCTIONS`].
    Libm(usize),
    System(SystemFunction),
}

fn number_of<T: PartialEq + std::fmt::Debug>(item: T, list: &[T]) -> Result<usize> {
    list.iter()
        .position(|own| *own == item)
        .ok_or_else(|| Error::Internal(format!("{item:?} cannot be stored")))
}

fn unknown() -> Error {
    Error::Unsupported("the compiled code is in a form that only a newer olc reads".into())
}

impl StoredRelocation {
    fn new(&Relocation { offset, kind, symbol, addend }: &Relocation) -> Result<Self> {
        let symbol = match symbol {
            Symbol::Function(id) => StoredSymbol::Function(id.index()),
            Symbol::FeatureCheck(variant) => StoredSymbol::FeatureCheck(variant),
            Symbol::FeatureCache(variant) => StoredSymbol::FeatureCache(variant),
            Symbol::Data(id) => StoredSymbol::Data(id.index()),
            Symbol::WeightsPointer => StoredSymbol::WeightsPointer,
            Symbol::Libm(function) => StoredSymbol::Libm(number_of(function, &C_FUNCTIONS)?),
            Symbol::System(function) => StoredSymbol::System(function),
        };
        Ok(Self { offset, kind: number_of(kind, &KINDS)?, symbol, addend })
    }

    fn restore(self) -> Result<Relocation> {
        let symbol = match self.symbol {
            StoredSymbol::Function(number) => Symbol::Function(FuncId::new(number)),
            StoredSymbol::FeatureCheck(variant) => Symbol::FeatureCheck(variant),
            StoredSymbol::FeatureCache(variant) => Symbol::FeatureCache(variant),
            StoredSymbol::Data(number) => Symbol::Data(DataId::new(number)),
            StoredSymbol::WeightsPointer => Symbol::WeightsPointer,
            StoredSymbol::Libm(number) => Symbol::Libm(*C_FUNCTIONS.get(number).ok_or_else(unknown)?),
            StoredSymbol::System(function) => Symbol::System(function),
        };
        let kind = *KINDS.get(self.kind).ok_or_else(unknown)?;
        Ok(Relocation { offset: self.offset, kind, symbol, addend: self.addend })
    }
}

impl<'a> StoredFunction<'a> {
    fn new(NamedCode { name, exported, code }: &'a NamedCode) -> Result<Self> {
        Ok(Self {
            name,
            exported: *exported,
            bytes: &code.bytes,
            instructions: code.instructions,
            frame_bytes: code.frame_bytes,
            relocations: code.relocations.iter().map(StoredRelocation::new).collect::<Result<_>>()?,
            unwind: code.unwind.clone(),
        })
    }

    fn restore(self) -> Result<NamedCode> {
        let Self { name, exported, bytes, instructions, frame_bytes, relocations, unwind } = self;
        let relocations = relocations.into_iter().map(StoredRelocation::restore).collect::<Result<_>>()?;
        let code = Code { bytes: bytes.into(), instructions, frame_bytes, relocations, unwind };
        Ok(NamedCode { name: name.into(), exported, code })
    }
}

impl Image {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let stored = StoredImage {
            triple: &self.platform.to_string(),
            functions: self.functions.iter().map(StoredFunction::new).collect::<Result<_>>()?,
            first_feature_check: self.first_feature_check,
            tables: self.tables.values().map(Vec::as_slice).collect(),
            stack_bytes: self.stack_bytes,
        };
        postcard::to_stdvec(&stored).map_err(Error::internal)
    }

    /// Reads what [`Self::to_bytes`] gave. It is for the caller to know that the bytes are whole, and to trust them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored: StoredImage = postcard::from_bytes(bytes).map_err(|_| unknown())?;
        Ok(Self {
            platform: Platform::named(stored.triple)?,
            functions: stored.functions.into_iter().map(StoredFunction::restore).collect::<Result<_>>()?,
            first_feature_check: stored.first_feature_check,
            tables: stored.tables.into_iter().map(Vec::from).collect(),
            stack_bytes: stored.stack_bytes,
        })
    }
}
