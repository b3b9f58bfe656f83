//! SVE's instructions. Those that merge into a `<Zd>` are given all lanes, and so keep nothing of it.

use aarchmrs_instructions::A64::{
    sve::sve_cmpgpr::sve_int_while_rr::*, sve::sve_cmpsimm::sve_int_scmp_vi::*,
    sve::sve_cmpvec::sve_int_cmp_0::*, sve::sve_fp_cmpvev::sve_fp_3op_p_pd::*,
    sve::sve_fp_fma::sve_fp_3op_p_zds_a::*, sve::sve_fp_fma::sve_fp_3op_p_zds_b::*,
    sve::sve_fp_fma_w::sve_fp_fdot::*, sve::sve_fp_fmmla::sve_fp_fmmla::*,
    sve::sve_fp_pred::sve_fp_2op_p_zds::*, sve::sve_fp_unary::sve_fp_2op_p_zd_a::*,
    sve::sve_fp_unary::sve_fp_2op_p_zd_b_0::*, sve::sve_fp_unary::sve_fp_2op_p_zd_b_1::*,
    sve::sve_fp_unary::sve_fp_2op_p_zd_c::*, sve::sve_fp_unary::sve_fp_2op_p_zd_d::*,
    sve::sve_fp_unpred::sve_fp_3op_u_zd::*, sve::sve_int_muladd_pred::sve_int_mlas_vvv_pred::*,
    sve::sve_int_pred_bin::sve_int_bin_pred_arit_1::*, sve::sve_int_pred_bin::sve_int_bin_pred_arit_2::*,
    sve::sve_int_pred_red::sve_int_reduce_2::*, sve::sve_int_pred_shift::sve_int_bin_pred_shift_1::*,
    sve::sve_int_pred_un::sve_int_un_pred_arit_0::*, sve::sve_int_pred_un::sve_int_un_pred_arit_1::*,
    sve::sve_int_select::sve_int_sel_vvv::*, sve::sve_int_unpred_arit::sve_int_bin_cons_arit_0::*,
    sve::sve_int_unpred_logical::sve_int_bin_cons_log::*,
    sve::sve_int_unpred_shift::sve_int_bin_cons_shift_b::*, sve::sve_intx_constructive::sve_intx_mmla::*,
    sve::sve_intx_muladd_unpred::sve_intx_dot::*, sve::sve_intx_muladd_unpred::sve_intx_mixed_dot::*,
    sve::sve_perm_extract::sve_int_perm_extract_i::*, sve::sve_perm_inter::sve_int_perm_bin_perm_zz::*,
    sve::sve_perm_pred::sve_int_perm_cpy_r::*, sve::sve_perm_pred::sve_int_perm_cpy_v::*,
    sve::sve_perm_pred::sve_int_perm_splice::*, sve::sve_perm_unpred_a::sve_int_perm_dup_i::*,
    sve::sve_perm_unpred_c::sve_int_perm_tbl::*, sve::sve_perm_unpred_d::sve_int_perm_dup_r::*,
    sve::sve_perm_unpred_d::sve_int_perm_unpk::*, sve::sve_pred_gen_a::sve_int_pred_log::*,
    sve::sve_pred_gen_d::sve_int_ptrue::*, sve::sve_wideimm_pred::sve_int_dup_imm_pred::*,
    sve::sve_wideimm_unpred::sve_int_dup_imm::*,
};

use super::*;

