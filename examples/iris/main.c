/* Classifies three flowers with a scikit-learn forest that is linked into the program. */
#include <stdio.h>

#include "iris.h"

enum { FLOWERS = IRIS_OUTPUT_LABEL_COUNT, CLASSES = IRIS_OUTPUT_PROBABILITY_COUNT / FLOWERS };

/* The length and width of each flower's sepal and petal, in centimetres. */
static const float flowers[IRIS_X_COUNT] = {
    5.0f, 3.4f, 1.5f, 0.3f,
    6.0f, 2.8f, 4.9f, 1.6f,
    6.9f, 3.1f, 5.8f, 2.2f,
};

int main(void) {
  static const char *const classes[CLASSES] = IRIS_LABELS_1;
  static char scratch[IRIS_WORKSPACE_BYTES(1)];
  olc_buffer workspace = {scratch, sizeof scratch, 0};
  const char *labels[FLOWERS];
  float shares[FLOWERS * CLASSES];

  int32_t status = iris_infer(flowers, labels, shares, &workspace, NULL);
  if (status != OLC_OK) {
    fprintf(stderr, "%s\n", iris_message(status));
    return 1;
  }

  for (int flower = 0; flower < FLOWERS; flower++) {
    printf("%s:", labels[flower]);
    for (int i = 0; i < CLASSES; i++) printf(" %s %.3f", classes[i], shares[flower * CLASSES + i]);
    printf("\n");
  }
  return 0;
}
