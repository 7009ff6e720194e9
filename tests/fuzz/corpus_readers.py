"""Fuzz a corpus reader with atheris: `python -m tests.fuzz.corpus_readers SUFFIX CORPUS_FOLDER [libFuzzer's flags]`.

A file must be read or be refused with a sentence. What is read without skipping must be read the same with it. The
kernels check their bounds here.
"""

import contextlib
import inspect
import os
import sys

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import atheris

from maskmill import InputError
from maskmill.system.scratch import scratch_folder
from tests.corpora import read, read_skipping

# Only the readers are instrumented, as Numba cannot compile atheris's hooks into a kernel.
for name, module in list(sys.modules.items()):
    if name.startswith(("maskmill.corpus.", "maskmill_pipeline.corpus.")) and ".text" not in name:
        for own in [each for each in vars(module).values() if getattr(each, "__module__", None) == name]:
            members = vars(own).values() if inspect.isclass(own) else [own]
            for function in filter(inspect.isfunction, members):
                atheris.instrument_func(function)


def check(path, options):
    documents = None
    with contextlib.suppress(InputError):
        documents = read(path, **options)
    with contextlib.suppress(InputError):
        assert documents in (None, read_skipping(path, **options)[0])


def main():
    suffix = sys.argv[1]
    choices = [{"kmer_size": 3}] if suffix == "fa" else [{}, {"keep_layout": True}, {"text_field": "text"}]
    with scratch_folder() as folder:

        def run(data):
            (folder / f"a.{suffix}").write_bytes(data)
            check(folder / f"a.{suffix}", choices[len(data) % len(choices)])

        atheris.Setup(sys.argv[:1] + sys.argv[2:], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
