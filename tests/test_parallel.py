"""Threads, and what is kept between calls."""

import pickle

import pytest
from simulated import fitted, table
from threadpoolctl import threadpool_info, threadpool_limits

import bayespp as bp
from bayespp.support import ahead, serial_blas


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_every_blas_has_one_thread_until_the_last_caller_is_done():
    with threadpool_limits(2, "blas"):
        with serial_blas():
            with serial_blas():
                pass
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_reading_ahead_raises_an_error_in_its_place():
    def items():
        yield from (1, 2)
        raise KeyError

    read = ahead(items())
    assert [next(read), next(read)] == [1, 2]
    with pytest.raises(KeyError):
        next(read)


def test_what_a_fit_remembers_is_neither_sent_nor_used_for_other_draws():
    fit, rows = fitted("logistic"), table("logistic")[:3]
    whole, thinned = (bp.Policy(f, bp.ZeroOne()).decide(rows) for f in (fit, fit.thinned(100)))
    sent = pickle.loads(pickle.dumps(fit))
    assert vars(sent.model)["_last__prepared"] is None
    assert bp.Policy(sent, bp.ZeroOne()).decide(rows).equals(whole)
    assert (whole.margin != thinned.margin).all()
