"""Getting our code to workers whose image lacks it: a wheel of the very files that run here."""

import base64
import hashlib
import zipfile
from importlib.metadata import distributions, requires, version
from pathlib import Path

from packaging.requirements import Requirement

import maskmill
from maskmill.specs.runners import RunnerSettings, parse_options
from maskmill.storage.folder import is_url
from maskmill.storage.object_store import plain_url
from maskmill_pipeline.execution.workload import Workload

_OWN_IMAGE = {"sdk_container_image", "environment_config", "environment_options"}
_FILESYSTEMS = {"s3": "s3fs", "gs": "gcsfs"}


def shipping_options(workload: Workload, folder: Path) -> dict[str, str]:
    """Return the options that give workers our code, as a wheel in `folder` unless their image has it."""
    if _has_our_code(workload.runner):
        return {"sdk_location": "container"}
    schemes = {
        plain_url(name).partition(":")[0] for name in (*workload.inputs, workload.folders.location) if is_url(name)
    }
    further = [_FILESYSTEMS[scheme] for scheme in schemes - {"hf"}]
    return {"extra_package": str(build_wheel(folder, further))}


def _has_our_code(spec: RunnerSettings) -> bool:
    options = dict(parse_options(spec.runner_options))
    return bool(options.keys() & _OWN_IMAGE) or options.get("environment_type") in ("LOOPBACK", "PROCESS", "EXTERNAL")


def build_wheel(folder: Path, further: list[str]) -> Path:
    """Write the wheel. It asks for the versions that are installed here, as another Arrow could write other bytes."""
    needed = [each.name for each in map(Requirement, requires("maskmill") or ()) if _is_for_workers(each)]
    stem = f"maskmill-{maskmill.__version__}"
    metadata = ["Metadata-Version: 2.1", "Name: maskmill", f"Version: {maskmill.__version__}"]
    metadata += [f"Requires-Dist: {name}=={version(name)}" for name in sorted({*needed, *further})]
    files = {
        f"{stem}.dist-info/METADATA": "\n".join([*metadata, ""]).encode(),
        f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    for root in (Path(maskmill.__path__[0]), Path(__file__).parents[2]):
        files |= {str(path.relative_to(root.parent)): path.read_bytes() for path in sorted(root.rglob("*.py"))}
    listing = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*listing, f"{stem}.dist-info/RECORD,,\n"]).encode()
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def _is_for_workers(requirement: Requirement) -> bool:
    """Return whether it is always needed, or is an installed library of the readers or of cleaning."""
    if not (marker := requirement.marker):
        return True
    is_optional = any(marker.evaluate({"extra": extra}) for extra in ("pipeline", "documents"))
    return is_optional and requirement.name != "apache-beam" and any(distributions(name=requirement.name))


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
