"""Loopback stand-ins for ERPs that cannot be run here. All their data is fictional."""

import secrets
import threading
import time

from tests.support.loopback import LoopbackServer, Response


class ScriptedErp(LoopbackServer):
    """Answers with `answer`: a body, a `Response`, or a function from the request to either."""

    def __init__(self):
        super().__init__()
        self.answer = [{"name": "한빛상사", "cost": 7}]

    def use_tls(self, context):
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.origin = self.origin.replace("http:", "https:")

    def respond(self, request):
        request.target = request.handler.path  # as sent, before any decoding
        answer = self.answer(request) if callable(self.answer) else self.answer
        return answer if isinstance(answer, Response | None) else Response(answer)


class Ecount(LoopbackServer):
    """The zone, which is part of Ecount's host name, is the first part of the path here.

    Its limits are production's: ten minutes between log-ins and between zone look-ups, a second
    between single-item calls, and a block on the caller's address after ten failed log-ins.
    """

    def __init__(self):
        super().__init__()
        self.env = {
            "ECOUNT_COMPANY": "80001",
            "ECOUNT_USER": "BOTUSER",
            "ECOUNT_API_KEY": "fake-ecount-key",
        }
        self.sessions = set()
        self.expiry_status = 200
        self.stock = [
            {"WH_CD": "1", "WH_DES": "본사", "PROD_CD": "12404", "PROD_DES": "볼트", "BAL_QTY": "7"}
        ]
        self.failed_logins = 0  # with those over the quota, which the manual does not exempt
        self.over_quota = 0
        self.last_served = {}  # by path; clear it to let the time pass
        self._lock = threading.Lock()

    def respond(self, request):
        if request.method != "POST" or request.headers["Content-Type"] != "application/json":
            return _failure("Unsupported Media Type", 500)
        logging_in = request.path.endswith(("/Zone", "/OAPILogin"))
        with self._lock:
            if self.failed_logins >= 10:
                return Response("Forbidden", 403)
            if time.time() - self.last_served.get(request.path, 0) < (600 if logging_in else 1):
                self.over_quota += 1
                response = Response("Precondition Failed", 412)
            else:
                self.last_served[request.path] = time.time()
                response = self._answer(request)
            self.failed_logins += logging_in and bool(
                response.status != 200 or response.body["Error"]
            )
            return response

    def _answer(self, request):
        body = request.json()
        if request.path == "/oapi/OAPI/V2/Zone":
            known = body["COM_CODE"] == self.env["ECOUNT_COMPANY"]
            return _success({"ZONE": "CC"}) if known else _failure("Zone 정보가 없습니다.")
        action = request.path.removeprefix("/oapiCC/OAPI/V2/")
        if action == "OAPILogin":
            given = [body[key] for key in ("COM_CODE", "USER_ID", "API_CERT_KEY", "ZONE")]
            if given != [*self.env.values(), "CC"]:
                return _failure("API_CERT_KEY가 유효하지 않습니다.")
            self.sessions.add(session := f"{secrets.token_hex(8)}:CC-{secrets.token_hex(4)}")
            return _success({"Code": "00", "Datas": {"SESSION_ID": session}, "Message": ""})
        if action != "InventoryBalance/ViewInventoryBalanceStatusByLocation":
            return Response("Not Found", 404)
        if request.query.get("SESSION_ID") not in self.sessions:
            return _failure("로그인 하기 바랍니다.", self.expiry_status)
        rows = [row for row in self.stock if row["PROD_CD"] == body["PROD_CD"]]
        return _success({"TotalCnt": len(rows), "Result": rows})


def _success(data):
    return Response({"Data": data, "Status": "200", "Error": None})


def _failure(message, status=200):
    error = {"Code": 201, "Message": message, "MessageDetail": ""}
    return Response({"Data": None, "Status": "500", "Error": error}, status)
