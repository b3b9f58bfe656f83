"""A script that runs a command, and prints its seconds, processor seconds and peak bytes as JSON.

Linux counts a parent's memory in its child's peak, so the parent must be as small as this one.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    cost = {
        "seconds": time.perf_counter() - start,
        "processor_seconds": usage.ru_utime + usage.ru_stime,
        "peak_bytes": usage.ru_maxrss * 1024,
    }
    print(json.dumps(cost))
    sys.exit(1 if status else 0)
