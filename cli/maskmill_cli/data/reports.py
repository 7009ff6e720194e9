"""What the commands print of a dataset."""

from maskmill.data.manifest import Manifest
from maskmill_cli.reports import Report


def dataset_report(location: str, manifest: Manifest) -> Report:
    data = {
        "dataset": location,
        **manifest.model_dump(include={"fingerprint", "spec", "tokenizer", "sources"}),
        **manifest.figures(),
    }
    next_command = ["train", location, "--out", f"{location.rstrip('/')}-run"]
    return Report(data, manifest.summary(f"Dataset {location}"), next_command)
