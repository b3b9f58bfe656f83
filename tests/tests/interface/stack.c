/* Prints how many bytes of stack a run takes. The model has one input, of 8 by 16 floats. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "model.h"
#include "support.h"

enum { STACK_BYTES = 1 << 20, PAINT = 0xa5 };

static float x[8 * 16];
static const olc_tensor input = {{x, sizeof x, 0}, FLOAT32, 2, {8, 16}};
static olc_tensor outputs[MODEL_OUTPUTS];
static olc_buffer workspace;

static void *run(void *top) {
  *(uintptr_t *)top = (uintptr_t)&top;
  CHECK(model_run(&input, outputs, &workspace, NULL) == OLC_OK);
  return NULL;
}

int main(void) {
  for (int i = 0; i < 8 * 16; i++) x[i] = i % 5;
  CHECK(run_growing(model_run, &input, outputs, MODEL_OUTPUTS, &workspace, NULL) == OLC_OK);

  void *stack;
  CHECK(posix_memalign(&stack, 4096, STACK_BYTES) == 0);
  memset(stack, PAINT, STACK_BYTES);
  pthread_attr_t attributes;
  pthread_t thread;
  uintptr_t top;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, STACK_BYTES) == 0);
  CHECK(pthread_create(&thread, &attributes, run, &top) == 0 && pthread_join(thread, NULL) == 0);

  const unsigned char *deepest = stack;
  while (*deepest == PAINT) deepest++;
  printf("%zu", (size_t)(top - (uintptr_t)deepest));
  return 0;
}
