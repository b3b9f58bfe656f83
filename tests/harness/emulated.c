/* Runs a model's shared library once: emulated LIBRARY WORKERS
 *
 * It reads each input as an olc_tensor and then `needed` bytes, in which strings end with NUL. It writes the address
 * of the model's entry point, and then each output in that form. Inputs are read-only, every buffer ends at an
 * unreadable page, and the others start as NaN. Several workers take their tasks backwards. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "olc_abi.h"

enum { STRING = 8, NAN_BYTE = 0xff };

typedef int32_t run_function(const olc_tensor *, olc_tensor *, olc_buffer *, const olc_context *);
typedef const char *message_function(int32_t);

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void take(void *into, size_t bytes) {
  if (fread(into, 1, bytes, stdin) != bytes) fail("the inputs end early");
}

static char *guarded(size_t bytes) {
  size_t page = getpagesize();
  size_t usable = (bytes + page - 1) / page * page;
  char *start = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start + usable, page, PROT_NONE)) fail("there is no memory");
  memset(start, NAN_BYTE, usable);
  return start + usable - bytes;
}

static size_t strings_in(const olc_tensor *tensor) {
  size_t count = tensor->dtype == STRING;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  return count;
}

static void read_tensor(olc_tensor *tensor) {
  take(tensor, sizeof *tensor);
  size_t bytes = tensor->buffer.needed;
  char *data = guarded(bytes);
  take(data, bytes);
  size_t before = (uintptr_t)data % getpagesize();
  if (bytes && mprotect(data - before, before + bytes, PROT_READ)) fail("an input stays writable");
  tensor->buffer = (olc_buffer){data, bytes, 0};
  if (tensor->dtype != STRING) return;
  bytes = strings_in(tensor) * sizeof data;
  char **strings = (char **)guarded(bytes);
  for (size_t i = 0; i < strings_in(tensor); i++, data += strlen(data) + 1) strings[i] = data;
  tensor->buffer = (olc_buffer){strings, bytes, 0};
}

static void write_tensor(olc_tensor tensor) {
  char **strings = tensor.buffer.data;
  size_t count = strings_in(&tensor);
  if (count) tensor.buffer.needed = 0;
  for (size_t i = 0; i < count; i++) tensor.buffer.needed += strlen(strings[i]) + 1;
  fwrite(&tensor, sizeof tensor, 1, stdout);
  for (size_t i = 0; i < count; i++) fwrite(strings[i], strlen(strings[i]) + 1, 1, stdout);
  if (!count) fwrite(tensor.buffer.data, tensor.buffer.needed, 1, stdout);
}

static void run_tasks(const olc_executor *self, size_t tasks, void (*task)(void *, size_t, size_t), void *closure) {
  while (tasks--) task(closure, tasks, tasks % self->workers);
}

static void supply(void *closure, int64_t which, olc_buffer *buffer) {
  (void)closure, (void)which;
  buffer->data = guarded(buffer->capacity = buffer->needed);
}

int main(int argc, char **argv) {
  void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) fail(argc == 3 ? dlerror() : "give a library and a number of workers");
  run_function *run = (run_function *)dlsym(library, "m_run");
  message_function *message = (message_function *)dlsym(library, "m_message");

  uint64_t input_count, output_count;
  take(&input_count, sizeof input_count);
  take(&output_count, sizeof output_count);
  olc_tensor *inputs = calloc(input_count + 1, sizeof *inputs);
  olc_tensor *outputs = calloc(output_count + 1, sizeof *outputs);
  for (size_t i = 0; i < input_count; i++) read_tensor(&inputs[i]);

  olc_executor executor = {atoi(argv[2]), run_tasks};
  olc_context context = {.size = sizeof context, .executor = executor.workers > 1 ? &executor : NULL, .supply = supply};
  olc_buffer workspace = {0};
  int32_t status = run(inputs, outputs, &workspace, &context);
  if (status != OLC_OK) fail(message(status));

  fwrite(&run, sizeof run, 1, stdout);
  for (size_t i = 0; i < output_count; i++) write_tensor(outputs[i]);
  return fclose(stdout);
}
