"""Times scoring an image against a plain loop, with the same real CLIP and DINOv2. Rendering is left out.

python benchmarks/lsi_scoring.py
"""

import time

import open_clip
import torch
import transformers
from PIL import Image

import qd_envs
from qd_envs.lsi.presets import PRESETS

PROMPT = "a sunset over the sea"
BATCH = 8
IMAGES = 16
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
    def __call__(self, rendered):
        for batch in rendered.split(BATCH):
            images = [Image.fromarray(image) for image in batch.permute(0, 2, 3, 1).cpu().numpy()]
            pixels = torch.stack([self.preprocess(image) for image in images]).to(**self.place)
            text = self.clip.encode_text(open_clip.tokenize(PROMPT).to(pixels.device), normalize=True)
            (self.clip.encode_image(pixels, normalize=True) @ text.T).cpu()
            self.clip.encode_image(pixels).cpu()
            inputs = self.processor(images, return_tensors="pt").pixel_values.to(**self.place)
            self.encoder(inputs).pooler_output.cpu()


def score_with_task(task, latents, rendered):
    """Includes writing every image to disk, and reading back those that the judge needs."""
    batches = iter(rendered.split(BATCH))
    task.generator.render = lambda *_: next(batches)
    task.use_folder(None)
    for start in range(0, IMAGES, BATCH):
        task.evaluate(latents[start : start + BATCH])
    task.embed(latents[: round(JUDGED * IMAGES)])


def milliseconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - start) / IMAGES


if __name__ == "__main__":
    print(
        "| Pixels | Ours, ms an image | Plain loop | Cost ratio | Plain loop in our precision | Cost ratio |"
    )
    plain_loops = []
    for size in (224, 512):
        task = qd_envs.make_task("lsi", prompt=PROMPT, generator="cppn", size=size)
        plain_loops = plain_loops or [PlainLoop(task.device, dtype) for dtype in (torch.float32, task.dtype)]
        latents = task.initial_solutions(IMAGES, 0)
        rendered = task.generator.render(torch.from_numpy(latents), PROMPT).to(task.device)
        # Taken in turn, so that a busy moment cannot fall on one side alone.
        rounds = [
            [milliseconds(score_with_task, task, latents, rendered)]
            + [milliseconds(loop, rendered) for loop in plain_loops]
            for _ in range(3)
        ]
        ours, *others = map(min, zip(*rounds, strict=True))
        print(f"| {size} | {ours:.0f} |", *(f"{plain:.0f} | {ours / plain:.2f} |" for plain in others))
