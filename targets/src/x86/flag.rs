//! The conditions that jumps, moves and `setcc` test.

use iced_x86::Mnemonic;

/// A condition on the flags, numbered as the processor encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Below = 2,
    AboveOrEqual = 3,
    Equal = 4,
    NotEqual = 5,
    BelowOrEqual = 6,
    Above = 7,
    Less = 12,
    GreaterOrEqual = 13,
    LessOrEqual = 14,
    Greater = 15,
}

struct Row {
    negated: Flag,
    /// What it becomes if the compared operands swap.
    swapped: Flag,
    set: Mnemonic,
    conditional_move: Mnemonic,
}

const fn row(negated: Flag, swapped: Flag, set: Mnemonic, conditional_move: Mnemonic) -> Row {
    Row { negated, swapped, set, conditional_move }
}

impl Flag {
    const fn row(self) -> Row {
        use {Flag::*, Mnemonic::*};
        match self {
            Below => row(AboveOrEqual, Above, Setb, Cmovb),
            AboveOrEqual => row(Below, BelowOrEqual, Setae, Cmovae),
            Equal => row(NotEqual, Equal, Sete, Cmove),
            NotEqual => row(Equal, NotEqual, Setne, Cmovne),
            BelowOrEqual => row(Above, AboveOrEqual, Setbe, Cmovbe),
            Above => row(BelowOrEqual, Below, Seta, Cmova),
            Less => row(GreaterOrEqual, Greater, Setl, Cmovl),
            GreaterOrEqual => row(Less, LessOrEqual, Setge, Cmovge),
            LessOrEqual => row(Greater, GreaterOrEqual, Setle, Cmovle),
            Greater => row(LessOrEqual, Less, Setg, Cmovg),
        }
    }

    pub const fn negated(self) -> Self {
        self.row().negated
    }

    pub const fn swapped(self) -> Self {
        self.row().swapped
    }

    pub const fn set(self) -> Mnemonic {
        self.row().set
    }

    pub const fn conditional_move(self) -> Mnemonic {
        self.row().conditional_move
    }
}
