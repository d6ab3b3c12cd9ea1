"""Every tick's label is the number at which it stands, on axes of any range."""

from decimal import Decimal

import numpy as np
import pytest
from matplotlib.figure import Figure

from localopt.report.figures.ticks import count_axis, limits_around, number_axis, share_axis, value_axis

PLAIN = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "-0123456789-", ",%")


def number_in(label):
    digits = label.rstrip("⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
    if digits == label:
        return Decimal(label.translate(PLAIN))
    factor = digits.removesuffix("10").removesuffix("·") or "1"
    return Decimal(factor.translate(PLAIN)).scaleb(int(label[len(digits) :].translate(PLAIN)))


@pytest.fixture
def ticks_of():
    axes = Figure().subplots()

    def ticks(mark, limits, *arguments):
        axes.set_xlim(limits)
        mark(axes.xaxis, *arguments)
        assert axes.get_xlim() == tuple(limits)
        places = axes.get_xticks()
        numbers = list(map(number_in, axes.xaxis.get_major_formatter().format_ticks(places)))
        assert 2 <= len(numbers) <= 12, limits
        assert numbers == sorted(set(numbers))
        return places, numbers

    return ticks


def test_shares(ticks_of):
    random = np.random.default_rng(0)
    for _ in range(200):
        centre = random.choice([0, 1, random.random()])
        values = np.clip(centre + random.normal(size=3) * 10 ** random.uniform(-6, 0), 0, 1)
        places, numbers = ticks_of(share_axis, limits_around(values, 0.001))
        np.testing.assert_allclose(100 * places, np.array(numbers, float), rtol=1e-13)
        assert 0 <= numbers[0] < numbers[-1] <= 100


def test_counts(ticks_of):
    random = np.random.default_rng(1)
    for _ in range(300):
        low = random.choice([0, random.uniform(0, 3), random.uniform(0, 301)])
        limits = limits_around([low, min(low + 10 ** random.uniform(-3, 2.5), 301), np.inf], 0.5)
        places, numbers = ticks_of(count_axis, limits, random.integers(4, 7))
        np.testing.assert_allclose(places, [float(number.log10()) for number in numbers], rtol=1e-13)
        assert all(number == int(number) for number in numbers)


def test_differences(ticks_of):
    random = np.random.default_rng(2)
    for _ in range(200):
        span = 10 ** random.uniform(-9, 9)
        limits = -span * random.random(), span * random.random()
        places, numbers = ticks_of(number_axis, limits, 5)
        np.testing.assert_allclose(places, np.array(numbers, float), rtol=1e-13)


@pytest.mark.parametrize(
    "values",
    [
        [100_100, 100_200, 100_300],
        [1_234_567, 1_234_568],
        [0.1234561, 0.1234562],
        [-3e-9, 0, 1e-7],
        range(21),
    ],
)
def test_swept_values(ticks_of, values):
    places, numbers = ticks_of(value_axis, (values[0], values[-1]), list(values), 5)
    assert places.tolist() == list(map(float, numbers))
    assert set(places) <= set(values)
