"""Operators, and the typed, immutable trees that are built from them."""

import dataclasses
import enum
import functools
import keyword
import numbers
from collections.abc import Callable, Iterator
from typing import Any

from smgjax.errors import SmgjaxError

MAX_NODES = 100
MAX_DEPTH = 32
LARGEST_CONSTANT = 1e30

Path = tuple[int, ...]
"""The child indices that lead from the root to a node."""


def two_digits(number: float) -> float:
    """How a search and a tuning round what they choose, so that it prints short."""
    return float(f"{min(max(number, -1e6), 1e6):.2g}")


class Kind(enum.Enum):
    """What an operator takes or gives."""

    VECTOR = "vector"
    SCALAR = "scalar"


class Depends(enum.IntFlag):
    """What a value changes with."""

    NOTHING = 0
    USER = 1
    ITEM = 2
    PAIR = 3
    LEARNED = 4


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """One row of the operator table. A leaf is an operator with no inputs.

    Attributes:
        name: How formulas spell it.
        inputs: The kinds of its one or two children.
        output: The kind of its result.
        apply: The definition, in JAX, on arrays with any leading axes. Vectors have one more
            axis than scalars, the last.
        latex: A format string over the children's LaTeX.
        constant: Whether each node carries a number. `apply` gets it after the children.
        expand: The same function in simpler operators, as `expand(gate, *arguments)`, where
            `gate(name, *arguments)` applies a built-in operator. With it, an operator runs on the
            native kernels and is ranked by matrix products.
        depends: For a leaf, what its value changes with.
    """

    name: str
    inputs: tuple[Kind, ...]
    output: Kind
    apply: Callable[..., Any] | None = None
    latex: str = ""
    constant: bool = False
    expand: Callable[..., int] | None = None
    depends: Depends = Depends.NOTHING

    def __post_init__(self) -> None:
        if not (self.name.isascii() and self.name.isidentifier() and self.name.islower()):
            raise SmgjaxError(f"An operator's name must be a lower-case word, not {self.name!r}.")
        if keyword.iskeyword(self.name):
            raise SmgjaxError(f"An operator cannot be named {self.name}: that word is reserved.")
        if not isinstance(self.inputs, tuple) or {*self.inputs, self.output} - {*Kind}:
            raise SmgjaxError(
                f"The operator {self.name} needs a tuple of smgjax.Kind as inputs, and a Kind as "
                "output."
            )
        if len(self.inputs) + self.constant > 2:
            raise SmgjaxError(f"The operator {self.name} takes more than two arguments.")
        if self.inputs and self.apply is None:
            raise SmgjaxError(f"The operator {self.name} needs an `apply` function.")

    def __call__(self, *children: "Tree", constant: float | None = None) -> "Tree":
        return Tree(self, children, constant)

    @property
    def is_signal(self) -> bool:
        """Whether it is a leaf that stands for a whole score of its own, and has no symbol."""
        return not self.inputs and self.depends == Depends.PAIR and not self.latex

    def __repr__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: Any) -> "Operator":
        """Operators are told apart by identity, so a copied tree must keep the same ones."""
        return self

    def __reduce__(self) -> Any:
        from smgjax.metrics import operators

        if self.is_signal and self is operators.signal(self.name):
            return operators.signal, (self.name,)
        return (operators.built_in, (self.name,)) if self in operators.ALL else super().__reduce__()


@dataclasses.dataclass(frozen=True, repr=False)
class Tree:
    """A well-typed formula, or a part of one. It never changes, and prints as its text.

    It can be compared, hashed and copied, and pickled if its operators are built in.

    Attributes:
        values: For the leaf `weights`, its numbers if they are written out. It is then not trained.
        settings: For a signal, those that are written out, in the order of their names.

    Example:
        >>> tree, donor = parse("dot(u, v)"), parse("cos(u, unit(v))")
        >>> parts = dict(donor.walk())
        >>> parts[(1,)].kind.value, parts[(1,)].size
        ('vector', 2)
        >>> print(tree.graft((1,), parts[(1,)]))
        dot(u, unit(v))
    """

    operator: Operator
    children: tuple["Tree", ...] = ()
    constant: float | None = None
    values: tuple[float, ...] | None = None
    settings: tuple[tuple[str, Any], ...] = ()

    def __post_init__(self) -> None:
        name, inputs = self.operator.name, self.operator.inputs
        kinds = tuple(child.kind for child in self.children)
        if kinds != inputs:
            raise SmgjaxError(f"{name} takes {_listed(inputs)}, but got {_listed(kinds)}.")
        if self.operator.constant != (self.constant is not None):
            verb = "needs a" if self.operator.constant else "takes no"
            raise SmgjaxError(f"{name} {verb} constant.")
        if self.constant is None:
            return
        if not isinstance(self.constant, numbers.Real):
            raise SmgjaxError(f"A constant must be a number, not {self.constant!r}.")
        number = self.constant if isinstance(self.constant, int) else float(self.constant)
        if not abs(number) <= LARGEST_CONSTANT:
            raise SmgjaxError(f"A constant may be at most {LARGEST_CONSTANT:g} in size.")
        object.__setattr__(self, "constant", float(number))

    def __str__(self) -> str:
        from smgjax.metrics.printing import to_text

        return to_text(self)

    def __repr__(self) -> str:
        return f"<Tree {self}>"

    @property
    def kind(self) -> Kind:
        """Whether it gives a vector or a scalar."""
        return self.operator.output

    @functools.cached_property
    def size(self) -> int:
        """The number of nodes, leaves included."""
        return 1 + sum(child.size for child in self.children)

    @functools.cached_property
    def depth(self) -> int:
        """The number of nodes on the longest path from the root to a leaf."""
        return 1 + max((child.depth for child in self.children), default=0)

    @functools.cached_property
    def operations(self) -> int:
        """The number of nodes that are not leaves."""
        return bool(self.children) + sum(child.operations for child in self.children)

    @functools.cached_property
    def depends(self) -> Depends:
        depends = Depends.NOTHING if self.values else self.operator.depends
        for child in self.children:
            depends |= child.depends
        return depends

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Tree"]]:
        """Every node in prefix order, with its path: the child indices that lead to it."""
        yield path, self
        for index, child in enumerate(self.children):
            yield from child.walk((*path, index))

    def reads(self, leaf: Operator) -> bool:
        return any(node.operator is leaf for _, node in self.walk())

    @functools.cached_property
    def written_weights(self) -> tuple[float, ...] | None:
        """The numbers that every use of `weights` shares, if they are written out."""
        return next((node.values for _, node in self.walk() if node.values), None)

    def graft(self, path: Path, subtree: "Tree") -> "Tree":
        """This tree with `subtree` in place of the node at `path`."""
        if not path:
            return subtree
        children = list(self.children)
        children[path[0]] = children[path[0]].graft(path[1:], subtree)
        return dataclasses.replace(self, children=tuple(children))


def _listed(kinds: tuple[Kind, ...]) -> str:
    return " and ".join(f"a {kind.value}" for kind in kinds) or "no arguments"
