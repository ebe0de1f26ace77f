"""What a command line with `--on` may not say."""

import pytest

from cli.remote.request import Request
from protocol.errors import Refused


@pytest.mark.parametrize("words", [["-o", "night.md"], ["-onight.md"], ["--output=night.md"]])
def test_an_export_is_never_written_on_the_server(words):
    with pytest.raises(Refused, match="would write on the server"):
        Request(["export", *words])
