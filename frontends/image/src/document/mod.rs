//! Reads a TOML file, and its tables by the keys that are listed for them.

mod key;
mod kinds;
mod node;
pub mod spelling;
mod table;

pub use key::{Absent, Key, Kind, Listed, Misfit};
pub use kinds::{
    Choice, Entries, Entry, Extent, Flag, Literal, Names, Numbers, Operand, Real, Sides, Subtable, Text,
    Texts, Whole,
};
pub use node::{Content, Node, Quoted, parse, read};
pub use table::Table;
