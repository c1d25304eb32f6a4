"""The HTTP/JSON executor: logging in, asking, and finding rows or an error in the answer."""

import json
import threading
from dataclasses import dataclass
from itertools import islice
from typing import Any

from backscroll.config import Settings
from backscroll.config.erp import (
    SECRET_PREFIX,
    HttpConnection,
    LoginStep,
    Request,
    Tool,
    names_in,
    placeholders,
)
from backscroll.erp.executor import Deadline, Fetched, detail, mask, secret
from backscroll.erp.rationing import LoginFailed, Rations, Session
from backscroll.erp.templates import expand, fill_json, fill_query, fill_text, fill_url
from backscroll.erp.transport import ABSENT, Answer, Transport
from backscroll.errors import BackscrollError
from backscroll.index.opening import storage_of
from backscroll.text import fold

# Shorter values, such as a user id or a zone, would match ordinary text.
MIN_MASKED_CHARS_IN_ROWS = 8
MIN_MASKED_CHARS_IN_ERRORS = 4
MAX_ROW_DEPTH = 32

_NEXT_PAGE_KEYS = ("@odata.nextLink", "odata.nextLink")
_QUOTA_STATUSES = (302, 412, 429)
_REMEDIES = {
    3: "redirects are never followed, so check `url`, or whether a quota is used up",
    401: "check the credentials",
    403: "check the account's rights",
    404: "there is no such record, or `path` is wrong",
    412: "a quota may be used up, so try again later",
    429: "a quota is used up, so try again later",
    5: "try again later",
}


@dataclass
class _Reply:
    answer: Answer
    secrets: set[str]  # whatever the request carried that must not be repeated


