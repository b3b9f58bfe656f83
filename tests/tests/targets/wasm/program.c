/* Links three objects, and uses the whole C interface: a typed call, an executor, and the callback for memory. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "dense.h"
#include "lookup.h"
#include "text.h"

enum { ROWS = 64, WIDTH = 203 };
static size_t tasks_run;

static void run_backwards(const olc_executor *self, size_t tasks, void (*task)(void *, size_t, size_t), void *closure) {
  for (tasks_run += tasks; tasks--;) task(closure, tasks, tasks % self->workers);
}

static void supply(void *closure, int64_t which, olc_buffer *buffer) {
  assert(which >= OLC_SUPPLY_EXTRA && which < LOOKUP_OUTPUTS);
  ++*(int *)closure;
  buffer->data = malloc(buffer->capacity = buffer->needed);
}

static void dense(void) {
  static float x[DENSE_X_COUNT], y[DENSE_Y_COUNT];
  static char scratch[DENSE_WORKSPACE_BYTES(3)];
  for (int at = 0; at < ROWS * WIDTH; at++) x[at] = (float)(at % 7);
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  olc_executor executor = {3, run_backwards};
  olc_context context = {.size = sizeof context, .executor = &executor};
  assert(dense_infer(x, y, &workspace, &context) == OLC_OK && tasks_run > 1);
  for (int at = 0; at < ROWS * WIDTH; at++) {
    float sum = 0;
    for (int k = 0; k < WIDTH; k++) sum += x[at / WIDTH * WIDTH + k] * (float)((k + 2 * (at % WIDTH)) % 5 - 2);
    assert(y[at] == (sum > 0 ? sum : 0));
  }
}

static void lookup(void) {
  int32_t table[] = {7, 0, 9, 0, 5};
  int64_t places[] = {4, 1, 0};
  olc_tensor inputs[] = {{{table, sizeof table, 0}, 6, 1, {5}}, {{places, sizeof places, 0}, 7, 1, {3}}};
  olc_tensor outputs[LOOKUP_OUTPUTS] = {0};
  olc_buffer workspace = {0};
  int calls = 0;
  olc_context context = {.size = sizeof context, .supply = supply, .supply_closure = &calls};
  assert(lookup_run(inputs, outputs, &workspace, &context) == OLC_OK && calls >= 2);
  assert(outputs[1].shape[1] == 2 && ((int64_t *)outputs[1].buffer.data)[1] == 2);
  places[1] = 5;
  assert(strstr(lookup_message(lookup_run(inputs, outputs, &workspace, &context)), "Gather"));
}

static void text(void) {
  static char scratch[4096];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  uint64_t words[] = {(uintptr_t) "web", (uintptr_t) "ab"}, doubled[2];
  assert(text_infer(words, doubled, &workspace, NULL) == OLC_OK);
  assert(!strcmp((const char *)(uintptr_t)doubled[1], "abab"));
}

int main(void) {
  dense();
  lookup();
  text();
  return 0;
}
