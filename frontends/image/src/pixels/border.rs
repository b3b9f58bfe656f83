//! What lies beyond the edges of an image. A border is an index or a guard, and never a copy.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Scope, Term};

use super::per_channel::PerChannel;
use super::sheet::{Point, Sheet, Size, small_index};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BorderMode {
    Repeat,
    Constant,
    Mirror,
    Wrap,
}

#[derive(Clone, Debug)]
pub enum Border {
    Repeat,
    Constant(PerChannel),
    Mirror,
    Wrap,
}

impl Border {
    /// A reach for a position that may lie anywhere.
    pub const FAR: i64 = 1 << 40;

    /// The border of what a filter makes of an image, given what it makes of a `constant` one.
    pub fn after(
        &self,
        b: &mut Builder,
        constant: impl for<'a> FnOnce(Term<'a>) -> Term<'a>,
    ) -> Result<Self> {
        Ok(if let Self::Constant(fill) = self {
            Self::Constant(fill.map(b, constant)?)
        } else {
            self.clone()
        })
    }

    /// Where a position that lies at most `reach` outside `0..size` is read.
    fn source(&self, position: &Expr, size: &Expr, reach: &Expr) -> Expr {
        match self {
            _ if *reach == 0 => position.clone(),
            Self::Constant(_) => position.clone(),
            Self::Repeat => position.at_least(0).at_most(size - 1),
            Self::Mirror => position.reflected(size, reach, (size - 1 - reach).is_nonnegative()),
            Self::Wrap => position.modulo(size),
        }
    }

    /// The element at a point that lies at most `reach` outside `sheet`.
    pub fn read<'a>(&self, scope: Scope<'a>, sheet: &Sheet, at: &Point, reach: &Size) -> Term<'a> {
        let Size { width, height } = &sheet.grid.size;
        let source =
            at.moved_to(self.source(&at.x, width, &reach.width), self.source(&at.y, height, &reach.height));
        let element = sheet.read(scope, &source);
        let Self::Constant(fill) = self else { return element };
        let axes = [(&at.x, width, &reach.width), (&at.y, height, &reach.height)];
        let crossed = axes.into_iter().filter(|(.., reach)| **reach != 0);
        let inside = crossed.flat_map(|(position, size, _)| [position.clone(), size - 1 - position]);
        scope.when(inside.collect(), element, fill.at(scope, &at.channel).cast(sheet.dtype))
    }

    /// The element that lies so many columns to the right of `at`, and so many rows below it.
    pub fn beside<'a>(
        &self,
        scope: Scope<'a>,
        sheet: &Sheet,
        at: &Point,
        [right, down]: [i64; 2],
    ) -> Term<'a> {
        self.read(
            scope,
            sheet,
            &at.moved_to(&at.x + right, &at.y + down),
            &Size::new(right.abs(), down.abs()),
        )
    }

    /// The element of the frame and the channel of `at` whose column and row are these `i32`s.
    pub fn gather<'a>(&self, sheet: &Sheet, at: &Point, [x, y]: [Term<'a>; 2]) -> Term<'a> {
        let scope = x.scope();
        let source = |position: Term<'a>, size: &Expr| {
            let last = small_index(scope, &(size - 1));
            let folded = match self {
                Self::Repeat | Self::Constant(_) => position,
                Self::Wrap => {
                    let rest = position % (last + 1);
                    rest.lt(0).select(rest + last + 1, rest)
                }
                Self::Mirror => {
                    let rest = (position % (last * 2).max(1)).abs();
                    rest.min(last * 2 - rest)
                }
            };
            folded.max(0).min(last)
        };
        let column = source(x, &sheet.grid.size.width);
        let row = source(y, &sheet.grid.size.height);
        let element = sheet.read(scope, &at.moved_to(column.as_index(), row.as_index()));
        let Self::Constant(fill) = self else { return element };
        (column.eq(x) & row.eq(y)).select(element, fill.at(scope, &at.channel).cast(sheet.dtype))
    }
}
