//! Loads and stores of general and NEON registers. Those with an `<addr>` have the opcode of their unscaled form.

use aarchmrs_instructions::A64::{
    ldst::asisdlse::*, ldst::asisdlso::*, ldst::ldst_unscaled::*, ldst::ldstpair_off::*,
};

use super::*;

forms! { Fixed;
    LDRB = "ldrb <Wd>, <addr1>", LDURB_32_ldst_unscaled;
    LDRSB = "ldrsb <Wd>, <addr1>", LDURSB_32_ldst_unscaled;
    LDRH = "ldrh <Wd>, <addr2>", LDURH_32_ldst_unscaled;
    LDRSH = "ldrsh <Wd>, <addr2>", LDURSH_32_ldst_unscaled;
    LDR_W = "ldr <Wd>, <addr4>", LDUR_32_ldst_unscaled;
    LDR_X = "ldr <Xd>, <addr8>", LDUR_64_ldst_unscaled;
    LDR_B = "ldr <Bd>, <addr1>", LDUR_B_ldst_unscaled;
    LDR_H = "ldr <Hd>, <addr2>", LDUR_H_ldst_unscaled;
    LDR_S = "ldr <Sd>, <addr4>", LDUR_S_ldst_unscaled;
    LDR_D = "ldr <Dd>, <addr8>", LDUR_D_ldst_unscaled;
    LDR_Q = "ldr <Qd>, <addr16>", LDUR_Q_ldst_unscaled;
    STRB = "strb <Wt>, <addr1>", STURB_32_ldst_unscaled;
    STRH = "strh <Wt>, <addr2>", STURH_32_ldst_unscaled;
    STR_W = "str <Wt>, <addr4>", STUR_32_ldst_unscaled;
    STR_X = "str <Xt>, <addr8>", STUR_64_ldst_unscaled;
    STR_H = "str <Ht>, <addr2>", STUR_H_ldst_unscaled;
    STR_S = "str <St>, <addr4>", STUR_S_ldst_unscaled;
    STR_D = "str <Dt>, <addr8>", STUR_D_ldst_unscaled;
    STR_Q = "str <Qt>, <addr16>", STUR_Q_ldst_unscaled;
    PRFM_L1 = "prfm pldl1keep, <addr8>", PRFUM_P_ldst_unscaled;
    PRFM_L2 = "prfm pldl2keep, <addr8>", PRFUM_P_ldst_unscaled | SECOND_LEVEL;
    LDP_X = "ldp <Xd>, <Xe>, <pair8>", LDP_64_ldstpair_off;
    LDP_D = "ldp <Dd>, <De>, <pair8>", LDP_D_ldstpair_off;
    LDP_Q = "ldp <Qd>, <Qe>, <pair16>", LDP_Q_ldstpair_off;
    STP_X = "stp <Xt>, <Xa>, <pair8>", STP_64_ldstpair_off;
    STP_D = "stp <Dt>, <Da>, <pair8>", STP_D_ldstpair_off;
    STP_Q = "stp <Qt>, <Qa>, <pair16>", STP_Q_ldstpair_off;
}

forms! { Structure;
    LD1R = "ld1r {<Vd>.<T>}, [<Xn>]", LD1R_asisdlso_R1 | Q;
    LD2 = "ld2 {<Vd0>.<T>, <Vd1>.<T>}, [<Xn>]", LD2_asisdlse_R2 | Q;
    LD3 = "ld3 {<Vd0>.<T>, <Vd1>.<T>, <Vd2>.<T>}, [<Xn>]", LD3_asisdlse_R3 | Q;
    LD4 = "ld4 {<Vd0>.<T>, <Vd1>.<T>, <Vd2>.<T>, <Vd3>.<T>}, [<Xn>]", LD4_asisdlse_R4 | Q;
    LD2_HALF = "ld2 {<Vd0>.<Th>, <Vd1>.<Th>}, [<Xn>]", LD2_asisdlse_R2;
    LD3_HALF = "ld3 {<Vd0>.<Th>, <Vd1>.<Th>, <Vd2>.<Th>}, [<Xn>]", LD3_asisdlse_R3;
    LD4_HALF = "ld4 {<Vd0>.<Th>, <Vd1>.<Th>, <Vd2>.<Th>, <Vd3>.<Th>}, [<Xn>]", LD4_asisdlse_R4;
    ST2 = "st2 {<Vt0>.<T>, <Vt1>.<T>}, [<Xn>]", ST2_asisdlse_R2 | Q;
    ST3 = "st3 {<Vt0>.<T>, <Vt1>.<T>, <Vt2>.<T>}, [<Xn>]", ST3_asisdlse_R3 | Q;
    ST4 = "st4 {<Vt0>.<T>, <Vt1>.<T>, <Vt2>.<T>, <Vt3>.<T>}, [<Xn>]", ST4_asisdlse_R4 | Q;
    ST2_HALF = "st2 {<Vt0>.<Th>, <Vt1>.<Th>}, [<Xn>]", ST2_asisdlse_R2;
    ST3_HALF = "st3 {<Vt0>.<Th>, <Vt1>.<Th>, <Vt2>.<Th>}, [<Xn>]", ST3_asisdlse_R3;
    ST4_HALF = "st4 {<Vt0>.<Th>, <Vt1>.<Th>, <Vt2>.<Th>, <Vt3>.<Th>}, [<Xn>]", ST4_asisdlse_R4;
}
