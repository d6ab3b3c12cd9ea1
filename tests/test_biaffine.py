"""The example parser in experiments/ gives every word a vector."""

import pytest


def test_words_past_the_encoders_limit_and_words_with_no_piece_get_vectors():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from experiments.biaffine import word_vectors

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "owl", "hoot", "##s"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = transformers.BertTokenizer(vocab=vocabulary, model_max_length=8)
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 2, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(pieces), max_position_embeddings=8, **sizes)
    encoder = transformers.BertModel(config).eval()

    # A window has room for six pieces beside the two special ones.
    first, second = ["owls", "hoot", "owls", "hoot"], ["hoot", "\u200b", "owls"]
    vectors = word_vectors(first + second, tokenizer, encoder)
    assert (vectors.norm(dim=1) > 0).all()
    alone = [word_vectors(words, tokenizer, encoder)[1:] for words in (first, second)]
    torch.testing.assert_close(vectors[1:], torch.cat(alone))
