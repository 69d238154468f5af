import os
import subprocess
import sys

PROGRAM = """
import os, warnings
import jax, numpy as np
from smgjax.cache import cache_folder
from smgjax.training.compilation_cache import keep_compiled_programs

keep_compiled_programs()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))

def is_cached(size):
    jax.clear_caches()
    events.clear()
    assert float(jax.jit(lambda x: x @ x)(np.ones(size))) == size
    return "/jax/compilation_cache/cache_hits" in events

assert [is_cached(3), is_cached(3)] == [False, True]
for kept in (100, 0):
    (entry,) = cache_folder("compiled").glob("*-cache")
    os.truncate(entry, kept)
    assert [is_cached(3), is_cached(3)] == [False, True]

# A kill between JAX's two writes leaves an entry with no time, and then nothing can be added.
(time,) = cache_folder("compiled").glob("*-atime")
time.unlink()
assert [is_cached(4), is_cached(4), is_cached(4)] == [False, False, True]
warnings.warn("Another warning")
"""


def test_a_damaged_entry_is_compiled_again_once_and_in_silence(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "JAX_" not in name}
    environment |= {"SMGJAX_CACHE": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Another warning" in done.stderr and "compilation cache" not in done.stderr
