//! The cache of GroupQueryAttention, of which a step writes only its own rows.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use super::window::Window;
use crate::ops::common::axes::{integer, replaced};
use crate::ops::common::operands::{dims, require_shape};
use crate::ops::nn::attention::rows::{Pages, Rows};
use crate::{CacheFormat, Node, Result, StatePair};

/// Where a step's tokens lie in the cache. The tensors hold an `i64` for each entry of the batch.
pub struct Placement {
    /// No sequence is longer than this after the step.
    total: Expr,
    /// How many tokens are cached before the step, and after it.
    pub before: Value,
    pub after: Value,
    /// Whether the step's rows may end in padding that the cache has no room for.
    pub padded: bool,
    pages: Option<Pages>,
    pub window: Option<Window>,
}

/// Keys or values after a step: as its queries read them, and as the node gives them.
pub struct Cached {
    pub rows: Rows,
    pub present: Value,
}

/// A tensor of a cache with a step's rows in it, before and after any are evicted.
struct Written {
    staged: Value,
    present: Value,
}

impl Placement {
    pub fn new(node: &Node, graph: &mut Builder, batch: &Expr, length: &Expr) -> Result<Self> {
        let total = integer(graph, node.input(6)?)?;
        let has_window = node.flag_or("sliding_window_cache", false)?;
        if !(has_window && node.optional(16).is_some()) {
            graph.require([&total - length], |_| "has more new tokens than its total length".into())?;
        }
        let mut per_entry = |x: Value| graph.reshape(x, std::slice::from_ref(batch));
        let last = per_entry(node.input(5)?)?;
        let counts = node.optional(16).map(per_entry).transpose()?;
        let after = graph.map(last, |last| {
            last.scope()
                .index(last.checked(&total, "has a sequence that is longer than its total length") + 1)
        })?;
        let before = match counts {
            // Only a first prompt can be shorter than the step, which it then pads on the right.
            None => graph.map(after, |after| (after - after.scope().index(length)).max(0))?,
            Some(counts) => graph.zip([after, counts], |[after, count]| {
                let scope = after.scope();
                let problem = "has a count in \"query_seqlens\" that is out of range";
                let count = scope.index(count.checked(&(length + 1), problem));
                scope.index((after - count).checked(&(&total + 1), problem))
            })?,
        };
        // A pool of pages keeps every token, as its table has a place for each.
        let evicts = has_window && node.cache_format().page_size.is_none();
        let window = evicts.then(|| Window::new(node, graph, before, after, length)).transpose()?;
        let step = Self { total, before, after, padded: counts.is_some(), pages: None, window };
        Ok(Self { pages: step.pages(node, graph)?, ..step })
    }

    /// How many rows of the cache are in use before the step, and after it.
    pub fn rows(&self, graph: &mut Builder) -> Result<[Value; 2]> {
        let Some(window) = &self.window else { return Ok([self.before, self.after]) };
        Ok([window.to_rows(graph, self.before)?, window.to_rows(graph, self.after)?])
    }

    /// The keys or values at the node's input `past`, for a step that adds none to them.
    pub fn borrow(&self, node: &Node, graph: &mut Builder, past: usize, shape: &[Expr]) -> Result<Cached> {
        let past = node.input(past)?;
        let [_, _, held, _] = dims(graph, past, "a cache")?;
        let shape = replaced(shape, 2, held.clone());
        require_shape(graph, past, &shape, "a cache")?;
        graph.require([held - &self.total], |_| {
            "has no new keys, and a cache that is shorter than its total length".into()
        })?;
        let present = graph.reshape(past, &shape)?;
        Ok(Cached { rows: Rows::plain(graph, present), present })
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
        let [rows, columns] = dims(graph, given, "a page table")?;
        let used = self.total.div_ceil(size);
        graph.require([&rows - &batch, &batch - &rows, columns - &used], |_| {
            "needs a page table with room for the total length of each sequence".into()
        })?;
        let table = graph.compute(&[batch, used], |scope, index| {
            let page = scope.read(given, index).checked(&count, "is given a page that is not in its pool");
            scope.index(page).cast(DType::I32)
        })?;
        Ok(Some(Pages { table, size: size as i64, length: self.total.clone() }))
    }

