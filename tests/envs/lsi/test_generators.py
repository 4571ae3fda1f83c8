"""Generators that take no prompt: functions, and unconditional pipelines."""

import shutil

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image

from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

BLOCKS = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 2}


@pytest.fixture
def make_from(make):
    return lambda generator, **changes: make(generator=generator, size=None, **changes)


def pixels(latents):
    """Bytes, with the channels last."""
    return (torch.as_tensor(latents).reshape(-1, 4, 6, 3).sigmoid() * 255).round().to(torch.uint8)


@pytest.mark.parametrize(
    ("function", "pixel_range"),
    [
        (pixels, None),
        (lambda z: pixels(z).numpy(), None),
        (lambda z: pixels(z).permute(0, 3, 1, 2) / 255, None),
        (lambda z: pixels(z).numpy() / 127.5 - 1, (-1, 1)),
        (lambda z: [Image.fromarray(image) for image in pixels(z).numpy()], None),
    ],
)
def test_a_function_may_return_images_in_any_usual_form(make_from, function, pixel_range):
    task = make_from(function, latent_shape=72, pixel_range=pixel_range)
    latents = task.initial_solutions(3, 0)
    assert task.evaluate(latents).valid.all()
    np.testing.assert_array_equal([task.render(latent) for latent in latents], pixels(latents))


def test_grey_images_are_shown_in_grey(make_from):
    task = make_from(lambda z: pixels(z)[..., 0], latent_shape=72)
    latent = task.initial_solutions(1, 0)
    np.testing.assert_array_equal(task.render(latent), pixels(latent)[0][..., [0, 0, 0]])


def test_a_gan_is_searched_as_if_in_eval_mode_and_left_unchanged(make_from):
    torch.manual_seed(0)
    layers = torch.nn.ConvTranspose2d(8, 3, 8), torch.nn.BatchNorm2d(3), torch.nn.Tanh()
    gan = torch.nn.Sequential(*layers).double()
    task = make_from(gan, latent_shape=(8, 1, 1), pixel_range=(-1, 1))
    elites = Run(task, Settings.for_task(task, initial=20, iterations=4, judgments=20)).finish().elites()
    assert gan.training
    assert gan[1].num_batches_tracked == 0
    with torch.no_grad():
        own = gan.eval()(torch.from_numpy(elites["solution"]).view(-1, 8, 1, 1).double())
    shown = [task.render(latent) for latent in elites["solution"]]
    np.testing.assert_allclose(shown, 127.5 * (own.permute(0, 2, 3, 1) + 1), atol=0.501)


def test_two_functions_never_share_cached_images(make_from, tmp_path):
    tasks = [make_from(function, latent_shape=72) for function in (pixels, lambda z: 255 - pixels(z))]
    latent = tasks[0].initial_solutions(1, 0)
    for task in tasks:
        task.use_folder(tmp_path)
    np.testing.assert_array_equal(tasks[0].render(latent), 255 - tasks[1].render(latent))


@pytest.mark.parametrize(
    ("function", "changes", "message"),
    [
        (pixels, {}, "needs the shape of one latent"),
        (pixels, {"latent_shape": (2**12, 2**12)}, "size of a latent"),
        (pixels, {"latent_shape": 72, "steps": 3}, "A function has no steps"),
        (pixels, {"latent_shape": 72, "pixel_range": (1, 1)}, "values of black and white"),
        (lambda z: pixels(z) / 127.5 - 1, {"latent_shape": 72}, r"pixel_range=\(-1, 1\)"),
        (lambda z: pixels(z).float(), {"latent_shape": 72}, "not from 0 to 1"),
        (lambda z: z, {"latent_shape": 72}, r"Tensor with shape \(1, 72\)"),
        (lambda z: None, {"latent_shape": 72}, "got a NoneType"),
    ],
)
def test_a_function_that_does_not_fit_is_refused_at_once(make_from, function, changes, message):
    with pytest.raises(ValueError, match=message):
        make_from(function, **changes)


@pytest.fixture
def unet():
    torch.manual_seed(0)
    kinds = {"down_block_types": ("DownBlock2D",) * 2, "up_block_types": ("UpBlock2D",) * 2}
    return diffusers.UNet2DModel(**BLOCKS, **kinds, sample_size=8).eval()


@pytest.mark.parametrize("flat", [False, True])
def test_an_unconditional_pipeline_gives_diffusers_own_quick_samples(make_from, unet, tmp_path, flat):
    # Little noise, or a network that predicts none of it would give only black and white.
    noise = {"beta_end": 0.001}
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler(**noise)).save_pretrained(tmp_path)
    for part in ("unet", "scheduler") if flat else ():
        shutil.copytree(tmp_path / part, tmp_path, dirs_exist_ok=True)
        shutil.rmtree(tmp_path / part)
    task = make_from(tmp_path, steps=4)
    assert task.generator.latent_shape == (3, 8, 8)

    peer = diffusers.DDPMPipeline(unet, diffusers.DPMSolverMultistepScheduler(**noise))
    for seed in range(2):
        latent = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(seed))
        own = peer(generator=torch.Generator().manual_seed(seed), num_inference_steps=4).images[0]
        assert len(np.unique(own)) > 30
        np.testing.assert_allclose(task.render(latent.numpy()), np.array(own, int), atol=1)


def test_an_unconditional_latent_model_is_decoded(make_from, unet):
    kinds = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    pipeline = diffusers.LDMPipeline(diffusers.VQModel(**BLOCKS, **kinds), unet, diffusers.DDIMScheduler())
    task = make_from(pipeline)
    assert task.render(task.initial_solutions(1, 0)).shape == (16, 16, 3)
    with pytest.raises(ValueError, match="An unconditional pipeline has no guidance"):
        make_from(pipeline, guidance=3)


def test_the_defaults_follow_the_kind_of_generator(make_from, unet, pipeline_folder, tmp_path):
    unconditional = diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler())
    unconditional.save_pretrained(tmp_path)
    prompted = diffusers.DiffusionPipeline.from_pretrained(pipeline_folder)
    tasks = [make_from(each) for each in (unconditional, tmp_path, prompted, pipeline_folder)]
    tasks.append(make_from(pixels, latent_shape=72))
    assert [Settings.for_task(task).evaluations for task in tasks] == [600, 600, 2000, 2000, 600]
