"""Work that is spread over threads gives what one thread gives."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from recbole_ext.system.threads import map_in_threads


def test_results_come_in_order_from_workers_of_one_thread_each(three_threads):
    together = threading.Barrier(3, timeout=30)

    def work(number):
        together.wait()
        return number, torch.get_num_threads()

    assert list(map_in_threads(work, range(30))) == [(number, 1) for number in range(30)]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3


def test_an_error_arrives_and_stops_the_rest(three_threads):
    begun = []

    def work(number):
        begun.append(number)
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(work, range(1000)))
    assert len(begun) < 10
