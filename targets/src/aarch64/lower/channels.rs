//! Lowers the loads and stores of interleaved channels, each of which takes a list of consecutive registers.

use olc_ir::DType;
use olc_ir::kernel::{Access, ByteOp, Channel, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lowering;
use crate::aarch64::forms::memory::*;
use crate::aarch64::forms::{Form, Size, sve_memory};
use crate::regalloc::VReg;

/// For two, three and four channels.
struct Forms {
    whole: [Form; 3],
    half: [Form; 3],
    sve: [Form; 3],
}

const LOADS: Forms = Forms {
    whole: [LD2, LD3, LD4],
    half: [LD2_HALF, LD3_HALF, LD4_HALF],
    sve: [sve_memory::LD2, sve_memory::LD3, sve_memory::LD4],
};
const STORES: Forms = Forms {
    whole: [ST2, ST3, ST4],
    half: [ST2_HALF, ST3_HALF, ST4_HALF],
    sve: [sve_memory::ST2, sve_memory::ST3, sve_memory::ST4],
};

#[derive(PartialEq, Eq, Hash)]
struct Pixels {
    access: Access,
    channels: u8,
    lanes: u8,
    epoch: u32,
}

/// One instruction loads all the channels, which the operations for the others then find here.
#[derive(Default)]
pub struct LoadedChannels(FxHashMap<Pixels, SmallVec<[VReg; 4]>>);

impl Lowering<'_> {
    /// Adds the instruction for so many `channels` of the lanes of `ty`, which lie packed in their registers.
    fn move_channels(
        &mut self,
        forms: &Forms,
        stored: &[VReg],
        channels: usize,
        access: Access,
        ty: Type,
    ) -> SmallVec<[VReg; 4]> {
        let size = Size::of(access.format.bytes());
        let lanes = usize::from(ty.lanes);
        let mut inputs = stored.to_vec();
        let forms = if self.unit.is_sve {
            inputs.push(self.mask(size, |lane| lane < lanes));
            forms.sve
        } else if lanes * size.bytes() == ByteOp::BLOCK {
            forms.whole
        } else {
            forms.half
        };
        inputs.push(self.exact(access.address, access.offset));
        self.push(forms[channels - Channel::COUNTS.start()], size, &inputs, &[])
    }

    pub(super) fn load_channel(
        &mut self,
        access: Access,
        Channel { index, count }: Channel,
        ty: Type,
    ) -> VReg {
        let pixels = Pixels { access, channels: count, lanes: ty.lanes, epoch: self.values.epoch };
        let known = self.channels.0.get(&pixels).cloned();
        let all = known.unwrap_or_else(|| self.move_channels(&LOADS, &[], count.into(), access, ty));
        let mut own = all[usize::from(index)];
        self.channels.0.insert(pixels, all);
        let format = access.format;
        if format != DType::F16 || self.unit.is_sve {
            own = self.extend(own, Size::of(format.bytes()), self.size(ty), format.is_signed());
        }
        if format == DType::F16 { self.widen_half(own, ty) } else { own }
    }

    pub(super) fn store_channels(&mut self, access: Access, values: &[Value]) {
        let ty = self.ty(values[0]);
        let format = access.format;
        let pack = |&value: &Value| {
            let mut own = self.reg(value);
            if format == DType::F16 {
                own = self.round_to_half(own, ty);
            }
            if format != DType::F16 || self.unit.is_sve {
                own = self.truncate(own, self.size(ty), Size::of(format.bytes()));
            }
            own
        };
        let packed: Vec<VReg> = values.iter().map(pack).collect();
        self.move_channels(&STORES, &packed, values.len(), access, ty);
    }
}
