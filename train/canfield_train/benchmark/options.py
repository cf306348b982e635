# ruff: noqa
# TEMPORARY: until compare and the callback call `evaluate`.
from dataclasses import dataclass, replace
from types import SimpleNamespace


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    rules: object = None
    view: object = None
    stock: object = None
    encoding: object = None
    winnable_only: object = False
    seed: object = 0
    on_error: object = "raise"
    env_wrapper: object = None
    vec_env_wrapper: object = None


class Evaluation(SimpleNamespace):
    @classmethod
    def of(cls, player, name, options, deals):
        from canfield_train.benchmark.evaluate import Entry, check_evaluation, load_agent

        o = dict(vars(options))
        spec = load_agent(
            player, env_wrapper=o.pop("env_wrapper"), vec_env_wrapper=o.pop("vec_env_wrapper")
        )
        entry = Entry.of(
            name or spec.name,
            check_evaluation(spec, o["rules"], o["view"], o["stock"], o["encoding"]),
        )
        agent = SimpleNamespace(
            is_model=spec.is_model, wrappers=getattr(spec.player, "wrappers", None)
        )
        return cls(
            spec=spec,
            entry=entry,
            o=o | {"deals": deals, "name": name},
            rollout=SimpleNamespace(agent=agent),
        )

    def keeping(self, journal, resume, files):
        self.o |= {"journal": journal, "resume": resume}
        return self

    def run(self, workers, map_chunks, progress):
        from canfield_train.benchmark.evaluate import evaluate

        return evaluate(
            self.spec, workers=workers, map_chunks=map_chunks, progress=progress, **self.o
        )

    def finish(self):
        if journal := self.o.get("journal"):
            journal.unlink(missing_ok=True)
            journal.with_name(journal.name + ".timing").unlink(missing_ok=True)
