"""The `edges` suite: small models at the places where compilers and runtimes go wrong."""

from ..example import joined
from . import classical, files, graphs, kernels, quantised, reported

RECIPES = joined(
    files.RECIPES,
    graphs.RECIPES,
    kernels.RECIPES,
    classical.RECIPES,
    quantised.RECIPES,
    reported.RECIPES,
)
