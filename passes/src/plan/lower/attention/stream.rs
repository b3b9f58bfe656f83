//! The stages of one tile of attention: a softmax that is kept up to date as the keys go by.

use olc_ir::plan::{Op, Stage};
use olc_ir::scalar::{Binary, Fold, FoldKind, Scalar, Unary, keep_reads};
use olc_ir::{DType, Expr, Number};

use super::keys::Keys;
use super::score_terms;
use super::tile::{QueryAxis, ROW_UNIT, Sketch, Table, Tile};

/// What a tile keeps for each of its queries.
struct Softmax {
    /// The scores of one block of keys, and then their weights.
    scores: Table,
    /// The greatest score so far.
    greatest: Table,
    /// What its last rise has multiplied earlier weights by.
    decay: Table,
    /// The sum of the weights, and that of the weighted values.
    weight: Table,
    sums: Table,
}

/// The queries' own elements, packed for their product with the keys.
struct PackedQueries<'a> {
    product: &'a Fold,
    term: Scalar,
    table: Table,
}

/// A part of the score that has a stage of its own.
struct ScoreTerm {
    scalar: Scalar,
    table: Table,
}

impl Sketch<'_> {
    fn exp_of_difference(&mut self, a: Scalar, b: Scalar) -> Scalar {
        let difference = self.writer.binary(Binary::Sub, a, b);
        self.writer.push(Op::Unary(Unary::ExpOfNonpositive, difference), self.writer.compute().dtype(a))
    }

    /// Folds the block's scores or weights for the stage's query.
    fn over_keys(&mut self, softmax: &Softmax, keys: &Keys, kind: FoldKind) -> Scalar {
        let key = self.writer.axis(keys.length.clone());
        self.copier.bind(keys.axis, &keys.first + key);
        let term = self.read_at(&softmax.scores, &[key.into(), self.query()]);
        let fold = Fold { kind, axes: vec![key], guards: Vec::new(), terms: [term].into_iter().collect() };
        self.writer.push(Op::Fold(fold), self.writer.compute().dtype(term))
    }

    /// Rescales an element of `table` to the new greatest score, and adds to it.
    fn add_decayed(&mut self, softmax: &Softmax, table: &Table, term: Scalar) {
        let old = self.read(table);
        let decay = self.read(&softmax.decay);
        let kept = self.writer.binary(Binary::Mul, old, decay);
        let sum = self.writer.binary(Binary::Add, kept, term);
        self.store(table, sum);
    }
}

impl<'a> Tile<'a> {
    pub fn stages(&mut self) -> Vec<Stage> {
        let mut stages = Vec::new();
        let range = self.key_range(&mut stages);
        let count = &range.end - &range.first;
        let block = self.key_block(&count);
        let softmax = self.softmax(block);
        stages.extend(self.start(&softmax));
        let packed = self.pack_queries(&mut stages);

        let sym = self.storage.add_symbol("block");
        let done = Expr::from(sym) * block;
        let length =
            if count.modulo(block) == 0 { block.into() } else { (&count - &done).at_most(block).at_least(0) };
        let keys = Keys { axis: self.attention.key(), first: range.first + done, length };
        let terms = self.score_terms(block);
        let mut each: Vec<Stage> = terms.iter().map(|term| self.tabulate(term, &keys)).collect();
        each.push(self.score(&softmax, &keys, packed.as_ref(), &terms, &range.guards));
        each.extend(self.weigh(&softmax, &keys));
        each.push(self.accumulate(&softmax, &keys));
        stages.push(Stage::Repeat { sym, count: count.div_ceil(block), stages: each });

        stages.extend(self.normalise(&softmax));
        stages
    }

