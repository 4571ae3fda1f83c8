import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from qd_envs import make_task
from qd_envs.maze import Layout

ARM, MAZE, GAUNTLET = "qd_envs/Arm-v0", "qd_envs/Maze-v0", "qd_envs/Gauntlet-v0"
NOISE = {"sensor_noise": 0.01, "wheel_noise": 0.002}
NEAR_TARGET = Layout([(0.3, 0, 0.3, 0.6)], target=(0.15, 0.22, 0.05))
MAZES = [
    {},
    NOISE,
    {"layout": NEAR_TARGET, "objective": "target", "hidden_sizes": (99, 99), "episode_length": 40},
    {"layout": NEAR_TARGET, "objective": "final_distance", "action_repeat": 2, "episode_length": 151},
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"), [(ARM, {}), (MAZE, {}), (MAZE, NOISE), (MAZE, {"minus_one_out_of_range": False})]
)
def test_check_env_finds_nothing(name, options):
    check_env(gymnasium.make(name, render_mode="rgb_array", **options).unwrapped)


def assert_info_matches(info, expected, rows, index=...):
    np.testing.assert_array_equal(info["features"][index], expected.features[rows])
    np.testing.assert_allclose(np.asarray(info["objective"])[index], expected.objective[rows], atol=1e-4)
    for name, values in expected.measures.items():
        np.testing.assert_array_equal(info["measures"][name][index], values[rows])


@pytest.mark.parametrize("options", MAZES)
def test_stepping_a_policy_gives_what_evaluate_gives(options):
    env = gymnasium.make(MAZE, normalize=False, **options)
    task = env.unwrapped.task
    solutions = task.initial_solutions(8, seed=0)
    expected = task.evaluate(solutions)
    for row, solution in enumerate(solutions):
        policy, total, info = task.policy(solution), 0, {}
        observation, _ = env.reset(options={"noise_keys": task.noise_keys([solution])})
        while not info:
            observation, reward, _, _, info = env.step(policy(observation))
            assert observation in env.observation_space
            total += reward
        assert total == pytest.approx(expected.objective[row], rel=1e-6)
        assert_info_matches(info, expected, row)


@pytest.mark.parametrize("options", MAZES)
def test_stepping_many_policies_gives_what_evaluate_gives(options):
    envs = gymnasium.make_vec(MAZE, 70, **options)
    solutions = envs.task.initial_solutions(70, seed=1)
    expected, policy, waiting = envs.task.evaluate(solutions), envs.task.policy(solutions), np.ones(70, bool)
    observations, _ = envs.reset(options={"noise_keys": envs.task.noise_keys(solutions)})
    while waiting.any():
        observations, _, terminated, truncated, info = envs.step(policy(observations))
        if (ended := waiting & (terminated | truncated)).any():
            assert_info_matches(info, expected, ended, ended)
            waiting &= ~ended


def test_the_arm_is_posed_in_one_step():
    env = gymnasium.make(ARM, joints=2, render_mode="rgb_array")
    env.reset()
    observation, reward, terminated, truncated, info = env.step(np.array([0.5, -0.5]))
    assert (terminated, truncated) == (True, False)
    assert reward == pytest.approx(100 * (1 - np.pi**2 / 4))
    np.testing.assert_allclose(observation, [0, 1, 1, 0], atol=1e-7)
    assert_info_matches(info, make_task("arm", joints=2).evaluate([[np.pi / 2, -np.pi / 2]]), 0)
    rows, columns = np.nonzero((env.render() == (0xE8, 0x56, 0x4A)).all(axis=2))
    np.testing.assert_allclose([columns.mean(), rows.mean()], [200 + 96, 200 - 96], atol=1)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "options"),
    [(ARM, {}), (MAZE, {"layout": NEAR_TARGET, "objective": "target", "episode_length": 7})],
)
def test_the_native_vector_environment_behaves_as_sync_does(name, options, mode):
    options = options | {"num_envs": 35, "render_mode": "rgb_array"}
    native = gymnasium.make_vec(name, autoreset_mode=mode, **options)
    sync = gymnasium.make_vec(
        name, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options
    )
    assert native.metadata["autoreset_mode"] is mode
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
    assert data_equivalence(native.reset(seed=0), sync.reset(seed=0), exact=True)
    for actions in np.random.default_rng(0).uniform(-0.3, 1, (20, *native.action_space.shape)):
        result = native.step(actions)
        assert data_equivalence(result, sync.step(actions), exact=True)
        if mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (native, sync)]
            assert data_equivalence(*resets, exact=True)
    np.testing.assert_array_equal(native.render(), sync.render())


def test_max_episode_steps_truncates_the_vector_environment():
    envs = gymnasium.make_vec(MAZE, 2, max_episode_steps=3)
    envs.reset()
    assert [envs.step(np.ones((2, 2)))[3][0] for _ in range(8)] == [0, 0, 1, 0, 0, 0, 1, 0]


