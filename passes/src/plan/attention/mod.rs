//! Turns an attention fold into stages that stream through the keys, one block at a time.
//!
//! A tile is a block of queries. It keeps each query's greatest score so far, the sum of its
//! weights and its weighted sum of values, and rescales them when the greatest score grows. So the
//! memory needed does not depend on the number of keys. Vectors run across the queries, which
//! makes the softmax elementwise and lets the keys be read as they lie. Every stage is an ordinary
//! compute, and is scheduled and generated like any other.

mod asides;

use olc_ir::expr::flatten;
use olc_ir::graph::{
    Binary, Compute, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Store, Unary, Value, Writer, keep_reads,
};
use olc_ir::{Axis, DType, Expr, Machine, Number, Sym};

use crate::estimate;

/// With no more queries than this, vectors run along the keys' own elements instead.
const FEW_QUERIES: i64 = 4;

/// A stage whose compute is still to be scheduled.
pub enum Draft {
    Compute(Compute),
    Repeat { sym: Sym, count: Expr, stages: Vec<Draft> },
    Bind { sym: Sym, buffer: Value, position: i32 },
}

pub struct Streamed {
    pub grid: Vec<(Sym, Expr)>,
    pub stages: Vec<Draft>,
    pub scratch: Vec<(Value, Expr)>,
}

/// A scratch buffer, seen as row-major.
#[derive(Clone)]
struct Table {
    buffer: Value,
    shape: Vec<Expr>,
    /// Whether its last axis, the queries, lies outermost instead.
    turned: bool,
}

impl Table {
    fn address(&self, index: &[Expr]) -> Vec<Expr> {
        let (mut index, mut shape) = (index.to_vec(), self.shape.clone());
        if self.turned {
            index.rotate_right(1);
            shape.rotate_right(1);
        }
        vec![flatten(&index, &shape)]
    }

    fn read(&self, graph: &Graph, writer: &mut Writer, index: &[Expr]) -> Scalar {
        writer.read(graph, self.buffer, self.address(index))
    }

    fn store(&self, writer: &mut Writer, index: &[Expr], value: Scalar) {
        writer.store(Store { target: self.buffer, index: self.address(index), guards: Vec::new(), value });
    }
}

struct Streamer<'a> {
    graph: &'a mut Graph,
    compute: &'a Compute,
    result: Scalar,
    fold: &'a Fold,
    /// The type of the scratch, which is f32 for the 16-bit floats.
    dtype: DType,
    /// The axes that only the values have.
    columns: Vec<Axis>,
    query: Option<Axis>,
    /// The tile's position on the other axes, and its first query.
    origin: Vec<(Axis, Expr)>,
    /// How many queries the tile has, and the most that any has.
    queries: (Expr, i64),
    scratch: Vec<(Value, Expr)>,
}

