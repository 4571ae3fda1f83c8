import gc
import json
import shutil
import weakref

import diffusers
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from qd_envs.lsi import ModelError
from qd_envs.lsi.device import Batcher, choose_device, choose_dtype
from ribs_qdhf.experiments.cluster import shared_task
from ribs_qdhf.experiments.tasks import TaskSpec


@pytest.fixture
def pipeline(pipeline_folder):
    return diffusers.DiffusionPipeline.from_pretrained(pipeline_folder)


@pytest.fixture
def copied(pipeline_folder, tmp_path):
    return shutil.copytree(pipeline_folder, tmp_path / "copy")


def own_image(pipeline, latent, **options):
    noise = torch.from_numpy(latent).view(1, 4, 8, 8)
    seed = torch.Generator().manual_seed(0)
    return pipeline("a red apple", latents=noise, num_inference_steps=2, generator=seed, **options).images[0]


@pytest.mark.parametrize("guidance", [7.5, 0.0])
def test_images_are_the_pipelines_own_in_any_batch(make_diffusion, pipeline, guidance):
    task = make_diffusion(guidance=guidance)
    assert (task.generator.latent_shape, task.solution_dim) == ((4, 8, 8), 256)
    latents = task.initial_solutions(3, 0)
    task.evaluate(latents)
    for latent in latents:
        np.testing.assert_array_equal(
            task.render(latent), own_image(pipeline, latent, guidance_scale=guidance)
        )


def test_batches_as_on_a_gpu_differ_only_by_rounding_and_survive_low_memory(make_diffusion, pipeline):
    generator = make_diffusion(generator=pipeline).generator
    latents = torch.randn(7, 256, generator=torch.Generator().manual_seed(0))
    alone = generator.render(latents, "a cat")

    def limit_memory(module, inputs):
        if len(inputs[0]) > 6:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    pipeline.unet.register_forward_pre_hook(limit_memory)
    generator.batcher = Batcher(8)
    assert (generator.render(latents, "a cat").int() - alone).abs().max() <= 1
    assert generator.batcher.size == 3


def test_the_prompt_is_encoded_once_and_the_users_pipeline_is_unchanged(make_diffusion, pipeline):
    task = make_diffusion(generator=pipeline)
    calls = []
    pipeline.text_encoder.register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    for seed in range(3):
        task.evaluate(task.initial_solutions(2, seed))
    assert calls == [False, False]  # The prompt, and the empty one that guidance needs.
    assert "encode_prompt" not in vars(pipeline)


def test_another_prompt_gives_other_images_in_the_same_folder(make_diffusion, tmp_path):
    apple = make_diffusion()
    boat = apple.with_prompt("a boat")
    for task in (apple, boat):
        task.use_folder(tmp_path)
    latent = apple.initial_solutions(1, 0)[0]
    assert (apple.render(latent) != boat.render(latent)).any()


@pytest.fixture
def large(pipeline):
    """SDXL has two text encoders and pooled embeddings."""
    torch.manual_seed(0)
    changes = {
        "cross_attention_dim": 32,
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 2,
        "projection_class_embeddings_input_dim": 6 * 2 + pipeline.text_encoder.config.projection_dim,
    }
    return diffusers.StableDiffusionXLPipeline(
        vae=pipeline.vae,
        unet=diffusers.UNet2DConditionModel.from_config(pipeline.unet.config, **changes).eval(),
        text_encoder=pipeline.text_encoder,
        text_encoder_2=transformers.CLIPTextModelWithProjection(pipeline.text_encoder.config).eval(),
        tokenizer=pipeline.tokenizer,
        tokenizer_2=pipeline.tokenizer,
        scheduler=pipeline.scheduler,
    )


def test_a_pipeline_with_other_prompt_embeddings(make_diffusion, large):
    task = make_diffusion(generator=large)
    for latent in task.initial_solutions(2, 0):
        np.testing.assert_array_equal(task.render(latent), own_image(large, latent))


