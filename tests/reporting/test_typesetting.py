import dataclasses
from xml.etree import ElementTree

import numpy as np
import pytest

from smgjax import Kind, Operator
from smgjax.metrics.language import WIDE
from smgjax.metrics.printing import to_text
from smgjax.metrics.sampling import random_tree_of_any_size
from smgjax.runs.tables import copyable, shown_tree, typeset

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


@pytest.mark.parametrize(
    "text",
    [
        "mine(decay=0.5, mode=fast)",
        "z(mine) + 0.4 * asinh(z(mine(decay=2))) - 0.1 * z(ease(l2=5))",
        "z(mine(cos(u, v), rank=8)) + 2 * clip(z(yours)) * history",
        "z(wals(soft_max(gate(dot(u, v), v), 2), alpha=50))",
        "z(lightgcn(dot(u, v), loss=bpr)) - z(mine(dot(script(u), v)))",
    ],
)
def test_a_blend_is_typeset_without_the_users_signals_or_any_settings(text):
    assert to_text(shown_tree(text)) == text
    shown = "".join(ElementTree.fromstring(f"<p>{typeset(text)}</p>").itertext())
    assert not {"=", "\\", "&", "{", "}"} & set(shown)
    assert all((name in shown) == (name in text) for name in ("mine", "yours", "wals", "clip"))


def test_a_blend_breaks_between_its_terms_and_keeps_their_signs():
    terms = ["-2 * z(graph)", "+ z(wals(dot(u - v, u + v), l2=3))", "- 0.5 * z(ease(l2=5))"]
    spans = ElementTree.fromstring(copyable(" ".join(terms)))
    assert [each.text for each in spans] == terms
    parts = ElementTree.fromstring(f"<p>{typeset(' '.join(terms))}</p>")
    assert ["".join(each.itertext())[:2] for each in parts] == ["−2", "+z", "−0"]
