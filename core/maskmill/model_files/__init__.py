"""Models as they are stored: configs and files of weights. Nothing here needs PyTorch."""