def test_running_out_of_memory_in_a_float32_decode_is_retried(make_diffusion, large):
    generator = make_diffusion(generator=large.to(torch.float16)).generator
    latents = torch.randn(4, 256, generator=torch.Generator().manual_seed(0))
    alone, decoded_in = generator.render(latents, "a cat"), set()

    def limit_memory(module, inputs):
        decoded_in.add(module.conv_in.weight.dtype)
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    large.vae.decoder.register_forward_pre_hook(limit_memory)
    generator.batcher = Batcher(4)
    assert torch.equal(generator.render(latents, "a cat"), alone)
    assert (decoded_in, large.vae.dtype) == ({torch.float32}, torch.float16)


def test_a_study_holds_one_pipeline_at_a_time(options, pipeline_folder):
    def unet_for(**changes):
        spec = TaskSpec("lsi", options | {"generator": str(pipeline_folder), "size": None} | changes)
        with shared_task(spec) as task:
            task.evaluate(task.initial_solutions(1, 0))
            assert task.prompt == changes["prompt"]
            return weakref.ref(task.generator._pipeline.unet)

    first = unet_for(prompt="a cat", steps=2)
    assert unet_for(prompt="a dog", steps=2)() is first() is not None
    gc.disable()
    try:
        assert unet_for(prompt="a dog", steps=3)() is not None
        assert first() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_folder_of_half_precision_files_loads(make_diffusion, pipeline, tmp_path, dtype):
    weight = pipeline.to(torch.float16).unet.conv_in.weight
    pipeline.save_pretrained(tmp_path, variant="fp16")
    loaded = make_diffusion(generator=tmp_path, dtype=dtype).generator._pipeline.unet.conv_in.weight
    assert loaded.dtype == getattr(torch, dtype)
    assert torch.equal(loaded.half(), weight)


@pytest.mark.parametrize(
    ("dtype", "offered", "asked"),
    [("float16", "fp16", ["fp16"]), ("float16", None, ["fp16", None]), ("float32", None, [None])],
)
def test_a_download_takes_the_files_of_its_precision(
    make_diffusion, pipeline_folder, monkeypatch, dtype, offered, asked
):
    variants = []

    def download(name, variant, **_):
        variants.append(variant)
        if variant not in (None, offered):
            raise ValueError("No such modeling files are available.")
        return pipeline_folder

    monkeypatch.setattr("diffusers.DiffusionPipeline.download", download)
    monkeypatch.setattr("qd_envs.lsi.pipelines.part_names", lambda name: ["tokenizer"])
    make_diffusion(generator="some/model", dtype=dtype)
    assert variants == asked


def test_a_sampler_with_a_runge_kutta_start_is_timed(make_diffusion, pipeline):
    pipeline.scheduler = diffusers.PNDMScheduler()
    assert "images will take about" in make_diffusion(generator=pipeline, steps=20).describe_cost(10)
    with pytest.raises(ValueError, match="PNDMScheduler needs at least 4 steps"):
        make_diffusion(generator=pipeline, steps=3)


def test_a_pipeline_need_not_encode_prompts_apart(make_diffusion, pipeline):
    class Plain(diffusers.DiffusionPipeline):
        def __init__(self, unet, scheduler):
            self.register_modules(unet=unet, scheduler=scheduler)

        def __call__(
            self, prompt, num_images_per_prompt, generator, output_type, latents=None, num_inference_steps=2
        ):
            latents = torch.zeros(num_images_per_prompt, 3, 8, 8) if latents is None else latents
            return diffusers.ImagePipelineOutput(latents.sigmoid())

    task = make_diffusion(generator=Plain(pipeline.unet, pipeline.scheduler))
    assert (task.render(np.zeros(192)) == 128).all()


def test_size_changes_the_latent(make_diffusion):
    task = make_diffusion(size=32)
    assert task.generator.latent_shape == (4, 16, 16)
    assert task.render(task.initial_solutions(1, 0)[0]).shape == (32, 32, 3)


def test_the_safety_checker_stays_on(make_diffusion, copied):
    path = copied / "safety_checker/model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    weights["concept_embeds_weights"] -= 3
    save_file(weights, path, metadata={"format": "pt"})
    task = make_diffusion(generator=copied)
    latents = task.initial_solutions(2, 0)
    assert not task.evaluate(latents).valid.any()
    assert not task.render(latents[0]).any()


