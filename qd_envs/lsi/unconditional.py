"""A diffusers pipeline that takes no prompt as a generator."""

import diffusers
import numpy as np
import torch

from qd_envs.lsi.function import FunctionGenerator

STEPS = 6  # The fewest that give recognisable pictures.


def is_unconditional(pipeline: diffusers.DiffusionPipeline) -> bool:
    """Whether it denoises pixels, or a VQ model's codes, with a U-Net that takes nothing else."""
    unet = getattr(pipeline, "unet", None)
    return (
        isinstance(unet, diffusers.UNet2DModel)
        and unet.class_embedding is None
        and unet.config.in_channels == unet.config.out_channels
        and "beta_schedule" in pipeline.scheduler.config
        and set(pipeline.components) <= {"unet", "scheduler", "vqvae"}
    )


def unconditional_generator(
    pipeline: diffusers.DiffusionPipeline, steps: int | None, identity: str
) -> FunctionGenerator:
    """Samples with DPM-Solver++. The pipeline's own call takes no latents, and often 1,000 noisy steps."""
    unet, decoder, steps = pipeline.unet, getattr(pipeline, "vqvae", None), steps or STEPS
    # With so few steps, DDPM's own spacing would start well short of pure noise.
    solver = diffusers.DPMSolverMultistepScheduler.from_config(
        pipeline.scheduler.config,
        algorithm_type="dpmsolver++",
        variance_type=None,
        timestep_spacing="linspace",
    )

    def sample(noise: torch.Tensor) -> torch.Tensor:
        solver.set_timesteps(steps, noise.device)
        solver.set_begin_index(0)
        for time in solver.timesteps:
            noise = solver.step(unet(noise.to(unet.dtype), time).sample.float(), time, noise).prev_sample
        if decoder is None:
            return noise
        return decoder.decode((noise / decoder.config.scaling_factor).to(decoder.dtype)).sample

    shape = (unet.config.in_channels, *np.broadcast_to(unet.config.sample_size, 2).tolist())
    return FunctionGenerator(sample, shape, unet.device, (-1, 1), f"{identity} {steps} steps")
