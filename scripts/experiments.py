"""The commands behind each table of win rates. `results.py` runs them, in one folder.

`ROOT` in a command stands for the repository. What each `canfield compare` reports is stored.
"""

from canfield_env.rules import PRESETS

GAMES = 4000
TABLE_VIEW_GAMES = 20_000
MAIN_RULES = "standard", "strict"
PLANNER_RULES = *MAIN_RULES, "rainfall", "casino"
FINE_TUNED = "standard", "strict", "published", "standard-table", "strict-table"
README_RUNS = [f"readme-{number}" for number in range(5)]

_EXAMPLES = {
    "sb3": "sb3_maskable_ppo.py",
    "one-file": f"one_file_ppo.py --games {GAMES}",
    "one-file-cards": f"one_file_ppo.py --games {GAMES} --network cards",
    "torchrl": f"torchrl_ppo.py 200000 {GAMES}",
    "rllib": f"rllib_ppo.py 60 {GAMES}",
    "own-network": "own_network.py",
}
_ZOO_ALGORITHMS = "ppo", "dqn"


def _compare(*entries: str, rules: tuple[str, ...] = (), games: int = GAMES) -> str:
    flags = [f"--rules {each}" for each in rules]
    return " ".join(["canfield compare", *entries, *flags, f"--games {games}"])


def _train(recipe: str, folder: str, flags: str = "--seed 0") -> str:
    return f"canfield train {recipe} {flags} --out {folder} --resume"


def _tuned_mlp(rules: str) -> str:
    return _train("moves", f"moves/{rules}", f"--seed 0 --set rules={rules}")


def _planner(rules: str) -> str:
    games = f"--games {GAMES} --out planner-{rules}.jsonl"
    return f"canfield eval planner --rules {rules} {games} --resume"


def _record(name: str, example: str) -> str:
    return f"python ROOT/scripts/record_example.py {name}.jsonl {GAMES} ROOT/{example}"


def _zoo(algorithm: str) -> str:
    return (
        f"python -m rl_zoo3.train --algo {algorithm} --env CanfieldMoves-v0 --seed 0 "
        f"--gym-packages canfield_env --eval-freq -1 --log-folder zoo "
        f"--conf-file ROOT/configs/canfield_configs/zoo/{algorithm}.yml"
    )


def zoo_model(algorithm: str) -> str:
    return f"zoo/{algorithm}/CanfieldMoves-v0_1/CanfieldMoves-v0.zip"


COMMANDS = {
    "presets": [
        *map(_tuned_mlp, PRESETS),
        _compare("greedy tips ppo", rules=tuple(PRESETS)),
        _compare(*(f"moves/{rules}" for rules in PRESETS)),
    ],
    "table-view": [
        _compare("greedy tips ppo --view table", rules=MAIN_RULES, games=TABLE_VIEW_GAMES),
        _compare("ppo-recurrent", games=TABLE_VIEW_GAMES),
    ],
    "planner": [
        *map(_planner, PLANNER_RULES),
        _compare(
            *(f"planner-{rules}.jsonl" for rules in PLANNER_RULES), "ppo", rules=PLANNER_RULES
        ),
    ],
    "budget": [
        _planner("standard"),
        _compare("ppo planner planner-standard.jsonl --budget 10 --budget 30 --budget 100"),
    ],
    "search": [_compare("strict ROOT/examples/batched_search.py:Search")],
    "memory": [
        "canfield sweep twins --vary env=CanfieldTable-v0,CanfieldTableNotes-v0 --seeds 0-2 "
        "--out twins --resume",
        "canfield sweep twins --set policy=ROOT/examples/recurrent_network.py:Net "
        "--set steps=500_000 --vary policy_kwargs.remember=true,false --seeds 0-2 "
        "--out recurrent --resume",
        _compare("twins/*"),
        _compare("recurrent/*"),
    ],
    "trainers": [
        *(_record(name, "README.md") for name in README_RUNS),
        *(_record(name, f"examples/{example}") for name, example in _EXAMPLES.items()),
        *map(_zoo, _ZOO_ALGORITHMS),
        *(_train(recipe, recipe) for recipe in ("mlp", "mlp-tuned")),
        _compare(
            *(f"{name}.jsonl" for name in (*README_RUNS, *_EXAMPLES)),
            *map(zoo_model, _ZOO_ALGORITHMS),
            "./mlp ./mlp-tuned",
        ),
    ],
    "recipes": [
        *(_train("quick", f"quick/{seed}", f"--seed {seed}") for seed in range(3)),
        _train("ten-minutes", "ten-minutes"),
        _compare("quick/* ./ten-minutes"),
    ],
    # `compare` cannot score these runs, as their schedules follow the clock.
    "ablation": ["python ROOT/scripts/ablation.py --out ablation.jsonl"],
    "fine-tuning": [
        *(_train(recipe, f"tuned/{recipe}") for recipe in FINE_TUNED),
        _compare(*(f"tuned/{recipe} {recipe}" for recipe in FINE_TUNED)),
    ],
}
