//! Makes a long question short, by forgetting what the calls that it repeats are made of.
//!
//! The bounds of a loop are built from a few such parts, such as the extent of a tile and the end of a border, and
//! most claims about them hold whatever those are. What holds for any values of the parts holds for their own.

use olc_ir::{Atom, Expr, Sym};

use super::exact;
use super::obligation::Domain;

/// The most abstractions of one question.
const MOST_TRIES: usize = 6;

/// The calls that `claim` has in more than one place, shortest first. A call within a repeated one counts once.
fn repeated_calls(claim: &Expr) -> Vec<Atom> {
    let mut seen: Vec<&Atom> = Vec::new();
    let mut repeated: Vec<Atom> = Vec::new();
    let mut pending = vec![claim];
    while let Some(expr) = pending.pop() {
        for atom in expr.terms().iter().flat_map(|term| &term.atoms) {
            let Atom::Call(_, args) = atom else { continue };
            if !seen.contains(&atom) {
                seen.push(atom);
                pending.extend([&args.0, &args.1]);
            } else if !repeated.contains(atom) {
                repeated.push(atom.clone());
            }
        }
    }
    repeated.sort_by_key(Atom::size);
    repeated
}

/// `expr` with a symbol in the place of each of the `hidden` calls, of which only the sign is known.
fn hide(expr: &Expr, hidden: &[Atom], domain: &Domain) -> Expr {
    let replaced = expr.map_factors(|atom| {
        let Atom::Call(func, args) = atom else { return None };
        Some(match hidden.iter().position(|own| own == atom) {
            Some(number) => {
                let is_signed = domain.interval(&atom.clone().into()).low < 0;
                Sym::new(u32::MAX - number as u32, is_signed).into()
            }
            None => exact::call(*func, hide(&args.0, hidden, domain), hide(&args.1, hidden, domain)),
        })
    });
    replaced.unwrap_or_else(|| expr.clone())
}

/// Weaker forms of `exprs`, which are all at least zero, the shortest first. If one is contradictory, so are they.
pub fn weakenings<'a>(exprs: &'a [Expr], domain: &'a Domain) -> impl Iterator<Item = Vec<Expr>> + 'a {
    let repeated = repeated_calls(&exprs[0]);
    let counts = (1..=repeated.len()).rev().take(MOST_TRIES);
    counts.map(move |count| exprs.iter().map(|expr| hide(expr, &repeated[..count], domain)).collect())
}