LIMITS = [
    (MAZE, {}, 250, {}),
    (MAZE, {"max_episode_steps": 1000}, 1000, {"episode_length": 1000}),
    (MAZE, {"max_episode_steps": 100}, 100, {"episode_length": 100}),
    (MAZE, {"episode_length": 400}, 400, {"episode_length": 400}),
    (MAZE, {"episode_length": 400, "max_episode_steps": 250}, 250, {}),
    (MAZE, {"episode_length": 40, "max_episode_steps": 300}, 40, {"episode_length": 40}),
    (MAZE, {"action_repeat": 4}, 63, {"action_repeat": 4}),
    (MAZE, {"action_repeat": 4, "max_episode_steps": 90}, 90, {"action_repeat": 4, "episode_length": 360}),
    (GAUNTLET, {}, 360, {}),
    (GAUNTLET, {"max_episode_steps": 500}, 500, {"episode_length": 500}),
]


@pytest.mark.parametrize(("name", "options", "steps", "same_task"), LIMITS)
def test_either_time_limit_ends_the_episode_with_its_scores(name, options, steps, same_task):
    task = make_task("maze" if name == MAZE else "gauntlet", **same_task)
    solutions = task.initial_solutions(1, seed=0)
    env = gymnasium.make(name, **options)
    assert env.spec.max_episode_steps == steps
    vectors = [gymnasium.make_vec(name, 1, mode, **options) for mode in (None, "sync")]
    for each in (env, gymnasium.make(env.spec), *vectors, gymnasium.make_vec(env.spec)):
        policy, (observation, _), ends = task.policy(solutions), each.reset(), []
        for _ in range(steps):
            observation, _, _, truncated, info = each.step(policy(observation))
            ends.append((bool(truncated), bool(info)))
        assert ends == [(False, False)] * (steps - 1) + [(True, True)]
        single = isinstance(each, gymnasium.Env)
        assert_info_matches(info, task.evaluate(solutions), 0, ... if single else 0)


@pytest.mark.parametrize("name", [ARM, MAZE, GAUNTLET])
def test_an_id_registers_its_default_limit(name):
    assert gymnasium.spec(name).max_episode_steps == gymnasium.make(name).spec.max_episode_steps > 0
    assert gymnasium.make(name, max_episode_steps=-1).reset()[1] == {}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_list_of_seeds_gives_each_copy_the_noise_of_a_single_environment(mode):
    options = NOISE | {"num_envs": 3, "episode_length": 2}
    native = gymnasium.make_vec(MAZE, autoreset_mode=mode, **options)
    sync = gymnasium.make_vec(
        MAZE, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options
    )
    for seeds in ([5, 9, 5], [None, 1, None]):
        assert data_equivalence(native.reset(seed=seeds), sync.reset(seed=seeds), exact=True)
        for _ in range(2 if mode is AutoresetMode.DISABLED else 7):
            assert data_equivalence(*(envs.step(np.ones((3, 2))) for envs in (native, sync)), exact=True)
    np.testing.assert_array_equal(
        native.reset(seed=0)[0], gymnasium.make_vec(MAZE, **options).reset(seed=0)[0]
    )
    with pytest.raises(ValueError, match="a list of 3, but got 2"):
        native.reset(seed=[1, 2])


def test_call_answers_for_each_copy():
    native, sync = (gymnasium.make_vec(MAZE, 2, mode, render_mode="rgb_array") for mode in (None, "sync"))
    for envs in (native, sync):
        envs.reset()
    np.testing.assert_array_equal(native.call("render"), sync.call("render"))
    for name in ("render_mode", "observation_space", "action_space"):
        assert native.call(name) == native.get_attr(name) == sync.call(name)
    assert native.get_attr("task") == (native.task,) * 2
    with pytest.raises(ValueError, match=r"call reset\(\) on the vector environment"):
        native.call("reset")


def test_the_reset_seed_sets_the_noise_and_a_pickled_environment_carries_on():
    env = gymnasium.make(MAZE, **NOISE).unwrapped
    first, again, other = (env.reset(seed=seed)[0][0] for seed in (0, 0, 1))
    assert first == again != other
    copy = pickle.loads(pickle.dumps(env))
    assert data_equivalence(copy.step([0.2, 0.3]), env.step([0.2, 0.3]), exact=True)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_misuse_is_refused_and_changes_nothing(make):
    env = make(MAZE, episode_length=1).unwrapped
    action = np.zeros(env.action_space.shape)
    with pytest.raises(ResetNeeded):
        env.step(action)
    env.reset()
    with pytest.raises(ValueError, match="finite"):
        env.step(action + np.nan)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        env.step(np.zeros(3))
    with pytest.raises(ValueError, match="only reset option"):
        env.reset(options={"start": 1})
    with pytest.raises(ValueError, match=r"noise_keys, but got shape \(3,\)"):
        env.reset(options={"noise_keys": [1, 2, 3]})
    assert env.step(action)[4]["objective"] == 100
