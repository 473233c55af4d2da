"""DP-SGD with Opacus. A setting is a model and a learning rate, such as mlp:3 or linear:16."""

import math
import warnings
from functools import partial

import torch
import torch._dynamo  # the first optimiser would import this while the clock runs
from opacus import PrivacyEngine
from opacus.accountants.utils import get_noise_multiplier
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from peers import harness
from peers.encoding import Encoder

SETTINGS = ("mlp:2", "mlp:4", "mlp:8", "linear:4", "linear:8")  # where compare.py starts its search
EPOCHS = 20
BATCHES = 20  # in an epoch, so Poisson sampling at a rate of 0.05
STEPS = EPOCHS * BATCHES
HIDDEN = 64
MODELS = {
    "linear": nn.Linear,
    "mlp": lambda inputs, outputs: nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs)),
}


def calibrate(epsilon: float) -> float:
    """Return the noise multiplier that spends ε, to within 1%."""
    return get_noise_multiplier(
        target_epsilon=epsilon,
        target_delta=harness.DELTA,
        sample_rate=1 / BATCHES,
        steps=STEPS,
        accountant="prv",
        epsilon_tolerance=0.01 * min(epsilon, 1),
        eps_error=0.01 * min(epsilon, 1),
    )


def train(task: harness.Task, noise: float, setting: str, stock_loader: bool = False) -> harness.Predict:
    torch.manual_seed(task.seed)
    encoder = Encoder(task.table, task.public)
    x, y = torch.from_numpy(encoder.one_hot(task.private)), torch.from_numpy(task.labels)
    model = fit(x, y, len(task.classes), noise, setting, stock_loader)
    return lambda rows: model(torch.from_numpy(encoder.one_hot(rows))).detach().double().softmax(dim=1).numpy()


def fit(x: torch.Tensor, y: torch.Tensor, classes: int, noise: float, setting: str, stock_loader=False) -> nn.Module:
    kind, rate = setting.split(":")
    network = MODELS[kind](x.shape[1], classes)
    model, optimiser, criterion, loader = PrivacyEngine(accountant="prv").make_private(
        module=network,
        optimizer=torch.optim.SGD(network.parameters(), lr=float(rate)),
        criterion=nn.CrossEntropyLoss(),
        data_loader=DataLoader(TensorDataset(x, y), batch_size=math.ceil(len(x) / BATCHES)),
        noise_multiplier=noise,
        max_grad_norm=1.0,
        grad_sample_mode="ghost",
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 1 - step / STEPS)
    for _ in range(EPOCHS):
        indexed = ((x[rows], y[rows]) for rows in map(torch.tensor, loader.batch_sampler))
        for features, labels in loader if stock_loader else indexed:
            optimiser.zero_grad()
            criterion(model(features), labels).backward()
            optimiser.step()
            schedule.step()
    return model.eval()


def main() -> None:
    options = harness.parser(__doc__, SETTINGS)
    options.add_argument(
        "--stock-loader", action="store_true", help="collate batches row by row, as Opacus does by default (slower)"
    )
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    warnings.filterwarnings("ignore", "Secure RNG turned off|Optimal order is the|Full backward hook is firing")
    harness.run("opacus", partial(train, stock_loader=args.stock_loader), args, calibrate)


if __name__ == "__main__":
    main()
