"""`rotate-token`: a new token for a department, and for the bots that hold the old one."""

import os
from pathlib import Path

from backscroll.config import Settings, load_settings
from backscroll.errors import UsageError
from backscroll.hermes import installer
from backscroll.hermes.profiles import read_profiles
from backscroll.setup.saving import TextFile, new_token


def rotate_token(settings: Settings, department: str, home: Path | None) -> list[str]:
    """Returns the profiles that were given the new token."""
    variable = settings.department(department).token_env
    if variable is None:
        raise UsageError(f"{department} has no token; give it a `token_env` in {settings.file}.")
    if os.environ.get(variable):
        raise UsageError(
            f"{variable} is set in the environment, which wins over .env; change it there and "
            "restart `serve`, or unset it."
        )
    holders = {
        profile.name: profile.backscroll_url
        for profile in (read_profiles(home) if home else ())
        if profile.department == department and profile.backscroll_url
    }
    env = TextFile(settings.path(".env"))
    env.set_variable(variable, new_token())
    env.save(private=True)
    settings = load_settings(settings.file)
    for name, url in holders.items():
        assert home is not None
        installer.install(settings, home=home, profile=name, department=department, url=url)
    return list(holders)
