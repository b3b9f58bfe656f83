/* Uses the pool through each of its C entry points, then prints the sizes of the interface's types. */
#include <assert.h>
#include <stdio.h>
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "olc_abi.h"

enum { TASKS = 100, CALLS = 50 };

static void count(void *closure, size_t index, size_t worker) {
  (void)worker;
  ((int *)closure)[index]++;
}

static void use_and_destroy(olc_executor *pool, size_t workers) {
  int runs[TASKS] = {0};
  assert(pool && pool->workers > 0 && (workers == 0 || pool->workers == workers));
  for (int call = 0; call < CALLS; call++) pool->run(pool, TASKS, count, runs);
  for (int index = 0; index < TASKS; index++) assert(runs[index] == CALLS);
  olc_pool_destroy(pool);
}

int main(void) {
  olc_pool_options options = {sizeof options, 3, -1, 1};
  use_and_destroy(olc_pool_create(0), 0);
  use_and_destroy(olc_pool_create_with(NULL), 0);
  use_and_destroy(olc_pool_create_with(&options), 3);
  options.size = offsetof(olc_pool_options, spin_microseconds);
  use_and_destroy(olc_pool_create_with(&options), 3);
  olc_pool_destroy(NULL);

#ifndef _WIN32
  /* A forked child has none of the threads, and does all the work itself. */
  olc_executor *pool = olc_pool_create(4);
  pid_t child = fork();
  use_and_destroy(pool, 4);
  if (child == 0) return 0;
  int status;
  assert(waitpid(child, &status, 0) == child && status == 0);
#endif

  printf("[%zu, %zu, %zu, %zu, %zu]\n", sizeof(olc_buffer), sizeof(olc_tensor), sizeof(olc_executor),
         sizeof(olc_context), sizeof(olc_pool_options));
  return 0;
}
