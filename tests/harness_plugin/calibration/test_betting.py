import numpy as np
import pytest

from harness_plugin.calibration import betting


def test_the_wealth_is_the_mean_of_the_products():
    limit, losses = 0.1, np.array([0, 0, 1, 0, 0, 0, 0, 1, 0, 0])
    wealth = sum(
        part * np.prod(1 + (1 - ratio) / (1 - limit) * (limit - losses))
        for ratio, part in betting._BETS.items()
    )
    assert np.exp(betting.log_wealth(10, 2, limit)) == pytest.approx(wealth)
    assert betting.log_wealth(0, 0, limit) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("limit", [0.02, 0.2, 0.6])
def test_a_rate_at_the_limit_passes_no_more_often_than_allowed_with_a_look_after_every_label(limit):
    """The exact chance, from the losses' distribution among the paths that have not passed."""
    paths = np.ones(1)
    for examples in range(1, 1201):
        paths = np.convolve(paths, [1 - limit, limit])
        few = np.arange(int(limit * examples) + 1)
        paths[few[betting.log_wealth(examples, few, limit) >= np.log(20)]] = 0
    assert 0.03 < 1 - paths.sum() <= 0.05


def test_the_watch_wins_nothing_on_average_at_the_limit():
    limit, expected = 0.3, 0
    for lost in (np.array(x, bool) for x in np.ndindex(*[2] * 6)):
        wealth, _ = betting.wealth_against(np.ones(6, bool), lost, limit)
        expected += np.exp(wealth[-1]) * np.prod(np.where(lost, limit, 1 - limit))
    assert expected == pytest.approx(6 / (betting._WATCH_HORIZON + 6))  # The stakes so far.


def test_a_long_good_record_does_not_hide_a_change():
    lost = np.append(np.arange(5000) % 100 == 0, np.arange(150) % 5 == 0)
    wealth, start = betting.wealth_against(np.ones(len(lost), bool), lost, 0.05)
    assert wealth[:5000].max() < 0 < np.log(20) < wealth[-1]
    assert start == 5000
