"""The `models` suite: published models, as their users export or download them."""

from ..example import joined
from . import classical, language, networks, quantised

RECIPES = joined(networks.RECIPES, quantised.RECIPES, language.RECIPES, classical.RECIPES)
