import copy
import multiprocessing
import pickle
from dataclasses import replace
from functools import cache

import gymnasium as gym
import msgspec
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from canfield_agents import CardPolicy
from canfield_agents.network.features import RULE_EMBEDDINGS
from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.network.kernels import (
    backward_batch,
    compile_backward_pass,
    compile_forward_pass,
    forward_batch,
    make_scratch,
    predict,
)
from canfield_agents.network.module import NEGATIVE_SLOPE, CardNetwork
from canfield_agents.network.reference import reference_forward
from canfield_agents.network.spec import Network
from canfield_agents.network.weights import read_shipped
from canfield_env import CanfieldError, ExtraGlobal, Global
from canfield_env.envs.encodings.card_features import GLOBALS_AT, OBSERVATION_SIZE
from canfield_train import evaluate, make_sb3_env
from games import LATER_MIXES

UNLIMITED = tuple(rules for rules in LATER_MIXES if not rules.passes)


@cache
def positions(count=24, **options):
    """Positions from the start, the middle and the end of games that `standard` plays."""
    weights, env = read_shipped("standard").network(), make_sb3_env(4, seed=1, **options)
    observations, kept = env.reset(), []
    for step in range(5 * count):
        masks = env.action_masks().astype(bool)
        if step % 5 == 0:
            kept.append((observations[step % 4], masks[step % 4]))
        observations = env.step(predict(weights, observations, masks)[0].argmax(axis=1))[0]
    return tuple(map(np.stack, zip(*kept, strict=True)))


def network(width=32, layers=2, threads=1, plan_features=True):
    torch.manual_seed(0)
    made = CardNetwork(width, layers, threads, plan_features)
    with torch.no_grad():  # so that the weights which start at zero count too
        made.vectors.add_(0.1 * torch.randn_like(made.vectors))
    return made


def outputs_and_gradients(net, observations, masks):
    logits, values = net(observations, masks)
    mix = torch.linspace(-1, 2, logits.numel()).view_as(logits).to(logits)
    legal = torch.as_tensor(masks, device=logits.device)
    cards = net.embed(observations)
    ((logits * mix)[legal].sum() + values.square().sum() + cards.square().mean(1).sum()).backward()
    return [
        each.detach().cpu().float()
        for each in (logits, values, cards, net.matrices.grad, net.vectors.grad)
    ]


@pytest.mark.parametrize(
    ("width", "plan_features", "options"),
    [
        (32, True, {}),
        (32, False, {}),
        (64, True, {"rules": "published"}),
        (32, True, {"rules": "strict", "view": "oracle"}),
        (32, True, {"view": "table"}),
        (32, True, {"rules": UNLIMITED}),
        (32, True, {"rules": tuple(LATER_MIXES), "view": "oracle"}),
    ],
)
def test_the_kernels_agree_with_plain_torch(width, plan_features, options):
    observations, masks = positions(**options)
    fused = network(width, plan_features=plan_features)
    plain = copy.deepcopy(fused).double()  # only float32 takes the kernels
    torch.testing.assert_close(
        outputs_and_gradients(fused, observations, masks),
        outputs_and_gradients(plain, observations, masks),
        rtol=1e-3,
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("kernel", "compile_ahead"),
    [(forward_batch, compile_forward_pass), (backward_batch, compile_backward_pass)],
)
def test_what_is_compiled_ahead_is_what_training_calls(kernel, compile_ahead):
    outputs_and_gradients(network(), *positions())
    used = list(kernel.signatures)
    compile_ahead()
    assert kernel.signatures == used


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_kernels():
    observations, masks = positions()
    torch.testing.assert_close(
        outputs_and_gradients(network().cuda(), observations, masks),
        outputs_and_gradients(network(), observations, masks),
        rtol=1e-3,
        atol=1e-3,
    )


