/* What the pool takes for granted of macOS in runtime-support/src/pool/os, against the system's headers. */
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

_Static_assert(sizeof(pthread_mutex_t) == 8 + 56 && _PTHREAD_MUTEX_SIG_init == 0x32aaaba7, "Mutex");
_Static_assert(sizeof(pthread_cond_t) == 8 + 40 && _PTHREAD_COND_SIG_init == 0x3cb0b1bb, "Condition");
_Static_assert(sizeof(pthread_t) == sizeof(size_t), "Thread");
_Static_assert(CLOCK_UPTIME_RAW == 8 && sizeof(struct timespec) == 2 * sizeof(long), "now");
_Static_assert(_SC_NPROCESSORS_ONLN == 58, "CpuSet");
_Static_assert(SIG_SETMASK == 3 && SIGBUS == 10 && SIGSYS == 12, "signals");
