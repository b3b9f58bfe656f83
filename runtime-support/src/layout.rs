//! Where the fields of the C interface's structs lie, for any size of pointer. **Internal to olc,** whose
//! generated code reads and writes them.
//!
//! It is worked out from the types of the fields in [`abi`](crate::abi). The tests hold it against Rust's own
//! layout and against a C compiler's reading of the header.

#![allow(missing_docs, reason = "each field is that of the same name in `abi`")]

use crate::abi::{Buffer, Context, Executor, SupplyFn, TaskFn, Tensor};

/// What a field holds, or each element of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pointer,
    Unsigned,
    Signed,
    Struct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub offset: usize,
    pub kind: Kind,
    /// Of one element, if it is an array.
    pub bytes: usize,
}

impl Field {
    /// One element of an array.
    pub fn element(self, index: usize) -> Self {
        Self { offset: self.offset + index * self.bytes, ..self }
    }
}

/// What C makes of a type.
struct Shape {
    kind: Kind,
    bytes: usize,
    alignment: usize,
    count: usize,
}

trait CType {
    fn shape(pointer_bytes: usize) -> Shape;
}

/// Each scalar is aligned to its size, as on all 64-bit systems and in 32-bit WebAssembly.
macro_rules! scalars {
    ($($(<$parameter:ident> in)? ($ty:ty): $kind:ident, $bytes:expr;)*) => {$(
        impl $(<$parameter>)? CType for $ty {
            fn shape(pointer_bytes: usize) -> Shape {
                let fixed: Option<usize> = $bytes;
                let bytes = fixed.unwrap_or(pointer_bytes);
                Shape { kind: Kind::$kind, bytes, alignment: bytes, count: 1 }
            }
        }
    )*};
}

scalars! {
    (i32): Signed, Some(4);
    (i64): Signed, Some(8);
    (u64): Unsigned, Some(8);
    (usize): Unsigned, None;
    <T> in (*const T): Pointer, None;
    <T> in (*mut T): Pointer, None;
    (Option<SupplyFn>): Pointer, None;
    (unsafe extern "C" fn(*const Executor, usize, TaskFn, *mut core::ffi::c_void)): Pointer, None;
}

impl<T: CType, const N: usize> CType for [T; N] {
    fn shape(pointer_bytes: usize) -> Shape {
        Shape { count: N, ..T::shape(pointer_bytes) }
    }
}

/// Places fields one after another, by C's rules.
struct Cursor {
    pointer_bytes: usize,
    end: usize,
    alignment: usize,
}

impl Cursor {
    /// The function only tells the field's type.
    fn place<S, T: CType>(&mut self, _: fn(&S) -> &T) -> Field {
        let Shape { kind, bytes, alignment, count } = T::shape(self.pointer_bytes);
        let offset = self.end.next_multiple_of(alignment);
        self.end = offset + count * bytes;
        self.alignment = self.alignment.max(alignment);
        Field { offset, kind, bytes }
    }
}

/// Defines the layout of each struct, given the names of its fields in order. One that is left out does not compile.
macro_rules! layouts {
    ($($member:ident: $layout:ident of $struct:ident { $($field:ident),* $(; $marker:ident)? })*) => {
        /// The layouts of all the structs that a model reads or writes.
        #[derive(Clone, Copy, Debug)]
        pub struct Layout {
            $(pub $member: $layout,)*
        }

        impl Layout {
            pub fn new(pointer_bytes: usize) -> Self {
                Self { $($member: $layout::new(pointer_bytes),)* }
            }
        }

        $(
            #[derive(Clone, Copy, Debug)]
            pub struct $layout {
                $(pub $field: Field,)*
                /// Of the whole struct.
                pub bytes: usize,
                alignment: usize,
            }

            impl $layout {
                fn new(pointer_bytes: usize) -> Self {
                    let _ = |$struct { $($field: _,)* $($marker: (),)? }: $struct| ();
                    let mut cursor = Cursor { pointer_bytes, end: 0, alignment: 1 };
                    $(let $field = cursor.place(|whole: &$struct| &whole.$field);)*
                    let Cursor { end, alignment, .. } = cursor;
                    Self { $($field,)* bytes: end.next_multiple_of(alignment), alignment }
                }
            }

            impl CType for $struct {
                fn shape(pointer_bytes: usize) -> Shape {
                    let $layout { bytes, alignment, .. } = $layout::new(pointer_bytes);
                    Shape { kind: Kind::Struct, bytes, alignment, count: 1 }
                }
            }
        )*

        #[test]
        fn it_is_what_rust_makes_of_the_structs() {
            let layout = Layout::new(size_of::<usize>());
            $(
                assert_eq!(layout.$member.bytes, size_of::<$struct>());
                $(assert_eq!(layout.$member.$field.offset, core::mem::offset_of!($struct, $field));)*
            )*
        }

        /// C that compiles only if the header agrees with `layout`.
        #[cfg(test)]
        fn c_assertions(layout: &Layout) -> String {
            let mut claims = Vec::new();
            $(
                let name = concat!("olc_", stringify!($member));
                claims.push(format!("sizeof({name}) == {}", layout.$member.bytes));
                $(claims.push(format!("offsetof({name}, {}) == {}", stringify!($field), layout.$member.$field.offset));)*
            )*
            claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")).collect()
        }
    };
}

layouts! {
    buffer: BufferLayout of Buffer { data, capacity, needed }
    tensor: TensorLayout of Tensor { buffer, dtype, rank, shape }
    executor: ExecutorLayout of Executor { workers, run }
    context: ContextLayout of Context {
        size, executor, weights, weights_size, seed, supply, supply_closure, cpu_features; _growing
    }
}

#[test]
fn it_is_what_c_makes_of_the_header() {
    use std::process::Command;

    use crate::abi::*;

    if Command::new("cc").arg("--version").output().is_err() {
        return println!("skipping: there is no cc");
    }
    let mut systems = vec![(size_of::<usize>(), &[][..])];
    if cfg!(target_arch = "x86_64") {
        systems.push((4, &["-m32", "-malign-double"]));
    }
    let constants = format!(
        "_Static_assert(OLC_OK == {OK} && OLC_GROW == {GROW} && OLC_MAX_RANK == {MAX_RANK} && \
         OLC_SUPPLY_WORKSPACE == {SUPPLY_WORKSPACE} && OLC_SUPPLY_EXTRA == {SUPPLY_EXTRA} && \
         OLC_ARM_NEON == {ARM_NEON} && OLC_ARM_DOTPROD == {ARM_DOTPROD} && OLC_ARM_I8MM == {ARM_I8MM} && \
         OLC_ARM_BF16 == {ARM_BF16} && OLC_ARM_SVE == {ARM_SVE} && OLC_ARM_SVE_I8MM == {ARM_SVE_I8MM} && \
         OLC_ARM_SVE_BF16 == {ARM_SVE_BF16}, \"constants\");\n"
    );
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("layout.c");
    for (pointer_bytes, flags) in systems {
        std::fs::write(&source, [HEADER, &constants, &c_assertions(&Layout::new(pointer_bytes))].concat())
            .unwrap();
        let outcome = Command::new("cc")
            .args(["-ffreestanding", "-fsyntax-only"])
            .args(flags)
            .arg(&source)
            .output()
            .unwrap();
        assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
    }
}
