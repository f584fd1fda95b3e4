"""The former home of `json_lines`."""

from .json_rows import json_lines

__all__ = ["json_lines"]
