//! Checks that a program keeps the rules of the kernel IR.

use cranelift_entity::SecondaryMap;

use super::print::quote;
use super::{
    Access, Binary, Block, Blocks, ByteOp, CALLBACK_PARAMS, Carried, Channel, Cond, Elem, FuncId, Function,
    Op, Program, Stmt, TASK_PARAMS, Type, Unary, Value,
};
use crate::Machine;

/// Checks scoping, types and every rule that does not depend on run-time values.
/// The error names the function and quotes the statement.
pub fn verify(program: &Program) -> Result<(), String> {
    for function in program.functions.values() {
        let mut verifier = Verifier {
            program,
            function,
            states: SecondaryMap::new(),
            constants: SecondaryMap::new(),
            visible: Vec::new(),
            current: None,
        };
        verifier.function().map_err(|problem| match verifier.current {
            Some(stmt) => format!("in {}, at `{}`: {problem}", function.name, quote(function, stmt)),
            None => format!("in {}: {problem}", function.name),
        })?;
    }
    Ok(())
}

type Check<T = ()> = Result<T, String>;

macro_rules! require {
    ($holds:expr, $($problem:tt)+) => {
        if $holds {} else { return Err(format!($($problem)+)) }
    };
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Undefined,
    Visible,
    OutOfScope,
}

struct Verifier<'a> {
    program: &'a Program,
    function: &'a Function,
    states: SecondaryMap<Value, State>,
    constants: SecondaryMap<Value, Option<u64>>,
    /// The values in scope, innermost last.
    visible: Vec<Value>,
    current: Option<&'a Stmt>,
}

impl<'a> Verifier<'a> {
    fn function(&mut self) -> Check {
        let Function { vector_bits, params, result, body, .. } = self.function;
        let usable =
            *vector_bits == 0 || (*vector_bits >= Machine::MIN_VECTOR_BITS && vector_bits.is_power_of_two());
        require!(usable, "vectors cannot be {vector_bits} bits wide");
        let mut signature = Vec::from_iter(*result);
        for &param in params {
            signature.push(self.define(param)?);
        }
        let passable = signature.iter().all(|ty| [Type::I32, Type::I64, Type::PTR].contains(ty));
        require!(passable, "parameters and the result must be integer scalars or pointers");
        require!(result.is_none() || body.returns(), "the body must end in a return");
        self.block(body, &[])
    }

    fn define(&mut self, value: Value) -> Check<Type> {
        let ty = self.function.types[value];
        let bits = u32::from(self.function.vector_bits);
        require!(self.states[value] == State::Undefined, "a value is defined twice");
        require!(ty.elem != Elem::Ptr || ty == Type::PTR, "there are no vectors of pointers");
        require!(ty.is_vector() || !ty.elem.is_narrow(), "there are no scalars of {ty}");
        let fills = |lane_bits: u32| lane_bits * u32::from(ty.lanes) == bits;
        let fits = match ty.elem {
            Elem::Bool => u32::from(ty.lanes) <= u64::BITS && [8, 16, 32, 64].into_iter().any(fills),
            elem => fills(elem.dtype().bits()),
        };
        require!(ty.lanes == 1 || (ty.is_vector() && fits), "{ty} is not a vector of {bits} bits");
        self.states[value] = State::Visible;
        self.visible.push(value);
        Ok(ty)
    }

    fn define_all(&mut self, values: &[Value], types: &[Type]) -> Check {
        require!(values.len() == types.len(), "expected {} values, found {}", types.len(), values.len());
        for (&value, &expected) in values.iter().zip(types) {
            same(self.define(value)?, expected)?;
        }
        Ok(())
    }

    /// The type of a value that is being used.
    fn ty(&self, value: Value) -> Check<Type> {
        match self.states[value] {
            State::Visible => Ok(self.function.types[value]),
            State::Undefined => Err("a value is used before it is defined".into()),
            State::OutOfScope => Err("a value is used outside the block that defines it".into()),
        }
    }

    fn expect(&self, value: Value, expected: Type) -> Check {
        same(self.ty(value)?, expected)
    }

    fn expect_each(&self, values: &[Value], expected: Type) -> Check {
        values.iter().try_for_each(|&value| self.expect(value, expected))
    }

