"""CI's guard against passing without its tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = {
    "test_module.py": "import pytest; pytest.importorskip('no_such_package')",
    "test_others.py": """
import pytest
def test_program(): pytest.skip("Chromium was not found")
@pytest.mark.skipif(True, reason="no time")
def test_marked(): pass
def test_data(): pytest.skip("SMGJAX_DATA is not set")
""",
}


@pytest.mark.slow
def test_only_a_skip_for_lack_of_real_data_is_excused(tmp_path):
    for name, source in SAMPLES.items():
        (tmp_path / name).write_text(source)
    words = "-p", "tests.conftest", "--forbid-skips", "--continue-on-collection-errors", "-rfEs"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *words],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    failed = re.findall(r"^(?:FAILED|ERROR) \S*?test_([a-z]+)(?:\.py)?\s", done.stdout, re.M)
    assert sorted(failed) == ["marked", "module", "program"], done.stdout
    assert re.search(r"^SKIPPED .*SMGJAX_DATA is not set", done.stdout, re.M)
