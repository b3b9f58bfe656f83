/* Checks the promises in olc_abi.h: size queries, input checks, growth and foreign executors. */
#include "add.h"
#include "dense.h"
#include "lookup.h"
#include "support.h"

static void sizes_can_be_asked_for_without_data(void) {
  olc_tensor input = {{NULL, 0, 0}, FLOAT32, 2, {3, 160}}, output = {0};
  olc_buffer workspace = {NULL, 0, 12345};
  CHECK(dense_run(&input, &output, &workspace, NULL) == OLC_GROW);
  CHECK(output.buffer.needed == 3 * 160 * sizeof(float) && workspace.needed != 12345);
}

static void bad_inputs_are_named(void) {
  float left[] = {1, 2, 3, 4}, right[] = {10, 20, 30, 40};
  const olc_tensor bad[] = {
      {{right, 16, 0}, INT32, 2, {2, 2}},      {{right, 16, 0}, FLOAT32, 3, {2, 2, 1}},
      {{right, 16, 0}, FLOAT32, 2, {2, 1}},    {{right, 16, 0}, FLOAT32, 2, {0, 2}},
      {{right, 16, 0}, FLOAT32, 2, {-2, 2}},   {{right, 15, 0}, FLOAT32, 2, {2, 2}},
  };
  const olc_tensor good = {{right, 16, 0}, FLOAT32, 2, {2, 2}};
  olc_tensor inputs[2] = {{{left, 16, 0}, FLOAT32, 2, {2, 2}}}, output = {0};
  olc_buffer workspace = {0};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    inputs[1] = good;
    CHECK(run_growing(add_run, inputs, &output, 1, &workspace, NULL) == OLC_OK);
    CHECK(((float *)output.buffer.data)[3] == 44);
    inputs[1] = bad[i];
    int32_t status = add_run(inputs, &output, &workspace, NULL);
    CHECK(status != OLC_OK && status != OLC_GROW && strstr(add_message(status), "right"));
  }

  /* The size in bytes wraps around to that of the buffers. */
  inputs[1] = good;
  inputs[0].shape[0] = inputs[1].shape[0] = (INT64_C(1) << 61) + 2;
  int32_t status = add_run(inputs, &output, &workspace, NULL);
  CHECK(status != OLC_OK && status != OLC_GROW);
  CHECK(*add_message(OLC_OK) && *add_message(OLC_GROW) && *add_message(-1) && *add_message(INT32_MAX));
}

static void sizes_may_depend_on_data(void) {
  int32_t table[] = {0, 11, 0, 33, 44};
  int64_t places[] = {-1, 0, 3, 2};
  olc_tensor inputs[] = {{{table, sizeof table, 0}, INT32, 1, {5}}, {{places, sizeof places, 0}, INT64, 1, {4}}};
  olc_tensor outputs[2] = {0};
  olc_buffer workspace = {0};
  CHECK(run_growing(lookup_run, inputs, outputs, 2, &workspace, NULL) == OLC_OK);
  CHECK(!memcmp(outputs[0].buffer.data, (int32_t[]){44, 0, 33, 0}, 16));
  CHECK(outputs[1].shape[0] == 1 && outputs[1].shape[1] == 2 && outputs[1].buffer.needed == 16);
  CHECK(!memcmp(outputs[1].buffer.data, (int64_t[]){0, 2}, 16));

  places[1] = 5;
  int32_t status = run_growing(lookup_run, inputs, outputs, 2, &workspace, NULL);
  CHECK(status != OLC_OK && status != OLC_GROW && strstr(lookup_message(status), "picked"));
}

static int parallel_calls;

static void run_backwards(const olc_executor *self, size_t tasks, void (*task)(void *, size_t, size_t),
                          void *closure) {
  parallel_calls += tasks > 1;
  while (tasks--) task(closure, tasks, tasks % self->workers);
}

static void any_executor_will_do(void) {
  olc_executor executor = {5, run_backwards};
  olc_context context = {.size = sizeof context, .executor = &executor};
  check_dense(dense_run, 500, 160, &context);
  CHECK(parallel_calls > 0);

  /* A field beyond the size that the caller states is not there. */
  parallel_calls = 0, context.size = sizeof context.size;
  check_dense(dense_run, 500, 160, &context);
  CHECK(parallel_calls == 0);
}

int main(void) {
  sizes_can_be_asked_for_without_data();
  bad_inputs_are_named();
  sizes_may_depend_on_data();
  any_executor_will_do();
  return 0;
}
