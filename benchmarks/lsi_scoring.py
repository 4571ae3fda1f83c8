"""Times scoring an image against a competent loop, with the same real CLIP. Rendering is left out.

python -m benchmarks.lsi_scoring [scoring] [interfaces]
"""

from functools import partial

import gymnasium
import open_clip
import torch
from PIL import Image

import qd_envs
from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections, seconds, timed

PROMPT = "a sunset over the sea"


class PlainScorer:
    """What a user would write: the text is encoded once, and CLIP runs once on each batch of PIL images."""

    @torch.inference_mode()
    def __init__(self, source, prompt, device, dtype):
        self.place = {"device": device, "dtype": dtype}
        self.clip, self.preprocess = open_clip.create_model_from_pretrained(source)
        self.clip.eval().to(**self.place)
        self.text = self.clip.encode_text(open_clip.tokenize(prompt).to(device), normalize=True)

    @torch.inference_mode()
    def __call__(self, images):
        pixels = torch.stack([self.preprocess(image) for image in images]).to(**self.place)
        features = self.clip.encode_image(pixels, normalize=True)
        return (features @ self.text.T).cpu(), features.cpu()


def score_in_a_loop(scorer, rendered, batch_size):
    for batch in rendered.split(batch_size):
        scorer([Image.fromarray(image) for image in batch.permute(0, 2, 3, 1).cpu().numpy()])


def score_with_task(task, latents, rendered, batch_size):
    """Includes writing every image and embedding to disk, which the loop does not."""
    images = iter(rendered)
    task.generator.render = lambda batch, _: torch.stack([next(images) for _ in batch])
    task.use_folder(None)
    for start in range(0, len(latents), batch_size):
        task.evaluate(latents[start : start + batch_size])


def scoring():
    """The loop runs in the same precision as the task."""
    rows, plain = [], None
    for size, batch_size, count in [(32, 8, 16), (224, 8, 16), (512, 8, 16), (512, 80, 80)]:
        task = qd_envs.make_task("lsi", prompt=PROMPT, generator="cppn", size=size, similarity="none")
        plain = plain or PlainScorer(task.scorer.source, PROMPT, task.device, task.dtype)
        latents = task.initial_solutions(count, 0)
        rendered = task.generator.render(torch.from_numpy(latents), PROMPT).to(task.device)
        # Taken in turn, so that a busy moment cannot fall on one side alone.
        rounds = [
            (
                timed(score_with_task, task, latents, rendered, batch_size),
                timed(score_in_a_loop, plain, rendered, batch_size),
            )
            for _ in range(3)
        ]
        ours, loop = (1000 * min(times) / count for times in zip(*rounds, strict=True))
        rows.append([size, batch_size, f"{ours:.1f}", f"{loop:.1f}", f"{loop / ours:.2f}"])
    print_markdown(["Pixels", "Batch", "Ours, ms an image", "The loop", "Our speed ÷ the loop's"], rows)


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
