//! What all the graphs of one model share: its operator sets, its files, and what its nodes say of its ports.

mod appended;
mod cache;
mod capacity;
mod last_token;
pub(crate) mod named_dims;

use std::cell::RefCell;

use olc_ir::graph::{Labels, Value};
use rustc_hash::FxHashMap;

use self::appended::AppendedCaches;
use self::cache::CachePorts;
pub(crate) use self::cache::{PAGES, TABLE_LENGTH, add_input, port};
pub(crate) use self::capacity::Room;
pub use self::capacity::{Capacity, InputAxis};
use self::last_token::LastToken;
use self::named_dims::NamedDims;
use crate::file::ExternalFiles;
use crate::proto::{GraphProto, ModelProto, OperatorSetIdProto};
use crate::{Error, ImportOptions, Result, StatePair};

/// The newest version of the default domain that olc knows.
pub const MAX_OPSET: i64 = 29;

/// The default domain has two names.
pub(crate) fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

/// Where a domain is imported more than once, the highest version binds.
pub(crate) fn opset(imports: &[OperatorSetIdProto], name: &str) -> Option<i64> {
    imports.iter().filter(|import| domain(&import.domain) == name).map(|import| import.version).max()
}

pub(crate) fn check_opsets(imports: &[OperatorSetIdProto]) -> Result<()> {
    match opset(imports, "") {
        Some(version) if !(1..=MAX_OPSET).contains(&version) => {
            Err(Error::unsupported(format!("opset {version} is unknown: olc reads opsets up to {MAX_OPSET}"))
                .help("export the model again with an older opset, or update olc")
                .whole())
        }
        _ => Ok(()),
    }
}

/// Whether the options make any cache of `graph` one that is appended to in place.
pub(crate) fn appends_in_place(graph: &GraphProto, options: &ImportOptions) -> bool {
    !AppendedCaches::find(graph, options).is_empty()
}

pub(crate) struct Model<'m> {
    pub proto: &'m ModelProto,
    pub files: ExternalFiles,
    pub options: &'m ImportOptions,
    /// Tensors that operators have named as the old and new value of one state.
    pub state: RefCell<Vec<StatePair<Value>>>,
    /// The states among them that may be longer than they need to be.
    pub rooms: RefCell<Vec<Room>>,
    pub cache: RefCell<CachePorts>,
    pub appended: RefCell<AppendedCaches>,
    pub last_token: LastToken<'m>,
    pub dims: RefCell<NamedDims>,
    /// Tensors whose columns an operator has labelled.
    pub labels: RefCell<FxHashMap<Value, Labels>>,
}

impl<'m> Model<'m> {
    pub fn new(
        proto: &'m ModelProto,
        graph: &'m GraphProto,
        files: ExternalFiles,
        options: &'m ImportOptions,
        dims: NamedDims,
    ) -> Self {
        Self {
            proto,
            files,
            options,
            state: RefCell::default(),
            cache: RefCell::new(CachePorts { format: options.cache, ..CachePorts::default() }),
            rooms: RefCell::default(),
            appended: RefCell::new(AppendedCaches::find(graph, options)),
            last_token: LastToken::find(graph, options),
            dims: RefCell::new(dims),
            labels: RefCell::default(),
        }
    }
}
