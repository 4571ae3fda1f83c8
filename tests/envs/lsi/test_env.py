import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

ID = "qd_envs/LatentIllumination-v0"


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_env_passes_gymnasiums_checks(options):
    check_env(gymnasium.make(ID, render_mode="rgb_array", **options).unwrapped)


def test_single_and_vector_envs_reproduce_the_task(make, options):
    task = make()
    latents = task.initial_solutions(3, 0)
    expected = task.evaluate(latents)

    single = gymnasium.make(ID, render_mode="rgb_array", **options)
    single.reset(seed=0)
    assert latents[0] in single.action_space
    observation, reward, terminated, _, _ = single.step(latents[0])
    np.testing.assert_allclose(observation, expected.features[0], atol=1e-5)
    assert (reward, terminated) == (pytest.approx(expected.objective[0], abs=1e-2), True)
    np.testing.assert_array_equal(single.render(), task.render(latents[0]))

    vector = gymnasium.make_vec(ID, 3, render_mode="rgb_array", **options)
    vector.reset(seed=0)
    for _ in range(2):
        observations, rewards, _, _, _ = vector.step(latents)
        np.testing.assert_array_equal(observations, expected.features)
        np.testing.assert_array_equal(rewards, expected.objective)
        np.testing.assert_array_equal(vector.render()[2], task.render(latents[2]))
        assert not vector.step(latents)[0].any()


def test_env_keeps_only_its_last_image(options, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    env = gymnasium.make(ID, **options)
    for _ in range(4):
        env.reset()
        env.step(env.action_space.sample())
    assert len(list(tmp_path.glob("*/*.ppm"))) == 1


def test_a_blank_image_is_observed_as_zeros(options):
    env = gymnasium.make_vec(ID, 2, **options)
    draw = env.task.generator.render
    env.task.generator.render = lambda latents, prompt: (
        draw(latents, prompt) * (latents[:, :1, None, None] < 0)
    )
    env.reset()
    latents = env.task.initial_solutions(2, 0)
    latents[:, 0] = -1, 1
    observations, rewards, _, _, _ = env.step(latents)
    assert observations.any(axis=1).tolist() == [True, False]
    assert rewards[1] < rewards[0]
