// Walks the stack, and throws, from each callback of the model `network`. Prints what passed.
#include <cstdio>
#include <cstdlib>
#ifdef _WIN32
#include <windows.h>
#else
#include <execinfo.h>
#endif

#include "model.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum Callback { NONE, EXECUTOR, SUPPLY };
static Callback thrower;
static void *address_in_main;
static int walks[3];

static void arrive(Callback callback) {
  void *frames[32];
#ifdef _WIN32
  int count = CaptureStackBackTrace(0, 32, frames, nullptr);
#else
  int count = backtrace(frames, 32);
#endif
  while (count > 0 && frames[count - 1] != address_in_main) count--;
  CHECK(count > 0);
  walks[callback]++;
  if (callback == thrower) throw callback;
}

static void run_tasks(const olc_executor *, size_t tasks, void (*task)(void *, size_t, size_t), void *closure) {
  arrive(EXECUTOR);
  while (tasks--) task(closure, tasks, 0);
}

static void supply(void *, int64_t, olc_buffer *buffer) {
  arrive(SUPPLY);
  buffer->data = malloc(buffer->capacity = buffer->needed);
}

// Returns the callback whose exception it caught.
__attribute__((noinline)) static Callback attempt() {
  static float image[MODEL_IMAGE_COUNT];
  static int64_t places[2];
  olc_tensor inputs[] = {{{image, sizeof image, 0}, 1, 4, {1, 32, 12, 12}}, {{places, sizeof places, 0}, 7, 1, {2}}};
  olc_tensor outputs[MODEL_OUTPUTS] = {};
  olc_buffer workspace = {};
  olc_executor executor = {2, run_tasks};
  olc_context context = {};
  context.size = sizeof context;
  context.executor = &executor;
  context.supply = supply;
  address_in_main = __builtin_return_address(0);

  // These fill the registers that a function must preserve, and that the unwinder must therefore restore.
  static volatile size_t seed = 1000;
  size_t a = seed + 1, b = seed + 2, c = seed + 3, d = seed + 4, e = seed + 5, f = seed + 6, g = seed + 7;
  double x = seed + 8, y = seed + 9;
  asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g));
  Callback caught = NONE;
  try {
    CHECK(model_run(inputs, outputs, &workspace, &context) == OLC_OK);
  } catch (Callback callback) {
    caught = callback;
  }
  CHECK(a == 1001 && b == 1002 && c == 1003 && d == 1004 && e == 1005 && f == 1006 && g == 1007);
  CHECK(x == 1008 && y == 1009);
  return caught;
}

int main() {
  const Callback throwers[] = {EXECUTOR, SUPPLY, NONE};
  for (Callback callback : throwers) {
    thrower = callback;
    CHECK(attempt() == callback);
  }
  CHECK(walks[EXECUTOR] > 1 && walks[SUPPLY] > 1);
  puts("unwound");
}
