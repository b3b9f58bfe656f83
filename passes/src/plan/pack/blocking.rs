//! The packed form of an operand: a panel as wide as the register tile for each step of the fold, with the
//! last panel padded.

use olc_ir::expr::flatten;
use olc_ir::plan::{Body, Buffer, Buffers, Copier, Op, Panels, Store, Writer};
use olc_ir::scalar::{Scalar, keep_reads};
use olc_ir::{Axis, Expr, Number};

/// How the axes of a read lie in its packed buffer.
#[derive(Clone)]
pub struct Blocking<'a> {
    pub body: &'a Body,
    pub read: Scalar,
    /// The buffer that it reads.
    pub source: Buffer,
    /// The axes outside a panel and those inside it, outermost first.
    pub outer: Vec<Axis>,
    pub inner: Vec<Axis>,
    pub vector: Axis,
    pub width: i64,
    /// Whether the last of `inner` goes in pairs, whose two elements lie side by side in each column.
    pub paired: bool,
}

/// A packed layout, but for the width of its panels and whether they are paired.
#[derive(PartialEq, Eq, Hash)]
pub struct Order {
    /// For panels of one element, which do not show the axis that they lie along.
    packing: Body,
    /// How many axes come before that one.
    outer_axes: usize,
}

impl Blocking<'_> {
    /// One of `along` for each axis of the packed form, with `panel` and `column` for the vectors' axis. Of what it has
    /// for a paired axis, `split` makes the pair and the place in that.
    fn arrange(
        &self,
        along: impl Fn(Axis) -> Expr,
        [panel, column]: [Expr; 2],
        split: impl Fn(Expr) -> [Expr; 2],
    ) -> Vec<Expr> {
        let [outer, inner] = [&self.outer, &self.inner].map(|axes| axes.iter().map(|&axis| along(axis)));
        let mut all: Vec<Expr> = outer.chain([panel]).chain(inner).collect();
        match all.pop_if(|_| self.paired).map(split) {
            Some([pair, place]) => all.extend([pair, column, place]),
            None => all.push(column),
        }
        all
    }

    fn shape(&self) -> Vec<Expr> {
        let extents = &self.body.extents;
        let panels = [extents[self.vector].div_ceil(self.width), self.width.into()];
        self.arrange(|axis| extents[axis].clone(), panels, |steps| [steps.div_floor(2), 2.into()])
    }

    pub fn elements(&self) -> Expr {
        self.shape().iter().product()
    }

    /// The index of the read's element in the packed form.
    pub fn point(&self) -> Vec<Expr> {
        let along = Expr::from(self.vector);
        let column = [along.div_floor(self.width), along.modulo(self.width)];
        self.arrange(Expr::from, column, |step| [step.div_floor(2), step.modulo(2)])
    }

    pub fn address(&self) -> Expr {
        flatten(&self.point(), &self.shape())
    }

    /// Where the panels of a tile that is `width` wide would start, were they as wide as that. Tiles
    /// that fetch ahead from there sweep the buffer once between them, a whole panel in advance.
    pub fn panels(&self, buffer: Buffer, width: i64) -> Panels {
        let along = Expr::from(self.vector);
        let steps = self.body.volume(self.inner.iter().copied());
        let within = self.inner.iter().chain([&self.vector]);
        let first = within.fold(self.address(), |start, &axis| start.at(axis, &Expr::ZERO));
        let column = along.div_floor(width) * width + (self.width - width).max(0);
        Panels {
            buffer,
            partner: None,
            start: first + column * steps + along.modulo(width),
            width,
            paired: self.paired,
        }
    }

    /// What is packed and in which order, whatever the width.
    pub fn order(&self, buffers: &Buffers) -> Order {
        let mut packing = Self { width: 1, paired: false, ..self.clone() }.packing(buffers, self.source);
        packing.stores[0].guards.clear();
        Order { packing, outer_axes: self.outer.len() }
    }

    /// Whether the source may be read out of its range: at points that guards leave out, or in parts that
    /// are never picked.
    fn may_stray(&self) -> bool {
        let body = self.body;
        body.ops().any(|(_, op)| matches!(op, Op::When { .. } | Op::Fold(_)) && !op.exprs().is_empty())
            || body.stores.iter().any(|store| !store.guards.is_empty())
            || self.outer.iter().any(|axis| !body.axes.contains(axis))
    }

    /// The body that fills `target`. The padding is zero, since a stray subnormal number there would slow
    /// every multiplication by it.
    pub fn packing(&self, buffers: &Buffers, target: Buffer) -> Body {
        let shape = self.shape();
        let (mut writer, stored) = Writer::over(shape.clone());
        let mut index = stored.clone();
        if let Some(place) = index.pop_if(|_| self.paired) {
            let pair = index.len() - 2;
            index[pair] = &index[pair] * 2 + place;
        }
        let mut copier = Copier::at(self.body, &[]);
        let (outer, rest) = index.split_at(self.outer.len());
        for (&axis, position) in self.outer.iter().zip(outer).chain(self.inner.iter().zip(&rest[1..])) {
            copier.bind(axis, position.clone());
        }
        let along = &rest[0] * self.width + &index[index.len() - 1];
        let mut guards = vec![&self.body.extents[self.vector] - 1 - &along];
        copier.bind(self.vector, along);
        let mut value = copier.scalar(&mut writer, self.read, &mut keep_reads);
        let source = &buffers[self.source];
        // A constant starts as zeros.
        if !source.is_constant() {
            let otherwise = writer.push(Op::Const(Number(0)), source.dtype);
            value = writer
                .push(Op::When { guards: std::mem::take(&mut guards), then: value, otherwise }, source.dtype);
        } else if let Op::Read(_, address) = writer.compute().op(value)
            && self.may_stray()
        {
            guards.extend([address.clone(), &source.elements - 1 - address]);
        }
        writer.store(Store { target, index: flatten(&stored, &shape), guards, value });
        writer.finish(None)
    }
}
