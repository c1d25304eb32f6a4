"""`doctor`: the configuration against the real services. It writes only the ERP log-in record."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from backscroll.config import Settings, load_settings
from backscroll.embed import Embedder
from backscroll.erp import LiveTools
from backscroll.errors import UsageError
from backscroll.extract.ocr import check_installed
from backscroll.findings import Finding, guarded
from backscroll.hermes.checks import check_plugin
from backscroll.hermes.profiles import DEFAULT_PROFILE, Profile, exposures, read_profiles
from backscroll.index.opening import open_store, storage_of
from backscroll.lookup.health import Health
from backscroll.rerank.client import RerankClient
from backscroll.retrieval.balance import measure_balance
from backscroll.scheduler import Schedule
from backscroll.scope.access import Tokens
from backscroll.setup.servers import IMPATIENT
from backscroll.setup.source_checks import check_sources
from backscroll.sync.notifying import WEBHOOK_ADVICE
from backscroll.sync.status import UNROUTED, Json, status, unhealthy
from backscroll.text import some_of

SHORTEST_TOKEN_CHARS = 16
_PROBE = "Backscroll doctor"  # the only text that the embedder is sent
# All that the reranker is sent: a question, a passage on something else, and the answer.
_QUESTION = "When does the office open?"
_PASSAGES = ("Bananas are rich in potassium.", "The office opens at nine.")


def examine(file: Path, home: Path | None) -> Iterator[Finding]:
    try:
        settings = load_settings(file)
    except UsageError as error:
        yield Finding("failed", "configuration", str(error))
        return
    yield Finding("ok", "configuration", str(file))
    yield from guarded("schedule", _schedule(settings))
    yield from guarded("tokens", _tokens(settings))
    yield from guarded("sources", check_sources(settings))
    yield from guarded("embedding", _embedding(settings))
    yield from guarded("reranker", _reranker(settings))
    for name in settings.erp.connections if settings.erp else ():
        yield from guarded(f"ERP {name}", _erp(settings, name))
    yield from guarded("OCR", _ocr(settings))
    yield from guarded("storage", _storage(settings))
    for name in settings.departments:
        yield from guarded(f"sync {name}", _last_sync(settings, name))
        yield from guarded(f"balance {name}", _balance(settings, name))
    if home is not None:
        yield from guarded("Hermes", _hermes(settings, home))


def _schedule(settings: Settings) -> Iterator[Finding]:
    due = Schedule(settings.schedule, settings.zone).next_after(datetime.now(UTC))
    yield Finding("ok", "schedule", f"next at {due:%Y-%m-%d %H:%M}, {settings.timezone}")
    if settings.notify_url_env:
        settings.secret(settings.notify_url_env)
        yield Finding("ok", "failure notice", f"to the webhook in {settings.notify_url_env}")
    else:
        yield Finding("ok", "failure notice", f"none. {WEBHOOK_ADVICE}")


def _tokens(settings: Settings) -> Iterator[Finding]:
    read = {other for department in settings.departments.values() for other in department.reads}
    for name, department in settings.departments.items():
        subject, remedy = f"token {name}", f"run `backscroll rotate-token -d {name}`"
        variable, token = department.token_env, settings.optional_secret(department.token_env)
        if variable is None:
            if name not in read:
                advice = "No bot can search it; give it a `token_env`, or put it in some `reads`."
                yield Finding("warning", subject, advice)
        elif token is None:
            yield Finding("failed", subject, f"{variable} is not set; {remedy}.")
        elif len(token) < SHORTEST_TOKEN_CHARS:
            yield Finding("warning", subject, f"{variable} is short enough to guess; {remedy}.")
        else:
            yield Finding("ok", subject, f"in {variable}")
    env = settings.path(".env")
    if env.is_file() and env.stat().st_mode & 0o077:
        yield Finding("warning", "tokens", f"Other users can read {env}; run `chmod 600` on it.")
    Tokens(settings)  # refuses one that two departments share


def _embedding(settings: Settings) -> Iterator[Finding]:
    if (embedding := settings.embedding) is None:
        yield Finding("ok", "embedding", "none, so search is by keyword only")
        return
    key = settings.secret(embedding.api_key_env) if embedding.api_key_env else None
    with closing(Embedder(embedding.model_copy(update=IMPATIENT), key)) as embedder:
        batches = list(embedder.embed([(None, _PROBE)]))
        for _, reason in (refusal for batch in batches for refusal in batch.rejected):
            raise UsageError(f"A test text was refused ({reason}); check `embedding.model`.")
        dimensions, of_queries = batches[0].vectors.shape[1], len(embedder.embed_query(_PROBE))
    if of_queries != dimensions:
        raise UsageError(
            f"Queries get {of_queries} dimensions and documents {dimensions}; choose a "
            "`query_model` that matches `model`."
        )
    with open_store(settings, "read") as store:
        for name in settings.departments:
            vectors = store.index(name).vectors
            if vectors.space == embedding.space and vectors.dimensions not in (0, dimensions):
                raise UsageError(
                    f"{embedding.model} now gives {dimensions} dimensions, and {name} holds "
                    f"{vectors.dimensions}; if the model did change, run `reindex --vectors`."
                )
    yield Finding("ok", "embedding", f"{embedding.model}, {dimensions} dimensions")


def _reranker(settings: Settings) -> Iterator[Finding]:
    if settings.reranker is None:
        return
    with closing(RerankClient(settings)) as reranker:
        unrelated, answer = reranker.score(_QUESTION, _PASSAGES)
    if answer > unrelated:
        yield Finding("ok", "reranker", "it ranks an answer above an unrelated sentence")
    else:
        advice = "check that `model` in [reranker] is a reranking model, and run `backscroll eval`."
        yield Finding("warning", "reranker", f"It did not rank an obvious answer first; {advice}")


def _balance(settings: Settings, name: str) -> Iterator[Finding]:
    balance = measure_balance(settings, name)
    if balance is None or settings.embedding is None:
        return
    if balance.model_adds_nothing:
        message = (
            f"{settings.embedding.model} seems to add nothing to keywords on this data: "
            f"{balance}. Choose a model that knows its language, and compare the two with "
            "`backscroll eval`."
        )
        yield Finding("warning", f"balance {name}", message)
    else:
        yield Finding("ok", f"balance {name}", str(balance))


def _erp(settings: Settings, name: str) -> Iterator[Finding]:
    with closing(LiveTools(settings)) as tools:
        yield Finding("ok", f"ERP {name}", tools.check(name))


def _ocr(settings: Settings) -> Iterator[Finding]:
    if settings.files.ocr:
        check_installed(settings.files.ocr_languages)
        yield Finding("ok", "OCR", f"Tesseract reads {settings.files.ocr_languages}")


def _storage(settings: Settings) -> Iterator[Finding]:
    yield from storage_of(settings).examine()


def _last_sync(settings: Settings, name: str) -> Iterator[Finding]:
    subject, report = f"sync {name}", status(settings, name)["departments"][name]
    if failures := [failure for failure in report["failures"] if not failure["permanent"]]:
        first = " ".join(filter(None, (failures[0]["source"], failures[0]["reason"])))
        remedy = "Once mended, run `backscroll sync`; `backscroll status` lists every failure."
        yield Finding("failed", subject, f"The last run failed: {first} {remedy}")
        return
    ailing = unhealthy(settings, report["sources"])
    unread = report["unread"] + [s["source"] for s in ailing if s["health"] == Health.INCOMPLETE]
    closed = [s["source"] for s in ailing if s["health"] in (Health.WITHDRAWN, Health.DELETED)]
    stale = [source for source in ailing if source["health"] == Health.STALE]
    if unread:
        problem = (
            f"It has not been read in full; run `backscroll sync`. Missing: {some_of(unread)}."
        )
        yield Finding("warning", subject, problem)
    if closed:
        remedy = "restore its access, or erase it with `backscroll forget --source`"
        yield Finding("failed", subject, f"Access to {some_of(closed)} was lost; {remedy}.")
    if stale:
        remedy = "run `backscroll sync`, and keep `serve` or cron running"
        yield Finding("failed", subject, f"It {_last_success(stale)}; {remedy}.")
    routed = [source for source in report["sources"] if source["state"] not in UNROUTED]
    sound = [source for source in routed if source["health"] in (Health.OK, Health.ARCHIVED)]
    if report["healthy"] and sound:
        yield Finding("ok", subject, _last_success(sound))
    if settings.embedding and report["unembedded"]:
        count = f"{report['unembedded']:,} of {report['chunks']:,} chunks"
        yield Finding("warning", subject, f"{count} have no vector yet; run `backscroll sync`.")


def _last_success(sources: list[Json]) -> str:
    oldest = min(datetime.fromisoformat(source["synced_at"]) for source in sources)
    return f"last succeeded at {oldest:%Y-%m-%d %H:%M}"


def _hermes(settings: Settings, home: Path) -> Iterator[Finding]:
    profiles, tokens = read_profiles(home), Tokens(settings)
    for profile in profiles:
        yield from _profile(settings, tokens, profile)
        if profile.department in settings.departments:
            subject, results = f"plugin {profile.name}", check_plugin(settings, home, profile)
            yield from guarded(subject, (Finding(kind, subject, text) for kind, text in results))
    # What only the operator can talk to is a smaller matter than a bot in a channel.
    in_chat = {profile.name for profile in profiles if profile.mattermost_token}
    for exposure in exposures(profiles):
        reader = exposure.reader
        yield Finding("failed" if reader in in_chat else "warning", f"bot {reader}", str(exposure))


def _profile(settings: Settings, tokens: Tokens, profile: Profile) -> Iterator[Finding]:
    name, subject = profile.name, f"bot {profile.name}"
    remedy = f"run `backscroll hermes install` with --profile {name}"
    if name == DEFAULT_PROFILE:
        remedy = "remove BACKSCROLL_TOKEN from its .env"
    opened = tokens.department(profile.backscroll_token or "")
    if profile.problem:
        yield Finding("failed", subject, profile.problem)
    elif not profile.backscroll_token and not profile.department:
        if name != DEFAULT_PROFILE:
            yield Finding("warning", subject, f"It is not connected; {remedy}.")
    elif opened is None:
        yield Finding("failed", subject, f"Its token opens no department; {remedy}.")
    elif opened != profile.department:
        meant = f"not {profile.department}" if profile.department else "and was not installed here"
        yield Finding("failed", subject, f"Its token opens {opened}, {meant}; {remedy}.")
    elif opened != name and name in settings.departments:
        advice = f"Its token opens {opened}, not {name}; unless you meant that, {remedy} -d {name}."
        yield Finding("warning", subject, advice)
    else:
        yield Finding("ok", subject, f"its token opens {opened}")
