"""What an operator must still see to after `install`."""

from collections.abc import Collection, Iterator

from backscroll.config import Settings
from backscroll.hermes.plugin.files import NAME, split_list
from backscroll.hermes.profiles import Profile
from backscroll.hermes.settings import TOOL_SEARCH, Config
from backscroll.hermes.yaml_text import lookup

SOUL_LINE = (
    "Before answering about our work, people, customers or decisions, call rag_search and cite "
    "its links; if it finds nothing, say so."
)


def advise(
    settings: Settings,
    department: str,
    profile: Profile,
    config: Config,
    keep: Collection[str],
) -> Iterator[str]:
    provider = lookup(config, ("memory", "provider"))
    if not profile.locked_down:
        yield "Anyone who can talk to this bot can use all its Hermes tools; add --lockdown."
    else:
        if provider and "memory" not in keep:
            yield f"The {provider} memory stays on without its tools; --keep memory spares them."
        if others := sorted(set(split_list(lookup(config, ("plugins", "enabled")))) - {NAME}):
            yield f"Lockdown leaves other plugins ({', '.join(others)}) on; check their tools."
    if profile.mattermost_token and not profile.allowed_channels:
        yield "This bot answers in any channel that it joins; set MATTERMOST_ALLOWED_CHANNELS."
    if lookup(config, TOOL_SEARCH) not in ("off", False):
        yield f'Newer Hermes releases may hide rag_search; set {".".join(TOOL_SEARCH)} to "off".'
    readable = [department, *settings.department(department).reads]
    if any(settings.department(name).restricted for name in readable):
        if profile.reach:
            yield (
                f"Restricted channels are not safe from this bot, which has {profile.reach[0]}; "
                "use --lockdown with no terminal."
            )
        if provider and provider != "holographic":
            yield (
                f"The {provider} memory may record answers in a restricted channel and recall "
                "them elsewhere; turn it off in this profile."
            )