    fn softmax(&mut self, block: i64) -> Softmax {
        let attention = self.attention;
        let dtype = attention.dtype;
        let few = self.has_few_queries();
        let of_values = attention.body.cone([attention.fold.terms[1]]);
        let columns_are_contiguous = attention.columns.last().is_some_and(|&axis| {
            let mut reads = attention.body.reads().filter(|(read, ..)| of_values[*read]);
            reads.all(|(.., address)| address.stride(axis).is_some_and(|stride| stride == 1))
        });
        let outer_if = |outer: bool| if outer { QueryAxis::Outer } else { QueryAxis::Inner };
        let keys = if few { Expr::from(block).div_ceil(ROW_UNIT) * ROW_UNIT } else { block.into() };
        Softmax {
            scores: self.table(dtype, &[keys], outer_if(few)),
            greatest: self.table(dtype, &[], QueryAxis::Inner),
            decay: self.table(dtype, &[], QueryAxis::Inner),
            weight: self.table(dtype, &[], QueryAxis::Inner),
            sums: self.table(
                dtype,
                &attention.extents(&attention.columns),
                outer_if(few || columns_are_contiguous),
            ),
        }
    }

    fn start(&self, softmax: &Softmax) -> [Stage; 2] {
        let dtype = self.attention.dtype;
        let fill = |sketch: &mut Sketch, table: &Table, value: f64| {
            let value = sketch.writer.float(value, dtype);
            sketch.store(table, value);
        };
        // The lowest finite score keeps a row whose scores are all minus infinity so far from becoming NaN.
        let lowest = if dtype == DType::F64 { f64::MIN } else { f32::MIN.into() };
        let mut totals = self.sketch(&[]);
        fill(&mut totals, &softmax.greatest, lowest);
        fill(&mut totals, &softmax.weight, 0.0);
        let mut sums = self.sketch_over(&self.attention.columns);
        fill(&mut sums, &softmax.sums, 0.0);
        [totals, sums].map(|sketch| self.finish(sketch))
    }

