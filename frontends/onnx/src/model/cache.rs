//! What a key-value cache that is narrowed or paged has changed in a model's ports.

use olc_ir::graph::{Builder, Graph, Port, Value};
use olc_ir::{DType, Expr};

use crate::{CacheFormat, ElemType, Error, Result};

/// The dimensions that paging adds: the pages in a pool, and the columns of the page table.
pub(crate) const PAGES: &str = "kv_pages";
pub(crate) const TABLE_LENGTH: &str = "kv_table_length";

/// A port that the file does not have.
pub(crate) fn port(b: &Builder, name: String, value: Value) -> Port {
    Port {
        name,
        code: ElemType::from(b.dtype(value)).code(),
        shape: b.shape(value),
        value,
        packed_bits: None,
        labels: None,
        absent: Vec::new(),
    }
}

pub(crate) fn add_input(b: &mut Builder, name: String, dtype: DType, shape: Vec<Expr>) -> Result<Value> {
    let value = b.placeholder(dtype, shape)?;
    b.graph.inputs.push(port(b, name, value));
    Ok(value)
}

/// The changes so far.
#[derive(Default)]
pub(crate) struct CachePorts {
    pub format: CacheFormat,
    pub changed: bool,
    /// Outputs that follow the file's own.
    pub outputs: Vec<Port>,
}

impl CachePorts {
    /// Adds the outputs, once the file's own are there.
    pub fn finish(self, graph: &mut Graph) -> Result<()> {
        if self.format != CacheFormat::default() && !self.changed {
            return Err(Error::usage("the model has no key-value cache to narrow or page")
                .help("only GroupQueryAttention has one"));
        }
        graph.outputs.extend(self.outputs);
        Ok(())
    }
}
