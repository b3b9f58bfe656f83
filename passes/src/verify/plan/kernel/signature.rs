//! All that the proof of a kernel's stages reads, so that the equal kernels of repeated layers are proved once.

use std::hash::{Hash, Hasher};

use olc_ir::graph::{Compute, Failure, Value};
use olc_ir::plan::{
    Blocked, Blocks, Buffer, BufferInfo, Cut, Encoding, Group, Kernel, Loop, Nest, NodeId, Origin,
    PackedRead, Piece, Plan, Role, Run, Stage, View, WidenedPanel, Work,
};
use olc_ir::scalar::{Dag, Op, Place};
use olc_ir::{Atom, Expr, Sym};

/// The bytes themselves, and no hash of them. What differs between layers is numbered as it comes.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Signature(Vec<u8>);

impl Hasher for Signature {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a signature is compared whole")
    }
}

struct Signer<'a> {
    plan: &'a Plan,
    group: Option<&'a Group>,
    first: NodeId,
    signature: Signature,
    /// The kernel's own symbols. Facts are known of the others, so they keep their numbers.
    symbols: Vec<Sym>,
    buffers: Vec<Buffer>,
    tensors: Vec<Value>,
    failures: Vec<Failure>,
}

/// The number of `item`, and whether it is new.
fn number<T: PartialEq>(seen: &mut Vec<T>, item: T) -> (usize, bool) {
    let known = seen.iter().position(|other| *other == item);
    seen.extend(known.is_none().then_some(item));
    (known.unwrap_or(seen.len() - 1), known.is_none())
}

impl Signature {
    /// That of a kernel which is to carry out `computes`, from the node `first` on.
    pub fn of(plan: &Plan, kernel: &Kernel, first: NodeId, computes: &[&Compute]) -> Self {
        let mut signer = Signer {
            plan,
            group: if let Work::Group(group) = &kernel.work { Some(group) } else { None },
            first,
            signature: Self::default(),
            symbols: Vec::new(),
            buffers: Vec::new(),
            tensors: Vec::new(),
            failures: Vec::new(),
        };
        signer.list(&kernel.grid, |signer, axis| {
            signer.expr(&axis.count);
            signer.define(axis.sym);
        });
        // The views of a group use the symbols that it defines.
        let own = kernel.all_stages().into_iter().filter_map(|stage| match stage {
            Stage::Let { sym, .. } | Stage::Repeat { sym, .. } => Some(*sym),
            _ => None,
        });
        kernel.slides().into_iter().chain(own).for_each(|sym| signer.define(sym));
        signer.add(std::mem::discriminant(&kernel.work));
        signer.list(computes, |signer, compute| signer.dag(compute, Signer::tensor));
        match &kernel.work {
            Work::Nest | Work::Routine(_) => {}
            Work::Group(group) => {
                signer.add(group.views.len());
                signer.list(&group.slides, |signer, &sym| signer.define(sym));
                signer.list(&group.strips, |signer, strip| {
                    signer.define(strip.sym);
                    signer.add((strip.axis, strip.size));
                    signer.list([&strip.start, &strip.extent], Signer::expr);
                });
                signer.list(&group.members, |signer, member| {
                    signer.role(Role::Compute(member.node));
                    signer.list(&member.cuts, |signer, Cut { axis, band, start, extent }| {
                        signer.add((axis, band));
                        signer.list([start, extent], Signer::expr);
                    });
                });
            }
            Work::Attention { body, origin } => {
                signer.dag(body, Signer::buffer);
                signer.origin(origin);
            }
        }
        signer.list(&kernel.stages, Signer::stage);
        signer.signature
    }
}

