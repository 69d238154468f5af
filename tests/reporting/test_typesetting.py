import dataclasses
from xml.etree import ElementTree

import numpy as np
import pytest

from smgjax import Kind, Operator
from smgjax.metrics.language import WIDE
from smgjax.metrics.printing import to_text
from smgjax.metrics.sampling import random_tree_of_any_size
from smgjax.runs.tables import shown_tree, typeset

VECTOR, SCALAR = Kind.VECTOR, Kind.SCALAR
OWN = [
    Operator("soft_max", (VECTOR,), SCALAR, max, constant=True),
    Operator("gate", (SCALAR, VECTOR), VECTOR, max),
    Operator("script", (VECTOR,), VECTOR, max),
    Operator("clip", (SCALAR,), SCALAR, max),
]


def test_any_formula_is_typeset_without_the_users_operators():
    rng, language = np.random.default_rng(0), WIDE.extended(OWN)
    for _ in range(200):
        text = to_text(random_tree_of_any_size(rng, language))
        assert to_text(shown_tree(text)) == text
        shown = "".join(ElementTree.fromstring(typeset(text)).itertext())
        assert {"𝐮", "𝐯"} <= set(shown)
        assert not {"\\", "&", "{", "}"} & set(shown)
        assert all((each.name in shown) == (each.name in text) for each in OWN)


@pytest.mark.parametrize(
    "latex",
    [r"\text{{<script>1</script>}} {}", r"\href{{page.html}}{{{}}}", r"\style{{top: 0}}{{{}}}"],
)
def test_a_users_latex_writes_only_mathematics(latex):
    shown = typeset("clip(dot(u, v))", [dataclasses.replace(OWN[-1], latex=latex)])
    for element in ElementTree.fromstring(shown).iter():
        assert element.tag.startswith("m")
        assert not {"href", "style"} & set(element.keys())


def test_what_cannot_be_typeset_is_text():
    assert typeset("ease") == "ease"
    assert typeset("<b>") == "&lt;b&gt;"
    unclosed = dataclasses.replace(OWN[-1], latex=r"\left( {}")
    assert typeset("clip(dot(u, v))", [unclosed]) == "clip(dot(u, v))"
