/* Classifies a handwritten digit with a model that is linked into the program. */
#include <stdio.h>

#include "digits.h"

/* An image that the model was not trained on. 16 is the darkest. */
static const float pixels[DIGITS_PIXELS_COUNT] = {
    0, 0, 2,  13, 16, 9,  0, 0,
    0, 0, 12, 12, 7,  16, 3, 0,
    0, 1, 14, 3,  0,  16, 4, 0,
    0, 0, 0,  4,  10, 16, 6, 0,
    0, 0, 0,  13, 16, 16, 9, 0,
    0, 0, 0,  5,  13, 1,  0, 0,
    0, 0, 0,  11, 9,  0,  0, 0,
    0, 0, 1,  16, 4,  0,  0, 0,
};

int main(void) {
  /* The model allocates nothing: all its scratch memory is here. */
  static char scratch[DIGITS_WORKSPACE_BYTES(1)];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  float scores[DIGITS_SCORES_COUNT];

  int32_t status = digits_infer(pixels, scores, &workspace, NULL);
  if (status != OLC_OK) {
    fprintf(stderr, "%s\n", digits_message(status));
    return 1;
  }

  for (int i = 0; i < DIGITS_PIXELS_COUNT; i++) {
    char shade = " .+#@"[(int)pixels[i] / 4];
    printf("%c%c%s", shade, shade, i % 8 == 7 ? "\n" : "");
  }
  int best = 0;
  for (int digit = 1; digit < DIGITS_SCORES_COUNT; digit++) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("prediction: %d (%.1f%%)\n", best, 100 * scores[best]);
  return 0;
}
