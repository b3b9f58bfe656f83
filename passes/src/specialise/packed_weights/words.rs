//! The codes of a quantised matrix, seen as 32-bit words.

use olc_ir::expr::flatten;
use olc_ir::graph::{Constant, Graph, Levels, QuantisedMatrix, Value};
use olc_ir::{DType, Expr, Tensor};

use crate::rewrite::Tables;

pub const WORD_BYTES: i64 = 4;

/// Each column is cut into runs of whole words, none of which spans two blocks.
#[derive(Clone, Copy)]
pub struct Words {
    /// `u32[columns, runs, words]`.
    pub value: Value,
    pub runs: i64,
    pub words_per_run: i64,
    pub codes_per_word: i64,
}

impl Words {
    /// Those of `weights`, unless its runs are shorter than a word.
    pub fn of(tables: &mut Tables, weights: &QuantisedMatrix) -> Option<Self> {
        let codes_per_word = WORD_BYTES * weights.codes_per_byte();
        let run_length = match weights.levels {
            Levels::Linear { .. } => weights.block_size,
            Levels::Codebook(_) => {
                1 << weights.depth.trailing_zeros().min(weights.block_size.trailing_zeros())
            }
        };
        if run_length < codes_per_word {
            return None;
        }
        let runs = weights.column_stride() / run_length;
        let words_per_run = run_length / codes_per_word;
        let sizes = [weights.columns, runs, words_per_run];
        let shape = sizes.map(Expr::from);
        let value = reinterpreted(tables.graph, weights.codes, sizes).unwrap_or_else(|| {
            tables.formula(DType::U32, shape.to_vec(), |scope, index| {
                let first = flatten(index, &shape) * WORD_BYTES;
                scope.word([0, 1, 2, 3].map(|byte| weights.byte(scope, &(&first + byte))), DType::U32)
            })
        });
        Some(Self { value, runs, words_per_run, codes_per_word })
    }

    /// The number of codes in a run.
    pub fn run_length(self) -> i64 {
        self.words_per_run * self.codes_per_word
    }
}

/// A constant of words in the memory of `bytes`, if those are at hand and just fill it.
fn reinterpreted(graph: &mut Graph, bytes: Value, sizes: [i64; 3]) -> Option<Value> {
    let Some(Constant::Data(tensor)) = &graph.values[bytes].constant else { return None };
    let words =
        Tensor { dtype: DType::U32, shape: sizes.map(|size| size as usize).to_vec(), ..tensor.clone() };
    if words.bytes.len() as i64 != sizes.iter().product::<i64>() * WORD_BYTES {
        return None;
    }
    let value = graph.add_value(DType::U32, sizes.map(Expr::from).to_vec());
    graph.values[value].constant = Some(Constant::Data(words));
    Some(value)
}
