"""A database that is down, silent or cut off."""

import logging
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import quote

import pytest

from backscroll.errors import Outage
from backscroll.index.opening import open_store, storage_of
from backscroll.index.postgres import server as pool
from backscroll.scope.access import Caller
from backscroll.scope.redaction import Redactor
from backscroll.service.registry import Refusal, Registry
from backscroll.sync import live
from tests.support.company import TOKENS, Company, call, request
from tests.support.deployment import DATABASE_VARIABLE, wait_for
from tests.support.listening import ask, listening, soon
from tests.support.postgres import PASSWORD, ROLE, Cluster, shared_cluster
from tests.support.replicas import Replica
from tests.support.wire import Wire


def company_on(cluster, deploy):
    company = Company(lambda *toml, **env: deploy(*toml, **env, cluster=cluster))
    company.post = company.say("dev", "walrus")
    return company


@pytest.fixture
def company(deploy):
    company = company_on(shared_cluster(), deploy)
    with company.chat:
        company.sync()
        yield company


@pytest.fixture
def wire(company, monkeypatch):
    cluster = company.site.cluster
    with closing(Wire(cluster.port)) as wire:
        url = cluster.url(company.site.database).replace(f":{cluster.port}/", f":{wire.port}/")
        monkeypatch.setenv(DATABASE_VARIABLE, url)
        yield wire
        pool.close_servers(url)


@pytest.fixture
def own_cluster():
    with closing(Cluster()) as cluster:
        yield cluster


def refusal_of(registry, **arguments):
    with pytest.raises(Refusal) as caught:
        registry.call(Caller("dev"), "rag_search", {"query": "walrus"} | arguments)
    assert caught.value.status == 503
    return str(caught.value)


def items(registry):
    with suppress(Refusal):
        return [hit["items"] for hit in ask(registry, "rag_search", query="walrus")["hits"]]


def parts_of_address(site, port=None):
    port = port or site.cluster.port
    return PASSWORD, quote(PASSWORD, safe=""), ROLE, f":{port}", f"port {port}", f"'{port}'"


def test_serve_starts_in_an_outage_heals_and_never_shows_the_address(
    own_cluster, deploy, monkeypatch
):
    monkeypatch.setenv("BACKSCROLL_DEBUG", "1")
    company = company_on(own_cluster, deploy)
    site, shown = company.site, []
    with company.chat, closing(Replica(site, "a")) as replica:
        own_cluster.stop()
        url = replica.launch().url
        posts = [company.post]
        for crash in (True, False):
            answers = [
                call(url, "dev", query="walrus"),
                call(url, "dev", "rag_read", ref=company.post),
                call(url, "dev", "rag_count"),
                request(url, "/metrics", token=TOKENS["dev"]),
                request(url, "/console/overview", token=TOKENS["dev"]),
            ]
            for status, answer in answers:
                assert status == 503 and "PostgreSQL does not answer" in answer["error"]["message"]
            assert request(url, "/healthz")[0] == 200
            failed = site.cli("sync")
            assert failed.returncode == 1 and "PostgreSQL does not answer" in failed.stderr
            posts.append(company.say("dev", "walrus, meanwhile"))
            own_cluster.start()
            wait_for(lambda: set(site.messages("dev")) == set(posts), "it to catch up")
            status, answer = call(url, "dev", query="walrus")
            assert status == 200 and answer["hits"]
            shown += [answers, failed, answer, replica.metrics(TOKENS["dev"]), site.status()]
            own_cluster.stop(crash=crash)
        own_cluster.start()
    assert replica.server.returncode == 0 and "Unexpected" not in replica.said
    for part in parts_of_address(site):
        assert part not in replica.said + str(shown) and not site.holding(part)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (quote(PASSWORD, safe=""), "fake-wrong", "refused the log-in"),
        ("/site", "/absent", "no such database"),
        ("/site", "/site?sslmode=require&application_name=", "TLS"),
    ],
)
def test_a_refusal_is_explained_without_the_address(company, monkeypatch, caplog, old, new, cause):
    site = company.site
    monkeypatch.setenv(DATABASE_VARIABLE, site.cluster.url(site.database).replace(old, new))
    for name in ("", "backscroll", "psycopg"):
        caplog.set_level(logging.DEBUG, name or None)
    with closing(Registry(site.config)) as registry:
        assert cause in (message := refusal_of(registry))
    for part in (*parts_of_address(site), "fake-wrong", "127.0.0.1", "absent"):
        assert part not in caplog.text + message


