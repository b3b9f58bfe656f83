/* Runs a model once for each argument, with SVE vectors of so many bytes, and prints each message. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "model.h"

int main(int argc, char **argv) {
  static uint8_t x[MODEL_X_COUNT];
  static float y[MODEL_Y_COUNT];
  static char scratch[MODEL_WORKSPACE_BYTES(1)];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  for (int i = 1; i < argc; i++) {
    if (prctl(PR_SVE_SET_VL, atol(argv[i])) != atol(argv[i])) return perror("prctl"), 2;
    puts(model_message(model_infer(x, y, &workspace, NULL)));
  }
  return 0;
}
