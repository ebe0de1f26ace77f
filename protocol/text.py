"""Telling texts apart without keeping them."""

import zlib


def digest_of(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return f"{len(data)}-{zlib.crc32(data):08x}-{zlib.adler32(data):08x}"
