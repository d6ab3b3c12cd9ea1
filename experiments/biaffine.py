"""Train a small labelled biaffine parser on a UD treebank, and export its scores for a second treebank.

    python -m experiments.biaffine train.conllu test.conllu FOLDER

The parser is that of Dozat and Manning (2017), over a pretrained encoder that stays frozen. FOLDER gets
scores.npz and relations.npz, both as `[dependent, head]`, and relations.txt. It needs PyTorch and
transformers.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import conllu
import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_HIDDEN, _FOR_ARCS, _FOR_RELATIONS = 200, 200, 64
_BATCH, _DROPOUT, _STEP = 32, 0.3, 3e-3


class Example(NamedTuple):
    """One sentence of a treebank: its id, its encoded words, and each word's gold head and relation."""

    name: str
    vectors: torch.Tensor
    """The pretrained encoder's vectors, with one row for the root and then one for each word."""
    heads: list[int]
    relations: list[str]


@torch.no_grad()
def word_vectors(forms: list[str], tokenizer: Any, encoder: nn.Module) -> torch.Tensor:
    """Return the encoder's vector for the root and for each word of a sentence.

    A word's vector is the mean over its subword tokens, with the middle and last layers concatenated. The
    root's is the mean over the special tokens. A sentence that is too long for the encoder is encoded in
    consecutive windows. A word of which the tokenizer keeps nothing is encoded as the unknown token.
    """
    forms = [form if tokenizer.tokenize(form) else tokenizer.unk_token for form in forms]
    windows = tokenizer(forms, is_split_into_words=True, truncation=True, return_overflowing_tokens=True)
    states, owners = [], []
    for number, pieces in enumerate(windows["input_ids"]):
        layers = encoder(torch.tensor([pieces]), output_hidden_states=True).hidden_states
        states.append(torch.cat([layers[len(layers) // 2][0], layers[-1][0]], dim=-1))
        owners += [0 if word is None else word + 1 for word in windows.word_ids(number)]
    is_piece_of = nn.functional.one_hot(torch.tensor(owners), len(forms) + 1).T.float()
    return is_piece_of @ torch.cat(states) / is_piece_of.sum(dim=1, keepdim=True).clamp(min=1)


def read(path: Path, encoder_name: str) -> list[Example]:
    """Read the sentences of a CoNLL-U file, and encode their words with the named pretrained encoder."""
    tokenizer = AutoTokenizer.from_pretrained(encoder_name, add_prefix_space=True)
    encoder, examples = AutoModel.from_pretrained(encoder_name).eval(), []
    for number, sentence in enumerate(conllu.parse(path.read_text(encoding="utf-8"))):
        words = [token for token in sentence if isinstance(token["id"], int)]
        vectors = word_vectors([word["form"] for word in words], tokenizer, encoder)
        name = sentence.metadata.get("sent_id", str(number))
        examples.append(
            Example(name, vectors, [word["head"] for word in words], [word["deprel"] for word in words])
        )
    return examples


class Parser(nn.Module):
    """A biaffine parser that scores arcs and their relations, with a BiLSTM over fixed word vectors."""

    def __init__(self, n_inputs: int, n_relations: int) -> None:
        super().__init__()
        self.inputs = nn.Sequential(
            nn.LayerNorm(n_inputs), nn.Dropout(_DROPOUT), nn.Linear(n_inputs, _HIDDEN)
        )
        self.lstm = nn.LSTM(_HIDDEN, _HIDDEN, batch_first=True, bidirectional=True)
        self.views = nn.ModuleList(
            nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(2 * _HIDDEN, size), nn.LeakyReLU())
            for size in (_FOR_ARCS, _FOR_ARCS, _FOR_RELATIONS, _FOR_RELATIONS)
        )
        self.arcs = nn.Parameter(torch.zeros(_FOR_ARCS + 1, _FOR_ARCS + 1))
        self.relations = nn.Parameter(torch.zeros(n_relations, _FOR_RELATIONS + 1, _FOR_RELATIONS + 1))

    def forward(self, vectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the scores of the arcs and of their relations, for a batch of equally long sentences.

        The arcs' scores are `[sentence, dependent, head]`. The relations' scores have a fourth axis, for the
        relation.
        """
        states, _ = self.lstm(self.inputs(vectors))
        words, heads, labelled_words, labelled_heads = (
            nn.functional.pad(view(states), (0, 1), value=1) for view in self.views
        )
        arcs = words @ self.arcs @ heads.transpose(1, 2)
        return arcs, torch.einsum("bdi,rij,bhj->bdhr", labelled_words, self.relations, labelled_heads)


def batches(examples: list[Example]) -> Iterator[list[Example]]:
    """Yield the examples in random batches of equally long sentences, so that nothing needs padding."""
    by_length: dict[int, list[Example]] = {}
    for example in random.sample(examples, len(examples)):
        by_length.setdefault(len(example.heads), []).append(example)
    for group in by_length.values():
        yield from (group[start : start + _BATCH] for start in range(0, len(group), _BATCH))


def train(examples: list[Example], names: list[str], epochs: int) -> Parser:
    """Train a new parser on the examples, and return it. `names` lists the relations that it may predict."""
    parser = Parser(examples[0].vectors.shape[1], len(names))
    optimiser = torch.optim.Adam(parser.parameters(), _STEP, betas=(0.9, 0.9))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, epochs)
    for _ in range(epochs):
        for batch in sorted(batches(examples), key=lambda _: random.random()):
            arcs, relations = parser(torch.stack([example.vectors for example in batch]))
            heads = torch.tensor([example.heads for example in batch])
            labels = torch.tensor([list(map(names.index, example.relations)) for example in batch])
            on_gold_arcs = torch.take_along_dim(relations[:, 1:], heads[:, :, None, None], dim=2)[:, :, 0]
            loss = nn.functional.cross_entropy(arcs[:, 1:].flatten(0, 1), heads.flatten())
            loss += nn.functional.cross_entropy(on_gold_arcs.flatten(0, 1), labels.flatten())
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parser.parameters(), 5)
            optimiser.step()
        schedule.step()
    return parser.eval()


@torch.no_grad()
def export(parser: Parser, examples: list[Example], names: list[str], folder: Path) -> None:
    """Score the examples, and save the arc scores, each arc's best relation and the relations' `names`."""
    arcs, best_relations = {}, {}
    for example in examples:
        arc_scores, relation_scores = parser(example.vectors[None])
        arcs[example.name] = arc_scores[0].numpy()
        best_relations[example.name] = relation_scores[0].argmax(dim=-1).numpy().astype(np.int16)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "scores.npz", **arcs)
    np.savez(folder / "relations.npz", **best_relations)
    (folder / "relations.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "folder"):
        options.add_argument(name, type=Path)
    options.add_argument(
        "--encoder", default=_ENCODER, help="Its name on the Hugging Face hub, or its folder."
    )
    options.add_argument("--epochs", type=int, default=15)
    arguments = options.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    examples = read(arguments.train, arguments.encoder)
    names = sorted({relation for example in examples for relation in example.relations})
    export(
        train(examples, names, arguments.epochs),
        read(arguments.test, arguments.encoder),
        names,
        arguments.folder,
    )


if __name__ == "__main__":
    main()
