"""One ReLU network in each of the forms in which people bring a policy.

`FORMS[name](network, names, folder)` returns a source for `Policy`. `network` is an
`nn.Sequential` of Linear and ReLU layers, and `names` are the variables that it observes.
"""

import copy
import itertools
import warnings

import gymnasium
import numpy as np
import onnx
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import nn


def mlp(*sizes, seed=0):
    torch.manual_seed(seed)
    pairs = itertools.pairwise(sizes)
    return nn.Sequential(*[m for a, b in pairs for m in (nn.Linear(a, b), nn.ReLU())][:-1]).eval()


def mlp_from_onnx(path):
    """The network of a file that is a chain of Gemm and Relu nodes."""
    graph = onnx.load(path).graph
    weights = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    layers = [[weights[n] for n in node.input[1:]] for node in graph.node if node.op_type == "Gemm"]
    network = mlp(layers[0][0].shape[1], *(len(bias) for _, bias in layers))
    for linear, (weight, bias) in zip(network[::2], layers, strict=True):
        linear.load_state_dict({"weight": weight, "bias": bias})
    return network


class Around(nn.Module):
    """`function(*modules, *inputs)` as a module."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def export(module, example, path, *, free=False, dynamo=False, **options):
    examples = example if isinstance(example, tuple) else (example,)
    if free:
        options |= {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), examples, path, dynamo=dynamo, verbose=False, **options)
    return path


class Stub(gymnasium.Env):
    def __init__(self, observations, actions):
        self.observation_space = observations
        self.action_space = spaces.Discrete(actions) if isinstance(actions, int) else actions

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action == 1), False, False, {}


def agent(algorithm, env, kind="MlpPolicy", **options):
    small = {"buffer_size": 8, "learning_starts": 2, "batch_size": 2}
    if not issubclass(algorithm, OffPolicyAlgorithm):
        small = {"n_steps": 4} | ({"batch_size": 4, "n_epochs": 1} if algorithm is sb3.PPO else {})
    return algorithm(kind, env, policy_kwargs=options, seed=0, device="cpu", **small)


def agent_with(network, algorithm, names=None):
    """An agent with the network's weights; with `names`, on a Dict of one value for each."""
    *hidden, last = copy.deepcopy(network)[::2]
    space, kind = spaces.Box(-99, 99, (hidden[0].in_features,)), "MlpPolicy"
    if names:
        space, kind = spaces.Dict({n: spaces.Box(-99, 99, (1,)) for n in names}), "MultiInputPolicy"
        hidden[0].weight.data = hidden[0].weight.data[:, [names.index(n) for n in space.spaces]]
    env, sizes = Stub(space, last.out_features), [linear.out_features for linear in hidden]
    if algorithm is sb3.DQN:
        model = agent(algorithm, env, kind, net_arch=sizes)
        targets = model.policy.q_net.q_net[::2]
    else:
        options = {"net_arch": {"pi": sizes, "vf": []}, "activation_fn": nn.ReLU}
        model = agent(algorithm, env, kind, ortho_init=False, **options)
        targets = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
    for target, source in zip(targets, [*hidden, last], strict=True):
        target.load_state_dict(source.state_dict())
    return model


def _torch(function=None, *, rows=(1,), dtype=torch.float32, **options):
    def form(network, names, folder):
        network = copy.deepcopy(network).double() if dtype == torch.float64 else network
        module = Around(function, network) if function else network
        return export(
            module, torch.ones(*rows, len(names), dtype=dtype), folder / "p.onnx", **options
        )

    return form


def _sb3_onnx(algorithm, **options):
    def form(network, names, folder):
        module = Around(
            lambda p, x: p(x, deterministic=True), agent_with(network, algorithm).policy
        )
        return export(module, torch.ones(1, len(names)), folder / "p.onnx", **options)

    return form


def _sb3_zip(algorithm, *, as_dict=False):
    def form(network, names, folder):
        agent_with(network, algorithm, names if as_dict else None).save(folder / "p.zip")
        return folder / "p.zip"

    return form


def _sb3_dict_onnx(network, names, folder):
    keys = names[::-1]
    module = Around(
        lambda p, *values: p(dict(zip(keys, values, strict=True)), deterministic=True),
        agent_with(network, sb3.PPO, names).policy,
    )
    examples = tuple(torch.ones(1, 1) for _ in keys)
    return export(module, examples, folder / "p.onnx", input_names=keys)


def _function(network, names, folder):
    layers = [(m.weight.detach().numpy(), m.bias.detach().numpy()) for m in network[::2]]

    def scores(x):
        for weight, bias in layers[:-1]:
            x = np.maximum(x @ weight.T + bias, 0)
        return x @ layers[-1][0].T + layers[-1][1]

    return scores


def _dueling(network, x):
    advantage = network(x)
    return x[:, :1] + advantage - advantage.mean()


FORMS = {
    "free batch": _torch(free=True),
    "batch of 1": _torch(lambda n, x: n(x.view(1, -1))),
    "batch of 3": _torch(lambda n, x: n(x.view(3, -1)), rows=(3,)),
    "dynamo": _torch(lambda n, x: n(x.view(1, 1, -1)).view(1, -1), dynamo=True),
    "rank 1": _torch(rows=()),
    "rank 1 argmax": _torch(lambda n, x: n(x.unsqueeze(0)).squeeze(0).argmax(), rows=()),
    "float64": _torch(dtype=torch.float64, free=True),
    "int64": _torch(lambda n, x: n(x.float()), dtype=torch.int64, free=True),
    "uint8": _torch(lambda n, x: n(x.flatten(1).float()), dtype=torch.uint8),
    "squeezed": _torch(lambda n, x: n(x).squeeze()),
    "softmax": _torch(lambda n, x: n(x).softmax(-1), free=True),
    "log softmax": _torch(lambda n, x: n(x).log_softmax(1)),
    "value first": _torch(lambda n, x: (x.sum(1, keepdim=True), n(x)), free=True),
    "dueling": _torch(_dueling, free=True),
    "dueling dynamo": _torch(_dueling, dynamo=True),
    "dqn": _sb3_onnx(sb3.DQN),
    "dqn dynamo": _sb3_onnx(sb3.DQN, dynamo=True),
    "ppo": _sb3_onnx(sb3.PPO),
    "a2c": _sb3_onnx(sb3.A2C, free=True),
    "dict": _sb3_dict_onnx,
    "dqn zip": _sb3_zip(sb3.DQN),
    "ppo zip": _sb3_zip(sb3.PPO),
    "a2c zip": _sb3_zip(sb3.A2C),
    "dict zip": _sb3_zip(sb3.DQN, as_dict=True),
    "module": lambda network, *_: network,
    "softmax module": lambda network, *_: Around(lambda n, x: n(x).softmax(1), network),
    "categorical module": lambda network, *_: Around(
        lambda n, x: torch.distributions.Categorical(n(x).softmax(1)), network
    ),
    "dqn module": lambda network, *_: agent_with(network, sb3.DQN).policy,
    "ppo module": lambda network, *_: agent_with(network, sb3.PPO).policy,
    "function": _function,
}

SHIFTED = {"dueling", "dueling dynamo"}
"""Forms that add the same amount to all scores of an observation."""
