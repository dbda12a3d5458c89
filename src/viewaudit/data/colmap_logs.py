"""Silencing COLMAP, which writes to the process's standard error and to files in the temporary folder."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_colmap() -> Iterator[None]:
    from pycolmap import logging

    level, logging.minloglevel = logging.minloglevel, logging.FATAL
    try:
        yield
    finally:
        logging.minloglevel = level
