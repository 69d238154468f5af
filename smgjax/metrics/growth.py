"""Mutations for the wide language: small steps, most of which leave a good formula good."""

import dataclasses

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.language import Language
from smgjax.metrics.mutation import PAPER_MUTATIONS, Mutation
from smgjax.metrics.sampling import pick, random_tree
from smgjax.metrics.tree import Kind, Tree, two_digits


def add_term(rng: np.random.Generator, language: Language, tree: Tree) -> Tree:
    """Adds a multiple of another score. The multiple is learned, and starts at zero."""
    return op.PLUS(tree, op.TIMES(op.LEARNED(constant=0.0), _term(rng, language)))


def add_fixed_term(rng: np.random.Generator, language: Language, tree: Tree) -> Tree:
    """Adds a small, fixed multiple of another score, or of a function of it."""
    term = _term(rng, language)
    term = pick(rng, (term, term, op.SQRT(term), op.SYMLOG(term), op.SQUARE(term)))
    weight = two_digits(pick(rng, (1, 1, -1)) * 10 ** rng.uniform(-2, -0.5))
    return op.PLUS(tree, op.TIMES(op.NUMBER(constant=weight), term))


def _term(rng: np.random.Generator, language: Language) -> Tree:
    terms = [op.POPULARITY(), op.L2_NORM(op.V()), random_tree(rng, language, levels=1)]
    return pick(rng, terms + [op.LEXICAL()] * (op.LEXICAL in language.operators))


def add_factor(rng: np.random.Generator, language: Language, tree: Tree) -> Tree:
    """Multiplies a scalar by a power of a norm or of the popularity."""
    path, target = pick(rng, [each for each in tree.walk() if each[1].kind is Kind.SCALAR])
    base = pick(rng, (op.L2_NORM(op.U()), op.L2_NORM(op.V()), op.POPULARITY()))
    exponent = op.NUMBER(constant=pick(rng, (-1.0, -0.5, -0.25, 0.25, 0.5)))
    return tree.graft(path, op.TIMES(target, op.POWER(base, exponent)))


def change_constant(rng: np.random.Generator, language: Language, tree: Tree) -> Tree | None:
    """Moves a constant, or turns a fixed one into a learned one, or back."""
    places = [each for each in tree.walk() if each[1].constant is not None]
    if not places:
        return None
    path, target = pick(rng, places)
    if not target.children and rng.random() < 0.25:
        other = op.LEARNED if target.operator is op.NUMBER else op.NUMBER
        return tree.graft(path, other(constant=target.constant))
    value = target.constant * rng.lognormal(0, 0.5) if target.constant else rng.normal(0, 0.5)
    return tree.graft(path, dataclasses.replace(target, constant=two_digits(value)))


WIDE_MUTATIONS: tuple[Mutation, ...] = (*PAPER_MUTATIONS, add_term, add_factor, change_constant)
RETRIEVAL_MUTATIONS: tuple[Mutation, ...] = (*WIDE_MUTATIONS, add_fixed_term, change_constant)
