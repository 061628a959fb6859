"""An XML file that refuses entities, and can tell the line of an element at fault."""

from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers import expat

from scnet.data.listing import flag, number
from scnet.errors import UserError


class XmlFile:
    """`root` is the file's root element, with every tag in lower case."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._data = data.lstrip()  # the parser allows nothing before <?xml
        self._skipped_lines = data.count(b"\n", 0, len(data) - len(self._data))
        # The parser reads only encodings that spell markup in ASCII, or in ASCII padded with zeros.
        before, entity, _ = self._data.replace(b"\0", b"").partition(b"<!ENTITY")
        if entity:
            raise self._error(before.count(b"\n") + 1, "XML entities are not allowed in labels")
        try:
            self.root = fromstring(self._data)
        except ParseError as error:
            cause = f"not valid XML ({expat.ErrorString(error.code)})"
            raise self._error(error.position[0], cause) from None
        except ValueError, LookupError:
            raise self._error(1, "its encoding cannot be read. Save it as UTF-8") from None
        for element in self.root.iter():
            element.tag = element.tag.lower()

    def number(self, element: Element, tag: str) -> float:
        """The number in the child `tag`."""
        if (child := element.find(tag)) is None:
            raise self.fault(element, f"<{element.tag}> has no <{tag}>")
        try:
            return number((child.text or "").strip())
        except ValueError as error:
            raise self.fault(child, error) from None

    def flag(self, element: Element, tag: str) -> bool:
        try:
            return flag(element.findtext(tag))
        except ValueError:
            raise self.fault(element, f"<{tag}> must be 0 or 1") from None

    def fault(self, element: Element, cause: object) -> UserError:
        """The quick parser keeps no line numbers, so an error pays for a second pass."""
        lines: list[int] = []
        parser = expat.ParserCreate()
        parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
        parser.Parse(self._data, True)
        return self._error(lines[list(self.root.iter()).index(element)], cause)

    def _error(self, line: int, cause: object) -> UserError:
        return UserError(f"{self.name}, line {line + self._skipped_lines}: {cause}.")
