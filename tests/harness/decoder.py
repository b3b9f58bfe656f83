"""The inputs of a language model, as onnxruntime-genai's builder names them."""

import numpy as np

from .tensors import Tensors

PAST = "past_key_values"  # Each such input is [batch, heads, tokens, width].
TOKEN_AXIS = 2
UNUSED = 9  # fills the rows that no token has, so that a result shows if it read them


def is_decoder(feed: Tensors) -> bool:
    return bool(cache(feed))


def cache(feed: Tensors) -> Tensors:
    return {name: array for name, array in feed.items() if name.startswith(PAST)}


def total_length(feed: Tensors) -> int:
    """The number of tokens, past and new."""
    return int(feed["attention_mask"].shape[1])


def with_cache_rows(feed: Tensors, rows: int) -> Tensors:
    """Lengthens the cache, so that it can be updated in place."""
    longer = dict(feed)
    for name, past in cache(feed).items():
        padding = [(0, 0)] * past.ndim
        padding[TOKEN_AXIS] = (0, rows - past.shape[TOKEN_AXIS])
        longer[name] = np.pad(past, padding, constant_values=UNUSED)
    return longer