/// The stages for `compute`, which has flat addresses, if it holds an attention fold.
pub fn stream(graph: &mut Graph, compute: &Compute, machine: &Machine) -> Option<Streamed> {
    let (result, fold) = compute.folds().find(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. }))?;
    let dependence = compute.dependence();
    let (of_score, of_value) =
        (dependence.of(fold.terms[0]).union(dependence.of_exprs(&fold.guards)), dependence.of(fold.terms[1]));
    let (rest, columns): (Vec<Axis>, Vec<Axis>) =
        compute.axes.iter().partition(|&&axis| of_score.contains(axis));
    let query = rest
        .iter()
        .copied()
        .filter(|&axis| !of_value.contains(axis))
        .max_by_key(|&axis| estimate::size(&compute.extents[axis]) as i64);
    // Heads that share their keys and values, as an axis and their number.
    let siblings = rest.iter().filter(|&&axis| !of_value.contains(axis) && Some(axis) != query);
    let siblings = siblings.filter_map(|&axis| Some((axis, compute.extents[axis].as_const()?))).next_back();
    let dtype = if compute.dtype(result) == DType::F64 { DType::F64 } else { DType::F32 };
    let total = query.map_or(Expr::ONE, |axis| compute.extents[axis].clone());
    let block = query_block(&total, machine.lanes(dtype.bytes()) as i64, machine);
    let (mut grid, mut origin) = (Vec::new(), Vec::new());
    for axis in rest.into_iter().filter(|&axis| Some(axis) != query).chain(query) {
        let (tile, step) = (graph.add_symbol("tile", false), if Some(axis) == query { block } else { 1 });
        grid.push((tile, compute.extents[axis].div_ceil(step)));
        origin.push((axis, Expr::from(tile) * step));
    }
    let left = query.and(origin.last()).map_or(Expr::ONE, |(_, first)| &total - first);
    let mut streamer = Streamer {
        graph,
        compute,
        result,
        fold,
        dtype,
        columns,
        query,
        origin,
        queries: (Expr::ONE, 1),
        scratch: Vec::new(),
    };
    // The last tile may have few queries even if the others have many.
    let (count, remainder) =
        (left.at_most(block).at_least(0), total.as_const().map(|total| (total - 1) % block + 1));
    let siblings = siblings.filter(|&(_, heads)| remainder.is_none() && (2..=block).contains(&heads));
    let few = (-&left + FEW_QUERIES).step();
    let variants = match remainder {
        Some(last) if last == block || total == last => vec![(Expr::ONE, last.into(), last)],
        Some(last) => {
            vec![((&left - block).step(), block.into(), block), ((-&left + last).step(), last.into(), last)]
        }
        None => {
            let many = ((&left - FEW_QUERIES - 1).step(), count.clone(), block);
            [many]
                .into_iter()
                .chain(siblings.is_none().then(|| (few.clone(), count.clone(), FEW_QUERIES)))
                .collect()
        }
    };
    let stages = variants.into_iter().map(|(count, queries, most)| {
        streamer.queries = (queries, most);
        Draft::Repeat {
            sym: streamer.graph.add_symbol("once", false),
            count,
            stages: streamer.stages(machine),
        }
    });
    let mut stages: Vec<Draft> = stages.collect();
    stages.extend(siblings.map(|siblings| streamer.across_heads(siblings, few * count, machine)));
    Some(Streamed { grid, stages, scratch: streamer.scratch })
}

/// The queries of a tile: as many vectors of them as a register tile is wide.
fn query_block(total: &Expr, lanes: i64, machine: &Machine) -> i64 {
    let block = lanes * if machine.vector_registers >= 32 { 4 } else { 6 };
    total.as_const().map_or(block, |total| block.min(total.max(1)))
}

impl<'a> Streamer<'a> {
    /// Takes the tile's `count` queries one by one, each for all `heads` along `axis` in one pass
    /// over the keys. The first head's tile does the work of the others.
    fn across_heads(&mut self, (axis, heads): (Axis, i64), mut count: Expr, machine: &Machine) -> Draft {
        let sym = self.graph.add_symbol("query", false);
        for (own, first) in &mut self.origin {
            if *own == axis {
                count = count * std::mem::take(first).equals(0);
            } else if Some(*own) == self.query {
                *first = &*first + Expr::from(sym);
            }
        }
        (self.query, self.queries) = (Some(axis), (heads.into(), heads));
        Draft::Repeat { sym, count, stages: self.stages(machine) }
    }

    fn table(&mut self, dtype: DType, leading: &[Expr], turned: bool) -> Table {
        let width = if turned { self.queries.1 } else { (self.queries.1 as u64).next_multiple_of(16) as i64 };
        let shape = [leading, &[width.into()]].concat();
        let elements: Expr = shape.iter().product();
        let buffer = self.graph.add_value(dtype, vec![elements.clone()]);
        self.scratch.push((buffer, elements));
        Table { buffer, shape, turned }
    }

