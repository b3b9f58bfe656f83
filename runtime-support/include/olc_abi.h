/* The C interface of every compiled model, version 1. NAME is the model's --name.
 * Generated headers declare these types once (guarded), and add typed helpers of their own. */
#ifndef OLC_ABI_1
#define OLC_ABI_1

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OLC_MAX_RANK 8 /* of inputs and outputs; a model beyond it is refused when compiled */

enum {
  OLC_OK = 0,
  OLC_GROW = 1 /* A buffer is too small: enlarge each to its `needed`, then call again. */
  /* Any other status is an error that NAME_message explains. */
};

/* Memory that the caller owns. Element alignment is enough; a workspace needs none. */
typedef struct {
  void *data;
  size_t capacity; /* bytes at `data` */
  size_t needed;   /* written for outputs and the workspace; on OLC_OK, an output's exact size */
} olc_buffer;

/* Dense and row-major. Types under 8 bits are packed as in ONNX's raw_data.
 * A string element is a `const char *` to NUL-terminated UTF-8. An output's strings point into the
 * model, the inputs' strings or the workspace, and last until those are freed or used again.
 * Where pointers have 32 bits, each element is a uint64_t that holds one. */
typedef struct {
  olc_buffer buffer;
  int32_t dtype; /* ONNX's TensorProto.DataType */
  int32_t rank;
  int64_t shape[OLC_MAX_RANK];
} olc_tensor;

/* Runs task(closure, index, worker) for each index below `tasks`, and returns when all are done.
 * `worker` is below `workers`, and no two tasks with the same `worker` overlap in time.
 * Tasks never wait for each other, so running them one after another is valid.
 * Results do not depend on the threads if each task runs in the caller's floating-point mode.
 * Code for SVE needs each task's thread to have the caller's vector length, as new threads do. */
typedef struct olc_executor {
  size_t workers;
  void (*run)(const struct olc_executor *self, size_t tasks,
              void (*task)(void *closure, size_t index, size_t worker), void *closure);
} olc_executor;

/* What `supply` is asked for, if it is not the output at a position from 0 up. */
enum {
  OLC_SUPPLY_WORKSPACE = -1, /* the call's own workspace, before anything is in it */
  OLC_SUPPLY_EXTRA = -2      /* one more block, which must last as long as the workspace's contents */
};

/* What an AArch64 processor has, for the context's `cpu_features`. */
enum {
  OLC_ARM_NEON = 1,     /* true of all: alone, it states that there is nothing more */
  OLC_ARM_DOTPROD = 2,  /* FEAT_DotProd */
  OLC_ARM_I8MM = 4,     /* FEAT_I8MM */
  OLC_ARM_BF16 = 8,     /* FEAT_BF16 */
  OLC_ARM_SVE = 16,     /* FEAT_SVE, enabled; the model reads the length of the vectors itself */
  OLC_ARM_SVE_I8MM = 32,
  OLC_ARM_SVE_BF16 = 64
};

/* How to run. NULL, or zero in a field, means the default. Later versions add fields at the end. */
typedef struct {
  size_t size;                  /* sizeof(olc_context) as the caller knows it */
  const olc_executor *executor; /* default: the calling thread */
  const void *weights;          /* the mapped file, for a model compiled with --weights */
  size_t weights_size;
  uint64_t seed; /* random operators are a pure function of seed, node, iteration and index */
  /* Called on the calling thread for a buffer that is too small, in place of returning OLC_GROW.
   * It sets `data` and `capacity` to `needed` bytes or more, with any contents. If it does not, the call
   * returns OLC_GROW. It may free a buffer's old data, unless that is also an input's.
   * After extra blocks, OLC_OK leaves in the workspace's `needed` a size that would have held them too. */
  void (*supply)(void *closure, int64_t which, olc_buffer *buffer);
  void *supply_closure;
  /* All the OLC_ARM_* features that the model may use, in place of asking the system. It is trusted: a feature
   * that the processor lacks is an illegal instruction. Code for other architectures ignores it. */
  uint64_t cpu_features;
} olc_context;

/* From the runtime library, and exported by every shared library that olc writes.
 * `workers` counts the calling thread; 0 means the CPUs that the process may use. */
olc_executor *olc_pool_create(size_t workers);
void olc_pool_destroy(olc_executor *pool);

/* Zero in a field means the default. Later versions add fields at the end. */
typedef struct {
  size_t size;               /* sizeof(olc_pool_options) as the caller knows it */
  size_t workers;            /* as for olc_pool_create */
  int32_t spin_microseconds; /* how long an idle thread polls before it sleeps; negative: not at all */
  int32_t pin;               /* nonzero binds each thread that the pool starts to a CPU of its own */
} olc_pool_options;

/* NULL options mean the defaults. A pool has fewer workers than were asked for if the system refuses
 * threads, and is NULL only if memory runs out. Threads may share a pool: a call that finds it busy
 * runs its tasks itself. Tasks run in the caller's floating-point mode (MXCSR or FPCR), and the pool's
 * threads block every signal but those of faults. */
olc_executor *olc_pool_create_with(const olc_pool_options *options);

#ifdef __cplusplus
}
#endif

#endif
