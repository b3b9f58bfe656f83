//! The parts of a graph that are written within a line.

use super::directive::{Directive, Labelled, Length, Placement, Split, Stride, Vectorise};
use super::{Counter, Groups, Labels, Levels, Paging, QuantisedMatrix, Source, Value, ZeroPoints};
use crate::scalar::NamedPlace;
use crate::text::{Parser, Printer, Result, Syntax, numbered, records, variants};
use crate::{DType, Expr, Sym};

numbered!(Value, "t", "a tensor");
numbered!(Source, "source", "a source");

impl NamedPlace for Value {
    fn index_at(positions: Vec<Expr>) -> Option<Vec<Expr>> {
        Some(positions)
    }
}

records! {
    Paging { table, size, count, length }
    QuantisedMatrix { columns, depth, codes, bits, block_size, scales, levels }
    Groups { blocks, failure }
    Directive { name, source, loops, results, place, steps, slides, tile, vector, parallel, order }
    Labelled { tensor, loops }
    Stride { along, length }
    Split { along, size }
}

variants!(Placement, "`root`, `inline` or `within`": Root "root", Inline "inline", Within "within" (host));
variants!(Length, "`least`, `chosen` or `exactly`": Least "least", Chosen "chosen", Exactly "exactly" (size));
variants!(Vectorise, "`scalar` or `lanes`": Scalar "scalar", Along "lanes" { along, width });
variants!(Levels, "`linear` or `codebook`": Linear "linear" { zero_points, groups }, Codebook "codebook" (levels));
variants!(ZeroPoints, "`middle`, `codes` or `real`": Middle "middle", Codes "codes" (codes), Real "real" (reals));
variants!(Labels, "`integers` or `strings`": Integers "integers" (integers), Strings "strings" (strings));

/// As in `n = 0, then n + 1`.
impl Syntax for Counter {
    fn print(&self, printer: &Printer) -> String {
        format!(
            "{} = {}, then {}",
            printer.show(&self.sym),
            printer.show(&self.init),
            printer.show(&self.next)
        )
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        let sym = parser.read()?;
        parser.expect("=")?;
        let init = parser.size()?;
        parser.expect(", then")?;
        Ok(Self { sym, init, next: parser.size()? })
    }
}

/// A size that depends on the branch that is taken, as in `n = 3 or m`.
impl Syntax for (Sym, [Expr; 2]) {
    fn print(&self, printer: &Printer) -> String {
        let (sym, [then, otherwise]) = self;
        format!("{} = {} or {}", printer.show(sym), printer.show(then), printer.show(otherwise))
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        let sym = parser.read()?;
        parser.expect("=")?;
        let then = parser.size()?;
        parser.expect("or")?;
        Ok((sym, [then, parser.size()?]))
    }
}

/// The [code](super::Port::code) of a port whose text gives none.
pub(super) fn usual_code(dtype: DType) -> i32 {
    match dtype {
        DType::F32 => 1,
        DType::U8 => 2,
        DType::I8 => 3,
        DType::U16 => 4,
        DType::I16 => 5,
        DType::I32 => 6,
        DType::I64 => 7,
        DType::Bool => 9,
        DType::F16 => 10,
        DType::F64 => 11,
        DType::U32 => 12,
        DType::U64 => 13,
        DType::BF16 => 16,
    }
}
