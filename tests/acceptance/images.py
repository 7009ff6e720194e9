"""A Dockerfile's steps, run without Docker in a clean Debian root. This needs debootstrap, and the user root.

Debian's own Python stands in for the image that the file starts from. A process gets the root's files, and the image's
user, folder and variables, but shares this machine's network.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A build finds packages where this machine's pip does, which may be in a folder or behind a certificate.
PIP = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
PIP_FILES = [value for value in PIP.values() if value.startswith("/") and Path(value).exists()]


def bootstrap(root):
    """Make a minimal bookworm that has `python` and `pip` in /usr/local, as the official image has."""
    program = shutil.which("debootstrap", path=PATH)
    assert program, "debootstrap is not installed. On Debian or Ubuntu: apt-get install debootstrap"
    assert os.geteuid() == 0, "Only root can make a Debian root."
    # The mounts that it makes end with its namespace.
    packages = "--include=python3-venv,ca-certificates"
    subprocess.run(["unshare", "--mount", program, "--variant=minbase", packages, "bookworm", root], check=True)
    subprocess.run([shutil.which("chroot", path=PATH), root, "python3", "-m", "venv", "/usr/local"], check=True)
    return root


def steps_of(dockerfile, target):
    """Return the instructions that make a stage, each with its argument. An unnamed stage's target is None."""
    text = re.sub(r"^#.*|\\\n", "", (PROJECT / dockerfile).read_text(), flags=re.M)
    stages, steps = {}, (before_all := [])
    for instruction, argument in re.findall(r"^(\w+) (.*)", text, re.M):
        if instruction == "FROM":
            parent, _, name = argument.partition(" AS ")
            steps = stages[name or None] = list(stages.get(parent, before_all))
        else:
            steps.append((instruction, argument))
    return stages[target]


class Image:
    def __init__(self, debian, root, dockerfile, target=None):
        self.root, self._environment, self._user, self._folder = root, {"PATH": PATH}, "root", "/"
        subprocess.run(["cp", "--archive", debian, root], check=True)
        of_the_build = dict(PIP)
        for instruction, argument in steps_of(dockerfile, target):
            match instruction:
                case "ARG":
                    of_the_build |= _variables(argument)
                case "ENV":
                    self._environment |= _variables(argument)
                case "USER":
                    self._user = argument
                case "WORKDIR":
                    self._folder = argument
                    self.path(argument).mkdir(exist_ok=True)
                case "COPY":
                    self._copy(*argument.split())
                case "RUN":
                    subprocess.run(self.command(["sh", "-c", argument], of_the_build, PIP_FILES), check=True)
                case "ENTRYPOINT":
                    self.entry_point = json.loads(argument)
                case "HEALTHCHECK":
                    self.health_check = json.loads(argument.partition(" CMD ")[2])
                case _:
                    assert instruction in ("CMD", "EXPOSE"), f"{instruction} is not known here."

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def _copy(self, *names):
        *sources, target = names
        target = self.path(self._folder) / target
        for source in map(PROJECT.joinpath, sources):
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(source, target)

    def command(self, words, environment=None, lent=()):
        """Return the command that runs `words` in the image, where they can read this machine's `lent` paths."""
        accounts = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        _, _, user, group, _, home, _ = next(account for account in accounts if account[0] == self._user)
        mounts = [["mount", "-t", "proc", "proc", self.path("/proc")]]
        mounts += [["mount", "-t", "tmpfs", "shm", self.path("/dev/shm")]]
        for path in lent:
            self.path(path).parent.mkdir(parents=True, exist_ok=True)
            self.path(path).mkdir(exist_ok=True) if Path(path).is_dir() else self.path(path).touch()
            mounts.append(["mount", "--bind", "--read-only", path, self.path(path)])
        script = " && ".join([*(shlex.join(map(str, mount)) for mount in mounts), 'exec "$@"'])
        variables = {"HOME": home, **self._environment, **(environment or {})}
        enter = [f"--root={self.root}", f"--wd={self._folder}", f"--setuid={user}", f"--setgid={group}"]
        clean = ["env", "--ignore-environment", *map("=".join, variables.items())]
        return ["unshare", "--mount", "sh", "-c", script, "sh", "unshare", *enter, *clean, *words]

    def libraries(self):
        return {path.name.split("-")[0] for path in self.root.glob("usr/local/lib/*/site-packages/*.dist-info")}


def _variables(argument):
    return dict(word.split("=", 1) for word in shlex.split(argument) if "=" in word)
