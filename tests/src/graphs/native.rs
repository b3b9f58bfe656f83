//! Calls compiled code through the C interface, with memory that shows up any stray access.

use std::ffi::CStr;

use memmap2::MmapMut;
use olc_ir::Tensor;
use olc_ir::graph::Graph;
use olc_passes::Lowered;
use olc_runtime::{Pool, abi};
use olc_targets::{Jit, Target};

const PAGE: usize = 4096;

unsafe extern "C" {
    fn mprotect(start: *mut u8, length: usize, protection: i32) -> i32;
}

/// The end of each buffer that touches a page which cannot be read or written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Guard {
    Before,
    After,
}

/// Bytes between two guard pages. They start as all ones, which is NaN in every float type.
struct Guarded {
    mapping: MmapMut,
    start: usize,
    length: usize,
}

impl Guarded {
    fn new(length: usize, contents: &[u8], guard: Guard) -> Self {
        let room = length.next_multiple_of(PAGE);
        let mut mapping = MmapMut::map_anon(room + 2 * PAGE).unwrap();
        let start = if let Guard::Before = guard { PAGE } else { PAGE + room - length };
        mapping[PAGE..][..room].fill(0xff);
        mapping[start..][..contents.len()].copy_from_slice(contents);
        for page in [0, PAGE + room] {
            // SAFETY: the page belongs to the mapping, and no reference to it is made again.
            assert_eq!(unsafe { mprotect(mapping.as_mut_ptr().add(page), PAGE, 0) }, 0);
        }
        Self { mapping, start, length }
    }

    fn buffer(&mut self) -> abi::Buffer {
        let data = self.mapping.as_mut_ptr().wrapping_add(self.start).cast();
        abi::Buffer { data, capacity: self.length, needed: 0 }
    }

    fn bytes(&self) -> &[u8] {
        &self.mapping[self.start..][..self.length]
    }
}

/// A model named `model`, in executable memory.
pub(super) struct Native<'a> {
    graph: &'a Graph,
    code: Jit,
}

impl<'a> Native<'a> {
    pub fn new(lowered: &'a Lowered, target: &Target) -> Self {
        let code = Jit::new(&lowered.program, target, &lowered.weights).unwrap();
        Self { graph: &lowered.graph, code }
    }

    /// Starts with no room, and gives each buffer exactly what the model asks for. With `share`,
    /// the two tensors of each state pair have one buffer.
    pub fn run(
        &self,
        inputs: &[Tensor],
        pool: Option<&Pool>,
        guard: Guard,
        share: bool,
    ) -> Result<Vec<Tensor>, String> {
        // SAFETY: the functions have the ABI's signatures, and `self` keeps them loaded.
        let (run, message) = unsafe {
            (
                std::mem::transmute::<*const u8, abi::RunFn>(self.code.address("model_run").unwrap()),
                std::mem::transmute::<*const u8, abi::MessageFn>(self.code.address("model_message").unwrap()),
            )
        };
        let mut context = abi::Context::default();
        context.executor = pool.map_or(std::ptr::null(), |pool| pool.executor().as_ptr());
        // There is a buffer for each input, then for each output, and last the workspace.
        let pairs = if share { &self.graph.state[..] } else { &[] };
        let home = |output| pairs.iter().find(|pair| pair.1 == output).map_or(inputs.len() + output, |p| p.0);
        let homes: Vec<usize> = (0..=self.graph.outputs.len()).map(home).collect();
        let contents = |buffer: usize| inputs.get(buffer).map_or(&[][..], |input| &input.bytes);
        let mut memory: Vec<Guarded> = (0..inputs.len() + homes.len())
            .map(|buffer| Guarded::new(contents(buffer).len(), contents(buffer), guard))
            .collect();
        for _ in 0..64 {
            let describe = |(position, input): (usize, &Tensor)| abi::Tensor {
                buffer: memory[position].buffer(),
                dtype: self.graph.inputs[position].code,
                rank: input.shape.len() as i32,
                shape: std::array::from_fn(|axis| input.shape.get(axis).map_or(0, |&size| size as i64)),
            };
            let given: Vec<abi::Tensor> = inputs.iter().enumerate().map(describe).collect();
            let empty = |&home: &usize| abi::Tensor { buffer: memory[home].buffer(), ..Default::default() };
            let mut written: Vec<abi::Tensor> = homes.iter().map(empty).collect();
            let (workspace, outputs) = written.split_last_mut().unwrap();
            // SAFETY: there is a tensor for each port, and each buffer has the capacity that it states.
            let status =
                unsafe { run(given.as_ptr(), outputs.as_mut_ptr(), &mut workspace.buffer, &context) };
            for (position, input) in inputs.iter().enumerate().filter(|(n, _)| !homes.contains(n)) {
                assert!(memory[position].bytes() == input.bytes, "input {position} was written");
            }
            match status {
                abi::OK => {
                    let read = |(position, output): (usize, &abi::Tensor)| Tensor {
                        dtype: self.graph.values[self.graph.outputs[position].value].dtype,
                        shape: output.shape[..output.rank as usize]
                            .iter()
                            .map(|&size| size as usize)
                            .collect(),
                        bytes: memory[homes[position]].bytes()[..output.buffer.needed].to_vec().into(),
                    };
                    return Ok(outputs.iter().enumerate().map(read).collect());
                }
                abi::GROW => {
                    for (&home, tensor) in homes.iter().zip(&written) {
                        if tensor.buffer.needed > memory[home].length {
                            let kept = &memory[home].bytes()[..contents(home).len()];
                            memory[home] = Guarded::new(tensor.buffer.needed, kept, guard);
                        }
                    }
                }
                // SAFETY: the message of any status is static text.
                _ => return Err(unsafe { CStr::from_ptr(message(status)) }.to_string_lossy().into()),
            }
        }
        Err("the model never stops asking for room".into())
    }
}
