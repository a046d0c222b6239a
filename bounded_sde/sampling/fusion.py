"""Compiling a step into one loop."""

import logging
import platform
import warnings
from collections.abc import Callable, Sequence

from torch import Tensor

Kernel = Callable[..., list[Tensor]]
log = logging.getLogger(__name__)

OPTIONS = {
    "cpp.dynamic_threads": True,
    "cpp.enable_floating_point_contract_flag": "fast",
    "compile_threads": 1,  # one kernel: a pool of workers would only cost memory
    "size_asserts": False,
    "max_fusion_size": 1024,
}


def fuse(step: Kernel, example: Sequence[Tensor]) -> Kernel:
    """`step` compiled for contiguous rows of any length above one, or `step` itself where that cannot be done.

    This is torch.compile's back end without its front end, whose guards cost more than a small step.
    """
    from torch import _guards, _inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    from bounded_sde.sampling.polynomials import REPLACEMENTS

    try:
        with warnings.catch_warnings(action="ignore"):
            trace = make_fx(lambda *rows: step(*rows), REPLACEMENTS, "symbolic", _allow_non_fake_inputs=True)
            graph = trace(*example)
            symbols = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
            with _guards.tracing(_guards.TracingContext(symbols[0].fake_mode)):
                fused = _inductor.compile(graph, symbols, OPTIONS | _scheduling())
            fused(*example)
    except Exception as error:  # no C++ compiler, or a Python equation that branches on its data
        log.warning("running uncompiled, which is slower: %s", str(error).strip().partition("\n")[0][:200])
        return step
    return fused


def _scheduling() -> dict[str, str]:
    """On x86 GCC keeps the source's order unless asked, so a step's long chains would run one after another.

    `march` is the only setting that reaches the compiler's command line.
    """
    from torch._inductor import config, cpp_builder

    if platform.machine() == "x86_64" and getattr(config.cpp, "march", "") is None and cpp_builder.is_gcc():
        return {"cpp.march": "native -fschedule-insns -fsched-pressure"}
    return {}
