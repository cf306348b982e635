import json
import random
import time

import gymnasium as gym
import pytest

from canfield_env import CanfieldError, load_deals

FIRST_DEAL = load_deals("train", 1)[0]  # [1] 4C-home [2] 4H-home [3] TC-JH [4] AS-2H [5] 2C-3D
WHY = "4C-home would shift the stock, so not that."
IDS = ["CanfieldText-v0", "CanfieldText-v1"]


def started(env_id="CanfieldText-v1", **options):
    env = gym.make(env_id, **options).unwrapped
    env.reset(options={"deal": FIRST_DEAL})
    return env


def played(reply, env):
    """The moves that a reply makes at the start of the game, or None if it is refused."""
    env.reset(options={"deal": FIRST_DEAL})
    info, actions = env.step(reply)[-1], env.record()["actions"]
    if info["illegal_action"]:
        assert len(actions) == 1 and len(env.record()["moves"]) == env.record()["opening"]
        return None
    assert info["move"] == env.describe(actions[-1])
    return " ".join(map(env.describe, actions))


READ = [
    '{"move": "AS-2H", "reason": "better than 4C-home"}',
    '```json\n{"reason": "Hm. Move: 4C-home is bad",\n "move": 4}\n```',
    "{'action': 'as 2h'}",
    "Move: AS-2H\nLater I can still do 4C-home.",
    "Move: AS-2H. Later I can still do 4C-home.",
    "Move: AS-2H because 4C-home can wait",
    "Move: 1\nNo, wait.\n**Final answer:** `AS-2H`",
    "## Move:\n\nAS-2H\n\nNext move: 4C-home",
    f"<think>{WHY}</think><answer>4</answer>",
    f"<think>Move: 1</think>AS-2H<think>or {WHY}",
    f"{WHY}\n</think>\nI go for AS onto 2H here",
    f"<|channel|>analysis<|message|>{WHY}<|end|><|channel|>final<|message|>4",
    f"{WHY} Move: 4<|im_end|>",
    f"{WHY}\n\\[ \\boxed{{\\text{{4}}}} \\]",
    f"{WHY}\n<answer>\nMove: A♠ → 2♥\n</answer>",
    f"{WHY}\n[4] AS-2H (from column 2)",
    f"{WHY}\nMove: [4] AS-2H (from column 2)",
    f"{WHY}\nMove: 4. AS-2H",
    f"{WHY}\nMove: 4 (AS-2H)",
    f"{WHY}\r\n**AS\u20132H**.\r\n\r\n",
    "AS-2H frees a column, so [4] it is",
    "I choose 4.",
    "I play AS.",
]
REFUSED = [
    "",
    WHY + "\nMove: resign",
    f"<think>{WHY} What about the reser",
    f"{WHY} I choose 4.",
    f"{WHY} AS-2H is better, I think",
    "Move: [1] AS-2H",
    "Move: AS-2H or 4C-home",
    "Move: AS-2H, then 4C-home",
    "Move: not 4C-home",
    "Move: 4, 5",
    f"{WHY} <answer></answer>",
    f'{WHY} {{"move": null}}',
    "I'd withdraw, as 52 cards are 2 many",
]


@pytest.mark.parametrize("env_id", IDS)
def test_the_answer_is_played_and_anything_unclear_is_refused(env_id):
    env = started(env_id)
    assert [reply for reply in READ if played(reply, env) != "AS-2H"] == []
    assert [reply for reply in REFUSED if played(reply, env) is not None] == []
    assert "Move: 7H-8S" in env.step("Hm")[0].splitlines()[0]


@pytest.mark.parametrize(
    ("reply", "moves"),
    [
        ("Move: draw (2)", "draw"),
        ("Move: draw 2", "draw draw"),
        ("I draw 3 cards", "draw"),
        ("Move: draw (3)", None),
        ("Move: draw x", None),
        ("Move: draw 35", None),  # the stock has 34 draws
        ("Draw twice, then 6S-home", None),
    ],
)
def test_draws_are_made_whole_or_not_at_all(reply, moves):
    assert played(reply, started(rules="casino")) == moves
    if moves is None:
        env = started(rules="casino", illegal="raise")
        with pytest.raises(CanfieldError):
            env.step(reply)
        assert env.record()["actions"] == []


def test_a_move_after_draws_needs_a_card_that_has_been_seen():
    """Else a refusal would tell where a hidden card does not lie."""
    env, reply = started(stock="press"), "draw once, then TC-JH"
    assert played(reply, env) is None
    env.step("draw 13")
    assert env.step("draw twice, then TC-JH")[-1]["illegal_action"]
    assert not env.step(reply)[-1]["illegal_action"]
    assert env.record()["moves"] == ["draw"] * 14 + ["TC-JH"]


def test_whatever_the_reasoning_says_the_answer_is_what_is_played():
    env, rng = started(), random.Random(0)
    legal = env.reset(options={"deal": FIRST_DEAL})[1]["moves"]
    words = [*legal, "draw", "[2]", "3", "I play", "not", "then", "7H", "-", ".", "\n", "**", "("]
    words += ["\nMove: 1\n", "<answer>2</answer>", "\\boxed{3}", '{"move": "5"}']
    for _ in range(500):
        number, move = rng.choice(list(enumerate(legal, 1)))
        answer = rng.choice([number, f"[{number}]", move, move.lower(), f"[{number}] {move}"])
        before, after = (" ".join(rng.choices(words, k=rng.randrange(12))) for _ in "ab")
        prose = " ".join(rng.choices(words[:-4], k=5))
        reply = rng.choice(
            [
                f"{before}\nMove: {answer}\n{prose}",
                f"{before}<answer>{answer}</answer>{prose}",
                f"{before} \\boxed{{{answer}}} {prose}",
                json.dumps({"thought": before, "move": answer, "reason": after}),
                f"<think>{before}</think>{answer}<think>{after}",
                f"{before}</think>{prose}\n{answer}",
            ]
        )
        assert played(reply, env) == move, reply


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["<think>", "<answer>", "\\boxed{", '"move":', '"a": "', "Move: ", " ", "\n", "draw "]
)
def test_a_long_reply_takes_time_in_proportion(piece):
    env, seconds = started(), []
    for length in (5000, 100_000):
        began = time.process_time()
        played(piece * (length // len(piece)), env)
        seconds.append(time.process_time() - began)
    assert seconds[1] < 100 * seconds[0] + 0.5  # the square would be 400 times
