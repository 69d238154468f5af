"""Evaluations laid out for reading: as the rows of a table, and with their formulas typeset."""

import html
import itertools
import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from markupsafe import Markup, escape
from tabulate import tabulate

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend, terms_of
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import abridged, to_latex
from smgjax.metrics.scaling import split_scale
from smgjax.metrics.stand_ins import stand_ins
from smgjax.metrics.tree import Operator, Tree
from smgjax.ranking.measures import ndcg
from smgjax.verdict.records import Evaluation

# A user's operator brings its own LaTeX, which could otherwise write links and styles.
_ATTRIBUTES = {"accent", "fence", "form", "linethickness", "mathvariant", "stretchy", "width"}
_TUNED = ("loss", "rate", "l2")


def to_rows(evaluations: Sequence[Evaluation]) -> list[dict[str, str]]:
    """A row for each, with the columns that any of them fills."""
    rows = [_row(each) for each in evaluations]
    names = [*dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)]
    names = [name for name in names if any(row.get(name) for row in rows)]
    return [{name: row.get(name, "") for name in names} for row in rows]


def trained_with(evaluation: Evaluation) -> str:
    if _idle(evaluation):
        return "nothing to train"
    return ", ".join(
        value if isinstance(value, str) else f"{name} {value:g}"
        for name, value in evaluation.settings.items()
    )


def settings_flags(evaluation: Evaluation) -> dict[str, str | int | float]:
    """Those of its settings that `evaluate` and `fit` must be given with its formula."""
    names = () if _idle(evaluation) else _TUNED
    return {name: evaluation.settings[name] for name in names if name in evaluation.settings}


def collapses(evaluation: Evaluation) -> str:
    several = evaluation.seeds > 1
    return "collapsed" + f" on {evaluation.collapsed} of {evaluation.seeds} seeds" * several


def _idle(evaluation: Evaluation) -> bool:
    return {"loss": "none", "l2": 0, "epochs": 1}.items() <= evaluation.settings.items()


def _row(evaluation: Evaluation) -> dict[str, str]:
    row = {"metric": evaluation.metric, "trained with": trained_with(evaluation)}
    if evaluation.status != "ok":
        row["status"] = evaluation.status
    elif evaluation.collapsed:
        row["status"] = collapses(evaluation)
    if evaluation.validation:
        row["validation ndcg"] = f"{ndcg(evaluation.validation):.4f}"
    for name, value in (evaluation.test or {}).items():
        spread = f" ± {evaluation.test_spread[name]:.4f}" if evaluation.test_spread else ""
        row[f"test {name}"] = f"{value:.4f}{spread}"
    return row


def to_html(evaluations: Sequence[Evaluation]) -> Markup:
    """A blend is text here, since two may differ in their settings alone."""

    def formula(metric: str) -> Markup:
        tree = shown_tree(metric)
        return copyable(metric) if tree and is_blend(tree) else typeset(metric)

    rows = [
        {escape(name): (formula if name == "metric" else escape)(row[name]) for name in row}
        for row in to_rows(evaluations)
    ]
    return Markup(tabulate(rows, "keys", "unsafehtml", disable_numparse=True))


def copyable(metric: str) -> Markup:
    """A formula's text, whose lines break between its terms before they break within one."""
    terms: list[str] = []
    for part in re.split(r" (?=[+-] )", metric):
        within = terms and terms[-1].count("(") > terms[-1].count(")")
        terms.append(f"{terms.pop()} {part}" if within else part)
    span = Markup('<span style="display: inline-block; text-align: left">{}</span>')
    return Markup("<code>{}</code>").format(Markup(" ").join(map(span.format, terms)))


def shown_tree(metric: str, operators: Sequence[Operator] = ()) -> Tree | None:
    """A metric's tree, even without the user's operators. None for a name such as `popularity`."""
    try:
        tree = parse(metric, [*operators, *stand_ins(metric, operators)])
    except SmgjaxError:
        return None
    return tree if tree.children or tree.settings else None


def typeset(metric: str, operators: Sequence[Operator] = ()) -> Markup:
    """A formula as MathML, which a browser lays out with no script. Anything else is text.

    A blend is without its signals' settings, and has an element for each term, so that it wraps.
    """
    from latex2mathml.converter import convert_to_element

    if (tree := shown_tree(metric, operators)) is None:
        return escape(metric)
    pieces = _terms(tree) if is_blend(tree) else [(abridged(metric), _signed_latex(tree))]
    try:
        converted = [(label, convert_to_element(latex)) for label, latex in pieces]
    except Exception:  # A user's LaTeX may be wrong, and the converter's errors share no base.
        return escape(metric)
    math = Markup('<math displaystyle="true" aria-label="{}">{}</math>')
    return Markup(" ").join(
        math.format(label, Markup().join(map(_markup, element))) for label, element in converted
    )


def _signed_latex(tree: Tree) -> str:
    scale, rest = split_scale(tree)
    if scale < 0 and scale != -1:  # With its sign in front, the factor needs no brackets.
        tree = op.NEGATE(op.TIMES(op.NUMBER(constant=-scale), rest))
    return to_latex(tree)


def _terms(blend: Tree) -> list[tuple[str, str]]:
    """The text and the LaTeX of each, with its sign."""
    found: list[tuple[str, str]] = []
    for weight, tree in terms_of(blend):
        term = tree if abs(weight) == 1 else op.TIMES(op.NUMBER(constant=abs(weight)), tree)
        sign = "-" if weight < 0 else "+" * bool(found)
        found.append((f"{sign} {term}".lstrip(), (sign and rf"{sign} \,") + to_latex(term)))
    return found


def _markup(element: Element) -> Markup:
    """The converter leaves character references in its text, and escapes nothing."""
    for before, child in itertools.pairwise(element):
        follows_operator = before.tag == "mo" and before.get("form") != "postfix"
        if follows_operator and html.unescape(child.text or "") == "−":
            child.set("form", "prefix")  # It is a sign, and takes no space around it.
    kept = [(name, value) for name, value in element.items() if name in _ATTRIBUTES]
    attributes = Markup().join(Markup(' {}="{}"').format(*each) for each in kept)
    inner = escape(html.unescape(element.text or "")) + Markup().join(map(_markup, element))
    return Markup("<{0}{1}>{2}</{0}>").format(element.tag, attributes, inner)
