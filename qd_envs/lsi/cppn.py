"""A pattern-producing network (CPPN) whose weights are the latent. It needs no download."""

import math

import numpy as np
import torch

from qd_envs.lsi.device import Batcher, seconds

MOTIFS = ("petals", "tiles", "horizon", "grain", "pixels", "bands", "haze", "neon")
WIDTH = 12
COLORS = 4
# The parts of a latent, in order. The last column of a layer is its bias.
SHAPES = ((len(MOTIFS),), (3, COLORS), (WIDTH, 4), (WIDTH, WIDTH + 1), (COLORS + 1, WIDTH + 1))
# From lightness and two opponent hues to RGB. Independent channels would give only garish colors.
TO_RGB = 1.2 * torch.tensor([[1, 0.55, 0.25], [1, 0, -0.35], [1, -0.6, 0.2]])


class CppnGenerator:
    """Maps each pixel's position through two hidden layers to a shaded choice among four colors.

    Most latents draw plain curved shapes. Each of `MOTIFS` has a latent value too, and switches on when
    that passes ``rarity``. So, like a trained generator, it has one usual look and several rare ones.

    Args:
        size: The images' width and height in pixels. A latent gives the same picture at any size.
        rarity: In standard deviations. At 2.5, about one random image in 20 has a motif.
    """

    def __init__(self, size: int = 224, rarity: float = 2.5) -> None:
        self.size = size
        self.rarity = rarity
        self.latent_dim = sum(map(math.prod, SHAPES))
        self.latent_shape: tuple[int, ...] = (self.latent_dim,)
        self.batcher = Batcher(1)
        axis = torch.linspace(-1, 1, size)
        self._y, self._x = torch.cartesian_prod(axis, axis).T.contiguous()
        self._noise = _fractal_noise(size)

    def identity(self, prompt: str) -> str:
        """Returns all that, beside its latent, decides an image. The prompt does not."""
        return f"cppn {self.size} {self.rarity}"

    def check_prompt(self, prompt: str) -> None:
        """Accepts any prompt."""

    def render(self, latents: torch.Tensor, prompt: str) -> torch.Tensor:
        """Returns ``(n, 3, size, size)`` uint8 images, each computed alone, so no batch can change it."""
        # The bound is far outside any search, and keeps the arithmetic finite.
        return self.batcher(lambda one: self._draw(one[0])[None], latents.clamp(-1e3, 1e3))

    def seconds_per_image(self, prompt: str) -> float:
        return seconds(lambda: self.render(torch.ones(4, self.latent_dim), prompt)) / 4

    def _draw(self, latent: torch.Tensor) -> torch.Tensor:
        parts = latent.split([math.prod(shape) for shape in SHAPES])
        switches, palette, first, second, last = map(torch.reshape, parts, SHAPES, strict=True)
        # The strength, from 0.3 to 1.3, of each motif that is on.
        motifs = {
            name: 0.3 + math.tanh(value - self.rarity)
            for name, value in zip(MOTIFS, switches.tolist(), strict=True)
            if value > self.rarity
        }
        hidden = _layer(second * 0.8, _layer(first * 0.9, self._inputs(motifs)))
        fields = last[:, :-1] @ hidden
        # Standardized, so that no image is flat.
        fields -= fields.mean(1, keepdim=True)
        fields /= fields.square().mean().sqrt() + 1e-6
        shade, claims = fields[0], fields[1:] + 0.4 * last[1:, -1:]
        if "bands" in motifs:
            claims = (claims * (1 + 6 * motifs["bands"])).sin()
        sharpness = 14 * math.exp(-3 * motifs.get("haze", 0))
        color = TO_RGB @ palette @ (sharpness * claims).softmax(0) + 0.25 * shade
        if "neon" in motifs:
            contours = (-20 * (6 * shade).sin().square()).exp()
            color += 4 * motifs["neon"] * (2 * contours - 1)
        return color.sigmoid_().mul_(255).round_().to(torch.uint8).view(3, self.size, self.size)

    def _inputs(self, motifs: dict[str, float]) -> torch.Tensor:
        """Returns each pixel's x, y and radius, of about unit spread, after any motif bends the plane."""
        x, y = self._x, self._y
        if "petals" in motifs:
            petals = 1 + math.ceil(4 * motifs["petals"])
            angle = 0.6 * (petals * torch.atan2(x, -y)).cos().asin()
            radius = torch.hypot(x, y)
            x, y = 1.5 * radius * angle.sin(), 2 * radius * angle.cos() - 1.3
        if "tiles" in motifs:
            frequency = 1.5 + 6 * motifs["tiles"]
            x, y = (frequency * x).sin(), (frequency * y).sin()
        if "horizon" in motifs:
            x, y = 0.15 * x / motifs["horizon"] ** 0.5, 1.5 * y
        if "grain" in motifs:
            x, y = torch.stack([x, y]) + 0.3 * motifs["grain"] * self._noise
        if "pixels" in motifs:
            cells = 24 / (1 + 3 * motifs["pixels"])
            x, y = (x * cells).round() / cells, (y * cells).round() / cells
        return torch.stack([1.7 * x, 1.7 * y, 3.5 * (torch.hypot(x, y) - 0.77)])


def _layer(weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """A third of the units are sines, a third tanh, and a third Gaussians."""
    sums = torch.addmm(0.7 * weights[:, -1:], weights[:, :-1] / math.sqrt(len(inputs)), inputs)
    waves, steps, bumps = sums.chunk(3)
    waves.sin_()
    steps.tanh_()
    bumps.square_().clamp_(max=20).neg_().exp_().mul_(2).sub_(1)  # Clamped, as subnormal numbers are slow.
    return sums


def _fractal_noise(size: int) -> torch.Tensor:
    """Returns two fixed, cloud-like ``size * size`` fields of unit spread."""
    base = 224
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(base, 1 / base)] * 2))
    white = np.random.default_rng(0).standard_normal((2, base, base))
    noise = np.fft.ifft2(np.fft.fft2(white) / np.maximum(frequency, 5) ** 1.4).real
    fields = torch.tensor(noise / noise.std(), dtype=torch.float32)
    return torch.nn.functional.interpolate(fields[None], size, mode="bilinear", antialias=True).view(2, -1)
