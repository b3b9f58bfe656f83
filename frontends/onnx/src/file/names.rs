//! Decodes files whose names are not UTF-8, which Protocol Buffers 2 allows.
//!
//! In such a file, each stray byte of a name is written as `\xNN`, and each backslash that comes before
//! an `x` as `\x5c`, so names that differ stay different. The names of other files are left as they are.

use std::cell::Cell;

use bytes::Bytes;
use prost::{DecodeError, Message};

thread_local! {
    /// The derived decoders have no argument that could carry this.
    static ESCAPES: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M, DecodeError> {
    M::decode(bytes.clone()).or_else(|_| {
        ESCAPES.set(true);
        let message = M::decode(bytes.clone());
        ESCAPES.set(false);
        message
    })
}

fn escape(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += &chunk.valid().replace(r"\x", r"\x5cx");
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// `prost` as the derived decoders see it, with its way of reading a string replaced.
pub(crate) mod protobuf {
    pub use prost::{DecodeError, Message, alloc, bytes};

    pub mod encoding {
        pub use prost::encoding::*;

        pub mod string {
            use prost::DecodeError;
            use prost::bytes::Buf;
            pub use prost::encoding::string::{encode, encode_repeated, encoded_len, encoded_len_repeated};
            use prost::encoding::{self, DecodeContext, WireType};

            use crate::file::names::{ESCAPES, escape};

            type Outcome = Result<(), DecodeError>;

            pub fn merge(
                wire: WireType,
                name: &mut String,
                input: &mut impl Buf,
                context: DecodeContext,
            ) -> Outcome {
                if !ESCAPES.get() {
                    return encoding::string::merge(wire, name, input, context);
                }
                let mut raw = Vec::new();
                encoding::bytes::merge(wire, &mut raw, input, context)?;
                *name = escape(&raw);
                Ok(())
            }

            pub fn merge_repeated(
                wire: WireType,
                names: &mut Vec<String>,
                input: &mut impl Buf,
                context: DecodeContext,
            ) -> Outcome {
                let mut name = String::new();
                merge(wire, &mut name, input, context)?;
                names.push(name);
                Ok(())
            }
        }
    }
}
