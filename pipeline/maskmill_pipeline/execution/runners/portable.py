"""The graph on Flink, Spark, or any other job server of Beam's."""

from typing import Any

from maskmill.errors import MaskmillError
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.runners.remote import beam_options, remote_pipeline, watching
from maskmill_pipeline.execution.runners.shipping import shipping_options


class Portable(Runner):
    _result: Any = None

    def run(self) -> None:
        with scratch_folder() as scratch:
            options = beam_options(self.workload.runner, shipping_options(self.workload, scratch), known_only=False)
            pipeline = remote_pipeline(self.workload, self.workload.runner.runner, options)
            with watching(self.workload, self.channel, self.cancel):
                self._result = pipeline.run()
                if (state := self._result.wait_until_finish()) != "DONE":
                    raise MaskmillError(f"The runner's job has ended as {state}.", "Run the same command to go on.")

    def cancel(self) -> None:
        if self._result:
            self._result.cancel()
