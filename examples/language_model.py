"""A small instruction model plays Canfield in words. It needs torch and transformers 5.27.

python examples/language_model.py [MODEL] [GAMES]
"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from canfield_agents import ChatAgent
from canfield_train import evaluate

MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
GAMES = int(sys.argv[2]) if len(sys.argv) > 2 else 3

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32", use_kernels=False)
cache, cached = DynamicCache(), []


def reply(messages: list[dict]) -> str:
    """Return the model's reply. It is too small to think, so it only completes a move's number."""
    chat = [*messages, {"role": "assistant", "content": "Move: ["}]
    prompt = tokenizer.apply_chat_template(
        chat, continue_final_message=True, return_dict=True, return_tensors="pt"
    )
    tokens = prompt["input_ids"][0].tolist()
    # Keep the cache up to the first token at which this prompt differs from the last.
    same = next((at for at, token in enumerate(tokens[:-1]) if cached[at : at + 1] != [token]), 0)
    cache.crop(same - cache.get_seq_length())
    cached[:] = tokens
    output = model.generate(**prompt, cache=cache, max_new_tokens=2, do_sample=False)
    return "Move: [" + tokenizer.decode(output[0, len(tokens) :], skip_special_tokens=True)


deals = {"split": "validation", "games": GAMES}
results = [evaluate(ChatAgent(reply), name=MODEL, out="replies.jsonl", progress=True, **deals)]
results += [evaluate(baseline, **deals) for baseline in ("first", "random")]
for result in results:
    print(f"{result.agent}: {result.wins} won, {result.mean_cards_home:.1f} cards home a game")
print(f"{results[0].refused_share:.0%} of the model's {results[0].replies} replies were refused.")
