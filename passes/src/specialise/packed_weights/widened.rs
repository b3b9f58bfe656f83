//! Products in which each weight is widened to `f32`, and the rows stay as they are.

use olc_ir::graph::{Compute, FoldKind, Graph, Levels, QuantisedProduct};
use olc_ir::scalar::DotForm;
use olc_ir::{DType, Expr};

use super::Words;
use crate::rewrite::Tables;

/// Widens each weight in registers, from a field of a word.
pub fn multiply(graph: &Graph, product: &QuantisedProduct, words: Words) -> Compute {
    let weights = &product.weights;
    graph.formula(product.output, |scope, index| {
        let (column, row) = index.split_last().expect("a product has columns");
        let column = &product.first_column + column;
        let over = scope.axes(&[words.runs, words.words_per_run, words.codes_per_word].map(Expr::from));
        let [run, word, field] = &over[..] else { unreachable!("there is an axis for each extent") };
        let start = run * words.run_length();
        let k = &start + word * words.codes_per_word + field;

        let codes = scope.read(words.value, &[column.clone(), run.clone(), word.clone()]);
        let shift = match weights.levels {
            Levels::Linear { .. } => scope.field(field, words.codes_per_word, weights.bits).cast(DType::U32),
            // The two codes of a byte lie the other way round.
            Levels::Codebook(_) => {
                (scope.field(field, words.codes_per_word, 1).cast(DType::U32) ^ 1) * weights.bits
            }
        };
        let has_groups = matches!(weights.levels, Levels::Linear { groups: Some(_), .. });
        let weight = weights.decode(codes >> shift, &column, if has_groups { &k } else { &start });

        let guards = vec![Expr::from(weights.depth - 1) - &k];
        let element = scope.read(product.rows, &[row, &[k]].concat());
        let kind = FoldKind::Dot(DotForm::Widened { term: 1 });
        scope.fold(kind, &over, guards, &[element, weight])
    })
}

/// Widens the whole matrix first, for weights that do not fall into words.
pub fn multiply_dequantised(tables: &mut Tables, product: &QuantisedProduct) -> Compute {
    let weights = &product.weights;
    let shape = vec![weights.columns.into(), weights.depth.into()];
    let matrix =
        tables.formula(DType::F32, shape, |scope, index| weights.weight(scope, &index[0], &index[1]));
    tables.graph.formula(product.output, |scope, index| {
        let (column, row) = index.split_last().expect("a product has columns");
        let k = scope.axes(&[weights.depth.into()]);
        let element = scope.read(product.rows, &[row, &k].concat());
        let weight = scope.read(matrix, &[&product.first_column + column, k[0].clone()]);
        scope.fold(FoldKind::DOT, &k, Vec::new(), &[element, weight])
    })
}
