//! The cache of GroupQueryAttention, of which a step writes only its own rows.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use crate::onnx::ops::axes::integer;
use crate::onnx::ops::nn::attention::rows::{Pages, Rows};
use crate::onnx::ops::nn::operands::{dims, require_shape};
use crate::onnx::{CacheFormat, Node, Result};

/// Where a step's tokens lie in the cache. The tensors hold an `i64` for each entry of the batch.
pub struct Step {
    /// No sequence is longer than this after the step.
    total: Expr,
    /// How many tokens are cached before the step, and after it.
    pub before: Value,
    pub after: Value,
    /// Whether the step's rows may end in padding that the cache has no room for.
    pub padded: bool,
    pages: Option<Pages>,
}

impl Step {
    pub fn new(node: &Node, graph: &mut Builder, batch: &Expr, length: &Expr) -> Result<Self> {
        let total = integer(graph, node.input(6)?)?;
        graph.require([&total - length], |_| "has more new tokens than its total length".into())?;
        let mut per_entry = |x: Value| graph.reshape(x, std::slice::from_ref(batch));
        let (last, counts) = (per_entry(node.input(5)?)?, node.optional(16).map(per_entry).transpose()?);
        let after = graph.map(last, |last| {
            last.scope()
                .index(last.checked(&total, "has a sequence that is longer than its total length") + 1)
        })?;
        let before = match counts {
            // Only a first prompt can be shorter than the step, which it then pads on the right.
            None => graph.map(after, |after| (after - after.scope().index(length)).max(0))?,
            Some(counts) => graph.zip([after, counts], |[after, count]| {
                let (scope, problem) =
                    (after.scope(), "has a count in \"query_seqlens\" that is out of range");
                let count = scope.index(count.checked(&(length + 1), problem));
                scope.index((after - count).checked(&(&total + 1), problem))
            })?,
        };
        let step = Self { total, before, after, padded: counts.is_some(), pages: None };
        Ok(Self { pages: step.pages(node, graph)?, ..step })
    }

    /// The position of each of the step's `length` tokens.
    pub fn positions(&self, graph: &mut Builder, length: &Expr) -> Result<Value> {
        Ok(graph.compute(&[graph.count(self.before), length.clone()], |scope, index| {
            let position = scope.read(self.before, &index[..1]) + scope.index(&index[1]);
            if self.padded { position.min(scope.read(self.after, &index[..1]) - 1) } else { position }
        })?)
    }

    /// The pages that the step's sequences use, if the cache is paged.
    fn pages(&self, node: &Node, graph: &mut Builder) -> Result<Option<Pages>> {
        let Some(size) = node.cache_format().page_size else { return Ok(None) };
        let batch = graph.count(self.before);
        let given = node.page_table(graph, &batch, &self.total, size)?;
        let count = graph.graph.paging.as_ref().expect("a table comes with its paging").count.into();
        let ([rows, columns], used) = (dims(graph, given, "a page table")?, self.total.div_ceil(size));
        graph.require([&rows - &batch, &batch - &rows, columns - &used], |_| {
            "needs a page table with room for the total length of each sequence".into()
        })?;
        let table = graph.compute(&[batch, used], |scope, index| {
            let page = scope.read(given, index).checked(&count, "is given a page that is not in its pool");
            scope.index(page).cast(DType::I32)
        })?;
        Ok(Some(Pages { table, size: size as i64, length: self.total.clone() }))
    }

    /// `past`, with zeros after it if it is shorter than the total length.
    fn lengthen(&self, graph: &mut Builder, past: Option<Value>, new: Value) -> Result<Value> {
        let mut shape = graph.shape(new);
        shape[2] = Expr::ZERO;
        if let Some(past) = past {
            shape[2] = dims::<4>(graph, past, "a cache")?[2].clone();
            require_shape(graph, past, &shape, "a cache")?;
        }
        let held = shape[2].clone();
        shape[2] = held.at_least(&self.total);
        Ok(match past {
            None => graph.fill(graph.dtype(new), &shape, 0.0)?,
            Some(past) if graph.shape(past) == shape => past,
            Some(past) => graph.compute(&shape, |scope, index| {
                scope.when(vec![held - 1 - &index[2]], scope.read(past, index), 0.0)
            })?,
        })
    }

    /// `past` with the step's rows in it.
    fn write(&self, node: &Node, graph: &mut Builder, past: Option<Value>, new: Value) -> Result<Value> {
        let rows = graph.shape(new);
        let seed = match past.zip(self.pages.as_ref()) {
            None => self.lengthen(graph, past, new)?,
            Some((pool, pages)) => {
                let shape =
                    [graph.shape(pool).remove(0), rows[1].clone(), pages.size.into(), rows[3].clone()];
                require_shape(graph, pool, &shape, "a cache")?;
                pool
            }
        };
        let present = graph.update(seed, &rows, |scope, cache, index| {
            let [before, after] = [self.before, self.after].map(|x| scope.read(x, &index[..1]).as_index());
            let mut place = index.to_vec();
            place[2] = before + &index[2];
            let guards = self.padded.then(|| after - 1 - &place[2]).into_iter().collect();
            if let Some(pages) = &self.pages {
                // The table is read even for a row of padding, which may lie beyond it.
                place[2] = place[2].at_most(&self.total - 1);
                place = pages.place(scope, &place);
            }
            scope.store(cache, &place, guards, scope.read(new, index));
        })?;
        past.into_iter().for_each(|past| node.pair_state(past, present));
        Ok(present)
    }

    /// The cache at the node's input `past` and output `present`, after the step has added `new` to it.
    pub fn cache(
        &self,
        node: &Node,
        graph: &mut Builder,
        [past, present]: [usize; 2],
        new: Value,
    ) -> Result<Rows> {
        if node.cache_format() == CacheFormat::default() {
            let elements = self.write(node, graph, node.optional(past), new)?;
            return Ok(Rows::plain(graph, elements));
        }
        let (dtype, rows) = (graph.dtype(new), graph.shape(new));
        let past = node.reformat_cache(graph, [past, present], &rows)?;
        let (new, scales) = if past.scales.is_some() {
            let (codes, scales) = quantise(graph, new)?;
            let scales = self.write(node, graph, past.scales, scales)?;
            node.output_scales(graph, present, scales);
            (codes, Some(scales))
        } else {
            (graph.cast(new, graph.dtype(past.elements))?, None)
        };
        let elements = self.write(node, graph, Some(past.elements), new)?;
        Ok(Rows { dtype, elements, scales, pages: self.pages.clone() })
    }
}

/// Each row as `i8`s, and the scale that takes 127 to its largest magnitude.
fn quantise(graph: &mut Builder, rows: Value) -> Result<(Value, Value)> {
    let peaks = graph.reduce(rows, &[3], FoldKind::Max, |x| x.cast(DType::F32).abs())?;
    let scales = graph.map(peaks, |peak| peak.cast(DType::F32) / 127.0)?;
    let codes = graph.zip([rows, scales], |[x, scale]| {
        (x.cast(DType::F32) / scale.max(f32::MIN_POSITIVE)).round_even().cast(DType::I8)
    })?;
    Ok((codes, scales))
}
