"""Who may talk to the server: the Host and Origin checks, and the control token."""

from __future__ import annotations

import base64
import functools
import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from toolfarm.server.refusals import RefusalError
from toolfarm.server.settings import Settings, is_loopback


def hostname(authority: str) -> str:
    """`HOST[:PORT]` without the port and brackets; empty if it is anything else."""
    try:
        parts = urlsplit(f"//{authority}")
        parts.port  # noqa: B018 (reading it validates it)
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == authority and "@" not in authority else ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Access:
    def __init__(self, settings: Settings) -> None:
        self._token = settings.token.encode() if settings.token else None
        self._wide = not is_loopback(settings.host)
        names = [settings.host, settings.public_host or "", socket.gethostname() if self._wide else ""]
        names += [hostname(name) or name for name in settings.allow_hosts]
        self._hosts = {name.lower() for name in names if name}
        self._origins = {origin.rstrip("/").lower() for origin in settings.allow_origins}
        if settings.public_url:
            self._origins.add("/".join(settings.public_url.lower().split("/")[:3]))
        # Only acceptances are remembered, since a refusal raises.
        self.check_place = functools.lru_cache(maxsize=256)(self._check_place)

    def _check_place(self, host_header: bytes, origin_header: bytes | None) -> None:
        """Refuse a request that a page from another site made a browser send, directly or by rebinding its name."""
        host = host_header.decode("latin-1").lower()
        name = hostname(host)
        # Rebinding needs a name, so an address is safe; on loopback no other address can be right.
        known = is_loopback(name) or name in self._hosts or "*" in self._hosts or (self._wide and _is_address(name))
        if not name or not known:
            raise RefusalError(
                421,
                f"This server does not answer to the host {host[:100]!r}.",
                f"If that name is its own, start it with --allow-host {name[:100] or 'NAME'}.",
            )
        if origin_header is None:
            return
        origin = origin_header.decode("latin-1").lower()
        authority = origin.partition("://")[2]
        if not (authority == host or is_loopback(hostname(authority)) or {origin, "*"} & self._origins):
            raise RefusalError(
                403,
                f"Pages from {origin[:100]!r} may not use this server.",
                "If you trust that site, start the server with --allow-origin and the site's origin.",
            )

    def check_token(self, authorization: bytes) -> None:
        """Accept the token as a bearer token, or as the password of basic authentication, which browsers ask for."""
        if self._token is None:
            return
        scheme, _, given = authorization.partition(b" ")
        if scheme.lower() == b"basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                given = b""
        elif scheme.lower() != b"bearer":
            given = b""
        if not hmac.compare_digest(given.strip(), self._token):
            raise RefusalError(
                401,
                "The control API needs the token that the server was started with.",
                "Send `Authorization: Bearer TOKEN`. In a browser, give the token as the password.",
            )
