import pytest

from experiments.core import script


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    """The folder of all smoke runs."""
    return tmp_path_factory.mktemp("smoke")


@pytest.fixture(scope="session")
def run(smoke):
    """Runs a script's command line at the smoke budget, in this process."""

    def run(module, *flags, out=smoke, status=0):
        words = ["--budget=smoke", f"--out={out}", "--noprogress", *flags]
        assert script.main(module.EXPERIMENT, words) == status
        return out

    return run
