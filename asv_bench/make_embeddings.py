"""Make the benchmarks' sentence embeddings and hidden states, from public text and models.

It needs torch, transformers and Debian's dict-gcide and fortunes, and takes some minutes.
"""

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from .benchmarks.harness.real_data import HIDDEN_STATES, MINILM, SENTENCE_EMBEDDINGS, sentences

NUM_SENTENCES, NUM_STATES, CONTEXT = 100_000, 51_200, 128
LANGUAGE_MODEL = "openai-community/gpt2"


def sentence_embeddings():
    """Mean-pooled, in batches of one length so that there is no padding."""
    model, tokenizer = AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM)
    tokens = tokenizer(sentences()[:NUM_SENTENCES], truncation=True, max_length=24)["input_ids"]
    lengths = np.array([len(sentence) for sentence in tokens])
    rows = np.empty((len(tokens), model.config.hidden_size), np.float32)
    for length in np.unique(lengths):
        numbers = np.flatnonzero(lengths == length)
        for batch in np.array_split(numbers, 1 + len(numbers) // 128):
            states = model(torch.tensor([tokens[number] for number in batch])).last_hidden_state
            rows[batch] = torch.nn.functional.normalize(states.mean(dim=1))
    return rows


def hidden_states():
    """The last layer's state at each token."""
    model = AutoModel.from_pretrained(LANGUAGE_MODEL)
    text = ". ".join(sentences()[: NUM_STATES // 4])
    tokens = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)(text)["input_ids"][:NUM_STATES]
    batches = torch.tensor(tokens).reshape(-1, 8, CONTEXT)
    return torch.cat([model(batch).last_hidden_state.flatten(0, 1) for batch in batches]).numpy()


if __name__ == "__main__":
    for path, make in (HIDDEN_STATES, hidden_states), (SENTENCE_EMBEDDINGS, sentence_embeddings):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with torch.inference_mode():
                np.save(path, make())
        print(path)
