import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.views.budget_text import describe
from protocol.quota import Reading, Window, from_codex, from_probe, from_rate_limit_event, from_status_line
from protocol.text_files import decode_text
from tests.core.budget.driver import DAY, HOUR, START, Driver, bucket, codex_limits

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
junk = st.sampled_from([None, True, [], {}, "", "\ud800", "nan", "1e999", 10**400, 1e308, 5e-324, -1]) | st.floats()
percents, times = st.integers(0, 100) | junk, st.integers(START - HOUR, START + DAY) | junk


def shape(**members):
    return st.fixed_dictionaries(members) | st.fixed_dictionaries({}, optional=members) | junk


codex_window = shape(usedPercent=percents, resetsAt=times, windowDurationMins=st.just(300) | junk)
claude_window = shape(used_percentage=percents, resets_at=times)
event_window = {"utilization": st.floats(0, 1) | junk, "resetsAt": times}
probe_bucket = shape(
    id=st.sampled_from(["five_hour", "seven_day"]) | junk,
    util=percents,
    resetEpoch=times,
    reset_after_seconds=percents,
    burn_rate_pct_per_hour=percents,
    burn_confident=st.just(True) | junk,
    runway_seconds=percents,
)
INPUTS = {
    from_codex: shape(primary=codex_window, secondary=codex_window),
    from_status_line: shape(
        session_id=junk,
        cost=shape(total_cost_usd=percents),
        rate_limits=shape(five_hour=claude_window, seven_day=claude_window),
    ),
    from_rate_limit_event: shape(
        status=st.just("rejected") | junk,
        rateLimitType=st.just("five_hour") | junk,
        unifiedWindows=shape(seven_day=shape(**event_window)),
        **event_window,
    ),
    from_probe: shape(
        ok=st.just(True),
        util=percents,
        fetched_at=times,
        rate_limited_until=times,
        buckets=st.lists(probe_bucket, max_size=3) | junk,
    ),
}


@pytest.mark.parametrize("parse", INPUTS)
@seeded
@given(data=st.data())
def test_whatever_a_parser_accepts_is_sound_and_can_be_logged_and_judged(parse, data):
    if reading := parse(data.draw(INPUTS[parse]), START):
        assert msgspec.json.decode(msgspec.json.encode(reading), type=Reading) == reading
        assert all(0 <= w.util <= 100 and 0 <= w.reset_epoch < START + 400 * DAY for w in reading.windows().values())
        pair = Driver()
        pair.take("claude", reading)
        pair.take("codex", reading)
        assert describe(pair.ledger, START)
        assert msgspec.json.decode(msgspec.json.encode(pair.view)) == pair.view


def test_codex_windows_are_placed_by_length_and_the_fuller_long_one_wins():
    day = {"usedPercent": 70, "windowDurationMins": 1440, "resetsAt": START + HOUR}
    reading = from_codex(codex_limits(weekly=(20, DAY)) | {"primary": day}, START)
    assert (reading.five_hour, reading.weekly) == (None, Window(70, START + HOUR, window_minutes=1440))
    pair = Driver()
    pair.take("codex", reading)
    assert "1-day: 70% used" in describe(pair.ledger, START)


def test_no_windows_is_no_reading():
    assert from_codex(codex_limits(), START) is None
    assert from_codex(codex_limits((99, HOUR)) | {"limitId": "one_model"}, START) is None
    assert from_status_line({"session_id": "a", "cost": {}}, START) is None
    assert from_rate_limit_event({"status": "allowed", "rateLimitType": "five_hour"}, START) is None


def test_a_rate_limit_event_is_in_shares_and_a_rejection_is_a_full_window():
    week = {"seven_day": {"utilization": 0.29, "resetsAt": START + DAY}}
    info = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": START + 9, "unifiedWindows": week}
    reading = from_rate_limit_event(info, START)
    assert (reading.five_hour, reading.weekly) == (Window(100, START + 9), Window(29, START + DAY))


def test_a_probe_reset_years_ahead_is_unknown_and_pauses_nothing():
    pair = Driver()
    pair.probe("codex", bucket("five_hour", 95, 900 * DAY))
    assert (pair.view["codex"]["fiveHour"]["resetEpoch"], pair.paused()) == (0, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, newline):
    text = "# 任务一 café 🙂\n\n- [ ] done\n"
    assert decode_text(text.replace("\n", newline).encode(encoding)) == text


def test_an_older_encoding_is_refused_with_its_line():
    with pytest.raises(ValueError, match=r"line 2 .* save it as UTF-8"):
        decode_text("# Title\n“ação”".encode("cp1252"))


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\x7fELF\2\1\1\0\0\0", bytes(8), "实现登录功能".encode("gbk")]
)
def test_binary_and_unknown_encodings_are_refused(data):
    with pytest.raises(ValueError, match="UTF-8"):
        decode_text(data)


@seeded
@given(st.binary())
def test_any_bytes_give_clean_text_or_a_remedy(data):
    try:
        text = decode_text(data)
    except ValueError as error:
        assert "save it as UTF-8" in str(error)
    else:
        assert not {"\0", "\r"} & set(text)
