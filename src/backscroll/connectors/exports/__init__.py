"""Export files, recognised by their content and read without being unpacked."""

from pathlib import Path

from backscroll.connectors.exports.archive import EXPECTED, open_archive
from backscroll.connectors.protocol import Export
from backscroll.errors import UsageError


def open_export(path: Path) -> Export:
    """Raises `UsageError` for what is no export, or is past the limits."""
    # Imported here because both readers import this package.
    from backscroll.connectors.mattermost.export import MattermostExport, find_bulk_file
    from backscroll.connectors.slack.export import SlackExport, find_workspaces

    archive = open_archive(path)
    try:
        workspaces = find_workspaces(archive)
        # An upload deep inside an export may itself look like one.
        max_depth = min((folder.count("/") for folder in workspaces), default=None)
        if bulk_file := find_bulk_file(archive, max_depth):
            return MattermostExport(archive, bulk_file)
        if workspaces:
            return SlackExport(archive, workspaces)
        raise UsageError(f"{path} is not an export; {EXPECTED}")
    except BaseException:
        archive.close()
        raise
