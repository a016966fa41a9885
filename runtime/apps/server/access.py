"""Access control for the server: the API key, and for browsers the origin of the calling page."""

import hmac
from collections.abc import Collection, Mapping

from starlette.exceptions import HTTPException

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def require_key(expected: str | None, fields: Mapping[str, object]) -> None:
    """Answer 403 unless the request has the right API key. A server with no key ignores the one that is sent."""
    if expected is None:
        return
    if not (given := fields.get("api_key")):
        raise HTTPException(403, "this server needs an API key; send it as api_key")
    if not (isinstance(given, str) and hmac.compare_digest(_bytes(given), _bytes(expected))):
        raise HTTPException(403, "Invalid API key")  # clients compare this with LibreTranslate's words


def require_origin(allowed: Collection[str], headers: Mapping[str, str], own_host: str | None) -> None:
    """Answer 403 to a browser's request from a page whose origin is not allowed.

    A browser posts a form to any site without a preflight, so leaving out the CORS headers would only hide the reply.
    `own_host` is given when the server listens on loopback, where a page under any other name is DNS rebinding.
    """
    if (origin := headers.get("origin")) is None or origin in allowed or "*" in allowed:
        return
    host = headers.get("host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if origin.partition("://")[2] != host or (own_host and name not in (*_LOOPBACK_NAMES, own_host)):
        raise HTTPException(
            403, f"pages from {origin[:200]} may not call this server; start it with --allow-origin for them"
        )


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
