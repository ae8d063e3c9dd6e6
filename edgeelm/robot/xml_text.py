"""Change attributes and elements of an XML file, and leave every other byte as it was."""

import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from edgeelm.robot.xml_file import COMMENT

_START_TAG = re.compile(rb"""<[^\s/>]+(?:\s+[^\s=]+\s*=\s*(?:"[^"]*"|'[^']*'))*""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")


class XmlText:
    """`root` is the document as it was given. Edits must not overlap; `edited` applies them."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._edits: list[tuple[int, int, bytes]] = []
        self._starts: dict[Element, int] = {}
        self._closes: dict[Element, int] = {}
        # Blanked, for the reasons in `read_xml`, and so that every offset still holds.
        self._plain = COMMENT.sub(lambda comment: b" " * len(comment[0]), content)
        body = self._plain.lstrip()
        builder, parser, skipped = TreeBuilder(), expat.ParserCreate(), len(content) - len(body)

        def start(name: str, attributes: dict[str, str]) -> None:
            self._starts[builder.start(name, attributes)] = skipped + parser.CurrentByteIndex

        def end(name: str) -> None:
            self._closes[builder.end(name)] = skipped + parser.CurrentByteIndex

        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.Parse(body, True)
        self.root = builder.close()

    def _spans(self, element: Element) -> tuple[int, int, int]:
        """Where its attributes end, its start tag ends, and the whole element ends."""
        attributes = _START_TAG.match(self._plain, self._starts[element]).end()  # type: ignore[union-attr]
        opened = self._plain.index(b">", attributes) + 1
        if self._plain[opened - 2 : opened] == b"/>":
            return attributes, opened, opened
        return attributes, opened, self._plain.index(b">", self._closes[element]) + 1

    def _indent(self, element: Element) -> bytes:
        """A new line, indented as the one on which the element starts."""
        start = self._starts[element]
        line = self._content[self._content.rfind(b"\n", 0, start) + 1 : start]
        return (b"\r\n" if b"\r\n" in self._content else b"\n") + line[
            : -len(line.lstrip()) or None
        ]

    def inside(self, element: Element) -> bytes:
        """What lies between the element's tags."""
        _, opened, end = self._spans(element)
        return self._content[opened : self._closes[element]] if end > opened else b""

    def set(self, element: Element, **values: str | None) -> None:
        """Set attributes, or with None remove them."""
        end = self._spans(element)[0]
        found = _ATTRIBUTE.finditer(self._plain, self._starts[element], end)
        present = {match[1].decode(errors="replace"): match for match in found}
        for key, value in values.items():
            quoted = quoteattr(value or "").encode("ascii", "xmlcharrefreplace")
            if key in present and value is None:
                self._edits.append((*present[key].span(), b""))
            elif key in present:
                self._edits.append((*present[key].span(2), quoted))
            elif value is not None:
                self._edits.append((end, end, b" " + key.encode() + b"=" + quoted))

    def replace(self, element: Element, content: bytes) -> None:
        self._edits.append((self._starts[element], self._spans(element)[2], content))

    def put(self, parent: Element, old: Element | None, *lines: str) -> None:
        """Write these lines in place of the child `old`, or if it is None as the first child."""
        if old is not None:
            return self.replace(old, self._indent(old).join(map(str.encode, lines)))
        attributes, opened, end = self._spans(parent)
        indent = self._indent(parent[0]) if len(parent) else self._indent(parent) + b"  "
        text = b"".join(indent + line.encode() for line in lines)
        if end > opened:
            return self._edits.append((opened, opened, text))
        closing = self._indent(parent) + f"</{parent.tag}>".encode()
        return self._edits.append((attributes, end, b">" + text + closing))

    def put_after(self, sibling: Element, line: str) -> None:
        end = self._spans(sibling)[2]
        self._edits.append((end, end, self._indent(sibling) + line.encode()))

    def edited(self) -> bytes:
        parts, place = [], 0
        for start, end, content in sorted(self._edits, key=lambda edit: edit[:2]):
            parts += [self._content[place:start], content]
            place = end
        return b"".join([*parts, self._content[place:]])
