/* Runs a model with no C library, and prints its message. `case.h` has the input and the expected output.
 *
 * It is a Linux process that makes its own system calls, or with BOARD the only program on qemu's `virt` board. */
#include "model.h"

#include "case.h"

#ifndef CPU_FEATURES
#define CPU_FEATURES 0
#endif

#if defined(BOARD)
/* Enables FP, NEON and SVE with its longest vectors, and maps the RAM as normal memory. */
static const uint64_t pages[4] __attribute__((aligned(64), used)) = {0, 0x40000401};
static char stack[64 << 10] __attribute__((aligned(16), used));
__asm__(".pushsection .text\n.globl _start\n_start:\n"
        "mov x0, #0x330000; msr cpacr_el1, x0; isb\n"
        "mrs x0, id_aa64pfr0_el1; tbz x0, #32, 1f; mov x0, #15; msr s3_0_c1_c2_0, x0\n"
        "1: mov x0, #0xff; msr mair_el1, x0\n"
        "ldr x0, =0x800020; msr tcr_el1, x0\n"
        "ldr x0, =pages; msr ttbr0_el1, x0; isb\n"
        "mrs x0, sctlr_el1; orr x0, x0, #1; msr sctlr_el1, x0; isb\n"
        "ldr x0, =stack + (64 << 10); mov sp, x0; bl start\n.ltorg\n.popsection");

static void semihost(long operation, const void *argument) {
  register long x0 __asm__("x0") = operation;
  register const void *x1 __asm__("x1") = argument;
  __asm__ volatile("hlt #0xf000" : "+r"(x0) : "r"(x1) : "memory");
}

static void finish(const char *text, long code) {
  enum { WRITE0 = 0x04, EXIT = 0x18, APPLICATION_EXIT = 0x20026 };
  long reason[2] = {APPLICATION_EXIT, code};
  semihost(WRITE0, text);
  semihost(EXIT, reason);
}
#else
#if defined(__aarch64__)
enum { WRITE = 64, EXIT = 93 };
__asm__(".pushsection .text\n.globl _start\n_start: bl start\nsystem_call: mov x8, x3; svc #0; ret\n.popsection");
#else
enum { WRITE = 1, EXIT = 60 };
__asm__(".pushsection .text\n.globl _start\n_start: call start\nsystem_call: mov %rcx, %rax; syscall; ret\n.popsection");
#endif
void system_call(long first, const char *second, long third, long number);

static void finish(const char *text, long code) {
  while (*text) system_call(1, text++, 1, WRITE);
  system_call(code, 0, 0, EXIT);
}
#endif

void start(void) {
  static float y[MODEL_Y_COUNT];
  static char scratch[MODEL_WORKSPACE_BYTES(1)];
  static olc_buffer workspace = {scratch, sizeof scratch, 0};
  static const olc_context context = {.size = sizeof context, .cpu_features = CPU_FEATURES};
  int32_t status = model_infer(input, y, &workspace, &context);
  for (int i = 0; status == OLC_OK && i < MODEL_Y_COUNT; i++) {
    if (!(y[i] - expected[i] <= TOLERANCE && expected[i] - y[i] <= TOLERANCE)) finish("the output is wrong", 2);
  }
  finish(model_message(status), 0);
}
