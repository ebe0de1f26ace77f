"""HTML that is escaped by construction: a plain string is always text."""

import html
import re
from collections.abc import Iterable, Iterator

from bridge.views.markdown import FENCED
from protocol.visible import safe

VOID = ("input",)
INLINE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)|\*\*([^*\n]+)\*\*|^#{1,4} ([^\n`]+)$", re.MULTILINE)


class Html(str):
    """Made by `h`. Any operation on it gives a plain string, which would be escaped."""

    __slots__ = ()


# Text, `Html`, or any number of children. All else is left out, so that `task and h(...)` may stand among them.
Child = object


def h(selector: str, *children: Child, **attributes: str | int | float | None) -> Html:
    """`selector` is a tag and its classes, as `a.card`. `data_at` is written as `data-at`, and `look` adds classes."""
    tag, *classes = selector.split(".")
    attributes["class"] = " ".join(filter(None, [*classes, str(attributes.pop("look", None) or "")])) or None
    written = "".join(
        f" {name.rstrip('_').replace('_', '-')}" + ("" if value is True else f'="{html.escape(safe(str(value)))}"')
        for name, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{tag}{written}>" + ("" if tag in VOID else f"{joined(children)}</{tag}>"))


def joined(child: Child) -> Html:
    if isinstance(child, str):
        return child if isinstance(child, Html) else Html(html.escape(safe(child), quote=False))
    return Html("".join(map(joined, child)) if isinstance(child, Iterable) else "")


def inline(text: str) -> Iterator[Child]:
    """Code, bold and headings are set as such. No word is left out, and nothing becomes a link or an image."""
    end = 0
    for found in INLINE.finditer(text):
        yield text[end : found.start()]
        yield h("code", found[1]) if found[1] else h("strong", found[2] or found[3])
        end = found.end()
    yield text[end:]


def prose(text: str) -> Html:
    """Another's text, with its own lines."""
    text, end, blocks = safe(text).strip("\n"), 0, list[Html]()
    for fence in (*FENCED.finditer(text), None):
        if words := text[end : fence.start() if fence else None].strip("\n"):
            blocks += [h("p", inline(paragraph)) for paragraph in re.split(r"\n\n+", words)]
        if fence:
            label = fence[0].partition("\n")[0].strip(" `~")
            blocks.append(h("pre", label and h("small", label), h("code", fence[2])))
            end = fence.end()
    return h("div.prose", blocks) if blocks else Html()
