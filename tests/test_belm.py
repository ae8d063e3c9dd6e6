import numpy as np
import pytest

from edgeelm.features.select import select


def ridge_cost(H, T, ridge):
    B = np.linalg.solve(H.T @ H + ridge * np.eye(H.shape[1]), H.T @ T)
    return ((T - H @ B) ** 2).sum() + ridge * (B**2).sum()


@pytest.mark.parametrize("seed", range(5))
def test_select_equals_trying_every_column(seed):
    rng = np.random.default_rng(seed)
    H, T = rng.normal(size=(60, 20)) @ rng.normal(size=(20, 20)), rng.normal(size=(60, 2))
    chosen, gains = select(H.T @ H, H.T @ T, 6, known=3, ridge=0.5)
    taken = [0, 1, 2]
    assert len(chosen) == 6
    for column, gain in zip(chosen, gains, strict=True):
        costs = {j: ridge_cost(H[:, [*taken, j]], T, 0.5) for j in range(20) if j not in taken}
        assert column == min(costs, key=costs.get)
        assert gain == pytest.approx(ridge_cost(H[:, taken], T, 0.5) - costs[column])
        taken.append(column)


def test_select_passes_over_repeated_and_empty_columns():
    a, b, t = np.random.default_rng(0).normal(size=(3, 30))
    H = np.column_stack([a, a, 0 * a, 2 * a, b])
    assert select(H.T @ H, H.T @ t, 4, known=2)[0].tolist() == [4]
