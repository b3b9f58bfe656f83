//! Sorts characters into the few classes that a pattern tells apart.
//!
//! Tables have a column for each class. Over bytes, `\pL` alone would take hundreds of states.

use std::collections::BTreeSet;
use std::ops::Range;

use regex_syntax::hir::{Class, Hir, HirKind};
use rustc_hash::FxHashMap;

use super::unicode::{AFTER_SURROGATES, CODE_POINTS, CONTINUATION};

/// The class of the NUL that ends each string.
pub const END: usize = 0;
/// The class of each byte of a character but the first.
pub const INSIDE: usize = 1;

/// Ranges of code points, in order.
type Set = Vec<(u32, u32)>;

pub struct Alphabet {
    /// The first code point of each class.
    pub examples: Vec<u32>,
    /// Ranges that cover all code points in order, each with its class.
    runs: Vec<(Range<u32>, usize)>,
}

/// Adds each set of characters that a part of `hir` accepts or looks at.
fn collect_sets(hir: &Hir, sets: &mut BTreeSet<Set>) {
    let range = |first: char, last: char| (u32::from(first), u32::from(last) + 1);
    match hir.kind() {
        HirKind::Literal(literal) => {
            sets.extend(String::from_utf8_lossy(&literal.0).chars().map(|one| vec![range(one, one)]))
        }
        HirKind::Class(Class::Unicode(class)) => {
            sets.insert(class.iter().map(|part| range(part.start(), part.end())).collect());
        }
        HirKind::Class(Class::Bytes(class)) => {
            sets.insert(class.iter().map(|part| range(part.start().into(), part.end().into())).collect());
        }
        HirKind::Look(_) => {
            sets.insert(vec![range('\n', '\n')]);
            sets.insert(vec![range('0', '9'), range('A', 'Z'), range('_', '_'), range('a', 'z')]);
        }
        kind => kind.subs().iter().for_each(|part| collect_sets(part, sets)),
    }
}

impl Alphabet {
    pub fn of(hir: &Hir) -> Self {
        let reserved = [(0, 1), (CONTINUATION, AFTER_SURROGATES)];
        let mut sets: BTreeSet<Set> = reserved.iter().map(|&range| vec![range]).collect();
        collect_sets(hir, &mut sets);
        let bounds = sets.iter().flatten().flat_map(|&(start, end)| [start, end]).chain([CODE_POINTS]);
        let bounds = Vec::from_iter(BTreeSet::from_iter(bounds));
        let run_at = |code: u32| bounds.partition_point(|&bound| bound < code);

        // Runs have one label for as long as each set holds all of them or none.
        let mut labels = vec![0; bounds.len() - 1];
        let mut count = 0;
        for set in &sets {
            let mut renamed = FxHashMap::default();
            for run in set.iter().flat_map(|&(start, end)| run_at(start)..run_at(end)) {
                labels[run] = *renamed.entry(labels[run]).or_insert_with(|| {
                    count += 1;
                    count
                });
            }
        }

        let mut examples = vec![0, CONTINUATION];
        let mut classes = FxHashMap::default();
        let classify = |(pair, label): (&[u32], usize)| {
            let class = match pair[0] {
                0 => END,
                CONTINUATION..AFTER_SURROGATES => INSIDE,
                first => *classes.entry(label).or_insert_with(|| {
                    examples.push(first);
                    examples.len() - 1
                }),
            };
            (pair[0]..pair[1], class)
        };
        let runs = bounds.windows(2).zip(labels).map(classify).collect();
        Self { examples, runs }
    }

    pub fn len(&self) -> usize {
        self.examples.len()
    }

    /// The class of each code point, as far as the first of the last run.
    pub fn classes(&self) -> Vec<i32> {
        let mut classes = Vec::new();
        for (codes, class) in &self.runs {
            let end = if codes.end == CODE_POINTS { codes.start + 1 } else { codes.end };
            classes.resize(end as usize, *class as i32);
        }
        classes
    }
}
