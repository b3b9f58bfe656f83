/* Runs a model of one float input on x86-64 Linux with the trap flag set, and unwinds from every instruction,
 * as a sampling profiler might. Prints how many instructions that was.
 *
 * With INTERRUPT, it overwrites the red zone at each of the program's own instructions instead, as an interrupt
 * does on bare metal. That needs -mno-red-zone. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include "model.h"

enum { TRAP_FLAG = 0x100, PRESERVED = 6, RED_ZONE = 128 };
extern char __executable_start[], etext[];
static const int in_context[PRESERVED] = {REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15};
static const int in_dwarf[PRESERVED] = {3, 6, 12, 13, 14, 15};

/* The caller's state, as the model's first instruction found it. */
static uintptr_t return_address, registers[PRESERVED];
static size_t steps;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *is_right) {
  if (_Unwind_GetIP(frame) != return_address) return _URC_NO_REASON;
  int equal = 0;
  for (int i = 0; i < PRESERVED; i++) equal += _Unwind_GetGR(frame, in_dwarf[i]) == registers[i];
  *(int *)is_right = equal == PRESERVED;
  return _URC_END_OF_STACK;
}

static void step(int signal, siginfo_t *info, void *context) {
  greg_t *state = ((ucontext_t *)context)->uc_mcontext.gregs;
  uintptr_t at = state[REG_RIP];
  if (info->si_code == SI_TKILL) state[REG_EFL] |= TRAP_FLAG;
  if (at == (uintptr_t)model_run) {
    return_address = *(uintptr_t *)state[REG_RSP];
    for (int i = 0; i < PRESERVED; i++) registers[i] = state[in_context[i]];
  }
  if (at == return_address) {
    state[REG_EFL] &= ~TRAP_FLAG;
  } else if (return_address) {
#ifdef INTERRUPT
    int is_own = at >= (uintptr_t)__executable_start && at < (uintptr_t)etext;
    if (is_own) memset((char *)state[REG_RSP] - RED_ZONE, 0xa5, RED_ZONE);
#else
    int is_right = 0;
    _Unwind_Backtrace(visit, &is_right);
    if (!is_right) printf("the caller is lost at model_run%+td\n", at - (uintptr_t)model_run), exit(1);
#endif
    steps++;
  }
}

static void run_tasks(const olc_executor *self, size_t tasks, void (*task)(void *, size_t, size_t),
                      void *closure) {
  while (tasks--) task(closure, tasks, 0);
}

int main(void) {
  static float x[MODEL_X_COUNT];
  static double y[MODEL_Y_COUNT], undisturbed[MODEL_Y_COUNT];
  static char scratch[MODEL_WORKSPACE_BYTES(2)];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  olc_executor executor = {2, run_tasks};
  olc_context context = {sizeof context, &executor};
  struct sigaction action = {.sa_sigaction = step, .sa_flags = SA_SIGINFO};
  sigaction(SIGTRAP, &action, NULL);
  for (int i = 0; i < MODEL_X_COUNT; i++) x[i] = i % 7;
  raise(SIGTRAP);
  int32_t status = model_infer(x, y, &workspace, &context);
  printf("%zu", steps);
  return status || model_infer(x, undisturbed, &workspace, &context) || memcmp(y, undisturbed, sizeof y);
}
