"""Real `serve` replicas of one site."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from backscroll.directory.cache import FRESH_SECONDS
from backscroll.errors import Busy, StorageError
from backscroll.index.opening import open_store, storage_of
from backscroll.index.postgres.locks import lock_key
from backscroll.index.postgres.schema import department_layout, prepare
from backscroll.index.postgres.server import Server
from backscroll.threads import heir
from tests.support.chat_model import ChatModel
from tests.support.company import DEPARTMENTS, TOKENS, Company, call
from tests.support.deployment import wait_for
from tests.support.embeddings import EmbeddingServer, hashed_ngrams
from tests.support.erp import example
from tests.support.erp_servers import Ecount
from tests.support.failover import running_drill
from tests.support.hermes import HermesHome
from tests.support.postgres import shared_cluster
from tests.support.replicas import Replica, end_lock, leader_of, lock_holders, miss_a_sync
from tests.support.wire import Wire

YEARLY = 'schedule = "@yearly"'
ENDED = "The scheduled sync ended"


@pytest.fixture
def company(deploy):
    company = Company(lambda *toml, **env: deploy(*toml, **env, cluster=shared_cluster()))
    company.site.configure(company.toml(YEARLY))
    with company.chat:
        yield company


@pytest.fixture
def replica(company):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(closing(Replica(company.site, name)))


def found(replica, word, **options):
    status, answer = call(replica.url, "dev", query=word, **options)
    assert status == 200, answer
    return [item for hit in answer["hits"] for item in hit["items"]]


def test_one_of_those_started_together_leads_and_another_takes_over(company, replica):
    site, replicas = company.site, [replica(name) for name in "abc"]
    with ThreadPoolExecutor() as pool:  # on an empty database
        list(pool.map(lambda one: one.launch(schedule=one is not replicas[2]), replicas))
        assert list(pool.map(lambda one: found(one, "walrus"), replicas)) == [[]] * 3
    leader = leader_of(replicas)
    (other,) = (one for one in replicas[:2] if one is not leader)
    wait_for(lambda: ENDED in leader.said, "the first sync")
    post = company.say("dev", "walrus")
    wait_for(lambda: all(found(one, "walrus") == [post] for one in replicas), "a live update")
    gauges = [re.findall(r"\nbackscroll_leader (\d)", r.metrics(TOKENS["dev"])) for r in replicas]
    assert gauges == [[str(int(one is leader))] for one in replicas]
    assert not any("ERROR" in one.said for one in replicas) and ENDED not in other.said

    miss_a_sync(site)
    leader.kill()
    later = company.say("dev", "narwhal")
    wait_for(lambda: later in found(replicas[2], "narwhal"), "the stand-by to listen")
    wait_for(lambda: ENDED in other.said, "the missed sync")

    other.close()
    time.sleep(2)
    assert not lock_holders(site, "leader") and "This replica" not in replicas[2].said
    assert not [path for one in replicas for path in one.data.rglob("*") if path.is_file()]


def test_of_those_that_find_a_step_pending_one_runs_it(company):
    site, first = company.site, department_layout("dev")
    step = "SELECT pg_sleep(0.3); INSERT INTO failures VALUES ('', '', 'migrated')"
    for layout in (first, first._replace(migrations=(*first.migrations, step))):
        servers = [Server(site.cluster.url(site.database)) for _ in range(6)]
        with ThreadPoolExecutor(len(servers)) as pool:
            list(pool.map(prepare, servers, [layout] * len(servers)))
        for server in servers:
            server.close()
    reasons = site.cluster.run("SELECT reason FROM backscroll_d_dev.failures", site.database)
    assert reasons == [("migrated",)]


def test_a_deposed_leader_cannot_commit_on_any_thread_however_late(company):
    settings, storage = company.sync().settings, storage_of(company.site.settings)
    woken, outcomes = threading.Event(), []

    def write(value):
        try:
            with open_store(settings, "write", background=True) as store, store.lock:
                store.index("dev").database.set_setting("written", value)
        except StorageError as error:
            outcomes.append(str(error))
        else:
            outcomes.append(value)

    def run(thread):
        thread.start()
        thread.join()

    with storage.lead():
        with pytest.raises(Busy), storage.lead():
            pass
        run(heir("early", write, "in office"))
        sleeper = heir("late", lambda: woken.wait() and run(heir("later", write, "too late")))
        sleeper.start()
        end_lock(company.site, "leader")
        run(heir("unaware", write, "deposed"))
        with pytest.raises(StorageError, match="lost its lock"):
            storage.live_status_publisher()._write("{}")
        assert not storage.renew_lead()
    with storage.lead():  # a new tenure of the same process revives nothing of the old
        woken.set()
        sleeper.join()
        assert storage.renew_lead()
    assert outcomes[0] == "in office" and ["lost its lock" in o for o in outcomes[1:]] == [True] * 2
    with company.site.index("dev") as index:
        assert index.database.setting("written") == "in office"


def test_a_leader_whose_lock_is_ended_stores_nothing_that_it_was_fetching(company, replica):
    site, chat = company.site, company.chat
    asked, release = threading.Event(), threading.Event()

    def slow_model(texts):
        if any("walrus" in text for text in texts):
            asked.set()
            release.wait(60)
        return hashed_ngrams(texts)

    with EmbeddingServer(slow_model) as embedder:
        site.configure(company.toml(YEARLY, embedder.toml + "settle_seconds = 0"))
        company.sync()
        leader = replica("a").launch()
        wait_for(lambda: storage_of(site.settings).live_status().sources, "live sources")
        chat.now_ms -= 60_000
        company.say("dev", "walrus")
        assert asked.wait(60)
        leader.freeze()  # so that it cannot win the next election
        end_lock(site, "leader")
        storage = storage_of(site.settings)
        with site.cluster.connect(site.database) as rival:
            rival.execute(f"SELECT pg_advisory_lock({lock_key('leader')})")
            leader.thaw()
            wait_for(lambda: "stands by" in leader.said, "it to stand down")
            company.say("dev", "narwhal")
            assert lock_holders(site, "job embed-dev")  # so only its tenure can stop it
            release.set()
            wait_for(lambda: not lock_holders(site, "job embed-dev"), "its try at a commit")
            with site.index("dev") as index:
                assert index.database.column("SELECT vector FROM chunks") == [None]
            assert not found(leader, "narwhal", mode="keyword")
            assert not storage.live_status().sources
        wait_for(lambda: found(leader, "narwhal", mode="keyword"), "it to lead again")


def test_a_frozen_leader_loses_the_lead_and_all_its_locks(company, replica):
    site = company.sync()
    first = replica("a").launch()
    wait_for(lambda: storage_of(site.settings).live_status().sources, "live sources")
    second = replica("b").launch()
    with site.cluster.connect(site.database) as blocker, blocker.transaction():
        blocker.execute("LOCK backscroll_d_dev.chunk_texts IN EXCLUSIVE MODE")
        posts = [company.say("dev", "walrus")]
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'relation'"
        wait_for(lambda: site.cluster.run(waiting), "a commit to be under way")
        first.freeze()
    assert lock_holders(site, "writer")
    wait_for(lambda: found(second, "walrus") == posts, "the stand-by to store it", 40)
    company.chat.edit(posts[0], "narwhal")
    wait_for(lambda: found(second, "narwhal") == posts, "the edit")
    first.thaw()
    wait_for(lambda: "stands by" in first.said, "the old leader to stand down")
    assert second.leads and found(first, "narwhal") == posts and not found(first, "walrus")


def test_a_stand_by_hears_of_removals_and_fetches_a_thread_for_itself(company, replica):
    site, chat = company.site, company.chat
    by_person = DEPARTMENTS.replace('reads = ["company"]', 'access = "person"')
    site.configure(company.toml(YEARLY, departments=by_person.replace("acme/dev", "acme/plans")))
    plans = chat.add_channel("acme/plans", private=True)
    chat.join(plans, "minsu")
    root = chat.post(plans, "walrus", "minsu")
    company.sync()
    replica("a").launch()
    stand_by = replica("b").launch(schedule=False)
    inboxes = "SELECT 1 FROM backscroll_running.inboxes WHERE kind = 'members'"
    wait_for(lambda: len(site.cluster.run(inboxes, site.database)) == 2, "both to be in touch")
    wait_for(lambda: len(storage_of(site.settings).live_status().sources) == 5, "live sources")
    headers = {"Backscroll-Asker": chat.user_id("minsu"), "Backscroll-Direct": "1"}

    chat.events.muted = True  # as if the leader were a moment behind
    chat.reply(root, "unheard", "minsu")
    answer = call(stand_by.url, "dev", "rag_read", ref=root, headers=headers)[1]
    assert "unheard" in str(answer) and not answer["warnings"]
    chat.events.muted = False

    time.sleep(3)  # so that the leader's first gap has been passed on, and the answer is kept
    assert root in found(stand_by, "walrus", headers=headers)
    chat.leave(plans, "minsu")
    wait_for(lambda: not found(stand_by, "walrus", headers=headers), "removal", FRESH_SECONDS / 2)


def test_replicas_share_an_erps_session_pace_and_count_of_failures(company, replica):
    with Ecount() as ecount:
        hosts = ("oapi", "oapi{zone}")
        toml = example("ecount", {f"https://{h}.ecount.com": f"{ecount.origin}/{h}" for h in hosts})
        toml = company.toml(YEARLY, toml[toml.index("[erp.connections") :])
        company.site.configure(toml, company.env | ecount.env)
        replicas = [replica(name).launch(schedule=False) for name in "ab"]

        def stock(number):
            return call(replicas[number % 2].url, "sales", "erp_stock", product=str(number))

        with ThreadPoolExecutor(4) as pool:
            assert [status for status, _ in pool.map(stock, range(4))] == [200] * 4
        assert (len(ecount.sessions), ecount.over_quota) == (1, 0)

        ecount.last_served.clear()
        for one in replicas:
            one.configure(toml, company.env | ecount.env | {"ECOUNT_API_KEY": "fake-wrong"})
        assert stock(4)[0] == 502 and "next try in" in stock(5)[1]["error"]["message"]
        assert ecount.failed_logins == 1
        assert not any(path.is_file() for one in replicas for path in one.data.rglob("*"))
        assert not any(company.site.holding(secret) for secret in (*ecount.sessions, "fake-"))


@pytest.mark.xdist_group("hermes")
def test_the_real_hermes_answers_through_either_replica(company, replica, tmp_path):
    site, chat = company.sync(), company.chat
    leader = replica("a").launch()
    leader_of([leader])
    stand_by = replica("b").launch()
    with ChatModel() as model, closing(Wire(leader.port)) as balancer:
        hermes = HermesHome(tmp_path / "hermes", chat, model)
        bot = hermes.add_bot("sales", ["acme/sales"])
        where = ["--home", hermes.path, "--profile", "sales", "-d", "sales"]
        done = site.cli("hermes", "install", *where, "--url", f"http://127.0.0.1:{balancer.port}")
        assert done.returncode == 0, done.stderr

        def answers_through(one, word):
            balancer.far_port = one.port
            post = company.say("dev", f"the {word} ships on Friday")
            wait_for(lambda: found(one, word), "a live update")
            assert f"/pl/{post}" in bot.ask("when?", [("rag_search", {"query": word})]).text
            assert 'calls_total{outcome="ok",tool="rag_search"}' in one.metrics(TOKENS["sales"])

        with bot.running():
            answers_through(leader, "walrus")
            answers_through(stand_by, "narwhal")
            leader.kill()
            answers_through(stand_by, "dugong")


def test_kills_and_restarts_under_traffic_end_equal_to_a_clean_run(tmp_path):
    with running_drill(tmp_path, seed=1) as drill:
        for fault in drill.faults(4):
            drill.strike(fault)
        assert (drill.finish(), drill.wrong) == ([], [])
    assert drill.counts[200] and drill.counts["changes"]
