//! What the modules that `olc::Build` generates are made of. Only [`View`] and
//! [`include_model!`](crate::include_model) are for other code.
//!
//! `olc` depends on one exact version of this crate, so Cargo never pairs a module with another.

use std::ffi::CString;

use crate::{Element, Error, Executor, Input, Model, Output};

/// Includes the module that `olc::Build` generated for the model of this name.
///
/// ```ignore
/// mod digits {
///     olc_runtime::include_model!("digits");
/// }
/// ```
#[macro_export]
macro_rules! include_model {
    ($name:literal) => {
        ::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/", $name, ".rs"));
    };
}

/// The [`Model`] in a static library. It is sound only with the names and counts that olc writes.
#[doc(hidden)]
#[macro_export]
macro_rules! __linked_model {
    ($library:literal, $inputs:literal, $outputs:literal) => {{
        #[link(name = $library, kind = "static")]
        unsafe extern "C" {
            #[link_name = ::core::concat!($library, "_run")]
            fn run(
                inputs: *const $crate::abi::Tensor,
                outputs: *mut $crate::abi::Tensor,
                workspace: *mut $crate::abi::Buffer,
                context: *const $crate::abi::Context,
            ) -> i32;
            #[link_name = ::core::concat!($library, "_message")]
            fn message(status: i32) -> *const ::core::ffi::c_char;
            #[link_name = ::core::concat!($library, "_describe")]
            fn describe() -> *const ::core::ffi::c_char;
        }
        // SAFETY: olc wrote the library and these counts together, and linked code stays loaded.
        unsafe { $crate::Model::from_raw(run, message, $inputs, $outputs).with_description(describe) }
    }};
}

/// A borrowed, dense, row-major tensor with `RANK` axes: an input or output whose shape is open.
///
/// ```
/// let view = olc_runtime::View::new([2, 3], &[1, 2, 3, 4, 5, 6]);
/// assert_eq!(view.rows().last(), Some(&[4, 5, 6][..]));
/// ```
#[derive(Debug, PartialEq, Eq)]
pub struct View<'a, T, const RANK: usize> {
    /// The size of each axis.
    pub shape: [usize; RANK],
    /// The elements. A run refuses an input whose elements do not fill its shape exactly.
    pub data: &'a [T],
}

impl<T, const RANK: usize> Clone for View<'_, T, RANK> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const RANK: usize> Copy for View<'_, T, RANK> {}

impl<'a, T, const RANK: usize> View<'a, T, RANK> {
    /// A view of `data` with this shape.
    pub fn new(shape: [usize; RANK], data: &'a [T]) -> Self {
        Self { shape, data }
    }

    /// The runs of elements along the last axis. A tensor without elements has none.
    pub fn rows(&self) -> std::slice::ChunksExact<'a, T> {
        self.data.chunks_exact(self.shape.last().map_or(1, |&size| size.max(1)))
    }
}

/// An input whose length fits its shape.
pub struct Argument<'a>(Contents<'a>);

enum Contents<'a> {
    Plain(Input<'a>),
    Strings(&'a [usize], Vec<CString>),
}

/// Checks that `found` units, of which an element takes `eighths` / 8, are just what `shape` needs.
fn check_length(name: &'static str, shape: &[usize], eighths: usize, found: usize) -> Result<(), Error> {
    let needed = shape.iter().fold(eighths as u128, |product, &size| product.saturating_mul(size as u128));
    if needed.div_ceil(8) != found as u128 {
        return Err(Error::InputLength { name, shape: shape.into(), found });
    }
    Ok(())
}

impl<'a> Argument<'a> {
    pub fn numbers<T: Element>(name: &'static str, shape: &'a [usize], data: &'a [T]) -> Result<Self, Error> {
        check_length(name, shape, 8, data.len())?;
        Ok(Self(Contents::Plain(Input::new(shape, data))))
    }

    /// Elements of the type `dtype`, which Rust lacks, of so many `bits` each.
    pub fn bytes(
        name: &'static str,
        shape: &'a [usize],
        data: &'a [u8],
        (dtype, bits): (i32, usize),
    ) -> Result<Self, Error> {
        check_length(name, shape, bits, data.len())?;
        Ok(Self(Contents::Plain(Input::from_bytes(dtype, shape, data))))
    }

    pub fn strings(name: &'static str, shape: &'a [usize], data: &[&str]) -> Result<Self, Error> {
        check_length(name, shape, 8, data.len())?;
        let strings = data.iter().map(|&text| CString::new(text).map_err(|_| Error::NulInString { name }));
        Ok(Self(Contents::Strings(shape, strings.collect::<Result<_, _>>()?)))
    }

    fn as_input(&self) -> Input<'_> {
        match &self.0 {
            Contents::Plain(input) => *input,
            Contents::Strings(shape, strings) => Input::strings(shape, strings),
        }
    }
}

/// A session that gives its strings as Rust's.
#[derive(Debug)]
pub struct Session {
    pub untyped: crate::Session,
    /// For each output.
    strings: Vec<Vec<String>>,
}

impl Session {
    pub fn new(model: Model) -> Self {
        Self { untyped: crate::Session::new(model), strings: Vec::new() }
    }

    pub fn run<const INPUTS: usize>(
        &mut self,
        arguments: [Argument; INPUTS],
        executor: Option<Executor>,
    ) -> Result<Results<'_>, Error> {
        let outputs = self.untyped.run(&arguments.each_ref().map(Argument::as_input), executor)?;
        self.strings.resize_with(outputs.len(), Vec::new);
        for (output, strings) in outputs.iter().zip(&mut self.strings) {
            strings.clear();
            strings.extend(output.strings().into_iter().flatten().map(|text| text.to_string_lossy().into()));
        }
        Ok(Results { outputs, strings: &self.strings })
    }

    /// The state pair at this position.
    pub fn state(&self, position: usize) -> Tensor<'_> {
        Tensor { output: self.untyped.state().nth(position).expect(AS_COMPILED), strings: &[] }
    }
}

const AS_COMPILED: &str = "a model gives the tensors that it was compiled to give";

/// The outputs of a run.
pub struct Results<'a> {
    outputs: &'a [Output],
    strings: &'a [Vec<String>],
}

impl<'a> Results<'a> {
    pub fn output(&self, position: usize) -> Tensor<'a> {
        Tensor { output: &self.outputs[position], strings: &self.strings[position] }
    }
}

/// A tensor whose type and rank its reader knows.
pub struct Tensor<'a> {
    output: &'a Output,
    strings: &'a [String],
}

impl<'a> Tensor<'a> {
    pub fn numbers<T: Element, const RANK: usize>(&self) -> View<'a, T, RANK> {
        self.view(self.output.as_slice().expect(AS_COMPILED))
    }

    pub fn bytes<const RANK: usize>(&self) -> View<'a, u8, RANK> {
        self.view(self.output.bytes())
    }

    pub fn strings<const RANK: usize>(&self) -> View<'a, String, RANK> {
        self.view(self.strings)
    }

    fn view<T, const RANK: usize>(&self, data: &'a [T]) -> View<'a, T, RANK> {
        // Where a run decides the rank, `RANK` is the highest.
        let own = self.output.shape();
        let mut shape = [1; RANK];
        shape[RANK.checked_sub(own.len()).expect(AS_COMPILED)..].copy_from_slice(own);
        View { shape, data }
    }
}

/// The elements of a tensor whose shape is fixed.
pub fn fixed<T, const RANK: usize, const LENGTH: usize>(view: View<'_, T, RANK>) -> &[T; LENGTH] {
    view.data.try_into().expect(AS_COMPILED)
}
