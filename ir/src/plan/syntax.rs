//! The parts of a plan that are written as records and as words.

use super::{
    Abreast, Band, Blocked, Blocks, Buffer, Contraction, Cost, Cut, Extended, ForestBlock, Format,
    FourierPlan, FourierRow, Grid, InputStream, Kind, Loop, Member, Microkernel, MicrokernelChoice, NodeId,
    Operand, Origin, PackedRead, Panels, Piece, Prefetches, Role, Room, Routine, RowStream, Rows, Run,
    Scratch, ScratchBuffer, Slot, Sort, Strip, Suppress, Swap, View, WidenedPanel,
};
use crate::Expr;
use crate::scalar::NamedPlace;
use crate::text::{Parser, Printer, Result, Syntax, keywords, numbered, records, variants};

numbered!(Buffer, "b", "a buffer");
numbered!(NodeId, "node", "a node");

impl NamedPlace for Buffer {
    fn index_at(positions: Vec<Expr>) -> Option<Expr> {
        <[Expr; 1]>::try_from(positions).ok().map(|[address]| address)
    }
}

keywords!(Kind, "a kind of kernel, such as `map`":
    Copy "copy", Map "map", Update "update", Reduction "reduction", Contraction "contraction",
    Convolution "convolution", Attention "attention", Pack "pack", Sort "sort", Suppression "suppression",
    Roots "roots", Transform "transform", Forest "forest",
);
keywords!(Format, "a format, such as `plain`": Plain "plain", Half "half", Integers "integers", Words "words");
keywords!(Microkernel, "a microkernel, such as `multiply_add`":
    MultiplyAdd "multiply_add", BFloatPairs "bf16_pairs", IntegerPairs "i16_pairs", Bytes "bytes",
    BytesInHalves "bytes_in_halves", BytePairs "byte_pairs", WidenedBytes "widened_bytes",
    SignedBytes "signed_bytes", SignedBytePairs "signed_byte_pairs", ByteMatrices "byte_matrices",
    SignedByteMatrices "signed_byte_matrices", BFloatMatrices "bf16_matrices",
);

variants!(Role, "a role, such as `compute node0`":
    Compute "compute" (node), Copy "copy" { source, target }, Keep "keep" { tensor, rows }, Pack "pack",
    Attention "attention",
);
variants!(Routine, "a stage":
    Sort "sort" (sort), SortAbreast "sort_abreast" (rows), Suppress "suppress" (row),
    FourierTables "fourier_tables" (plan), Fourier "fourier" { plan, row }, Forest "forest" (block),
);

records! {
    View { buffer, offset, strides, blocked, room }
    Blocked { dimension, length, stride }
    Room { buffer, elements }
    Slot { sizes, grows, moves, most }
    Extended { input, output, grows, is_cut }
    Swap { current, next }

    Member { node, cuts }
    Cut { axis, band, start, extent }
    Strip { sym, axis, size, start, extent }
    Band { step, first, span }
    Scratch { buffers, bytes } = default
    ScratchBuffer { buffer, offset }
    Cost { operations, byte_operations, double_operations, bytes } = default

    Origin { role, digits, axes, positions }
    Loop { axis, runs, guards, pieces, blocks }
    Run { start, count, size, ragged, positions, inner, guards }
    Piece { call, steady }
    Blocks { count, first, end, most }
    Contraction { fold, blocks, streamed, broadcast, rows, panels, widened }
    Operand { term, partner, format }
    Panels { buffer, partner, start, width, paired }
    WidenedPanel { buffer, address, depth, least_tiles }
    MicrokernelChoice { fold, microkernel }
    PackedRead { read, point }
    Prefetches { rows, inputs, columns, next_row, far } = default
    RowStream { read, axis, width }
    InputStream { read, distance, level }

    Sort { keys, output, descending, row, length, count, ranks }
    Abreast { keys, output, descending, rows, length, count }
    Rows { buffer, first, across, along }
    Suppress { boxes, centred, scores, most_overlap, least_score, output, image, row, length, most, candidates, kept }
    FourierPlan { inverse, length, bins, room, tables, work }
    FourierRow { signal, output, number, parts }
    ForestBlock {
        features, output, first_row, rows, width, targets, columns, trees, tests, look_ups, weight_rows, bins, gates,
        totals,
    }
}

/// As in `tile < 4`.
impl Syntax for Grid {
    fn print(&self, printer: &Printer) -> String {
        format!("{} < {}", printer.show(&self.sym), printer.show(&self.count))
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        let sym = parser.read()?;
        parser.expect("<")?;
        Ok(Self { sym, count: parser.size()? })
    }
}
