"""Prints the usable GPUs' names as JSON, for a worker, which does not load PyTorch itself."""

import json

from maskmill_trainer.distributed.hardware import gpu_names

if __name__ == "__main__":
    print(json.dumps(gpu_names()))
