/* Runs a model from x[rows, columns] to y at every size in range, in static buffers of the header's sizes.
 * It prints the most bytes that y had, and the header's figure for that. */
#include "m.h"
#include "support.h"

enum { WORKERS = 3, FENCE = 64, PATTERNS = 4 };

static float x[M_X_MAX_COUNT];
static int64_t y[(M_Y_MAX_BYTES + FENCE) / sizeof(int64_t) + 1];
static char scratch[1 + M_WORKSPACE_BYTES(WORKERS) + FENCE];

static void run_in_turn(const olc_executor *self, size_t tasks, void (*task)(void *, size_t, size_t), void *closure) {
  for (size_t index = 0; index < tasks; index++) task(closure, index, index % self->workers);
}

/* Random elements, some that are all distinct and positive, zeros, and sparse ones. */
static void fill(int count, int pattern) {
  static uint32_t state = 1;
  for (int i = 0; i < count; i++) {
    state = state * 1664525u + 1013904223u;
    float random = (float)(state >> 24) / 16 - 8;
    x[i] = pattern == 0 ? random : pattern == 1 ? (float)i + 1 : pattern == 2 || random < 5 ? 0 : random;
  }
}

static int is_untouched(const void *start, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    if (((const unsigned char *)start)[i] != 0xff) return 0;
  return 1;
}

/* Returns the bytes of y. The run must end as one does that is given whatever it asks for. */
static size_t check_run(int rows, int columns, size_t workers) {
  olc_executor executor = {workers, run_in_turn};
  olc_context context = {.size = sizeof context, .executor = &executor};
  olc_tensor input = {{x, sizeof x, 0}, FLOAT32, 2, {rows, columns}};
  olc_tensor output = {{y, M_Y_MAX_BYTES, 0}, 0, 0, {0}};
  olc_buffer workspace = {scratch + 1, M_WORKSPACE_BYTES(workers), 0};
  memset(y, 0xff, sizeof y);
  memset(scratch, 0xff, sizeof scratch);
  int32_t status = m_run(&input, &output, &workspace, &context);
  CHECK(status != OLC_GROW);
  CHECK(is_untouched((char *)y + M_Y_MAX_BYTES, FENCE) && is_untouched(scratch + 1 + workspace.capacity, FENCE));

  olc_tensor expected = {0};
  olc_buffer grown = {0};
  CHECK(run_growing(m_run, &input, &expected, 1, &grown, NULL) == status);
  size_t bytes = status == OLC_OK ? output.buffer.needed : 0;
  CHECK(status != OLC_OK || (bytes == expected.buffer.needed && workspace.needed <= workspace.capacity));
  CHECK(bytes == 0 || memcmp(y, expected.buffer.data, bytes) == 0);
  free(expected.buffer.data);
  free(grown.data);
  return bytes;
}

static void check_refusal(int64_t rows, int64_t columns, const char *dimension) {
  olc_tensor input = {{x, sizeof x, 0}, FLOAT32, 2, {rows, columns}};
  olc_tensor output = {{y, M_Y_MAX_BYTES, 7}, 0, 0, {0}};
  olc_buffer workspace = {scratch, sizeof scratch, 7};
  memset(y, 0xff, sizeof y);
  memset(scratch, 0xff, sizeof scratch);
  const char *message = m_message(m_run(&input, &output, &workspace, NULL));
  CHECK(strstr(message, "out of range") && strstr(message, dimension));
  CHECK(is_untouched(y, sizeof y) && is_untouched(scratch, sizeof scratch));
  CHECK(output.buffer.needed == 7 && output.rank == 0 && workspace.needed == 7);
}

int main(void) {
  size_t most = 0;
  for (int rows = ROWS_MIN; rows <= ROWS_MAX; rows++)
    for (int columns = COLUMNS_MIN; columns <= COLUMNS_MAX; columns++)
      for (int pattern = 0; pattern < PATTERNS; pattern++) {
        fill(rows * columns, pattern);
        size_t bytes = check_run(rows, columns, (rows + pattern) % 2 ? WORKERS : 1);
        if (bytes > most) most = bytes;
      }
  check_refusal(ROWS_MAX + 1, COLUMNS_MAX, "axis 0");
  check_refusal(INT64_MAX, COLUMNS_MAX, "axis 0");
  check_refusal(ROWS_MAX, COLUMNS_MAX + 1, "axis 1");
  if (ROWS_MIN > 0) check_refusal(ROWS_MIN - 1, COLUMNS_MAX, "axis 0");
  printf("%d %d", (int)most, (int)M_Y_MAX_BYTES);
  return 0;
}
