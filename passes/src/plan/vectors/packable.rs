//! Reads of constants whose layout is the schedule's to choose.

use olc_ir::plan::{Body, BufferInfo, Buffers, Op};
use olc_ir::scalar::Scalar;
use olc_ir::{Atom, Expr, Sym};

/// A packed constant may have this many times the elements of its source, or else be this small.
const MOST_GROWTH: i64 = 2;
const SMALL: i64 = 4096;

/// A symbol that picks which of a constant's equal parts is read, such as one expert's weights.
#[derive(Clone, Copy)]
pub struct Selector {
    pub sym: Sym,
    pub parts: i64,
}

impl Selector {
    /// That of a read at `address` of `constant`, if the address is a multiple of it plus what the axes give.
    pub fn of(constant: &BufferInfo, address: &Expr) -> Option<Self> {
        let (sym, stride) = address.terms().iter().find_map(|term| match term.atoms[..] {
            [Atom::Sym(sym)] if !sym.signed && term.coefficient > 0 => Some((sym, term.coefficient)),
            _ => None,
        })?;
        let within = address - Expr::from(sym) * stride;
        let parts = constant.elements.div_ceil(stride).as_const()?;
        (is_plain(&within) && within.is_nonnegative()).then_some(Self { sym, parts })
    }
}

/// Whether axes alone decide an address.
fn is_plain(address: &Expr) -> bool {
    !address.any(&mut |atom| matches!(atom, Atom::Sym(_) | Atom::Scalar(_)))
}

/// Whether a constant can be stored again in the order that `read` goes through it, without growing much.
pub fn is_packable(buffers: &Buffers, body: &Body, read: Scalar) -> bool {
    let Op::Read(buffer, address) = body.op(read) else { return false };
    let info = &buffers[*buffer];
    if !info.is_constant() {
        return false;
    }
    let parts = if is_plain(address) { Some(1) } else { Selector::of(info, address).map(|own| own.parts) };
    let axes = body.extents.keys().filter(|&axis| address.uses(axis));
    let volume = parts.and_then(|parts| body.volume(axes).as_const()?.checked_mul(parts));
    volume.is_some_and(|volume| volume <= (MOST_GROWTH * info.elements.offset()).max(SMALL))
}
