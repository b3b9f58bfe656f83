/* Gives a model whose sizes come from data its memory through the context's callback. */
#include "sieve.h"
#include "support.h"

enum { COUNT = 3000, MAX_BLOCKS = 64, FENCE = 0x5a };

typedef struct {
  olc_buffer blocks[MAX_BLOCKS];
  int count, extras;
  int allowed; /* how many requests are met */
} Supplier;

/* Each block is just large enough, full of NaN, fenced at its end and aligned no more than it must be. */
static void supply(void *closure, int64_t which, olc_buffer *buffer) {
  Supplier *supplier = closure;
  size_t bytes = buffer->needed;
  CHECK(which >= OLC_SUPPLY_EXTRA && which < SIEVE_OUTPUTS && bytes > buffer->capacity);
  if (supplier->count == supplier->allowed) return;
  unsigned char *block = malloc(4 + bytes + 1);
  memset(block, 0xff, 4 + bytes);
  block[4 + bytes] = FENCE;
  supplier->extras += which == OLC_SUPPLY_EXTRA;
  supplier->blocks[supplier->count++] = *buffer = (olc_buffer){block + 4, bytes, 0};
}

static void release(Supplier *supplier) {
  for (int i = 0; i < supplier->count; i++) {
    unsigned char *data = supplier->blocks[i].data;
    CHECK(data[supplier->blocks[i].capacity] == FENCE);
    free(data - 4);
  }
}

static float x[COUNT];
static const olc_tensor input = {{x, sizeof x, 0}, FLOAT32, 1, {COUNT}};

/* Two thirds of the input are positive, and each of three stages triples those. */
static void check_output(const olc_tensor *output) {
  int64_t count = COUNT / 3 * 2 * 27;
  CHECK(output->rank == 1 && output->shape[0] == count && output->buffer.needed == count * sizeof(float));
  for (int i = 0; i < count; i++) CHECK(((float *)output->buffer.data)[i] == 1 + i % 2);
}

/* Returns how many requests that took. */
static int one_call_is_enough(void) {
  Supplier supplier = {.allowed = MAX_BLOCKS};
  olc_context context = {.size = sizeof context, .supply = supply, .supply_closure = &supplier};
  olc_tensor output = {0};
  olc_buffer workspace = {0};
  CHECK(sieve_run(&input, &output, &workspace, &context) == OLC_OK);
  check_output(&output);
  CHECK(supplier.extras > 1 && workspace.needed > workspace.capacity);

  /* The size that it reports spares the next call from asking. */
  olc_buffer whole = {malloc(workspace.needed), workspace.needed, 0};
  CHECK(sieve_run(&input, &output, &whole, NULL) == OLC_OK && whole.needed == whole.capacity);
  check_output(&output);
  free(whole.data);
  release(&supplier);
  return supplier.count;
}

static void a_refusal_is_a_request_to_grow(int allowed) {
  Supplier supplier = {.allowed = allowed};
  olc_context context = {.size = sizeof context, .supply = supply, .supply_closure = &supplier};
  olc_tensor output = {0};
  olc_buffer workspace = {0};
  CHECK(sieve_run(&input, &output, &workspace, &context) == OLC_GROW);
  CHECK(workspace.needed > workspace.capacity || output.buffer.needed > output.buffer.capacity);
  release(&supplier);
}

static void an_older_context_has_no_callback(void) {
  Supplier supplier = {.allowed = MAX_BLOCKS};
  olc_context context = {.size = offsetof(olc_context, supply), .supply = supply, .supply_closure = &supplier};
  olc_tensor output = {0};
  olc_buffer workspace = {0};
  CHECK(run_growing(sieve_run, &input, &output, 1, &workspace, &context) == OLC_OK && supplier.count == 0);
  check_output(&output);
  free(output.buffer.data), free(workspace.data);
}

int main(void) {
  for (int i = 0; i < COUNT; i++) x[i] = i % 3;
  for (int requests = one_call_is_enough(); requests--;) a_refusal_is_a_request_to_grow(requests);
  an_older_context_has_no_callback();
  return 0;
}
