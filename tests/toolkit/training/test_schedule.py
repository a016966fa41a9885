import pytest

from edgenmt.toolkit.training.schedule import CS224nSchedule, Schedule


@pytest.mark.parametrize(("steps", "minutes"), [(3000, None), (None, 30), (3000, 600), (10**6, 30)])
def test_the_rate_fits_whichever_budget_ends_first(steps, minutes):
    schedule = Schedule(steps, minutes)
    rates = [schedule.rate_factor(step, step / 100) for step in (0, 99, 500, 1000, 2000, 2999)]
    assert rates == pytest.approx([0.005, 0.5, 1, 1, 0.5, 0.01])
    assert not schedule.is_over(2999, 29.99)
    assert schedule.is_over(3000, 30)


def test_a_short_budget_still_reaches_the_full_rate():
    assert Schedule(20, None).rate_factor(2, 0) == 1


def test_without_a_budget_a_stall_halves_the_rate_and_three_in_a_row_end_the_run():
    schedule, seen = Schedule(None, None), []
    for loss in (3.0, 2.0, 2.1, 1.9, 1.9, 1.8999, 2.0):
        schedule.record_dev_loss(loss)
        seen.append((schedule.rate_factor(1000, 1), schedule.is_over(1000, 1)))
    assert seen == [(1, False), (1, False), (0.5, False), (0.5, False), (0.25, False), (0.125, False), (0.0625, True)]


def test_the_cs224n_schedule_goes_back_after_five_stalls_in_a_row_and_stops_the_fifth_time():
    schedule = CS224nSchedule(None, None)
    assert schedule.rate_factor(0, 0) == 1
    losses = [3.0, *[3.0] * 4, 2.9999, *[3.0] * 24]
    assert [index for index, loss in enumerate(losses) if schedule.record_dev_loss(loss)] == [10, 15, 20, 25]
    assert (schedule.rate_factor(0, 0), schedule.is_over(0, 0)) == (1 / 16, False)
    schedule.record_dev_loss(3.0)
    assert schedule.is_over(0, 0)
