//! Runs kernel IR directly, on real memory. It defines what the back ends must compute.

mod bytes;
mod lane;

use std::ops::{ControlFlow, Range};
use std::ptr;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use smallvec::SmallVec;

use super::{Access, Block, ByteOp, Elem, FuncId, Function, Op, Program, StackSlot, Stmt, Type, Value};
use crate::Machine;

/// Calls `function`, and returns its result, sign-extended. A pointer is passed as its address in this process.
///
/// `Parallel` runs its tasks in order as worker 0, no feature is missing, and `Fma` rounds once.
/// Data is read in place, so its addresses last as long as `program`, but are not aligned.
///
/// # Safety
///
/// `program` must pass [`verify`](super::verify), and calling its compiled form with these
/// arguments and `weights` must be sound.
pub unsafe fn interpret(
    program: &Program,
    weights: *const u8,
    function: FuncId,
    args: &[i64],
) -> Option<i64> {
    let mut layouts = PrimaryMap::new();
    for function in program.functions.values() {
        let mut cells = Cells::default();
        for (value, ty) in &function.types {
            cells.starts[value] = cells.count;
            cells.count += usize::from(ty.lanes);
        }
        layouts.push(cells);
    }
    Module { program, weights, cells: layouts }.call(function, args)
}

/// Where the lanes of a function's values lie in its frame.
#[derive(Default)]
struct Cells {
    starts: SecondaryMap<Value, usize>,
    count: usize,
}

/// Exists only inside [`interpret`], whose caller vouches for every access to memory.
struct Module<'a> {
    program: &'a Program,
    weights: *const u8,
    cells: PrimaryMap<FuncId, Cells>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line {
    _bytes: [u8; Machine::CACHE_LINE],
}

impl Module<'_> {
    fn call(&self, id: FuncId, args: &[i64]) -> Option<i64> {
        let function = &self.program.functions[id];
        let Cells { starts, count } = &self.cells[id];
        assert_eq!(args.len(), function.params.len(), "the argument count of {}", function.name);
        // All ones is a NaN in each float format, so a read of uninitialised memory shows.
        let poison = Line { _bytes: [0xff; Machine::CACHE_LINE] };
        let lines = |&bytes: &u32| vec![poison; (bytes as usize).div_ceil(Machine::CACHE_LINE)];
        let mut memory: Vec<_> = function.stack.values().map(lines).collect();
        let stack = memory.iter_mut().map(|slot| slot.as_mut_ptr().expose_provenance() as u64).collect();
        let mut frame = Frame { module: self, function, starts, cells: vec![0; *count], stack };
        for (&param, &arg) in function.params.iter().zip(args) {
            frame.set_int(param, arg);
        }
        frame.block(&function.body).break_value().flatten()
    }
}

struct Frame<'a> {
    module: &'a Module<'a>,
    function: &'a Function,
    starts: &'a SecondaryMap<Value, usize>,
    cells: Vec<u64>,
    stack: PrimaryMap<StackSlot, u64>,
}

/// Breaks with the function's result.
type Flow = ControlFlow<Option<i64>>;

