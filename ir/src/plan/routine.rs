//! The primitives that are not computes. Each runs row by row, in code that is written for it.

use super::{Buffer, ForestBlock, Kind};
use crate::{Expr, Machine};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    Sort(Sort),
    SortAbreast(Abreast),
    Suppress(Suppress),
    FourierTables(FourierPlan),
    Fourier { plan: FourierPlan, row: FourierRow },
    Forest(ForestBlock),
}

/// One row of an [`Op::Sort`](crate::graph::Op::Sort).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    pub keys: Buffer,
    pub output: Buffer,
    pub descending: bool,
    pub row: Expr,
    pub length: Expr,
    pub count: Expr,
    /// Scratch for an `i64` for each key, if they have 64 bits.
    pub ranks: Option<Buffer>,
}

/// Rows of an [`Op::Sort`](crate::graph::Op::Sort), one for each lane of a vector or fewer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Abreast {
    pub keys: Rows,
    pub output: Rows,
    pub descending: bool,
    pub rows: Expr,
    pub length: Expr,
    pub count: usize,
}

/// Where some rows lie in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    pub buffer: Buffer,
    pub first: Expr,
    /// The distances from one row to the next, and from one element of a row to the next.
    pub across: Expr,
    pub along: Expr,
}

/// One row of scores of a [suppression](crate::graph::Suppress).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Suppress {
    pub boxes: Buffer,
    pub centred: bool,
    pub scores: Buffer,
    pub most_overlap: Buffer,
    pub least_score: Option<Buffer>,
    pub output: Buffer,
    pub image: Expr,
    pub row: Expr,
    pub length: Expr,
    pub most: Expr,
    /// Scratch for an `i64` for each score, and for the fields of the kept boxes.
    pub candidates: Buffer,
    pub kept: Buffer,
}

impl Suppress {
    /// A kept box's four coordinates and its area.
    pub const FIELDS: usize = 5;

    /// How many kept boxes a candidate is compared with at once.
    pub fn block(machine: &Machine) -> i64 {
        4 * machine.lanes(4) as i64
    }
}

/// What the rows of an [`Op::Fourier`](crate::graph::Op::Fourier) share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FourierPlan {
    pub inverse: bool,
    pub length: Expr,
    pub bins: Expr,
    /// The elements of each array of real or imaginary parts.
    pub room: Expr,
    /// Three complex arrays, and scratch for two.
    pub tables: Buffer,
    pub work: Buffer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FourierRow {
    pub signal: Buffer,
    pub output: Buffer,
    pub number: Expr,
    pub parts: Expr,
}

/// All that a routine refers to.
pub struct References<'a> {
    pub inputs: Vec<&'a mut Buffer>,
    pub output: &'a mut Buffer,
    pub scratch: Vec<&'a mut Buffer>,
    pub exprs: Vec<&'a mut Expr>,
}

impl Routine {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Sort(_) | Self::SortAbreast(_) => Kind::Sort,
            Self::Suppress(_) => Kind::Suppression,
            Self::FourierTables(_) => Kind::Roots,
            Self::Fourier { .. } => Kind::Transform,
            Self::Forest(_) => Kind::Forest,
        }
    }

    pub fn references(&mut self) -> References<'_> {
        fn of_tables(plan: &mut FourierPlan) -> References<'_> {
            let FourierPlan { inverse: _, length, bins, room, tables, work } = plan;
            References {
                inputs: Vec::new(),
                output: tables,
                scratch: vec![work],
                exprs: vec![length, bins, room],
            }
        }
        match self {
            Self::Sort(Sort { keys, output, descending: _, row, length, count, ranks }) => References {
                inputs: vec![keys],
                output,
                scratch: ranks.iter_mut().collect(),
                exprs: vec![row, length, count],
            },
            Self::SortAbreast(Abreast { keys, output, descending: _, rows, length, count: _ }) => {
                let mut exprs = vec![rows, length];
                let [keys, output] = [keys, output].map(|Rows { buffer, first, across, along }| {
                    exprs.extend([first, across, along]);
                    buffer
                });
                References { inputs: vec![keys], output, scratch: Vec::new(), exprs }
            }
            Self::Suppress(Suppress {
                boxes,
                centred: _,
                scores,
                most_overlap,
                least_score,
                output,
                image,
                row,
                length,
                most,
                candidates,
                kept,
            }) => {
                let inputs = [boxes, scores, most_overlap].into_iter().chain(least_score).collect();
                References {
                    inputs,
                    output,
                    scratch: vec![candidates, kept],
                    exprs: vec![image, row, length, most],
                }
            }
            Self::FourierTables(plan) => of_tables(plan),
            Self::Fourier { plan, row: FourierRow { signal, output, number, parts } } => {
                let References { output: tables, scratch, mut exprs, .. } = of_tables(plan);
                exprs.extend([number, parts]);
                References { inputs: vec![signal, tables], output, scratch, exprs }
            }
            Self::Forest(ForestBlock {
                features,
                output,
                first_row,
                rows,
                width,
                targets: _,
                columns,
                trees,
                tests,
                look_ups,
                weight_rows,
                bins,
                gates,
                totals,
            }) => References {
                inputs: [features, columns, trees, tests, look_ups].into_iter().chain(weight_rows).collect(),
                output,
                scratch: vec![bins, gates, totals],
                exprs: vec![first_row, rows, width],
            },
        }
    }

    pub fn inputs(&self) -> Vec<Buffer> {
        self.clone().references().inputs.into_iter().map(|input| *input).collect()
    }

    pub fn output(&self) -> Buffer {
        *self.clone().references().output
    }

    pub fn exprs(&self) -> Vec<Expr> {
        self.clone().references().exprs.into_iter().map(|expr| expr.clone()).collect()
    }
}
