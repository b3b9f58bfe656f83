//! SVE's loads and stores. The size is that of a lane, which may be wider than an element in memory.

use aarchmrs_instructions::A64::{
    sve::sve_mem32::sve_mem_32b_fill::*, sve::sve_mem32::sve_mem_32b_gld_sv_b::*,
    sve::sve_mem32::sve_mem_32b_pfill::*, sve::sve_mem32::sve_mem_ld_dup::*,
    sve::sve_memcld::sve_mem_cld_si::*, sve::sve_memcld::sve_mem_eld_si::*,
    sve::sve_memcld::sve_mem_ldqr_si::*, sve::sve_memst_cs::sve_mem_pspill::*,
    sve::sve_memst_cs::sve_mem_spill::*, sve::sve_memst_si::sve_mem_cst_si::*,
    sve::sve_memst_si::sve_mem_est_si::*,
};

use super::*;

forms! { Memory;
    LD1B = "ld1b {<Zd>.<E>}, <Pg>/z, [<Xn>, #<simm4>, mul vl]", ld1b_z_p_bi_u8;
    LD1H = "ld1h {<Zd>.<E>}, <Pg>/z, [<Xn>, #<simm4>, mul vl]", ld1h_z_p_bi_u16;
    LD1W = "ld1w {<Zd>.<E>}, <Pg>/z, [<Xn>, #<simm4>, mul vl]", ld1w_z_p_bi_u32;
    LD1D = "ld1d {<Zd>.<E>}, <Pg>/z, [<Xn>, #<simm4>, mul vl]", ld1d_z_p_bi_u64;
    ST1B = "st1b {<Zt>.<E>}, <Pg>, [<Xn>, #<simm4>, mul vl]", st1b_z_p_bi_;
    ST1H = "st1h {<Zt>.<E>}, <Pg>, [<Xn>, #<simm4>, mul vl]", st1h_z_p_bi_;
    ST1W = "st1w {<Zt>.<E>}, <Pg>, [<Xn>, #<simm4>, mul vl]", st1w_z_p_bi_;
    ST1D = "st1d {<Zt>.<E>}, <Pg>, [<Xn>, #<simm4>, mul vl]", st1d_z_p_bi_;
}

forms! { SignedMemory;
    LD1SB = "ld1sb {<Zd>.<E>}, <Pg>/z, [<Xn>, #<simm4>, mul vl]", ld1sb_z_p_bi_s16;
    LD1SH = "ld1sh {<Zd>.<E>}, <Pg>/z, [<Xn>, #<simm4>, mul vl]", ld1sh_z_p_bi_s32;
}

forms! { Channels;
    LD2 = "ld2<M> {<Zd0>.<E>, <Zd1>.<E>}, <Pg>/z, [<Xn>]", ld2b_z_p_bi_contiguous;
    LD3 = "ld3<M> {<Zd0>.<E>, <Zd1>.<E>, <Zd2>.<E>}, <Pg>/z, [<Xn>]", ld3b_z_p_bi_contiguous;
    LD4 = "ld4<M> {<Zd0>.<E>, <Zd1>.<E>, <Zd2>.<E>, <Zd3>.<E>}, <Pg>/z, [<Xn>]", ld4b_z_p_bi_contiguous;
    ST2 = "st2<M> {<Zt0>.<E>, <Zt1>.<E>}, <Pg>, [<Xn>]", st2b_z_p_bi_contiguous;
    ST3 = "st3<M> {<Zt0>.<E>, <Zt1>.<E>, <Zt2>.<E>}, <Pg>, [<Xn>]", st3b_z_p_bi_contiguous;
    ST4 = "st4<M> {<Zt0>.<E>, <Zt1>.<E>, <Zt2>.<E>, <Zt3>.<E>}, <Pg>, [<Xn>]", st4b_z_p_bi_contiguous;
}

forms! { Fixed;
    LD1RB = "ld1rb {<Zd>.b}, <all>/z, [<Xn>, #<uimm6>]", ld1rb_z_p_bi_u8;
    LD1RH = "ld1rh {<Zd>.h}, <all>/z, [<Xn>, #<uimm6>]", ld1rh_z_p_bi_u16;
    LD1RW = "ld1rw {<Zd>.s}, <all>/z, [<Xn>, #<uimm6>]", ld1rw_z_p_bi_u32;
    LD1RD = "ld1rd {<Zd>.d}, <all>/z, [<Xn>, #<uimm6>]", ld1rd_z_p_bi_u64;
    LD1RQB = "ld1rqb {<Zd>.b}, <all>/z, [<Xn>, #<block>]", ld1rqb_z_p_bi_u8;
    GATHER = "ld1w {<Zd>.s}, <Pg>/z, [<Xn>, <Zm>.s, sxtw #2]", ld1w_z_p_bz_s_x32_scaled | size(1);
    LDR_Z = "ldr <Zd>, [<Xn>, #<simm9>, mul vl]", ldr_z_bi_;
    LDR_P = "ldr <Pd>, [<Xn>, #<simm9>, mul vl]", ldr_p_bi_;
    STR_Z = "str <Zt>, [<Xn>, #<simm9>, mul vl]", str_z_bi_;
    STR_P = "str <Pt>, [<Xn>, #<simm9>, mul vl]", str_p_bi_;
}
