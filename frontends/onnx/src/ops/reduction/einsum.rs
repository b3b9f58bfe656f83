//! Einsum, as a chain of contractions of two tensors each.

use std::collections::BTreeMap;

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Value};

use crate::ops::Operator;
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { ""; "Einsum" => einsum };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis of the ellipsis, counted back from its end, which is -1.
    Ellipsis(isize),
    Letter(char),
}

struct Labelled {
    value: Value,
    labels: Vec<Label>,
}

/// The labels of a term, whose ellipsis stands for `width` axes if it has one.
fn parse(term: &str, width: usize) -> Option<Vec<Label>> {
    let letters =
        |text: &str| text.chars().map(|c| c.is_ascii_alphabetic().then_some(Label::Letter(c))).collect();
    let Some((front, back)) = term.split_once("...") else { return letters(term) };
    Some([letters(front)?, (-(width as isize)..0).map(Label::Ellipsis).collect(), letters(back)?].concat())
}

fn einsum(node: &Node, b: &mut Builder) -> Result<Value> {
    let equation = node.string("equation")?.replace(' ', "");
    let malformed = || Error::invalid(format!("has the malformed equation \"{equation}\""));
    let (terms, result) =
        equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let mut operands = Vec::new();
    let mut sizes = BTreeMap::new();
    for (position, term) in terms.split(',').enumerate() {
        let value = node.numeric(position)?;
        let shape = b.shape(value);
        let labels = parse(term, (shape.len() + 3).saturating_sub(term.len())).ok_or_else(malformed)?;
        ensure!(labels.len() == shape.len(), "cannot label {} as \"{term}\"", b.describe(value));
        for (&label, size) in labels.iter().zip(shape) {
            let earlier = sizes.remove(&label).unwrap_or(Expr::ONE);
            sizes.insert(label, b.broadcast(&[vec![earlier], vec![size]])?.swap_remove(0));
        }
        operands.push(Labelled { value, labels });
    }

    let is_ellipsis = |label: &Label| matches!(label, Label::Ellipsis(_));
    let is_single =
        |label: &Label| operands.iter().flat_map(|x| &x.labels).filter(|own| *own == label).count() == 1;
    let output = match result {
        Some(term) => parse(term, sizes.keys().copied().filter(is_ellipsis).count()).ok_or_else(malformed)?,
        None => sizes.keys().copied().filter(|label| is_ellipsis(label) || is_single(label)).collect(),
    };
    let is_valid = |(position, label)| sizes.contains_key(label) && !output[..position].contains(label);
    if operands.len() != node.items().len() || !output.iter().enumerate().all(is_valid) {
        return Err(malformed());
    }

    operands.reverse();
    while operands.len() > 2 {
        let pair = operands.split_off(operands.len() - 2);
        let is_needed =
            |label: &Label| output.contains(label) || operands.iter().any(|x| x.labels.contains(label));
        let labels = labels_of(pair.iter().rev(), is_needed);
        operands.push(contract(b, &pair, labels, &sizes)?);
    }
    Ok(contract(b, &operands, output, &sizes)?.value)
}

/// The labels of `operands` that pass a test, each once.
fn labels_of<'a>(operands: impl Iterator<Item = &'a Labelled>, test: impl Fn(&Label) -> bool) -> Vec<Label> {
    let mut labels = Vec::new();
    for label in operands.flat_map(|operand| &operand.labels) {
        if test(label) && !labels.contains(label) {
            labels.push(*label);
        }
    }
    labels
}

/// The product of one or two operands, given last first, summed over every label but `labels`.
fn contract(
    b: &mut Builder,
    operands: &[Labelled],
    labels: Vec<Label>,
    sizes: &BTreeMap<Label, Expr>,
) -> Result<Labelled> {
    let shape = |labels: &[Label]| labels.iter().map(|label| sizes[label].clone()).collect::<Vec<_>>();
    let summed = labels_of(operands.iter().rev(), |label| !labels.contains(label));
    let value = b.compute(&shape(&labels), |scope, index| {
        let axes = scope.axes(&shape(&summed));
        let positions: BTreeMap<_, _> = labels.iter().zip(index).chain(summed.iter().zip(&axes)).collect();
        let read = |operand: &Labelled| {
            let index: Vec<Expr> = operand.labels.iter().map(|label| positions[label].clone()).collect();
            scope.read_broadcast(operand.value, &index, &shape(&operand.labels))
        };
        let kind = if operands.len() == 2 { FoldKind::DOT } else { FoldKind::Sum };
        scope.fold(kind, &axes, Vec::new(), &operands.iter().rev().map(read).collect::<Vec<_>>())
    })?;
    Ok(Labelled { value, labels })
}
