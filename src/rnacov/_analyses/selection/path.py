"""The result of one backward elimination pass."""

from dataclasses import dataclass

from rnacov._core.arrays import Floats, Integers


@dataclass(frozen=True)
class EliminationPath:
    """Terms are indexed with the candidates first, followed by any pseudo-variables."""

    order: Integers
    """The terms in order of removal."""
    relevance: Floats
    """By term, at its removal."""
    survival: Floats
    """By term, the running maximum of relevance at its removal: it survives every lower threshold."""