def test_an_image_that_overflows_is_blank(make_diffusion):
    task = make_diffusion()
    latents = task.initial_solutions(2, 0) * [[1], [5e37]]
    assert task.evaluate(latents).valid.tolist() == [True, False]


@pytest.mark.parametrize("part", ["unet", "vae", "text_encoder", "safety_checker"])
def test_a_missing_weight_is_refused(make_diffusion, copied, drop_a_weight, part):
    drop_a_weight(next((copied / part).glob("*.safetensors")))
    with pytest.raises(ModelError, match=rf"(?s)incomplete.*{part} lacks 1 of its weights"):
        make_diffusion(generator=copied)


@pytest.mark.parametrize(
    "pattern", ["safety_checker/*", "unet/*.safetensors", "tokenizer/tokenizer.json", "*.json"]
)
def test_a_missing_file_is_refused(make_diffusion, copied, pattern):
    for path in copied.glob(pattern):
        path.unlink()
    with pytest.raises(ModelError, match=r"incomplete.*--generator cppn"):
        make_diffusion(generator=copied)


def test_a_pipelines_own_code_runs_only_if_trusted(make_diffusion, copied, tmp_path):
    marker = tmp_path / "ran"
    (copied / "own.py").write_text(f"open({str(marker)!r}, 'w').close()")
    index = json.loads((copied / "model_index.json").read_text())
    (copied / "model_index.json").write_text(json.dumps(index | {"_class_name": ["own", "Own"]}))
    with pytest.raises(ModelError, match="--trust-remote-code"):
        make_diffusion(generator=copied)
    assert not marker.exists()


def test_a_prompt_too_long_for_the_generator_is_named(make_diffusion):
    with pytest.raises(ValueError, match="it has 47 tokens, and the generator reads only 40"):
        make_diffusion(prompt="apple " * 9)


def test_a_slow_device_gets_an_estimate_without_a_whole_render(make_diffusion, pipeline, monkeypatch):
    task = make_diffusion(generator=pipeline, steps=50)
    calls = []
    pipeline.unet.register_forward_hook(lambda *_: calls.append(1))
    monkeypatch.setattr("time.perf_counter", lambda: float(len(calls)))  # A second for each step.
    assert task.describe_cost(720).startswith("720 images will take about 10:00:00 on cpu. For a shorter run")
    assert len(calls) < 10


def test_half_precision_runs_from_end_to_end(make_diffusion):
    full, half = make_diffusion(), make_diffusion(dtype="float16")
    networks = [part for part in half.generator._pipeline.components.values() if hasattr(part, "dtype")]
    assert [network.dtype for network in networks] == [torch.float16] * 4
    latents = full.initial_solutions(2, 0)
    assert (full.evaluate(latents).features * half.evaluate(latents).features).sum(axis=1).min() > 0.9
    assert (full.embed(latents) * half.embed(latents)).sum(axis=1).min() > 0.9


def test_an_accelerator_is_chosen_with_half_precision(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    assert choose_device() == torch.device("cuda")
    assert choose_device("CUDA:1") == torch.device("cuda:1")
    assert choose_dtype(choose_device()) == torch.float16
    with pytest.raises(ValueError, match="cpu, cuda, cuda:0, cuda:1, but got 'cuda:2'"):
        choose_device("cuda:2")
    for worker, index in enumerate([0, 1, 0]):
        monkeypatch.setenv("QD_ENVS_WORKER", str(worker))
        assert (choose_device(), choose_device("cuda")) == (torch.device("cuda", index),) * 2
        assert (choose_device("cuda:1").index, choose_device("cpu").index) == (1, None)


@pytest.mark.parametrize(
    ("raised", "expected"),
    [(RuntimeError("MPS backend out of memory"), MemoryError), (RuntimeError("other"), RuntimeError)],
)
def test_a_batcher_gives_up_when_splitting_cannot_help(raised, expected):
    def fail(batch):
        raise raised

    with pytest.raises(expected):
        Batcher(8)(fail, torch.zeros(8))
