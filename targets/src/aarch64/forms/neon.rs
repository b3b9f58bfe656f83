//! NEON's instructions. Where lanes change their width, the size is that of the narrower.

use aarchmrs_instructions::A64::{
    simd_dp::asimdall::*, simd_dp::asimddiff::*, simd_dp::asimdelem::*, simd_dp::asimdext::*,
    simd_dp::asimdimm::*, simd_dp::asimdins::*, simd_dp::asimdmisc::*, simd_dp::asimdperm::*,
    simd_dp::asimdsame::*, simd_dp::asimdsame2::*, simd_dp::asimdshf::*, simd_dp::asimdtbl::*,
};

use super::*;

forms! { Lanes;
    ADD = "add <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", ADD_asimdsame_only | Q;
    SUB = "sub <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SUB_asimdsame_only | Q;
    MUL = "mul <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", MUL_asimdsame_only | Q;
    MLA = "mla <Vu>.<T>, <Vn>.<T>, <Vm>.<T>", MLA_asimdsame_only | Q;
    SMIN = "smin <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SMIN_asimdsame_only | Q;
    SMAX = "smax <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SMAX_asimdsame_only | Q;
    UMIN = "umin <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", UMIN_asimdsame_only | Q;
    UMAX = "umax <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", UMAX_asimdsame_only | Q;
    SQADD = "sqadd <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SQADD_asimdsame_only | Q;
    SQSUB = "sqsub <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SQSUB_asimdsame_only | Q;
    UQADD = "uqadd <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", UQADD_asimdsame_only | Q;
    UQSUB = "uqsub <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", UQSUB_asimdsame_only | Q;
    URHADD = "urhadd <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", URHADD_asimdsame_only | Q;
    SQRDMULH = "sqrdmulh <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SQRDMULH_asimdsame_only | Q;
    SSHL = "sshl <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", SSHL_asimdsame_only | Q;
    USHL = "ushl <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", USHL_asimdsame_only | Q;
    ADDP = "addp <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", ADDP_asimdsame_only | Q;
    CMEQ = "cmeq <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", CMEQ_asimdsame_only | Q;
    CMGT = "cmgt <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", CMGT_asimdsame_only | Q;
    CMGE = "cmge <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", CMGE_asimdsame_only | Q;
    CMHI = "cmhi <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", CMHI_asimdsame_only | Q;
    CMHS = "cmhs <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", CMHS_asimdsame_only | Q;
    ZIP1 = "zip1 <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", ZIP1_asimdperm_only | Q;
    ZIP2 = "zip2 <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", ZIP2_asimdperm_only | Q;
    UZP1 = "uzp1 <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", UZP1_asimdperm_only | Q;
    UZP2 = "uzp2 <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", UZP2_asimdperm_only | Q;
    TRN1 = "trn1 <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", TRN1_asimdperm_only | Q;
    TRN2 = "trn2 <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", TRN2_asimdperm_only | Q;
    NEG = "neg <Vd>.<T>, <Vn>.<T>", NEG_asimdmisc_R | Q;
    ABS = "abs <Vd>.<T>, <Vn>.<T>", ABS_asimdmisc_R | Q;
    REV64 = "rev64 <Vd>.<T>, <Vn>.<T>", REV64_asimdmisc_R | Q;
    ADDV = "addv <Fd>, <Vn>.<T>", ADDV_asimdall_only | Q;
    SMULL = "smull <Vd>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", SMULL_asimddiff_L;
    SMULL2 = "smull2 <Vd>.<Tw>, <Vn>.<T>, <Vm>.<T>", SMULL_asimddiff_L | Q;
    UMULL = "umull <Vd>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", UMULL_asimddiff_L;
    UMULL2 = "umull2 <Vd>.<Tw>, <Vn>.<T>, <Vm>.<T>", UMULL_asimddiff_L | Q;
    SADDL = "saddl <Vd>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", SADDL_asimddiff_L;
    SSUBL = "ssubl <Vd>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", SSUBL_asimddiff_L;
    SADDW = "saddw <Vd>.<Tw>, <Vn>.<Tw>, <Vm>.<Th>", SADDW_asimddiff_W;
    SSUBW = "ssubw <Vd>.<Tw>, <Vn>.<Tw>, <Vm>.<Th>", SSUBW_asimddiff_W;
    SMLAL = "smlal <Vu>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", SMLAL_asimddiff_L;
    UADDL = "uaddl <Vd>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", UADDL_asimddiff_L;
    USUBL = "usubl <Vd>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", USUBL_asimddiff_L;
    UADDW = "uaddw <Vd>.<Tw>, <Vn>.<Tw>, <Vm>.<Th>", UADDW_asimddiff_W;
    USUBW = "usubw <Vd>.<Tw>, <Vn>.<Tw>, <Vm>.<Th>", USUBW_asimddiff_W;
    UMLAL = "umlal <Vu>.<Tw>, <Vn>.<Th>, <Vm>.<Th>", UMLAL_asimddiff_L;
    SADDLP = "saddlp <Vd>.<Tw>, <Vn>.<T>", SADDLP_asimdmisc_P | Q;
    SADALP = "sadalp <Vu>.<Tw>, <Vn>.<T>", SADALP_asimdmisc_P | Q;
    XTN = "xtn <Vd>.<Th>, <Vn>.<Tw>", XTN_asimdmisc_N;
    SQXTN = "sqxtn <Vd>.<Th>, <Vn>.<Tw>", SQXTN_asimdmisc_N;
    SQXTN2 = "sqxtn2 <Vu>.<T>, <Vn>.<Tw>", SQXTN_asimdmisc_N | Q;
    SQXTUN = "sqxtun <Vd>.<Th>, <Vn>.<Tw>", SQXTUN_asimdmisc_N;
    SQXTUN2 = "sqxtun2 <Vu>.<T>, <Vn>.<Tw>", SQXTUN_asimdmisc_N | Q;
}