    fn expect_list(&self, values: &[Value], types: &[Type]) -> Check {
        require!(values.len() == types.len(), "expected {} values, found {}", types.len(), values.len());
        values.iter().zip(types).try_for_each(|(&value, &ty)| self.expect(value, ty))
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.function.types[value]).collect()
    }

    /// Runs `inside`, whose definitions then go out of scope.
    fn scope(&mut self, inside: impl FnOnce(&mut Self) -> Check) -> Check {
        let outer = self.visible.len();
        inside(self)?;
        for value in self.visible.drain(outer..) {
            self.states[value] = State::OutOfScope;
        }
        Ok(())
    }

    fn block(&mut self, block: &'a Block, yields: &[Type]) -> Check {
        let owner = self.current;
        for (position, stmt) in block.stmts.iter().enumerate() {
            self.current = Some(stmt);
            let last = position + 1 == block.stmts.len();
            require!(last || !matches!(stmt, Stmt::Return(_)), "a return must end its block");
            self.stmt(stmt)?;
        }
        self.current = owner;
        let yields = if block.returns() { &[] } else { yields };
        self.expect_list(&block.yields, yields).map_err(|problem| format!("in a yield, {problem}"))
    }

    fn looped(&mut self, carried: &Carried, body: impl FnOnce(&mut Self, &[Type]) -> Check) -> Check {
        let types = self.types(&carried.params);
        self.expect_list(&carried.inits, &types)?;
        self.scope(|this| this.define_all(&carried.params, &types).and_then(|()| body(this, &types)))?;
        self.define_all(&carried.results, &types)
    }

    fn callee(&self, id: FuncId) -> Check<&'a Function> {
        Ok(self.program.functions.get(id).ok_or("the callee does not exist")?)
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Check {
        match stmt {
            Stmt::Let(value, op) => {
                self.op(op, self.function.types[*value])?;
                if let Op::Const(bits) = op {
                    self.constants[*value] = Some(*bits);
                }
                self.define(*value).map(drop)
            }
            Stmt::Store(access, value) => self.access(access, self.ty(*value)?),
            Stmt::StoreBlocks(blocks, value) => self.blocks(blocks, self.ty(*value)?, &[4, 8, 12, 16]),
            Stmt::StoreChannels(access, values) => {
                let ty = self.ty(*values.first().ok_or("there is nothing to store")?)?;
                self.expect_each(values, ty)?;
                self.channels(access, values.len(), ty)
            }
            Stmt::StorePointer { address, value, .. } => self.expect_each(&[*address, *value], Type::PTR),
            Stmt::Prefetch { address, .. } => self.expect(*address, Type::PTR),
            Stmt::For { index, start, end, step, carried, body } => {
                require!(*step > 0, "the step must be positive");
                self.expect_each(&[*start, *end], Type::I64)?;
                self.looped(carried, |this, types| {
                    this.define_all(&[*index], &[Type::I64])?;
                    this.block(body, types)
                })
            }
            Stmt::Repeat { carried, body, again } => self.looped(carried, |this, types| {
                this.block(body, types)?;
                this.expect(*again, Type::BOOL)
            }),
            Stmt::If { cond, then, otherwise, results } => {
                self.expect(*cond, Type::BOOL)?;
                let types = self.types(results);
                self.scope(|this| this.block(then, &types))?;
                self.scope(|this| this.block(otherwise, &types))?;
                self.define_all(results, &types)
            }
            Stmt::Call { callee, args, result } => {
                let callee = self.callee(*callee)?;
                self.expect_list(args, &callee.param_types())?;
                result.map_or(Ok(()), |result| self.define_all(&[result], callee.result.as_slice()))
            }
            Stmt::Callback { address, args } => {
                self.expect(*address, Type::PTR)?;
                self.expect_list(args, &CALLBACK_PARAMS)
            }
            Stmt::Parallel { executor, tasks, task, closure } => {
                let task = self.callee(*task)?;
                let fits = task.param_types() == TASK_PARAMS && task.result.is_none();
                require!(fits, "a task takes a ptr and two i64, and returns nothing");
                self.expect(*tasks, Type::I64)?;
                self.expect_each(&[*executor, *closure], Type::PTR)
            }
            Stmt::Return(value) => self.expect_list(value.as_slice(), self.function.result.as_slice()),
        }
    }

    fn access(&self, access: &Access, ty: Type) -> Check {
        self.expect(access.address, Type::PTR)?;
        let format = access.format;
        if ty.elem.is_narrow() {
            let fits = !format.is_float() && format.bytes() <= ty.elem.dtype().bytes();
            require!(fits, "the lanes of {ty} cannot hold {format}");
        } else {
            same(ty, ty.of(Elem::holding(format)))?;
        }
        require!(ty.is_vector() || access.mask.is_none(), "only vectors are masked");
        self.expect_each(access.mask.as_slice(), ty.of(Elem::Bool))
    }

    fn channels(&self, access: &Access, count: usize, ty: Type) -> Check {
        require!(Channel::COUNTS.contains(&count), "a pixel cannot have {count} channels");
        require!(access.mask.is_none(), "channels are not masked");
        let bytes = access.format.bytes() * usize::from(ty.lanes);
        require!(is_data_vector(ty) && bytes >= Channel::LEAST_BYTES, "{ty} is too short for a channel");
        self.access(access, ty)
    }

    fn blocks(&self, blocks: &Blocks, ty: Type, sizes: &[u8]) -> Check {
        require!(is_data_vector(ty), "{ty} has no blocks");
        require!(blocks.places.len() * ByteOp::BLOCK == ty.bytes(), "each block of {ty} needs one place");
        require!(sizes.contains(&blocks.bytes), "the bytes of a block must be one of {sizes:?}");
        blocks.addresses().try_for_each(|address| self.expect(address, Type::PTR))
    }

    fn binary(&self, op: Binary, [a, b]: [Value; 2], ty: Type) -> Check {
        use Binary::*;
        self.expect_each(&[a, b], ty)?;
        let integer = is_number(ty) && ty.elem.is_int();
        let defined = match op {
            Add | Sub | Mul | Div | Min | Max => is_number(ty),
            Rem | UDiv | URem | UMin | UMax | Shl | Shr | UShr => integer,
            AddSat | SubSat | UAddSat | USubSat | UAverage => ty.elem.is_narrow(),
            MulHigh | UMulHigh => matches!(ty.elem, Elem::I16 | Elem::I32),
            MulHighRound => ty.elem == Elem::I16,
            And | Or | Xor => has_bits(ty),
            Scale => ty.elem == Elem::F32,
        };
        require!(defined, "the operation is not defined on {ty}");
        if let (Shl | Shr | UShr, Some(count)) = (op, self.constants[b]) {
            require!(
                count < u64::from(ty.elem.dtype().bits()),
                "the count must be less than the lane's width"
            );
        }
        Ok(())
    }

    fn op(&self, op: &Op, ty: Type) -> Check {
        let vector = ty.is_vector();
        let mask = ty.of(Elem::Bool);
        let scalar = ty.lane_scalar();
        let fits = |&bits: &u64| match ty.elem {
            Elem::Ptr => bits == 0,
            elem => elem.truncate(bits) == bits,
        };
        let valid = match *op {
            Op::Const(bits) => fits(&bits),
            Op::Lanes(ref lanes) => vector && lanes.len() == usize::from(ty.lanes) && lanes.iter().all(fits),
            Op::Unary(kind, a) => {
                self.expect(a, ty)?;
                match kind {
                    Unary::Neg | Unary::Abs => is_number(ty),
                    Unary::Not => has_bits(ty),
                    Unary::RoundF16 | Unary::RoundBF16 => ty.elem == Elem::F32,
                    _ => ty.elem.is_float(),
                }
            }
            Op::Binary(kind, a, b) => return self.binary(kind, [a, b], ty),
            Op::Fma(a, b, c) => {
                self.expect_each(&[a, b, c], ty)?;
                ty.elem.is_float()
            }
            Op::Dot(kind, sum, a, b) | Op::Matrix(kind, sum, a, b) => {
                self.expect(sum, ty.of(Elem::holding(kind.sum)))?;
                self.expect_each(&[a, b], ty.of(Elem::I32))?;
                kind.is_defined() && vector && self.ty(sum)? == ty
            }
            Op::Bytes(_, a, b) => {
                self.expect_each(&[a, b], ty)?;
                vector && matches!(ty.elem, Elem::I8 | Elem::I32)
            }
            Op::Compare(cond, a, b) => {
                let compared = self.ty(a)?;
                self.expect(b, compared)?;
                let ordered = compared.elem.is_int() || !matches!(cond, Cond::ULt | Cond::ULe);
                let defined = match compared.elem {
                    Elem::Ptr => matches!(cond, Cond::Eq | Cond::Ne),
                    _ => is_number(compared) && ordered,
                };
                defined && ty == compared.of(Elem::Bool)
            }
            Op::Select(cond, a, b) => return self.expect_list(&[cond, a, b], &[mask, ty, ty]),
            Op::Convert(a) => {
                let from = self.ty(a)?;
                let converts = |ty: Type| is_number(ty) && (!vector || is_word(ty));
                from.lanes == ty.lanes && converts(from) && converts(ty)
            }
            Op::PackBytes(_, ref vectors) => {
                self.expect_each(vectors, ty.of(Elem::F32))?;
                vector && ty.elem == Elem::I32
            }
            Op::Narrow(_, a, b) => {
                let from = self.ty(a)?;
                self.expect(b, from)?;
                widens(ty, from)
            }
            Op::Widen { vector, .. } => widens(self.ty(vector)?, ty),
            Op::Bitcast(a) if vector => is_data_vector(self.ty(a)?) && is_data_vector(ty),
            Op::Bitcast(a) => {
                use Elem::*;
                let from = self.ty(a)?;
                !from.is_vector()
                    && matches!((from.elem, ty.elem), (I32, F32) | (F32, I32) | (I64, F64) | (F64, I64))
            }
            Op::Splat(a) => vector && self.ty(a)? == scalar,
            Op::Extract(a, lane) => {
                let from = self.ty(a)?;
                from.is_vector() && lane < from.lanes && ty == from.lane_scalar()
            }
            Op::Insert(a, b, lane) => {
                self.expect_list(&[a, b], &[ty, scalar])?;
                vector && ty != mask && lane < ty.lanes
            }
            Op::Shuffle(a, b, ref lanes) => {
                self.expect_each(&[a, b], ty)?;
                vector && lanes.len() == usize::from(ty.lanes) && lanes.iter().all(|lane| lane / 2 < ty.lanes)
            }
            Op::Permute(a, index) => {
                self.expect_list(&[a, index], &[ty, ty.of(Elem::I32)])?;
                vector && is_word(ty)
            }
            Op::MaskBits(a) => {
                let from = self.ty(a)?;
                from.is_vector() && from.elem == Elem::Bool && ty == from.mask_bits()
            }
            Op::FirstLanes(count) => vector && ty == mask && self.ty(count)? == Type::I64,
            Op::Offset(pointer, bytes) => {
                self.expect_list(&[pointer, bytes], &[Type::PTR, Type::I64])?;
                ty == Type::PTR
            }
            Op::PointerToInt(pointer) => return self.expect(pointer, Type::PTR).and(same(ty, Type::I64)),
            Op::IntToPointer(address) => return self.expect(address, Type::I64).and(same(ty, Type::PTR)),
            Op::LoadPointer { address, .. } => {
                return self.expect(address, Type::PTR).and(same(ty, Type::PTR));
            }
            Op::Load(ref access) => return self.access(access, ty),
            Op::LoadSplat(ref access) => {
                self.access(access, ty)?;
                access.mask.is_none()
            }
            Op::LoadChannel(ref access, Channel { index, count }) => {
                self.channels(access, count.into(), ty)?;
                index < count
            }
            Op::LoadBlocks(ref blocks) => return self.blocks(blocks, ty, &[4, 8, 16]),
            Op::Gather(ref access, index) => {
                self.access(access, ty)?;
                self.expect(index, ty.of(Elem::I32))?;
                access.format.bytes() <= 4
            }
            Op::Libm(function, ref args) => {
                self.expect_list(args, &vec![Type::F64; function.arity()])?;
                ty == Type::F64
            }
            Op::StackAddress(slot) => ty == Type::PTR && self.function.stack.is_valid(slot),
            Op::DataAddress(data) => ty == Type::PTR && self.program.data.is_valid(data),
            Op::WeightsAddress => return same(ty, Type::PTR),
            Op::MissingFeature(_) => return same(ty, Type::I32),
        };
        require!(valid, "the operation cannot give {ty} from these operands");
        Ok(())
    }
}

fn same(found: Type, expected: Type) -> Check {
    require!(found == expected, "expected {expected}, found {found}");
    Ok(())
}

/// Whether arithmetic is defined on `ty`.
fn is_number(ty: Type) -> bool {
    ty.elem.is_float() || ty.elem.is_narrow() || ty.elem == Elem::I32 || ty == Type::I64
}

/// Whether bitwise operations are.
fn has_bits(ty: Type) -> bool {
    ty.elem.is_int() || ty.elem == Elem::Bool
}

fn is_word(ty: Type) -> bool {
    matches!(ty.elem, Elem::I32 | Elem::F32)
}

/// Whether `ty` is a vector, and no mask.
fn is_data_vector(ty: Type) -> bool {
    ty.is_vector() && ty.elem != Elem::Bool
}

/// Whether `wide` is the vector that half the lanes of `narrow` fill.
fn widens(narrow: Type, wide: Type) -> bool {
    wide.is_vector() && matches!((narrow.elem, wide.elem), (Elem::I8, Elem::I16) | (Elem::I16, Elem::I32))
}
