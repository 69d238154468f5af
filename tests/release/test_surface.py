import pytest

from tests.release import surface


@pytest.mark.parametrize("name", surface.promised())
def test_what_was_offered_still_is(name):
    assert surface.promised()[name] <= surface.offered()[name]


def test_nothing_becomes_public_by_accident():
    assert surface.offered() == surface.promised(), "Run python -m tests.release.surface"
