//! Instructions on general registers, and on single floats.

use aarchmrs_instructions::A64::{
    control::branch_reg::*, control::hints::*, dpimm::addsub_imm::*, dpimm::bitfield::*, dpimm::log_imm::*,
    dpimm::movewide::*, dpimm::pcreladdr::*, dpreg::addsub_ext::*, dpreg::addsub_shift::*, dpreg::condsel::*,
    dpreg::dp_2src::*, dpreg::dp_3src::*, dpreg::log_shift::*, simd_dp::float2int::*, simd_dp::floatcmp::*,
    simd_dp::floatdp1::*, simd_dp::floatdp2::*, simd_dp::floatdp3::*, simd_dp::floatsel::*,
};

use super::*;

forms! { Wide;
    ADD = "add <Rd>, <Rn>, <Rm>, lsl #<amount>", ADD_32_addsub_shift;
    SUB = "sub <Rd>, <Rn>, <Rm>, lsl #<amount>", SUB_32_addsub_shift;
    AND = "and <Rd>, <Rn>, <Rm>", AND_32_log_shift;
    ORR = "orr <Rd>, <Rn>, <Rm>", ORR_32_log_shift;
    EOR = "eor <Rd>, <Rn>, <Rm>", EOR_32_log_shift;
    MOV = "mov <Rd>, <Rm>", ORR_32_log_shift | RN_31;
    MVN = "mvn <Rd>, <Rm>", ORN_32_log_shift | RN_31;
    NEG = "neg <Rd>, <Rm>", SUB_32_addsub_shift | RN_31;
    ADD_IMM = "add <Rd>, <Rn>, #<imm12>", ADD_32_addsub_imm;
    SUB_IMM = "sub <Rd>, <Rn>, #<imm12>", SUB_32_addsub_imm;
    SUBS_IMM = "subs <Rd>, <Rn>, #<imm12>", SUBS_32S_addsub_imm;
    AND_IMM = "and <Rd>, <Rn>, #<mask>", AND_32_log_imm;
    ORR_IMM = "orr <Rd>, <Rn>, #<mask>", ORR_32_log_imm;
    EOR_IMM = "eor <Rd>, <Rn>, #<mask>", EOR_32_log_imm;
    CMP = "cmp <Rn>, <Rm>", SUBS_32_addsub_shift | RD_31;
    CMP_IMM = "cmp <Rn>, #<imm12>", SUBS_32S_addsub_imm | RD_31;
    CMN_IMM = "cmn <Rn>, #<imm12>", ADDS_32S_addsub_imm | RD_31;
    MUL = "mul <Rd>, <Rn>, <Rm>", MADD_32A_dp_3src | RA_31;
    MADD = "madd <Rd>, <Rn>, <Rm>, <Ra>", MADD_32A_dp_3src;
    MSUB = "msub <Rd>, <Rn>, <Rm>, <Ra>", MSUB_32A_dp_3src;
    SDIV = "sdiv <Rd>, <Rn>, <Rm>", SDIV_32_dp_2src;
    UDIV = "udiv <Rd>, <Rn>, <Rm>", UDIV_32_dp_2src;
    LSL = "lsl <Rd>, <Rn>, <Rm>", LSLV_32_dp_2src;
    LSR = "lsr <Rd>, <Rn>, <Rm>", LSRV_32_dp_2src;
    ASR = "asr <Rd>, <Rn>, <Rm>", ASRV_32_dp_2src;
    LSL_IMM = "lsl <Rd>, <Rn>, #<lsl>", UBFM_32M_bitfield;
    LSR_IMM = "lsr <Rd>, <Rn>, #<shr>", UBFM_32M_bitfield;
    ASR_IMM = "asr <Rd>, <Rn>, #<shr>", SBFM_32M_bitfield;
    CSEL = "csel <Rd>, <Rn>, <Rm>, <cond>", CSEL_32_condsel;
    CSET = "cset <Rd>, <!cond>", CSINC_32_condsel | RN_31 | RM_31;
    CNEG = "cneg <Rd>, <Rnm>, <!cond>", CSNEG_32_condsel;
    MOVZ = "movz <Rd>, #<imm16>, lsl #<half>", MOVZ_32_movewide;
    MOVN = "movn <Rd>, #<imm16>, lsl #<half>", MOVN_32_movewide;
    MOVK = "movk <Ru>, #<imm16>, lsl #<half>", MOVK_32_movewide;
}

