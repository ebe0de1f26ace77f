import time

from rich.console import Console

from bridge.core.budget import queries, rules
from bridge.views.budget_text import describe
from cli.terminal.budget_explanation import explanation
from cli.terminal.budget_view import overview
from protocol.events.base import Record
from tests.core.budget.driver import DAY, HOUR, START, Driver, bucket


def shown(renderable):
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def test_a_bar_marks_the_pause_line_and_the_unknown_has_a_reason():
    pair = Driver()
    pair.codex((50, HOUR))
    screen = shown(overview(pair.ledger, START + 90))
    assert "█" * 17 + "░" * 13 + "┃░░░   50%  pause at 90%" in screen
    for words in ("read 2m ago from Codex", "unknown: no reading yet", "unknown (not reported)"):
        assert words in screen


def test_the_explanation_has_the_arithmetic_and_the_events():
    pair = Driver()
    pair.probe("codex", bucket("five_hour", 92, 5 * HOUR, rate=8))
    records = [Record(seq, at, event) for seq, (event, at) in enumerate(pair.log, 1)]
    screen = shown(explanation(pair.ledger, START, records))
    assert "98 - 4.00 - 2.00, at least 90 = 92.00" in screen
    assert "Codex tripped: 5-hour window at 92%, pause line 92%" in screen


def test_foreign_text_stays_text():
    pair = Driver()
    pair.step(rules.take_probe_failure(pair.ledger, "codex", "[/bold] \x1b[2J"))
    assert "failed: [/bold]  [2J" in shown(overview(pair.ledger, START))


def test_get_budget_has_the_two_figures_that_pacing_needs():
    pair = Driver()
    pair.probe("claude", bucket("seven_day", 50, DAY, rate=3, runway=60000) | {"five_hour_windows_left": 3.3})
    text = describe(pair.ledger, START)
    assert "5-hour windows of quota left: 3.3; 5-hour windows until the reset: 4.8" in text
    assert describe(Driver().ledger, START).startswith("Budget data is unavailable")


def test_times_are_logged_in_utc_and_shown_in_the_local_zone(monkeypatch):
    pair = Driver()
    pair.limit("codex", reset=HOUR)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        logged, shown = queries.pause_reason(pair.ledger, "codex", START), describe(pair.ledger, START)
    time.tzset()
    assert logged.endswith("It is expected to resume at about 09:00 UTC (in 1h).")
    assert "It is expected to resume at about 14:30 IST (in 1h)." in shown
