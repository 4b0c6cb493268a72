import pytest

from glsw.host.io.text import printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('5\' "β-lactamase" 酵素 a\\b', '5\' "β-lactamase" 酵素 a\\b'),
        ("a\tb\xa0c", "a b c"),
        ("a\r\nb\x85\u2028", r"a\x0d\x0ab\x85\u2028"),
        ("\x1b[2J\x00\x7f\x9b", r"\x1b[2J\x00\x7f\x9b"),
        ("a\u202eb\u2066", r"a\u202eb\u2066"),
        ("\udcff\U000e0001", r"\udcff\U000e0001"),
        ("a\u200cb", "a\u200cb"),
    ],
)
def test_printable(text, shown):
    assert printable(text) == shown
