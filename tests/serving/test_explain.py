import json

import smgjax
from smgjax.cli.main import run


def test_an_index_formula_gets_its_transforms_and_their_width():
    found = smgjax.explain("2 * tanh(-l2_distance(neg(neg(u)), v)) + l2_norm(u)", dimensions=32)
    assert found.simplified == "2 * tanh(-l2_distance(u, v)) + l2_norm(u)"
    assert r"\left\Vert \mathbf{u} - \mathbf{v} \right\Vert_2" in found.latex
    assert (found.serving, found.ranks_as, found.width) == ("index", "-l2_distance(u, v)", 33)
    assert "[scale(u, 2), -1]" in found.describe()
    assert "[v, dot(v, v)]" in found.describe()
    assert found.notices == ()


def test_a_rerank_formula_names_what_does_not_separate(capsys):
    assert run(["explain", "--json", "--", "-l1_distance(u, v)"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["serving"], found["width"]) == ("rerank", None)
    assert found["reason"].startswith("l1_distance(u, v) mixes")
    assert "square the width" in smgjax.explain("square(dot(u, v))").describe()


def test_useless_and_overwide_formulas_get_a_notice():
    assert "same score" in smgjax.explain("l2_norm(u)").notices[0]
    assert "same order" in smgjax.explain("dot(add(u, v), sub(u, v))").notices[0]
    assert smgjax.explain("dot(u, v)", dimensions=2000).notices == ()
    assert "2,000" in smgjax.explain("l2_distance(u, v)", dimensions=2000).notices[0]