    /// Starts a compute over `leading` and the tile's queries, with a copier for the tile's point.
    fn over(&self, leading: &[Expr]) -> (Writer, Vec<Expr>, Copier<'a>) {
        let (writer, index) = Writer::over(leading.iter().cloned().chain([self.queries.0.clone()]));
        let mut copier = Copier::at(self.compute, &[]);
        for (axis, first) in &self.origin {
            copier.bind(
                *axis,
                if Some(*axis) == self.query { first + &index[leading.len()] } else { first.clone() },
            );
        }
        (writer, index, copier)
    }

    fn extents(&self, axes: &[Axis]) -> Vec<Expr> {
        axes.iter().map(|&axis| self.compute.extents[axis].clone()).collect()
    }

    fn key(&self) -> Axis {
        self.fold.axes[0]
    }

    fn widened(&self, writer: &mut Writer, scalar: Scalar) -> Scalar {
        writer.push(ScalarOp::Cast(scalar), self.dtype)
    }

    /// The contraction of queries with keys inside the score, and which of its terms is the query.
    fn product(&self) -> Option<(Scalar, &'a Fold, usize)> {
        let (cone, dependence) = (self.compute.cone([self.fold.terms[0]]), self.compute.dependence());
        let (scalar, dot) = self
            .compute
            .folds()
            .find(|(scalar, fold)| cone[*scalar] && fold.kind == FoldKind::Dot && fold.guards.is_empty())?;
        Some((scalar, dot, dot.terms.iter().position(|&term| !dependence.of(term).contains(self.key()))?))
    }

    /// The first key and the end of the keys that any query of the tile sees, and the guards that
    /// those bounds do not make needless.
    fn key_range(&mut self, stages: &mut Vec<Draft>) -> (Expr, Expr, Vec<Expr>) {
        let (key, dependence) = (self.key(), self.compute.dependence());
        let extent = self.compute.extents[key].clone();
        if self.fold.guards.is_empty() {
            return (Expr::ZERO, extent, Vec::new());
        }
        let (mut writer, mut remaining) = (Writer::default(), Vec::new());
        let (mut first, mut end) = (Expr::ZERO, extent);
        for guard in &self.fold.guards {
            let slope = |axis: Option<Axis>| {
                let hidden = |axis: Axis| dependence.of_exprs([&guard.at(axis, &Expr::ZERO)]).contains(axis);
                axis.map_or(Some(0), |axis| guard.stride(axis).filter(|_| !hidden(axis))?.as_const())
            };
            let (Some(along_keys @ (1 | -1)), Some(along_queries)) = (slope(Some(key)), slope(self.query))
            else {
                remaining.push(guard.clone());
                continue;
            };
            remaining.extend((along_queries != 0).then(|| guard.clone()));
            let mut copier = Copier::at(self.compute, &[]);
            for (axis, start) in &self.origin {
                copier.bind(
                    *axis,
                    if Some(*axis) == self.query && along_queries > 0 {
                        start + &self.queries.0 - 1
                    } else {
                        start.clone()
                    },
                );
            }
            copier.bind(key, Expr::ZERO);
            let slack = copier.expr(&mut writer, guard, &mut keep_reads);
            if along_keys == 1 { first = first.at_least(-slack) } else { end = end.at_most(slack + 1) }
        }
        let buffer = self.table(DType::I64, &[], false).buffer;
        let bounds = [0, 1].map(|_| self.graph.add_symbol("key", false));
        for (position, bound) in [first.clone(), end.at_least(&first)].into_iter().enumerate() {
            let value = writer.push(ScalarOp::Index(bound), DType::I64);
            writer.store(Store { target: buffer, index: vec![position.into()], guards: Vec::new(), value });
        }
        stages.push(Draft::Compute(writer.finish(None)));
        stages.extend(bounds.iter().zip(0..).map(|(&sym, position)| Draft::Bind { sym, buffer, position }));
        (if first == 0 { first } else { bounds[0].into() }, bounds[1].into(), remaining)
    }

