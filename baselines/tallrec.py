"""A causal language model, tuned with LoRA to answer yes or no (Bao et al., RecSys 2023).

The prompt lists the user's last ten visits and one candidate, in words. Training examples are a user's first
visit to a place, answered "Yes", and as many uniform places that they never visited, answered "No".

    s = logit(Yes) − logit(No) at the end of the prompt

One prompt is one forward pass, so ranking the catalogue is out of reach. It reorders the top of a retriever's
list and leaves the rest in the retriever's order. In `ctr` it scores the pairs itself.

Departures from the paper: the default backbone is a small instruction-tuned model, standing in for LLaMA-7B
and its first tuning stage; the `paper` preset changes only the training settings. Check-ins have no titles or
dislikes, so a place is its category, its area and its distance. The loss is on the answer token alone. The
`default` preset trains for a fixed three epochs, since one validation costs more than all of them.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bench.kit import Checkins, Context, Queries, Trial
from bench.kit.geo import Grid, distance_km
from bench.kit.next_poi import NextPoiModel, NextPoiSettings, first_visits
from bench.kit.text import load_pretrained, require_text_extra
from bench.kit.training import DropRate

_AREA_KM = 2
_OPENING = (
    "Given the places that a person visited, say whether they will visit a new place. Answer Yes or No.\nVisited:"
)
_LEAD_IN = "New place, with any distance from the nearest of these:"
_QUESTIONS_AT_ONCE = 24
"""Enough to keep a processor's matrix products busy, and few enough to be of like length."""


