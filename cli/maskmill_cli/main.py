"""The entry point: parse, run one command, print its report, and turn failures into a sentence and a status."""

import argparse
import atexit
import gc
import io
import json
import os
import signal
import sys
from collections.abc import Sequence

from maskmill import __version__
from maskmill.errors import MaskmillError, explain
from maskmill.phrases import POSITIONAL, flag_of
from maskmill.system.display import progress_display, say
from maskmill_cli.commands import COMMANDS, GROUPS, Command
from maskmill_cli.compat import OldCommandLine
from maskmill_cli.flags import add_flags, parse_spec, placeholder


def _group_parser(group: list[str]) -> argparse.ArgumentParser:
    """Return a parser that only lists the group's commands, and refuses other words."""
    description = GROUPS.get(" ".join(group), "From raw text to a pretrained BERT-style encoder.")
    parser = argparse.ArgumentParser(prog=" ".join(["maskmill", *group]), description=description)
    parser.add_argument("--version", action="version", version=f"maskmill {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    members = (name.split()[: len(group) + 1] for name in COMMANDS if name.split()[: len(group)] == group)
    for name in dict.fromkeys(map(" ".join, members)):
        subparsers.add_parser(name.split()[-1], help=GROUPS.get(name) or COMMANDS[name].summary)
    return parser


def _command_parser(name: str, command: Command) -> argparse.ArgumentParser:
    required = [field for field, info in reversed(command.spec.model_fields.items()) if info.is_required()]
    several = {"inputs": "INPUT...", "checkpoints": "CHECKPOINT..."}
    words = [several.get(field, POSITIONAL[field]) for field in required if field in POSITIONAL]
    words += [
        f"{flag_of(field)} {placeholder(field, command.spec.model_fields[field])}"
        for field in required
        if field not in POSITIONAL
    ]
    usage = " ".join(["maskmill", name, *words, "[options]"])
    # Abbreviations are off: a later flag would break the scripts that used them.
    parser = argparse.ArgumentParser(f"maskmill {name}", usage, command.summary, allow_abbrev=False)
    add_flags(parser, command.spec)
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON value.")
    return parser


def _parse(argv: Sequence[str]) -> tuple[Command, argparse.Namespace]:
    depth = 0
    while depth < len(argv) and " ".join(argv[: depth + 1]) in GROUPS:
        depth += 1
    if (name := " ".join(argv[: depth + 1])) not in COMMANDS:
        parser = _group_parser(list(argv[:depth]))
        parser.parse_args(argv[depth:])
        parser.exit(2, parser.format_help())
    if COMMANDS[name].spec is OldCommandLine:
        words = [word for word in argv[depth + 1 :] if word != "--json"]
        return COMMANDS[name], argparse.Namespace(words=words, config=None, json="--json" in argv)
    return COMMANDS[name], _command_parser(name, COMMANDS[name]).parse_intermixed_args(argv[depth + 1 :])


def _execute(command: Command, arguments: argparse.Namespace) -> int:
    spec = parse_spec(command.spec, arguments)
    with progress_display() as listener:
        report = command.function(spec, listener)
    if arguments.json:
        print(json.dumps(report.data, indent=1), flush=True)
    else:
        say(report.text + (f"\nNext: {report.next_line}" if report.next_line else ""))
    return int(report.failed)


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    atexit.register(gc.freeze)  # Collecting the libraries' objects would hold up the exit for tenths of a second.
    command, arguments = _parse(sys.argv[1:] if argv is None else argv)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up, as Ctrl-C does.
    try:
        return _execute(command, arguments)
    except BrokenPipeError:  # As in `maskmill inspect data | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        failure = MaskmillError("Interrupted.", "Run the same command to go on.")
    except (OSError, MemoryError) as error:
        failure = explain(error)
    except MaskmillError as error:
        failure = error
    finally:
        signal.signal(signal.SIGTERM, previous)
    say(f"Error: {failure.message}", sys.stderr)
    return failure.exit_status
