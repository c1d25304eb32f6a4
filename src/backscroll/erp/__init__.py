"""Declared, read-only tools that ask an ERP live. Nothing here touches the index."""

from backscroll.erp.tools import LiveTool, LiveTools

__all__ = ["LiveTool", "LiveTools"]
