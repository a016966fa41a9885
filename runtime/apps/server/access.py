"""Decides who may call: by the API key, and for browsers by the page that the call comes from."""

import hmac
from collections.abc import Collection, Mapping

from edgenmt.runtime.apps.server.refusal import Refusal

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def require_key(expected: str | None, fields: Mapping[str, object]) -> None:
    """Without a key of its own the server ignores any, since some clients insist on sending one."""
    if expected is None:
        return
    if not (given := fields.get("api_key")):
        raise Refusal("this server needs a key; send it as api_key", 403)
    if not (isinstance(given, str) and hmac.compare_digest(_bytes(given), _bytes(expected))):
        raise Refusal("api_key is wrong; send the one that the server was started with", 403)


def require_origin(allowed: Collection[str], headers: Mapping[str, str], own_host: str | None) -> None:
    """A browser posts a form to any site unasked, so leaving out the CORS headers would only hide the reply.

    `own_host` is given on a loopback address. There, a page under any other name has pointed its own DNS at us.
    """
    if (origin := headers.get("origin")) is None or origin in allowed or "*" in allowed:
        return
    host = headers.get("host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if origin.partition("://")[2] != host or (own_host and name not in (*_LOOPBACK_NAMES, own_host)):
        raise Refusal(f"pages from {origin[:200]} may not call this server; start it with --allow-origin for them", 403)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
