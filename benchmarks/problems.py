"""Problems unlike the arm and the maze. Those in HELD_OUT played no part in choosing the defaults.

In the first ones, a few of eight numbers are the measure, and the others only cost quality. Each changes one
thing about that. The last three follow pyribs' examples (ICAROS Lab), but for the changes
that docs/results/problems.md lists.
"""

import gymnasium
import numpy as np

from qd_envs import Evaluation


class Unbounded:
    """Nothing stops a search from leaving the measure's range, where quality is below 0."""

    solution_dim = feature_dim = 8
    axes, cells = 2, 20

    def __init__(self):
        self.measure_ranges = {"truth": [(-3, 3)] * self.axes}
        self.measure_dims = {"truth": (self.cells,) * self.axes}
        self.settings = {"iterations": 120, "batch_size": 50, "sigma": 0.3, "judgments": 200}
        self.settings["dims"] = self.measure_dims["truth"]
        self.fixed = np.random.default_rng(13)

    def initial_solutions(self, n, seed):
        self.rng = np.random.default_rng([seed, 13])
        return self.rng.normal(size=(n, 8))

    def features(self, solutions):
        return solutions

    def objective(self, solutions):
        truth, others = solutions[:, : self.axes], solutions[:, self.axes :]
        beyond = np.maximum(np.abs(truth) - 3, 0)
        return (
            100 - 20 * (others**2).mean(axis=1) - 2 * (truth**2).mean(axis=1) - 200 * (beyond**2).sum(axis=1)
        )

    def evaluate(self, solutions):
        return Evaluation(
            self.objective(solutions), self.features(solutions), {"truth": solutions[:, : self.axes]}
        )


class Flat(Unbounded):
    """Quality does not fall outside the measure's range either, so it gives no hint where to stop."""

    def objective(self, solutions):
        return 100 / (1 + (solutions[:, 2:] ** 2).mean(axis=1) / 3)


class HeavyTailed(Unbounded):
    def features(self, solutions):
        return np.exp(3 * solutions)


class Sparse(Unbounded):
    feature_dim = 200

    def __init__(self):
        super().__init__()
        self.weights = self.fixed.normal(size=(8, 200)) * (self.fixed.random((8, 200)) < 0.3)

    def features(self, solutions):
        return np.maximum(solutions @ self.weights - 1, 0)


class OneHot(Unbounded):
    feature_dim = 8 * 12

    def features(self, solutions):
        bins = np.digitize(solutions, np.linspace(-2.5, 2.5, 11))
        return np.eye(12)[bins].reshape(len(solutions), -1)


class BlowUps(Unbounded):
    """One evaluation in twenty gives wild features and an objective of -50,000."""

    def evaluate(self, solutions):
        result, wild = super().evaluate(solutions), self.rng.random(len(solutions)) < 0.05
        features = np.where(wild[:, None], self.rng.normal(0, 1000, solutions.shape), result.features)
        return Evaluation(np.where(wild, -50_000, result.objective), features, result.measures)


class Noisy(Unbounded):
    """It is scored without the noise."""

    def evaluate(self, solutions):
        result = super().evaluate(solutions)
        return Evaluation(self.rng.normal(result.objective, 20), result.features, result.measures)

    def true_objective(self, solutions):
        return self.objective(solutions)


class ThreeAxes(Unbounded):
    axes, cells = 3, 8


class OneAxis(Unbounded):
    axes, cells = 1, 100


class FiveAxes(Unbounded):
    axes, cells = 5, 4


class Drifting(Unbounded):
    """The features are mixed, and as the run goes on they shift by more than their first spread."""

    feature_dim = 16

    def __init__(self):
        super().__init__()
        self.mixing, self.drift = self.fixed.normal(size=(8, 16)) / 8**0.5, self.fixed.normal(size=16)
        self.batches = 0

    def features(self, solutions):
        self.batches += 1
        return solutions @ self.mixing + self.drift * self.batches / 60


class Cubed(Unbounded):
    """Both tails are heavy, and there are irrelevant features with Cauchy noise."""

    feature_dim = 16

    def features(self, solutions):
        return np.hstack([solutions + solutions**3, self.rng.standard_cauchy(solutions.shape)])


