//! Allocates for a made-up instruction set, and follows each value through registers and slots.

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::*;

#[derive(Debug)]
struct Toy(Mentions);

impl Instruction for Toy {
    type Condition = ();

    fn mentions(&self) -> Mentions {
        self.0.clone()
    }

    fn purpose(&self) -> Purpose {
        Purpose::Effect
    }
}

/// As many registers as AArch64 has with SVE.
fn large_file() -> RegisterFile {
    let counts = [(Class::General, 31), (Class::Vector, 32), (Class::Mask, 16)];
    let each = |(class, count)| (0..count).map(move |number| PReg::new(class, number));
    RegisterFile {
        available: counts.into_iter().flat_map(each).collect(),
        preserved: PRegSet::EMPTY,
        result: PReg::new(Class::General, 0),
        mask_bytes: 8,
    }
}

/// Defines `counts` values of each class, updates some of them, and then reads them all.
fn straight_line(rng: &mut Rng, counts: [usize; 3]) -> Body<Toy> {
    let mut body = Body::new(16, 0);
    let mention = |vreg, role| Mention { vreg, role };
    let mut live = Vec::new();
    for (class, count) in Class::ALL.into_iter().zip(counts) {
        live.extend((0..count).map(|_| body.fresh(class)));
    }
    rng.shuffle(&mut live);
    let mut insts: Vec<_> = live.iter().map(|&vreg| Toy([mention(vreg, Role::Def)][..].into())).collect();
    for _ in 0..live.len() {
        let position = rng.usize(..live.len());
        let old = live[position];
        let other = live[rng.usize(..live.len())];
        live[position] = body.fresh(old.class());
        let mentions = [
            mention(old, Role::Overwritten),
            mention(live[position], Role::Updated),
            mention(other, Role::Use),
        ];
        insts.push(Toy(mentions[..].into()));
    }
    insts.extend(live.iter().map(|&vreg| Toy([mention(vreg, Role::Use)][..].into())));
    body.blocks.push(Block {
        params: Vec::new(),
        insts,
        exit: Exit::Return(None),
        starts_innermost_loop: false,
    });
    body
}

#[derive(PartialEq, Eq, Hash)]
enum Location {
    Register(PReg),
    Frame(usize),
}

#[track_caller]
fn assert_reads_find_their_values(allocated: &Allocated<Toy>) {
    let locate = |place| match place {
        Place::Reg(register) => Location::Register(register),
        Place::Slot(slot) => Location::Frame(allocated.spills.offsets[&slot]),
    };
    let mut contents = FxHashMap::default();
    for step in &allocated.blocks[0] {
        match step {
            Step::Move { from, to } => _ = contents.insert(locate(*to), contents[&locate(*from)]),
            Step::Inst(Toy(mentions), places) => {
                let (writes, reads): (Vec<_>, Vec<_>) =
                    mentions.iter().zip(places).partition(|(mention, _)| mention.role.defines());
                for (mention, &place) in reads {
                    assert_eq!(contents[&locate(place)], mention.vreg);
                    assert_eq!(place.register().map(PReg::class), Some(mention.vreg.class()));
                }
                contents.extend(writes.into_iter().map(|(mention, &place)| (locate(place), mention.vreg)));
            }
        }
    }
}

#[test]
fn every_register_of_a_large_file_is_used_before_any_spill() {
    let registers = large_file();
    let body = straight_line(&mut Rng::with_seed(0), [31, 32, 16]);
    let allocated = allocate(&body, &registers);
    assert_reads_find_their_values(&allocated);
    assert_eq!(allocated.used, registers.available);
    assert_eq!(allocated.spills.bytes, 0);
}

#[test]
fn spilled_values_of_every_class_come_back() {
    for seed in 0..20 {
        let body = straight_line(&mut Rng::with_seed(seed), [40, 50, 24]);
        let allocated = allocate(&body, &large_file());
        assert_reads_find_their_values(&allocated);
        assert!(allocated.spills.bytes >= 9 * 8 + 18 * 16 + 8 * 8);
    }
}
