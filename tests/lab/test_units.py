import pytest
from hypothesis import given
from hypothesis import strategies as st

from synclab.lab.units import format_bandwidth, format_duration, parse_bandwidth, parse_duration


@pytest.mark.parametrize(
    "text",
    [
        *("1Gbps", "1 Gbit/s", "125 MB/s", "1GbE", "1000 mbit/s", "1e3 Mb/s", "1 gbit", "125 Mbyte/s"),
        *("1GigE", "1 gigabit per second", "1000 Mbits / sec", "1\N{NO-BREAK SPACE}gbps", ".1e1 GBIT/S"),
    ],
)
def test_spellings_of_a_gigabit(text):
    assert parse_bandwidth(text) == 1e9


@pytest.mark.parametrize("text", ["0.5ms", "500 us", "500 µs", "5e-4 s", ".5 MS", "0.5 milliseconds"])
def test_spellings_of_half_a_millisecond(text):
    assert parse_duration(text) == 0.0005


@pytest.mark.parametrize("text", ["1e-3", 0.001])
def test_a_small_bare_number_is_seconds(text):
    assert parse_duration(text) == parse_duration("1 ms")


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_bandwidth, 100, "'100 Mbit/s' for bits"),
        (parse_bandwidth, "100 mb", "ambiguous"),
        (parse_bandwidth, "125 mb/s", "'125 MB/s' for bytes"),
        (parse_bandwidth, "1 GBPS", "'1 Gbit/s' for bits"),
        (parse_bandwidth, "100 Mbti/s", "Did you mean 'Mbit/s'"),
        (parse_bandwidth, "0 Mbit/s", "above 0"),
        (parse_bandwidth, "1,5 Gbit/s", "not a number"),
        (parse_duration, 5, "no unit"),
        (parse_duration, 0.05, "no unit"),
        (parse_duration, "-1 ms", "0 or more"),
        (parse_duration, "5 mss", "Did you mean 'ms'"),
    ],
)
def test_what_is_unclear_is_refused_with_the_fix(parse, text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


@given(st.floats(1e-3, 1e6))
def test_stored_quantities_read_back_unchanged(number):
    bits, seconds = parse_bandwidth(f"{number} Mbit/s"), parse_duration(f"{number} us")
    assert parse_bandwidth(format_bandwidth(bits)) == bits
    assert parse_duration(format_duration(seconds)) == seconds
