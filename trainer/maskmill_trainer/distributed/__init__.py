"""Devices and processes: choosing them, starting them, and how they agree."""
