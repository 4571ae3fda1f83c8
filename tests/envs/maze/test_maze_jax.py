from functools import partial

import jax
import numpy as np
import pytest
from qdax.core.containers.mapelites_repertoire import compute_euclidean_centroids
from qdax.core.emitters.mutation_operators import isoline_variation
from qdax.core.emitters.standard_emitters import MixingEmitter
from qdax.core.map_elites import MAPElites
from qdax.utils.metrics import default_qd_metrics

from qd_envs import make_task
from qd_envs.maze import Layout
from qd_envs.maze.jax import make_rollout, make_scoring_fn

KEY = jax.random.key(0)
NEAR_TARGET = Layout([(0.3, 0, 0.3, 0.6)], target=(0.15, 0.3, 0.08))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"layout": "snake", "quad": True},
        {"layout": NEAR_TARGET, "objective": "target", "episode_length": 33},
    ],
)
def test_a_vmapped_rollout_gives_what_evaluate_does(options):
    task = make_task("maze", **options)
    solutions = task.initial_solutions(300, seed=0)
    ours, expected = jax.jit(jax.vmap(make_rollout(task)))(solutions), task.evaluate(solutions)
    same = abs(ours.features - expected.features).max(axis=1) < 1e-3
    assert same.mean() > 0.9
    np.testing.assert_allclose(ours.objective[same], expected.objective[same], atol=0.05)
    np.testing.assert_array_equal(ours.measures["endpoint"], ours.features[:, -2:])
    assert (ours.measures["direction"] == expected.measures["direction"])[same].mean() > 0.99


def test_large_policies_are_scored_in_parts_and_in_order():
    task = make_task("maze", hidden_sizes=(128, 128), episode_length=10)
    solutions = task.initial_solutions(71, seed=0)
    with jax.enable_x64():
        _, _, extras = make_scoring_fn(task, "direction")(solutions, KEY)
    np.testing.assert_allclose(extras["features"], task.evaluate(solutions).features, atol=1e-4)


def test_bad_input():
    rollout = make_rollout(make_task("maze", episode_length=2))
    assert rollout(np.full(66, np.nan)).objective == -np.inf
    with pytest.raises(ValueError, match="66 weights, but got 65"):
        rollout(np.zeros(65))
    with pytest.raises(ValueError, match="random key"):
        make_rollout(make_task("maze", wheel_noise=0.1))(np.zeros(66))
    with pytest.raises(ValueError, match="endpoint, direction"):
        make_scoring_fn(make_task("maze"), "speed")


def test_qdax_map_elites_fills_its_repertoire_with_true_elites():
    task = make_task("maze", episode_length=50)
    emitter = MixingEmitter(
        None, partial(isoline_variation, iso_sigma=0.2, line_sigma=0.0), 1.0, batch_size=100
    )
    search = MAPElites(make_scoring_fn(task), emitter, partial(default_qd_metrics, qd_offset=0.0))
    genotypes = jax.numpy.asarray(task.initial_solutions(100, seed=0))
    repertoire, state, first = search.init(genotypes, compute_euclidean_centroids((20, 20), 0.0, 1.0), KEY)
    (repertoire, _, _), metrics = jax.lax.scan(search.scan_update, (repertoire, state, KEY), length=30)
    assert metrics["coverage"][-1] > 2 * first["coverage"]
    filled = np.isfinite(repertoire.fitnesses).ravel()
    endpoints = task.evaluate(repertoire.genotypes[filled]).measures["endpoint"]
    assert np.median(abs(endpoints - repertoire.descriptors[filled])) < 1e-4
