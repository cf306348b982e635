"""`ChatAgent` under `evaluate`, and demonstrations of its prompt."""

import asyncio
import json
import re
import threading
import zlib
from collections import Counter
from pathlib import Path

import gymnasium as gym
import pytest

from canfield_agents import ChatAgent
from canfield_env import CanfieldError, load_deals, solve
from canfield_train import evaluate
from canfield_train.benchmark.records import results_in

DEALS = {"split": "train", "games": 6}


def model(messages):
    """Depends on the prompt alone, and gives no move in one reply of five."""
    text = messages[1]["content"]
    bits, moves = zlib.crc32(text.encode()), re.findall(r"(?m)^\[\d+\] (\S+)", text)
    if bits % 5 == 0:
        return "I am not sure."
    return "Move: draw 2" if moves == ["draw"] else f"Hm.\nMove: {moves[bits % len(moves)]}"


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("game", [{}, {"view": "table"}, {"rules": "casino"}], ids=str)
def test_it_gets_the_environments_prompts_and_plays_its_games(tmp_path, game):
    prompts, out = [], tmp_path / "games.jsonl"
    agent = ChatAgent(lambda messages: prompts.append(messages) or model(messages))
    result = evaluate(agent, split="train", games=2, out=out, **game)
    env, asked, refused = gym.make("CanfieldText-v1", **game).unwrapped, iter(prompts), 0
    for record in read(out):
        text, _ = env.reset(options={"deal": record["deal"]})
        for number, reply in enumerate(record["replies"]):
            system, user = (message["content"] for message in next(asked))
            assert text == (user if number else f"{system}\n\n{user}")
            text, _, ended, _, info = env.step(reply)
            refused += info["illegal_action"]
        assert ended and env.record().items() <= record.items()
    assert result.refused_share == refused / len(prompts) > 0
    assert results_in(out)[0].refused_share == result.refused_share
    assert "replies were refused" in str(result)


def test_calls_overlap_up_to_the_concurrency_and_change_no_record(tmp_path):
    together, in_progress, most, loops = threading.Barrier(3), [], [], set()

    async def reply(messages):
        loops.add(asyncio.get_running_loop())
        in_progress.append(0)
        most.append(len(in_progress))
        if len(most) <= together.parties:
            await asyncio.to_thread(together.wait, 60)
        in_progress.pop()
        return model(messages)

    evaluate(ChatAgent(reply, concurrency=3), out=tmp_path / "three", name="m", **DEALS)
    evaluate(ChatAgent(model), out=tmp_path / "one", name="m", workers=2, **DEALS)
    assert read(tmp_path / "three") == read(tmp_path / "one")
    assert (max(most), len(loops)) == (3, 1)
    assert len(most) == sum(len(record["replies"]) for record in read(tmp_path / "one"))


def test_a_failed_call_stops_it_and_resuming_repeats_no_finished_game(tmp_path):
    evaluate(ChatAgent(model), out=tmp_path / "whole", **DEALS)
    whole, out = read(tmp_path / "whole"), tmp_path / "games.jsonl"
    first, last = (
        gym.make("CanfieldText-v1").reset(options={"deal": whole[at]["deal"]})[0] for at in (0, -1)
    )
    last_has_begun, calls = threading.Barrier(2), []

    def failing(messages):
        # The first game waits in one thread, while the other finishes all but the last.
        if first.endswith(messages[1]["content"]) or last.endswith(messages[1]["content"]):
            last_has_begun.wait(60)
            raise ConnectionError("no answer")
        return model(messages)

    with pytest.raises(ConnectionError):
        evaluate(ChatAgent(failing, concurrency=2), out=out, **DEALS)
    assert not out.exists()
    agent = ChatAgent(lambda messages: calls.append(0) or model(messages), concurrency=2)
    with pytest.raises(CanfieldError, match="cannot resume"):
        evaluate(agent, out=out, resume=True, rules="strict", **DEALS)
    evaluate(agent, out=out, resume=True, **DEALS)
    evaluate(agent, out=out, resume=True, **DEALS)  # which has nothing left to do
    assert read(out) == whole
    assert len(calls) == len(whole[0]["replies"]) + len(whole[-1]["replies"])
    assert not list(tmp_path.glob(".*"))


def test_the_command_names_the_cause_of_a_failed_call(command):
    Path("lm.py").write_text("from canfield_agents import ChatAgent\nagent = ChatAgent(print, 4)")
    ran = command("eval", "lm.py:agent", "--games", "9")
    assert ran.status == 1 and "reply must return text, not None" in ran.err


@pytest.mark.parametrize("player", ["tips", "table", "casino", "solver", "first"])
def test_demonstrations_play_back_with_no_refusal(command, records_of, player):
    if player == "solver":
        deals = load_deals("train", 2)
        records = [{"format": 1, "rules": "standard", "deal": deal} for deal in deals]
        records = [each | {"moves": solve(each["deal"]).moves, "won": True} for each in records]
    else:
        game = {"table": {"view": "table"}, "casino": {"rules": "casino"}}.get(player, {})
        records = records_of("first" if player == "first" else "tips", games=2, **game)
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    ran = command("export", "in.jsonl", "--format", "chat", "--out", "chat.jsonl")
    options = json.loads(re.search(r"(?s)\{.*\}", ran.out)[0])
    env = gym.make("CanfieldText-v1", rules=records[0]["rules"], **options).unwrapped
    lines = iter(read("chat.jsonl"))
    for record in records:
        (text, _), ended = env.reset(options={"deal": record["deal"]}), False
        while not ended:
            system, user, assistant = next(lines)["messages"]
            assert text in (user["content"], f"{system['content']}\n\n{user['content']}")
            text, _, ended, _, info = env.step(assistant["content"])
            assert not info["illegal_action"]
        assert info["is_success"] == record["won"]
    assert next(lines, None) is None


def test_demonstrations_replace_only_their_own_kind(command, records_of):
    records = records_of("tips", games=8)
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    Path("mine.jsonl").write_text('{"messages": []}\n')
    words = "export", "in.jsonl", "--format", "chat", "--won", "--out"
    statuses = [command(*words, out).status for out in ("a", "a", "mine.jsonl", "in.jsonl")]
    assert statuses == [0, 0, 1, 1] and read("mine.jsonl") == [{"messages": []}]
    steps = Counter()
    for record in records:
        steps[record["won"]] += len(record["actions"])
    assert len(read("a")) == steps[True] > 0 < steps[False]
    assert "needs --out" in command(*words[:-1]).err and "needs --id" in command(*words[:2]).err