impl Frame<'_> {
    fn ty(&self, value: Value) -> Type {
        self.function.types[value]
    }

    fn span(&self, value: Value) -> Range<usize> {
        self.starts[value]..self.starts[value] + usize::from(self.ty(value).lanes)
    }

    fn lane(&self, value: Value, lane: usize) -> u64 {
        self.cells[self.starts[value] + lane]
    }

    fn int(&self, value: Value) -> i64 {
        self.ty(value).elem.signed(self.lane(value, 0))
    }

    fn pointer(&self, value: Value, offset: i64) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.int(value).wrapping_add(offset) as usize)
    }

    fn set_int(&mut self, value: Value, number: i64) {
        self.cells[self.starts[value]] = lane::from_signed(number, self.ty(value).elem);
    }

    /// Reads every source before it writes any target.
    fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        let mut lanes = SmallVec::<[u64; 64]>::new();
        sources.iter().for_each(|&source| lanes.extend_from_slice(&self.cells[self.span(source)]));
        let mut rest = &lanes[..];
        for &target in targets {
            let span = self.span(target);
            let own = rest.split_off(..span.len()).expect("the types are equal");
            self.cells[span].copy_from_slice(own);
        }
    }

    fn block(&mut self, block: &Block) -> Flow {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Flow {
        match stmt {
            Stmt::Let(value, op) => self.define(*value, op),
            Stmt::Store(access, value) => {
                for lane in 0..usize::from(self.ty(*value).lanes) {
                    self.store(access, lane, self.lane(*value, lane));
                }
            }
            Stmt::StoreBlocks(blocks, value) => {
                for (block, access) in blocks.accesses().enumerate() {
                    for (position, byte) in
                        self.block_of(*value, block).into_iter().enumerate().take(blocks.bytes.into())
                    {
                        self.store(&access, position, byte.into());
                    }
                }
            }
            Stmt::StoreChannels(access, values) => {
                for (channel, &value) in values.iter().enumerate() {
                    for lane in 0..usize::from(self.ty(value).lanes) {
                        self.store(access, lane * values.len() + channel, self.lane(value, lane));
                    }
                }
            }
            Stmt::StorePointer { address, offset, value } => {
                let place = self.pointer(*address, (*offset).into()).cast::<*mut u8>();
                // SAFETY: the caller of `interpret` vouches that the program writes only valid memory.
                unsafe { place.write_unaligned(self.pointer(*value, 0)) };
            }
            Stmt::Prefetch { .. } => {}
            Stmt::For { index, start, end, step, carried, body } => {
                self.assign(&carried.params, &carried.inits);
                for number in (self.int(*start)..self.int(*end)).step_by(*step as usize) {
                    self.set_int(*index, number);
                    self.block(body)?;
                    self.assign(&carried.params, &body.yields);
                }
                self.assign(&carried.results, &carried.params);
            }
            Stmt::Repeat { carried, body, again } => {
                self.assign(&carried.params, &carried.inits);
                let mut repeats = true;
                while repeats {
                    self.block(body)?;
                    repeats = self.int(*again) != 0;
                    self.assign(&carried.params, &body.yields);
                }
                self.assign(&carried.results, &carried.params);
            }
            Stmt::If { cond, then, otherwise, results } => {
                let taken = if self.int(*cond) != 0 { then } else { otherwise };
                self.block(taken)?;
                self.assign(results, &taken.yields);
            }
            Stmt::Call { callee, args, result } => {
                let args: Vec<_> = args.iter().map(|&arg| self.int(arg)).collect();
                if let (Some(number), Some(result)) = (self.module.call(*callee, &args), result) {
                    self.set_int(*result, number);
                }
            }
            Stmt::Callback { address, args } => {
                type Callback = unsafe extern "C" fn(*mut u8, i64, *mut u8);
                let address = self.pointer(*address, 0);
                let closure = self.pointer(args[0], 0);
                let which = self.int(args[1]);
                let buffer = self.pointer(args[2], 0);
                // SAFETY: the caller of `interpret` vouches that the program calls only such functions.
                unsafe { std::mem::transmute::<*mut u8, Callback>(address)(closure, which, buffer) };
            }
            Stmt::Parallel { executor, tasks, task, closure } => {
                assert_ne!(self.int(*executor), 0, "the executor is null in {}", self.function.name);
                for index in 0..self.int(*tasks) {
                    self.module.call(*task, &[self.int(*closure), index, 0]);
                }
            }
            Stmt::Return(value) => return Flow::Break(value.map(|value| self.int(value))),
        }
        Flow::Continue(())
    }

    /// The address of the element at `index`, unless `lane` is masked off.
    fn address(&self, access: &Access, lane: usize, index: i64) -> Option<*mut u8> {
        let offset = i64::from(access.offset) + index * access.format.bytes() as i64;
        let address = self.pointer(access.address, offset);
        access.mask.is_none_or(|mask| self.lane(mask, lane) != 0).then_some(address)
    }

    fn load(&self, access: &Access, lane: usize, index: i64) -> u64 {
        let Some(address) = self.address(access, lane, index) else { return 0 };
        // SAFETY: the caller of `interpret` vouches that the program reads only valid memory.
        let stored = unsafe {
            match access.format.bytes() {
                1 => address.read().into(),
                2 => address.cast::<u16>().read_unaligned().into(),
                4 => address.cast::<u32>().read_unaligned().into(),
                _ => address.cast::<u64>().read_unaligned(),
            }
        };
        lane::widen(stored, access.format)
    }

    fn store(&self, access: &Access, lane: usize, bits: u64) {
        if let Some(address) = self.address(access, lane, lane as i64) {
            let bytes = lane::narrow(bits, access.format).to_le_bytes();
            // SAFETY: the caller of `interpret` vouches that the program writes only valid memory.
            unsafe { address.copy_from_nonoverlapping(bytes.as_ptr(), access.format.bytes()) };
        }
    }

    fn byte(&self, value: Value, position: usize) -> u8 {
        let size = self.ty(value).elem.dtype().bytes();
        self.lane(value, position / size).to_le_bytes()[position % size]
    }

    fn block_of(&self, vector: Value, block: usize) -> [u8; ByteOp::BLOCK] {
        std::array::from_fn(|byte| self.byte(vector, block * ByteOp::BLOCK + byte))
    }

    /// Gives a vector each of its blocks.
    fn fill_blocks(&mut self, value: Value, block: impl Fn(&Self, usize) -> [u8; ByteOp::BLOCK]) {
        let ty = self.ty(value);
        let size = ty.elem.dtype().bytes();
        let bytes: SmallVec<[u8; 64]> =
            (0..ty.bytes() / ByteOp::BLOCK).flat_map(|i| block(self, i)).collect();
        self.fill(value, |_, i| {
            bytes[i * size..][..size].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
        });
    }

    fn fill(&mut self, value: Value, bits: impl Fn(&Self, usize) -> u64) {
        for (lane, cell) in self.span(value).enumerate() {
            self.cells[cell] = bits(self, lane);
        }
    }

    fn define(&mut self, value: Value, op: &Op) {
        let elem = self.ty(value).elem;
        let lanes = usize::from(self.ty(value).lanes);
        match *op {
            Op::Const(bits) => self.fill(value, |_, _| bits),
            Op::Lanes(ref bits) => self.fill(value, |_, i| bits[i]),
            Op::Unary(op, a) => self.fill(value, |f, i| lane::unary(op, f.lane(a, i), elem)),
            Op::Binary(op, a, b) => {
                self.fill(value, |f, i| lane::binary(op, f.lane(a, i), f.lane(b, i), elem))
            }
            Op::Fma(a, b, c) => {
                self.fill(value, |f, i| lane::fma([f.lane(a, i), f.lane(b, i), f.lane(c, i)], elem));
            }
            Op::Dot(kind, sum, a, b) => {
                self.fill(value, |f, i| lane::dot(kind, [f.lane(sum, i), f.lane(a, i), f.lane(b, i)]));
            }
            Op::Matrix(kind, sum, a, b) => self.fill(value, |f, i| {
                let row_of_a = i & !1;
                let row_of_b = (i & !3) + 2 * (i & 1);
                let add = |sum, k| lane::dot(kind, [sum, f.lane(a, row_of_a + k), f.lane(b, row_of_b + k)]);
                (0..2).fold(f.lane(sum, i), add)
            }),
            Op::Bytes(op, a, b) => self.fill_blocks(value, |f, block| {
                let [a, b] = [a, b].map(|operand| f.block_of(operand, block));
                std::array::from_fn(|position| bytes::apply(op, a, b, position))
            }),
            Op::Compare(cond, a, b) => {
                self.fill(value, |f, i| lane::compare(cond, f.lane(a, i), f.lane(b, i), f.ty(a).elem).into());
            }
            Op::Select(cond, a, b) => {
                self.fill(value, |f, i| f.lane(if f.lane(cond, i) != 0 { a } else { b }, i))
            }
            Op::Convert(a) => self.fill(value, |f, i| lane::convert(f.lane(a, i), f.ty(a).elem, elem)),
            Op::PackBytes(saturate, vectors) => self.fill(value, |f, i| {
                let whole = |n: usize| f32::from_bits(f.lane(vectors[n / lanes], n % lanes) as u32) as i64;
                let byte = |n: usize| lane::saturate(saturate, whole(n), Elem::I8) as u8;
                u32::from_le_bytes(std::array::from_fn(|n| byte(4 * i + n))).into()
            }),
            Op::Narrow(saturate, a, b) => self.fill(value, |f, i| {
                let half = lanes / 2;
                lane::saturate(saturate, f.ty(a).elem.signed(f.lane([a, b][i / half], i % half)), elem)
            }),
            Op::Widen { vector, high, signed } => self.fill(value, |f, i| {
                let bits = f.lane(vector, usize::from(high) * lanes + i);
                if signed { lane::from_signed(f.ty(vector).elem.signed(bits), elem) } else { bits }
            }),
            Op::Bitcast(a) if self.ty(a).lanes == self.ty(value).lanes => {
                self.fill(value, |f, i| f.lane(a, i))
            }
            Op::Bitcast(a) => self.fill_blocks(value, |f, block| f.block_of(a, block)),
            Op::Splat(a) => self.fill(value, |f, _| elem.truncate(f.lane(a, 0))),
            Op::Extract(a, lane) => self.fill(value, |f, _| f.lane(a, lane.into())),
            Op::Insert(a, b, lane) => {
                self.fill(value, |f, i| {
                    if i == usize::from(lane) { elem.truncate(f.lane(b, 0)) } else { f.lane(a, i) }
                });
            }
            Op::Shuffle(a, b, ref picks) => self.fill(value, |f, i| match usize::from(picks[i]) {
                pick if pick < lanes => f.lane(a, pick),
                pick => f.lane(b, pick - lanes),
            }),
            Op::Permute(a, index) => self.fill(value, |f, i| f.lane(a, f.lane(index, i) as usize % lanes)),
            Op::MaskBits(mask) => {
                self.fill(value, |f, _| f.cells[f.span(mask)].iter().rfold(0, |bits, lane| bits << 1 | lane));
            }
            Op::FirstLanes(count) => self.fill(value, |f, i| ((i as i64) < f.int(count)).into()),
            Op::Offset(pointer, bytes) => {
                self.fill(value, |f, _| f.pointer(pointer, f.int(bytes)).addr() as u64)
            }
            Op::PointerToInt(a) | Op::IntToPointer(a) => {
                self.fill(value, |f, _| f.pointer(a, 0).addr() as u64)
            }
            Op::LoadPointer { address, offset } => self.fill(value, |f, _| {
                let place = f.pointer(address, offset.into()).cast::<*mut u8>();
                // SAFETY: the caller of `interpret` vouches that the program reads only valid memory.
                unsafe { place.read_unaligned() }.expose_provenance() as u64
            }),
            Op::Load(ref access) => self.fill(value, |f, i| elem.truncate(f.load(access, i, i as i64))),
            Op::LoadSplat(ref access) => self.fill(value, |f, i| elem.truncate(f.load(access, i, 0))),
            Op::LoadChannel(ref access, channel) => self.fill(value, |f, i| {
                let element =
                    |index: u8| f.load(access, i, i as i64 * i64::from(channel.count) + i64::from(index));
                let pixel: SmallVec<[u64; 4]> = (0..channel.count).map(element).collect();
                elem.truncate(pixel[usize::from(channel.index)])
            }),
            Op::LoadBlocks(ref blocks) => self.fill_blocks(value, |f, block| {
                let access = blocks.accesses().nth(block).expect("each block has a place");
                let is_loaded = |position| position < usize::from(blocks.bytes);
                std::array::from_fn(|i| if is_loaded(i) { f.load(&access, i, i as i64) as u8 } else { 0 })
            }),
            Op::Gather(ref access, index) => {
                self.fill(value, |f, i| f.load(access, i, Elem::I32.signed(f.lane(index, i))));
            }
            Op::Libm(function, ref args) => self.fill(value, |f, _| {
                let [x, y] = [args[0], args[args.len() - 1]].map(|arg| f64::from_bits(f.lane(arg, 0)));
                function.apply(x, y).to_bits()
            }),
            Op::StackAddress(slot) => self.fill(value, |f, _| f.stack[slot]),
            Op::DataAddress(data) => {
                self.fill(value, |f, _| f.module.program.data[data].as_ptr().expose_provenance() as u64);
            }
            Op::WeightsAddress => self.fill(value, |f, _| f.module.weights.expose_provenance() as u64),
            Op::MissingFeature(_) => self.fill(value, |_, _| 0),
        }
    }
}
