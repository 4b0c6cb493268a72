import threading

import pytest

from glsw.errors import InputError
from glsw.host.io import fasta


@pytest.fixture(autouse=True, params=[1, 16], ids=["one-core", "many-cores"])
def cores(request, monkeypatch):
    monkeypatch.setattr(fasta, "core_count", lambda: request.param)


def test_every_result_comes_in_order_before_a_later_fault():
    def items():
        yield from range(50)
        raise InputError("truncated")

    results = fasta.map_ahead(str, items())
    assert [next(results) for _ in range(50)] == [str(number) for number in range(50)]
    with pytest.raises(InputError, match="truncated"):
        next(results)


def test_only_a_few_items_are_taken_ahead_and_no_thread_is_left():
    items, before = iter(range(1000)), set(threading.enumerate())
    results = fasta.map_ahead(abs, items)
    assert [next(results) for _ in range(20)] == list(range(20))
    results.close()
    assert next(items) < 30
    assert set(threading.enumerate()) <= before
