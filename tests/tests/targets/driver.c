/* Runs the model named "model": driver INPUTS OUTPUTS [WEIGHTS [SHIFT]]
 *
 * A file of tensors holds, for each, an olc_tensor and then `needed` bytes, in which strings end with
 * NUL. The weights are read to an address that is SHIFT bytes past a multiple of 64. An error status
 * prints its message, and exits with 1. CPU_FEATURES and CONTEXT_BYTES, in the environment, set the
 * context's `cpu_features` and `size`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { STRING = 8 };

static char *read_file(const char *path, size_t shift, size_t *size) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END)) perror(path), exit(2);
  char *bytes = malloc((*size = ftell(file)) + 128);
  bytes += 64 - (uintptr_t)bytes % 64 + shift;
  rewind(file);
  if (fread(bytes, 1, *size, file) != *size) perror(path), exit(2);
  fclose(file);
  return bytes;
}

static size_t elements(const olc_tensor *tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  return count;
}

static const char *read_tensor(const char *from, olc_tensor *tensor) {
  memcpy(tensor, from, sizeof *tensor);
  size_t bytes = tensor->buffer.capacity = tensor->buffer.needed;
  char *data = tensor->buffer.data = memcpy(malloc(bytes + 1), from + sizeof *tensor, bytes);
  if (tensor->dtype == STRING) {
    tensor->buffer.capacity = elements(tensor) * sizeof data;
    char **strings = tensor->buffer.data = malloc(tensor->buffer.capacity + 1);
    for (size_t i = 0; i < elements(tensor); i++, data += strlen(data) + 1) strings[i] = data;
  }
  return from + sizeof *tensor + bytes;
}

static void write_tensor(FILE *file, olc_tensor tensor) {
  char **strings = tensor.buffer.data;
  size_t count = tensor.dtype == STRING ? elements(&tensor) : 0;
  if (count) tensor.buffer.needed = 0;
  for (size_t i = 0; i < count; i++) tensor.buffer.needed += strlen(strings[i]) + 1;
  fwrite(&tensor, sizeof tensor, 1, file);
  for (size_t i = 0; i < count; i++) fwrite(strings[i], strlen(strings[i]) + 1, 1, file);
  if (!count) fwrite(tensor.buffer.data, tensor.buffer.needed, 1, file);
}

/* Takes the tasks backwards, as each of its workers in turn. */
static void run_tasks(const olc_executor *self, size_t tasks, void (*task)(void *, size_t, size_t),
                      void *closure) {
  while (tasks--) task(closure, tasks, tasks % self->workers);
}

static void grow(olc_buffer *buffer) {
  if (buffer->needed <= buffer->capacity) return;
  free(buffer->data);
  buffer->capacity = buffer->needed;
  buffer->data = memset(malloc(buffer->capacity), 0xff, buffer->capacity);
}

int main(int argc, char **argv) {
  olc_tensor inputs[MODEL_INPUTS + 1], outputs[MODEL_OUTPUTS] = {0};
  size_t size;
  const char *from = read_file(argv[1], 0, &size);
  for (int i = 0; i < MODEL_INPUTS; i++) from = read_tensor(from, &inputs[i]);

  olc_executor executor = {3, run_tasks};
  olc_context context = {sizeof context, &executor};
  if (getenv("CPU_FEATURES")) context.cpu_features = strtoull(getenv("CPU_FEATURES"), NULL, 10);
  if (getenv("CONTEXT_BYTES")) context.size = atoi(getenv("CONTEXT_BYTES"));
  if (argc > 3) context.weights = read_file(argv[3], argc > 4 ? atoi(argv[4]) : 0, &context.weights_size);
  olc_buffer workspace = {0};
  int32_t status;
  while ((status = model_run(inputs, outputs, &workspace, &context)) == OLC_GROW) {
    grow(&workspace);
    for (int i = 0; i < MODEL_OUTPUTS; i++) grow(&outputs[i].buffer);
  }
  if (status != OLC_OK) return puts(model_message(status)), 1;
#ifdef MODEL_WORKSPACE_BYTES
  if (workspace.needed > MODEL_WORKSPACE_BYTES(executor.workers)) return puts("the header's workspace is short"), 2;
#endif

  FILE *file = fopen(argv[2], "wb");
  for (int i = 0; i < MODEL_OUTPUTS; i++) write_tensor(file, outputs[i]);
  return fclose(file);
}
