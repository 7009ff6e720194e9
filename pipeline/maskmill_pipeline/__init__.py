"""Corpus in, dataset out. The names here are the public ones.

Each is loaded when it is first used, so that a command and its workers load only their own pipeline.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from maskmill.interop.python_calls import for_python

__all__ = ["CleanResult", "Forecast", "clean", "forecast", "prepare", "train_vocab"]

if TYPE_CHECKING:
    from maskmill_pipeline import cleaner, driver, vocab
    from maskmill_pipeline.cleaning.command.result import CleanResult
    from maskmill_pipeline.preflight.forecast import Forecast

    clean = for_python(cleaner.clean, __name__)
    forecast = for_python(driver.forecast, __name__)
    prepare = for_python(driver.prepare, __name__)
    train_vocab = for_python(vocab.train_vocab, __name__)
else:
    _CLASSES = {"CleanResult": "cleaning.command.result", "Forecast": "preflight.forecast"}
    _FUNCTIONS = {"clean": "cleaner", "forecast": "driver", "prepare": "driver", "train_vocab": "vocab"}

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = pkgutil.resolve_name(f"{__name__}.{(_CLASSES | _FUNCTIONS)[name]}:{name}")
        return globals().setdefault(name, for_python(found, __name__) if name in _FUNCTIONS else found)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
