//! Puts the strings of Arrow's columns in the form that a model reads.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffer::Buffer;
use crate::errors::InvalidArgument;

/// An Arrow array of large strings: where each starts and the last ends, as 64-bit numbers, and their bytes.
struct Column<'a> {
    offsets: &'a [[u8; 8]],
    data: &'a [u8],
}

impl Column<'_> {
    /// The bytes of the strings from `first` up to `end`.
    fn span(&self, first: usize, end: usize) -> PyResult<&[u8]> {
        let offset = |row: usize| Some(u64::from_ne_bytes(*self.offsets.get(row)?) as usize);
        let bytes = || self.data.get(offset(first)?..offset(end)?);
        bytes().ok_or_else(|| InvalidArgument::new_err("a column of strings is damaged"))
    }
}

/// The strings of each of so many rows in turn, with a NUL after each. A column is its offsets and its data.
#[pyfunction]
pub fn join_rows<'py>(
    py: Python<'py>,
    columns: Vec<[Bound<'py, PyAny>; 2]>,
    rows: usize,
) -> PyResult<Bound<'py, PyBytes>> {
    let buffers = columns.iter().flatten().map(|part| Buffer::of(part, ffi::PyBUF_SIMPLE));
    let buffers = buffers.collect::<PyResult<Vec<_>>>()?;
    let columns = buffers.as_chunks().0.iter();
    let columns: Vec<_> = columns
        .map(|[offsets, data]| Column { offsets: offsets.bytes().as_chunks().0, data: data.bytes() })
        .collect();
    let size =
        columns.iter().map(|column| Ok(column.span(0, rows)?.len() + rows)).sum::<PyResult<usize>>()?;
    // The bytes start as zeros.
    PyBytes::new_with(py, size, |text| {
        let mut start = 0;
        for row in 0..rows {
            for column in &columns {
                let string = column.span(row, row + 1)?;
                text[start..][..string.len()].copy_from_slice(string);
                start += string.len() + 1;
            }
        }
        Ok(())
    })
}
