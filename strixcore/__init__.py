"""Drive Strix terminals from Python.

    with strixcore.connect() as hub:
        print(hub.run("uname -a").text)

These are the public names, with the result types in `strixcore.results`. Each is imported when it
is first used, because the CLI loads this file on every run.
"""

__version__ = "0.2.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import codec as codec
    from . import keys as keys
    from . import ring as ring
    from . import trust as trust
    from .client.agents import Agent as Agent
    from .client.commands import CommandFailed as CommandFailed
    from .client.commands import Unfinished as Unfinished
    from .client.events import EventsMissed as EventsMissed
    from .client.hub import Hub as Hub
    from .client.hub import connect as connect
    from .client.live_fleet import LiveFleet as LiveFleet
    from .client.session import Session as Session
    from .client.transfer import Tunnel as Tunnel
    from .errors import BadRequest as BadRequest
    from .errors import Forbidden as Forbidden
    from .errors import HubUnavailable as HubUnavailable
    from .errors import Internal as Internal
    from .errors import NotFound as NotFound
    from .errors import StrixError as StrixError
    from .errors import Unavailable as Unavailable
else:
    _MODULES = ["codec", "keys", "ring", "trust"]
    _NAMES = {
        "client.agents": "Agent",
        "client.commands": "CommandFailed Unfinished",
        "client.events": "EventsMissed",
        "client.hub": "Hub connect",
        "client.live_fleet": "LiveFleet",
        "client.session": "Session",
        "client.transfer": "Tunnel",
        "errors": "BadRequest Forbidden HubUnavailable Internal NotFound StrixError Unavailable",
    }
    __all__ = [*_MODULES, *" ".join(_NAMES.values()).split()]

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _MODULES:
            return import_module(f"{__name__}.{name}")
        for module, names in _NAMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