forms! { Lanes;
    ADD = "add <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", add_z_zz_;
    SUB = "sub <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", sub_z_zz_;
    SQADD = "sqadd <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", sqadd_z_zz_;
    SQSUB = "sqsub <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", sqsub_z_zz_;
    UQADD = "uqadd <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", uqadd_z_zz_;
    UQSUB = "uqsub <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", uqsub_z_zz_;
    MUL = "mul <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", mul_z_p_zz_;
    SMULH = "smulh <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", smulh_z_p_zz_;
    UMULH = "umulh <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", umulh_z_p_zz_;
    SMIN = "smin <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", smin_z_p_zz_;
    SMAX = "smax <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", smax_z_p_zz_;
    UMIN = "umin <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", umin_z_p_zz_;
    UMAX = "umax <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", umax_z_p_zz_;
    LSL = "lsl <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", lsl_z_p_zz_;
    LSR = "lsr <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", lsr_z_p_zz_;
    ASR = "asr <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", asr_z_p_zz_;
    MLA = "mla <Zu>.<E>, <all>/m, <Zn>.<E>, <Zm>.<E>", mla_z_p_zzz_;
    NEG = "neg <Zd>.<E>, <all>/m, <Zn>.<E>", neg_z_p_z_m;
    ABS = "abs <Zd>.<E>, <all>/m, <Zn>.<E>", abs_z_p_z_m;
    NOT = "not <Zd>.<E>, <all>/m, <Zn>.<E>", not_z_p_z_m;
    SXTH = "sxth <Zd>.<E>, <all>/m, <Zn>.<E>", sxth_z_p_z_m;
    FADD = "fadd <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", fadd_z_zz_;
    FSUB = "fsub <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", fsub_z_zz_;
    FMUL = "fmul <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", fmul_z_zz_;
    FDIV = "fdiv <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", fdiv_z_p_zz_;
    FMAX = "fmax <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", fmax_z_p_zz_;
    FMIN = "fmin <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", fmin_z_p_zz_;
    FMAXNM = "fmaxnm <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", fmaxnm_z_p_zz_;
    FMINNM = "fminnm <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", fminnm_z_p_zz_;
    FSCALE = "fscale <Zu>.<E>, <all>/m, <Zu>.<E>, <Zn>.<E>", fscale_z_p_zz_;
    FMLA = "fmla <Zu>.<E>, <all>/m, <Zn>.<E>, <Zm>.<E>", fmla_z_p_zzz_;
    FMAD = "fmad <Zu>.<E>, <all>/m, <Zn>.<E>, <Zm>.<E>", fmad_z_p_zzz_;
    FNEG = "fneg <Zd>.<E>, <all>/m, <Zn>.<E>", fneg_z_p_z_m;
    FABS = "fabs <Zd>.<E>, <all>/m, <Zn>.<E>", fabs_z_p_z_m;
    FSQRT = "fsqrt <Zd>.<E>, <all>/m, <Zn>.<E>", fsqrt_z_p_z_m;
    FRINTM = "frintm <Zd>.<E>, <all>/m, <Zn>.<E>", frintm_z_p_z_m;
    FRINTP = "frintp <Zd>.<E>, <all>/m, <Zn>.<E>", frintp_z_p_z_m;
    FRINTZ = "frintz <Zd>.<E>, <all>/m, <Zn>.<E>", frintz_z_p_z_m;
    FRINTN = "frintn <Zd>.<E>, <all>/m, <Zn>.<E>", frintn_z_p_z_m;
    CMPEQ = "cmpeq <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", cmpeq_p_p_zz_;
    CMPNE = "cmpne <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", cmpne_p_p_zz_;
    CMPGT = "cmpgt <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", cmpgt_p_p_zz_;
    CMPGE = "cmpge <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", cmpge_p_p_zz_;
    CMPHI = "cmphi <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", cmphi_p_p_zz_;
    CMPHS = "cmphs <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", cmphs_p_p_zz_;
    CMPNE_ZERO = "cmpne <Pd>.<E>, <all>/z, <Zn>.<E>, #0", cmpne_p_p_zi_;
    FCMEQ = "fcmeq <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", fcmeq_p_p_zz_;
    FCMNE = "fcmne <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", fcmne_p_p_zz_;
    FCMGT = "fcmgt <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", fcmgt_p_p_zz_;
    FCMGE = "fcmge <Pd>.<E>, <all>/z, <Zn>.<E>, <Zm>.<E>", fcmge_p_p_zz_;
    WHILELT = "whilelt <Pd>.<E>, xzr, <Xm>", whilelt_p_p_rr_ | RN_31 | OF_X_REGISTERS;
    SEL = "sel <Zd>.<E>, <Pg>, <Zn>.<E>, <Zm>.<E>", sel_z_p_zz_;
    SPLICE = "splice <Zu>.<E>, <Pg>, <Zu>.<E>, <Zn>.<E>", splice_z_p_zz_des;
    TBL = "tbl <Zd>.<E>, {<Zn>.<E>}, <Zm>.<E>", tbl_z_zz_1;
    ZIP1 = "zip1 <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", zip1_z_zz_;
    ZIP2 = "zip2 <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", zip2_z_zz_;
    UZP1 = "uzp1 <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", uzp1_z_zz_;
    UZP2 = "uzp2 <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", uzp2_z_zz_;
    TRN1 = "trn1 <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", trn1_z_zz_;
    TRN2 = "trn2 <Zd>.<E>, <Zn>.<E>, <Zm>.<E>", trn2_z_zz_;
    SUNPKLO = "sunpklo <Zd>.<E>, <Zn>.<En>", sunpklo_z_z_;
    SUNPKHI = "sunpkhi <Zd>.<E>, <Zn>.<En>", sunpkhi_z_z_;
    UUNPKLO = "uunpklo <Zd>.<E>, <Zn>.<En>", uunpklo_z_z_;
    UUNPKHI = "uunpkhi <Zd>.<E>, <Zn>.<En>", uunpkhi_z_z_;
    DUP = "dup <Zd>.<E>, <Rn>", dup_z_r_bhs_;
    DUP_IMM = "dup <Zd>.<E>, #<simm8>", dup_z_i_;
    CPY = "cpy <Zu>.<E>, <Pg>/m, <Rn>", cpy_z_p_r_bhs_;
    CPY_FLOAT = "cpy <Zu>.<E>, <Pg>/m, <Fn>", cpy_z_p_v_;
    CPY_IMM = "cpy <Zd>.<E>, <Pm>/z, #<simm8>", cpy_z_o_i_;
    ORV = "orv <Fd>, <Pg>, <Zn>.<E>", orv_r_p_z_;
}