def test_a_pasted_address_loses_its_password():
    url = f"postgresql://{ROLE}:{quote(PASSWORD, safe='')}@db.example.com:5432/backscroll"
    for text in (url, f"{DATABASE_VARIABLE}={url}", "host=db user=indexer password=Zk81xQ0pLm3"):
        redacted = Redactor([]).redact(text)
        assert "p%40ss" not in redacted and "Zk81xQ0pLm3" not in redacted


def test_a_connection_cut_in_mid_call_is_an_error_and_never_fewer_hits(company, wire):
    # The last is in a department that dev only reads.
    for statement in (b"live_status", b"bindings", b"postings", b"backscroll_d_company"):
        pool.close_servers()  # or the statement would be prepared already
        wire.cut_at = statement
        with closing(Registry(company.site.config)) as registry:
            assert "connection to PostgreSQL was lost" in refusal_of(registry)
            wire.cut_at = None
            assert items(registry) == [[company.post]]


def test_a_silent_server_is_given_up_and_then_not_waited_for(company, wire):
    with closing(Registry(company.site.config)) as registry:
        assert items(registry)
        wire.silent = True
        assert "PostgreSQL" in refusal_of(registry)
        server = storage_of(company.site.settings).server
        with ThreadPoolExecutor(8) as threads, pytest.MonkeyPatch.context() as patch:
            patch.setattr(server, "_add", None)  # no call tries to connect
            causes = set(threads.map(lambda _: refusal_of(registry), range(40)))
        assert ["does not answer" in cause for cause in causes] == [True]
        wire.silent = False
        soon(lambda: items(registry) == [[company.post]])


def test_a_forgotten_connection_is_given_up_but_a_slow_statement_is_not(company, wire):
    server = storage_of(company.site.settings).server
    seconds = pool.UNHEARD_SECONDS + 2 * pool.OVERDUE_SECONDS + 1

    def sleep():
        with server.connection() as connection:
            return connection.execute(f"SELECT 1 FROM pg_sleep({seconds})").fetchall()

    with ThreadPoolExecutor() as threads:
        with pytest.raises(Outage, match="was lost"), server.connection() as forgotten:
            wire.mute_existing()
            slow = threads.submit(sleep)
            forgotten.execute("SELECT 1")
        assert slow.result() == [(1,)]


def test_a_failure_to_list_the_sources_does_not_end_following_them(company, monkeypatch):
    real, failures = live.stored_sources, []

    def stored_sources(writer):
        if failures:
            raise failures.pop()
        return real(writer)

    def resolve(self, connections, real=live.LiveWriter.resolve):
        report = real(self, connections)
        failures.extend(next(once, []))
        return report

    once = iter([[Outage("The connection to PostgreSQL was lost.")]])
    monkeypatch.setattr(live, "stored_sources", stored_sources)
    monkeypatch.setattr(live.LiveWriter, "resolve", resolve)
    with listening(company.site, live=5):
        assert not failures


def test_callers_beyond_the_pools_limit_wait_their_turn(company):
    site, server = company.site, storage_of(company.site.settings).server
    callers, full = pool.MOST_CONNECTIONS + 10, threading.Event()
    sessions = f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{server.session_name}'"

    def hold(_):
        with server.connection() as connection:
            full.wait()
            return connection.backend

    with ThreadPoolExecutor(callers) as threads:
        backends = threads.map(hold, range(callers))
        try:
            wait_for(lambda: len(site.cluster.run(sessions)) >= pool.MOST_CONNECTIONS, "the pool")
        finally:
            full.set()
        assert len(set(backends)) <= pool.MOST_CONNECTIONS


def test_ctrl_c_ends_a_wait_for_the_writers_lock(company):
    site = company.site
    waiters = (
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' "
        f"AND datname = '{site.database}'"
    )
    with open_store(site.settings, "write") as store, store.lock:
        with site.start("sync", stderr=subprocess.PIPE, text=True) as run:
            wait_for(lambda: site.cluster.run(waiters), "it to wait")
            run.send_signal(signal.SIGINT)
            said = run.communicate(timeout=60)[1]
        assert run.returncode == 130 and "Traceback" not in said
        assert not site.cluster.run(waiters)
    assert site.sync().ok
