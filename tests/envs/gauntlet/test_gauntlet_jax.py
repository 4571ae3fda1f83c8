"""The JAX gauntlet against the Numba kernel."""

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
from qd_envs.gauntlet.jax import make_rollout, make_scoring_fn, traced_network, traced_tick
from qd_envs.gauntlet.simulation import LIST
from qd_envs.gauntlet.stepping import GauntletSimulator
from qd_envs.maze import Layout

KEY = jax.random.key(0)
# Too many walls are in sight at once to unroll a loop over them.
SPOKES = np.exp(1j * np.linspace(0, 6, 30))[:, None] * [45, 70] + (150 + 150j)
CROWDED = Layout(SPOKES.view(float), start=(30, 30, 0), target=(270, 270, 20), bounds=(0, 0, 300, 300))


@pytest.mark.parametrize(
    "options",
    [{}, {"layout": CROWDED, "controller": "mlp", "hidden_sizes": (20, 9)}],
    ids=["neat", "crowded"],
)
def test_single_ticks_match_the_kernels_all_over_the_course(options):
    task, rng, count = make_task("gauntlet", **options), np.random.default_rng(0), 2048
    course, solutions = task.course, np.float32(rng.normal(0, 0.3, (count, task.solution_dim)))
    places = rng.uniform(0, [course.width, course.height], (3 * count, 2))
    places, headings = places[course.clearance(*places.T) > 10.01][:count], rng.uniform(-np.pi, np.pi, count)
    values = [*places.T, np.cos(headings), np.sin(headings), rng.uniform(-6, 6, count)]
    simulator, everyone = GauntletSimulator(task, count), np.ones(count, bool)
    simulator.states[:, :LIST] = np.reshape(values, (LIST, -1, 32)).swapaxes(0, 1)
    simulator.step(everyone, np.zeros((count, 2)))

    def rows():
        return simulator.states[:, :LIST].swapaxes(0, 1).reshape(LIST, count).copy()

    policy, tick = (
        task.policy(solutions),
        jax.jit(lambda weights, rows: traced_tick(task.world, *traced_network(task, weights), list(rows))),
    )
    wrong = blocked = 0
    for _ in range(10):
        before = rows()
        simulator.step(everyone, policy(simulator.observe()).astype(float))
        # Two roundings of a position beyond 512, and a few of the heading and the speed.
        wrong += (
            (abs(np.array(tick(solutions, before)) - rows()).T > [1.3e-4, 1.3e-4, 1e-5, 1e-5, 5e-5])
            .any(1)
            .sum()
        )
        blocked += (before[:2] == rows()[:2]).all(axis=0).sum()
    assert wrong <= 2  # A ray or a body that grazes a wall may round either way.
    assert blocked > 1000


def test_a_vmapped_rollout_gives_what_evaluate_does():
    """Some robots reach the goal early, and the last stretch is shorter than the others."""
    near = Layout([(0, 90, 90, 90)], start=(100, 40, 1.5), target=(100, 140, 30), bounds=(0, 0, 200, 200))
    task = make_task("gauntlet", layout=near, blend=2, episode_length=41, max_hidden=1)
    solutions = task.initial_solutions(500, seed=0) / 20
    solutions[0, 0] = np.nan
    with jax.enable_x64():
        ours = jax.jit(jax.vmap(make_rollout(task)))(solutions)
    assert ours.objective[0] == -np.inf
    ours, expected = jax.tree.map(lambda leaf: np.asarray(leaf)[1:], ours), task.evaluate(solutions[1:])
    same = abs(ours.features - expected.features).max(axis=1) < 0.01
    assert same.mean() > 0.97
    assert (expected.objective[same] == 100).sum() > 5
    np.testing.assert_allclose(ours.objective[same], expected.objective[same], atol=0.01)
    for name, measure in expected.measures.items():
        assert (ours.measures[name] == measure).all(axis=1)[same].mean() > 0.99


def test_qdax_map_elites_fills_its_repertoire_with_true_elites():
    task = make_task("gauntlet", layout=1000, controller="mlp", hidden_sizes=(2,), episode_length=60)
    emitter = MixingEmitter(
        None, partial(isoline_variation, iso_sigma=0.2, line_sigma=0.1), 1.0, batch_size=64
    )
    search = MAPElites(make_scoring_fn(task), emitter, partial(default_qd_metrics, qd_offset=0.0))
    centroids = compute_euclidean_centroids((36, 36), *np.transpose(task.measure_ranges["endpoint"]))
    repertoire, state, first = search.init(jax.numpy.asarray(task.initial_solutions(64, 0)), centroids, KEY)
    (repertoire, _, _), metrics = jax.lax.scan(search.scan_update, (repertoire, state, KEY), length=30)
    assert metrics["coverage"][-1] > 2 * first["coverage"]
    filled = np.isfinite(repertoire.fitnesses).ravel()
    endpoints = task.evaluate(repertoire.genotypes[filled]).measures["endpoint"]
    assert np.median(abs(endpoints - repertoire.descriptors[filled])) < 0.01
