//! Emits guards, as branches where all lanes agree and as masks where they do not.

use olc_ir::Expr;
use olc_ir::kernel::{Binary, Block, Cond, Value};

use super::tile::{Point, Tile};

/// Where some guards hold, for one point.
#[derive(Clone, Copy, PartialEq)]
pub struct Condition {
    pub uniform: Value,
    pub lanes: Option<Value>,
}

impl Tile<'_, '_> {
    /// Evaluates guards. `None` means that they hold nowhere.
    pub fn condition(&mut self, point: &mut Point, guards: &[Expr]) -> Option<Condition> {
        let mut uniform = Vec::new();
        let mut lanes = None;
        for guard in guards {
            if self.assumed.contains(guard) {
                continue;
            }
            let placed = self.place(point, guard);
            if self.cx.code.ranges.negative(&placed) {
                return None;
            } else if self.cx.code.ranges.nonnegative(&placed) {
                continue;
            } else if self.differs_by_lane(&placed) {
                let holds = self.lanes_where(&placed);
                lanes = Some(self.intersect(lanes, holds));
            } else {
                uniform.push(placed);
            }
        }
        Some(Condition { uniform: self.cx.code.all_hold(&uniform), lanes })
    }

    pub fn intersect(&mut self, outer: Option<Value>, inner: Value) -> Value {
        outer.map_or(inner, |outer| self.cx.code.b.binary(Binary::And, outer, inner))
    }

    /// Whether any lane of a mask is on.
    pub fn any(&mut self, mask: Value) -> Value {
        let b = &mut self.cx.code.b;
        let bits = b.mask_bits(mask);
        b.compare_imm(Cond::Ne, bits, 0)
    }

    /// Narrows a point's mask to `condition`, and returns whether any of it is left.
    pub fn restrict(&mut self, point: &mut Point, condition: Condition) -> Value {
        let Some(lanes) = condition.lanes else { return condition.uniform };
        let mask = self.intersect(point.mask, lanes);
        point.mask = Some(mask);
        let any = self.any(mask);
        self.cx.code.b.binary(Binary::And, condition.uniform, any)
    }

    /// Runs `then` only if `cond` holds, in which case it gives the results instead of `otherwise`.
    pub fn branch(
        &mut self,
        cond: Value,
        otherwise: &[Value],
        then: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match self.cx.code.b.as_int(cond) {
            Some(0) => otherwise.to_vec(),
            Some(_) => then(self),
            None => {
                self.cx.code.b.begin_block();
                let results = then(self);
                let then = self.cx.code.b.end_block(results);
                self.cx.code.b.join(cond, then, Block { stmts: Vec::new(), yields: otherwise.to_vec() })
            }
        }
    }
}
