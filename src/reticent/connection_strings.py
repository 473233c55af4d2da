"""PostgreSQL's URLs and key=value strings: telling them from paths, and showing them without their secrets.

Only what is recognised is ever shown. A password that was not escaped runs on into the parts that follow it.
"""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

UNPARSED = "its connection string has an unknown parameter, or a character that must be escaped"
HOW_TO_ESCAPE = (
    "In a URL, write % as %25, a space as %20, @ as %40, / as %2F and & as %26. In a key=value string, put "
    "a value with spaces in single quotes. Or keep the password in ~/.pgpass or PGPASSWORD."
)

_SCHEMES = ("postgresql://", "postgres://")
_UNREADABLE = "postgresql://(not shown)"

# One pair is not always enough, since a path may begin `epsilon=1/` or `user=ann/`.
_PAIRS = re.compile(
    r"(?=\s*\w[\w ]*=).*?((^|[\s;])(host|hostaddr|dbname|service|\w*password)|\s(user|port))\s*=", re.I | re.S
)
_PAIR = re.compile(r"(\w+)\s*=\s*(?:'(?:\\.|[^\\'])*'|(?!')(?:\\.|[^\\\s])*)", re.S | re.A)

_HOST = r"(?:\[[^\]/@]*\]|[^:/@?,]*)(?::\d*)?"
_URL = re.compile(
    rf"""(?P<scheme>\w+://)
    (?![^/@]*[?&]\w*password=[^/]*@)  # libpq would end the user's name at an @ inside this password
    (?:(?P<user>[^:/@]*)(?::[^/@]*)?@|(?![^/]*@))
    (?P<place>{_HOST}(?:,{_HOST})*(?:/[^?]*)?)
    (?:\?(?P<query>.*))?""",
    re.S | re.X,
)
_PUBLIC_KEYWORD = re.compile(
    r"host|hostaddr|port|dbname|user|passfile|service|options|connect_timeout|client_encoding|tcp_user_timeout"
    r"|(fallback_)?application_name|keepalives\w*|replication|require\w+|channel_binding|ssl(?!password)\w*|gss\w+"
    r"|krbsrvname|target_session_attrs|load_balance_hosts|m(in|ax)_protocol_version|oauth_(issuer|client_id|scope)"
)
_MISPLACED_PASSWORD = re.compile(r"(password|pwd)\s*(=|%3d)|=\W*postgres(ql)?://", re.I)


def is_postgres(location: str) -> bool:
    return location.startswith(_SCHEMES) or bool(_PAIRS.match(location))


def connection_parameters(location: str) -> dict[str, Any] | None:
    """The arguments of `psycopg.connect`, or None if the string cannot be parsed safely."""
    import psycopg

    # Otherwise libpq might take part of a password for a host or a name, which it would send out and quote.
    if without_password(location) != _UNREADABLE:
        # libpq quotes what it cannot parse, so its error is neither shown nor chained.
        with suppress(psycopg.Error, UnicodeError):
            # Without an encoding of its own, a connection to a SQL_ASCII database gives bytes in place of text.
            return {"connect_timeout": 10, **psycopg.conninfo.conninfo_to_dict(location), "client_encoding": "UTF8"}
    return None


def without_password(location: str) -> str:
    if not is_postgres(location):
        return location
    shown = _public_url(location) if location.startswith(_SCHEMES) else _public_pairs(location)
    return _UNREADABLE if shown is None or _MISPLACED_PASSWORD.search(shown) else shown


def split_parameter(location: str, keyword: str) -> tuple[str, str | None]:
    """A URL without a parameter that libpq does not know, and its value. A URL that cannot be shown is left whole."""
    url = _URL.fullmatch(location)
    if not url or not url["query"] or _public_url(location) is None:
        return location, None
    pairs, start = url["query"].split("&"), f"{keyword}="
    if len(found := [pair for pair in pairs if pair.startswith(start)]) != 1:
        return location, None
    rest = "&".join(pair for pair in pairs if pair not in found)
    return (location[: url.start("query")] + rest).removesuffix("?"), unquote(found[0].removeprefix(start))


def _public_url(location: str) -> str | None:
    if not (url := _URL.fullmatch(location)):
        return None
    if "@" in url["place"] and ":" in location[url.end("scheme") : url.end("place")]:
        return None
    public = []
    for pair in filter(None, (url["query"] or "").split("&")):
        keyword, equals, _ = pair.partition("=")
        if equals and _PUBLIC_KEYWORD.fullmatch(keyword):
            public.append(pair)
        elif not equals or ("@" in pair and not keyword.endswith(("password", "secret"))):
            return None
    user = "" if url["user"] is None else f"{url['user']}@"
    return url["scheme"] + user + url["place"] + (f"?{'&'.join(public)}" if public else "")


def _public_pairs(location: str) -> str | None:
    if _PAIR.sub("", location).strip():
        return None
    pairs = list(_PAIR.finditer(location))
    public = [pair[0] for pair in pairs if _PUBLIC_KEYWORD.fullmatch(pair[1])]
    return location if len(public) == len(pairs) else " ".join(public) or "postgresql://"
