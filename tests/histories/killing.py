"""Running a command in a forked process that gets SIGKILL part of the way through."""

import itertools
import os
import signal
import sys
import traceback
import warnings

import apsw

from backscroll.index.postgres.server import Connection

OS_CALLS = ("open", "os.rename", "os.remove", "os.mkdir", "http.client.send", "subprocess.Popen")


def run_until(moment, command):
    """Kill it before its `moment`th SQL statement, file operation or request; False if it ends.

    Counting, unlike a timer, lets a seed replay the kill. The caller must have no database open.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the other threads are idle servers
        child = os.fork()
    if child == 0:
        try:
            _count_down(moment)
            command()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), f"the writer ended with status {status}"
    return status != 0


def _count_down(moment):
    passed = itertools.count()

    def tick(*_):
        if next(passed) == moment:
            os.kill(os.getpid(), signal.SIGKILL)
        return True

    def on_os_call(event, arguments):
        if event in OS_CALLS and not str(arguments[0]).endswith((".py", ".pyc")):
            tick()

    apsw.connection_hooks.append(lambda connection: connection.set_exec_trace(tick))
    execute = Connection.execute
    Connection.execute = lambda *given, **options: tick() and execute(*given, **options)
    sys.addaudithook(on_os_call)
