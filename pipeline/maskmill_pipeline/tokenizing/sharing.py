"""What is slow to build from a tokenizer, and never changes, is built once for the engines of all threads."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from maskmill.tokenizer.base import Tokenizer

Built = TypeVar("Built")


def once_per_tokenizer(build: Callable[[Tokenizer], Built]) -> Callable[[Tokenizer], Built]:
    """Keep the function's result while its tokenizer lives. The result must not refer to the tokenizer."""
    built, building = weakref.WeakKeyDictionary[Tokenizer, Built](), threading.Lock()

    @functools.wraps(build)
    def shared(tokenizer: Tokenizer) -> Built:
        with building:
            if tokenizer not in built:
                built[tokenizer] = build(tokenizer)
            return built[tokenizer]

    return shared