    /// `past`, with zeros after it if it has fewer rows than the step needs.
    fn lengthen(&self, graph: &mut Builder, past: Option<Value>, new: Value) -> Result<Value> {
        let mut shape = graph.shape(new);
        shape[2] = Expr::ZERO;
        if let Some(past) = past {
            shape[2] = dims::<4>(graph, past, "a cache")?[2].clone();
            let capacity = self.window.as_ref().map_or(&shape[2], |window| &window.capacity);
            require_shape(graph, past, &replaced(&shape, 2, capacity.clone()), "a cache")?;
        }
        let held = shape[2].clone();
        shape[2] = self.window.as_ref().map_or_else(|| held.at_least(&self.total), Window::rows);
        Ok(match past {
            None => graph.fill(graph.dtype(new), &shape, 0.0)?,
            Some(past) if graph.shape(past) == shape => past,
            Some(past) => graph.compute(&shape, |scope, index| {
                scope.when(vec![held - 1 - &index[2]], scope.read(past, index), 0.0)
            })?,
        })
    }

    /// `past` with the step's rows in it.
    fn write(&self, node: &Node, graph: &mut Builder, past: Option<Value>, new: Value) -> Result<Written> {
        let rows = graph.shape(new);
        let initial = match past.zip(self.pages.as_ref()) {
            None => self.lengthen(graph, past, new)?,
            Some((pool, pages)) => {
                let shape =
                    [graph.shape(pool).remove(0), rows[1].clone(), pages.size.into(), rows[3].clone()];
                require_shape(graph, pool, &shape, "a cache")?;
                pool
            }
        };
        let ends = self.rows(graph)?;
        let staged = graph.update(initial, &rows, |scope, cache, index| {
            let [before, after] = ends.map(|x| scope.read(x, &index[..1]).as_index());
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
        let present = self.window.as_ref().map_or(Ok(staged), |window| window.evict(graph, staged))?;
        past.into_iter().for_each(|past| node.pair_state(past, present));
        if let Some(past) = past.filter(|_| self.window.is_none() && self.pages.is_none()) {
            node.offer_room(past, 2, self.total.clone());
        }
        Ok(Written { staged, present })
    }

    /// The cache at these positions among the node's inputs and outputs, after the step has added `new` to it.
    pub fn cache(
        &self,
        node: &Node,
        graph: &mut Builder,
        positions: StatePair<usize>,
        new: Value,
    ) -> Result<Cached> {
        if node.cache_format() == CacheFormat::default() {
            let Written { staged, present } = self.write(node, graph, node.optional(positions.past), new)?;
            return Ok(Cached { rows: Rows::plain(graph, staged), present });
        }
        let dtype = graph.dtype(new);
        let rows = graph.shape(new);
        let past = node.reformat_cache(graph, positions, &rows)?;
        let (new, scales) = if past.scales.is_some() {
            let ByteRows { codes, scales } = quantise(graph, new)?;
            let scales = self.write(node, graph, past.scales, scales)?;
            node.output_scales(graph, positions.present, scales.present);
            (codes, Some(scales.staged))
        } else {
            (graph.cast(new, graph.dtype(past.elements))?, None)
        };
        let Written { staged, present } = self.write(node, graph, Some(past.elements), new)?;
        Ok(Cached { rows: Rows { dtype, elements: staged, scales, pages: self.pages.clone() }, present })
    }
}

struct ByteRows {
    codes: Value,
    /// For each row, what takes 127 to its largest magnitude.
    scales: Value,
}

fn quantise(graph: &mut Builder, rows: Value) -> Result<ByteRows> {
    let magnitudes = graph.reduce(rows, &[3], FoldKind::Max, |x| x.cast(DType::F32).abs())?;
    let scales = graph.map(magnitudes, |largest| largest.cast(DType::F32) / 127.0)?;
    let codes = graph.zip([rows, scales], |[x, scale]| {
        (x.cast(DType::F32) / scale.max(f32::MIN_POSITIVE)).round_even().cast(DType::I8)
    })?;
    Ok(ByteRows { codes, scales })
}