class TallRecSettings(NextPoiSettings):
    backbone: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The language model, as a Hugging Face name or a folder."""
    retriever: str = "ease"
    shortlist: PositiveInt = 20
    window: PositiveInt = 10
    examples: PositiveInt = 256
    lora_rank: PositiveInt = 8
    lora_alpha: PositiveInt = 16
    dropout: DropRate = 0.05
    learning_rate: PositiveFloat = 3e-4
    batch_size: PositiveInt = 8
    epochs: PositiveInt = 3
    validate_every: PositiveInt = 3

    paper: ClassVar = {
        "examples": 64,
        "warmup": 0.1,
        "learning_rate": 1e-4,
        "batch_size": 128,
        "epochs": 200,
        "validate_every": 20,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "examples": trial.suggest_categorical("examples", [64, 256, 1024]),
            "learning_rate": trial.suggest_float("learning_rate", 1e-4, 3e-3, log=True),
        }


class Prompts:
    """A prompt has two parts: the history, which a user's candidates share, and the question.

    Scoring time goes by the question's length, so every word that can stand in the history does.
    """

    def __init__(self, train: Checkins, window: int) -> None:
        self._catalogue = train.catalogue
        self._window = window
        self._areas = Grid(train.catalogue.lat, train.catalogue.lon, _AREA_KM)

    def write(self, query: Queries, candidates: np.ndarray) -> tuple[str, list[str]]:
        """The history part of one query's prompt, and a question for each candidate."""
        log = query.log
        rows = query.history(self._window).values
        known = self._catalogue
        visited = self._describe(log.category[rows], log.lat[rows], log.lon[rows])
        places = self._describe(known.category[candidates], known.lat[candidates], known.lon[candidates])
        km = distance_km(known.lat[candidates, None], known.lon[candidates, None], log.lat[rows], log.lon[rows])
        nearest = np.fmin.reduce(km, axis=1, initial=np.inf)
        distances = [f", {each:.1f} km" if np.isfinite(each) else "" for each in nearest]
        questions = [f" {place}{away}. Answer:" for place, away in zip(places, distances, strict=True)]
        return f"{_OPENING} {'; '.join(visited) or 'nothing yet'}.\n{_LEAD_IN}", questions

    def _describe(self, category: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> list[str]:
        names = [*self._catalogue.category_names, "a place"]
        return [
            names[kind].split("|")[0][:40] + (f" in area {area}" if area < len(self._areas) else "")
            for kind, area in zip(category, self._areas.cell(lat, lon), strict=True)
        ]


class _LinearByOneDnn(TorchFunctionMode):
    """On AMD's processors, up to twice as fast as PyTorch's usual float32. bfloat16's error would drown the scores."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if func is F.linear and args[0].is_cpu and torch.backends.mkldnn.is_available():
            return func(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return func(*args, **kwargs or {})


class TallRec(NextPoiModel):
    settings: TallRecSettings
    network: Any
    title = "TALLRec"
    tasks = ("topk", "ctr")
    version = 1
    cost = 5000
    in_all = False

    def retriever(self) -> str:
        return self.settings.retriever

    def note(self) -> str:
        settings = self.settings
        return f"{settings.backbone.rsplit('/')[-1]}; reranks the top {settings.shortlist} of {settings.retriever}"

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        settings = self.settings
        peft = require_text_extra("peft")
        assert context.retrieve is not None
        self._retrieve = context.retrieve
        self._new_places_only = context.task != "next"
        self._tokenizer, backbone = load_pretrained(settings.backbone, "AutoModelForCausalLM")
        self._answers = [self._answer_token(word) for word in ("No", "Yes")]
        self._prompts = Prompts(train, settings.window)
        self._examples = self._draw_examples(train)
        # peft's default targets are the query and value projections.
        lora = peft.LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha, lora_dropout=settings.dropout)
        return peft.get_peft_model(backbone, lora)

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        return self.make_batches(np.arange(len(self._examples)), block_size=1)

    def loss(self, batch: np.ndarray) -> Tensor:
        prompts, labels = zip(*(self._examples[at] for at in batch), strict=True)
        logits = self.network.get_output_embeddings()(self._final_states(prompts))
        return F.cross_entropy(logits, self.tensor(np.take(self._answers, labels)))

    def score_pairs(self, queries: Queries, query: np.ndarray, poi: np.ndarray) -> np.ndarray:
        scores = np.empty(len(poi))
        for asker in np.unique(query):
            scores[query == asker] = self._judge(queries[asker : asker + 1], poi[query == asker])
        return scores

    def score(self, queries: Queries) -> np.ndarray:
        retrieved = self._retrieve(queries).astype(np.float64)
        if self._new_places_only:  # Or masked places would fill the short list.
            retrieved[queries.sum_by_poi(queries.history()) > 0] = -np.inf
        order = np.argsort(-retrieved, axis=1, kind="stable")
        for asker, shortlist in enumerate(order[:, : self.settings.shortlist]):
            shortlist[:] = shortlist[np.argsort(-self._judge(queries[asker : asker + 1], shortlist), kind="stable")]
        return -np.argsort(order, axis=1)

    def _judge(self, query: Queries, candidates: np.ndarray) -> np.ndarray:
        """The (candidates,) scores for one query. The history is read once, and equal questions are asked once."""
        history, questions = self._prompts.write(query, candidates)
        distinct, of_candidate = np.unique(questions, return_inverse=True)
        no, yes = self.network.get_output_embeddings().weight[self._answers]
        tokens = [self._tokens(text) for text in distinct]
        scores = np.empty(len(distinct))
        by_length = np.argsort([*map(len, tokens)], kind="stable")
        with _LinearByOneDnn():
            read = self._decoder(input_ids=self.tensor(np.array([self._tokens(history)])), use_cache=True)
            for block in np.array_split(by_length, math.ceil(len(tokens) / _QUESTIONS_AT_ONCE)):
                past = copy.deepcopy(read.cache)
                past.batch_repeat_interleave(len(block))
                scores[block] = (self._final_states([tokens[at] for at in block], past) @ (yes - no)).cpu().numpy()
        return scores[of_candidate]

    def _final_states(self, prompts: Sequence[list[int]], past: Any = None) -> Tensor:
        """The (prompts, width) states of the last tokens. Padding follows them, so causal attention never sees it."""
        tokens = nn.utils.rnn.pad_sequence([self.tensor(np.array(prompt)) for prompt in prompts], batch_first=True)
        states = self._decoder(input_ids=tokens, cache=past, use_cache=past is not None).last_hidden_state
        return states[range(len(prompts)), [len(prompt) - 1 for prompt in prompts]]

    @property
    def _decoder(self) -> nn.Module:
        return self.network.get_base_model().base_model

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def _answer_token(self, word: str) -> int:
        tokens = self._tokens(f"Answer: {word}")[len(self._tokens("Answer:")) :]
        if len(tokens) != 1:
            raise ValueError(f"the tokenizer of {self.settings.backbone} has no single token for '{word}'")
        return tokens[0]

    def _draw_examples(self, train: Checkins) -> list[tuple[list[int], int]]:
        """Pairs of a prompt's tokens and its label, which is 1 for a first visit and 0 for an unvisited place."""
        examples = []
        for sample in self.rng.permutation(np.flatnonzero(first_visits(self.queries, self.targets))):
            query = self.queries[sample : sample + 1]
            target = self.targets[sample]
            unvisited = np.setdiff1d(np.arange(train.n_pois), train.visited[query.user].indices)
            if len(unvisited):
                history, questions = self._prompts.write(query, np.array([self.rng.choice(unvisited), target]))
                examples += [
                    (self._tokens(history) + self._tokens(text), label) for label, text in enumerate(questions)
                ]
            if len(examples) >= self.settings.examples:
                break
        return examples
