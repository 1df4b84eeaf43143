"""Which device a call runs on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import jax

from bquantal.core.errors import InputError

# With fewer numbers than this, the CPU is done before an accelerator has even started up.
_SMALLEST_ACCELERATOR_JOB = 2_000_000


class DeviceName(NamedTuple):
    """A device by name, since the device itself cannot be pickled."""

    platform: str
    number: int

    @classmethod
    def of(cls, device: Any) -> DeviceName:
        return cls(device.platform, local_devices(device.platform).index(device))

    def device(self) -> Any:
        devices = local_devices(self.platform)
        return devices[self.number % len(devices)]


def on_device(device: Any) -> AbstractContextManager[Any]:
    """Make "cpu", "gpu" or a JAX device the default in this thread. None changes nothing."""
    if device is None:
        return nullcontext()
    return jax.default_device(
        device if isinstance(device, jax.Device) else local_devices(device)[0]
    )


def on_host() -> AbstractContextManager[Any]:
    """Make the CPU the default in this thread, if JAX has it."""
    return on_device(_defaults()[0])


def in_this_threads_place(function: Callable[..., Any]) -> Callable[..., Any]:
    """For another thread, which would not see the device that was chosen in this one."""
    chosen = jax.config.jax_default_device

    def placed(*args: Any) -> Any:
        with on_device(chosen):
            return function(*args)

    return placed


def local_devices(platform: Any) -> list[Any]:
    try:
        return jax.local_devices(backend=str(platform))
    except RuntimeError:
        raise InputError(
            f"device is {platform!r}, but JAX has only {jax.default_backend()!r}."
        ) from None


class Placement(NamedTuple):
    """Where one call runs, and whether the user said so."""

    device: Any
    is_chosen: bool

    def entered(self) -> AbstractContextManager[Any]:
        is_default = self.is_chosen or self.device is _defaults()[1]
        return on_device(None if is_default else self.device)


def placement(size: int) -> Placement:
    """The user's choice; else JAX's default for a large job, and the CPU for a small one."""
    chosen = jax.config.jax_default_device
    if chosen is None:
        return Placement(_defaults()[size >= _SMALLEST_ACCELERATOR_JOB], False)
    return Placement(local_devices(chosen)[0] if isinstance(chosen, str) else chosen, True)


@cache
def _defaults() -> tuple[Any, Any]:
    default = jax.local_devices()[0]
    try:
        return (default if default.platform == "cpu" else local_devices("cpu")[0]), default
    except InputError:
        return default, default