    fn stages(&mut self, machine: &Machine) -> Vec<Draft> {
        let (few, columns) = (self.queries.1 <= FEW_QUERIES, self.extents(&self.columns));
        let mut stages = Vec::new();
        let (first, end, guards) = self.key_range(&mut stages);
        let most = (machine.l1 as i64 * 3 / 4 / (self.queries.1.max(16) * self.dtype.bytes() as i64) / 12
            * 12)
            .max(12);
        let keys = &end - &first;
        let block = keys.as_const().map_or(most, |keys| {
            if keys <= most {
                keys.max(1)
            } else {
                Expr::from(keys).div_ceil(Expr::from(keys).div_ceil(most)).div_ceil(6).offset() * 6
            }
        });
        let along_columns = self.columns.last().is_some_and(|&axis| {
            let cone = self.compute.cone([self.fold.terms[1]]);
            self.compute.reads().all(|(read, _, index)| {
                !cone[read] || index[0].stride(axis).is_some_and(|stride| stride == 1)
            })
        });
        let state = State {
            scores: self.table(
                self.dtype,
                &[(block as u64).next_multiple_of(if few { 16 } else { 1 }).cast_signed().into()],
                few,
            ),
            peak: self.table(self.dtype, &[], false),
            decay: self.table(self.dtype, &[], false),
            weight: self.table(self.dtype, &[], false),
            sums: self.table(self.dtype, &columns, few || along_columns),
        };
        stages.extend(self.start(&state).map(Draft::Compute));
        let packed = self.product().filter(|_| !few).map(|(_, dot, side)| {
            let table = self.table(self.compute.dtype(dot.terms[side]), &self.extents(&dot.axes), false);
            let (mut writer, index, mut copier) = self.over(&self.extents(&dot.axes));
            dot.axes.iter().zip(&index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
            let value = copier.scalar(&mut writer, dot.terms[side], &mut keep_reads);
            table.store(&mut writer, &index, value);
            stages.push(Draft::Compute(writer.finish(None)));
            table
        });
        let sym = self.graph.add_symbol("block", false);
        let start = Expr::from(sym) * block;
        let length =
            if keys.modulo(block) == 0 { block.into() } else { (&keys - &start).at_most(block).at_least(0) };
        let keys_here = Keys { first: first + start, length };
        let asides = if few { Vec::new() } else { self.asides(block) };
        let tables = asides.iter().map(|(part, table)| self.tabulate(*part, table, &keys_here));
        let steps = tables
            .chain([self.score(&state, &keys_here, (packed.as_ref(), &asides), &guards)])
            .chain(self.weigh(&state, &keys_here));
        let steps = steps.chain([self.accumulate(&state, &keys_here)]).map(Draft::Compute).collect();
        stages.push(Draft::Repeat { sym, count: keys.div_ceil(block), stages: steps });
        stages.extend(self.finish(&state).map(Draft::Compute));
        stages
    }

    fn start(&self, state: &State) -> [Compute; 2] {
        // The lowest finite score keeps a row whose scores are all minus infinity so far from becoming NaN.
        let lowest = if self.dtype == DType::F64 { f64::MIN } else { f32::MIN.into() };
        let fill = |leading: &[Expr], tables: &[(&Table, f64)]| {
            let (mut writer, index, _) = self.over(leading);
            for (table, value) in tables {
                let value = writer.float(*value, self.dtype);
                table.store(&mut writer, &index, value);
            }
            writer.finish(None)
        };
        [
            fill(&[], &[(&state.peak, lowest), (&state.weight, 0.0)]),
            fill(&self.extents(&self.columns), &[(&state.sums, 0.0)]),
        ]
    }

    /// A table for each part of the score that has a stage of its own.
    fn asides(&mut self, block: i64) -> Vec<(Scalar, Table)> {
        let compute = self.compute;
        let parts =
            self.query.map_or_else(Vec::new, |query| asides::find(compute, self.fold, query, self.dtype));
        parts
            .into_iter()
            .map(|part| (part, self.table(compute.dtype(part), &[block.into()], false)))
            .collect()
    }

    fn tabulate(&self, part: Scalar, table: &Table, keys: &Keys) -> Compute {
        let (mut writer, index, mut copier) = self.over(std::slice::from_ref(&keys.length));
        copier.bind(self.key(), &keys.first + &index[0]);
        let value = copier.scalar(&mut writer, part, &mut keep_reads);
        table.store(&mut writer, &index, value);
        writer.finish(None)
    }

    fn score(
        &self,
        state: &State,
        keys: &Keys,
        (packed, asides): (Option<&Table>, &[(Scalar, Table)]),
        guards: &[Expr],
    ) -> Compute {
        let (mut writer, index, mut copier) = self.over(std::slice::from_ref(&keys.length));
        copier.bind(self.key(), &keys.first + &index[0]);
        for (part, table) in asides {
            copier.replace(*part, table.read(self.graph, &mut writer, &index));
        }
        if let (Some(table), Some((_, dot, side))) = (packed, self.product()) {
            let mut at: Vec<Expr> =
                self.extents(&dot.axes).into_iter().map(|extent| writer.axis(extent).into()).collect();
            dot.axes.iter().zip(&at).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
            at.push(index[1].clone());
            copier.replace(dot.terms[side], table.read(self.graph, &mut writer, &at));
        }
        let score = copier.scalar(&mut writer, self.fold.terms[0], &mut keep_reads);
        let mut score = self.widened(&mut writer, score);
        // Every key of the block exists, so a hidden one is scored with the rest and then dropped.
        let hidden = writer.float(f64::NEG_INFINITY, self.dtype);
        let [yes, no] = [1, 0].map(|bit| writer.push(ScalarOp::Const(Number(bit)), DType::Bool));
        let guards = copier.exprs(&mut writer, guards, &mut keep_reads);
        let seen = writer.push(ScalarOp::When { guards, then: yes, otherwise: no }, DType::Bool);
        score = writer.push(ScalarOp::Select(seen, score, hidden), self.dtype);
        state.scores.store(&mut writer, &index, score);
        writer.finish(None)
    }

    /// Folds the block's scores or weights for the query at `index`.
    fn over_keys(
        &self,
        state: &State,
        keys: &Keys,
        writer: &mut Writer,
        index: &Expr,
        kind: FoldKind,
    ) -> Scalar {
        let key = writer.axis(keys.length.clone());
        let term = state.scores.read(self.graph, writer, &[key.into(), index.clone()]);
        writer.push(
            ScalarOp::Fold(Fold {
                kind,
                axes: vec![key],
                guards: Vec::new(),
                terms: [term].into_iter().collect(),
            }),
            self.dtype,
        )
    }

    fn exp_of_difference(&self, writer: &mut Writer, a: Scalar, b: Scalar) -> Scalar {
        let difference = writer.binary(Binary::Sub, a, b);
        writer.push(ScalarOp::Unary(Unary::ExpOfNonpositive, difference), self.dtype)
    }

    /// Raises the peaks, turns the scores into weights, and adds them up.
    fn weigh(&self, state: &State, keys: &Keys) -> [Compute; 3] {
        let (mut writer, index, _) = self.over(&[]);
        let (old, new) = (
            state.peak.read(self.graph, &mut writer, &index),
            self.over_keys(state, keys, &mut writer, &index[0], FoldKind::Peak),
        );
        let peak = writer.binary(Binary::Max, old, new);
        let decay = self.exp_of_difference(&mut writer, old, peak);
        state.decay.store(&mut writer, &index, decay);
        state.peak.store(&mut writer, &index, peak);
        let raise = writer.finish(None);

        let (mut writer, index, _) = self.over(std::slice::from_ref(&keys.length));
        let (score, peak) = (
            state.scores.read(self.graph, &mut writer, &index),
            state.peak.read(self.graph, &mut writer, &index[1..]),
        );
        let weight = self.exp_of_difference(&mut writer, score, peak);
        state.scores.store(&mut writer, &index, weight);
        let weights = writer.finish(None);

        let (mut writer, index, _) = self.over(&[]);
        let sum = self.over_keys(state, keys, &mut writer, &index[0], FoldKind::Sum);
        self.add_decayed(state, &state.weight, &mut writer, &index, sum);
        [raise, weights, writer.finish(None)]
    }

    /// Rescales an element of `table` to the new peak, and adds to it.
    fn add_decayed(&self, state: &State, table: &Table, writer: &mut Writer, index: &[Expr], term: Scalar) {
        let (old, decay) = (
            table.read(self.graph, writer, index),
            state.decay.read(self.graph, writer, &index[index.len() - 1..]),
        );
        let kept = writer.binary(Binary::Mul, old, decay);
        let sum = writer.binary(Binary::Add, kept, term);
        table.store(writer, index, sum);
    }

    fn over_columns(&self) -> (Writer, Vec<Expr>, Copier<'a>) {
        let (writer, index, mut copier) = self.over(&self.extents(&self.columns));
        self.columns.iter().zip(&index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        (writer, index, copier)
    }

    fn accumulate(&self, state: &State, keys: &Keys) -> Compute {
        let (mut writer, index, mut copier) = self.over_columns();
        let key = writer.axis(keys.length.clone());
        copier.bind(self.key(), &keys.first + key);
        let weight =
            state.scores.read(self.graph, &mut writer, &[key.into(), index[index.len() - 1].clone()]);
        let value = copier.scalar(&mut writer, self.fold.terms[1], &mut keep_reads);
        let terms = [weight, self.widened(&mut writer, value)].into();
        let sum = writer.push(
            ScalarOp::Fold(Fold { kind: FoldKind::Dot, axes: vec![key], guards: Vec::new(), terms }),
            self.dtype,
        );
        self.add_decayed(state, &state.sums, &mut writer, &index, sum);
        writer.finish(None)
    }

    /// Divides by the weights, and runs the rest of the original compute on the result.
    fn finish(&self, state: &State) -> [Compute; 2] {
        let (mut writer, index, _) = self.over(&[]);
        let (one, weight) =
            (writer.float(1.0, self.dtype), state.weight.read(self.graph, &mut writer, &index));
        let inverse = writer.binary(Binary::Div, one, weight);
        state.weight.store(&mut writer, &index, inverse);
        let invert = writer.finish(None);

        let (mut writer, index, mut copier) = self.over_columns();
        let (sum, inverse) = (
            state.sums.read(self.graph, &mut writer, &index),
            state.weight.read(self.graph, &mut writer, &index[index.len() - 1..]),
        );
        let mut mean = writer.binary(Binary::Mul, sum, inverse);
        if self.fold.kind == (FoldKind::Attention { zero_if_nan: true }) {
            let [infinity, zero] = [f64::INFINITY, 0.0].map(|value| writer.float(value, self.dtype));
            let weighed = writer.binary(Binary::Lt, inverse, infinity);
            mean = writer.push(ScalarOp::Select(weighed, mean, zero), self.dtype);
        }
        copier.replace(self.result, writer.push(ScalarOp::Cast(mean), self.compute.dtype(self.result)));
        writer.copy_stores(&mut copier, &mut keep_reads);
        [invert, writer.finish(None)]
    }
}

/// What a tile keeps for each of its queries.
struct State {
    /// The scores of one block of keys, and then their weights.
    scores: Table,
    peak: Table,
    /// What the last rise of the peak has multiplied earlier weights by.
    decay: Table,
    weight: Table,
    sums: Table,
}

/// One block of keys.
struct Keys {
    first: Expr,
    length: Expr,
}
