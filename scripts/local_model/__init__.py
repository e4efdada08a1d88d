"""Runs both tool loops against a real model on loopback: `python3 -m scripts.local_model --help`."""
