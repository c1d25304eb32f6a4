"""`transfer`."""

from backscroll.config import Settings
from backscroll.index import transfer as copying
from backscroll.index.opening import transfer_sides
from backscroll.sync.claims import BULK_RUN
from backscroll.sync.report import ProgressReporter


def transfer(
    settings: Settings, *, back: bool = False, progress: ProgressReporter | None = None
) -> copying.Transferred:
    """Copy the site from the data folder to PostgreSQL, or `back`. It fetches nothing."""
    folder, database = transfer_sides(settings)
    source, target = (database, folder) if back else (folder, database)
    with database.storage.claim(BULK_RUN, wait=False), folder.storage.claim(BULK_RUN, wait=False):
        return copying.transfer(
            source, target, settings.departments, progress or ProgressReporter()
        )
