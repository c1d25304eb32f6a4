"""The configured credentials file, and no other: never the machine's default credentials."""

import json
from pathlib import Path
from typing import Any

from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from backscroll.errors import UsageError
from backscroll.text import decode

SCOPE = "https://www.googleapis.com/auth/drive.readonly"
GROUPS_SCOPE = "https://www.googleapis.com/auth/admin.directory.group.member.readonly"
MAX_FILE_BYTES = 100_000


def load_credentials(path: Path, subject: str | None, scope: str = SCOPE) -> Credentials:
    try:
        with path.open("rb") as file:
            info = json.loads(decode(file.read(MAX_FILE_BYTES)))
        return _from_info(info, subject, scope)
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read ({error.strerror}); check `credentials_file`."
        ) from None
    except (ValueError, TypeError, AttributeError, GoogleAuthError):
        # The library's own message may quote the key.
        raise UsageError(
            f"{path} is neither a service account's key nor a user's OAuth token with a "
            "`refresh_token`; download a JSON key for the service account."
        ) from None


def _from_info(info: dict[str, Any], subject: str | None, scope: str) -> Credentials:
    credentials: Credentials
    if info.get("type") == "service_account":
        credentials = service_account.Credentials.from_service_account_info(  # type: ignore[no-untyped-call]
            info, scopes=[scope], subject=subject
        )
        return credentials
    token = user.Credentials.from_authorized_user_info(info)  # type: ignore[no-untyped-call]
    if subject:
        raise UsageError("Only a service account can act for a `subject`; remove that key.")
    # The library ignores the file's `token_uri`.
    credentials = token.with_token_uri(info.get("token_uri") or token.token_uri)
    return credentials
