//! Calls compiled code through the C interface, with memory that shows up any stray access.

use std::ffi::CStr;

use memmap2::MmapMut;
use olc_ir::Tensor;
use olc_ir::graph::Graph;
use olc_ir::kernel::{Program, Weights, interpret};
use olc_passes::Lowered;
use olc_passes::ceilings::Ceilings;
use olc_runtime::{Pool, abi};
use olc_targets::{Jit, Target};

const MAX_CEILING: i64 = 1 << 28;

/// The end of each buffer that touches a page which cannot be read or written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Guard {
    Before,
    After,
}

/// How large the outputs and the workspace start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    /// Empty. Each gets exactly what the model asks for.
    AsAsked,
    /// As large as their ceilings, if they have any. It is then a fault to ask for more.
    Ceilings,
}

/// Bytes between two guard pages. They start as all ones, which is NaN in every float type.
struct Guarded {
    mapping: MmapMut,
    start: usize,
    length: usize,
}

impl Guarded {
    fn new(length: usize, contents: &[u8], guard: Guard) -> Self {
        let page = region::page::size();
        let room = length.next_multiple_of(page);
        let mut mapping = MmapMut::map_anon(room + 2 * page).unwrap();
        let start = if let Guard::Before = guard { page } else { page + room - length };
        mapping[page..][..room].fill(0xff);
        mapping[start..][..contents.len()].copy_from_slice(contents);
        for offset in [0, page + room] {
            // SAFETY: the page belongs to the mapping, and no reference to it is made again.
            unsafe { region::protect(mapping.as_ptr().add(offset), page, region::Protection::NONE) }.unwrap();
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

/// What executes a program of the kernel IR.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    /// The back end, and then this processor.
    Jit,
    /// The kernel interpreter, which runs the program for any machine on any host.
    Interpreter,
}

enum Code<'a> {
    Loaded(Box<Jit>),
    Interpreted { program: &'a Program, weights: Guarded },
}

impl Code<'_> {
    /// Calls an exported function with up to four arguments, each an integer or an address.
    ///
    /// # Safety
    ///
    /// The arguments must be what the C interface asks of that function's caller.
    unsafe fn call(&self, name: &str, args: &[i64]) -> i64 {
        match self {
            Self::Loaded(jit) => {
                type Exported = unsafe extern "C" fn(i64, i64, i64, i64) -> i64;
                let arg = |position: usize| args.get(position).copied().unwrap_or(0);
                // SAFETY: all four go in registers, which a function with fewer parameters ignores.
                unsafe {
                    let function = std::mem::transmute::<*const u8, Exported>(jit.address(name).unwrap());
                    function(arg(0), arg(1), arg(2), arg(3))
                }
            }
            Self::Interpreted { program, weights } => {
                let (id, _) = program.functions.iter().find(|(_, function)| function.name == name).unwrap();
                // SAFETY: lowering verifies the program, and the caller vouches for the arguments.
                unsafe { interpret(program, weights.bytes().as_ptr(), id, args) }.unwrap()
            }
        }
    }
}

fn address<T>(pointer: *const T) -> i64 {
    pointer.expose_provenance() as i64
}

/// A model named `model`, ready to be called.
pub(super) struct Native<'a> {
    graph: &'a Graph,
    ceilings: &'a Ceilings,
    code: Code<'a>,
}

impl<'a> Native<'a> {
    pub fn new(lowered: &'a Lowered, target: &Target, engine: Engine) -> Self {
        let program = &lowered.program;
        let code = match engine {
            Engine::Jit => Code::Loaded(Jit::new(program, target, &lowered.weights).unwrap().into()),
            Engine::Interpreter => {
                let mut bytes = Vec::new();
                lowered.weights.write_to(&mut bytes).unwrap();
                Code::Interpreted { program, weights: Guarded::new(bytes.len(), &bytes, Guard::Before) }
            }
        };
        Self { graph: &lowered.graph, ceilings: &lowered.ceilings, code }
    }

    fn message(&self, status: i32) -> String {
        // SAFETY: any status may be asked about, and its message is static text.
        let text = unsafe {
            let start = self.code.call("model_message", &[status.into()]);
            CStr::from_ptr(std::ptr::with_exposed_provenance(start as usize))
        };
        text.to_string_lossy().into()
    }

    /// The most bytes that each output and then the workspace can need, if all have a most.
    fn ceilings(&self, workers: usize) -> Option<Vec<usize>> {
        let outputs = self.ceilings.outputs.iter().map(|output| Some(output.as_ref().ok()?.bytes));
        let workspace = self
            .ceilings
            .workspace
            .as_ref()
            .ok()
            .map(|bytes| bytes.shared + bytes.each_worker * workers as i64);
        // The limit on the length of a sort bounds a size too, but far beyond what a test can map.
        let fits = |bytes: &i64| *bytes <= MAX_CEILING;
        outputs.chain([workspace]).map(|bytes| Some(bytes.filter(fits)? as usize)).collect()
    }

    /// With `share`, the two tensors of each state pair have one buffer.
    pub fn run(
        &self,
        inputs: &[Tensor],
        pool: Option<&Pool>,
        guard: Guard,
        share: bool,
        room: Room,
    ) -> Result<Vec<Tensor>, String> {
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
        let workers = pool.map_or(1, |pool| pool.executor().workers());
        let ceilings = self.ceilings(workers).filter(|_| room == Room::Ceilings);
        for (&home, &bytes) in homes.iter().zip(ceilings.iter().flatten()) {
            memory[home] = Guarded::new(bytes.max(contents(home).len()), contents(home), guard);
        }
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
            let args = [
                address(given.as_ptr()),
                address(outputs.as_mut_ptr()),
                address(&raw mut workspace.buffer),
                address(&raw const context),
            ];
            // SAFETY: there is a tensor for each port, and each buffer has the capacity that it states.
            let status = unsafe { self.code.call("model_run", &args) } as i32;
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
                    assert!(ceilings.is_none(), "the model asks for more than {ceilings:?}");
                    for (&home, tensor) in homes.iter().zip(&written) {
                        if tensor.buffer.needed > memory[home].length {
                            let kept = &memory[home].bytes()[..contents(home).len()];
                            memory[home] = Guarded::new(tensor.buffer.needed, kept, guard);
                        }
                    }
                }
                _ => return Err(self.message(status)),
            }
        }
        Err("the model never stops asking for room".into())
    }
}
