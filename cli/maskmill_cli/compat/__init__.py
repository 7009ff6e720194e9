"""`maskmill compat`: the old scripts' command lines, translated to our specs."""

from maskmill.specs import Spec


class OldCommandLine(Spec):
    words: tuple[str, ...] = ()
