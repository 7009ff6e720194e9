"""Fuzz a corpus reader with atheris: `python -m tests.fuzz.corpus_readers SUFFIX CORPUS_FOLDER [libFuzzer's flags]`.

A file must be read or be refused with a sentence. What is read without skipping must be read the same with it. The
kernels check their bounds here. SUFFIX is that of any format or archive, such as `csv`, `html`, `warc` or `tar.gz`.
WikiExtractor's output has none, and is reached from seeds with any suffix that tells nothing, such as `wiki`.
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
from tests.corpus_files import tar_of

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
    if documents is not None:  # An archive's member must be read as the file is.
        (archive := path.with_name("archive")).write_bytes(tar_of({path.name: path.read_bytes()}))
        with contextlib.suppress(InputError):  # The file may be an archive of archives itself.
            assert read(archive, **options) == documents


def main():
    suffix = sys.argv[1]
    choices = [{"strip_markup": True}, {"keep_layout": True, "join_lines": True}, {"text_field": "text"}]
    if suffix in ("fa", "fq"):
        choices = [{"kmer_size": 3}]
    with scratch_folder() as folder:

        def run(data):
            (folder / f"a.{suffix}").write_bytes(data)
            check(folder / f"a.{suffix}", choices[len(data) % len(choices)])

        atheris.Setup(sys.argv[:1] + sys.argv[2:], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
