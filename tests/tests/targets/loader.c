/* Stands in for Windows or for one of Apple's systems, in a Linux process on AArch64.
 *
 * It maps the file `linked`, which lld has made of a model and `gateway.s`, where that asks to lie. It answers the
 * model's questions about the processor, and offers the model's functions to `driver.c`.
 *
 * FEATURES lists the questions to which the answer is yes, each between commas. With UNWIND, it stops at each
 * instruction that a run reaches, and follows the tables of Windows from there to the model's caller.
 * The stack grows as it does on Windows, where touching it beyond its one guard page is fatal. */
#define _GNU_SOURCE
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "model.h"

enum { IMAGE_BYTES = 16 << 20 };

static struct gateway {
  char mark[16];
  void *sin, *ask;
  uint32_t run, message; /* each is a branch */
} *gateway;

static unsigned char *image;
/* The entries of .pdata. */
static struct { uint32_t start, record; } *entries;
static size_t entry_count;

static void fail(const char *why, uint64_t at) {
  fprintf(stderr, "%s at %#lx\n", why, at);
  exit(2);
}

#define FIELD(type, address) (*(type *)(address))

static void reserve(uint64_t base) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  image = mmap((void *)base, IMAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
  if (image != (void *)base) fail("no memory", base);
}

static void map_pe(unsigned char *file) {
  unsigned char *header = file + FIELD(uint32_t, file + 0x3c), *optional = header + 24;
  unsigned char *section = optional + FIELD(uint16_t, header + 20);
  reserve(FIELD(uint64_t, optional + 24));
  for (int left = FIELD(uint16_t, header + 6); left--; section += 40) {
    memcpy(image + FIELD(uint32_t, section + 12), file + FIELD(uint32_t, section + 20), FIELD(uint32_t, section + 16));
  }
  entries = (void *)(image + FIELD(uint32_t, optional + 136));
  entry_count = FIELD(uint32_t, optional + 140) / sizeof *entries;
}

static void map_macho(unsigned char *file) {
  enum { LC_SEGMENT_64 = 0x19 };
  unsigned char *command = file + 32;
  for (int left = FIELD(uint32_t, file + 16); left--; command += FIELD(uint32_t, command + 4)) {
    if (FIELD(uint32_t, command) != LC_SEGMENT_64 || !FIELD(uint64_t, command + 48)) continue;
    if (!image) reserve(FIELD(uint64_t, command + 24));
    memcpy(FIELD(void *, command + 24), file + FIELD(uint64_t, command + 40), FIELD(uint64_t, command + 48));
  }
}

static int has(const char *question) {
  char listed[64];
  snprintf(listed, sizeof listed, ",%s,", question);
  return getenv("FEATURES") && strstr(getenv("FEATURES"), listed);
}

static int is_processor_feature_present(uint32_t feature) {
  char number[16];
  snprintf(number, sizeof number, "%u", feature);
  return has(number);
}

static int sysctl_by_name(const char *name, int *value, size_t *size, void *new_value, size_t new_size) {
  if (*size != sizeof *value || new_value || new_size) fail("a wrong call of sysctlbyname", 0);
  if (!has(name)) return -1;
  *value = 1;
  return 0;
}

__attribute__((constructor)) static void load(void) {
  static unsigned char file[IMAGE_BYTES];
  FILE *stream = fopen("linked", "rb");
  if (!stream || !fread(file, 1, sizeof file, stream)) fail("no file", 0);
  int is_pe = file[0] == 'M';
  is_pe ? map_pe(file) : map_macho(file);
  gateway = memmem(image, IMAGE_BYTES, "the test gateway", sizeof gateway->mark);
  gateway->sin = sin;
  gateway->ask = is_pe ? (void *)is_processor_feature_present : (void *)sysctl_by_name;
}

/* Unwinding, as Microsoft's "ARM64 exception handling" describes it. It refuses `end_c`, as older unwinders do. */

typedef struct {
  uint64_t x[31], sp, pc, d[16];
} registers;

static int code_bytes(unsigned char code) { return code == 0xe0 ? 4 : code == 0xe2 || (code >= 0xc0 && code < 0xe0) ? 2 : 1; }

/* The instructions that the codes up to `end` stand for. */
static uint32_t scope_length(const unsigned char *code) {
  uint32_t length = 0;
  for (; *code != 0xe4; code += code_bytes(*code)) length++;
  return length;
}

static void undo(const unsigned char *code, uint32_t skipped, registers *r) {
  for (; skipped; skipped--) code += code_bytes(*code);
  for (; *code != 0xe4; code += code_bytes(*code)) {
    unsigned both = code[0] << 8 | code[1];
    uint64_t *stack = (uint64_t *)r->sp;
    if (*code < 0x20) r->sp += 16 * *code;
    else if (*code >> 6 == 2) r->x[29] = stack[0], r->x[30] = stack[1], r->sp += 8 * ((*code & 63) + 1);
    else if (*code >> 3 == 0x18) r->sp += 16 * (both & 0x7ff);
    else if (*code >> 2 == 0x34) r->x[19 + (both >> 6 & 15)] = stack[both & 63];
    else if (*code >> 1 == 0x6e) r->d[8 + (both >> 6 & 7)] = stack[both & 63];
    else if (*code == 0xe1) r->sp = r->x[29];
    else if (*code == 0xe2) r->sp = r->x[29] - 8 * code[1];
    else if (*code != 0xe3) fail("an unknown code", r->pc);
  }
}