forms! { Float;
    FADD = "fadd <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FADD_asimdsame_only | Q;
    FSUB = "fsub <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FSUB_asimdsame_only | Q;
    FMUL = "fmul <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FMUL_asimdsame_only | Q;
    FDIV = "fdiv <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FDIV_asimdsame_only | Q;
    FMAX = "fmax <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FMAX_asimdsame_only | Q;
    FMIN = "fmin <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FMIN_asimdsame_only | Q;
    FMAXNM = "fmaxnm <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FMAXNM_asimdsame_only | Q;
    FMINNM = "fminnm <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FMINNM_asimdsame_only | Q;
    FMLA = "fmla <Vu>.<T>, <Vn>.<T>, <Vm>.<T>", FMLA_asimdsame_only | Q;
    FMLA_LANE = "fmla <Vu>.<T>, <Vn>.<T>, <Vm>.<E>[<index>]", FMLA_asimdelem_R_SD | Q;
    FMUL_LANE = "fmul <Vd>.<T>, <Vn>.<T>, <Vm>.<E>[<index>]", FMUL_asimdelem_R_SD | Q;
    FCMEQ = "fcmeq <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FCMEQ_asimdsame_only | Q;
    FCMGT = "fcmgt <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FCMGT_asimdsame_only | Q;
    FCMGE = "fcmge <Vd>.<T>, <Vn>.<T>, <Vm>.<T>", FCMGE_asimdsame_only | Q;
    FNEG = "fneg <Vd>.<T>, <Vn>.<T>", FNEG_asimdmisc_R | Q;
    FABS = "fabs <Vd>.<T>, <Vn>.<T>", FABS_asimdmisc_R | Q;
    FSQRT = "fsqrt <Vd>.<T>, <Vn>.<T>", FSQRT_asimdmisc_R | Q;
    FRINTM = "frintm <Vd>.<T>, <Vn>.<T>", FRINTM_asimdmisc_R | Q;
    FRINTP = "frintp <Vd>.<T>, <Vn>.<T>", FRINTP_asimdmisc_R | Q;
    FRINTZ = "frintz <Vd>.<T>, <Vn>.<T>", FRINTZ_asimdmisc_R | Q;
    FRINTN = "frintn <Vd>.<T>, <Vn>.<T>", FRINTN_asimdmisc_R | Q;
}