impl Signer<'_> {
    fn add(&mut self, item: impl Hash) {
        item.hash(&mut self.signature);
    }

    fn list<'t, T: 't>(
        &mut self,
        items: impl IntoIterator<Item = &'t T>,
        mut each: impl FnMut(&mut Self, &'t T),
    ) {
        for item in items {
            self.add(true);
            each(self, item);
        }
        self.add(false);
    }

    fn define(&mut self, sym: Sym) {
        let (number, _) = number(&mut self.symbols, sym);
        self.add((number, sym.signed, sym.range));
    }

    fn expr(&mut self, expr: &Expr) {
        self.add(expr.offset());
        self.list(expr.terms(), |this, term| {
            this.add(term.coefficient);
            this.list(&term.atoms, |this, atom| match atom {
                Atom::Call(func, args) => {
                    this.add((0_u8, func));
                    this.list([&args.0, &args.1], Self::expr);
                }
                Atom::Sym(sym) if let Some(own) = this.symbols.iter().position(|own| own == sym) => {
                    this.add((1_u8, own))
                }
                _ => this.add((2_u8, atom)),
            });
        });
    }

    fn buffer(&mut self, buffer: Buffer) {
        let (number, is_new) = number(&mut self.buffers, buffer);
        self.add(number);
        if is_new {
            let BufferInfo { dtype, elements, space, encoding } = &self.plan.buffers[buffer];
            self.add((dtype, std::mem::discriminant(space), std::mem::discriminant(encoding)));
            self.expr(elements);
            if let Encoding::Packed(body) = encoding {
                self.dag(body, Self::buffer);
            }
        }
    }

    fn tensor(&mut self, tensor: Value) {
        let (number, is_new) = number(&mut self.tensors, tensor);
        self.add(number);
        if is_new {
            let info = &self.plan.graph.values[tensor];
            let private = self.group.and_then(|group| group.views.get(&tensor));
            self.add((info.dtype, private.is_some()));
            self.list(&info.shape, Self::expr);
            self.list(private.or_else(|| self.plan.views.get(&tensor)), Self::view);
        }
    }

    fn view(&mut self, View { buffer, offset, strides, blocked, room }: &View) {
        self.buffer(*buffer);
        self.list(strides.iter().chain([offset, room]), Self::expr);
        self.list(blocked, |this, Blocked { dimension, length, stride }| {
            this.add((dimension, length));
            this.expr(stride);
        });
    }

    fn dag<P: Place>(&mut self, dag: &Dag<P>, place: fn(&mut Self, P)) {
        self.add((&dag.axes, dag.is_update()));
        self.list(dag.extents.values(), Self::expr);
        self.list(dag.scalars.values(), |this, (op, dtype)| {
            this.add((dtype, std::mem::discriminant(op)));
            this.list(op.exprs(), Self::expr);
            match op {
                Op::Index(_) => {}
                Op::Read(source, _) => place(this, *source),
                Op::When { then, otherwise, .. } => this.add((then, otherwise)),
                Op::Checked { index, failure, .. } => {
                    let (failure, _) = number(&mut this.failures, *failure);
                    this.add((index, failure));
                }
                Op::Fold(fold) => this.add((fold.kind, &fold.axes, &fold.terms)),
                _ => this.add(op),
            }
        });
        self.list(&dag.stores, |this, store| {
            place(this, store.target);
            this.add((store.value, store.guards.len()));
            this.list(store.exprs(), Self::expr);
        });
    }

    fn role(&mut self, role: Role) {
        match role {
            Role::Compute(node) => self.add((true, node.as_u32().wrapping_sub(self.first.as_u32()))),
            Role::Keep { tensor, rows } => {
                self.add((false, std::mem::discriminant(&role), rows));
                self.tensor(tensor);
            }
            _ => self.add((false, role)),
        }
    }

    fn origin(&mut self, Origin { role, digits, axes, positions }: &Origin) {
        self.role(*role);
        self.list(digits.values(), Self::expr);
        self.list(axes.values(), Self::add);
        self.list(positions.values(), |this, position| this.list(position, Self::expr));
    }

    fn stage(&mut self, stage: &Stage) {
        self.add(std::mem::discriminant(stage));
        match stage {
            Stage::Nest(nest) => self.nest(nest),
            Stage::Routine(routine) => self.add(routine),
            Stage::Repeat { sym, count, stages } => {
                self.expr(count);
                self.define(*sym);
                self.list(stages, Self::stage);
            }
            Stage::Let { sym, value } => {
                self.expr(value);
                self.define(*sym);
            }
            Stage::Bind { sym, buffer, position } => {
                self.define(*sym);
                self.buffer(*buffer);
                self.add(position);
            }
        }
    }

    fn nest(&mut self, nest: &Nest) {
        self.dag(&nest.body, Self::buffer);
        self.origin(&nest.origin);
        self.add((&nest.schedule, nest.lane_bytes, &nest.microkernels));
        self.list(&nest.loops, |this, Loop { axis, runs, guards, pieces, blocks }| {
            this.add(axis);
            this.list(guards, Self::expr);
            this.list(pieces, |this, Piece { call, steady }| this.list([call, steady], Self::expr));
            this.list(runs, |this, Run { start, count, size, ragged, positions, inner, guards }| {
                this.list(positions, Self::expr);
                this.list(guards, Self::expr);
                this.add((size, ragged, inner));
                this.list([start, count], Self::expr);
            });
            this.list(blocks, |this, Blocks { count, first, end, most: _ }| {
                this.list([count, first, end], Self::expr)
            });
        });
        self.list(&nest.packed, |this, PackedRead { read, point }| {
            this.add(read);
            this.list(point, Self::expr);
        });
        self.list(&nest.contraction, |this, roles| {
            this.add((roles.fold, roles.streamed.term, roles.streamed.partner, &roles.blocks))
        });
        self.list(nest.widened(), |this, WidenedPanel { buffer, address, depth, least_tiles: _ }| {
            this.buffer(*buffer);
            this.expr(address);
            this.add(depth);
        });
    }
}
