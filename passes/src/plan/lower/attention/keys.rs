//! Which keys a tile of attention goes through, and in which blocks.

use olc_ir::plan::{Op, Stage, Store, Writer};
use olc_ir::scalar::keep_reads;
use olc_ir::{Axis, DType, Expr};

use super::tile::{QueryAxis, ROW_UNIT, Sketch, Tile};

/// The rows of the register tiles that multiply a block of keys. Blocks are a multiple of it, and the
/// longest of twice that, which also suits tiles of 4 or 12 rows.
const TILE_ROWS: i64 = 6;

/// The keys that some query of the tile sees.
pub struct KeyRange {
    pub first: Expr,
    pub end: Expr,
    /// The fold's guards that those bounds do not make needless.
    pub guards: Vec<Expr>,
}

/// One block of keys.
pub struct Keys {
    pub axis: Axis,
    pub first: Expr,
    pub length: Expr,
}

impl Tile<'_> {
    /// Adds the stages that work the range out, unless it is all the keys.
    pub fn key_range(&mut self, stages: &mut Vec<Stage>) -> KeyRange {
        let attention = self.attention;
        let key = attention.key();
        let mut range =
            KeyRange { first: Expr::ZERO, end: attention.body.extents[key].clone(), guards: Vec::new() };
        if attention.fold.guards.is_empty() {
            return range;
        }
        let dependence = attention.body.dependence();
        let mut writer = Writer::default();
        for guard in &attention.fold.guards {
            let slope = |axis: Axis| {
                let hidden = dependence.of_exprs([&guard.at(axis, &Expr::ZERO)]).contains(axis);
                guard.stride(axis).filter(|_| !hidden)?.as_const()
            };
            let (Some(along_keys @ (1 | -1)), Some(along_queries)) =
                (slope(key), self.queries.axis.map_or(Some(0), slope))
            else {
                range.guards.push(guard.clone());
                continue;
            };
            range.guards.extend((along_queries != 0).then(|| guard.clone()));
            // The query that sees the most.
            let mut copier =
                self.copier_at(&if along_queries > 0 { &self.queries.count - 1 } else { Expr::ZERO });
            copier.bind(key, Expr::ZERO);
            let slack = copier.expr(&mut writer, guard, &mut keep_reads);
            if along_keys == 1 {
                range.first = range.first.at_least(-slack);
            } else {
                range.end = range.end.at_most(slack + 1);
            }
        }

        let buffer = self.table(DType::I64, &[], QueryAxis::Inner).buffer;
        let bounds = [range.first.clone(), range.end.at_least(&range.first)];
        for (position, bound) in bounds.into_iter().enumerate() {
            let value = writer.push(Op::Index(bound), DType::I64);
            writer.store(Store { target: buffer, index: position.into(), guards: Vec::new(), value });
        }
        stages.push(self.finish(Sketch { writer, index: Vec::new(), copier: self.copier_at(&Expr::ZERO) }));
        let [first, end] = [0, 1].map(|position| {
            let sym = self.storage.add_symbol("key");
            stages.push(Stage::Bind { sym, buffer, position });
            Expr::from(sym)
        });
        KeyRange { first: if range.first == 0 { Expr::ZERO } else { first }, end, guards: range.guards }
    }

    /// The length of the blocks that so many `keys` are cut into. Their scores fill most of the first-level cache. They
    /// leave room there for the packed queries too, unless those would take much of it.
    pub fn key_block(&self, keys: &Expr) -> i64 {
        let l1 = self.machine.l1 as i64;
        let bytes_per_key = self.queries.most.max(ROW_UNIT) * self.attention.dtype.bytes() as i64;
        let depth = self
            .packed_product()
            .and_then(|product| self.attention.body.volume(product.axes.iter().copied()).as_const());
        let beside_queries =
            depth.map(|depth| l1 * 15 / 16 - depth * bytes_per_key).filter(|&room| room >= l1 / 2);
        let room = beside_queries.unwrap_or(l1).min(l1 * 3 / 4);
        let unit = 2 * TILE_ROWS;
        let longest = (room / bytes_per_key / unit).max(1) * unit;
        match keys.as_const() {
            None => longest,
            Some(count) if count <= longest => count.max(1),
            Some(_) => keys.div_ceil(keys.div_ceil(longest)).div_ceil(TILE_ROWS).offset() * TILE_ROWS,
        }
    }
}
