"""What torch.compile needs of a machine. Looking takes no time, where compiling takes half a minute."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

_FIRST_WITH_TRITON = (7, 0)


def lack_for_compiling(capability: tuple[int, int] | None) -> tuple[str, str] | None:
    """Return what is missing, as a clause, and the fix. `capability` is a GPU's, or None for the CPU."""
    if capability is None:
        compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
        if not shutil.which(compiler):
            return f"there is no C++ compiler ({compiler})", "Install g++, or name a compiler in CXX."
    elif capability < _FIRST_WITH_TRITON:
        return "Triton needs compute capability 7.0", "Train without compiling."
    elif not find_spec("triton"):
        return "Triton is not installed", "Install PyTorch again with pip, which brings the right Triton."
    elif not any(map(shutil.which, [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"])):
        return "there is no C compiler, which Triton needs", "Install gcc, or name a compiler in CC."
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        return "Python's headers are missing", "Install them: Debian and Ubuntu call the package python3-dev."
    return None
