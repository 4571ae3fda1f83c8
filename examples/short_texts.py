"""Grows varied short texts with a small language model. From this folder, with the `text` extra:

    qdhf run short_texts:ShortTexts -o topic="the sea" --out runs/sea
    qdhf gallery runs/sea

The language model rewrites the end of a parent. A text is good if it is fluent and on the topic. Its features
are a sentence embedding. `--judge web` or `--judge model:NAME --compare "the mood"` says what variety means.
Without those, a simulated judge goes by the embedding itself.
"""

import re

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from qd_envs import Evaluation
from ribs_qdhf import DistanceJudge

OPENINGS = ["I", "The", "We", "Nobody", "At night,", "When", "Her", "Every", "A", "My", "If", "Long ago,"]
MOST_TOKENS = 24


class ShortTexts:
    solution_dim, solution_dtype = (), object

    def __init__(
        self,
        topic="the sea",
        writer="HuggingFaceTB/SmolLM2-135M-Instruct",
        embedding="sentence-transformers/all-MiniLM-L6-v2",
    ):
        self.title, self.judge, self.measure_ranges = topic, DistanceJudge("features"), {}
        self.settings = {"iterations": 12, "batch_size": 24, "judgments": 100, "capacity": 25, "quality": 0.8}
        self._lead = f'A story about {topic} begins with this short sentence: "'
        self._tokenizer = AutoTokenizer.from_pretrained(writer, padding_side="left")
        self._writer = AutoModelForCausalLM.from_pretrained(writer, dtype=torch.float32)
        self._embedder = SentenceTransformer(embedding)
        self._topic = self._embedder.encode(topic, normalize_embeddings=True)
        self.feature_dim = len(self._topic)

    def initial_solutions(self, n, seed):
        rng = np.random.default_rng(seed)
        return self._finish(rng.choice(OPENINGS, n), rng)

    def mutate(self, parents, sigma, rng):
        words = [parent.split() for parent in parents]
        return self._finish([" ".join(each[: 1 + rng.integers(1 + len(each) // 2)]) for each in words], rng)

    def evaluate(self, solutions):
        features = self._embedder.encode(list(solutions), normalize_embeddings=True)
        surprise = np.array([self._surprise(text) for text in solutions])
        whole = np.array([text.endswith((".", "!", "?")) and len(text.split()) > 3 for text in solutions])
        return Evaluation(100 * features @ self._topic - 10 * surprise, features, valid=whole)

    def _finish(self, starts, rng):
        """Writes on to the end of each sentence. The seed comes from the search, so a resume is exact."""
        torch.manual_seed(int(rng.integers(2**31)))
        given = self._tokenizer([self._lead + start for start in starts], return_tensors="pt", padding=True)
        tokens = self._writer.generate(**given, max_new_tokens=MOST_TOKENS, do_sample=True, top_p=0.95)
        ends = self._tokenizer.batch_decode(tokens[:, given.input_ids.shape[1] :], skip_special_tokens=True)
        return [
            re.match(r'[^.!?"\n]*[.!?]?', start + end)[0] for start, end in zip(starts, ends, strict=True)
        ]

    @torch.inference_mode()
    def _surprise(self, text):
        """The writer's mean loss on the text, in nats a token."""
        tokens = self._tokenizer(self._lead + text, return_tensors="pt").input_ids
        labels = tokens.clone()
        labels[:, : len(self._tokenizer(self._lead).input_ids)] = -100
        return self._writer(tokens, labels=labels).loss.item()
