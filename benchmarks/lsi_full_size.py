"""Runs models of Stable Diffusion's real size, with random weights, on the accelerator. It downloads nothing.

python -m benchmarks.lsi_full_size
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import diffusers
import numpy as np
import open_clip
import torch
import transformers
from safetensors.torch import save_file

import qd_envs


def save_random_models(folder):
    """Stable Diffusion 1.5 without its safety checker, CLIP ViT-B/16, and DINOv2 ViT-B/14."""
    torch.manual_seed(0)
    words = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "b</w>": 3}
    text = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    diffusers.StableDiffusionPipeline(
        unet=diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768).half(),
        vae=diffusers.AutoencoderKL(
            block_out_channels=(128, 256, 512, 512),
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            layers_per_block=2,
        ),
        scheduler=diffusers.DDIMScheduler(
            beta_start=0.00085, beta_end=0.012, clip_sample=False, steps_offset=1
        ),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
        tokenizer=transformers.CLIPTokenizer(vocab=words, merges=[], model_max_length=77),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder / "generator")
    config = open_clip.get_model_config("ViT-B-16")
    (folder / "scorer").mkdir()
    (folder / "scorer/open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "scorer/open_clip_model.safetensors")
    transformers.Dinov2Model(transformers.Dinov2Config()).save_pretrained(folder / "similarity")
    transformers.BitImageProcessor().save_pretrained(folder / "similarity")
    return {part: folder / part for part in ("generator", "scorer", "similarity")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=32)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--size", type=int, default=512)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        models = save_random_models(Path(folder))
        task = qd_envs.make_task("lsi", prompt="a b", steps=given.steps, size=given.size, **models)
        print(f"{task.device}, {task.dtype}, latents of shape {task.generator.latent_shape}")
        print(task.describe_cost(given.images))
        latents = task.initial_solutions(given.images, 0)
        start = time.perf_counter()
        result = task.evaluate(latents)
        task.embed(latents)
        print(f"They took {time.perf_counter() - start:.1f} s. Not blank: {result.valid.sum()}.")
        in_batch = task.render(latents[0]).astype(int)
        task.use_folder(None)
        difference = np.abs(task.render(latents[0]) - in_batch)
        print(f"Alone, a pixel differs by {difference.mean():.2f} on average, {difference.max()} at most.")
