"""Prints the usable GPUs' names as JSON, for a worker, which does not load PyTorch itself."""

import json

import torch

from maskmill_trainer.distributed.hardware import gpu_count

if __name__ == "__main__":
    print(json.dumps([torch.cuda.get_device_name(index) for index in range(gpu_count("auto"))]))