    /// Adds a stage that packs the queries, if they are many and the score holds their product with the keys.
    fn pack_queries(&mut self, stages: &mut Vec<Stage>) -> Option<PackedQueries<'a>> {
        let product = self.packed_product()?;
        let attention = self.attention;
        let body = attention.body;
        let dependence = body.dependence();
        let term = *product.terms.iter().find(|&&term| !dependence.of(term).contains(attention.key()))?;
        let table = self.table(body.dtype(term), &attention.extents(&product.axes), QueryAxis::Inner);
        let mut sketch = self.sketch_over(&product.axes);
        let value = sketch.copy(term);
        sketch.store(&table, value);
        stages.push(self.finish(sketch));
        Some(PackedQueries { product, term, table })
    }

    fn score_terms(&mut self, block: i64) -> Vec<ScoreTerm> {
        let attention = self.attention;
        let Some(query) = self.queries.axis.filter(|_| !self.has_few_queries()) else { return Vec::new() };
        let term = |scalar| ScoreTerm {
            scalar,
            table: self.table(attention.body.dtype(scalar), &[block.into()], QueryAxis::Inner),
        };
        score_terms::find(attention.body, attention.fold, query, attention.dtype)
            .into_iter()
            .map(term)
            .collect()
    }

    /// Starts a stage over a block of keys and the tile's queries.
    fn sketch_keys(&self, keys: &Keys) -> Sketch<'a> {
        let mut sketch = self.sketch(std::slice::from_ref(&keys.length));
        sketch.copier.bind(self.attention.key(), &keys.first + &sketch.index[0]);
        sketch
    }

    fn tabulate(&self, term: &ScoreTerm, keys: &Keys) -> Stage {
        let mut sketch = self.sketch_keys(keys);
        let value = sketch.copy(term.scalar);
        sketch.store(&term.table, value);
        self.finish(sketch)
    }

    fn score(
        &self,
        softmax: &Softmax,
        keys: &Keys,
        packed: Option<&PackedQueries>,
        terms: &[ScoreTerm],
        guards: &[Expr],
    ) -> Stage {
        let attention = self.attention;
        let mut sketch = self.sketch_keys(keys);
        for term in terms {
            let known = sketch.read(&term.table);
            sketch.copier.replace(term.scalar, known);
        }
        if let Some(PackedQueries { product, term, table }) = packed {
            let axes = sketch.copier.bind_fold(&mut sketch.writer, product);
            let index: Vec<Expr> = axes.into_iter().map(Expr::from).chain([sketch.query()]).collect();
            let known = sketch.read_at(table, &index);
            sketch.copier.replace(*term, known);
        }
        let score = sketch.copy(attention.fold.terms[0]);
        let writer = &mut sketch.writer;
        let score = writer.push(Op::Cast(score), attention.dtype);
        // Every key of the block exists, so a hidden one is scored with the rest and then dropped.
        let hidden = writer.float(f64::NEG_INFINITY, attention.dtype);
        let [yes, no] = [1, 0].map(|bit| writer.push(Op::Const(Number(bit)), DType::Bool));
        let guards = sketch.copier.exprs(writer, guards, &mut keep_reads);
        let seen = writer.push(Op::When { guards, then: yes, otherwise: no }, DType::Bool);
        let score = writer.push(Op::Select(seen, score, hidden), attention.dtype);
        sketch.store(&softmax.scores, score);
        self.finish(sketch)
    }

    /// Raises the greatest scores, turns the scores into weights, and adds them up.
    fn weigh(&self, softmax: &Softmax, keys: &Keys) -> [Stage; 3] {
        let mut raise = self.sketch(&[]);
        let old = raise.read(&softmax.greatest);
        let new = raise.over_keys(softmax, keys, FoldKind::FastMax);
        let greatest = raise.writer.binary(Binary::Max, old, new);
        let decay = raise.exp_of_difference(old, greatest);
        raise.store(&softmax.decay, decay);
        raise.store(&softmax.greatest, greatest);

        let mut weights = self.sketch_keys(keys);
        let score = weights.read(&softmax.scores);
        let greatest = weights.read(&softmax.greatest);
        let weight = weights.exp_of_difference(score, greatest);
        weights.store(&softmax.scores, weight);

        let mut total = self.sketch(&[]);
        let sum = total.over_keys(softmax, keys, FoldKind::Sum);
        total.add_decayed(softmax, &softmax.weight, sum);
        [raise, weights, total].map(|sketch| self.finish(sketch))
    }

    fn accumulate(&self, softmax: &Softmax, keys: &Keys) -> Stage {
        let attention = self.attention;
        let mut sketch = self.sketch_over(&attention.columns);
        let key = sketch.writer.axis(keys.length.clone());
        sketch.copier.bind(attention.key(), &keys.first + key);
        let weight = sketch.read_at(&softmax.scores, &[key.into(), sketch.query()]);
        let value = sketch.copy(attention.fold.terms[1]);
        let terms = [weight, sketch.writer.push(Op::Cast(value), attention.dtype)].into();
        let fold = Fold { kind: FoldKind::DOT, axes: vec![key], guards: Vec::new(), terms };
        let sum = sketch.writer.push(Op::Fold(fold), attention.dtype);
        sketch.add_decayed(softmax, &softmax.sums, sum);
        self.finish(sketch)
    }

    /// Divides by the weights, and runs the rest of the original body on the result.
    fn normalise(&self, softmax: &Softmax) -> [Stage; 2] {
        let attention = self.attention;
        let dtype = attention.dtype;
        let mut invert = self.sketch(&[]);
        let one = invert.writer.float(1.0, dtype);
        let weight = invert.read(&softmax.weight);
        let inverse = invert.writer.binary(Binary::Div, one, weight);
        invert.store(&softmax.weight, inverse);

        let mut rest = self.sketch_over(&attention.columns);
        let sum = rest.read(&softmax.sums);
        let inverse = rest.read(&softmax.weight);
        let writer = &mut rest.writer;
        let mut mean = writer.binary(Binary::Mul, sum, inverse);
        if attention.fold.kind == (FoldKind::Attention { zero_if_nan: true }) {
            let [infinity, zero] = [f64::INFINITY, 0.0].map(|value| writer.float(value, dtype));
            let weighed = writer.binary(Binary::Lt, inverse, infinity);
            mean = writer.push(Op::Select(weighed, mean, zero), dtype);
        }
        rest.copier
            .replace(attention.result, writer.push(Op::Cast(mean), attention.body.dtype(attention.result)));
        writer.copy_stores(&mut rest.copier, &mut keep_reads);
        [invert, rest].map(|sketch| self.finish(sketch))
    }
}
