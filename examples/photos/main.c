/* Names what photographs show, with a ResNet-18 that is linked into the program. */
#include <stb/stb_image.h>
#include <stdio.h>

#include "resnet.h"

enum { SIDE = 224, CLASSES = RESNET_PROBABILITIES_COUNT, SHOWN = 3 };

static char labels[CLASSES][64];

static int read_labels(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) return 0;
  int count = 0;
  while (count < CLASSES && fscanf(file, " %63[^\n]", labels[count]) == 1) count++;
  fclose(file);
  return count == CLASSES;
}

/* Scales the square in the middle of an RGB photograph, by averaging what each new pixel covers. */
static void crop(const uint8_t *photo, long width, long height, uint8_t *pixels) {
  long side = width < height ? width : height, left = (width - side) / 2, top = (height - side) / 2;
  for (int i = 0; i < RESNET_PIXELS_COUNT; i++) {
    long row = i / 3 / SIDE, column = i / 3 % SIDE, sum = 0, count = 0;
    for (long y = row * side / SIDE; y * SIDE < (row + 1) * side; y++) {
      for (long x = column * side / SIDE; x * SIDE < (column + 1) * side; x++, count++) {
        sum += photo[((top + y) * width + left + x) * 3 + i % 3];
      }
    }
    pixels[i] = (uint8_t)((sum + count / 2) / count);
  }
}

/* Prints the likeliest classes, and returns NULL, or else what went wrong. */
static const char *classify(const char *path) {
  int width, height;
  uint8_t *photo = stbi_load(path, &width, &height, NULL, 3);
  if (!photo) return stbi_failure_reason();
  static uint8_t pixels[RESNET_PIXELS_COUNT];
  crop(photo, width, height, pixels);
  stbi_image_free(photo);

  static char scratch[RESNET_WORKSPACE_BYTES(1)];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  float probabilities[CLASSES];
  int32_t status = resnet_infer(pixels, probabilities, &workspace, NULL);
  if (status != OLC_OK) return resnet_message(status);

  printf("%s:", path);
  for (int rank = 0; rank < SHOWN; rank++) {
    int best = 0;
    for (int i = 1; i < CLASSES; i++) {
      if (probabilities[i] > probabilities[best]) best = i;
    }
    printf(" %s %.1f%%%s", labels[best], 100 * probabilities[best], rank + 1 < SHOWN ? "," : "\n");
    probabilities[best] = -1;
  }
  return NULL;
}

int main(int argc, char **argv) {
  if (argc < 3 || !read_labels(argv[1])) {
    fprintf(stderr, "usage: classify LABELS PHOTOGRAPH..., where LABELS has %d lines\n", CLASSES);
    return 2;
  }
  int failed = 0;
  for (int i = 2; i < argc; i++) {
    const char *problem = classify(argv[i]);
    if (problem) fprintf(stderr, "%s: %s\n", argv[i], problem);
    failed |= problem != NULL;
  }
  return failed;
}
