"""Users' names, shown as text."""

import re

_ADDRESS = re.compile(
    r"\b(?:(?:rtsps?|rtmps?|https?|rtp|srt|tcp|udp):/|\w+://)"  # a Path merges the two slashes
    r"(?:/?[^\s/:]*:(?!\s|\d+[/\s.,:]).*@)?\S*",  # a password, unlike a port, may hold spaces
    re.IGNORECASE,
)
_SECRET_IN_PATH = re.compile(r"((?:pass|pwd|token|key|secret|auth)[a-z]*=).*", re.IGNORECASE)
_PUBLIC_FIELD = re.compile(r"(action|camera|channel|stream|subtype)=\w*", re.IGNORECASE)


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def without_secrets(text: str) -> str:
    """`text` with each address in it masked."""
    return _ADDRESS.sub(lambda found: masked_address(found[0]), text)


def masked_address(address: str) -> str:
    """With `***` for its user name, password and tokens.

    People do not escape passwords, so all before the last `@` is taken for one.
    """
    _, scheme, rest = re.split(r"(^.*?:/+)", address, maxsplit=1)
    login, at, place = rest.rpartition("@")
    if "?" in login or _SECRET_IN_PATH.search(login):  # the `@` may lie inside a later password
        return f"{scheme}***"
    path, mark, query = place.partition("?")
    fields = (field if _PUBLIC_FIELD.fullmatch(field) else "***" for field in query.split("&"))
    path = _SECRET_IN_PATH.sub(r"\1***", path)
    return scheme + ("***@" if at else "") + path + (mark and mark + "&".join(fields))
