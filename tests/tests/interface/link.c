/* Runs one model at several sizes. */
#include "dense.h"
#include "support.h"

int main(void) {
  for (int rows = 0; rows < 20; rows++) check_dense(dense_run, rows, 19, NULL);
  puts(dense_describe());
  return 0;
}
