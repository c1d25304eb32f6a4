"""Backscroll. Its commands, configuration, routes and JSON are public; no Python name is."""
