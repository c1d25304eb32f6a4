"""Telling a channel that an unattended sync failed."""

import logging
from contextlib import closing, suppress

from backscroll.clock import DAY_MS, age_ms, now_ms
from backscroll.config import Settings
from backscroll.errors import StorageError
from backscroll.index.opening import storage_of
from backscroll.sync.report import Report

log = logging.getLogger("backscroll")

TIMEOUT_SECONDS = 10
REPEAT_AFTER_MS = 0.9 * DAY_MS  # a five-minute schedule must not post 288 times a day
WEBHOOK_ADVICE = (
    "To hear of a failed sync in a channel, put an incoming webhook's URL in .env and name its "
    "variable in `notify_url_env`."
)


def notify(settings: Settings, report: Report | None) -> None:
    """Post a notice unless the run went well. With no report, it could not run at all."""
    url = settings.optional_secret(settings.notify_url_env)
    if url is None:
        return
    if report is not None and report.ok:
        _remember(settings, "")
        return
    # Its readers may belong to any department, so it names no source, file or reason.
    departments = sorted({name for name, _ in report.problems if name}) if report else []
    where = f" in {', '.join(departments)}" if departments else ""
    text = f"Backscroll's scheduled sync failed{where}. `backscroll status` says why."
    if not _said_lately(settings, text) and _post(url, text):
        _remember(settings, text)


def _post(url: str, text: str) -> bool:
    import requests

    from backscroll.deadline import deadline

    try:
        with (
            deadline(TIMEOUT_SECONDS),
            requests.post(
                url,
                json={"text": text},
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,  # the body is of no interest
            ) as answer,
        ):
            trouble = None if answer.status_code < 300 else f"HTTP {answer.status_code}"
    except requests.RequestException as error:
        trouble = type(error).__name__  # its message holds the URL, which is a secret
    if trouble:
        log.warning("The failure notice was not delivered (%s); check `notify_url_env`.", trouble)
    return trouble is None


def _said_lately(settings: Settings, text: str) -> bool:
    with (
        suppress(StorageError),
        closing(storage_of(settings).open_ledger("read")) as ledger,
    ):
        said, time_ms = ledger.last_notice
        return said == text and age_ms(time_ms) < REPEAT_AFTER_MS
    return False


def _remember(settings: Settings, text: str) -> None:
    with suppress(StorageError), closing(storage_of(settings).open_ledger("write")) as ledger:
        ledger.note_notice(text, now_ms())
