/* Runs a model on OpenMP's threads, in place of olc's own pool. */
#include <fenv.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "digits.h"

enum { IMAGES = 50000, PIXELS = 64, FLOAT32 = 1, RUNS = 10 };

/* The whole executor. OpenMP may give fewer threads than `workers`, which is allowed, but never more. */
static void run_tasks(const olc_executor *self, size_t tasks,
                      void (*task)(void *closure, size_t index, size_t worker), void *closure) {
  /* Every thread must round and flush as the caller does, or the bits would depend on the threads. */
  fenv_t callers;
  fegetenv(&callers);
#pragma omp parallel num_threads((int)self->workers)
  {
    fenv_t own;
    fegetenv(&own);
    fesetenv(&callers);
#pragma omp for schedule(guided) nowait
    for (size_t index = 0; index < tasks; index++) task(closure, index, (size_t)omp_get_thread_num());
    fesetenv(&own);
  }
}

static void grow(olc_buffer *buffer) {
  if (buffer->needed <= buffer->capacity) return;
  free(buffer->data);
  buffer->data = malloc(buffer->capacity = buffer->needed);
  if (!buffer->data) abort();
}

/* Prints the time of the fastest run, and returns the scores, which the caller frees. */
static olc_buffer classify(const olc_tensor *images, const olc_executor *executor, const char *title) {
  olc_context context = {.size = sizeof context, .executor = executor};
  olc_tensor scores = {0};
  olc_buffer workspace = {0};
  double best = 0;
  for (int run = 0; run < RUNS; run++) {
    double start = omp_get_wtime();
    int32_t status;
    while ((status = digits_run(images, &scores, &workspace, &context)) == OLC_GROW) {
      grow(&workspace);
      grow(&scores.buffer);
    }
    if (status != OLC_OK) {
      fprintf(stderr, "%s\n", digits_message(status));
      exit(1);
    }
    double seconds = omp_get_wtime() - start;
    if (run == 0 || seconds < best) best = seconds;
  }
  printf("%s: %d images in %.2f ms\n", title, IMAGES, 1000 * best);
  free(workspace.data);
  return scores.buffer;
}

int main(void) {
  static float pixels[IMAGES * PIXELS];
  for (int i = 0; i < IMAGES * PIXELS; i++) pixels[i] = (float)(rand() % 17);
  olc_tensor images = {{pixels, sizeof pixels, 0}, FLOAT32, 2, {IMAGES, PIXELS}};

  olc_executor openmp = {(size_t)omp_get_max_threads(), run_tasks};
  olc_buffer alone = classify(&images, NULL, "the calling thread");
  olc_buffer shared = classify(&images, &openmp, "OpenMP");

  int same = memcmp(alone.data, shared.data, alone.needed) == 0;
  printf("with %zu workers, the scores %s\n", openmp.workers, same ? "have the same bits" : "DIFFER");
  free(alone.data);
  free(shared.data);
  return !same;
}
