"""A dataset for TensorFlow's users."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

from maskmill.errors import InputError, require_extra


def tf_dataset(
    dataset: str | os.PathLike[str], batch_size: int | None = None, *, split: str = "train", seed: int = 12345
) -> Any:
    """Return a `tf.data.Dataset` of one pass over a split, with the features of Google's records, padded as those are.

    Examples come in stored order, which is shuffled. Dynamic masks are drawn anew in each pass.
    """
    require_extra("tensorflow", "tensorflow")
    import tensorflow as tf

    # `import maskmill` loads this module, and must not load NumPy or Numba.
    from maskmill.data.dataset import Dataset
    from maskmill.data.shards.padding import with_padding

    if batch_size is not None and batch_size < 1:
        raise InputError(f"batch_size is {batch_size}.", "Give 1 or more, or None for single examples.")
    opened, passes = Dataset(os.fspath(dataset)), itertools.count()
    layout = opened.split(split)
    opened.require_shards()

    def blocks() -> Iterator[dict[str, Any]]:
        for block in opened.masked_blocks(split, draw=(seed, next(passes))):
            yield with_padding(block, layout)

    first = with_padding(next(opened.masked_blocks(split)), layout)
    signature = {name: tf.TensorSpec((None, values.shape[1]), values.dtype) for name, values in first.items()}
    examples = tf.data.Dataset.from_generator(blocks, output_signature=signature).prefetch(1).unbatch()
    examples = examples.apply(tf.data.experimental.assert_cardinality(layout.rows))
    return examples.batch(batch_size) if batch_size else examples