forms! { Fixed;
    MOV = "mov <Zd>.d, <Znm>.d", orr_z_zz_;
    AND = "and <Zd>.d, <Zn>.d, <Zm>.d", and_z_zz_;
    ORR = "orr <Zd>.d, <Zn>.d, <Zm>.d", orr_z_zz_;
    EOR = "eor <Zd>.d, <Zn>.d, <Zm>.d", eor_z_zz_;
    EXT = "ext <Zu>.b, <Zu>.b, <Zn>.b, #<zbytes>", ext_z_zi_des;
    LSL_IMM = "lsl <Zd>.<E>, <Zn>.<E>, #<zleft>", lsl_z_zi_;
    LSR_IMM = "lsr <Zd>.<E>, <Zn>.<E>, #<zright>", lsr_z_zi_;
    ASR_IMM = "asr <Zd>.<E>, <Zn>.<E>, #<zright>", asr_z_zi_;
    DUP_LANE = "dup <Zd>.<E>, <Zn>.<E>[<zlane>]", dup_z_zi_;
    SCVTF = "scvtf <Zd>.s, <all>/m, <Zn>.s", scvtf_z_p_z_w2s;
    FCVTZS = "fcvtzs <Zd>.s, <all>/m, <Zn>.s", fcvtzs_z_p_z_s2w;
    FCVT_S_H = "fcvt <Zd>.s, <all>/m, <Zn>.h", fcvt_z_p_z_h2s;
    FCVT_H_S = "fcvt <Zd>.h, <all>/m, <Zn>.s", fcvt_z_p_z_s2h;
    SDOT = "sdot <Zu>.s, <Zn>.b, <Zm>.b", sdot_z_zzz_;
    USDOT = "usdot <Zu>.s, <Zn>.b, <Zm>.b", usdot_z_zzz_s;
    BFDOT = "bfdot <Zu>.s, <Zn>.h, <Zm>.h", bfdot_z_zzz_;
    SMMLA = "smmla <Zu>.s, <Zn>.b, <Zm>.b", smmla_z_zzz_;
    USMMLA = "usmmla <Zu>.s, <Zn>.b, <Zm>.b", usmmla_z_zzz_;
    BFMMLA = "bfmmla <Zu>.s, <Zn>.h, <Zm>.h", bfmmla_z_zzz_;
    PTRUE = "ptrue <Pd>.b", ptrue_p_s_ | EVERY_LANE;
    MOV_MASK = "mov <Pd>.b, <Pnmg>.b", orr_p_p_pp_z;
    AND_MASK = "and <Pd>.b, <all>/z, <Pn>.b, <Pm>.b", and_p_p_pp_z;
    ORR_MASK = "orr <Pd>.b, <all>/z, <Pn>.b, <Pm>.b", orr_p_p_pp_z;
    EOR_MASK = "eor <Pd>.b, <all>/z, <Pn>.b, <Pm>.b", eor_p_p_pp_z;
    SEL_MASK = "sel <Pd>.b, <Pg>, <Pn>.b, <Pm>.b", sel_p_p_pp_;
}
