"""The `wild` suite: valid models of the unusual kinds that exporters and quantisers write."""

from ..example import joined
from . import attributes, contributed, ranks, sequences, sizes, views

RECIPES = joined(
    views.RECIPES,
    ranks.RECIPES,
    sequences.RECIPES,
    sizes.RECIPES,
    contributed.RECIPES,
    attributes.RECIPES,
)
