"""Check the code in docs/parsers.md that exports other parsers' scores, by training small parsers.

Each parser's scores are exported by its recipe on that page, and localopt's best trees and UAS are compared
with the parser's own. The arguments name the parsers: supar, supar_crf, supar_crf2o, stanza, stanza_reversed
or hopsparser. The script needs those parsers, and PyTorch.
"""

import contextlib
import functools
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import conllu
import numpy as np

import localopt
from experiments.common import treebank

Trained = tuple[dict[str, Any], list[list[int]]]
"""A trained parser: the variables that its export code needs, and the heads it predicts for test.conllu."""

_PAGE = Path(__file__).parents[1] / "docs/parsers.md"


def train_supar(kind: str, epochs: int) -> Any:
    """Train a small SuPar parser of the class named `kind` on train.conllu, and return it."""
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # SuPar pickles its own checkpoint, made just below.
    import supar

    files = {"path": "model", "train": "train.conllu", "dev": "few.conllu", "test": "few.conllu"}
    sizes = {"n_embed": 50, "n_feat_embed": 50, "n_lstm_hidden": 100, "n_lstm_layers": 2, "n_arc_mlp": 100}
    steps = {"lr": 2e-3, "mu": 0.9, "nu": 0.9, "eps": 1e-12, "weight_decay": 0, "decay": 0.75}
    inputs = {"encoder": "lstm", "feat": ["tag"], "embed": None, "n_pretrained": 50}
    settings = (
        files | sizes | steps | inputs | {"decay_steps": 5000, "checkpoint": False, "proj": "CRF" in kind}
    )
    getattr(supar, kind).build(build=True, **settings).train(**settings, batch_size=500, epochs=epochs)
    return supar.Parser.load("model")


def supar() -> Trained:
    """Train SuPar's biaffine parser, and return the variables for its export code and its predicted heads."""
    parser = train_supar("BiaffineDependencyParser", epochs=6)
    return {"parser": parser}, [list(map(int, heads)) for heads in parser.predict("test.conllu").arcs]


def stanza(*further_flags: str) -> Trained:
    """Train a small Stanza parser, and return the variables for its export code and its predicted heads."""
    from stanza import Pipeline
    from stanza.models import parser
    from stanza.utils.conll import CoNLL

    files = "--train_file train.conllu --eval_file few.conllu --save_dir . --save_name model.pt"
    sizes = "--no_pretrain --no_char --hidden_dim 100 --deep_biaff_hidden_dim 100 --num_layers 2"
    steps = "--batch_size 500 --max_steps 300 --eval_interval 100 --no_second_optim"
    parser.main(f"--lang en --shorthand en_small {files} {sizes} {steps}".split() + list(further_flags))
    Path("resources.json").write_text(json.dumps({"en": {"lang_name": "English"}}))
    own = {"model_path": "model.pt", "pretagged": True, "resolve_head_constraints": False}
    options = {f"depparse_{name}": value for name, value in own.items()}
    nlp = Pipeline("en", ".", processors="depparse", download_method=None, **options)
    parsed = nlp(CoNLL.conll2doc("test.conllu"))
    return {"nlp": nlp}, [[word.head for word in sentence.words] for sentence in parsed.sentences]


def hopsparser() -> Trained:
    """Train a small HOPS parser, and return the variables for its export code and its predicted heads."""
    from hopsparser.parser import BiAffineParser, train

    sizes = dict.fromkeys(("mlp_input", "mlp_tag_hidden", "mlp_arc_hidden", "mlp_lab_hidden"), 64)
    steps = {"batch_size": 16, "epochs": 4, "lr": {"base": 3e-3}, "encoder_dropout": 0.2, "mlp_dropout": 0.2}
    lexer = {"name": "words", "type": "words", "embedding_size": 50, "word_dropout": 0.2}
    Path("config.yaml").write_text(json.dumps(sizes | steps | {"lexers": [lexer]}))
    train(config_file=Path("config.yaml"), model_path=Path("model"), train_file=Path("train.conllu"))
    parser = BiAffineParser.load("model")
    with open("test.conllu", encoding="utf-8") as file:
        return {"parser": parser}, [tree.heads[1:] for tree in parser.parse(file)]


