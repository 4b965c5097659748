import os
import subprocess
import sys

# In a process of its own, since the count and its owner outlast a test.
PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from findling.runtime.parallel.blas import one_blas_thread

def count():
    return threadpool_info()[0]["num_threads"]

own, other = count(), ThreadPoolExecutor(1)
other.submit(one_blas_thread.__enter__).result()
with one_blas_thread:
    other.submit(one_blas_thread.__exit__).result()
    print(count())
print(count() == own)
with threadpool_limits(1):
    print(count())
"""


def test_the_program_has_its_count_and_its_say_again_when_the_last_caller_leaves():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert output.split() == ["1", "True", "1"]
