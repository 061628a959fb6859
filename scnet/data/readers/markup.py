"""XML that knows its line numbers and refuses entities."""

from typing import cast
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from scnet.data.listing import number
from scnet.errors import UserError

_LINE = " line"  # no real attribute has a space in its name


def parse_xml(data: bytes, name: str) -> Element:
    """The root element, with every tag in lower case."""
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        attributes[_LINE] = str(parser.CurrentLineNumber)
        builder.start(tag.lower(), attributes)

    def refuse_entity(*_: object) -> None:
        raise UserError(
            f"{name}, line {parser.CurrentLineNumber}: XML entities are not allowed in labels."
        )

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data.lstrip(), True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise UserError(f"{name}, line {error.lineno}: not valid XML ({cause}).") from None
    except UserError:
        raise
    except (ValueError, LookupError):
        raise UserError(
            f"{name} declares an encoding that cannot be read. Save it as UTF-8."
        ) from None
    return cast(Element, builder.close())


def fault(name: str, element: Element, cause: object) -> UserError:
    return UserError(f"{name}, line {element.get(_LINE)}: {cause}.")


def number_in(name: str, element: Element, tag: str) -> float:
    """The number in the child `tag`."""
    child = element.find(tag)
    if child is None:
        raise fault(name, element, f"<{element.tag}> has no <{tag}>")
    try:
        return number((child.text or "").strip())
    except ValueError as error:
        raise fault(name, child, error) from None
