//! Turns a claim that could not be proved into a condition on sizes, which an assertion can test.

use std::collections::BTreeMap;

use olc_ir::{Atom, Axis, Expr};

use super::prover::{Domain, exact};

/// An expression of symbols alone that is at least zero exactly if `claim` is throughout `domain`, so that an
/// assertion of it fails no valid run. There is none if the extreme point of the domain is not known.
pub fn condition_on_sizes(domain: &Domain, claim: &Expr) -> Option<Expr> {
    let extents = || domain.extents.iter().map(|(_, extent)| extent);
    if extents().chain(&domain.guards).any(Expr::varies) {
        return None;
    }
    let mut least = Expr::from(claim.offset());
    let mut slopes = BTreeMap::<Axis, Expr>::new();
    for term in claim.terms() {
        let mut varying = term.atoms.iter().enumerate().filter(|(_, atom)| atom.varies());
        match (varying.next(), varying.next()) {
            (None, _) => least = least + term.clone(),
            (Some((position, Atom::Axis(axis))), None) => {
                let slope = slopes.entry(*axis).or_default();
                *slope = &*slope + term.without(position);
            }
            _ => return None,
        }
    }
    for (axis, slope) in slopes {
        let (_, extent) = domain.extents.iter().find(|(own, _)| *own == axis)?;
        let descent = slope.as_const().map_or_else(|| exact::min(&slope, 0), |slope| slope.min(0).into());
        least = least + (extent - 1) * descent;
    }
    let is_empty = extents().map(|extent| -extent).chain(domain.guards.iter().map(|guard| -guard - 1));
    Some(exact::any([least].into_iter().chain(is_empty)))
}
