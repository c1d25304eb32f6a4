"""Hermes cannot import Backscroll, so the installer puts a copy of `scope/inert.py` here."""

from backscroll.scope.inert import make_inert

__all__ = ["make_inert"]
