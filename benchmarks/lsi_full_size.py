"""Times pipelines of real size, with random weights, against a plain loop. It needs a GPU, and no download.

python -m benchmarks.lsi_full_size [sd] [sdxl]
"""

import json
import tempfile
from pathlib import Path

import diffusers
import numpy as np
import open_clip
import torch
import transformers
from safetensors.torch import save_file

import qd_envs
from benchmarks.lsi_scoring import PlainScorer
from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections, timed

PROMPT, IMAGES, BATCH = "a b", 16, 8
TEXT = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}


def shared_parts(size):
    words = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "b</w>": 3}
    return {
        "vae": diffusers.AutoencoderKL(
            block_out_channels=(128, 256, 512, 512),
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            layers_per_block=2,
            sample_size=size,
        ),
        "scheduler": diffusers.DDIMScheduler(
            beta_start=0.00085, beta_end=0.012, clip_sample=False, steps_offset=1
        ),
        "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(**TEXT)),
        "tokenizer": transformers.CLIPTokenizer(vocab=words, merges=[], model_max_length=77),
    }


def stable_diffusion():
    """Version 1.5, without its safety checker."""
    return diffusers.StableDiffusionPipeline(
        unet=diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
        **shared_parts(512),
    )


def stable_diffusion_xl():
    parts = shared_parts(1024)
    second_text = transformers.CLIPTextConfig(
        hidden_size=1280,
        intermediate_size=5120,
        num_attention_heads=20,
        num_hidden_layers=32,
        projection_dim=1280,
    )
    unet = diffusers.UNet2DConditionModel(
        sample_size=128,
        block_out_channels=(320, 640, 1280),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        transformer_layers_per_block=(1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )
    return diffusers.StableDiffusionXLPipeline(
        unet=unet,
        text_encoder_2=transformers.CLIPTextModelWithProjection(second_text),
        tokenizer_2=parts["tokenizer"],
        **parts,
    )


def save_models(folder, make_pipeline):
    """The pipeline as half-precision files, CLIP ViT-B/16, and DINOv2 ViT-B/14."""
    torch.manual_seed(0)
    config = open_clip.get_model_config("ViT-B-16")
    with torch.device(torch.accelerator.current_accelerator()):  # Where random weights are quickly made.
        make_pipeline().to(torch.float16).save_pretrained(folder / "generator", variant="fp16")
        transformers.Dinov2Model(transformers.Dinov2Config()).save_pretrained(folder / "similarity")
        clip = open_clip.CLIP(**config)
    transformers.BitImageProcessor().save_pretrained(folder / "similarity")
    (folder / "scorer").mkdir()
    (folder / "scorer/open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(clip.state_dict(), folder / "scorer/open_clip_model.safetensors")
    return {part: folder / part for part in ("generator", "scorer", "similarity")}


def compare(make_pipeline, steps):
    with tempfile.TemporaryDirectory() as folder:
        models = save_models(Path(folder), make_pipeline)
        task = qd_envs.make_task("lsi", prompt=PROMPT, steps=steps, **models)
        pipeline = diffusers.DiffusionPipeline.from_pretrained(
            models["generator"], dtype=task.dtype, variant="fp16"
        ).to(task.device)
        scorer = PlainScorer(f"local-dir:{models['scorer']}", PROMPT, task.device, task.dtype)
    pipeline.set_progress_bar_config(disable=True)

    def plain_loop(latents):
        noise = torch.from_numpy(latents).view(-1, *task.generator.latent_shape).to(task.device, task.dtype)
        for batch in noise.split(BATCH):
            options = {"num_inference_steps": steps, "num_images_per_prompt": BATCH}
            scorer(pipeline(PROMPT, latents=batch, **options).images)

    print(task.describe_cost(IMAGES))
    latents = task.initial_solutions(IMAGES, 0)
    ours, plain = timed(task.evaluate, latents), timed(plain_loop, latents)
    shown, in_batch = task.evaluate(latents).valid.sum(), task.render(latents[0]).astype(int)
    task.use_folder(None)
    change = np.abs(task.render(latents[0]) - in_batch).mean()
    print_markdown(
        ["Pixels", "Steps", "Ours, s an image", "Plain loop", "Not blank", "A batch changes a pixel by"],
        [[len(in_batch), steps, f"{ours / IMAGES:.2f}", f"{plain / IMAGES:.2f}", shown, f"{change:.2f}"]],
    )


def sd():
    compare(stable_diffusion, 25)


def sdxl():
    compare(stable_diffusion_xl, 10)


if __name__ == "__main__":
    run_sections(__doc__, sd, sdxl)