def test_threads_share_the_work_and_repeat_their_result():
    observations, masks = (np.tile(each, (6, 1)) for each in positions())
    results = [outputs_and_gradients(network(threads=n), observations, masks) for n in (1, 3, 3)]
    torch.testing.assert_close(results[1], results[0], rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(results[1], results[2], rtol=0, atol=0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_threads_of_its_own():
    net, batch = network(threads=2), [np.tile(each, (3, 1)) for each in positions()]
    net(*batch)
    child = multiprocessing.get_context("fork").Process(target=net, args=batch, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_row_depends_neither_on_its_batch_nor_on_the_other_actions():
    observations, masks = positions()
    net = network()
    logits, values = net(observations, masks)
    assert (logits[~masks] == MASKED_LOGIT).all()
    for row in reversed(range(len(masks))):
        alone, value = net(observations[row : row + 1], np.ones_like(masks[:1]))
        assert torch.equal(alone[0, masks[row]], logits[row, masks[row]])
        assert value == values[row]


def test_two_passes_before_one_backward_keep_their_own_memory():
    observations, masks = positions()
    together, apart = network(), network()
    halves = [(observations[:12], masks[:12]), (observations[12:], masks[12:])]
    sum(together(*half)[1].sum() for half in halves).backward()
    for half in halves:
        apart(*half)[1].sum().backward()
    torch.testing.assert_close(together.matrices.grad, apart.matrices.grad)


@pytest.mark.parametrize("rules", ["standard", tuple(LATER_MIXES)], ids=["short", "long"])
def test_any_bytes_give_the_same_result_on_both_paths(rules):
    random, real = np.random.default_rng(0), positions(rules=rules)[0]
    observations = random.integers(0, 256, (30, real.shape[1]), np.uint8)
    observations[10:20] %= 2
    observations[20], observations[21] = 255, 0
    damaged = np.tile(real, (4, 1))  # so little that most still show a position
    places = random.integers(0, real.shape[1], len(damaged))
    damaged[np.arange(len(damaged)), places] = random.choice([0, 1, 2, 255], len(damaged))
    observations = np.vstack([observations, damaged])
    masks, net = np.ones((len(observations), 209), bool), network().requires_grad_(False)
    arrays, layout = (net.matrices.numpy(), net.vectors.numpy()), net.spec.layout
    fused = predict(Network(*arrays, 0.25, layout), observations, masks)
    plain = reference_forward(net.matrices, net.vectors, 0.25, layout, observations, masks)[:2]
    torch.testing.assert_close(tuple(map(torch.tensor, fused)), plain, rtol=1e-3, atol=1e-3)


def test_both_lengths_of_observation_give_the_same_result():
    short, long = positions(rules="strict"), positions(rules="strict", extended=True)
    assert short[0].shape != long[0].shape
    torch.testing.assert_close(network()(*short), network()(*long), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("at", "value"),
    [
        *((GLOBALS_AT + each, each == Global.AUTO_HOME) for each in list(Global)[-6:]),
        (OBSERVATION_SIZE + ExtraGlobal.PASSES_LEFT, 1),
        (OBSERVATION_SIZE + ExtraGlobal.TOP_OR_WHOLE, 1),
        (OBSERVATION_SIZE + ExtraGlobal.DRAW, 1),
        (OBSERVATION_SIZE + ExtraGlobal.DRAW, 2),
        (OBSERVATION_SIZE + ExtraGlobal.OPEN_RESERVE, 1),
        (OBSERVATION_SIZE + ExtraGlobal.RESERVE_FIRST, 0),
    ],
)
def test_each_change_of_the_rules_has_one_vector(at, value):
    (observations, masks), net = positions(extended=True), network()
    changed = observations.copy()
    changed[:, at] = value
    for given, vectors in ((observations, 0), (changed, 1)):
        gradient = torch.autograd.grad(net(given, masks)[1].sum(), net.vectors)[0]
        assert gradient[-RULE_EMBEDDINGS:].any(dim=1).sum() == vectors


def test_weights_without_vectors_for_the_rules_load_play_and_learn_on():
    observations, masks = positions(rules="published")
    new, old = network(), network()
    with torch.no_grad():
        new.vectors[-RULE_EMBEDDINGS:] = 0
    stored = {"matrices": new.matrices, "negative_slope": new.negative_slope}
    old.load_state_dict(stored | {"vectors": new.vectors[:-RULE_EMBEDDINGS]})
    expected, found = (outputs_and_gradients(net, observations, masks) for net in (new, old))
    expected[-1] = expected[-1][:-RULE_EMBEDDINGS]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="size mismatch"):
        old.load_state_dict(network(plan_features=False).state_dict())


def test_the_slope_of_the_relus_goes_with_the_weights():
    leaky, loaded, released = network(), network(), CardNetwork.from_pretrained("strict")
    assert leaky.negative_slope > 0 == released.negative_slope
    stored = leaky.state_dict()
    loaded.load_state_dict({name: stored[name] for name in ("matrices", "vectors")})
    assert loaded.negative_slope == 0
    assert not torch.equal(loaded(*positions())[1], leaky(*positions())[1])
    loaded.load_state_dict(stored)
    assert torch.equal(loaded(*positions())[1], leaky(*positions())[1])


@pytest.mark.parametrize("name", ["standard", "general"])
def test_the_slope_does_not_choose_the_inputs(name):
    """Under these rules, the two versions of the inputs differ late in a game."""
    env = make_sb3_env(12, seed=0, rules={"groups": "whole", "draw": 1})
    net, observations = CardNetwork.from_pretrained(name), env.reset()
    flat, nearly_flat, other_inputs = (copy.deepcopy(net) for _ in range(3))
    for each, slope in ((flat, 0), (nearly_flat, 1e-30), (other_inputs, 0)):
        each.load_state_dict(net.state_dict() | {"negative_slope": torch.tensor(slope)})
    other_inputs.spec = msgspec.structs.replace(
        net.spec, inputs_version=3 - net.spec.inputs_version
    )
    versions_differ = False
    with torch.no_grad():
        for _ in range(40):
            masks = env.action_masks()
            logits = flat(observations, masks)[0]
            torch.testing.assert_close(nearly_flat(observations, masks)[0], logits)
            versions_differ |= not torch.equal(other_inputs(observations, masks)[0], logits)
            observations = env.step(logits.argmax(1).numpy())[0]
    assert versions_differ


@pytest.mark.parametrize("name", ["standard-table", "standard", "general"])
def test_the_spec_goes_with_the_weights_of_any_module_that_holds_the_network(name):
    trained = CardNetwork.from_pretrained(name)
    blank = CardNetwork(32, 6, plan_features=trained.spec.plan_features)
    stored = torch.nn.Sequential(trained).state_dict()
    averaged = {key: (each + each) / 2 for key, each in stored.items()}  # which makes floats
    torch.nn.Sequential(blank).load_state_dict(averaged)
    assert blank.spec == trained.spec
    assert torch.equal(blank(*positions())[0], trained(*positions())[0])


def test_inputs_of_a_newer_version_are_refused():
    stored = network().state_dict()
    stored["stored_spec"][-1] += 1
    with pytest.raises(RuntimeError, match="upgrade canfield-env"):
        network().load_state_dict(stored)


def test_parameters_that_do_not_fit_the_spec_never_reach_the_kernels():
    net = network()
    net.vectors = torch.nn.Parameter(net.vectors[:100])
    with pytest.raises(CanfieldError, match="do not fit"):
        net(*positions())


def test_most_units_of_general_are_alive():
    (observations, masks), weights = positions(), read_shipped("general").network()
    scratch, rows = make_scratch(weights.layout, len(masks)), len(masks)
    outputs = (np.empty(shape, np.float32) for shape in (masks.shape, rows, (0, 0, 0)))
    forward_batch(weights, observations, masks, scratch, *outputs)
    assert (scratch.hidden[:, :, :52] > 0).any(axis=(0, 2)).mean() > 0.75


@pytest.mark.parametrize("slope", [np.float32(-0.1), np.float32(2), np.zeros(2, np.float32)])
def test_a_stored_slope_that_the_kernels_cannot_take_is_refused(slope):
    weights = read_shipped("strict")
    with pytest.raises(CanfieldError, match="do not fit"):
        replace(weights, tensors=weights.tensors | {"network.negative_slope": slope}).network()


@pytest.mark.parametrize("frozen", [None, "vectors"])
def test_a_gradient_penalty_has_its_true_gradient(frozen):
    def penalty(net):
        value = net(*positions(4))[1].square().sum() + net.embed(positions(4)[0]).square().mean()
        return torch.autograd.grad(value, net.matrices, create_graph=True)[0].square().sum()

    net, step = network(), 1e-7
    if frozen:
        getattr(net, frozen).requires_grad_(False)
    gradient = torch.autograd.grad(penalty(net), net.matrices)[0]
    moved = [copy.deepcopy(net).double() for _ in range(2)]
    with torch.no_grad():
        moved[1].matrices += step * gradient / gradient.norm()
    slope = (penalty(moved[1]) - penalty(moved[0])) / step
    assert slope.item() == pytest.approx(gradient.norm().item(), rel=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_plain_torch_runs_under_autocast_and_in_half_precision(dtype):
    (observations, masks), net = positions(4), network()
    expected = net(observations, masks)[1]
    with torch.autocast("cpu", dtype):
        values = reference_forward(
            *net.parameters(), NEGATIVE_SLOPE, net.spec.layout, observations, masks
        )[1]
    values.sum().backward()
    assert net.matrices.grad.isfinite().all() and net.vectors.grad.any()
    halved = net.to(dtype)(torch.tensor(observations).to(dtype), masks)[1]
    for each in (values, halved):
        torch.testing.assert_close(each.float(), expected, rtol=0.1, atol=0.1)


def test_a_used_network_can_be_pickled():
    observations, masks = positions()
    net = network()
    expected = net(observations, masks)
    torch.testing.assert_close(pickle.loads(pickle.dumps(net))(observations, masks), expected)


@pytest.mark.parametrize(("width", "layers"), [(24, 2), (0, 2), (32, 0), (32.0, 2), (4096, 2)])
def test_impossible_sizes_are_refused(width, layers):
    with pytest.raises(CanfieldError, match=r"width|layers"):
        CardNetwork(width, layers)


def test_a_pretrained_network_plays_as_its_agent_does():
    net = CardNetwork.from_pretrained("strict")

    def player(observations, masks):
        return net(torch.tensor(observations).float(), torch.tensor(masks))[0].argmax(1).numpy()

    ours, shipped = evaluate(player, rules="strict", games=20), evaluate("strict", games=20)
    assert np.array_equal(ours.outcomes, shipped.outcomes)
    with pytest.raises(CanfieldError, match="Did you mean 'strict'"):
        CardNetwork.from_pretrained("stict")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "capture",
    [
        lambda net, inputs: torch.jit.trace(net, inputs),
        lambda net, inputs: torch.export.export(net, inputs),
        lambda net, _: torch.fx.symbolic_trace(net),
    ],
)
def test_capturing_a_graph_is_refused_in_plain_words(capture):
    with pytest.raises(CanfieldError, match="cannot be traced or exported"):
        capture(network(), tuple(map(torch.tensor, positions(2))))


def test_wrong_inputs_are_refused():
    observations, masks = map(torch.tensor, positions(2))
    for inputs, cause in [
        ((observations / 255, masks), "not normalised"),
        ((observations.clamp(max=1), masks), "RescaleObservation"),
        ((observations * 3, masks), "RescaleObservation"),
        ((observations[:, :257], masks), r"shape \(batch, 1105\)"),
        ((observations, masks[:1]), r"shape \(batch, 209\)"),
    ]:
        with pytest.raises(CanfieldError, match=cause):
            network()(*inputs)
    assert network()(0 * observations, masks)[1].isfinite().all(), "trainers pad with zeros"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.wrappers.RescaleObservation(gym.make("Canfield-v0"), 0, 1),
        lambda: gym.wrappers.RescaleObservation(gym.make("Canfield-v0"), 0, 255),
        lambda: gym.wrappers.NormalizeObservation(gym.make("Canfield-v0")),
        lambda: VecNormalize(make_sb3_env(2, seed=0)),
    ],
)
def test_the_policy_refuses_changed_observations_with_the_cure(make):
    with pytest.raises(CanfieldError, match="RescaleObservation"):
        MaskablePPO(CardPolicy, make(), n_steps=4, batch_size=4).learn(8)


def test_the_policy_learns_on_mixed_rules_with_normalised_rewards():
    env = VecNormalize(make_sb3_env(8, seed=0, rules=["strict", "draw-one"]), norm_obs=False)
    model = MaskablePPO(CardPolicy, env, n_steps=4, batch_size=32, n_epochs=1, seed=0).learn(32)
    assert model.policy.network.vectors[-RULE_EMBEDDINGS:].any(dim=1).sum() == 6
