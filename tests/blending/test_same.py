import pytest

from smgjax import SmgjaxError
from smgjax.metrics.parsing import parse

WALS = "alpha=5, l2=7"


@pytest.mark.parametrize(
    ("whole", "short"),
    [
        (
            f"z(wals({WALS})) - z(graph) * z(wals(cos(u, v), {WALS})) + z(wals({WALS}))",
            f"z(wals({WALS})) - z(graph) * z(wals(cos(u, v), same)) + z(wals(same))",
        ),
        (f"wals(cos(u, v), {WALS}) + wals({WALS})", f"wals(cos(u, v), {WALS}) + wals(same)"),
        (f"wals({WALS}) + wals + wals({WALS})",) * 2,
        ("wals(l2=7) + wals(l2=7)",) * 2,
        ("near(a=1, c=0) + follows(a=1, c=0)",) * 2,
    ],
)
def test_repeated_settings_are_printed_once_and_read_back(whole, short):
    assert str(parse(whole)) == short
    assert parse(short) == parse(whole)


@pytest.mark.parametrize(
    "text",
    ["wals(same)", f"wals({WALS}) + wals + wals(same)", f"wals({WALS}) + wals(same, l2=1)"],
)
def test_same_needs_earlier_settings_and_takes_no_others(text):
    with pytest.raises(SmgjaxError, match="all the settings of an earlier wals"):
        parse(text)