forms! { Float;
    FADD = "fadd <Fd>, <Fn>, <Fm>", FADD_S_floatdp2;
    FSUB = "fsub <Fd>, <Fn>, <Fm>", FSUB_S_floatdp2;
    FMUL = "fmul <Fd>, <Fn>, <Fm>", FMUL_S_floatdp2;
    FDIV = "fdiv <Fd>, <Fn>, <Fm>", FDIV_S_floatdp2;
    FMAX = "fmax <Fd>, <Fn>, <Fm>", FMAX_S_floatdp2;
    FMIN = "fmin <Fd>, <Fn>, <Fm>", FMIN_S_floatdp2;
    FMAXNM = "fmaxnm <Fd>, <Fn>, <Fm>", FMAXNM_S_floatdp2;
    FMINNM = "fminnm <Fd>, <Fn>, <Fm>", FMINNM_S_floatdp2;
    FMADD = "fmadd <Fd>, <Fn>, <Fm>, <Fa>", FMADD_S_floatdp3;
    FNEG = "fneg <Fd>, <Fn>", FNEG_S_floatdp1;
    FABS = "fabs <Fd>, <Fn>", FABS_S_floatdp1;
    FSQRT = "fsqrt <Fd>, <Fn>", FSQRT_S_floatdp1;
    FRINTM = "frintm <Fd>, <Fn>", FRINTM_S_floatdp1;
    FRINTP = "frintp <Fd>, <Fn>", FRINTP_S_floatdp1;
    FRINTZ = "frintz <Fd>, <Fn>", FRINTZ_S_floatdp1;
    FRINTN = "frintn <Fd>, <Fn>", FRINTN_S_floatdp1;
    FCMP = "fcmp <Fn>, <Fm>", FCMP_S_floatcmp;
    FCSEL = "fcsel <Fd>, <Fn>, <Fm>, <cond>", FCSEL_S_floatsel;
    SCVTF_W = "scvtf <Fd>, <Wn>", SCVTF_S32_float2int;
    SCVTF_X = "scvtf <Fd>, <Xn>", SCVTF_S64_float2int;
    FCVTZS_W = "fcvtzs <Wd>, <Fn>", FCVTZS_32S_float2int;
    FCVTZS_X = "fcvtzs <Xd>, <Fn>", FCVTZS_64S_float2int;
}

forms! { Fixed;
    SXTW = "sxtw <Xd>, <Wn>", SBFM_64M_bitfield | LOW_WORD;
    SMULL = "smull <Xd>, <Wn>, <Wm>", SMADDL_64WA_dp_3src | RA_31;
    UMULL = "umull <Xd>, <Wn>, <Wm>", UMADDL_64WA_dp_3src | RA_31;
    ADD_TO_SP = "add <Xd>, sp, <Xm>", ADD_64_addsub_ext | RN_31 | UXTX;
    FCVT_D_S = "fcvt <Dd>, <Sn>", FCVT_DS_floatdp1;
    FCVT_S_D = "fcvt <Sd>, <Dn>", FCVT_SD_floatdp1;
    FCVT_H_S = "fcvt <Hd>, <Sn>", FCVT_HS_floatdp1;
    FCVT_S_H = "fcvt <Sd>, <Hn>", FCVT_SH_floatdp1;
    FMOV_W_S = "fmov <Wd>, <Sn>", FMOV_32S_float2int;
    FMOV_S_W = "fmov <Sd>, <Wn>", FMOV_S32_float2int;
    FMOV_X_D = "fmov <Xd>, <Dn>", FMOV_64D_float2int;
    FMOV_D_X = "fmov <Dd>, <Xn>", FMOV_D64_float2int;
    HERE = "adr <Xd>, .", ADR_only_pcreladdr;
    BTI = "bti c", BTI_HB_hints | TARGET_OF_CALLS;
    RET = "ret", RET_64R_branch_reg | RN_30;
}
