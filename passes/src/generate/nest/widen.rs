//! Emits the widening of a panel of narrow weights into scratch, and its loads from there.

use olc_ir::plan::{Contraction, WidenedPanel};
use olc_ir::scalar::{Fold, Scalar};
use olc_ir::{Axis, Expr};

use super::tile::{Point, Tile};

impl<'b> Tile<'_, 'b> {
    fn roles(&self) -> &'b Contraction {
        self.nest.contraction.as_ref().expect("only a contraction has panels")
    }

    /// The scalars that `panel` holds, each with its address.
    fn held_by(&self, panel: &WidenedPanel) -> Vec<(Scalar, Expr)> {
        let width = self.nest.schedule.vector.expect("a panel is made of vectors").width();
        let addresses = (0..).map(|number: i64| &panel.address + number * width);
        self.roles().streamed.scalars().zip(addresses).collect()
    }

    /// Fills `panel` with the weights of a row of `points`.
    pub fn widen(&mut self, panel: &WidenedPanel, points: &[Point]) {
        let summed = self.roles().summed(self.body);
        // Tiles that take matrices get the panel as they would read it.
        self.sums_are_matrices = self.has_matrices();
        self.widen_over(panel, points, &summed);
        self.sums_are_matrices = false;
        self.cx.code.b.forget_loads();
    }

    fn widen_over(&mut self, panel: &WidenedPanel, points: &[Point], axes: &[Axis]) {
        let Some((&axis, inner)) = axes.split_first() else {
            for mut point in points.iter().cloned() {
                for (scalar, address) in self.held_by(panel) {
                    let weight = self.value(&mut point, scalar, true);
                    let placed = self.place(&mut point, &address);
                    self.write(panel.buffer, &placed, None, weight);
                }
            }
            return;
        };
        let step = |this: &mut Self, at: Expr| {
            let mut points = points.to_vec();
            points.iter_mut().for_each(|point| point.at[axis] = at.clone());
            this.widen_over(panel, &points, inner);
        };
        match self.fields(axis) {
            Some(fields) => (0..fields).for_each(|field| step(self, field.into())),
            None if inner.is_empty() && self.nest.panels().is_some_and(|panels| panels.paired) => {
                let pairs = self.body.extents[axis].div_floor(2);
                self.repeat(&pairs, &[], &mut [], |this, pair, _| {
                    (0..2).for_each(|odd| step(this, &pair * 2 + odd))
                });
            }
            None => self.repeat(&self.body.extents[axis], &[], &mut [], |this, at, _| step(this, at)),
        }
    }

    /// Gives each of `points` its weight for one step of `fold`, if the panel has been widened.
    pub fn load_widened(&mut self, fold: &Fold, points: &mut [Point]) {
        let Some(panel) = self.widened else { return };
        let roles = self.roles();
        if roles.fold(self.body) == fold {
            let ty = self.ty(self.body.dtype(roles.streamed.term), true);
            let held = self.held_by(panel);
            for point in points {
                for (scalar, address) in &held {
                    let placed = self.place(point, address);
                    let weight = self.load_placed(panel.buffer, &placed, None, ty);
                    point.set(*scalar, true, weight);
                }
            }
        }
    }
}
