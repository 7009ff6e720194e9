"""At the first use, a second process compiles the kernels of the later stages while this one compiles the rest."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Iterator

import numpy as np

from maskmill.data.shards import write_shard
from maskmill.events import Event, Listener
from maskmill.numeric import draws
from maskmill.numeric.first_use import COMPILING, telling_of_compiling
from maskmill.storage import folder_at
from maskmill.system.children import Child, Parent
from maskmill.system.machine import usable_cores
from maskmill.system.scratch import scratch_folder
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.cleaning.minhash import MinHash
from maskmill_pipeline.recipes import ExampleMaker
from maskmill_pipeline.stages import exchange
from maskmill_pipeline.stages.plan import PlanSettings, layout_of

_LINE_TOKENS = 16


@contextlib.contextmanager
def compiling_on_two_cores(settings: PlanSettings, tokenizer: Tokenizer, listener: Listener) -> Iterator[Listener]:
    """Do as `telling_of_compiling`. What the second process has not finished in time is compiled here as usual."""
    with contextlib.ExitStack() as stack:

        def listen(event: Event) -> None:
            listener(event)
            if event == COMPILING and usable_cores() > 1:
                function = functools.partial(_build_made_up_examples, settings, tokenizer)
                stack.enter_context(Child("The compiling process", function, os.environ, log=subprocess.DEVNULL))

        yield stack.enter_context(telling_of_compiling(listen))


def _build_made_up_examples(settings: PlanSettings, tokenizer: Tokenizer, _: Parent) -> None:
    """Take two short documents through the stages after Tokenize, which leaves their kernels in the cache."""
    line = [*tokenizer.ordinary_ids[:1].tolist() * _LINE_TOKENS, tokenizer.vocab_size]
    ids, offsets, key = np.array(line * 2, np.int32), np.arange(3) * len(line), draws.stream("trial")
    bucket = exchange.open_bucket(
        settings.coding, [exchange.as_one_block(settings.coding, ids, offsets, np.ones(2, bool))]
    )
    layout = layout_of(settings.examples, settings.tokenizer, settings.coding, "eval")
    maker = ExampleMaker(bucket, settings.examples, tokenizer, layout)
    with scratch_folder() as scratch:
        blocks = maker.shuffled_blocks(maker.cutter.draw(key)[0], key)
        write_shard(folder_at(str(scratch)), "trial", layout, tokenizer.vocab_size, blocks)
    text = np.frombuffer(b"some words to sign", np.uint8)
    MinHash().band_keys(MinHash().signatures(text, np.array([0, len(text)])))
