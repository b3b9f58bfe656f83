//! Changes a model's ports to those of a key-value cache that is narrowed or paged.

use olc_ir::graph::{Builder, Paging, Port, Value};
use olc_ir::{DType, Expr};

use super::Node;
use crate::file::order;
use crate::model::{PAGES, TABLE_LENGTH, add_input, port};
use crate::{CacheFormat, ElemType, Error, Result, StatePair, Typed};

/// The inputs that hold a cache before a step.
pub(crate) struct Past {
    pub elements: Value,
    pub scales: Option<Value>,
}

impl Node<'_> {
    pub(crate) fn cache_format(&self) -> CacheFormat {
        self.model.cache.borrow().format
    }

    /// Whether only the caller and this node see its input `past` and its output `present`.
    fn owns_cache(&self, past: usize, present: usize) -> bool {
        let graph = self.model.proto.graph.as_ref().expect("the graph is being imported");
        let Some(past) = self.proto.input.get(past) else { return false };
        let Some(present) = self.proto.output.get(present) else { return false };
        let reads =
            |name: &str| graph.node.iter().flat_map(order::reads).filter(|read| *read == name).count();
        let is_output = |name: &str| graph.output.iter().any(|output| output.name == name);
        graph.node.as_ptr_range().contains(&std::ptr::from_ref(self.proto))
            && reads(past) == 1
            && !is_output(past)
            && reads(present) == 0
            && is_output(present)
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
            let mut dimension =
                |name| self.model.options.range(name).map(|range| b.graph.add_size(name, range));
            let count = dimension(PAGES)?;
            let columns = dimension(TABLE_LENGTH)?;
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
        StatePair { past, present }: StatePair<usize>,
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
            shape[0] = paging.count.into();
            shape[2] = paging.size.into();
        }
        let dtype = self.cache_format().elem.map_or(b.dtype(value), ElemType::storage);
        let elements = b.placeholder(dtype, shape.clone())?;
        b.graph.inputs[position] = port(b, name.clone(), elements);
        self.model.cache.borrow_mut().changed = true;
        shape[3] = Expr::ONE;
        let scales = (dtype == DType::I8).then(|| add_input(b, format!("{name}.scale"), DType::F32, shape));
        Ok(Past { elements, scales: scales.transpose()? })
    }

    /// The result of this Concat of `parts`, if it lengthens a cache that is kept in place.
    pub(crate) fn append_to_cache(&self, b: &mut Builder, parts: &[Typed]) -> Result<Option<Typed>> {
        let Some(step) = self.model.appended.borrow_mut().append(b, self.proto, parts)? else {
            return Ok(None);
        };
        self.pair_state(step.room.past, step.present);
        self.model.rooms.borrow_mut().push(step.room);
        Ok(Some(parts[0].with(step.joined)))
    }

    /// Makes an output of the scales that go with the node's output `present`.
    pub(crate) fn output_scales(&self, b: &Builder, present: usize, scales: Value) {
        let port = port(b, format!("{}.scale", self.proto.output[present]), scales);
        self.model.cache.borrow_mut().outputs.push(port);
    }
}