class HttpExecutor:
    def __init__(self, name: str, connection: HttpConnection, settings: Settings) -> None:
        self._name = name
        self._connection = connection
        self._settings = settings
        ca_file = settings.path(connection.ca_file) if connection.ca_file else None
        self._transport = Transport(name, ca_file)
        self._rations = Rations(name, connection, storage_of(settings))
        self._login_lock = threading.Lock()
        self._session: Session | None = None

    def fetch(self, tool: Tool, values: dict[str, Any], deadline: Deadline) -> Fetched:
        session = self._current_session(deadline)
        reply = self._call(tool, values, session, deadline)
        if self._connection.login and self._has_expired(reply.answer):
            session = self._current_session(deadline, expired=session)
            reply = self._call(tool, values, session, deadline)
        if problem := self._problem(reply):
            raise BackscrollError(f"ERP `{self._name}` {problem}.")
        return self._rows(tool, reply)

    def check(self, deadline: Deadline) -> str:
        session = self._current_session(deadline, checking=True)
        if self._connection.login:
            self._secrets([self._connection.url, self._connection.headers, self._connection.query])
            return "logged in"
        status = self._call(Request(), {}, session, deadline).answer.status
        return f"reached (HTTP {status}); only calling a tool tests the credentials"

    def _current_session(
        self, deadline: Deadline, *, expired: Session | None = None, checking: bool = False
    ) -> Session:
        """Calls that find the same session expired share one new log-in."""
        if not self._connection.login:
            return Session()
        if not self._login_lock.acquire(timeout=deadline.seconds_left()):
            raise deadline.error()
        try:
            if self._session is None or self._session is expired or checking:
                self._session = None
                self._session = self._rations.session(
                    lambda: self._log_in(deadline),
                    self._credentials(),
                    deadline,
                    expired=expired,
                    checking=checking,
                )
            return self._session
        finally:
            self._login_lock.release()

    def _credentials(self) -> bytes:
        """Everything that a log-in sends, and where."""
        base = self._connection.url
        steps = [
            [step.url or base, step.headers, step.templates] for step in self._connection.login
        ]
        kept = [step.keep for step in self._connection.login]
        return json.dumps([steps, kept, self._secrets(steps)]).encode()

    def _log_in(self, deadline: Deadline) -> Session:
        session = Session()
        for step in self._connection.login:
            reply = self._send(step, {}, session, deadline)
            kept = {name: dig(reply.answer.document, path) for name, path in step.keep.items()}
            problem = self._problem(reply)
            for name, value in kept.items():
                if not problem and (type(value) not in (str, int) or value == ""):
                    problem = f"gave no `{step.keep[name]}`; check the credentials and `keep`"
            if problem:
                raise self._login_error(problem, reply.answer)
            session.kept |= kept
            session.cookies.update(reply.answer.cookies)
        return session

    def _login_error(self, problem: str, answer: Answer) -> Exception:
        if answer.status >= 502:  # a gateway's error, so the ERP never saw the attempt
            return BackscrollError(f"Logging in to ERP `{self._name}` failed: it {problem}.")
        own_fault = answer.status >= 500 and not self._declared_error(answer)
        return LoginFailed(problem, refused=not own_fault and answer.status not in _QUOTA_STATUSES)

    def _call(
        self, request: Request, arguments: dict[str, Any], session: Session, deadline: Deadline
    ) -> _Reply:
        with self._rations.paced(deadline):
            return self._send(request, arguments, session, deadline)

    def _send(
        self, request: Request, arguments: dict[str, Any], session: Session, deadline: Deadline
    ) -> _Reply:
        base, headers, query = self._connection.url, self._connection.headers, request.query
        if isinstance(request, LoginStep):
            base, headers = request.url or base, request.headers
        else:
            query = query | self._connection.query
        templates = [base, headers, query, request.templates]
        credentials = self._secrets(templates) | session.kept
        values = arguments | credentials

        body, kind = None, None
        if request.body is not None:
            body, kind = json.dumps(fill_json(request.body, values)), "application/json"
        elif request.form is not None:
            body, kind = fill_query(request.form, values), "application/x-www-form-urlencoded"
        answer = self._transport.send(
            fill_url(base, request.path, values),
            query=fill_query(query, values),
            headers={"Accept": "application/json"}
            | ({"Content-Type": kind} if kind else {})
            | {name: fill_text(template, values) for name, template in headers.items()},
            body=body,
            cookies=session.cookies,
            deadline=deadline,
        )
        secrets = {str(value) for value in credentials.values()}
        secrets |= {cookie.value or "" for cookie in (*session.cookies, *answer.cookies)}
        secrets |= {
            expand(placeholder, values)
            for placeholder in placeholders(templates)
            if credentials.keys() & placeholder.names
        }
        for step in self._connection.login:
            secrets.update(self._secrets([step.headers, step.templates]).values())
        return _Reply(answer, secrets)

    def _secrets(self, templates: list[Any]) -> dict[str, str]:
        return {
            name: secret(self._settings, name.removeprefix(SECRET_PREFIX))
            for name in sorted(names_in(templates))
            if name.startswith(SECRET_PREFIX)
        }

    def _declared_error(self, answer: Answer) -> str:
        for path in self._connection.errors:
            if (found := dig(answer.document, path)) is not ABSENT and found:
                return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
        return ""

    def _has_expired(self, answer: Answer) -> bool:
        error = fold(self._declared_error(answer))
        return answer.status == 401 or any(fold(text) in error for text in self._connection.expired)

    def _problem(self, reply: _Reply) -> str | None:
        status, error = reply.answer.status, self._declared_error(reply.answer)
        secrets = [each for each in reply.secrets if len(each) >= MIN_MASKED_CHARS_IN_ERRORS]
        words = f" ({detail(error, secrets)})" if error else ""
        remedy = "check the arguments, the credentials and the declaration"
        if status >= 300:
            remedy = _REMEDIES.get(status) or _REMEDIES.get(status // 100, remedy)
            return f"answered HTTP {status}{words}; {remedy}"
        return f"reported an error{words}; {remedy}" if error else None

    def _rows(self, tool: Tool, reply: _Reply) -> Fetched:
        document = reply.answer.document
        if document is ABSENT:
            raise BackscrollError(f"ERP `{self._name}` did not answer in JSON; check `path`.")
        found = dig(document, tool.rows) if tool.rows else document
        if not isinstance(found, dict | list):
            raise BackscrollError(
                f"ERP `{self._name}` answered without rows at `{tool.rows}`; check the tool's "
                "`rows`, and list where this ERP reports failures in the connection's `errors`."
            )
        records = [found] if isinstance(found, dict) else found
        rows = [
            {path: dig(record, path) for path in tool.fields}
            for record in islice(records, tool.max_rows)
        ]
        if rows and all(value is ABSENT for row in rows for value in row.values()):
            raise BackscrollError(
                f"ERP `{self._name}` answered with none of the tool's `fields`; check them and "
                "`rows`, and list where this ERP reports failures in the connection's `errors`."
            )
        secrets = [each for each in reply.secrets if len(each) >= MIN_MASKED_CHARS_IN_ROWS]
        paged = isinstance(document, dict) and any(map(document.get, _NEXT_PAGE_KEYS))
        return Fetched(_masked(rows, secrets), more=paged or len(records) > tool.max_rows)


def dig(value: Any, path: str) -> Any:
    """Follow a path such as `result.0.name`, in which a key may itself hold dots."""
    if isinstance(value, list):
        head, _, rest = path.partition(".")
        if head.isdecimal() and int(head) < len(value):
            return dig(value[int(head)], rest) if rest else value[int(head)]
    elif isinstance(value, dict):
        if path in value:
            return value[path]
        for key in sorted(value, key=len, reverse=True):
            if path.startswith(f"{key}."):
                return dig(value[key], path[len(key) + 1 :])
    return None if value is None else ABSENT


def _masked(value: Any, secrets: list[str], depth: int = 0) -> Any:
    if depth > MAX_ROW_DEPTH:
        raise BackscrollError("An ERP row is nested too deeply; declare narrower `fields`.")
    if isinstance(value, dict):
        return {key: _masked(member, secrets, depth + 1) for key, member in value.items()}
    if isinstance(value, list):
        return [_masked(member, secrets, depth + 1) for member in value]
    if isinstance(value, str):
        return mask(value, secrets)
    return None if value is ABSENT else value
