import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import PendulumEnv

from qd_envs import make_task
from qd_envs.gym import GymTask
from qd_envs.gym.policy import action_decoder, output_bounds, run_network
from qd_envs.task import Evaluation, join


def cart_extremes(observations):
    return observations[:, 0].min(), observations[:, 0].max()


def cartpole_by_hand(solution, seed):
    env = gymnasium.make("CartPole-v1")
    observations, done = [env.reset(seed=seed)[0]], False
    while not done:
        hidden = np.maximum(solution[:3] + observations[-1] @ solution[3:15].reshape(4, 3), 0)
        observation, _, terminated, truncated, _ = env.step(
            np.argmax(solution[15:17] + hidden @ solution[17:].reshape(3, 2))
        )
        observations.append(observation)
        done = terminated or truncated
    return np.array(observations, float)


def test_cartpole_matches_a_plain_loop():
    measures = {"cart": (cart_extremes, [(-2.4, 0), (0, 2.4)])}
    task = GymTask(
        "CartPole-v1", hidden_sizes=(3,), samples=50, episodes=2, seed=7, offset=1, measures=measures
    )
    solutions = task.initial_solutions(20, seed=0) + 0.01
    result = pickle.loads(pickle.dumps(task)).evaluate(solutions)
    for row, solution in enumerate(solutions):
        episodes = [cartpole_by_hand(solution, seed) for seed in (7, 8)]
        sampled = [
            episode[np.minimum(np.arange(10, 501, 10), len(episode) - 1)].ravel() for episode in episodes
        ]
        assert result.objective[row] == np.mean([len(episode) - 1 for episode in episodes]) + 1
        np.testing.assert_allclose(result.features[row], np.mean(sampled, axis=0))
        np.testing.assert_allclose(
            result.measures["cart"][row], np.mean(list(map(cart_extremes, episodes)), axis=0)
        )


def test_wrapping_the_maze_gives_the_mazes_own_returns_and_pictures():
    task = GymTask(
        gymnasium.make("qd_envs/Maze-v0", render_mode="rgb_array"), hidden_sizes=(8,), episode_length=10
    )
    maze = make_task("maze", episode_length=10, normalize=False)
    solutions = maze.initial_solutions(10, seed=0)
    np.testing.assert_allclose(
        task.evaluate(solutions).objective, maze.evaluate(solutions).objective, rtol=1e-3
    )
    frames = task.animate(solutions[0])
    assert frames.shape == (11, 400, 400, 3)
    np.testing.assert_array_equal(task.render(solutions[0]), frames[-1])


@pytest.mark.parametrize("name", ["Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_a_result_does_not_depend_on_its_batch(name):
    task = GymTask(name, episode_length=30)
    solutions = task.initial_solutions(6, seed=0)
    features = task.evaluate(solutions).features
    assert features.shape == (6, task.feature_dim)
    assert len(np.unique(features, axis=0)) > 1
    np.testing.assert_array_equal(task.evaluate(solutions[::-2]).features, features[::-2])
    assert task.evaluate([]).features.shape == (0, task.feature_dim)
    assert not hasattr(task, "render")


def test_episode_length_can_pass_the_registered_limit():
    task = GymTask("MountainCar-v0", episode_length=300)
    assert task.evaluate(np.zeros((1, task.solution_dim))).objective == -300


def act(space, sums):
    """The action of a network that has only biases."""
    outputs = np.empty(len(sums))
    run_network(np.array(sums, float), np.array([0, len(sums)]), np.empty(0), output_bounds(space), outputs)
    return action_decoder(space)(outputs)


def test_workers_change_no_result_even_of_an_id_that_only_this_process_knows(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Own-v0", lambda **options: PendulumEnv(**options))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    options = {"episode_length": 30, "g": 3.0, "measures": {"last": (lambda seen: seen[-1, 0], [(-1, 1)])}}
    alone, shared = (GymTask("Own-v0", workers=workers, **options) for workers in (1, 2))
    solutions = alone.initial_solutions(11, seed=0)
    np.testing.assert_equal(vars(shared.evaluate(solutions)), vars(alone.evaluate(solutions)))
    assert shared.evaluate([]).features.shape == (0, alone.feature_dim)


def test_joined_parts_keep_which_solutions_are_valid():
    own = SimpleNamespace(objective=[1.0], features=[[1.0]], measures={})
    part = Evaluation(np.array([2.0, 3.0]), np.zeros((2, 1)), valid=np.array([False, True]))
    assert join([own, part]).valid.tolist() == [True, False, True]
    assert join([own, own]).valid is None


def test_actions_of_every_kind_lie_in_their_space():
    space = spaces.Dict(
        bounded=spaces.Box(np.float32([[0, -3]]), np.float32([[1, 5]])),
        open=spaces.Box(np.float32([0, -np.inf]), np.inf),
        whole=spaces.Box(0, 9, (2,), np.int64),
        parts=spaces.Tuple(
            [spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, 5])]
        ),
    )
    for outputs in np.random.default_rng(0).normal(0, 10, (100, spaces.flatdim(space))):
        assert act(space, outputs) in space
    np.testing.assert_allclose(act(space["bounded"], np.arctanh([0.5, -0.5])), [[0.75, -1]])
    choice, flags, choices = act(space["parts"], [0, 0, 1, -1, 1, 1, 0, 0, 0, 1])
    assert (choice, flags.tolist(), choices.tolist()) == (1, [0, 1], [1, 7])


def test_errors_name_the_cause():
    with pytest.raises(ValueError, match="give an episode_length"):
        GymTask("Blackjack-v1")
    with pytest.raises(ValueError, match="cannot choose actions from Text"):
        action_decoder(spaces.Text(3))
    with pytest.raises(ValueError, match="offset must be a number"):
        GymTask("CartPole-v1", offset=np.nan)
    with pytest.raises(ValueError, match=r"'cart' must be \(function, ranges\)"):
        GymTask("CartPole-v1", measures={"cart": cart_extremes})
    task = GymTask("CartPole-v1", measures={"cart": (cart_extremes, [(0, 1)])})
    with pytest.raises(ValueError, match="'cart' has 1 ranges, but gave 2"):
        task.evaluate(task.initial_solutions(1, seed=0))
