"""Tiny models with random weights, saved as the real ones are, so that the real loaders read them."""

import json
import string
from collections import Counter

import diffusers
import open_clip
import pytest
import torch
import transformers
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from safetensors.torch import load_file, save_file

import qd_envs

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="session")
def clip_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "layers": 1, "width": 32, "head_width": 16, "patch_size": 8},
        "text_cfg": {"context_length": 77, "width": 8, "heads": 1, "layers": 1},
    }
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return folder


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(**SMALL, image_size=28, patch_size=7, initializer_range=0.3)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor(size={"shortest_edge": 28}, crop_size=28).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def pipeline_folder(tmp_path_factory):
    """Stable Diffusion in miniature: 4×8×8 latents, 16×16 images, a noisy sampler and a safety checker."""
    folder = tmp_path_factory.mktemp("pipeline")
    torch.manual_seed(0)
    words = ["<|startoftext|>", "<|endoftext|>", *string.ascii_lowercase]
    words += [f"{letter}</w>" for letter in string.ascii_lowercase]
    vocabulary = {word: index for index, word in enumerate(words)}
    text = transformers.CLIPTextConfig(**SMALL, vocab_size=len(words), bos_token_id=0, eos_token_id=1)
    vision = SMALL | {"image_size": 16, "patch_size": 8}
    blocks = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 2}
    diffusers.StableDiffusionPipeline(
        unet=diffusers.UNet2DConditionModel(
            **blocks,
            sample_size=8,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=16,
            attention_head_dim=2,
        ),
        vae=diffusers.AutoencoderKL(
            **blocks, down_block_types=("DownEncoderBlock2D",) * 2, up_block_types=("UpDecoderBlock2D",) * 2
        ),
        scheduler=diffusers.EulerAncestralDiscreteScheduler(steps_offset=1),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=40),
        safety_checker=StableDiffusionSafetyChecker(
            transformers.CLIPConfig(text_config=SMALL, vision_config=vision, projection_dim=8)
        ),
        feature_extractor=transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16),
    ).save_pretrained(folder)
    return folder


@pytest.fixture
def options(clip_folder, encoder_folder):
    return {
        "prompt": "a red apple",
        "generator": "cppn",
        "scorer": str(clip_folder),
        "similarity": str(encoder_folder),
        "size": 32,
        "dtype": "float32",
    }


@pytest.fixture
def make(options):
    return lambda **changes: qd_envs.make_task("lsi", **options | changes)


@pytest.fixture
def make_diffusion(make, pipeline_folder):
    return lambda **changes: make(**{"generator": pipeline_folder, "steps": 2, "size": None} | changes)


@pytest.fixture
def count_work():
    """Returns a function that starts counting the images that each of a task's models takes."""

    def start(task):
        counts = Counter()
        for part, method in [("generator", "render"), ("scorer", "embed"), ("similarity", "embed")]:
            real = getattr(getattr(task, part), method)

            def counted(batch, *rest, part=part, real=real, **named):
                counts[part] += len(batch)
                return real(batch, *rest, **named)

            setattr(getattr(task, part), method, counted)
        return counts

    return start


@pytest.fixture
def drop_a_weight():
    def drop(path):
        weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
        del weights[max(name for name in weights if name.endswith("weight"))]
        save_file(weights, path, metadata={"format": "pt"})

    return drop