/* Goes to the caller of the function that holds `at`. */
static void unwind(uint64_t at, registers *r) {
  for (size_t i = 0; i < entry_count; i++) {
    uint32_t *word = (uint32_t *)(image + entries[i].record), header = *word++;
    uint64_t position = (at - (uint64_t)image - entries[i].start) / 4;
    if (position >= (header & 0x3ffff)) continue;
    uint32_t epilogues = header >> 22 ? header >> 22 & 31 : *word++ & 0xffff;
    unsigned char *codes = (unsigned char *)(word + epilogues), *first = codes;
    uint32_t skipped = position < scope_length(codes) ? scope_length(codes) - position : 0;
    for (; epilogues--; word++) {
      uint64_t done = position - (*word & 0x3ffff);
      if (done <= scope_length(codes + (*word >> 22))) first = codes + (*word >> 22), skipped = done;
    }
    undo(first, skipped, r);
    r->pc = r->x[30];
    return;
  }
  fail("no entry", at);
}

static const uint32_t BREAKPOINT = 0xd4200000;
/* What each breakpoint has replaced. An instruction gets only one, so a loop is followed once. */
static uint32_t replaced[IMAGE_BYTES / 4];
static registers caller;
static size_t stops;

static int is_in_image(uint64_t at) { return at - (uint64_t)image < IMAGE_BYTES; }

static void put(uint32_t *at, uint32_t instruction) {
  *at = instruction;
  __builtin___clear_cache((char *)at, (char *)(at + 1));
}

static void plant(uint32_t *at) {
  uint32_t *original = &replaced[at - (uint32_t *)image];
  if (!*original) *original = *at, put(at, BREAKPOINT);
}

/* The signed field of so many bits, from bit `low` up. */
static int32_t distance(uint32_t instruction, int low, int bits) {
  return (int32_t)(instruction << (32 - low - bits)) >> (32 - bits);
}

static void plant_successors(uint32_t *at) {
  if ((*at >> 26 & 31) == 5) plant(at + distance(*at, 0, 26));
  if (*at >> 24 == 0x54 || (*at >> 25 & 63) == 0x1a) plant(at + distance(*at, 5, 19));
  if ((*at >> 25 & 63) == 0x1b) plant(at + distance(*at, 5, 14));
  int is_jump = *at >> 26 == 5, is_return = *at == 0xd65f03c0;
  if (!is_jump && !is_return) plant(at + 1);
}

static void stop(int signal, siginfo_t *info, void *context) {
  mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
  struct fpsimd_context *vectors = (void *)state->__reserved;
  registers r = {.sp = state->sp, .pc = state->pc};
  memcpy(r.x, state->regs, sizeof r.x);
  for (int i = 0; i < 16; i++) r.d[i] = vectors->vregs[i];
  uint32_t *at = (uint32_t *)r.pc;
  put(at, replaced[at - (uint32_t *)image]);
  plant_successors(at);
  if (at == &gateway->run) {
    caller = r;
    return;
  }
  for (uint64_t inside = r.pc; is_in_image(r.pc); inside = r.pc - 4) unwind(inside, &r);
  int is_right = r.pc == caller.x[30] && r.sp == caller.sp && !memcmp(r.x + 19, caller.x + 19, 11 * 8);
  if (!is_right || memcmp(r.d + 8, caller.d + 8, 8 * 8)) fail("the caller is lost", (uint64_t)at);
  stops++;
}

static void report(void) {
  FILE *file = fopen("stops", "w");
  fprintf(file, "%zu", stops);
  fclose(file);
}

enum { PAGE = 4096, RESERVED_STACK = 64 * PAGE };
static uint64_t guard_page;

static void grow_stack(int signal, siginfo_t *info, void *context) {
  if ((uint64_t)info->si_addr - guard_page >= PAGE) fail("a fault past the guard page", (uint64_t)info->si_addr);
  mprotect((void *)guard_page, PAGE, PROT_READ | PROT_WRITE);
  guard_page -= PAGE;
}

__attribute__((constructor)) static void handle_signals(void) {
  static char handler_stack[1 << 18];
  stack_t stack = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
  sigaltstack(&stack, NULL);
  struct sigaction action = {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigaction(SIGTRAP, &action, NULL);
  action.sa_sigaction = grow_stack;
  sigaction(SIGSEGV, &action, NULL);
  atexit(report);
}

int32_t model_run(const olc_tensor *inputs, olc_tensor *outputs, olc_buffer *workspace, const olc_context *context) {
  if (getenv("UNWIND")) {
    /* Without an executor, only the model's own frames lie between a kernel and this one. */
    context = NULL;
    replaced[&gateway->run - (uint32_t *)image] = 0;
    plant(&gateway->run);
  }
  uint64_t committed = ((uint64_t)__builtin_frame_address(0) - 256) & -PAGE;
  void *reserved = (void *)(committed - RESERVED_STACK);
  guard_page = committed - PAGE;
  if (entries) mprotect(reserved, RESERVED_STACK, PROT_NONE);
  int32_t status = ((__typeof__(model_run) *)&gateway->run)(inputs, outputs, workspace, context);
  mprotect(reserved, RESERVED_STACK, PROT_READ | PROT_WRITE);
  return status;
}

const char *model_message(int32_t status) { return ((__typeof__(model_message) *)&gateway->message)(status); }
