"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches

from scnet.text import without_secrets


class UserError(ValueError):
    """Bad input. The message is complete: the command line prints it with no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))  # an address can be given in any wrong place


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: its likely spelling, or else every choice."""
    choices = sorted(known)
    if close := get_close_matches(name, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}."
