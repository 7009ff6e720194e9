"""`maskmill compat`: the old scripts' command lines, translated to our specs."""

from maskmill.specs import Spec


class OldCommandLine(Spec):
    """The words after the script's name, which the script's own module reads."""

    words: tuple[str, ...] = ()
