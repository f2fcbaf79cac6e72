"""`searchgym serve` and `searchgym openenv`."""

from typing import Any

from searchgym.core.errors import require_extra
from searchgym.indexes.catalog import open_index
from searchgym.indexes.retriever import DEFAULT_CACHE_SIZE

_MAX_MESSAGE = 1 << 20  # bytes, to OpenEnv


def _address(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in ("host", "port", "token") if name in options}


def serve(index: str, cache_size: int = DEFAULT_CACHE_SIZE, **options: Any) -> None:
    require_extra("serve")
    from searchgym.integrations.hosting import host_app
    from searchgym.integrations.server import RetrievalServer

    host_app(
        lambda: RetrievalServer(open_index(index, cache_size), **options),
        **_address(options),
        lifespan="off",
        ws="none",
    )


def openenv(**options: Any) -> None:
    require_extra("openenv")
    from starlette.middleware.body_limit import RequestBodyLimitMiddleware

    from searchgym.integrations.hosting import host_app
    from searchgym.integrations.openenv import make_app

    host_app(
        lambda: RequestBodyLimitMiddleware(make_app(**options), _MAX_MESSAGE),
        **_address(options),
        ws_max_size=_MAX_MESSAGE,
    )
