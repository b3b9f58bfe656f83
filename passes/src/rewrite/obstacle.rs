//! Why a rewrite leaves two computes apart.

/// The condition of a fusion that two neighbours do not meet. The first feeds the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    // Of an epilogue.
    WrittenInPieces,
    ReadEarlier,
    ReadTwice,
    NotOneToOne,
    Scattered,
    // Of a map that would move into its reader.
    Operand,
    Quantised,
    Shared,
    Repeated,
    Updated,
    // Of both.
    CallsLibm,
    LaneWidth,
    TooLarge,
    // Of attention.
    SharedScores,
    // Of a group.
    NotNeighbours,
    OwnKernel,
    Unbounded,
    OutOfStep,
    ReadElsewhere,
    PartMadeElsewhere,
    TooLong,
    NoGain,
    // Of the graph around them.
    Rearranged,
    Concatenated,
    ControlFlow,
    Directed,
    /// None, by the time that the rewrites had ended.
    TooLate,
}

impl Obstacle {
    /// Fails with this obstacle, unless the condition holds.
    pub(crate) fn unless(self, condition: bool) -> Result<(), Self> {
        if condition { Ok(()) } else { Err(self) }
    }

    /// A word for programs, and a sentence for people.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::WrittenInPieces => (
                "written-in-pieces",
                "the first step writes its result piece by piece, as a scan or a scatter does",
            ),
            Self::ReadEarlier => {
                ("read-earlier", "another step reads the result before the second step can run")
            }
            Self::ReadTwice => ("read-twice", "the second step combines several elements of the result"),
            Self::NotOneToOne => (
                "not-one-to-one",
                "the second step broadcasts, slices or pads the result, rather than read each element once",
            ),
            Self::Scattered => (
                "scattered",
                "the second step divides by an open size to find each element of another tensor, which a product's tile is too large for",
            ),
            Self::Operand => (
                "operand",
                "the operands of a matrix product or convolution stay in memory, so that it can be tiled",
            ),
            Self::Quantised => (
                "quantised",
                "the quantised result is the smallest form in which to wait for the second step",
            ),
            Self::Shared => ("shared", "the result is also read elsewhere, and would be worked out again"),
            Self::Repeated => {
                ("repeated", "the second step reads elements many times, and would work them out each time")
            }
            Self::Updated => ("updated", "the second step updates the result in place"),
            Self::CallsLibm => (
                "calls-libm",
                "one step calls the C maths library, which would keep the other out of vectors",
            ),
            Self::LaneWidth => (
                "lane-width",
                "the steps work on elements of different widths, which one vector loop cannot hold",
            ),
            Self::TooLarge => {
                ("too-large", "together they would pass the limit on the size of a loop's body")
            }
            Self::SharedScores => (
                "shared-scores",
                "the scores or probabilities of attention are also read elsewhere, so it cannot be streamed",
            ),
            Self::NotNeighbours => ("not-neighbours", "other work must run between the two steps"),
            Self::OwnKernel => {
                ("own-kernel", "one step is attention, a scatter or a scan, and needs a kernel to itself")
            }
            Self::Unbounded => (
                "unbounded",
                "a tile of the second step may read any part of the result, as a look-up, a wrapped edge or a long sum does",
            ),
            Self::OutOfStep => ("out-of-step", "the steps go through the result in different orders"),
            Self::ReadElsewhere => {
                ("read-elsewhere", "the result is needed again later, so it must be written out")
            }
            Self::PartMadeElsewhere => (
                "part-made-elsewhere",
                "the result is a concatenation, and the steps that write its parts cannot all share tiles",
            ),
            Self::TooLong => ("too-long", "together they would pass the limit on the steps in one kernel"),
            Self::NoGain => (
                "no-gain",
                "tiles would cost more than they save, in weights read again, rows worked out twice or idle threads",
            ),
            Self::Rearranged => (
                "rearranged",
                "the second step moves elements into a place or an order that a later one needs",
            ),
            Self::Concatenated => {
                ("concatenated", "the result is a concatenation, which several steps write")
            }
            Self::ControlFlow => ("control-flow", "the edge of an If or a Loop lies between them"),
            Self::Directed => ("scheduled", "a schedule that was written by hand keeps them apart"),
            Self::TooLate => ("too-late", "only later fusions made this one possible"),
        }
    }
}