class PyribsExample:
    """``offset`` is added to the example's objective, so that a filled cell adds to the score."""

    offset = 0

    def __init__(self):
        self.measure_ranges, self.measure_dims = {"truth": self.ranges}, {"truth": self.cells}
        self.settings = {
            "iterations": self.iterations,
            "batch_size": 5 * self.batch_size,
            "sigma": self.sigma,
        }

    def initial_solutions(self, n, seed):
        return np.random.default_rng(seed).normal(0, self.sigma, (n, self.solution_dim))


class Sphere(PyribsExample):
    """The measures are the sums of each half of the clipped coordinates, which are the features."""

    solution_dim = feature_dim = 100
    ranges, cells = [(-256, 256)] * 2, (100, 100)
    iterations, batch_size, sigma, line_sigmas, bounds = 500, 36, 0.5, (0.5, 0.2), None

    def evaluate(self, solutions):
        objective = 100 - 100 * ((solutions - 2.048) ** 2).mean(axis=1) / (5.12 + 2.048) ** 2
        clipped = np.divide(5.12, solutions, out=solutions.copy(), where=np.abs(solutions) > 5.12)
        truth = clipped.reshape(-1, 2, 50).sum(axis=2)
        return Evaluation(objective, self.features(solutions, clipped), {"truth": truth})

    def features(self, solutions, clipped):
        return clipped


class RawSphere(Sphere):
    """The features are the coordinates, in which the measure folds back past ±5.12."""

    def features(self, solutions, clipped):
        return solutions


class ArmRepertoire(PyribsExample):
    """Twelve unit links, and minus the deviation of the angles. The features are the joints' positions."""

    solution_dim, feature_dim, offset = 12, 24, 1
    ranges, cells = [(-12, 12)] * 2, (100, 100)
    iterations, batch_size, sigma, line_sigmas, bounds = 700, 30, 0.1, (0.1, 0.2), [(-np.pi, np.pi)] * 12

    def evaluate(self, solutions):
        directions = solutions.cumsum(axis=1)
        joints = np.stack([np.cos(directions), np.sin(directions)], axis=2).cumsum(axis=1)
        return Evaluation(
            self.offset - solutions.std(axis=1), joints.reshape(-1, 24), {"truth": joints[:, -1]}
        )


class LunarLander(PyribsExample):
    """A linear policy, for 20 of the example's 300 iterations. It needs ``pip install box2d pygame-ce``.

    The measures are the position and the vertical speed at touchdown. The features are the whole observation
    there, and at three earlier steps.
    """

    solution_dim, feature_dim, offset = 32, 32, 600
    ranges, cells = [(-1, 1), (-3, 0)], (50, 50)
    iterations, batch_size, sigma, line_sigmas, bounds = 20, 30, 1.0, (1.0, 0.2), None

    def __init__(self):
        super().__init__()
        self.env = gymnasium.make("LunarLander-v3").unwrapped

    def episode(self, weights):
        seen, total, ended = [self.env.reset(seed=52)[0]], 0.0, False
        while not ended and len(seen) <= 1000:
            observation, reward, ended, *_ = self.env.step(int((weights.reshape(4, 8) @ seen[-1]).argmax()))
            seen.append(observation)
            total += reward
        seen = np.array(seen[1:], float)
        touching = np.flatnonzero(seen[:, 6:].any(axis=1))
        impact = seen[touching[0] if len(touching) else -1].copy()
        if not len(touching):
            impact[3] = seen[:, 3].min()
        return total, np.concatenate([impact, *seen[np.minimum([10, 25, 45], len(seen) - 1)]])

    def evaluate(self, solutions):
        totals, features = map(np.array, zip(*map(self.episode, solutions), strict=True))
        return Evaluation(totals + self.offset, features, {"truth": features[:, [0, 3]]})


DEVELOPMENT = [Unbounded, Flat, HeavyTailed, Sparse, OneHot, BlowUps, Noisy, ThreeAxes, Sphere, ArmRepertoire]
HELD_OUT = [OneAxis, FiveAxes, Drifting, Cubed, LunarLander]
