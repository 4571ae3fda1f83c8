import pickle
import threading
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from qd_envs import make_task
from qd_envs.gym import GymTask
from qd_envs.gym.policy import action_decoder, output_bounds, run_network
from qd_envs.robot.mlp import layers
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


@pytest.mark.parametrize(
    "name", ["Pendulum-v1", "FrozenLake-v1", "Blackjack-v1", "Ant-v5", "BipedalWalker-v3", "qd_envs/Maze-v0"]
)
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
    assert GymTask("qd_envs/Maze-v0").episode_length == 250
    maze = GymTask("qd_envs/Maze-v0", episode_length=300, objective="final_distance")
    assert maze.evaluate(np.zeros((1, maze.solution_dim))).objective == pytest.approx(-300 - 75)
    task = GymTask("MountainCar-v0", episode_length=300)
    assert task.evaluate(np.zeros((1, task.solution_dim))).objective == -300


def act(space, sums):
    """The action of a network that has only biases."""
    outputs = np.empty(len(sums))
    run_network(np.array(sums, float), np.array([0, len(sums)]), np.empty(0), output_bounds(space), outputs)
    return action_decoder(space)(outputs)


def assert_same(first, second):
    np.testing.assert_equal(vars(first), vars(second))


def plain_return(env, task, solution):
    """One policy's return, by a loop of our own."""
    (hidden_bias, hidden), (bias, matrix) = [(b[0], w[0]) for b, w in layers(solution[None], task.sizes)]
    observation, total = env.reset(seed=0)[0], 0.0
    for _ in range(task.episode_length):
        outputs = np.maximum(observation @ hidden + hidden_bias, 0) @ matrix + bias
        action = (env.action_space.high * np.tanh(outputs)).astype(np.float32)
        observation, reward, *ends, _ = env.step(action)
        total += reward
        if any(ends):
            break
    return total


def hopper(weak=False):
    env = gymnasium.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] /= 6 if weak else 1
    return env


def lander(weak=False):
    env = gymnasium.make("LunarLanderContinuous-v3")
    env.unwrapped.gravity /= 6 if weak else 1
    return env


@pytest.mark.parametrize("make", [hopper, lander])
def test_mujoco_and_box2d_keep_a_changed_gravity(make):
    task = GymTask(make(weak=True), episode_length=40)
    solutions = task.initial_solutions(4, seed=0)
    returns = task.evaluate(solutions).objective
    np.testing.assert_allclose(returns, [plain_return(make(True), task, s) for s in solutions], rtol=1e-4)
    assert not np.allclose(
        returns, GymTask(make(), episode_length=40).evaluate(solutions).objective, rtol=0.01
    )
    assert_same(GymTask(make, weak=True, episode_length=40).evaluate(solutions), task.evaluate(solutions))
    with pytest.raises(TypeError, match="would lose any change to it"):
        pickle.dumps(task)


class Tiring(gymnasium.RewardWrapper):
    """Remembers earlier episodes, beside something that can't be copied."""

    def __init__(self, env):
        super().__init__(env)
        self.steps, self.lock = 0, threading.Lock()

    def reward(self, reward):
        self.steps += 1
        return reward / self.steps


@pytest.mark.parametrize(
    ("name", "wrap", "made"),
    [
        ("Pendulum-v1", NormalizeObservation, False),
        ("Pendulum-v1", NormalizeObservation, True),
        ("Pendulum-v1", NormalizeReward, True),
        ("Pendulum-v1", Tiring, False),
        ("Hopper-v5", NormalizeObservation, True),
    ],
)
def test_wrappers_carry_nothing_from_one_policy_to_the_next(name, wrap, made):
    def make():
        return wrap(gymnasium.make(name))

    task = GymTask(make() if made else make, episode_length=20)
    solutions = task.initial_solutions(4, seed=0)
    expected = [plain_return(make(), task, solution) for solution in solutions]
    for order in (slice(None), slice(None, None, -1)):
        np.testing.assert_allclose(task.evaluate(solutions[order]).objective, expected[order], rtol=1e-4)


def test_wrappers_that_remember_nothing_share_one_environment():
    made = []

    def make():
        made.append(gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda value: -value))
        return made[-1]

    task = GymTask(make, episode_length=5, workers=1)
    made.clear()
    assert (task.evaluate(task.initial_solutions(5, seed=0)).objective > 0).all()
    assert len(made) == 1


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
