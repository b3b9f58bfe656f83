//! The sizes that open dimensions have where no input gives them any.

use std::collections::{BTreeMap, HashMap};

use olc_ir::graph::{Graph, Op};
use olc_ir::{Atom, Expr, SizeRange, Sym};

/// The greatest number that a model is taken to need a multiple of.
const MAX_MULTIPLE: i64 = 256;

/// By their names, the greatest sizes in range that the model accepts. One with no greatest is what its
/// front end guesses, or else its least above zero.
pub fn sizes(graph: &Graph) -> BTreeMap<String, usize> {
    let symbols = || graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym);
    let name = |sym: Sym| graph.symbols[sym.id as usize].as_str();
    let range = |sym: Sym| match (sym.range.most(), sym.guess) {
        (None, Some(guess)) => SizeRange::around(sym.range.least(), guess.get().into()),
        _ => sym.range,
    };
    let ranges: BTreeMap<&str, SizeRange> = symbols().map(|sym| (name(sym), range(sym))).collect();
    let fit =
        |sizes: &BTreeMap<&str, i64>| accepts(graph, symbols().map(|sym| (sym, sizes[name(sym)])).collect());
    let multiples =
        |of: i64| ranges.iter().map(|(&name, &range)| (name, greatest_multiple(range, of))).collect();
    // One condition may be on several dimensions, so all are rounded down together, and then each is raised alone.
    let mut sizes = (1..=MAX_MULTIPLE).map(multiples).find(fit).unwrap_or_else(|| multiples(1));
    for (&name, range) in &ranges {
        let rounded = sizes[name];
        let best = (rounded + 1..=range.most().unwrap_or(rounded)).rev().find(|&size| {
            sizes.insert(name, size);
            fit(&sizes)
        });
        sizes.insert(name, best.unwrap_or(rounded));
    }
    sizes.into_iter().map(|(name, size)| (name.to_owned(), size as usize)).collect()
}

/// A range with no such multiple above zero gives its greatest size.
fn greatest_multiple(range: SizeRange, of: i64) -> i64 {
    let Some(most) = range.most() else { return range.nearest(1) };
    Some(most - most % of).filter(|&size| size > 0 && range.contains(size)).unwrap_or(most)
}

/// Whether these `sizes` meet the conditions on the inputs' shapes.
fn accepts(graph: &Graph, mut sizes: HashMap<Sym, i64>) -> bool {
    let value = |expr: &Expr, sizes: &HashMap<Sym, i64>| {
        let is_known = !expr.any(&mut |atom| matches!(atom, Atom::Sym(sym) if !sizes.contains_key(sym)));
        is_known.then(|| expr.evaluate(&mut |atom| if let Atom::Sym(sym) = atom { sizes[sym] } else { 0 }))
    };
    for (&sym, definition) in &graph.derived {
        sizes.extend(value(definition, &sizes).map(|size| (sym, size)));
    }
    let mut conditions = graph.nodes.iter().flat_map(|node| match &node.op {
        Op::Assert { holds, .. } => &holds[..],
        _ => &[],
    });
    conditions.all(|holds| value(holds, &sizes).is_none_or(|value| value >= 0))
}
