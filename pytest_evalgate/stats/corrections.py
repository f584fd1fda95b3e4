"""Adjusted p-values for a family of tests."""

from collections.abc import Sequence


def is_significant(p_adjusted: float, level: float) -> bool:
    """A p-value that equals the level must not miss it by a rounding error."""
    return p_adjusted <= level * (1 + 1e-12)


def bonferroni(p_values: Sequence[float]) -> list[float]:
    return [min(1.0, p * len(p_values)) for p in p_values]


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """The step-up adjustment of Benjamini and Hochberg (1995)."""
    size = len(p_values)
    adjusted, ceiling = [1.0] * size, 1.0
    for above, index in enumerate(sorted(range(size), key=p_values.__getitem__, reverse=True)):
        adjusted[index] = ceiling = min(ceiling, p_values[index] * size / (size - above))
    return adjusted
