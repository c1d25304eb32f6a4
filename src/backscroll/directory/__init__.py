"""Asking the chat platforms who an asker is, and what they may read."""

from backscroll.directory.identifying import Directory

__all__ = ["Directory"]
