import json
import shutil
import sys
import types
from pathlib import Path

import httpx2
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from qd_envs.lsi import ModelError, clip_score
from qd_envs.lsi.device import choose_dtype
from qd_envs.lsi.presets import PRESETS
from qd_envs.lsi.scorer import ClipScorer
from qd_envs.lsi.similarity import SimilarityModel

CPU = torch.device("cpu")


def test_real_clip_ranks_two_drawn_pictures_by_their_captions():
    circle, square = (Image.new("RGB", (300, 300), "white") for _ in range(2))
    ImageDraw.Draw(circle).ellipse((60, 60, 240, 240), "red")
    ImageDraw.Draw(square).rectangle((60, 60, 240, 240), "blue")
    scorer = ClipScorer(PRESETS["cppn"].scorer, CPU, choose_dtype(CPU))
    features = scorer.embed(torch.from_numpy(np.stack([circle, square])).permute(0, 3, 1, 2))
    scores = np.array(
        [clip_score(features @ scorer.embed_prompt(text)) for text in ("a red circle", "a blue square")]
    )
    assert scores[0, 0] > scores[0, 1] + 3
    assert scores[1, 1] > scores[1, 0] + 3
    assert (scores.diagonal() > 60).all()


@pytest.fixture(scope="module")
def dreamsim_hub(tmp_path_factory):
    """A torch.hub folder with made-up DreamSim weights. Layers share theirs, to keep it small."""
    from dreamsim.feature_extraction.vision_transformer import vit_base

    hub = tmp_path_factory.mktemp("hub")
    adapter = hub / "dreamsim/open_clip_vitb32_single_lora"
    adapter.mkdir(parents=True)
    torch.manual_seed(0)
    with torch.device("meta"):
        network = vit_base(patch_size=32)
        network.pos_drop = torch.nn.LayerNorm(768)
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()} | {"proj": (768, 512)}
    shared = {shape: 0.05 * torch.randn(shape) for shape in dict.fromkeys(shapes.values())}
    weights = {name: shared[shape] for name, shape in shapes.items()}
    weights |= {name: torch.ones(768) for name in shapes if name.endswith(("norm.weight", "pos_drop.weight"))}
    torch.save({"state_dict": weights}, hub / "dreamsim/open_clip_vitb32_pretrain.pth.tar")
    config = {"r": 1, "lora_alpha": 1, "lora_dropout": 0.0, "bias": "none", "target_modules": ["qkv"]}
    (adapter / "adapter_config.json").write_text(json.dumps(config | {"peft_type": "LORA"}))
    layer = "base_model.model.extractor_list.0.model.blocks.{}.attn.qkv.lora_{}.weight"
    halves = {"A": (1, 768), "B": (2304, 1)}
    lora = {layer.format(i, half): torch.randn(shape) for i in range(12) for half, shape in halves.items()}
    save_file(lora, adapter / "adapter_model.safetensors")
    return hub


@pytest.fixture
def use_hub():
    before = torch.hub.get_dir()
    yield torch.hub.set_dir
    torch.hub.set_dir(before)


def test_dreamsim_gives_its_own_distance_and_leaves_no_trace(
    dreamsim_hub, use_hub, make, capsys, monkeypatch
):
    import dreamsim

    use_hub(dreamsim_hub)
    task = make()
    latents = task.initial_solutions(2, 0)
    loaded, load = [], dreamsim.dreamsim
    monkeypatch.setattr(dreamsim, "dreamsim", lambda **options: loaded.append(load(**options)) or loaded[0])
    random_state = torch.get_rng_state()
    first, second = task.embed(latents, task.load_similarity("DreamSim"))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not capsys.readouterr().out
    assert not Path("models").exists()

    model, preprocess = loaded[0]
    distance = model(*(preprocess(Image.fromarray(task.render(latent))) for latent in latents)).item()
    assert distance > 1e-3
    assert 1 - first @ second == pytest.approx(distance, rel=0.02)


