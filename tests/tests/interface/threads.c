/* Runs two models from several threads at once, some of which share a pool. */
#include <pthread.h>

#include "narrow.h"
#include "wide.h"
#include "support.h"

static void *work(void *pool) {
  olc_context context = {.size = sizeof context, .executor = pool};
  for (int round = 0; round < 10; round++) {
    check_dense(narrow_run, 1 + round, 7, &context);
    check_dense(wide_run, 100 + round, 160, &context);
  }
  return NULL;
}

int main(void) {
  olc_executor *pool = olc_pool_create(3);
  CHECK(pool && pool->workers == 3);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, work, i % 2 ? pool : NULL));
  for (int i = 0; i < 4; i++) CHECK(!pthread_join(threads[i], NULL));
  olc_pool_destroy(pool);
  return 0;
}
