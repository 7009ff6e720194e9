"""What every runner has."""

from maskmill.system.children import Channel
from maskmill_pipeline.execution.workload import Workload


class Runner:
    """Runs the graph, from a process of its own that ends with it."""

    def __init__(self, workload: Workload, channel: Channel) -> None:
        self.workload, self.channel = workload, channel

    @staticmethod
    def load() -> None:
        """Load what the runner's own module does not, while the command is still doing its checks."""

    def run(self) -> None:
        raise NotImplementedError

    def cancel(self) -> None:
        """Stop the work that the end of this process would not stop. Another thread calls this."""
