import os
import subprocess
import sys

from smgjax.training.compilation_cache import trim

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
    (entry,) = cache_folder("xla").glob("*-cache")
    os.truncate(entry, kept)
    assert [is_cached(3), is_cached(3)] == [False, True]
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


def test_a_full_cache_keeps_what_was_used_last(tmp_path):
    for name, used in {"a": 30, "b": 10, "c": 40, "d": 20}.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (used, 0))
    for most_bytes, kept in (400, "abcd"), (299, "ac"), (99, ""):
        trim(tmp_path, most_bytes)
        assert sorted(path.name for path in tmp_path.iterdir()) == list(kept)
