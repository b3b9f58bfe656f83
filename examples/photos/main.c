/* Names what photographs show, with a pipeline and a ResNet-18 that are linked into the program. */
#include <stb/stb_image.h>
#include <stdio.h>
#include <stdlib.h>

#include "resnet.h"

enum { CHANNELS = 3, CLASSES = 1000, SHOWN = 3, UINT8 = 2 /* as ONNX numbers the types */ };

static char labels[CLASSES][64];

static int read_labels(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) return 0;
  int count = 0;
  while (count < CLASSES && fscanf(file, " %63[^\n]", labels[count]) == 1) count++;
  fclose(file);
  return count == CLASSES;
}

/* Runs the pipeline, whose workspace grows with the photograph. Returns NULL, or else what went wrong. */
static const char *score(uint8_t *photo, int width, int height, float *probabilities) {
  static olc_buffer workspace;
  olc_tensor input = {{photo, (size_t)width * height * CHANNELS, 0}, UINT8, 3, {height, width, CHANNELS}};
  olc_tensor output = {.buffer = {probabilities, CLASSES * sizeof(float), 0}};
  int32_t status;
  while ((status = resnet_run(&input, &output, &workspace, NULL)) == OLC_GROW && workspace.needed > workspace.capacity) {
    free(workspace.data);
    workspace.data = malloc(workspace.needed);
    workspace.capacity = workspace.data ? workspace.needed : 0;
    if (!workspace.data) return "there is not enough memory";
  }
  return status == OLC_OK ? NULL : resnet_message(status);
}

/* Prints the likeliest classes, and returns NULL, or else what went wrong. */
static const char *classify(const char *path) {
  int width, height;
  uint8_t *photo = stbi_load(path, &width, &height, NULL, CHANNELS);
  if (!photo) return stbi_failure_reason();
  float probabilities[CLASSES];
  const char *problem = score(photo, width, height, probabilities);
  stbi_image_free(photo);
  if (problem) return problem;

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
