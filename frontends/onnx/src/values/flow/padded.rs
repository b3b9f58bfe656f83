//! An output of the model whose rank a run decides.

use olc_ir::Expr;
use olc_ir::graph::Builder;

use super::form::Inside;
use crate::values::{Variants, check_port_rank};
use crate::{Item, MAX_PORT_RANK, Result};

/// The most open sizes whose every combination is compared.
const MAX_COMPARED: usize = 4;

/// A tensor of the highest rank that an output can have.
pub(crate) struct Padded {
    pub item: Item,
    /// See [`Port::absent`](olc_ir::graph::Port::absent).
    pub absent: Vec<Expr>,
}

impl Padded {
    pub fn of(b: &mut Builder, item: Item) -> Result<Self> {
        let Item::Variants(variants) = &item else { return Ok(Self { item, absent: Vec::new() }) };
        let shapes: Vec<(usize, Vec<Expr>)> =
            variants.possible(b).filter_map(|(number, case)| Some((number, case.sizes(b).ok()?))).collect();
        let reshape = |b: &mut Builder, item: &Item, shape: &[Expr]| {
            let tensor = item.tensor()?;
            Ok(Item::Tensor(tensor.with(b.reshape(tensor.value, shape)?)))
        };
        if let [(0, full), _, ..] = &shapes[..] {
            let sizes = &variants.selector.sizes;
            let is_one = |size: &Expr| if sizes.contains(size) { size.equals(1) } else { Expr::ZERO };
            let absent = full.iter().map(is_one).collect();
            let first = &variants.cases[0].item;
            if !sizes.is_empty() && variants.cases.iter().all(|case| case.item == *first) {
                return Ok(Self { item: reshape(b, first, full)?, absent });
            }
            if are_squeezed(variants, &shapes) {
                return Ok(Self { item: item.map(b, |b, item| reshape(b, &item, full))?, absent });
            }
        }
        let ranks = shapes.iter().map(|(_, shape)| shape.len());
        let rank = ranks.filter(|&rank| rank <= MAX_PORT_RANK).max().unwrap_or(0);
        let is_absent = |axis: usize| {
            let shorter = shapes.iter().filter(|(_, shape)| axis + shape.len() < rank);
            shorter.map(|(number, _)| variants.selector.number.equals(*number)).sum()
        };
        let mut absent: Vec<Expr> = (0..rank).map(is_absent).collect();
        if absent.iter().all(|absent| *absent == 0) {
            absent.clear();
        }
        let pad = |b: &mut Builder, item: Item| {
            let own = b.shape(item.tensor()?.value);
            check_port_rank(own.len())?;
            reshape(b, &item, &[vec![Expr::ONE; rank.saturating_sub(own.len())], own].concat())
        };
        Ok(Self { item: item.map(b, pad)?, absent })
    }
}

/// Whether each of `shapes` is the first without those of the selector's sizes that are 1.
fn are_squeezed(variants: &Variants, shapes: &[(usize, Vec<Expr>)]) -> bool {
    let sizes = &variants.selector.sizes;
    let full = &shapes[0].1;
    let open: Vec<usize> = (0..full.len()).filter(|&axis| sizes.contains(&full[axis])).collect();
    let holds = |subset: usize| {
        let ones: Vec<usize> =
            (0..open.len()).filter(|bit| subset >> bit & 1 == 1).map(|bit| open[bit]).collect();
        let inside =
            Inside { ones: ones.iter().map(|&axis| full[axis].clone()).collect(), ..Inside::default() };
        let kept: Vec<&Expr> =
            (0..full.len()).filter(|axis| !ones.contains(axis)).map(|axis| &full[axis]).collect();
        shapes.iter().filter(|(number, _)| *number == ones.len()).all(|(_, shape)| {
            shape.len() == kept.len() && shape.iter().zip(&kept).all(|(size, kept)| inside.agree(size, kept))
        })
    };
    (1..=MAX_COMPARED).contains(&sizes.len())
        && open.iter().map(|&axis| &full[axis]).eq(sizes)
        && (1..1 << open.len()).all(holds)
}
