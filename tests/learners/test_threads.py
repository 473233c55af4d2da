import os
import subprocess
import sys

LATE_IMPORT = """
import numpy
from threadpoolctl import threadpool_info
from reticent.user_code import one_thread

def openmp_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "openmp"}

with one_thread():
    print(openmp_threads())
import sklearn
with one_thread():
    print(openmp_threads())
print(openmp_threads())
"""


def test_a_library_that_is_imported_later_is_limited_too_and_then_set_back():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", LATE_IMPORT], env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["set()", "{1}", "{2}"], done.stderr
