"""A small instruction model plays Canfield in words. It needs torch and transformers 5.27.

python examples/language_model.py [MODEL] [GAMES]
"""

import re
import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from canfield_train import Scorecard

MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
GAMES = int(sys.argv[2]) if len(sys.argv) > 2 else 3

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
cache, cached = DynamicCache(), []


def reply_to(rules: str, position: str) -> str:
    """Return the model's reply to a position."""
    # Reading is most of the cost, so the model gets the table and the moves, without the notes.
    shown = re.sub(r"(?s)stock, in the order.*(?=Moves on offer)", "", position)
    chat = [
        {"role": "system", "content": rules},
        {"role": "user", "content": f"{shown}\n\nWhich move do you make?"},
        {"role": "assistant", "content": "Move:"},
    ]
    prompt = tokenizer.apply_chat_template(
        chat, continue_final_message=True, return_dict=True, return_tensors="pt"
    )
    tokens = prompt["input_ids"][0].tolist()
    # Keep the cache up to the first token at which this prompt differs from the last.
    same = next((at for at, token in enumerate(tokens[:-1]) if cached[at : at + 1] != [token]), 0)
    cache.crop(same - cache.get_seq_length())
    cached[:] = tokens
    output = model.generate(**prompt, cache=cache, max_new_tokens=9, do_sample=False)
    return "Move:" + tokenizer.decode(output[0, len(tokens) :], skip_special_tokens=True)


card = Scorecard("CanfieldText-v0", split="validation", games=GAMES)
env = card.make()
replies = refused = first = 0
while not card.done:
    text, info = env.reset()
    rules, position = re.split(r"(?m)^(?=stock \d)", text)  # only the first text has the rules
    terminated = False
    while not terminated:
        reply, moves = reply_to(rules, position), info["moves"]
        position, _, terminated, _, info = env.step(reply)
        replies, refused = replies + 1, refused + info["illegal_action"]
        first += moves[0] in reply or "[1]" in reply

print(card.result(name=MODEL))
print(f"Of {replies} replies, {refused} were refused, and {first} named the first move listed.")
