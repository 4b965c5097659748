"""Where a network trains. A GPU is used only once a trial step on it agrees with the CPU."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

from findling.errors import FindlingError, unknown_name
from findling.neural.training.batches import Batch
from findling.neural.training.learner import Learner
from findling.neural.training.recipe import Recipe
from findling.runtime.parallel.blas import one_blas_thread

log = logging.getLogger(__name__)

CPU = torch.device("cpu")
_TOLERANCE = 0.1  # Of a vector's length. Rounding errs far less, and a faulty operator more.
_MIDWAY = 0.5  # Of the schedule. By then every layer learns, at a rate above 0.


def find_device(name: str) -> torch.device:
    """The device of that name or, for `auto`, the best that PyTorch sees. It is still untried."""
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, is_there in present.items() if is_there()))
    if name not in present:
        raise unknown_name("device", name, present)
    if not present[name]():
        raise FindlingError(
            f"PyTorch finds no {name} device here. Install a build of PyTorch for it, or use "
            "--device cpu."
        )
    return torch.device(name)


def has_fast_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16. Others emulate it, which is slow."""
    return torch.cpu._is_avx512_bf16_supported()


def choose_device(name: str, recipe: Recipe, batches: Sequence[Batch]) -> torch.device:
    """The device to train on. If a GPU fails its trial, `auto` gives the CPU."""
    device = find_device(name)
    if device == CPU:
        return device
    try:
        with _without_tf32():
            _try_step(device, recipe, batches)
    except Exception as error:  # Drivers and missing operators raise many kinds.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        finding = f"A trial step on the {device} device failed: {cause or repr(error)}."
        if name != "auto":
            raise FindlingError(
                f"{finding} Use --device cpu, or install a build of PyTorch that supports it."
            ) from error
        log.warning("%s Training on the CPU instead.", finding)
        return CPU
    log.info("Training on the %s device. A trial step there agreed with the CPU.", device)
    return device


def _try_step(device: torch.device, recipe: Recipe, batches: Sequence[Batch]) -> None:
    """Raise unless the gradients, and the optimiser's update, are those of the CPU."""
    learners = [Learner(_trial_copy(recipe), each, batches) for each in (CPU, device)]
    expected, found = (learner.gradients(batches[0], 0).tensors for learner in learners)
    _check_close("gradients", expected, found)
    updates = []
    for learner, each in zip(learners, (CPU, device), strict=True):
        before = _flattened(list(learner.network.parameters()))
        # The same gradients for both, since Adam magnifies the rounding of those near 0.
        learner.step([gradient.to(each) for gradient in expected], 0, _MIDWAY)
        updates.append([_flattened(list(learner.network.parameters())) - before])
    _check_close("updates", *updates)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Turns TF32 off. It does training no harm, but moves deep gradients by a quarter."""
    backends = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    precisions = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision


@torch.no_grad()
def _trial_copy(recipe: Recipe) -> Recipe:
    """The recipe with its own layers, changed so that one step tests all of them."""
    head, layers = copy.deepcopy((recipe.head, recipe.backbone.layers))
    random = torch.Generator().manual_seed(0)
    for weight in head.parameters():
        if not weight.any():  # No gradient would pass through it.
            weight.normal_(std=0.01, generator=random)
    for layer in nn.ModuleList(filter(None, [head, layers])).modules():
        if isinstance(layer, nn.Dropout):  # Each device draws other numbers.
            layer.p = 0
    head.after_step(_MIDWAY)
    head.mixed_precision = False
    return replace(recipe, head=head, backbone=replace(recipe.backbone, layers=layers))


def _check_close(name: str, expected: Sequence[Tensor], found: Sequence[Tensor]) -> None:
    reference = _flattened(expected)
    if not (_flattened(found) - reference).norm() <= _TOLERANCE * reference.norm():
        raise ArithmeticError(f"its {name} differ from the CPU's")


def _flattened(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().cpu().flatten() for tensor in tensors])


def isolated_gpu_rng(device: torch.device) -> AbstractContextManager[None]:
    """A context that restores a GPU's random state."""
    if device.type == "cpu":
        return nullcontext()
    return torch.random.fork_rng([0], device_type=device.type)


@contextmanager
def isolated_torch(seed: int) -> Iterator[None]:
    """A context that seeds PyTorch, and then restores its random state and thread counts."""
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng([]), torch.enable_grad(), one_blas_thread:
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
