"""How the Mattermost test server finds a route, and refuses."""

import re

from tests.support.loopback import Response

ROUTES = []


def route(method, pattern):
    def register(handler):
        ROUTES.append((method, re.compile(pattern.replace("{}", "([^/]+)")), handler))
        return handler

    return register


class ApiError(Exception):
    def __init__(self, status, error_id):
        body = {"id": error_id, "message": error_id, "detailed_error": "", "request_id": "r"}
        self.response = Response(body | {"status_code": status}, status)


def forbidden():
    return ApiError(403, "api.context.permissions.app_error")


def window(request):
    """The offset and size that `page` and `per_page` ask for."""
    size = min(int(request.query.get("per_page", 60)), 200)
    return int(request.query.get("page", 0)) * size, size
