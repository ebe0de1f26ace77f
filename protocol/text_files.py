"""Text as editors and shells really save it."""

import json
import re

_CONTROLS = r"[\x00-\x08\x0e-\x1a\x1c-\x1f]"  # all but white space and the escape of pasted colours
_CHARACTERS_PER_STRAY = 20  # Binary that passes for UTF-8 has far more of them.


def decode_text(data: bytes, *, mend: bool = False) -> str:
    """The text of a file, with no byte-order mark and with `\\n` line ends. ValueError if it is no text.

    The standard library tells UTF-8, UTF-16 and UTF-32 apart by their first bytes. Older encodings are refused: a
    detector that guesses at them also takes some sound UTF-8 for Windows-1252, and garbles it in silence.
    With `mend`, a stray control character, as a bad paste leaves in prose, becomes U+FFFD.
    """
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"it is binary, or line {line} is in an older encoding; save it as UTF-8") from None
    text = text.lstrip("\ufeff").removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z
    text, strays = re.subn(_CONTROLS, "\ufffd", text)
    if strays > (len(text) // _CHARACTERS_PER_STRAY if mend else 0):
        raise ValueError("it is binary, not text; save it as UTF-8 text")
    return re.sub(r"\r\r?\n|\r", "\n", text)
