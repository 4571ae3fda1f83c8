"""Latent space illumination: varied images for a prompt, from the latents of a generator."""

from qd_envs.extras import needs_extra

with needs_extra("lsi"):
    from qd_envs.lsi.loading import ModelError
    from qd_envs.lsi.scorer import clip_score
    from qd_envs.lsi.task import LatentIlluminationTask

__all__ = ["LatentIlluminationTask", "ModelError", "clip_score"]
