"""A connector's events and item reads, driven as a listener would drive them."""

import threading
from contextlib import closing, contextmanager
from queue import SimpleQueue

from backscroll.connectors import connect
from backscroll.connectors.protocol import Connected, Gap
from backscroll.sync.batch import IndexInventory


class Heard:
    def __init__(self, connector):
        self.connector = connector
        self.queue = SimpleQueue()
        self.all = []

    def next(self):
        self.all.append(self.queue.get(timeout=30))
        return self.all[-1]

    def until(self, wanted):
        """The events up to and with the first that equals `wanted`, or is of that class."""
        events = [self.next()]
        while events[-1] != wanted and type(events[-1]) is not wanted:
            events.append(self.next())
        return events


def open_connector(site):
    (name,) = site.settings.connections
    return closing(connect(site.settings, name))


@contextmanager
def watching(site, *, connected=True):
    stop = threading.Event()
    with open_connector(site) as connector:
        heard, events = Heard(connector), connector.watch(stop)
        thread = threading.Thread(target=lambda: list(map(heard.queue.put, events)))
        thread.start()
        try:
            if connected:
                assert [heard.next(), heard.next()] == [Connected(), Gap()]
            yield heard
        finally:
            stop.set()
            thread.join(10)
            assert not thread.is_alive()


def only_source(site):
    with site.index("dev") as index:
        (row,) = index.sources.all()
        return row.source


def item_records(site, connector, items=(), threads=()):
    """What `read_items` yields against the stored source. Nothing is stored."""
    items = items if isinstance(items, dict) else dict.fromkeys(items)
    with site.index("dev") as index:
        (row,) = index.sources.all()
        inventory = IndexInventory(index, row.key)
        return list(connector.read_items(row.source, inventory, items, threads))


def sync_items(site, monkeypatch, items=(), threads=()):
    """Run a sync whose read is `read_items`, so that its records meet the real writer."""
    items = items if isinstance(items, dict) else dict.fromkeys(items)
    with open_connector(site) as connector, monkeypatch.context() as patch:

        def read(self, source, inventory, *, full):
            return self.read_items(source, inventory, items, threads)

        patch.setattr(type(connector), "read", read)
        return site.sync()
