"""Matches callers against ALLOW_WRITE, DENY_WRITE and the other lists of users and hosts."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple


class Origin(NamedTuple):
    """Who makes a request, and from where. All but `user` is in lower case."""

    user: str
    domain: str  # UID_DOMAIN.
    host: str  # Empty for a remote user, who is known only by an address.
    addresses: tuple[str, ...]
    is_local: bool  # It is the manager's own host.
    claimed_host: str = ""  # The name that a remote user chose. Only DENY lists look at it.

    def __str__(self) -> str:
        return f"{self.user}@{self.domain}/{self.host or next(iter(self.addresses), '?')}"


class Entry(NamedTuple):
    """One entry of a list. `user` is empty if it names only a host."""

    user: str
    domain: str
    host: str


@lru_cache(maxsize=4096)
def parse(word: str) -> Entry:
    who, slash, host = word.partition("/")
    if _network(word) or not (slash or "@" in word):
        return Entry("", "*", word.lower())
    user, at, domain = who.rpartition("@")
    return Entry(user or "*" if at else who, domain.lower() if at else "*", host.lower() or "*")


def allows(words: list[str], origin: Origin) -> bool:
    """Whether an ALLOW list has the caller.

    A list of hosts alone also has the manager's host, whose name a site's pattern often misses.
    """
    entries = list(map(parse, words))
    if origin.is_local and all(_is_surely_host(entry) for entry in entries):
        return bool(entries)
    return any(_matches(entry, origin) for entry in entries)


def denies(words: list[str], origin: Origin) -> bool:
    """Whether a DENY list has the caller. A user who is named in full is denied in any domain."""
    origin = origin._replace(host=origin.host or origin.claimed_host)
    entries = (e._replace(domain="*") if _names_user(e) else e for e in map(parse, words))
    return any(_matches(entry, origin) for entry in entries)


def names(words: list[str], origin: Origin) -> bool:
    """Whether a list names the caller in full. A host or a wildcard would stand for everybody."""
    return any(_names_user(entry) and _matches(entry, origin) for entry in map(parse, words))


def _names_user(entry: Entry) -> bool:
    return bool(entry.user) and "*" not in entry.user


def _is_surely_host(entry: Entry) -> bool:
    """Whether an entry has no user. A single word may be a user's name."""
    return not entry.user and any(mark in entry.host for mark in ".:*")


def _matches(entry: Entry, origin: Origin) -> bool:
    if not entry.user:
        return entry.host == origin.user.lower() or _has_host(entry.host, origin)
    return (
        _fits(entry.user, [origin.user])
        and _fits(entry.domain, [origin.domain, origin.host])
        and _has_host(entry.host, origin)
    )


def _has_host(pattern: str, origin: Origin) -> bool:
    if network := _network(pattern):
        return any((one := _network(a)) and network.overlaps(one) for a in origin.addresses)
    if not origin.host:
        return _fits(pattern, ["", *origin.addresses])
    short, dot, _ = origin.host.partition(".")
    if not dot and pattern.startswith(f"{short}."):  # The host joined without its domain.
        return True
    full = origin.host if dot else f"{short}.{origin.domain}"
    return _fits(pattern, [full, short, *origin.addresses])


def _fits(pattern: str, texts: Iterable[str]) -> bool:
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return any(re.fullmatch(expression, text, re.IGNORECASE) for text in texts)


@lru_cache(maxsize=4096)
def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_network(text.replace("[", "").replace("]", ""), strict=False)
    return None
