//! TfIdfVectorizer, which counts the known n-grams of each row.
//!
//! The pool's n-grams form a trie. A state is the position of its edge, a pair of the state before
//! and a token, among those of its depth, so each longer n-gram takes one more look-up.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};
use rustc_hash::FxHashMap;

use crate::ops::common::lookup::List;
use crate::{ElemType, Error, Node, Result, Typed};

/// The most tokens in an n-gram, which bounds the number of computes.
const MAX_LENGTH: usize = 64;
const MAX_COLUMNS: i64 = 1 << 26;

/// The trie's edges at one depth.
#[derive(Default)]
struct Level {
    /// `state * radix + token`.
    edges: Vec<i64>,
    /// The output column of the n-gram that ends at each edge, or -1.
    columns: Vec<i64>,
}

/// Builds the trie of the n-grams whose lengths are counted. Tokens are below `radix`.
fn trie(node: &Node, tokens: &[usize], radix: i64, columns: &[i64]) -> Result<Vec<Level>> {
    let starts = node.ints("ngram_counts")?.unwrap_or_default();
    let lengths = node.int("min_gram_length")?..=node.int("max_gram_length")?;
    let mut levels = Vec::<Level>::new();
    let mut states = FxHashMap::default();
    let mut columns = columns.iter();
    for (length, &start) in (1..).zip(starts) {
        let end = starts.get(length).map_or(tokens.len(), |&end| end as usize);
        let grams = tokens.get(start as usize..end).filter(|grams| grams.len().is_multiple_of(length));
        let grams = grams.ok_or_else(|| {
            Error::invalid(format!("has ngram_counts {starts:?}, which do not fit its pool"))
        })?;
        for gram in grams.chunks(length) {
            let &column =
                columns.next().ok_or_else(|| Error::invalid("has more n-grams than ngram_indexes"))?;
            if !lengths.contains(&(length as i64)) {
                continue;
            }
            if length > MAX_LENGTH {
                return Err(Error::unsupported(format!(
                    "has n-grams of {length} tokens, and the limit is {MAX_LENGTH}"
                )));
            }
            levels.resize_with(length, Level::default);
            let mut state = 0;
            for (depth, (level, &token)) in levels.iter_mut().zip(gram).enumerate() {
                let edge = state as i64 * radix + token as i64;
                state = *states.entry((depth, edge)).or_insert_with(|| {
                    level.edges.push(edge);
                    level.columns.push(-1);
                    level.edges.len() - 1
                });
            }
            levels[length - 1].columns[state] = column;
        }
    }
    Ok(levels)
}

pub(super) fn tf_idf_vectorizer(node: &Node, b: &mut Builder) -> Result<Value> {
    let mut x = node.typed(0)?;
    let pool = List::read(node, "pool")?;
    let shape = b.shape(x.value);
    let columns = node.ints("ngram_indexes")?.unwrap_or_default();
    let Some((length, batch @ ([] | [_]))) = shape.split_last() else {
        return Err(Error::invalid(format!("needs one or more rows of tokens, not {}", b.describe(x.value))));
    };
    let skips = node.int("max_skip_count")?;
    ensure!(skips >= 0, "has the negative max_skip_count {skips}");
    ensure!(
        !columns.is_empty() && columns.iter().all(|column| (0..MAX_COLUMNS).contains(column)),
        "needs ngram_indexes that are at least 0 and below {MAX_COLUMNS}"
    );
    if x.elem == ElemType::I32 {
        x = Typed { value: b.cast(x.value, DType::I64)?, elem: ElemType::I64 };
    }
    let rows = batch.iter().product::<Expr>();
    let width = columns.iter().max().map_or(0, |last| last + 1);
    let tokens = pool.find(b, x)?;
    let tokens = b.reshape(tokens, &[rows.clone(), length.clone()])?;
    let unknown = pool.len() as i64;
    let radix = pool.len() as i64 + 1;
    // An n-gram is at a row, a number of tokens skipped between its own, and a start.
    let places = [rows.clone(), length.at_most(skips.saturating_add(1)), length.clone()];
    let mut counts = b.fill(DType::F32, &[rows, width.into()], 0.0)?;
    let mut states = None;
    for (depth, level) in trie(node, &pool.representatives(), radix, columns)?.into_iter().enumerate() {
        let places = if depth == 0 { [places[0].clone(), Expr::ONE, length.clone()] } else { places.clone() };
        let edges = b.compute(&places, |scope, index| {
            let position = &index[2] + (&index[1] + 1) * depth;
            let token = scope.when(
                vec![length - 1 - &position],
                scope.read(tokens, &[index[0].clone(), position]),
                unknown,
            );
            let state = states.map_or(token.like(0), |states| scope.read_broadcast(states, index, &places));
            state.cast(DType::I64) * radix + token.cast(DType::I64)
        })?;
        let reached = List::of_ints(&level.edges).find(b, Typed { value: edges, elem: ElemType::I64 })?;
        states = Some(reached);
        if level.columns.iter().all(|&column| column < 0) {
            continue;
        }
        let columns = List::of_ints(&[&level.columns[..], &[-1]].concat()).gather(b, reached)?.value;
        counts = b.update(counts, &places, |scope, counts, index| {
            let column = scope.read(columns, index).as_index();
            let cell = [index[0].clone(), column.clone()];
            scope.store(counts, &cell, vec![column], scope.read(counts, &cell) + 1.0);
        })?;
    }
    let counts = b.reshape(counts, &[batch, &[width.into()]].concat())?;
    let (cap, weighted) = node.choice(
        "mode",
        &[("TF", (f64::INFINITY, false)), ("IDF", (1.0, true)), ("TFIDF", (f64::INFINITY, true))],
    )?;
    let mut by_column = vec![1.0; width as usize];
    if let Some(weights) = node.floats("weights")?.filter(|weights| weighted && !weights.is_empty()) {
        ensure!(
            weights.len() == columns.len(),
            "has {} weights for {} n-grams",
            weights.len(),
            columns.len()
        );
        columns.iter().zip(weights).for_each(|(&column, &weight)| by_column[column as usize] = weight.into());
    }
    let weights = b.constant(Tensor::from_floats(DType::F32, &[by_column.len()], by_column));
    Ok(b.zip([counts, weights], |[count, weight]| count.min(cap) * weight)?)
}
