import subprocess
import sys

import pytest

from tests.samples import files_of
from tests.services import Claimer

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
CONFIG = """
[[operations]]
include-path-regex = "^/v1/(jobs|datasets)/"
exclude-method = "DELETE"
parameters = {{ job_id = "{finished}", dataset_id = "{finished}" }}

[[operations]]
include-path-regex = "^/v1/attempts/.*(reports|inputs|files)"
parameters = {{ job_id = "{running}", attempt = 1 }}
"""


@pytest.mark.acceptance
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(start, database_url, dataset, tmp_path):
    """Some routes get real ids, or it would see little but 404s."""
    service = start(database_url=database_url, lease_seconds=3600)
    service.client.submit("prepare", {"inputs": ["corpus.txt"], "tokenizer": "dna6"})
    finished = Claimer(service.http).run(files=files_of(dataset.folder.path))
    service.queue()
    (tmp_path / "schemathesis.toml").write_text(
        CONFIG.format(finished=finished, running=Claimer(service.http).claim())
    )
    options = ["--checks", CHECKS, "--seed", "1", "--max-examples", "20", "--phases", "examples,coverage,fuzzing"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", *options]
    done = subprocess.run([*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert 'route="put_output",status="400"' in service.http.get("metrics").text