forms! { Fixed;
    MOV = "mov <Vd>.16b, <Vnm>.16b", ORR_asimdsame_only | Q;
    AND = "and <Vd>.16b, <Vn>.16b, <Vm>.16b", AND_asimdsame_only | Q;
    ORR = "orr <Vd>.16b, <Vn>.16b, <Vm>.16b", ORR_asimdsame_only | Q;
    EOR = "eor <Vd>.16b, <Vn>.16b, <Vm>.16b", EOR_asimdsame_only | Q;
    NOT = "not <Vd>.16b, <Vn>.16b", NOT_asimdmisc_R | Q;
    BSL = "bsl <Vu>.16b, <Vn>.16b, <Vm>.16b", BSL_asimdsame_only | Q;
    BIT = "bit <Vu>.16b, <Vn>.16b, <Vm>.16b", BIT_asimdsame_only | Q;
    TBL = "tbl <Vd>.16b, {<Vn>.16b}, <Vm>.16b", TBL_asimdtbl_L1_1 | Q;
    TBX = "tbx <Vu>.16b, {<Vn>.16b}, <Vm>.16b", TBX_asimdtbl_L1_1 | Q;
    EXT = "ext <Vd>.16b, <Vn>.16b, <Vm>.16b, #<bytes>", EXT_asimdext_only | Q;
    ZERO = "movi <Vd>.2d, #0", MOVI_asimdimm_D2_d;
    MOVI = "movi <Vd>.16b, #<imm8>", MOVI_asimdimm_N_b | Q;
    SHL = "shl <Vd>.<T>, <Vn>.<T>, #<left>", SHL_asimdshf_R | Q;
    SSHR = "sshr <Vd>.<T>, <Vn>.<T>, #<right>", SSHR_asimdshf_R | Q;
    USHR = "ushr <Vd>.<T>, <Vn>.<T>, #<right>", USHR_asimdshf_R | Q;
    SSHLL = "sshll <Vd>.<Tw>, <Vn>.<Th>, #<left>", SSHLL_asimdshf_L;
    SSHLL2 = "sshll2 <Vd>.<Tw>, <Vn>.<T>, #<left>", SSHLL_asimdshf_L | Q;
    USHLL = "ushll <Vd>.<Tw>, <Vn>.<Th>, #<left>", USHLL_asimdshf_L;
    USHLL2 = "ushll2 <Vd>.<Tw>, <Vn>.<T>, #<left>", USHLL_asimdshf_L | Q;
    DUP = "dup <Vd>.<T>, <Rn><unit>", DUP_asimdins_DR_r | Q;
    DUP_LANE = "dup <Vd>.<T>, <Vn>.<E>[<lane>]", DUP_asimdins_DV_v | Q;
    INS = "ins <Vu>.<E>[<lane>], <Rn>", INS_asimdins_IR_r;
    INS_LANE = "ins <Vu>.<E>[<lane>], <Vn>.<E>[<from>]", INS_asimdins_IV_v;
    UMOV_W = "umov <Wd>, <Vn>.<E>[<lane>]", UMOV_asimdins_W_w;
    UMOV_X = "umov <Xd>, <Vn>.<E>[<lane>]", UMOV_asimdins_X_x;
    SCVTF = "scvtf <Vd>.4s, <Vn>.4s", SCVTF_asimdmisc_R | Q;
    FCVTZS = "fcvtzs <Vd>.4s, <Vn>.4s", FCVTZS_asimdmisc_R | Q;
    FCVTNS = "fcvtns <Vd>.4s, <Vn>.4s", FCVTNS_asimdmisc_R | Q;
    FCVTL = "fcvtl <Vd>.4s, <Vn>.4h", FCVTL_asimdmisc_L;
    FCVTN = "fcvtn <Vd>.4h, <Vn>.4s", FCVTN_asimdmisc_N;
    SDOT = "sdot <Vu>.4s, <Vn>.16b, <Vm>.16b", SDOT_asimdsame2_D | Q | size(2);
    USDOT = "usdot <Vu>.4s, <Vn>.16b, <Vm>.16b", USDOT_asimdsame2_D | Q;
    BFDOT = "bfdot <Vu>.4s, <Vn>.8h, <Vm>.8h", BFDOT_asimdsame2_D | Q;
    SDOT_LANE = "sdot <Vu>.4s, <Vn>.16b, <Vm>.4b[<index>]", SDOT_asimdelem_D | Q | size(2);
    USDOT_LANE = "usdot <Vu>.4s, <Vn>.16b, <Vm>.4b[<index>]", USDOT_asimdelem_D | Q;
    SUDOT_LANE = "sudot <Vu>.4s, <Vn>.16b, <Vm>.4b[<index>]", SUDOT_asimdelem_D | Q;
    BFDOT_LANE = "bfdot <Vu>.4s, <Vn>.8h, <Vm>.2h[<index>]", BFDOT_asimdelem_E | Q;
    SMMLA = "smmla <Vu>.4s, <Vn>.16b, <Vm>.16b", SMMLA_asimdsame2_G;
    USMMLA = "usmmla <Vu>.4s, <Vn>.16b, <Vm>.16b", USMMLA_asimdsame2_G;
    BFMMLA = "bfmmla <Vu>.4s, <Vn>.8h, <Vm>.8h", BFMMLA_asimdsame2_E;
}
