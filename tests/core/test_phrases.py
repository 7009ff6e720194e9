import ast
import pickle
from pathlib import Path
from string import Formatter

import pytest

from maskmill import InputError
from maskmill.phrases import Phrase, Setting, as_argument, as_flag, as_key, joined, worded
from maskmill_cli.commands import COMMANDS

PROJECT = Path(__file__).parents[2]
FIX = Phrase(
    "Mend {}, or pass {on_error}, {lowercase} or {out}.", "--steps {out}.txt", on_error="skip", lowercase=False
)


@pytest.mark.parametrize(
    ("wording", "settings"),
    [
        (as_flag, "--on-error skip, --no-lowercase or --out"),
        (as_key, "on_error: skip, lowercase: false or out"),
        (as_argument, "on_error='skip', lowercase=False or `out`"),
    ],
)
def test_each_front_end_spells_the_settings_and_leaves_a_users_text(wording, settings):
    wanted = f"Mend --steps {{out}}.txt, or pass {settings}."
    assert worded(FIX, wording) == wanted
    assert worded("A. " + joined(" ", [Phrase("{}", FIX)]) + " B.", wording) == f"A. {wanted} B."


def test_an_error_keeps_its_parts_between_processes():
    error = pickle.loads(pickle.dumps(InputError(Phrase("{} is low.", Setting("steps", 0)), FIX)))
    assert (type(error), error.field, error.cause, error.fix.parts) == (
        InputError,
        "steps",
        "--steps 0 is low.",
        FIX.parts,
    )
    assert str(error).startswith("steps=0 is low. Mend")


def test_every_template_is_a_literal_that_names_real_settings_and_has_its_values():
    fields = {name for command in COMMANDS.values() for name in command.spec.model_fields}
    calls = [
        (f"{path}:{node.lineno}", node)
        for path in PROJECT.glob("*/maskmill*/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Phrase"
    ]
    assert len(calls) > 100
    for place, call in calls:
        assert isinstance(call.args[0], ast.Constant), place
        holes = [name for _, name, _, _ in Formatter().parse(call.args[0].value) if name is not None]
        assert {keyword.arg for keyword in call.keywords} <= set(holes) - {""} <= fields, place
        assert holes.count("") == len(call.args) - 1 or isinstance(call.args[-1], ast.Starred), place
