"""Times scoring an image against a plain loop, with the same real CLIP and DINOv2. Rendering is left out.

python -m benchmarks.lsi_scoring [scoring] [interfaces]
"""

from functools import partial

import gymnasium
import open_clip
import torch
import transformers
from PIL import Image

import qd_envs
from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections, seconds, timed
from qd_envs.lsi.presets import PRESETS

PROMPT = "a sunset over the sea"
# Of 2,000 images, a default run can judge at most the first 400, and 108 at each of three later fits.
JUDGED = 0.375


class PlainLoop:
    """PIL images, text encoded for each batch, CLIP run twice, and every image embedded for similarity."""

    def __init__(self, device, dtype):
        models = PRESETS["cppn"]
        self.place = {"device": device, "dtype": dtype}
        self.clip, self.preprocess = open_clip.create_model_from_pretrained(f"hf-hub:{models.scorer}")
        self.clip.eval().to(**self.place)
        self.processor = transformers.AutoImageProcessor.from_pretrained(models.similarity)
        self.encoder = transformers.AutoModel.from_pretrained(models.similarity).to(**self.place)

    @torch.no_grad()
    def __call__(self, rendered, batch_size):
        for batch in rendered.split(batch_size):
            images = [Image.fromarray(image) for image in batch.permute(0, 2, 3, 1).cpu().numpy()]
            pixels = torch.stack([self.preprocess(image) for image in images]).to(**self.place)
            text = self.clip.encode_text(open_clip.tokenize(PROMPT).to(pixels.device), normalize=True)
            (self.clip.encode_image(pixels, normalize=True) @ text.T).cpu()
            self.clip.encode_image(pixels).cpu()
            inputs = self.processor(images, return_tensors="pt").pixel_values.to(**self.place)
            self.encoder(inputs).pooler_output.cpu()


def score_with_task(task, latents, rendered, batch_size):
    """Includes writing every image to disk, and reading back those that the judge needs."""
    images = iter(rendered)
    task.generator.render = lambda batch, _: torch.stack([next(images) for _ in batch])
    task.use_folder(None)
    for start in range(0, len(latents), batch_size):
        task.evaluate(latents[start : start + batch_size])
    task.embed(latents[: round(JUDGED * len(latents))])


def scoring():
    rows, plain_loops = [], []
    for size, batch_size, count, repeats in [(224, 8, 16, 3), (512, 8, 16, 3), (224, 80, 80, 1)]:
        task = qd_envs.make_task("lsi", prompt=PROMPT, generator="cppn", size=size)
        plain_loops = plain_loops or [PlainLoop(task.device, dtype) for dtype in (torch.float32, task.dtype)]
        latents = task.initial_solutions(count, 0)
        rendered = task.generator.render(torch.from_numpy(latents), PROMPT).to(task.device)
        # Taken in turn, so that a busy moment cannot fall on one side alone.
        rounds = [
            [timed(score_with_task, task, latents, rendered, batch_size)]
            + [timed(loop, rendered, batch_size) for loop in plain_loops]
            for _ in range(repeats)
        ]
        ours, *others = map(min, zip(*rounds, strict=True))
        rows.append(
            [size, batch_size, f"{1000 * ours / count:.0f}", *(f"{ours / each:.2f}" for each in others)]
        )
    print_markdown(
        ["Pixels", "Batch", "Ours, ms an image", "÷ plain loop", "÷ plain loop in our precision"], rows
    )


def interfaces():
    """The whole cost of a new image, with the CPPN's rendering, and of CLIP alone."""
    name, rows = "qd_envs/LatentIllumination-v0", []
    for copies in (1, 8, 80):
        make = partial(gymnasium.make_vec, num_envs=copies) if copies > 1 else gymnasium.make
        env = make(name, prompt=PROMPT, generator="cppn")
        task = env.unwrapped.task
        images = task.generator.render(torch.from_numpy(task.initial_solutions(copies, 0)), PROMPT)
        calls = [
            partial(task.scorer.embed, images),
            lambda task=task, copies=copies: task.evaluate(task.initial_solutions(copies)),
            lambda env=env: (env.reset(), env.step(env.action_space.sample())),
        ]
        rows.append(
            [copies, *(f"{1000 * seconds(call, warm_up=copies < 80) / copies:.0f}" for call in calls)]
        )
    print_markdown(["Batch", "CLIP alone, ms an image", "`evaluate`", "The environment's `step`"], rows)


if __name__ == "__main__":
    run_sections(__doc__, scoring, interfaces)
