//! One stage of attention, and the tables in scratch that stages pass each other.

use olc_ir::plan::{Body, Buffer, Nest, Op, Role, Stage};
use olc_ir::scalar::{Fold, Scalar};
use olc_ir::{Axis, Expr};

use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::nest::{
    self, Comparison, Digits, Frame, Shares, Stored, Terms, Translation, share_of,
};
use crate::verify::plan::views::Dimension;

pub struct Attention<'a> {
    pub body: &'a Body,
    pub result: Scalar,
    pub fold: &'a Fold,
}

impl Attention<'_> {
    pub fn key(&self) -> Axis {
        self.fold.axes[0]
    }
}

pub fn nest_of(stage: &Stage) -> Verdict<&Nest> {
    match stage {
        Stage::Nest(nest) if nest.origin.role == Role::Attention => Ok(nest),
        _ => reject!(Coverage, "a stage of attention is no nest"),
    }
}

/// A scratch buffer with an element for each position of the tile along some axes of the attention.
#[derive(Clone)]
pub struct Table {
    pub buffer: Buffer,
    pub axes: Vec<Axis>,
    strides: Vec<Expr>,
}

/// What a stage does at any of its points, and where the attention's axes are there.
pub struct StagePoint<'a> {
    pub stores: Vec<Stored>,
    pub frame: Frame,
    body: &'a Body,
    shares: &'a Shares,
    digits: Digits<'a>,
}

impl<'a> StagePoint<'a> {
    /// Goes inside the loops of `stage`.
    pub fn enter(
        judge: &mut Judge,
        terms: &mut Terms,
        attention: &Attention<'a>,
        shares: &'a Shares,
        stage: &'a Stage,
    ) -> Verdict<Self> {
        let nest = nest_of(stage)?;
        let own = nest::runs_body(judge, nest)?;
        let digits = Digits::new(judge, &own, &nest.origin)?;
        let frame = digits.frame(judge, attention.body, shares, &[])?;
        digits.enter(judge);
        let stores = Translation::new(&own, &digits.body).stores(judge, terms);
        Ok(Self { stores, frame, body: attention.body, shares, digits })
    }

    /// The table that the store with this number is the first to fill. `taken` are the buffers of the others.
    pub fn new_table(&self, judge: &mut Judge, number: usize, taken: &mut Vec<Buffer>) -> Verdict<Table> {
        let Some(store) = self.stores.get(number) else {
            reject!(Coverage, "a stage does not fill its table")
        };
        let info = &judge.plan.buffers[store.target];
        ensure!(
            info.is_scratch() && !taken.contains(&store.target),
            Order,
            "{} is no table of its own",
            store.target
        );
        taken.push(store.target);
        let mut table = Table { buffer: store.target, axes: Vec::new(), strides: Vec::new() };
        let mut dimensions = Vec::new();
        for axis in self.body.extents.keys() {
            let Some(&digit) =
                self.frame.digits[axis].last().filter(|digit| self.digits.outer.contains(digit))
            else {
                continue;
            };
            let Some(stride) = store.address.stride(digit).filter(|stride| !stride.varies()) else {
                reject!(Shapes, "the table {} has no strides", store.target)
            };
            dimensions.push(Dimension {
                extent: share_of(judge, self.shares, self.body, axis).extent,
                stride: stride.clone(),
            });
            table.axes.push(axis);
            table.strides.push(stride);
        }
        judge.fills_box(dimensions, &info.elements)?;
        Ok(table)
    }

    fn address(&self, judge: &Judge, table: &Table) -> Expr {
        let within = |axis: Axis| &self.frame.at[axis] - share_of(judge, self.shares, self.body, axis).start;
        table.axes.iter().zip(&table.strides).map(|(&axis, stride)| within(axis) * stride).sum()
    }

    pub fn read(&self, judge: &Judge, terms: &mut Terms, table: &Table) -> Scalar {
        terms.push(Op::Read(table.buffer, self.address(judge, table)), judge.plan.buffers[table.buffer].dtype)
    }

    /// Claims that the stage fills each table with its term, and does no more.
    pub fn fills(&self, judge: &mut Judge, terms: &mut Terms, tables: &[(&Table, Scalar)]) -> Verdict {
        let mut wanted = Vec::new();
        for &(table, value) in tables {
            self.digits.runs_over(&self.frame, &table.axes)?;
            wanted.push(Stored {
                target: table.buffer,
                address: self.address(judge, table),
                guards: Vec::new(),
                value,
            });
        }
        Comparison::new(terms).stores(judge, &self.stores, &wanted)
    }

    /// Claims that the stage makes the attention's own stores, where `mean` is its result.
    pub fn finishes(&self, judge: &mut Judge, terms: &mut Terms, result: Scalar, mean: Scalar) -> Verdict {
        self.digits.runs_over(&self.frame, &self.body.axes)?;
        let mut translation = Translation::new(self.body, &self.frame);
        translation.replace(result, mean);
        let wanted = translation.stores(judge, terms);
        Comparison::new(terms).stores(judge, &self.stores, &wanted)?;
        judge.proved(Coverage);
        Ok(())
    }
}