_TRAINERS = {
    "supar": supar,
    "stanza": stanza,
    "stanza_reversed": functools.partial(stanza, "--reversed"),
    "hopsparser": hopsparser,
}


def write_start(path: str, part: str, n_sentences: int | None = None) -> None:
    """Write the first `n_sentences` sentences, or all, of the English "dev" or "test" treebank to `path`."""
    blocks = treebank("en", part).read_text(encoding="utf-8").strip().split("\n\n")
    Path(path).write_text("\n\n".join([*blocks[:n_sentences], ""]), encoding="utf-8")


def run_recipe(heading: str, names: dict[str, Any]) -> None:
    """Run the first Python block under a heading of docs/parsers.md, with `names` as its global variables."""
    exec(
        re.findall(rf"(?is)## {heading}\n.*?```python\n(.*?)```", _PAGE.read_text(encoding="utf-8"))[0], names
    )


def check_crf(name: str) -> str:
    """Train a SuPar CRF parser, and return a line on how often localopt's best projective tree is SuPar's.

    Both trees are decoded from the exported scores. SuPar's is the argmax of its own CRF.
    """
    import torch
    from supar.structs import Dependency2oCRF, DependencyCRF

    for path, part, n_sentences in (("train", "dev", 500), ("few", "dev", 50), ("test", "test", 300)):
        write_start(f"{path}.conllu", part, n_sentences)
    has_siblings = name == "supar_crf2o"
    parser = train_supar("CRF2oDependencyParser" if has_siblings else "CRFDependencyParser", epochs=2)
    run_recipe("SuPar's CRF2o" if has_siblings else "SuPar", {"parser": parser})
    files = [
        dict(np.load(path)) for path in (["arcs.npz", "siblings.npz"] if has_siblings else ["scores.npz"])
    ]
    are_equal = []
    for sentence_id in files[0]:
        arrays = [own[sentence_id] for own in files]
        tensors = [torch.tensor(own)[None].double().requires_grad_() for own in arrays]
        crf = Dependency2oCRF(tensors) if has_siblings else DependencyCRF(tensors[0])
        scores = localopt.SecondOrder(*arrays, sibling_layout="dependent-head-inner")
        tree = localopt.best_tree(scores, single_root=True, projective=True, layout="dependent-head")
        are_equal.append(tree[1:].tolist() == crf.argmax[0, 1:].tolist())
    return (
        f"{name}: in {sum(are_equal)} of {len(are_equal)} sentences, the projective best tree is SuPar's "
        "argmax"
    )


def check(name: str) -> str:
    """Train the named parser, export its scores, and return a line comparing its trees with localopt's."""
    if name.startswith("supar_crf"):
        return check_crf(name)
    for path, part, n_sentences in (("train", "dev", None), ("few", "dev", 50), ("test", "test", None)):
        write_start(f"{path}.conllu", part, n_sentences)
    names, theirs = _TRAINERS[name]()
    run_recipe(name.removesuffix("_reversed"), names)
    dataset = {"kind": "scores", "path": "scores.npz", "layout": "dependent-head", "gold": "test.conllu"}
    run = localopt.run({"datasets": {name: dataset}, "count": {"single_root": True}})
    sentences = conllu.parse(Path("test.conllu").read_text(encoding="utf-8"))
    gold = [word["head"] for sentence in sentences for word in sentence if isinstance(word["id"], int)]
    ours = (localopt.best_tree(run.scores(own), single_root=True)[1:] for own in run.sentences.sentence_id)
    differing = sum(one.tolist() != list(other) for one, other in zip(ours, theirs, strict=True))
    return (
        f"{name}: its own UAS is {np.mean(np.concatenate(theirs) == gold):.4%}, and ours "
        f"{run.summary.uas[0]:.4%}. {differing} of {len(theirs):,} trees differ"
    )


if __name__ == "__main__":
    for parser_name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print(check(parser_name))
