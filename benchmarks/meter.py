"""`meter.py REPORT COMMAND…` runs a command and writes its wall time, CPU time and peak memory.

A process starts with its parent's peak memory on record, so the parent has to be this small.
"""

import os
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds = time.perf_counter() - began
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    with open(sys.argv[1], "w") as report:
        print(seconds, usage.ru_utime + usage.ru_stime, megabytes, file=report)
    sys.exit(os.waitstatus_to_exitcode(status))