def test_dreamsim_without_all_its_weights_is_refused(dreamsim_hub, use_hub, tmp_path, drop_a_weight):
    use_hub(shutil.copytree(dreamsim_hub, tmp_path / "hub"))
    drop_a_weight(next(tmp_path.rglob("adapter_model.safetensors")))
    with pytest.raises(ModelError, match=r"(?s)weights belong in .*missing adapter keys"):
        SimilarityModel("dreamsim", CPU, torch.float32)


@pytest.mark.parametrize("users", [None, types.ModuleType("utils")])
def test_downloaded_code_has_its_own_utils(use_hub, tmp_path, monkeypatch, users):
    """DINO's hubconf imports a top-level ``utils`` from its folder."""
    (tmp_path / "utils.py").write_text("def trunc_normal_(): ...")
    (tmp_path / "hubconf.py").write_text("from utils import trunc_normal_\ndef dino(): return 'network'")
    use_hub(tmp_path)
    monkeypatch.setitem(sys.modules, "utils", users) if users else monkeypatch.delitem(
        sys.modules, "utils", False
    )
    monkeypatch.setattr(
        "dreamsim.dreamsim", lambda **_: (torch.hub.load(str(tmp_path), "dino", source="local"), None)
    )
    SimilarityModel("dreamsim:dino_vitb16", CPU, torch.float32, trust_remote_code=True)
    assert sys.modules.get("utils") is users


def test_an_old_library_is_not_blamed_on_the_connection(use_hub, tmp_path, monkeypatch):
    def fail(**_):
        raise ImportError("Found an incompatible version of torchao.")

    use_hub(tmp_path)
    monkeypatch.setattr("dreamsim.dreamsim", fail)
    with pytest.raises(ModelError, match=r"(?s)missing or too old.*torchao"):
        SimilarityModel("dreamsim", CPU, torch.float32)


def test_the_papers_dreamsim_needs_consent_to_run_code(make):
    with pytest.raises(ModelError, match=r"dreamsim:dino_vitb16.*--trust-remote-code"):
        make(preset="paper", similarity=None)


@pytest.mark.parametrize("role", ["scorer", "similarity"])
@pytest.mark.parametrize("damage", ["delete", "truncate", "drop"])
def test_an_incomplete_folder_is_refused(make, options, tmp_path, drop_a_weight, role, damage):
    folder = shutil.copytree(options[role], tmp_path / "copy")
    weights = next(folder.glob("*.safetensors"))
    {"delete": Path.unlink, "truncate": lambda path: path.write_bytes(b"\0" * 9), "drop": drop_a_weight}[
        damage
    ](weights)
    with pytest.raises(ModelError, match=rf"Could not load the {role}.*incomplete"):
        make(**{role: folder})


@pytest.mark.parametrize("role", ["generator", "scorer", "similarity"])
def test_a_mistyped_folder_is_named(make, tmp_path, role):
    with pytest.raises(ModelError, match=r"absent'\. No folder or public hub model has that name"):
        make(**{role: tmp_path / "absent"})


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (GatedRepoError, "accept its terms at https://huggingface.co/some/model"),
        (RepositoryNotFoundError, "No folder"),
    ],
)
def test_a_hub_refusal_says_what_to_do(make, monkeypatch, refusal, advice):
    def refuse(*_, **__):
        response = httpx2.Response(403, request=httpx2.Request("GET", "http://localhost"))
        raise OSError("Cannot load the model.") from refusal("Refused.", response=response)

    monkeypatch.setattr("diffusers.DiffusionPipeline.load_config", refuse)
    with pytest.raises(ModelError, match=advice):
        make(generator="some/model")


def test_a_classifier_without_a_pooler_uses_its_class_token(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    classifier = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes, image_size=32)).eval()
    classifier.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size=32).save_pretrained(tmp_path)
    images = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    with torch.no_grad():
        token = classifier.vit(images / 127.5 - 1).last_hidden_state[:, 0]
    embeddings = SimilarityModel(str(tmp_path), CPU, torch.float32).embed(images)
    np.testing.assert_allclose(embeddings, token / token.norm(dim=1, keepdim=True), atol=1e-5)
