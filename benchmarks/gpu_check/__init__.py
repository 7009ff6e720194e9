"""`make gpu-check`. The driver, the kit and the report import only Python's own library; the parts need PyTorch."""
