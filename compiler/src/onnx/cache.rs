//! Changes a model's ports to those of a key-value cache that is narrowed or paged.

use olc_ir::graph::{Builder, Graph, Paging, Port, Value};
use olc_ir::{DType, Expr};

use super::{ElemType, Error, Node, Result, order};

/// How to store a key-value cache. By default, that is as the file has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheFormat {
    pub elem: Option<ElemType>,
    /// The tokens in a page.
    pub page_size: Option<usize>,
}

impl CacheFormat {
    const MAX_PAGE: usize = 1 << 16;

    pub(super) fn check(self) -> Result<()> {
        if let Some(elem) = self.elem.filter(|elem| ![ElemType::F16, ElemType::I8].contains(elem)) {
            return Err(Error::usage(format!("a cache can be of float16 or int8, not {elem}")));
        }
        match self.page_size.filter(|size| !(1..=Self::MAX_PAGE).contains(size)) {
            Some(size) => {
                Err(Error::usage(format!("a page holds 1 to {} tokens, not {size}", Self::MAX_PAGE)))
            }
            None => Ok(()),
        }
    }
}

/// The changes so far.
#[derive(Default)]
pub(super) struct CachePorts {
    pub format: CacheFormat,
    changed: bool,
    /// Outputs that follow the file's own.
    outputs: Vec<Port>,
}

/// The inputs that hold a cache before a step.
pub(crate) struct Past {
    pub elements: Value,
    pub scales: Option<Value>,
}

fn port(b: &Builder, name: String, value: Value) -> Port {
    Port { name, code: ElemType::from(b.dtype(value)).code(), shape: b.shape(value), value, labels: None }
}

fn add_input(b: &mut Builder, name: String, dtype: DType, shape: Vec<Expr>) -> Result<Value> {
    let value = b.placeholder(dtype, shape)?;
    b.graph.inputs.push(port(b, name, value));
    Ok(value)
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

impl Node<'_> {
    pub(crate) fn cache_format(&self) -> CacheFormat {
        self.frame.model.cache.borrow().format
    }

    /// Whether only the caller and this node see its input `past` and its output `present`.
    fn owns_cache(&self, past: usize, present: usize) -> bool {
        let graph = self.frame.model.proto.graph.as_ref().expect("the graph is being imported");
        let names = (self.proto.input.get(past), self.proto.output.get(present));
        let (Some(past), Some(present)) = names else { return false };
        let reads =
            |name: &str| graph.node.iter().flat_map(order::reads).filter(|read| *read == name).count();
        let is_output = |name: &str| graph.output.iter().any(|output| output.name == name);
        graph.node.as_ptr_range().contains(&std::ptr::from_ref(self.proto))
            && (reads(past), reads(present), is_output(past), is_output(present)) == (1, 0, false, true)
    }

    /// The model's page table, which is added if it has none yet. `length` is the longest sequence's.
    pub(crate) fn page_table(
        &self,
        b: &mut Builder,
        batch: &Expr,
        length: &Expr,
        size: usize,
    ) -> Result<Value> {
        let given = |size: &Expr| {
            size.as_const().is_some() || b.graph.inputs.iter().any(|port| port.shape.contains(size))
        };
        if !given(batch) || !given(length) || b.graph.paging.as_ref().is_some_and(|own| own.length != *length)
        {
            return Err(Error::unsupported(
                "cannot page its cache: the batch and the one total length must be sizes of inputs",
            ));
        }
        if b.graph.paging.is_none() {
            let [count, columns] =
                ["kv_pages", "kv_table_length"].map(|name| b.graph.add_symbol(name, false));
            b.graph.paging =
                Some(Paging { table: b.graph.inputs.len(), size, count, length: length.clone() });
            add_input(b, "kv_page_table".into(), DType::I32, vec![batch.clone(), columns.into()])?;
        }
        Ok(b.graph.inputs[b.graph.paging.as_ref().expect("it was just made").table].value)
    }

    /// Gives the chosen format to the cache at input `past` and output `present`, to which a step adds `rows`.
    pub(crate) fn reformat_cache(
        &self,
        b: &mut Builder,
        [past, present]: [usize; 2],
        rows: &[Expr],
    ) -> Result<Past> {
        let position = b.graph.inputs.iter().position(|port| Some(port.value) == self.optional(past));
        let usable =
            |&position: &usize| b.graph.inputs[position].shape.len() == 4 && self.owns_cache(past, present);
        let position = position.filter(usable).ok_or_else(|| {
            Error::unsupported("cannot narrow or page its cache")
                .help("its past must be an input of rank 4 and its present an output, and no other node may read them")
        })?;
        let Port { name, mut shape, value, .. } = b.graph.inputs[position].clone();
        for axis in [1, 3].into_iter().filter(|&axis| rows[axis].as_const().is_some()) {
            shape[axis] = rows[axis].clone();
        }
        if let Some(paging) = &b.graph.paging {
            (shape[0], shape[2]) = (paging.count.into(), paging.size.into());
        }
        let dtype = self.cache_format().elem.map_or(b.dtype(value), ElemType::storage);
        let elements = b.placeholder(dtype, shape.clone())?;
        b.graph.inputs[position] = port(b, name.clone(), elements);
        self.frame.model.cache.borrow_mut().changed = true;
        shape[3] = Expr::ONE;
        let scales = (dtype == DType::I8).then(|| add_input(b, format!("{name}.scale"), DType::F32, shape));
        Ok(Past { elements, scales: scales.transpose()? })
    }

    /// Makes an output of the scales that go with the node's output `present`.
    pub(crate) fn output_scales(&self, b: &Builder, present: usize, scales: Value) {
        let port = port(b, format!("{}.scale", self.proto.output[present]), scales);
        self.frame.model.cache.borrow_mut().outputs.push(port);
    }
}
