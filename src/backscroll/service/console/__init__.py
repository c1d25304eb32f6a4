"""The read-only console: a static page, and the routes that it calls with a token."""

from backscroll.service.console.routes import console_routes

__all__ = ["console_routes"]
