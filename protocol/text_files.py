"""Text as editors and shells really save it."""

import codecs
import re

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_CONTROLS = r"[\x00-\x08\x0e-\x1a\x1c-\x1f]"  # all but white space and the escape of pasted colours
_MULTIBYTE_RUN = rb"[\x80-\xff]{4}"  # Western text never has so many accents in a row; GBK and the like do


def decode_text(data: bytes) -> str:
    """The text of a file, with no byte-order mark and with `\\n` line ends. ValueError if it is no text."""
    try:
        text = _decode(data)
    except UnicodeDecodeError:
        raise ValueError("it is binary, or text in an unknown encoding; save it as UTF-8") from None
    text = text.lstrip("\ufeff").removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z
    if re.search(_CONTROLS, text):
        raise ValueError("it is binary, not text; save it as UTF-8 text")
    return re.sub(r"\r+\n|\r", "\n", text)


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if b"\0" in data:  # UTF-16 pads each ASCII character with a zero, on the side that tells the byte order
        return data.decode("utf-16-le" if data[1::2].count(0) >= data[::2].count(0) else "utf-16-be")
    try:
        return data.decode()
    except UnicodeDecodeError:
        if re.search(_MULTIBYTE_RUN, data):
            raise
        return data.decode("cp1252")
