"""Users' names, shown as text."""


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
