/* What the C test programs share. Include it after a model's header. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FLOAT32 = 1, INT32 = 6, INT64 = 7 };

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

typedef int32_t run_fn(const olc_tensor *, olc_tensor *, olc_buffer *, const olc_context *);

static inline void grow(olc_buffer *buffer) {
  if (buffer->needed <= buffer->capacity) return;
  free(buffer->data);
  buffer->data = malloc(buffer->capacity = buffer->needed);
  memset(buffer->data, 0xff, buffer->capacity);
}

static inline int32_t run_growing(run_fn *run, const olc_tensor *inputs, olc_tensor *outputs, int count,
                                  olc_buffer *workspace, const olc_context *context) {
  for (int tries = 0; tries < 20; tries++) {
    int32_t status = run(inputs, outputs, workspace, context);
    if (status != OLC_GROW) return status;
    grow(workspace);
    for (int i = 0; i < count; i++) grow(&outputs[i].buffer);
  }
  return OLC_GROW;
}

/* Runs `models::dense` on whole numbers, and checks every element. */
static inline void check_dense(run_fn *run, int rows, int width, const olc_context *context) {
  size_t bytes = sizeof(float) * rows * width;
  float *x = malloc(bytes + 1);
  for (int i = 0; i < rows * width; i++) x[i] = (i + rows) % 7 - 3;
  olc_tensor input = {{x, bytes, 0}, FLOAT32, 2, {rows, width}}, output = {0};
  olc_buffer workspace = {0};
  CHECK(run_growing(run, &input, &output, 1, &workspace, context) == OLC_OK);
  CHECK(output.dtype == FLOAT32 && output.rank == 2 && output.buffer.needed == bytes);
  CHECK(output.shape[0] == rows && output.shape[1] == width);
  for (int i = 0; i < rows * width; i++) {
    float sum = 0;
    for (int k = 0; k < width; k++) sum += x[i / width * width + k] * ((k + 2 * (i % width)) % 5 - 2);
    CHECK(((float *)output.buffer.data)[i] == (sum > 0 ? sum : 0));
  }
  free(x), free(output.buffer.data), free(workspace.data);
}
